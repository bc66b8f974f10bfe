//! Adds readings to a trace file, a whole row at a time.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use jetgov_core::types::Watts;

use crate::dataset::TraceRow;

/// Longer than any row.
const TAIL_BYTES: u64 = 4096;

pub struct TraceWriter {
    path: PathBuf,
    file: File,
}

impl TraceWriter {
    /// Starts a file, or goes on with one that has the same columns.
    pub fn open(path: &Path, rails: &[String]) -> Result<Self> {
        let file = File::options().read(true).append(true).create(true).open(path);
        let mut recorder =
            Self { path: path.to_owned(), file: file.with_context(|| cannot_write(path))? };
        // A row torn inside its last cell still looks whole, so that cell is one that is not read.
        let rails = String::from_iter(rails.iter().map(|label| format!("rail_{label}_w,")));
        let header = format!(
            "time_s,power_w,{rails}gpu_hz,load_pct,temp_c,throttled,overcurrent_events,utc\n"
        );
        ensure!(
            recorder.resume(&header).with_context(|| cannot_write(path))?,
            "{} holds something other than a trace of this board; write to a new file",
            path.display()
        );
        Ok(recorder)
    }

    pub fn add(&mut self, moment: &TraceRow, at: SystemTime) -> Result<()> {
        let watts = |power: &Option<Watts>| power.map(|power| format!("{:.3}", power.0));
        let mut cells = vec![Some(format!("{:.3}", moment.time_s)), watts(&moment.power_w)];
        cells.extend(moment.rail_w.iter().map(watts));
        cells.extend([
            moment.gpu_hz.map(|clock| clock.0.to_string()),
            moment.load_pct.map(|load| format!("{load:.1}")),
            moment.temp_c.map(|celsius| format!("{celsius:.1}")),
            moment.throttled.map(|throttled| u8::from(throttled).to_string()),
            moment.overcurrent_events.map(|events| events.to_string()),
            Some(humantime::format_rfc3339_millis(at.max(SystemTime::UNIX_EPOCH)).to_string()),
        ]);
        let row = Vec::from_iter(cells.into_iter().map(Option::unwrap_or_default)).join(",") + "\n";
        self.write(&row).with_context(|| cannot_write(&self.path))
    }

    /// Makes the file end in a whole line. False, with nothing changed, if its header differs.
    fn resume(&mut self, header: &str) -> io::Result<bool> {
        let length = self.file.metadata()?.len();
        if length == 0 {
            return self.write(header).map(|()| true);
        }
        if self.bytes(0, header.len() as u64)? != header.as_bytes() {
            return Ok(false);
        }
        let tail = self.bytes(length.saturating_sub(TAIL_BYTES), TAIL_BYTES)?;
        let last = tail.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        if last.split(|byte| *byte == b',').count() < header.split(',').count() {
            self.file.set_len(length - last.len() as u64)?;
        } else {
            self.write("\n")?;
        }
        Ok(true)
    }

    fn bytes(&mut self, start: u64, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file.seek(SeekFrom::Start(start))?;
        (&self.file).take(most).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        self.file.write_all(text.as_bytes()).inspect_err(|_| drop(self.file.set_len(length)))?;
        // The rows before a brown-out matter most. A pipe can't be synced, and needs no sync.
        let _ = self.file.sync_data();
        Ok(())
    }
}

fn cannot_write(path: &Path) -> String {
    format!(
        "cannot write {}; check that it and its folder are writable and have space",
        path.display()
    )
}
