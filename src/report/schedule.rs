//! A plan in the terminal: its schedule as a table and a drawing, and what it saves.

use jetgov_core::types::{Hertz, Joules};
use jetgov_daemon::text::counted;
use jetgov_daemon::words::Describe;

use super::table::{table, wrapped};
use crate::plan::{Plan, Planned, StepOutcome, StepTotals};

const MAX_ROWS: usize = 30;
const MAX_NAME_CHARS: usize = 30;
const COLUMNS: usize = 64;
const HEIGHT: usize = 4;
const LABEL_WIDTH: usize = 11;

pub fn text(plan: &Plan) -> String {
    let mut parts = vec![phases(plan), drawings(plan), results(plan)];
    parts.push(notes(plan).iter().map(|note| wrapped(note)).collect::<Vec<_>>().join("\n"));
    parts.join("\n\n")
}

fn is_charged(plan: &Plan) -> bool {
    plan.switch_cost != Default::default()
}

/// A row for each phase, or in a long step for each stretch at one setting.
fn phases(plan: &Plan) -> String {
    let schedule = &plan.best.schedule;
    let long = schedule.len() > MAX_ROWS;
    let beside_free = is_charged(plan) && !long;
    let stretches: Vec<_> = schedule.chunk_by(|a, b| long && a.clocks == b.clocks).collect();
    let rows = stretches.iter().take(MAX_ROWS).enumerate().map(|(at, stretch)| {
        let mut row = vec![
            name(stretch),
            stretch[0].clocks.to_string(),
            time(stretch.iter().map(|phase| phase.cost.time_s).sum()),
            stretch.iter().map(|phase| phase.cost.energy_j).sum::<Joules>().to_string(),
        ];
        row.extend(beside_free.then(|| plan.free_switching.schedule[at].clocks.to_string()));
        row
    });
    let with_memory = schedule.iter().any(|phase| phase.clocks.mem_hz.is_some());
    let mut headings = vec!["phase", if with_memory { "GPU/memory" } else { "clock" }];
    headings.extend(
        ["time", "energy"].into_iter().chain(beside_free.then_some("if switches\nwere free")),
    );
    let unshown: usize = stretches.iter().skip(MAX_ROWS).map(|stretch| stretch.len()).sum();
    match unshown {
        0 => table(&headings, rows),
        _ => format!("{}\nand {unshown} more; --json lists them all", table(&headings, rows)),
    }
}

fn name(stretch: &[Planned]) -> String {
    let Planned { phase, count, .. } = &stretch[0];
    let mut name: String = phase.chars().take(MAX_NAME_CHARS).collect();
    if name.len() < phase.len() {
        name.push('…');
    }
    match (count, stretch.len() - 1) {
        (1, 0) => name,
        (_, 0) => format!("{name} ×{count}"),
        (_, more) => format!("{name} and {more} more"),
    }
}

fn drawings(plan: &Plan) -> String {
    let mut shown = vec![("the schedule", &plan.best)];
    shown.extend(is_charged(plan).then_some(("with free switching", &plan.free_switching)));
    let clocks = shown.iter().flat_map(|(_, outcome)| &outcome.schedule).map(|p| p.clocks.gpu_hz);
    let highest = clocks.max().unwrap_or(Hertz(1));
    let drawn = shown.iter().map(|(title, outcome)| {
        format!("GPU clock through one step: {title}\n{}", bars(outcome, highest))
    });
    drawn.collect::<Vec<_>>().join("\n\n")
}

