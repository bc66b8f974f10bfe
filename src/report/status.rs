//! The board and its jobs at this moment.

use jetgov_core::outcome::{BudgetState, LimitsState};
use jetgov_core::types::{Celsius, Limit};
use jetgov_daemon::board::Vitals;
use jetgov_daemon::status::{RunningJob, Status};
use jetgov_daemon::text::{counted, printable, seconds, watt_hours};
use jetgov_daemon::words::{self, Describe};

use super::table::wrapped;

pub const UNGOVERNED: &str = "the GPU is busy with work that jetgov does not govern";

pub fn text(status: &Status) -> String {
    fn known(value: Option<impl ToString>) -> String {
        value.map_or("unknown".to_owned(), |value| value.to_string())
    }
    let cap = status.mode_cap_hz.map(|cap| format!(", up to {cap}")).unwrap_or_default();
    let load = status.load_pct.map(|load| format!(", load {load:.0}%")).unwrap_or_default();
    let pin = match (status.pinned_hz, status.capped_hz) {
        (Some(_), _) => ", pinned by jetgov for all work on the GPU",
        (_, Some(_)) => ", capped by jetgov for all work on the GPU",
        (None, None) => "",
    };
    let mut power = known(status.power_w);
    if status.power_w.is_some() {
        power += &format!(" ({})", status.platform.rails.join(" + "));
    }
    let heat = if status.throttled { ", throttling the GPU" } else { "" };
    let service = if status.service {
        format!("running, {}", counted(status.jobs, "job"))
    } else {
        "not reached".to_owned()
    };
    let kept = status.card.as_ref().and_then(|card| card.power_limit_w);
    let cap = kept.map_or(cap, |limit| format!("; jetgov was asked for {limit} on each card"));
    let (mode_name, power_name) = match status.card {
        Some(_) => ("power limit", "card power"),
        None => ("power mode", "module power"),
    };
    let mut lines = vec![
        ("board", format!("{} ({})", known(status.platform.board.as_ref()), status.node)),
        (mode_name, known(status.platform.power_mode.as_ref()) + &cap),
        ("GPU clock", known(status.gpu_hz) + &load),
        ("limits", format!("{}{pin}", status.limits)),
        (power_name, power),
    ];
    lines.extend(
        status.rail_w.iter().map(|(label, watts)| ("", format!("{:>7}  {label}", known(*watts)))),
    );
    let junction =
        status.vitals.junction_c.map(|it| format!(", junction {it}")).unwrap_or_default();
    lines.push(("temperature", known(status.temp_c.map(Celsius)) + &junction + heat));
    lines.extend(vitals(&status.vitals));
    lines.extend(limits(status));
    lines.extend(
        status
            .overcurrent_events
            .map(|events| ("over-current", counted(events as usize, "event") + " since boot")),
    );
    let reasons = status.card.as_ref().map(|card| card.throttle_reasons.join(", "));
    lines.extend(reasons.filter(|text| !text.is_empty()).map(|text| ("held back by", text)));
    lines.extend(status.card.as_ref().and_then(|it| Some(("clocks", it.clocks_error.clone()?))));
    lines.push(("service", service));
    lines.extend(status.ungoverned_work.then(|| ("other work", UNGOVERNED.to_owned())));
    let advice = status.ungoverned_work.then(|| {
        format!("\n{}\n", wrapped(&format!("To govern that work, {}.", words::HOW_TO_BRING_IN)))
    });
    aligned(&lines)
        + &advice.unwrap_or_default()
        + &String::from_iter(status.running.iter().map(|it| format!("\n{}\n", job(it).join("\n"))))
}

fn aligned(lines: &[(&str, String)]) -> String {
    String::from_iter(lines.iter().map(|(name, value)| format!("{name:14}{value}\n")))
}

