//! A file of any size as a stream of UTF-8 with plain newlines, however it was saved.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result};
use jetgov_daemon::files::{self, Decoder};

/// This much of a file is enough to tell its encoding, its kind and its decimal mark.
const HEAD_BYTES: u64 = 1 << 20;
/// A longer run of zeros is an error, so that a device of endless zeros is refused.
const MOST_ZEROS: u64 = 1 << 30;

pub struct TextFile<R> {
    /// The first whole lines.
    pub head: String,
    pub rest: R,
    /// Those lines held zero bytes, as a power cut leaves them, and as a file that is no text does.
    pub has_zeros: bool,
}

pub fn open(path: &Path) -> Result<TextFile<impl BufRead>> {
    let cannot_read = || files::cannot_read(path);
    let mut file = File::open(path).with_context(cannot_read)?;
    let mut start = Vec::new();
    file.by_ref().take(HEAD_BYTES).read_to_end(&mut start).with_context(cannot_read)?;
    let has_zeros = start.contains(&0);
    let text = Decoder::detect(&start, false).reader(Cursor::new(start).chain(file));
    let mut rest = BufReader::new(PlainNewlines { text, after_return: false, zeros: 0 });

    let mut head = Vec::new();
    rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head).with_context(cannot_read)?;
    if !head.ends_with(b"\n") {
        rest.by_ref().take(HEAD_BYTES).read_until(b'\n', &mut head).with_context(cannot_read)?;
    }
    Ok(TextFile { head: String::from_utf8_lossy(&head).into_owned(), rest, has_zeros })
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
