//! The history as words and tables, for the terminal and for the page.

use std::collections::BTreeSet;

use jetgov_core::outcome::JobKind;
use jetgov_core::types::{Joules, Setting};
use jetgov_daemon::text::{counted, in_wh, listed, seconds, watt_hours};

use super::table::{Titled, percent, wrapped};
use super::whole_board;
use crate::history::{Group, Run, Summary, Total};

const MOST_DAYS: usize = 31;
const MOST_GROUPS: usize = 15;
const MOST_RUNS: usize = 5;
/// A longer name would push the figures off the screen.
const NAME_CHARS: usize = 26;

pub fn text(summary: &Summary) -> String {
    let mut parts = vec![wrapped(&introduction(summary))];
    parts.extend(tables(summary).iter().map(Titled::text));
    parts.extend(Some(notes(summary).join(" ")).filter(|it| !it.is_empty()).map(|it| wrapped(&it)));
    parts.join("\n\n")
}

pub(super) fn introduction(summary: &Summary) -> String {
    let board = summary
        .whole_board
        .as_ref()
        .map(|it| whole_board::introduction(it, summary.price.as_ref()));
    let runs = (board.is_none() || !summary.runs.is_empty()).then(|| of_runs(summary));
    Vec::from_iter(runs.into_iter().chain(board)).join(" ")
}

fn of_runs(summary: &Summary) -> String {
    let total = &summary.total;
    let Some(first) = summary.runs.first() else {
        return "There is no run to show. Each `jetgov run` and `jetgov proxy` adds to the history."
            .to_owned();
    };
    let money = |amount: Option<f64>| {
        let shown = summary.price.as_ref().zip(amount).map(|(price, it)| price.shown(it.abs()));
        shown.map(|shown| format!(", worth {shown}")).unwrap_or_default()
    };
    let used = format!(
        "Since {}, {} took {} and {}{}.",
        first.started.date_naive(),
        counted(total.runs, "run"),
        seconds(total.time_s),
        watt_hours(total.energy_j),
        money(total.cost),
    );
    let Some(pct) = total.saving_pct() else {
        return format!("{used} None measured the stock governor, so no saving is known.");
    };
    let who = match total.compared_runs {
        count if count == total.runs => "Against the stock governor that".to_owned(),
        count => format!("The {} that measured the stock governor", counted(count, "run")),
    };
    format!(
        "{used} {who} {} {} ± {} Wh ({}){}, and took {} {}.",
        if pct < 0.0 { "lost" } else { "saved" },
        in_wh(Joules(total.saved_j.0.abs())),
        in_wh(total.saved_margin_j),
        percent(pct.abs()),
        money(total.saved_cost),
        seconds(total.extra_s.abs()),
        if total.extra_s < 0.0 { "less" } else { "longer" },
    )
}

pub(super) fn tables(summary: &Summary) -> Vec<Titled> {
    let Summary { days, jobs, models, boards, .. } = summary;
    let table = |name: &str, all: &[Group], shown: &[Group]| {
        let mut headings = vec![name, "runs", "time", "used\nWh", "saved\nWh", "extra\ntime"];
        headings.extend(summary.price.iter().flat_map(|_| ["cost", "money\nsaved"]));
        let left_out = all.len() - shown.len();
        Titled {
            title: format!("By {name}"),
            headings: headings.into_iter().map(String::from).collect(),
            rows: shown.iter().map(|group| row(summary, group)).collect(),
            note: (left_out > 0).then(|| format!("--json has {left_out} more.")),
        }
    };
    let ranked = |name, all: &[Group]| table(name, all, &all[..all.len().min(MOST_GROUPS)]);
    let tables = [
        summary
            .whole_board
            .as_ref()
            .map(|it| whole_board::table(it, summary.price.as_ref(), MOST_DAYS)),
        Some(table("day", days, &days[days.len().saturating_sub(MOST_DAYS)..])),
        Some(ranked("job", jobs)),
        models.iter().any(|it| it.name.is_some()).then(|| ranked("model", models)),
        (boards.len() > 1).then(|| ranked("board", boards)),
        Some(latest(&summary.runs)),
    ];
    tables.into_iter().flatten().filter(|table| !table.rows.is_empty()).collect()
}

