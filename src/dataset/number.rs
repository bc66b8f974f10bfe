//! Numbers as spreadsheets in any locale write them.

/// What a cell can mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interpretation {
    /// One value, and the decimal mark that its spelling proves, if any.
    Certain(f64, Option<char>),
    /// `1,234` or `1.234`, which depends on whether `mark` is the decimal mark.
    Either { mark: char, decimal: f64, grouped: f64 },
}

const ONLY_GROUPING: [char; 7] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’', '_'];

/// Splits `612 MHz` into its number and its unit.
pub fn split_unit(cell: &str) -> (&str, &str) {
    let number = cell.trim_end_matches(|c: char| c.is_alphabetic() || c == '°');
    (number.trim_end(), &cell[number.len()..])
}

/// Reads a finite number with any decimal mark, thousands separator and exponent.
pub fn read(text: &str) -> Option<Interpretation> {
    let text = text.strip_prefix('\'').unwrap_or(text);
    let sign = if text.starts_with(['-', '−']) { "-" } else { "" };
    let unsigned = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
    let (digits, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let value = |whole: &str, fraction: &str| {
        let mut plain = String::from(sign);
        plain.extend(whole.chars().filter(char::is_ascii_digit));
        plain.extend([".", fraction, exponent]);
        let valid = is_whole(whole) && is_digits(fraction);
        plain.parse::<f64>().ok().filter(|value| valid && value.is_finite())
    };

    let Some(at) = digits.rfind(['.', ',']) else {
        return Some(Interpretation::Certain(value(digits, "")?, None));
    };
    let whole = &digits[..at];
    let fraction = &digits[at + 1..];
    let (mark, other) = if digits[at..].starts_with('.') { ('.', ',') } else { (',', '.') };
    if whole.contains(mark) {
        return Some(Interpretation::Certain(value(digits, "")?, Some(other)));
    }
    let decimal = value(whole, fraction)?;
    let could_group = is_digits(whole) && exponent.is_empty();
    Some(match value(digits, "") {
        Some(grouped) if could_group => Interpretation::Either { mark, decimal, grouped },
        _ => Interpretation::Certain(decimal, Some(mark)),
    })
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Plain digits, or digits in groups of three (or, as in India, of two before the last).
fn is_whole(text: &str) -> bool {
    let Some(separator) = text.chars().find(|c| !c.is_ascii_digit()) else { return true };
    let groups: Vec<_> = text.split(separator).collect();
    let [first, middle @ .., last] = groups.as_slice() else { return false };
    (ONLY_GROUPING.contains(&separator) || matches!(separator, '.' | ','))
        && groups.iter().all(|group| is_digits(group))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && [2, 3].iter().any(|&size| middle.iter().all(|group| group.len() == size))
        && last.len() == 3
}

/// The decimal marks that a set of cells has proved.
#[derive(Clone, Copy, Debug, Default)]
pub struct DecimalMarks {
    point: bool,
    comma: bool,
}

impl DecimalMarks {
    pub fn add(&mut self, cell: &str) {
        if let Some(Interpretation::Certain(_, Some(mark))) = read(split_unit(cell).0) {
            self.point |= mark == '.';
            self.comma |= mark == ',';
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self { point: self.point || other.point, comma: self.comma || other.comma }
    }

    /// The decimal mark, unless there is no proof or it conflicts.
    pub fn decimal_mark(self) -> Option<char> {
        (self.point != self.comma).then_some(if self.point { '.' } else { ',' })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spelling_with_one_meaning_is_read_in_any_locale() {
        for (text, value, mark) in [
            ("26564.12", 26564.12, Some('.')),
            ("26.564,12", 26564.12, Some(',')),
            ("26\u{a0}564,125", 26564.125, Some(',')),
            ("1,300,500,000", 1.3005e9, Some('.')),
            ("1,30,05,00,000", 1.3005e9, Some('.')),
            ("1'300'500'000", 1.3005e9, None),
            ("1,224E+09", 1.224e9, Some(',')),
            ("0,125", 0.125, Some(',')),
            ("−.5", -0.5, Some('.')),
        ] {
            assert_eq!(read(text), Some(Interpretation::Certain(value, mark)), "{text}");
        }
    }

    #[test]
    fn three_digits_after_one_mark_have_two_meanings() {
        let either = Interpretation::Either { mark: ',', decimal: 1.234, grouped: 1234.0 };
        assert_eq!(read("1,234"), Some(either));
    }

    #[test]
    fn dates_and_broken_groups_are_not_numbers() {
        for text in ["", ".", "1.5.2024", "12 34", "1,2,3", "1-2", "1/2", "1e999", "1e", "0x10"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
