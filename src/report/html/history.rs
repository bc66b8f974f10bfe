//! The page of the history.

use chrono::{Days, NaiveDate};
use jetgov_core::types::Joules;
use jetgov_daemon::text::{counted, seconds, watt_hours};
use maud::{Markup, html};

use super::page;
use crate::history::{Summary, Total};
use crate::report::history as words;
use crate::report::table::percent;

/// More bars would not fit a phone.
const MOST_DAYS: u64 = 62;
/// The heights in pixels of the tallest bar, and of the labels above and below.
const BAR_HEIGHT: f64 = 180.0;
const LABEL_HEIGHT: f64 = 22.0;

pub fn page(summary: &Summary) -> String {
    let body = html! {
        (figures(summary))
        @if let Some(chart) = chart(summary) {
            h2 { "Energy by day" }
            p.legend {
                span.used { "used" }
                span.saved { "saved: what the stock governor would have used on top" }
            }
            div.card { (chart) }
            h2 { "Totals" }
        }
        @for table in words::tables(summary) { (page::table(&table, html! {})) }
    };
    page::page("What jetgov saved", &words::introduction(summary), body, &words::notes(summary))
}

fn figures(Summary { total, price, whole_board, .. }: &Summary) -> Markup {
    let compared = format!("over {}", counted(total.compared_runs, "run"));
    html! {
        div.figures {
            @let all = format!("over {}, in {}", counted(total.runs, "run"), seconds(total.time_s));
            @if let Some(board) = whole_board {
                @let idling = format!("{} of that in idling", watt_hours(board.total.parts.idle.energy_j));
                (page::figure(&watt_hours(board.total.whole.energy_j), "used by the whole board", &idling))
            }
            @if total.runs > 0 || whole_board.is_none() {
                (page::figure(&watt_hours(total.energy_j), "used", &all))
            }
            @if let Some(pct) = total.saving_pct() {
                @let margin = watt_hours(total.saved_margin_j);
                @let detail = format!("± {margin}; {} {compared}", percent(pct));
                (page::figure(&watt_hours(total.saved_j), "saved against the stock governor", &detail))
                (page::figure(&words::extra_time(total.extra_s), "the time that this cost", &compared))
                @if let Some((price, saved)) = price.as_ref().zip(total.saved_cost) {
                    @let cost = format!("the energy used cost {}", price.shown(price.of(total.energy_j)));
                    (page::figure(&price.shown(saved), "saved in money", &cost))
                }
            }
        }
    }
}

/// Its places across are shares of the width, so that its text keeps its size on any screen.
fn chart(summary: &Summary) -> Option<Markup> {
    let dated =
        summary.days.iter().filter_map(|day| Some((day.name.as_ref()?.parse().ok()?, day.total)));
    let mut days: Vec<(NaiveDate, Total)> = dated.collect();
    let last = days.last()?.0;
    days.retain(|(day, _)| *day + Days::new(MOST_DAYS) > last);
    let first = days.first()?.0;
    let slots = (last - first).num_days() as f64 + 1.0;
    let width_pct = 100.0 / slots.max(7.0);
    let stacked_j = |total: &Total| total.energy_j.0 + total.saved_j.0.max(0.0);
    let most_j = days.iter().map(|(_, total)| stacked_j(total)).fold(1e-9, f64::max);
    let floor = LABEL_HEIGHT + BAR_HEIGHT;
    let bar = |class: &str, day: NaiveDate, from_j: f64, to_j: f64, total: &Total| {
        let [from, to] = [from_j, to_j].map(|energy_j| BAR_HEIGHT * energy_j / most_j);
        let x = format!("{:.2}%", width_pct * ((day - first).num_days() as f64 + 0.1));
        html! {
            rect class=(class) x=(x) width=(format!("{:.2}%", 0.8 * width_pct))
                y=(format!("{:.1}", floor - to)) height=(format!("{:.1}", to - from)) {
                title { (day) ": used " (watt_hours(total.energy_j)) ", saved " (watt_hours(total.saved_j)) }
            }
        }
    };
    Some(html! {
        svg.days height=(floor + LABEL_HEIGHT) role="img" aria-label="Energy used and saved on each day" {
            @for share in [0.5, 1.0] {
                @let y = floor - share * BAR_HEIGHT;
                line x1="0" x2="100%" y1=(y) y2=(y) {}
            }
            @for (day, total) in &days {
                (bar("used", *day, 0.0, total.energy_j.0, total))
                (bar("saved", *day, total.energy_j.0, stacked_j(total), total))
            }
            @for share in [0.5, 1.0] {
                text x="0" y=(floor - share * BAR_HEIGHT - 5.0) { (watt_hours(Joules(share * most_j))) }
            }
            text x="0" y=(floor + 17.0) { (first) }
            @if slots > 1.0 {
                @let x = format!("{:.2}%", (width_pct * slots).max(60.0));
                text x=(x) y=(floor + 17.0) text-anchor="end" { "to " (last) }
            }
        }
    })
}