/// Each column is the clock at one moment, and a tick on the axis is where the phase changes.
fn bars(outcome: &StepOutcome, highest: Hertz) -> String {
    const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let mut elapsed_s = 0.0;
    let ends_s = Vec::from_iter(outcome.schedule.iter().map(|phase| {
        elapsed_s += phase.cost.time_s;
        elapsed_s
    }));
    let running = Vec::from_iter((0..COLUMNS).map(|column| {
        let moment_s = elapsed_s * (column as f64 + 0.5) / COLUMNS as f64;
        ends_s.partition_point(|&end_s| end_s < moment_s)
    }));
    let mut lines = Vec::new();
    for row in (0..HEIGHT).rev() {
        let cells = String::from_iter(running.iter().map(|&phase| {
            let share = outcome.schedule[phase].clocks.gpu_hz.mhz() / highest.mhz();
            let eighths = (share * 8.0 * HEIGHT as f64).round().max(1.0) as usize;
            EIGHTHS[eighths.saturating_sub(8 * row).min(8)]
        }));
        let label = if row == HEIGHT - 1 { format!("{highest} ┤") } else { "│".into() };
        lines.push(format!("{label:>0$}{cells}", LABEL_WIDTH + 2).trim_end().to_owned());
    }
    let ticked = |at: usize| ends_s.len() <= MAX_ROWS && at > 0 && running[at] != running[at - 1];
    let axis = String::from_iter((0..COLUMNS).map(|at| if ticked(at) { '┬' } else { '─' }));
    lines.push(format!("{:>LABEL_WIDTH$} └{axis}", 0));
    let end = time(outcome.totals.cost.time_s);
    lines.push(format!("{:LABEL_WIDTH$}  0{end:>1$}", "", COLUMNS - 1));
    lines.join("\n")
}

fn results(plan: &Plan) -> String {
    let row = |name: String, totals: &StepTotals, switches: usize| {
        let StepTotals { saving_pct, slowdown_pct, cost } = totals;
        let energy = cost.energy_j.to_string();
        let time = time(cost.time_s);
        vec![name, fine(*saving_pct), fine(*slowdown_pct), energy, time, switches.to_string()]
    };
    let outcome = |name: &str, of: &StepOutcome| row(name.into(), &of.totals, of.switches);
    let top = StepTotals { saving_pct: 0.0, slowdown_pct: 0.0, cost: plan.top_clock };
    let mut rows = vec![outcome("the schedule", &plan.best)];
    rows.extend(is_charged(plan).then(|| outcome("with free switching", &plan.free_switching)));
    rows.push(match &plan.single_clock {
        Some(single) => row(format!("one clock, {}", single.clocks), &single.totals, 0),
        None => vec!["one clock: none fits".into()],
    });
    rows.push(row("the top clock".into(), &top, 0));
    table(&["", "saving", "slowdown", "energy", "time", "switches"], rows)
}

fn notes(plan: &Plan) -> Vec<String> {
    let best = &plan.best;
    let free = &plan.free_switching;
    let size = counted(best.schedule.len(), "phase");
    let mut notes = vec![format!(
        "{size}, at most {}% slower than the top clock: {}.",
        plan.max_slowdown_pct,
        proof(best)
    )];
    if is_charged(plan) {
        let caveat =
            (free.gap_pct > 0.0).then(|| format!(" With free switching, {}.", proof(free)));
        notes.push(format!(
            "A switch is charged {} and {}, which costs {:.2} points of saving.{}",
            time(plan.switch_cost.time_s),
            plan.switch_cost.energy_j,
            free.totals.saving_pct - best.totals.saving_pct,
            caveat.unwrap_or_default()
        ));
    }
    notes.push(format!("Computed from the profile ({}), not measured.", plan.platform.describe()));
    notes
}

fn proof(outcome: &StepOutcome) -> String {
    if outcome.gap_pct == 0.0 {
        return "no schedule saves more".into();
    }
    format!("no schedule saves over {} points more", (outcome.gap_pct * 1e3).ceil() / 1e3)
}

/// "0.59%", and never "-0.00%".
fn fine(pct: f64) -> String {
    format!("{:.2}%", (pct * 100.0).round() / 100.0 + 0.0)
}

fn time(time_s: f64) -> String {
    let (value, unit) = match time_s {
        1.0.. => (time_s, "s"),
        1e-3.. => (time_s * 1e3, "ms"),
        _ => (time_s * 1e6, "µs"),
    };
    format!("{value:.0$} {unit}", if value < 10.0 { 2 } else { 1 })
}
