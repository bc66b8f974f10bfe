//! The records of a CSV text, one at a time, each with its line.

use std::io::{self, Read};

use csv::StringRecord;

use super::cell::trimmed;

pub struct SheetRecord {
    pub line: usize,
    pub cells: StringRecord,
    /// The text ends inside this record, with no newline.
    pub unterminated: bool,
}

impl SheetRecord {
    /// Cells past the end of a short record are empty.
    pub fn cell(&self, index: usize) -> &str {
        self.cells.get(index).map_or("", trimmed)
    }

    /// The cells that hold more than punctuation.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| cell.contains(char::is_alphanumeric)).count()
    }
}

/// `text` has plain newlines and starts at `first_line`. A record of over `most_bytes` is an error.
pub fn records(
    text: impl Read,
    separator: char,
    first_line: usize,
    most_bytes: usize,
) -> impl Iterator<Item = io::Result<SheetRecord>> {
    let source = Metered { text, room: most_bytes, at_end: false, ends_line: false };
    let mut builder = csv::ReaderBuilder::new();
    let mut reader =
        builder.delimiter(separator as u8).has_headers(false).flexible(true).from_reader(source);
    std::iter::from_fn(move || {
        let line_of = |position: &csv::Position| first_line + position.line() as usize - 1;
        let start = line_of(reader.position());
        reader.get_mut().room = most_bytes;
        let mut cells = StringRecord::new();
        match reader.read_record(&mut cells) {
            Ok(false) => return None,
            Ok(true) => {}
            Err(error) => return Some(Err(io::Error::other(format!("line {start}: {error}")))),
        }
        // Counted back from its end, as the reader passes over blank lines before it.
        let Metered { at_end, ends_line, .. } = *reader.get_ref();
        let newlines = cells.as_slice().matches('\n').count() + usize::from(!at_end);
        let line = line_of(reader.position()) - newlines;
        Some(Ok(SheetRecord { line, cells, unterminated: at_end && !ends_line }))
    })
}

/// Keeps a quote that is never closed from taking a whole stream into memory.
struct Metered<R> {
    text: R,
    room: usize,
    at_end: bool,
    ends_line: bool,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.room == 0 {
            return Err(io::Error::other(
                "a row that starts here is too long; close or remove its stray quote",
            ));
        }
        let count = self.text.read(buffer)?;
        self.room = self.room.saturating_sub(count);
        self.at_end = count == 0;
        self.ends_line = buffer[..count].last().map_or(self.ends_line, |byte| *byte == b'\n');
        Ok(count)
    }
}
