//! A run's record, as its closing lines and as JSON.

use std::collections::BTreeSet;

use jetgov_core::budget::BudgetRecord;
use jetgov_core::measure::{Disturbance, Estimate, Measurement};
use jetgov_core::notice::{Choice, Notice};
use jetgov_core::policy::{Served, Verdict};
use jetgov_core::record::RunRecord;
use jetgov_core::setting::Setting;
use jetgov_core::units::{Hertz, Joules};
use jetgov_daemon::words::{self, Words, verdict_reason};
use serde::Serialize;

use crate::job::{Exit, Outcome};

/// The JSON of `jetgov run`.
#[derive(Debug, Serialize)]
pub struct RunDocument<'a> {
    exit_code: Option<i32>,
    signal: Option<i32>,
    /// From the job's start to its end.
    governed: bool,
    /// The last one chosen.
    #[serde(flatten)]
    setting: Setting,
    reason: Option<String>,
    /// Of the settled setting against the top clock, where refinement measured both.
    saving_pct: Option<f64>,
    top_hz: Option<Hertz>,
    slowdown_pct: Option<f64>,
    time_s: f64,
    energy_j: Option<Joules>,
    rails: &'a [String],
    steps: Option<u64>,
    tokens: Option<u64>,
    marks: BTreeSet<Disturbance>,
    serving: Option<&'a Served>,
    schedule: Option<VerdictDocument>,
    power_budget: Option<&'a BudgetRecord>,
}

#[derive(Debug, Serialize)]
struct VerdictDocument {
    kept: bool,
    reason: String,
    saving_pct: Option<Estimate>,
    slowdown_pct: Option<Estimate>,
}

impl<'a> RunDocument<'a> {
    pub fn of(outcome: &'a Outcome) -> Self {
        let record = &outcome.record;
        let choice = record.choice.as_ref();
        let gain = choice.and_then(|choice| choice.against_top);
        let totals = totals(outcome);
        let (exit_code, signal) = match outcome.exit {
            Exit::Code(code) => (Some(code), None),
            Exit::Signal(signal) => (None, Some(signal)),
            Exit::Ended => (None, None),
        };
        Self {
            exit_code,
            signal,
            governed: record.was_governed(),
            setting: choice.map(|choice| choice.setting).unwrap_or_default(),
            reason: choice.map(|choice| choice.reason.words()),
            saving_pct: gain.map(|gain| gain.saving_pct),
            top_hz: choice.map(|choice| choice.top_hz),
            slowdown_pct: gain.and_then(|gain| gain.slowdown_pct),
            time_s: totals.time_s,
            energy_j: totals.energy_j,
            rails: rails(record),
            steps: (totals.steps > 0).then_some(totals.steps),
            tokens: totals.tokens,
            marks: marks(record),
            serving: record.served.as_ref(),
            schedule: record.verdict.as_ref().map(VerdictDocument::of),
            power_budget: record.budget.as_ref(),
        }
    }
}

impl VerdictDocument {
    fn of(verdict: &Verdict) -> Self {
        let (saving_pct, slowdown_pct) = match *verdict {
            Verdict::Tried { saving_pct, slowdown_pct, .. } => {
                (Some(saving_pct), Some(slowdown_pct))
            }
            Verdict::Untried(_) => (None, None),
        };
        Self { kept: verdict.is_kept(), reason: verdict_reason(verdict), saving_pct, slowdown_pct }
    }
}

pub fn log(outcome: &Outcome) {
    let record = &outcome.record;
    let totals = totals(outcome);
    match totals.energy_j {
        Some(_) => log::info!("the job took {} ({})", totals.words(), rails(record).join("+")),
        None => log::info!("the job took {}", totals.words()),
    }
    if let Some(Choice { top_hz, against_top: Some(gain), .. }) = &record.choice {
        log::info!("measured once settled, against the top clock ({top_hz}): {}", gain.words());
    }
    if let Some(served) = record.served.clone().map(Notice::Served) {
        log::log!(words::level(&served), "{}", served.words());
    }
    if let Some(budget) = &record.budget {
        log::info!("{}", budget.words());
    }
    let marks = marks(record);
    if record.was_governed() && !marks.is_empty() {
        log::warn!("in that time {}", marks.words());
    }
}

/// Without the lease's own, only the time is known.
fn totals(outcome: &Outcome) -> Measurement {
    let timed = || Measurement { time_s: outcome.time.as_secs_f64(), ..Measurement::default() };
    outcome.record.totals.clone().unwrap_or_else(timed)
}

fn rails(record: &RunRecord) -> &[String] {
    record.capabilities.as_ref().map_or(&[], |capabilities| &capabilities.platform.rails)
}

/// Those that the other lines do not tell of.
fn marks(record: &RunRecord) -> BTreeSet<Disturbance> {
    let mut marks = record.totals.as_ref().map(|totals| totals.marks.clone()).unwrap_or_default();
    marks.retain(|mark| !matches!(mark, Disturbance::Sensor | Disturbance::Budget));
    if record.was_busy {
        marks.insert(Disturbance::Busy);
    }
    marks
}
