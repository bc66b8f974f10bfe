//! Pieces of sentences, and other people's text kept from acting on the terminal.

use jetgov_core::types::Joules;

/// `text` with its control and direction characters spelled out.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// As [`printable`], for text that is laid out in lines.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// "1 curve", "3 curves".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// "4.2 s", "3 min 5 s", "2 h 10 min".
pub fn seconds(time_s: f64) -> String {
    match time_s.round() as u64 {
        ..60 => format!("{time_s:.1} s"),
        whole @ ..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
    }
}

/// Two digits, or all those before the point.
pub fn two_digits(value: f64) -> String {
    let decimals = (1.0 - value.abs().log10().floor()).clamp(0.0, 3.0) as usize;
    if value == 0.0 { "0".to_owned() } else { format!("{value:.decimals$}") }
}

/// "0.61 Wh", "240 Wh".
pub fn watt_hours(energy: Joules) -> String {
    format!("{} Wh", in_wh(energy))
}

/// Writes what [`watt_hours`] does, without the unit.
pub fn in_wh(energy: Joules) -> String {
    two_digits(energy.0 / 3600.0)
}

/// The first few of `items`, and how many more there are.
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 5;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    let shown = printable(&shown.join(", "));
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_are_spelled_out() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}"), "é\\u{1b}[2J\\n\\u{202e}");
        assert_eq!(printable_lines("a\r\nb"), "a\\r\nb");
    }
}
