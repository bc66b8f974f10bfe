//! Picks the values out of JSON objects as their bytes pass. A parser would have to hold a whole
//! line, which can be megabytes of someone's text; this holds about a kilobyte.

/// Of a key or a value, only so much is looked at.
pub const WORD_BYTES: usize = 64;
/// What lies deeper is skipped.
const MOST_DEPTH: usize = 8;

#[derive(Debug, PartialEq)]
pub enum Found<'a> {
    /// The path is of keys joined by dots, and arrays leave no trace in it. Only a text's start is
    /// given, with its escapes.
    Text { path: &'a [u8], start: &'a [u8] },
    /// A number, `true`, `false` or `null`.
    Bare { path: &'a [u8], word: &'a [u8] },
    /// An outermost object has ended.
    End,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum ScanState {
    #[default]
    Between,
    InText,
    AfterBackslash,
    /// A colon makes the text a key, and anything else a value.
    AfterText,
}

/// It passes over whatever lies between objects, such as an event stream's `data:`.
#[derive(Debug, Default)]
pub struct Scanner {
    place: ScanState,
    word: Vec<u8>,
    path: Vec<u8>,
    /// For each open object, where its key starts in the path.
    starts: Vec<usize>,
    /// Open objects beyond those.
    skipped: usize,
}

impl Scanner {
    pub fn push(&mut self, byte: u8, found: &mut impl FnMut(Found)) {
        match (self.place, byte) {
            (ScanState::InText, b'"') => self.place = ScanState::AfterText,
            (ScanState::InText | ScanState::AfterBackslash, _) => {
                let escapes = self.place == ScanState::InText && byte == b'\\';
                self.place = if escapes { ScanState::AfterBackslash } else { ScanState::InText };
                self.keep(byte);
            }
            (_, b' ' | b'\t' | b'\r' | b'\n') => {}
            (_, b'{') => self.open(),
            _ if self.starts.is_empty() => {}
            (_, b'"') => self.begin_word(ScanState::InText),
            (_, b':') => self.take_key(),
            (_, b',' | b'[' | b']') => self.take_value(found),
            (_, b'}') => self.close(found),
            _ => self.keep(byte),
        }
    }

    /// Forgets an object that was left open.
    pub fn restart(&mut self) {
        self.begin_word(ScanState::Between);
        self.path.clear();
        self.starts.clear();
        self.skipped = 0;
    }

    fn begin_word(&mut self, place: ScanState) {
        self.place = place;
        self.word.clear();
    }

    fn keep(&mut self, byte: u8) {
        if self.word.len() < WORD_BYTES {
            self.word.push(byte);
        }
    }

    fn open(&mut self) {
        if self.starts.len() < MOST_DEPTH {
            self.starts.push(self.path.len());
        } else {
            self.skipped += 1;
        }
        self.begin_word(ScanState::Between);
    }

    fn close(&mut self, found: &mut impl FnMut(Found)) {
        self.take_value(found);
        if self.skipped > 0 {
            self.skipped -= 1;
        } else if let Some(start) = self.starts.pop() {
            self.path.truncate(start);
        }
        if self.starts.is_empty() {
            found(Found::End);
        }
    }

    fn take_key(&mut self) {
        if let Some(&start) = self.starts.last().filter(|_| self.skipped == 0) {
            self.path.truncate(start);
            self.path.extend((start > 0).then_some(b'.'));
            self.path.extend(&self.word);
        }
        self.begin_word(ScanState::Between);
    }

    fn take_value(&mut self, found: &mut impl FnMut(Found)) {
        match self.place {
            _ if self.skipped > 0 => {}
            ScanState::AfterText => found(Found::Text { path: &self.path, start: &self.word }),
            _ if self.word.is_empty() => {}
            _ => found(Found::Bare { path: &self.path, word: &self.word }),
        }
        self.begin_word(ScanState::Between);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn scan(text: &str) -> String {
        let (mut scanner, mut all) = (Scanner::default(), Vec::new());
        let show = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut note = |found: Found| {
            all.push(match found {
                Found::Text { path, start } => format!("{}='{}'", show(path), show(start)),
                Found::Bare { path, word } => format!("{}={}", show(path), show(word)),
                Found::End => "end".to_owned(),
            })
        };
        text.bytes().for_each(|byte| scanner.push(byte, &mut note));
        all.join(" ")
    }

    #[test]
    fn values_come_with_their_paths() {
        let text = r#"data: {"a": [{"b": ""}, {"b": 1.5e3}, "c"], "d": {}, "e": null} [DONE]"#;
        assert_eq!(scan(text), "a.b='' a.b=1.5e3 a='c' e=null end");
    }

    #[test]
    fn json_inside_a_text_is_only_text() {
        assert_eq!(scan(r#"{"a":"\"},{\"n\":1\\","n":2}"#), r#"a='\"},{\"n\":1\\' n=2 end"#);
    }

    #[test]
    fn what_follows_a_deep_object_is_found() {
        let deep = r#"{"a":"#.repeat(1000) + "1" + &"}".repeat(999);
        assert_eq!(scan(&format!(r#"{deep},"n":2}}"#)), "n=2 end");
    }

    proptest! {
        #[test]
        fn no_input_makes_it_grow(text in r#"([{}\[\]":,\\]|\{"a{0,60}":|[0-9]{1,60}){0,300}"#) {
            let mut scanner = Scanner::default();
            for byte in text.bytes() {
                scanner.push(byte, &mut |_| {});
                prop_assert!(scanner.word.len() <= WORD_BYTES);
                prop_assert!(scanner.path.len() <= MOST_DEPTH * (WORD_BYTES + 1));
            }
        }
    }
}