fn row(summary: &Summary, Group { name, total }: &Group) -> Vec<String> {
    let Total { runs, time_s, energy_j, saved_j, saved_margin_j, extra_s, .. } = *total;
    let compared = |cell: String| if total.compared_runs > 0 { cell } else { "-".to_owned() };
    let mut row = vec![
        shortened(name.as_deref().unwrap_or("(not named)")),
        runs.to_string(),
        seconds(time_s),
        in_wh(energy_j),
        compared(format!("{} ± {}", in_wh(saved_j), in_wh(saved_margin_j))),
        compared(extra_time(extra_s)),
    ];
    if let Some(price) = &summary.price {
        row.extend(total.cost.map(|cost| price.shown(cost)));
        row.extend(total.saved_cost.map(|cost| compared(price.shown(cost))));
    }
    row
}

fn latest(runs: &[Run]) -> Titled {
    let row = |run: &Run| {
        let job = &run.record.job;
        let name = format!("{} {}", run.started.format("%m-%d %H:%M"), shortened(&job.command));
        let saving = job.against_stock.map(|it| percent(it.saving_pct));
        let cells = [job.energy_j.map(in_wh), saving].map(|it| it.unwrap_or("-".to_owned()));
        let clock = match (job.kind, job.setting.gpu_hz) {
            // A sweep has no one clock, and must not pass for a run under the stock governor.
            (JobKind::Measurement, None) => "-".to_owned(),
            (_, clock) => Setting::gpu(clock).to_string(),
        };
        [name, clock, seconds(job.time_s)].into_iter().chain(cells).collect()
    };
    Titled {
        headings: ["started", "clock", "time", "used\nWh", "saving"].map(String::from).into(),
        rows: runs[runs.len().saturating_sub(MOST_RUNS)..].iter().map(row).collect(),
        ..Titled::new("The latest runs")
    }
}

pub(super) fn notes(summary: &Summary) -> Vec<String> {
    let periods = || summary.runs.iter().map(|run| &run.record.job);
    let rails = periods().map(|job| job.platform.rails.join("+")).filter(|it| !it.is_empty());
    let rails = BTreeSet::from_iter(rails);
    let has_base = periods().any(|job| job.base_power_w.is_some());
    let base = if has_base { ", with a base power where one was given" } else { "" };
    let unmeasured = summary.runs.iter().filter(|run| run.record.job.energy_j.is_none());
    let unmeasured: usize = unmeasured.map(|run| run.record.run_count()).sum();
    let pins = periods().filter_map(|job| job.against_stock?.found_pin_hz);
    let pins = Vec::from_iter(BTreeSet::from_iter(pins).into_iter().map(|clock| clock.to_string()));
    let gap_s = summary.total.gap_s;
    let notes = [
        (!rails.is_empty()).then(|| format!("Energy is that of {}{base}.", listed(rails))),
        (unmeasured > 0).then(|| format!("It is not known for {}.", counted(unmeasured, "run"))),
        (gap_s > 0.0).then(|| {
            format!("It lacks {} that went unrecorded as the service stopped.", seconds(gap_s))
        }),
        (!pins.is_empty()).then(|| {
            format!(
                "Where the GPU was found pinned, at {}, that pin stands for the stock governor.",
                listed(pins)
            )
        }),
        summary.whole_board.as_ref().map(|_| {
            "The whole board's figures are of whole days, without any base power. It counts as idling \
             while its GPU does and its power is near its least."
                .to_owned()
        }),
        (summary.total.compared_runs > 0).then(|| {
            "Savings and extra time are of the runs that measured the stock governor, with margins \
             of 95%. A server is up for as long either way, so it adds no extra time."
                .to_owned()
        }),
    ];
    notes.into_iter().flatten().collect()
}

pub(super) fn extra_time(time_s: f64) -> String {
    format!("{}{}", if time_s < 0.0 { "-" } else { "+" }, seconds(time_s.abs()))
}

fn shortened(name: &str) -> String {
    match name.char_indices().nth(NAME_CHARS) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.to_owned(),
    }
}