/// Those of the vitals that can be read, each with its name.
pub(super) fn vitals(vitals: &Vitals) -> impl Iterator<Item = (&'static str, String)> {
    let fan = joined([
        vitals.fan_rpm.map(|rpm| format!("{rpm} rpm")),
        vitals.fan_pct.map(|pct| format!("{pct}%")),
        vitals.fan_profile.as_ref().map(|name| format!("profile {}", printable(name))),
    ]);
    let lines = [
        ("supply", vitals.supply_v.map(|volts| format!("{volts:.2} V"))),
        ("fan", Some(fan).filter(|fan| !fan.is_empty())),
        ("CPU clock", vitals.cpu_hz.map(|clock| clock.to_string())),
        ("memory clock", vitals.mem_hz.map(|clock| clock.to_string())),
    ];
    lines.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

/// A line for each limit, and one for the limit that binds.
fn limits(status: &Status) -> Vec<(&'static str, String)> {
    let LimitsState { limits, in_force, binding } = status.board_limits;
    let state = match in_force {
        true => "for the whole board",
        false => "not in force; the service must run, and have the clock",
    };
    let line = |name, limit: Limit, text: String| {
        let is_run_time = status.run_time_limits.each().any(|own| own == limit);
        (name, text + if is_run_time { " (set by `jetgov limit`)" } else { "" })
    };
    let lines = [
        status.power_budget.map(|it| {
            // The last line says what binds.
            let text = BudgetState { holding_hz: None, ..it }.describe();
            line("power budget", Limit::PowerBudget(it.budget_w), text)
        }),
        limits.max_temp_c.map(|it| line("max temp", Limit::MaxTemp(it), format!("{it}, {state}"))),
        limits
            .max_clock_hz
            .map(|it| line("max clock", Limit::MaxClock(it), format!("{it}, {state}"))),
        binding.map(|ceiling| ("binding", ceiling.describe())),
    ];
    let warnings = status.limit_warnings.values().map(|text| ("warning", printable(text)));
    lines.into_iter().flatten().chain(warnings).collect()
}

pub fn limits_text(status: &Status) -> String {
    match limits(status) {
        lines if lines.is_empty() => "No limit is set.".to_owned(),
        lines => aligned(&lines),
    }
}

/// Gives the job's name, and then its indented lines.
pub(super) fn job(job: &RunningJob) -> Vec<String> {
    let about = [job.model.clone(), job.pid.map(|pid| format!("process {pid}"))];
    let steps = job.steps.map(|steps| match job.total_steps {
        Some(total) => {
            format!("step {steps} of {total} ({}%)", steps.saturating_mul(100) / total.max(1))
        }
        None => format!("step {steps}"),
    });
    let progress = [
        job.frames.map(|frames| frames.describe()).or(steps),
        job.requests.filter(|_| job.serving.is_none()).map(|it| counted(it as usize, "request")),
        job.left_s.map(|time_s| format!("about {} left", seconds(time_s))),
    ];
    let energy = job.energy_j.map_or("unknown".to_owned(), watt_hours);
    let saving =
        job.against_stock.map(|it| format!("{}, against {}", it.describe(), words::baseline(it)));
    let deadline = job.deadline_in_s.map(|time_s| match time_s < 0.0 {
        true => format!("a deadline that passed {} ago", seconds(-time_s)),
        false => format!("a deadline in {}", seconds(time_s)),
    });
    let budget =
        job.power_budget_w.map(|power| format!("a power budget of {power} for the whole board"));
    let clock = job.gpu_hz.map_or("unknown".to_owned(), |clock| clock.to_string());
    let clock = match job.reason.starts_with(&clock) {
        true => job.reason.clone(),
        false => format!("{clock}: {}", job.reason),
    };
    let lines = [
        ("clock", clock),
        ("progress", joined(progress)),
        ("energy", format!("{energy} in {}", seconds(job.time_s))),
        ("saving", saving.unwrap_or_default()),
        ("target", joined([job.target.clone(), deadline, budget])),
    ];
    let lines = lines.into_iter().chain(job.serving.iter().flat_map(words::served_lines));
    let lines = lines.filter(|(_, value)| !value.is_empty());
    let lines = lines.map(|(name, value)| printable(&format!("  {name:12}{value}")));
    let name = printable(&joined([Some(job.name.clone())].into_iter().chain(about)));
    [name].into_iter().chain(lines).collect()
}

pub(super) fn joined(parts: impl IntoIterator<Item = Option<String>>) -> String {
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}
