//! A run's record, as its closing lines and as JSON.

use std::collections::BTreeSet;
use std::time::Duration;

use jetgov_core::measure::{Disturbance, Estimate, Measurement};
use jetgov_core::outcome::{
    AgainstStock, Choice, Inferred, KneePoint, LimitRecord, NoClaim, Reason, RunRecord, RunSummary,
    Served, Verdict,
};
use jetgov_core::types::{Features, Hertz, Joules, Limit, Setting, Watts};
use jetgov_daemon::text::{seconds, watt_hours};
use jetgov_daemon::words::{self, Describe, choice_reason, either, verdict_reason};
use log::Level;
use serde::Serialize;

use crate::job::{Exit, Outcome};

/// A bound is held within this many points.
const SLIP_PCT: f64 = 1.0;

/// The JSON of `jetgov run`.
#[derive(Debug, Serialize)]
pub struct RunDocument<'a> {
    exit_code: Option<i32>,
    signal: Option<i32>,
    /// The job was governed from its start to its end.
    governed: bool,
    features: Features,
    /// The last one chosen.
    #[serde(flatten)]
    setting: Setting,
    reason: Option<String>,
    /// The saving of the settled setting against the top clock, where refinement measured both.
    saving_pct: Option<f64>,
    top_hz: Option<Hertz>,
    slowdown_pct: Option<f64>,
    /// What the whole run saved.
    against_stock: Option<AgainstStock>,
    time_s: f64,
    /// The part of that time which no service saw, so that its energy is missing.
    gap_s: Option<f64>,
    /// The job's share, with the base power.
    energy_j: Option<Joules>,
    base_power_w: Option<Watts>,
    energy_source: Option<&'static str>,
    rails: &'a [String],
    steps: Option<u64>,
    tokens: Option<u64>,
    frames: Option<Inferred>,
    marks: BTreeSet<Disturbance>,
    serving: Option<&'a Served>,
    schedule: Option<VerdictDocument>,
    power_budget: Option<BudgetDocument>,
    limits: Vec<LimitRecord>,
    deadline: Option<DeadlineRecord>,
    /// A much faster setting that costs almost nothing.
    faster: Option<KneePoint>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct DeadlineRecord {
    deadline_s: f64,
    met: bool,
    /// This is negative if the deadline was missed.
    spare_s: f64,
}

impl DeadlineRecord {
    pub fn new(deadline: Duration, taken: Duration) -> Self {
        let deadline_s = deadline.as_secs_f64();
        Self { deadline_s, met: taken <= deadline, spare_s: deadline_s - taken.as_secs_f64() }
    }

    fn line(self) -> (Level, String) {
        let (deadline, by) = (seconds(self.deadline_s), seconds(self.spare_s.abs()));
        match self.met {
            true => (Level::Info, format!("it ended {by} before its deadline of {deadline}")),
            false => (Level::Warn, format!("the deadline of {deadline} was missed by {by}")),
        }
    }
}

#[derive(Debug, Serialize)]
struct VerdictDocument {
    kept: bool,
    reason: String,
    saving_pct: Option<Estimate>,
    slowdown_pct: Option<Estimate>,
}

impl<'a> RunDocument<'a> {
    /// `flags` outrank what the job reported.
    pub fn of(outcome: &'a Outcome, flags: Features, deadline: Option<DeadlineRecord>) -> Self {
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
            governed: record.was_governed()
                && choice.is_none_or(|choice| choice.reason != Reason::OnlyMeasuring),
            features: flags.or(outcome.job.features),
            setting: choice.map(|choice| choice.setting).unwrap_or_default(),
            reason: choice.map(choice_reason),
            saving_pct: gain.map(|gain| gain.saving_pct),
            top_hz: choice.map(|choice| choice.top_hz),
            slowdown_pct: gain.and_then(|gain| gain.slowdown_pct),
            against_stock: against_stock(record).and_then(Result::ok),
            time_s: totals.time_s + unseen_s(outcome),
            gap_s: gap_s(outcome),
            energy_j: totals.whole_energy(),
            base_power_w: totals.base_power_w,
            energy_source: totals
                .energy_j
                .map(|_| if totals.uses_counter { "counter" } else { "power" }),
            rails: &record.rails,
            steps: (totals.steps > 0).then_some(totals.steps),
            tokens: totals.tokens,
            frames: frames(record),
            marks: marks(record),
            serving: record.served(),
            schedule: record.verdict.as_ref().map(VerdictDocument::of),
            power_budget: limits(outcome).find_map(BudgetDocument::of),
            limits: limits(outcome).collect(),
            deadline,
            faster: knee_point(record),
        }
    }
}

/// The budget's record, with the units in its keys.
#[derive(Debug, Serialize)]
struct BudgetDocument {
    budget_w: Watts,
    peak_w: Option<f64>,
    #[serde(flatten)]
    record: LimitRecord,
}

