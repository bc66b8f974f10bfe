//! The time that a logger puts in a cell, or in front of a line.

use chrono::{NaiveDate, NaiveTime, Timelike};

const DAY_S: f64 = 86_400.0;
const DATES: [&str; 6] = ["%Y-%m-%d", "%Y:%m:%d", "%Y/%m/%d", "%Y.%m.%d", "%Y_%m_%d", "%Y%m%d"];
/// The last three are those of file names, and count only after a date.
const TIMES: [&str; 4] = ["%H:%M:%S", "%H-%M-%S", "%H.%M.%S", "%H%M%S"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stamp {
    /// The seconds since 1970, or since a boot.
    Seconds(f64),
    /// The seconds since midnight. A date such as 03/09 is left alone, as it has two meanings.
    OfDay(f64),
}

impl Stamp {
    /// The last time in `text` that is a time of day, a unix time, or seconds with a fraction at
    /// its very start, as in the kernel's log.
    pub fn find(text: &str) -> Option<Self> {
        // `left` is how much text follows the last stamp. A later match that ends with it is a part of it.
        let (mut last, mut left) = (uptime(text), text.len());
        let mut rest = to_number(text);
        while !rest.is_empty() {
            let (digits, after) = split_digits(rest);
            let is_fraction = text[..text.len() - rest.len()].ends_with('.');
            let found = match digits.len() {
                1 | 2 if after.starts_with(':') => {
                    time_of_day(rest, &TIMES[..1]).map(|(time_s, rest)| (Self::OfDay(time_s), rest))
                }
                4 | 8 => date_and_time(rest),
                10 | 13 | 16 | 19 if !is_fraction => unix_time(digits, after),
                _ => None,
            };
            if let Some((stamp, following)) = found.filter(|(_, following)| following.len() < left)
            {
                (last, left) = (Some(stamp), following.len());
            }
            rest = to_number(after);
        }
        last
    }

    /// Gives the time on a scale that goes on past midnight, given the stamp before it on that
    /// scale.
    pub fn seconds(self, before_s: Option<f64>) -> f64 {
        match self {
            Self::Seconds(time_s) => time_s,
            Self::OfDay(time_s) => {
                time_s + DAY_S * before_s.map_or(0.0, |before| ((before - time_s) / DAY_S).round())
            }
        }
    }
}

fn to_number(text: &str) -> &str {
    text.trim_start_matches(|c: char| !c.is_ascii_digit())
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

// Each of these parsers reads the start of `text`, and gives the rest of it too.

fn date_and_time(text: &str) -> Option<(Stamp, &str)> {
    let (date, rest) =
        DATES.iter().find_map(|format| NaiveDate::parse_and_remainder(text, format).ok())?;
    let (time_s, rest) = time_of_day(to_number(rest), &TIMES)?;
    let midnight_s = date.and_time(NaiveTime::MIN).and_utc().timestamp() as f64;
    Some((Stamp::Seconds(midnight_s + time_s), rest))
}

/// Gives the seconds since midnight.
fn time_of_day<'a>(text: &'a str, formats: &[&str]) -> Option<(f64, &'a str)> {
    let (time, rest) =
        formats.iter().find_map(|format| NaiveTime::parse_and_remainder(text, format).ok())?;
    // chrono skips spaces, which would join a host's `orin-1: ` to the time after it.
    if text[..text.len() - rest.len()].contains(char::is_whitespace) {
        return None;
    }
    let (fraction, rest) = fraction(rest).unwrap_or((0.0, rest));
    let (time_s, half_day_s) =
        (f64::from(time.num_seconds_from_midnight()) + fraction, DAY_S / 2.0);
    let suffix = rest.split_whitespace().next().map(|word| word.trim_end_matches([']', ':', ',']));
    match suffix {
        _ if rest.starts_with(|c: char| c.is_ascii_digit()) => None,
        Some("AM" | "am") => Some((time_s % half_day_s, rest)),
        Some("PM" | "pm") => Some((time_s % half_day_s + half_day_s, rest)),
        _ => Some((time_s, rest)),
    }
}

/// The number of `digits` tells seconds from thousandths, millionths and billionths of them.
fn unix_time<'a>(digits: &str, after: &'a str) -> Option<(Stamp, &'a str)> {
    let (seconds, parts) = digits.split_at(10);
    let (fraction, rest) = fraction(after).unwrap_or((0.0, after));
    let parts_s = (parts.parse().unwrap_or(0.0) + fraction) / 10f64.powi(parts.len() as i32);
    Some((Stamp::Seconds(seconds.parse::<f64>().ok()? + parts_s), rest))
}

