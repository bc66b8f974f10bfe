//! Chooses what the next trial of the job runs at.

use super::backoff::ClockBackoff;
use super::deadline::Allowance;
use super::findings;
use super::probe_scheduler::ProbeScheduler;
use super::slowdown_budget::SlowdownBudget;
use super::tuning::TUNING;
use crate::account::Baseline;
use crate::fit::{Arm, Normal, Observations, Prior};
use crate::measure::Disturbance;
use crate::search::{
    Axes, Candidate, ClockSpec, Prober, Ranking, RankingInputs, TimeBound, Trial, View,
};
use crate::types::{Goal, Hertz, Knob, Setting};

#[derive(Clone, Copy, Debug)]
pub enum Next {
    Probe(Setting),
    Run { setting: Setting, length_s: f64 },
}

pub struct Search {
    pub axes: Axes,
    goal: Goal,
    /// What a deadline allows. It takes the place of the goal's bound.
    allowance: Option<Allowance>,
    /// Where energy was first expected to be least.
    pub hint_hz: Hertz,
    /// The best setting so far.
    pub incumbent: Setting,
    pub backoff: Option<ClockBackoff>,
    /// The choice is ready to be told. This stays true once only ties are left to probe, or the time
    /// for the opening probes is over.
    pub is_settled: bool,
    ranking: Option<Ranking>,
    /// The part of the saving's standard deviation that more probes could lessen, as a share.
    saving_std_dev: f64,
    /// The time of all trials so far, and of the probes among them.
    pub trained_s: f64,
    probed_s: f64,
    /// The setting that the job began at. A job's first seconds are often slow, so it is measured
    /// once more.
    to_remeasure: Option<Setting>,
    /// What `trained_s` was at the last audit.
    audited_at_s: f64,
    /// The board refused the clock of the last trial.
    was_refused: bool,
    /// The trial that is running is a probe.
    is_probe: bool,
    /// The trial before it was one.
    was_probe: bool,
}

impl Search {
    /// It starts at `first`, unless a bound needs the top clock's time.
    pub fn new(axes: Axes, spec: &ClockSpec, first: Setting, hint_hz: Hertz) -> Self {
        let needs_top = spec.is_bounded() || (first == Setting::STOCK && !axes.has_stock);
        let incumbent = if needs_top { axes.top } else { first };
        Self {
            incumbent,
            to_remeasure: Some(incumbent),
            axes,
            goal: spec.goal,
            allowance: spec.deadline.map(|_| Allowance::NONE),
            hint_hz,
            backoff: None,
            is_settled: false,
            ranking: None,
            saving_std_dev: 0.0,
            trained_s: 0.0,
            probed_s: 0.0,
            audited_at_s: 0.0,
            was_refused: false,
            is_probe: false,
            was_probe: false,
        }
    }

    pub fn is_probing(&self) -> bool {
        self.is_probe
    }

    /// Takes in the trial that has just ended.
    pub fn learn(&mut self, trial: &Trial, prober: &mut Prober, view: &View) {
        self.trained_s += trial.read.time_s;
        let clock = self.axes.clock(trial.arm.setting(), Knob::Gpu);
        let barred = self.barred_hz();
        // A power budget also dips for a moment, to make up for a burst or to test the alarms.
        let is_lasting = |cause: &Disturbance| {
            *cause != Disturbance::Budget || view.applied.is_over_budget(clock)
        };
        let mut cause = trial.refusal().filter(is_lasting);
        // Such a dip can fall on a trial's end, so a clock that has run well is given another trial.
        let was_refused = std::mem::replace(&mut self.was_refused, cause.is_some());
        if !was_refused && prober.observations.measured_at_s(trial.arm).is_some() {
            cause.take_if(|cause| *cause == Disturbance::Budget);
        }
        if cause.is_some() || !trial.is_spoiled() {
            self.backoff = ClockBackoff::after(self.backoff, view.now, clock, cause);
        }
        let stale_s = (self.trained_s * TUNING.stale_share).min(TUNING.longest_stale_s);
        let is_due = self.is_probe || self.was_probe || prober.observations.unfitted_s() >= stale_s;
        if is_due || barred != self.barred_hz() {
            self.refit(prober, view);
        }
    }

