//! What the whole board used, as words and a table.

use jetgov_core::types::Cost;
use jetgov_daemon::text::{in_wh, listed, seconds, watt_hours};
use jetgov_daemon::words::Describe;

use super::table::Titled;
use crate::history::{DayTotal, Price, WholeBoard};

pub fn introduction(board: &WholeBoard, price: Option<&Price>) -> String {
    let (whole, parts) = (board.total.whole, &board.total.parts);
    let money =
        price.zip(board.total.cost).map(|(price, cost)| format!(", worth {}", price.shown(cost)));
    let mut text = format!(
        "In {} of recording, the whole board used {}{} ({}).",
        seconds(whole.time_s),
        watt_hours(whole.energy_j),
        money.unwrap_or_default(),
        listed(&board.rails)
    );
    if parts.idle.energy_j.0 > 0.0 {
        text += &format!(
            " Idling took {:.0}% of that, at a mean of {}.",
            100.0 * (parts.idle.energy_j / whole.energy_j),
            parts.idle.power()
        );
    }
    let limits = parts
        .limited_s
        .iter()
        .map(|(kind, time_s)| format!("{} for {}", kind.describe(), seconds(*time_s)));
    match Vec::from_iter(limits).join(", and by ") {
        limits if limits.is_empty() => text,
        limits => format!("{text} The clock was held down by {limits}."),
    }
}

pub fn table(board: &WholeBoard, price: Option<&Price>, most_days: usize) -> Titled {
    let mut headings = vec![
        "day",
        "time",
        "used\nWh",
        "jobs\nWh",
        "other work\nWh",
        "idling\nWh",
        "held by\nlimits",
    ];
    headings.extend(price.map(|_| "cost"));
    let row = |DayTotal { name, total }: &DayTotal| {
        let parts = [total.whole, total.parts.jobs, total.parts.other_work, total.parts.idle];
        let mut row = vec![name.to_string(), seconds(total.whole.time_s)];
        row.extend(parts.map(|Cost { energy_j, .. }| in_wh(energy_j)));
        let limited_s = total.parts.limited_s.values().copied().reduce(|a, b| a + b);
        row.push(limited_s.map_or("-".to_owned(), seconds));
        row.extend(price.zip(total.cost).map(|(price, cost)| price.shown(cost)));
        row
    };
    let left_out = board.days.len().saturating_sub(most_days);
    Titled {
        title: "The whole board, by day".to_owned(),
        headings: headings.into_iter().map(String::from).collect(),
        rows: board.days[left_out..].iter().map(row).collect(),
        note: (left_out > 0).then(|| format!("--json has {left_out} more.")),
    }
}