/// Python's logging writes a fraction after a comma. A number that another comma follows is a cell.
fn fraction(text: &str) -> Option<(f64, &str)> {
    let (digits, rest) = split_digits(text.strip_prefix(['.', ','])?);
    let digits = &digits[..digits.len().min(9)];
    let is_cell = text.starts_with(',') && rest.starts_with([',', '-']);
    (!is_cell).then_some((digits.parse::<f64>().ok()? / 10f64.powi(digits.len() as i32), rest))
}

/// Reads `[  123.456789]`. A whole number could be a line's, and one with more points a host's.
fn uptime(text: &str) -> Option<Stamp> {
    let (whole, after) = split_digits(text.trim_start_matches(['[', '(', '"', ' ']));
    let (fraction, rest) = fraction(after).filter(|_| after.starts_with('.'))?;
    let time_s = whole.parse::<f64>().ok()? + fraction;
    (whole.len() < 10 && !rest.starts_with('.')).then_some(Stamp::Seconds(time_s))
}

#[cfg(test)]
mod tests {
    use super::Stamp::{self, OfDay, Seconds};

    #[test]
    fn the_forms_of_common_loggers_are_read() {
        let (unix, of_day) = (1_773_050_400.0, 36_000.0);
        for (text, stamp) in [
            ("1773050400 ", Seconds(unix)),
            ("1773050400.250000---", Seconds(unix + 0.25)),
            ("[1773050400250] ", Seconds(unix + 0.25)),
            ("1773050400250000000,", Seconds(unix + 0.25)),
            ("2026-03-09T10:00:00.25+01:00 orin-2 tegrastats[812]: ", Seconds(unix + 0.25)),
            ("2026-03-09 10:00:00,250 - INFO - ", Seconds(unix + 0.25)),
            ("2026/3/9 10:00:00.250", Seconds(unix + 0.25)),
            ("20260309_100000 ", Seconds(unix)),
            ("2026-03-09_10-00-00 ", Seconds(unix)),
            ("03-09-2026 10:00:00 ", OfDay(of_day)),
            ("09.03.2026 10:00:00,5", OfDay(of_day + 0.5)),
            ("Mar  9 10:00:00 orin tegrastats[812]: ", OfDay(of_day)),
            ("Mon Mar  9 10:00:00 PM UTC 2026 ", OfDay(of_day + 43_200.0)),
            ("orin-1: 10:00:00 ", OfDay(of_day)),
            ("192.168.1.5: 10:00:00 ", OfDay(of_day)),
            ("17:10:00:00 ", OfDay(of_day)),
            ("2026:03:09:10:00:00", Seconds(unix)),
            ("[12:00:01 AM] ", OfDay(1.0)),
            ("[  123.500000] orin sh[812]: ", Seconds(123.5)),
            ("1773050999.5 03-09-2026 10:00:00 ", OfDay(of_day)),
        ] {
            assert_eq!(Stamp::find(text), Some(stamp), "{text}");
        }
    }

    #[test]
    fn other_numbers_are_no_time() {
        for text in ["", "17:", "192.168.1.5: ", "loss 0.1234567890 ", "25:00:00", "2026-03-09"] {
            assert_eq!(Stamp::find(text), None, "{text}");
        }
    }

    #[test]
    fn a_time_of_day_goes_on_past_midnight() {
        assert_eq!(OfDay(1.0).seconds(Some(86_399.0)), 86_401.0);
        assert_eq!(OfDay(1.0).seconds(Some(86_405.0)), 86_401.0);
    }
}
