//! Lines from a stream, in bounded memory.

use super::is_private;

const MAX_EVENT_BYTES: usize = 64 << 10;
/// Room for the largest model.
const MAX_PRIVATE_BYTES: usize = 1280 << 10;

/// Cuts a stream into lines, and drops those that are too long without keeping them.
#[derive(Debug, Default)]
pub struct Lines {
    partial: Vec<u8>,
    skipping: bool,
}

impl Lines {
    /// A line that was dropped comes as None.
    pub fn feed(&mut self, bytes: &[u8], mut on_line: impl FnMut(Option<&[u8]>)) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if !self.skipping {
                self.partial.extend_from_slice(piece);
            }
            let limit = if is_private(&self.partial) { MAX_PRIVATE_BYTES } else { MAX_EVENT_BYTES };
            if self.partial.len() > limit {
                self.skip_line();
            }
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.partial);
                on_line(if std::mem::take(&mut self.skipping) { None } else { Some(&line) });
            }
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.partial.capacity()
    }

    pub fn skip_line(&mut self) {
        *self = Self { partial: Vec::new(), skipping: true };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_line_is_dropped_and_the_next_is_read() {
        let (mut lines, mut seen) = (Lines::default(), Vec::new());
        for _ in 0..100 {
            lines.feed(&[b'x'; 4096], |line| seen.push(line.map(<[u8]>::to_vec)));
            assert!(lines.held_bytes() <= 2 * MAX_EVENT_BYTES);
        }
        for piece in ["x\nfir", "st\nsecond\nhalf"] {
            lines.feed(piece.as_bytes(), |line| seen.push(line.map(<[u8]>::to_vec)));
        }
        assert_eq!(seen, [None, Some(b"first\n".to_vec()), Some(b"second\n".to_vec())]);
    }
}