    pub fn refit(&mut self, prober: &mut Prober, view: &View) {
        prober.observations.refit(Prior::new(view.capabilities, self.hint_hz));
        self.choose_incumbent(&prober.observations);
        let balance = prober.balance(Baseline::Stock);
        // The saving is 1 − spent / baseline, so it moves by spent / baseline² for each joule of
        // error in the baseline.
        let baseline_j = balance.baseline.energy_j.0.max(1e-9);
        self.saving_std_dev =
            balance.fitted.energy_j.0 * balance.spent.energy_j.0 / baseline_j.powi(2);
    }

    pub fn set_allowance(&mut self, allowance: Allowance, observations: &Observations) {
        self.allowance = Some(allowance);
        self.choose_incumbent(observations);
    }

    fn time_limit(&self) -> Option<f64> {
        self.allowance.map(|allowance| allowance.limit).or(self.goal.time_limit())
    }

    fn choose_incumbent(&mut self, observations: &Observations) {
        let may_use = |setting| self.may_use(setting);
        let ranking = observations.guided_fit().map(|fit| {
            let bound = self.time_limit().map(|limit| TimeBound {
                reference: self.axes.top,
                limit,
                std_devs: TUNING.incumbent_time_std_devs,
                spares_stock: false,
            });
            let exponents = self.goal.objective.exponents();
            let (axes, base_w) = (&self.axes, self.goal.base_power_w.unwrap_or_default());
            let inputs = RankingInputs {
                fit,
                observations,
                axes,
                exponents,
                base_w,
                bound,
                may_use: &may_use,
            };
            Ranking::new(&inputs, self.incumbent)
        });
        self.incumbent = match ranking.as_ref().and_then(|ranking| ranking.incumbent) {
            Some(incumbent) => incumbent.setting,
            // The board then runs as fast as it will.
            None if self.time_limit().is_some() => self.axes.top,
            None => match self.barred_hz().and_then(|barred| self.axes.below(barred)) {
                Some(below) if !self.may_use(self.incumbent) => {
                    self.incumbent.with(Knob::Gpu, Some(below))
                }
                _ => self.incumbent,
            },
        };
        self.ranking = ranking;
    }

    pub fn drop_recalled_curve_if_wrong(&mut self, prober: &mut Prober, view: &View) {
        if findings::is_recalled_curve_wrong(self.incumbent, &prober.observations) {
            prober.observations.memory.clear();
            self.refit(prober, view);
        }
    }

    fn barred_hz(&self) -> Option<Hertz> {
        self.backoff.map(|backoff| backoff.clock)
    }

    fn may_use(&self, setting: Setting) -> bool {
        self.barred_hz().is_none_or(|barred| self.axes.clock(setting, Knob::Gpu) < barred)
    }

    /// `last` is the trial that has just ended.
    pub fn next(&mut self, last: &Trial, prober: &Prober, view: &View) -> Next {
        let balance = || prober.balance(Baseline::Top(Arm::Whole(self.axes.top)));
        let slowdown_budget =
            self.goal.time_limit().map(|limit| SlowdownBudget::new(balance(), limit));
        let slowdown_budget = self.allowance.map(SlowdownBudget::of_rest).or(slowdown_budget);
        let visit_s = prober.visit_s(view);
        let scheduler = ProbeScheduler {
            now: view.now,
            trained_s: self.trained_s,
            visit_s,
            last: last.arm.setting(),
            slowdown_budget: slowdown_budget.as_ref(),
            prober,
        };
        let is_deadline_near = self.allowance.is_some_and(|allowance| allowance.slack_s < visit_s);
        let probe =
            if last.is_spoiled() || is_deadline_near { None } else { self.probe(&scheduler) };
        (self.is_probe, self.was_probe) = (probe.is_some(), self.is_probe);
        if let Some(setting) = probe {
            self.probed_s += visit_s;
            return Next::Probe(setting);
        }
        let (least_s, most_s) = (TUNING.shortest_trial_s, TUNING.longest_trial_s);
        let length_s = (self.trained_s * TUNING.trial_share).clamp(least_s, most_s);
        if let Some(Allowance { left_s, .. }) = self.allowance {
            let length_s = length_s.min((TUNING.trial_share_of_rest * left_s).max(least_s));
            return Next::Run { setting: self.incumbent, length_s };
        }
        let setting = match (&slowdown_budget, &self.ranking) {
            (Some(slowdown_budget), Some(ranking)) => {
                slowdown_budget.spend(ranking, length_s + visit_s / 2.0, &self.axes)
            }
            _ => self.incumbent,
        };
        Next::Run { setting, length_s }
    }