impl BudgetDocument {
    fn of(record: LimitRecord) -> Option<Self> {
        let Limit::PowerBudget(budget_w) = record.limit else { return None };
        Some(Self { budget_w, peak_w: record.peak, record })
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

pub fn log(outcome: &Outcome, deadline: Option<DeadlineRecord>) {
    let record = &outcome.record;
    let totals = totals(outcome);
    let source = match record.capabilities.as_ref().is_some_and(|board| board.is_card) {
        true if totals.uses_counter => ", by its energy counter",
        true => ", by its power readings",
        false => "",
    };
    match totals.energy_j {
        Some(_) => {
            let base = totals.base_power_w.map(|power| format!(", and a base power of {power}"));
            let share = totals.share.filter(|share| *share < 0.995).map(|share| {
                format!("; that is its {:.0}% of the board's, beside other jobs", 100.0 * share)
            });
            let [base, share] = [base, share].map(Option::unwrap_or_default);
            let rails = record.rails.join("+");
            let took = match gap_s(outcome).zip(totals.whole_energy()) {
                Some((gap_s, energy)) => format!(
                    "{}, of which {} went unrecorded as the service stopped; the rest took {energy}",
                    seconds(totals.time_s + unseen_s(outcome)),
                    seconds(gap_s)
                ),
                None => totals.describe(),
            };
            log::info!("the job took {took} ({rails}{source}{base}){share}")
        }
        None if record.summary.is_none() && record.capabilities.is_some() => log::info!(
            "the job took {}; the service was away at its end, so `jetgov history` has it only up to the last checkpoint, if any",
            seconds(totals.time_s)
        ),
        None => log::info!("the job took {}", totals.describe()),
    }
    if let Some(choice) = record.choice.as_ref().filter(|it| it.settings_measured().is_some()) {
        log::info!("{}", ending(choice));
    }
    if let Some(served) = record.served() {
        log::log!(words::served_level(served), "{}", served.describe());
        let models = served.models.iter().filter(|_| served.models.len() > 1);
        models.for_each(|model| log::info!("{}", model.describe()));
    }
    if let Some(frames) = frames(record) {
        log::log!(
            if frames.misses_target() { Level::Warn } else { Level::Info },
            "{}",
            frames.describe()
        );
    }
    match against_stock(record) {
        Some(Ok(claim)) if record.served().is_some() && totals.passes == totals.frames => {
            log::info!("{}", serving_claim_line(claim))
        }
        Some(Ok(claim)) => {
            let work = if frames(record).is_some() { " on as many frames" } else { "" };
            log::info!("{}", claim_line(claim, work, seen_s(record)))
        }
        // The options, or another line, say so.
        None | Some(Err(NoClaim::NotCompared | NoClaim::Silent)) => {}
        Some(Err(why)) => log::info!("no saving is claimed: {}", why.describe()),
    }
    if let Some((level, line)) = record.summary.as_ref().and_then(|it| bound_line(it, record)) {
        log::log!(level, "{line}");
    }
    if let Some((level, line)) = deadline.map(DeadlineRecord::line) {
        log::log!(level, "{line}");
    }
    if let Some(knee_point) = knee_point(record) {
        log::info!("{}", knee_point.describe());
    }
    if frames(record).is_some_and(|frames| frames.waits_for_cpu) {
        log::info!(
            "the GPU mostly waits for the CPU, so `--knobs gpu,cpu` may save more, or be faster"
        );
    }
    limits(outcome).for_each(|record| log::info!("{}", record.describe()));
    let mut marks = marks(record);
    // A joint claim has said so.
    marks.retain(|mark| {
        *mark != Disturbance::Shared
            || !against_stock(record).is_some_and(|it| it.is_ok_and(|claim| claim.is_joint))
    });
    if record.was_governed() && !marks.is_empty() {
        log::warn!("in that time {}", marks.describe());
    }
}

fn frames(record: &RunRecord) -> Option<Inferred> {
    record.summary.as_ref()?.frames
}

fn knee_point(record: &RunRecord) -> Option<KneePoint> {
    record.summary.as_ref()?.knee_point
}

/// A service that was restarted knows only of its own part of the job.
fn limits(outcome: &Outcome) -> impl Iterator<Item = LimitRecord> {
    outcome.record.limits.iter().map(|record| record.clone().out_of(outcome.time.as_secs_f64()))
}

fn against_stock(record: &RunRecord) -> Option<Result<AgainstStock, NoClaim>> {
    record.summary.as_ref().filter(|_| record.capabilities.is_some())?.against_stock.clone()
}

/// The time that the summary's energy is of.
fn seen_s(record: &RunRecord) -> f64 {
    record.summary.as_ref().map_or(0.0, |it| it.totals.time_s - it.gap_s.unwrap_or(0.0))
}

/// The time that the summary knows nothing of, as when the job ended while the service was away.
fn unseen_s(outcome: &Outcome) -> f64 {
    let summary = outcome.record.summary.as_ref().filter(|_| outcome.record.was_lost);
    summary.map_or(0.0, |it| (outcome.time.as_secs_f64() - it.totals.time_s).max(0.0))
}

fn gap_s(outcome: &Outcome) -> Option<f64> {
    let gap_s = outcome.record.summary.as_ref()?.gap_s.unwrap_or(0.0) + unseen_s(outcome);
    (gap_s > 0.0).then_some(gap_s)
}

fn ending(choice: &Choice) -> String {
    let Choice { setting, top_hz, against_top, .. } = choice;
    if let Reason::Searched { limited_by: Some(cause), .. } = choice.reason
        && cause.is_limit()
        && *setting != Setting::STOCK
    {
        return format!(
            "the best clock that was allowed was {setting}; at higher ones {}",
            cause.describe()
        );
    }
    match (*setting, against_top) {
        _ if matches!(choice.reason, Reason::Searched { has_deadline: true, .. }) => {
            format!("for the deadline it ran longest at {setting}")
        }
        (Setting::STOCK, _) => "no clock that was tried beat the stock governor".to_owned(),
        (_, Some(gain)) => {
            format!(
                "the best clock found was {setting}; there, against the top clock ({top_hz}): {}",
                gain.describe()
            )
        }
        (_, None) => format!("the best clock found was {setting}"),
    }
}

fn baseline(claim: AgainstStock, work: &str) -> String {
    let company = if claim.is_joint { ", together with the jobs beside it" } else { "" };
    words::baseline(claim) + work + company
}

fn claim_line(claim: AgainstStock, work: &str, time_s: f64) -> String {
    format!(
        "against {}, probes included: {} ({}), {} ({}); ± is the 95% margin",
        baseline(claim, work),
        either(claim.saving_pct, claim.saving_margin_pct, ["less energy", "more energy"]),
        watt_hours(Joules(claim.saved_j.0.abs())),
        either(claim.slowdown_pct, claim.slowdown_margin_pct, ["slower", "faster"]),
        seconds(claim.extra_s(time_s).abs()),
    )
}

/// A server is up for as long either way, so only its work can be slower.
fn serving_claim_line(claim: AgainstStock) -> String {
    format!(
        "against {}, idling and probes included: {} ({}), with the work {}; ± is the 95% margin",
        baseline(claim, ""),
        either(claim.saving_pct, claim.saving_margin_pct, ["less energy", "more energy"]),
        watt_hours(Joules(claim.saved_j.0.abs())),
        either(claim.slowdown_pct, claim.slowdown_margin_pct, ["slower", "faster"]),
    )
}

fn bound_line(summary: &RunSummary, record: &RunRecord) -> Option<(Level, String)> {
    let bound = summary.max_slowdown?;
    let measured = summary.slowdown_pct.filter(|_| record.was_governed());
    let figure = measured.map(|Estimate { mean, margin }| {
        let figure = either(mean, margin.unwrap_or_default(), ["slower", "faster"]);
        let work = if summary.frames.is_some() { "the loop" } else { "training" };
        format!("{work} without its pauses was {figure} than at the top clock")
    });
    let is_sure = measured.is_some_and(|it| it.mean + it.margin.unwrap_or_default() <= bound.pct());
    let marks = &summary.totals.marks;
    let overriding = marks.iter().copied().filter(|it| it.is_limit() || *it == Disturbance::Heat);
    let overriding = BTreeSet::from_iter(overriding);
    if !overriding.is_empty() && !is_sure {
        let figure = figure.map(|figure| format!("; {figure}")).unwrap_or_default();
        let line = format!(
            "the slowdown bound of {bound} was overridden: {}{figure}",
            overriding.describe()
        );
        return Some((Level::Warn, line));
    }
    if measured.is_some_and(|it| it.mean - it.margin.unwrap_or_default() > bound.pct() + SLIP_PCT) {
        return Some((
            Level::Warn,
            format!("the slowdown bound of {bound} was broken: {}", figure?),
        ));
    }
    Some((Level::Info, format!("under the bound of {bound}, {}", figure?)))
}

/// Without the lease's own, only the time is known.
fn totals(outcome: &Outcome) -> Measurement {
    let timed = || Measurement { time_s: outcome.time.as_secs_f64(), ..Measurement::default() };
    outcome.record.totals().cloned().unwrap_or_else(timed)
}

/// The marks that the other lines do not tell of.
fn marks(record: &RunRecord) -> BTreeSet<Disturbance> {
    let mut marks = record.totals().map(|totals| totals.marks.clone()).unwrap_or_default();
    marks.retain(|mark| *mark != Disturbance::Sensor && !mark.is_limit());
    marks
}
