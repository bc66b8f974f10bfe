//! A file of any size as a stream of UTF-8 with plain newlines, however it was saved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jetgov_daemon::files;

/// This much of a file is enough to tell its kind and its decimal mark.
const HEAD_BYTES: u64 = 1 << 20;
/// A longer run of zeros is an error, so that a device of endless zeros is refused.
const MOST_ZEROS: u64 = 1 << 30;

/// The first whole lines of `path`, and the rest of it.
pub fn open(path: &Path) -> Result<(String, impl BufRead)> {
    let cannot_read = || files::cannot_read(path);
    let mut file = File::open(path).with_context(cannot_read)?;
    let mut start = Vec::new();
    file.by_ref()
        .take(files::SAMPLE_BYTES as u64)
        .read_to_end(&mut start)
        .with_context(cannot_read)?;
    // A power cut leaves whole stretches of zeros, but no text has one between two characters.
    let is_lone_zero = |three: &[u8]| matches!(three, [1..=255, 0, 1..=255]);
    ensure!(!files::decode(&start).as_bytes().windows(3).any(is_lone_zero), files::not_text(path));
    let text = files::decoder(&start, Cursor::new(start.clone()).chain(file));
    let mut rest = BufReader::new(PlainNewlines { text, after_return: false, zeros: 0 });

    let mut head = Vec::new();
    rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head).with_context(cannot_read)?;
    if !head.ends_with(b"\n") {
        rest.by_ref().take(HEAD_BYTES).read_until(b'\n', &mut head).with_context(cannot_read)?;
    }
    Ok((String::from_utf8_lossy(&head).into_owned(), rest))
}

/// Makes one newline of each line end, and of each stretch of zeros that a power cut has left.
struct PlainNewlines<R> {
    text: R,
    after_return: bool,
    zeros: u64,
}

impl<R: Read> Read for PlainNewlines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.text.read(buffer)?;
            let mut kept = 0;
            for at in 0..count {
                let byte = buffer[at];
                let is_return = matches!(byte, b'\r' | 0);
                if !(self.after_return && (is_return || byte == b'\n')) {
                    buffer[kept] = if is_return { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_return = is_return;
            }
            self.zeros = if kept == 0 { self.zeros + count as u64 } else { 0 };
            if self.zeros > MOST_ZEROS {
                return Err(io::Error::other("it holds over 1 GiB of zeros in a row"));
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}