    /// The setting that is told as the choice. A slowdown bound is met by alternating the incumbent
    /// with a slower and cheaper partner. If the incumbent is then the stock governor, it only stands
    /// in for the top clock, so that is told instead.
    pub fn chosen(&self) -> Setting {
        if self.incumbent == Setting::STOCK && self.has_partner() {
            self.axes.top
        } else {
            self.incumbent
        }
    }

    /// Whether a bound's slack goes to a clock that is cheaper than the incumbent.
    fn has_partner(&self) -> bool {
        let partners = |ranking: &Ranking| {
            ranking.challengers.iter().any(|it| ranking.saving_beside_incumbent(it) > 0.0)
        };
        self.goal.max_slowdown.is_some() && self.ranking.as_ref().is_some_and(partners)
    }

    /// Notes that the next trial is no part of the search.
    pub fn step_aside(&mut self) {
        self.is_probe = false;
    }

    fn probe(&mut self, scheduler: &ProbeScheduler) -> Option<Setting> {
        if let Some(backoff) = self.backoff.filter(|backoff| backoff.is_due(scheduler.now)) {
            return Some(self.incumbent.with(Knob::Gpu, Some(backoff.clock)));
        }
        let ranking = self.ranking.as_ref().filter(|ranking| ranking.incumbent.is_some())?;
        if ranking.challenger(Setting::STOCK).is_some_and(|stock| stock.measured_at_s.is_none()) {
            return Some(Setting::STOCK);
        }
        if self.trained_s >= TUNING.cold_start_s
            && let Some(to_remeasure) = self.to_remeasure.take()
            && to_remeasure != scheduler.last
            && self.may_use(to_remeasure)
        {
            return Some(to_remeasure);
        }
        let opening_visits = if self.axes.knobs() > 1 {
            TUNING.opening_visits_with_knobs
        } else {
            TUNING.opening_visits
        };
        let opening_s = opening_visits * scheduler.visit_s;
        let has_time = self.probed_s < opening_s + TUNING.probing_share * self.trained_s;
        let promising = if has_time { scheduler.promising(ranking) } else { Vec::new() };
        // Even at the optimistic end of its margin, such a challenger saves next to nothing.
        let is_tie = |(_, challenger): &(f64, &Candidate)| {
            challenger.measured_at_s.is_some()
                && challenger.cost.plus(-Normal::MARGIN) > -TUNING.tie
        };
        self.is_settled |= promising.iter().all(is_tie) || self.trained_s > 2.0 * opening_s;
        let allowed = promising
            .into_iter()
            .filter(|(_, challenger)| scheduler.allows(challenger, &self.axes));
        let best = allowed.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, challenger)| challenger);
        // Drift cancels only between adjacent trials, so a second visit must follow the incumbent.
        if self.is_probe && scheduler.last != self.incumbent {
            return best
                .filter(|challenger| challenger.measured_at_s.is_none())
                .map(|challenger| challenger.setting);
        }
        let best = best.filter(|challenger| scheduler.is_timely(challenger, self.incumbent));
        if let Some(challenger) =
            best.or_else(|| scheduler.control(ranking, &self.axes, self.saving_std_dev))
        {
            return Some(challenger.setting);
        }
        let audit = scheduler.audit(ranking, &self.axes, self.audited_at_s)?;
        self.audited_at_s = self.trained_s;
        Some(audit.setting)
    }
}
