//! Finds the cheapest setting for one class of work, within a policy's terms, and keeps checking it.
//!
//! The stock governor is a candidate like any other. After each trial the tuner renews the fit if that
//! is due, and the policy then renews the terms and has it plan the next trial.

use std::mem;

use super::backoff::ClockBackoff;
use super::change::ChangeDetector;
use super::probe_scheduler::ProbeScheduler;
use super::slowdown_budget::SlowdownBudget;
use super::tuning::TUNING;
use super::{Axes, Candidate, Prober, Ranking, RankingInputs, Terms, Timing, Trial, View, memory};
use crate::account::Books;
use crate::fit::{Normal, Prior};
use crate::measure::{Disturbance, Interval};
use crate::outcome::{Case, Settled};
use crate::types::{Arm, Hertz, Knob, Setting, Tolerance, Watts, WorkKind};

pub struct Tuner {
    pub axes: Axes,
    pub terms: Terms,
    prober: Prober,
    /// Where energy was first expected to be least.
    pub hint_hz: Hertz,
    /// The best setting so far.
    pub incumbent: Setting,
    pub backoff: Option<ClockBackoff>,
    /// The choice is ready to be told. This stays true once only ties are left to probe, or the time
    /// for the opening probes is over.
    pub is_settled: bool,
    /// A trial has been broken off, because the terms no longer allowed its setting.
    pub was_cut_short: bool,
    ranking: Option<Ranking>,
    detector: ChangeDetector,
    /// The part of the saving's standard deviation that more probes could lessen, as a share.
    saving_std_dev: f64,
    /// The time of all trials so far, and of the probes among them.
    worked_s: f64,
    probed_s: f64,
    /// What the probes have cost beyond the incumbent, as seconds of the work there.
    lost_s: f64,
    /// The setting that the work began at. A job's first seconds are often slow, so it is measured
    /// once more.
    to_remeasure: Option<Setting>,
    /// What `worked_s` was at the last audit.
    audited_at_s: f64,
    /// The board refused the clock of the last trial.
    was_refused: bool,
    /// The trial that is running is a probe.
    is_probe: bool,
    /// The trial before it was one.
    was_probe: bool,
}

/// A trial that has ended.
pub struct Lesson {
    pub trial: Trial,
    /// The incumbent that it was set against, if it was a probe.
    pub probed_against: Option<Setting>,
    /// The work has changed, so the tuner and the books have begun anew.
    pub has_changed: bool,
}

impl Tuner {
    pub fn new(axes: Axes, terms: Terms, first: Setting, hint_hz: Hertz) -> Self {
        // A bound is kept by its reference until anything else has been timed.
        let is_safe = |bound: &super::Bound| bound.accepts_stock && first == Setting::STOCK;
        let first = terms.bound.filter(|it| !is_safe(it)).map_or(first, |bound| bound.reference);
        let mut prober = Prober::new(Timing::default());
        prober.visit(Arm::Whole(first));
        Self {
            axes,
            terms,
            prober,
            hint_hz,
            incumbent: first,
            backoff: None,
            is_settled: false,
            was_cut_short: false,
            ranking: None,
            detector: ChangeDetector::default(),
            saving_std_dev: 0.0,
            worked_s: 0.0,
            probed_s: 0.0,
            lost_s: 0.0,
            to_remeasure: Some(first),
            audited_at_s: 0.0,
            was_refused: false,
            is_probe: false,
            was_probe: false,
        }
    }

    /// The setting that the work is to run at just now.
    pub fn setting(&self) -> Setting {
        match self.terms.bound {
            _ if !self.is_starved() => self.prober.arm.setting(),
            Some(bound) => bound.reference,
            None => Setting::STOCK,
        }
    }

    /// Whether the work keeps pausing before anything can be timed, so that no clock can be checked.
    pub fn is_starved(&self) -> bool {
        self.prober.is_starved()
    }

    /// Whether a limit has barred the next clock up, which might else be the better one.
    pub fn is_held_back(&self) -> bool {
        let clock = self.axes.clock(self.incumbent, Knob::Gpu);
        self.backoff.is_some_and(|backoff| {
            backoff.cause.is_limit() && self.axes.below(Knob::Gpu, backoff.clock) <= Some(clock)
        })
    }

    pub fn is_probing(&self) -> bool {
        self.is_probe && !self.is_starved()
    }

    /// Whether it needs the sensors to be read often.
    pub fn is_measuring(&self, view: &View) -> bool {
        self.is_probing() || self.prober.is_in_transient(view.now)
    }

    /// Which of another job's probes the bound allows.
    pub fn tolerance(&self) -> Tolerance {
        let Terms { floor, allows_stock: accepts_stock, .. } = self.terms;
        let by_floor = Tolerance { floor_hz: floor.gpu_hz.unwrap_or(Hertz(0)), accepts_stock };
        let Some(bound) = self.terms.bound else { return by_floor };
        let challengers = self.ranking.iter().flat_map(|ranking| &ranking.challengers);
        let keeps_bound =
            |it: &&Candidate| it.time.plus(TUNING.probe_time_std_devs) <= libm::log(bound.limit);
        let mut borne =
            challengers.filter(keeps_bound).map(|it| it.setting).chain([self.setting()]);
        by_floor.and(Tolerance {
            floor_hz: borne
                .clone()
                .filter_map(|setting| setting.gpu_hz)
                .fold(self.axes.lowest_within(bound.limit), Hertz::min),
            accepts_stock: bound.accepts_stock || borne.any(|it| it == Setting::STOCK),
        })
    }

    /// Takes an interval of its class. After a lesson, [`Self::plan`] must follow.
    pub fn take(&mut self, interval: &Interval, books: &mut Books, view: &View) -> Option<Lesson> {
        let trial = self.prober.take(interval, &mut books.observations, view)?;
        let probed_against = self.is_probe.then_some(self.incumbent);
        if self.worked_s >= TUNING.trusted_after_s && !(self.is_probe && books.class.is_served()) {
            let noise = self.prober.visit_noise(&books.observations).unwrap_or(0.0);
            self.detector.add(&trial, books, noise, self.is_probe);
        }
        let has_changed = self.detector.has_changed(books.class);
        if has_changed {
            books.begin_anew(self.axes.top);
            let hint_hz = self.incumbent.gpu_hz.unwrap_or(self.hint_hz);
            let first =
                if books.class.kind >= WorkKind::Frame { Setting::STOCK } else { self.incumbent };
            *self = Self::new(self.axes.clone(), self.terms, first, hint_hz);
        } else if self.detector.suspect().is_none() {
            books.confirm();
            self.learn(&trial, books, view);
        }
        Some(Lesson { trial, probed_against, has_changed })
    }

    fn learn(&mut self, trial: &Trial, books: &mut Books, view: &View) {
        self.worked_s += trial.reading.work_s();
        let clock = self.axes.clock(trial.arm.setting(), Knob::Gpu);
        let barred = self.barred_hz();
        // A limit also dips for a moment, to make up for a burst or to test the alarms.
        let is_lasting =
            |cause: &Disturbance| !cause.is_limit() || view.applied.is_over_limit(clock);
        let mut cause = trial.refusal().filter(is_lasting);
        // Such a dip can fall on a trial's end, so a clock that has run well is given another trial.
        let was_refused = mem::replace(&mut self.was_refused, cause.is_some());
        if !was_refused && books.observations.measured_at_s(trial.arm).is_some() {
            cause.take_if(|cause| cause.is_limit());
        }
        if cause.is_some() || !trial.is_spoiled() {
            self.backoff = ClockBackoff::after(self.backoff, view.now, clock, cause);
        }
        let stale_s = (self.worked_s * TUNING.stale_share).min(TUNING.longest_stale_s);
        let is_due = self.is_probe || self.was_probe || books.observations.unfitted_s() >= stale_s;
        if is_due || barred != self.barred_hz() {
            self.refit(books, view);
        }
        if let Some(probe) = self.ranking.as_ref().and_then(|it| it.challenger(trial.arm.setting()))
        {
            self.lost_s += trial.reading.work_s() * libm::expm1(probe.cost.mean.max(0.0));
        }
        if self.worked_s >= TUNING.memory_grace_s || self.terms.bound.is_some() {
            self.check_memory(books, view);
        }
    }

    /// Takes in all that has been timed, for work that is over.
    pub fn finish(&mut self, books: &mut Books, view: &View) {
        if self.detector.suspect().is_some() {
            return books.doubt_recent();
        }
        self.prober.end_observation(&mut books.observations);
        self.refit(books, view);
        self.check_memory(books, view);
    }

    fn check_memory(&mut self, books: &mut Books, view: &View) {
        if memory::is_recalled_curve_wrong(self.incumbent, &books.observations) {
            books.observations.memory.clear();
            self.refit(books, view);
        }
    }

    fn refit(&mut self, books: &mut Books, view: &View) {
        books.refit(Prior::new(view.capabilities, self.hint_hz));
        self.choose_incumbent(books);
        let balance = books.balance(Setting::STOCK);
        // The saving is 1 − spent / baseline, so it moves by spent / baseline² for each joule of
        // error in the baseline.
        let baseline_j = balance.baseline.energy_j.0.max(1e-9);
        self.saving_std_dev =
            balance.fitted.energy_j.0 * balance.spent.energy_j.0 / baseline_j.powi(2);
    }

    fn choose_incumbent(&mut self, books: &Books) {
        let Terms { objective, base_w, bound, .. } = self.terms;
        let observations = &books.observations;
        let ranking = observations.guided_fit().map(|fit| {
            // An evaluation's work is counted in cycles, which flatters a clock above the stock
            // governor's.
            let is_capped = books.class.kind == WorkKind::Evaluation && bound.is_none();
            let most_hz = if is_capped { observations.stock_hz() } else { None };
            // Where the stock governor holds one clock for frames, a pin there can only win by chance.
            let held_hz = observations
                .stock_hz()
                .filter(|_| books.class.kind == WorkKind::Frame && self.terms.allows_stock);
            let is_twin = |setting: Setting| {
                let clocks =
                    setting.gpu_hz.zip(held_hz).filter(|_| setting == Setting::gpu(setting.gpu_hz));
                clocks.is_some_and(|(own, held)| own.means(held))
                    && bound.is_none_or(|it| it.reference != setting)
            };
            let may_use = |setting: Setting| {
                self.may_use(setting)
                    && !is_twin(setting)
                    && most_hz.is_none_or(|most| setting.gpu_hz <= Some(most))
            };
            // A server is up for as long at any clock, so only what it draws above idling counts.
            let base_w = Watts(books.passed_on_share * base_w.0 - books.displaced_w());
            let mut exponents = objective.exponents();
            // An evaluation's fit is of the worst case, and its clock is chosen for that.
            if books.class.is_served() {
                exponents.time += books.elasticity - 1.0;
            }
            let axes = &self.axes;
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
        self.incumbent = match (ranking.as_ref().and_then(|ranking| ranking.incumbent), bound) {
            (Some(incumbent), _) => incumbent.setting,
            (None, Some(bound)) if bound.accepts_stock => Setting::STOCK,
            // The board then runs as fast as it will.
            (None, Some(bound)) => bound.reference,
            (None, None) => match self.barred_hz().and_then(|it| self.axes.below(Knob::Gpu, it)) {
                Some(below) if !self.may_use(self.incumbent) => {
                    self.incumbent.with(Knob::Gpu, Some(below))
                }
                _ if !self.terms.allows(self.incumbent) => self.axes.top,
                _ => self.incumbent,
            },
        };
        self.ranking = ranking;
    }

    fn barred_hz(&self) -> Option<Hertz> {
        self.backoff.map(|backoff| backoff.clock)
    }

    fn may_use(&self, setting: Setting) -> bool {
        self.terms.allows(setting)
            && self.barred_hz().is_none_or(|barred| self.axes.clock(setting, Knob::Gpu) < barred)
    }

    fn set_terms(&mut self, terms: Terms, books: &Books) {
        let limits = |terms: Terms| (terms.bound, terms.floor, terms.allows_stock);
        if limits(mem::replace(&mut self.terms, terms)) != limits(terms) {
            self.choose_incumbent(books);
        }
    }

    /// Takes new terms in the middle of a trial, which is broken off unless it is at the incumbent.
    pub fn reconsider(&mut self, terms: Terms, books: &Books) {
        self.set_terms(terms, books);
        let setting = self.prober.arm.setting();
        self.was_cut_short |= !terms.allows(setting);
        if setting != self.incumbent && !(self.is_probe && terms.may_probe && terms.allows(setting))
        {
            self.is_probe = false;
            self.prober.visit(Arm::Whole(self.incumbent));
        }
    }

    /// Chooses the trial that follows `lesson`.
    pub fn plan(&mut self, lesson: &Lesson, terms: Terms, books: &Books, view: &View) {
        self.set_terms(terms, books);
        let last = lesson.trial.arm.setting();
        if lesson.has_changed {
            return self.prober.visit(Arm::Whole(self.incumbent));
        }
        if let Some(suspect) = self.detector.suspect() {
            // Under a bound, every other trial makes up for the time that the suspect may cost.
            let makes_up = last == suspect && !books.class.is_served();
            let reference = terms.bound.map(|bound| bound.reference).filter(|_| makes_up);
            let usual = if books.class.is_served() { self.incumbent } else { suspect };
            let usual = if terms.allows(usual) { usual } else { self.incumbent };
            return self.prober.visit(Arm::Whole(reference.unwrap_or(usual)));
        }

        let observations = &books.observations;
        let slowdown_budget = terms.bound.map(|bound| SlowdownBudget::new(bound, books));
        let visit_s = self.prober.visit_s(observations, view);
        // A server that can't bear the stock governor would only be late under it.
        let accepts_stock = !books.class.is_served()
            || terms.bound.is_none_or(|bound| bound.accepts_stock && !bound.hurries_stock);
        // Where the stock governor is best, each probe is a loss against doing nothing. Only passes are
        // sure to go on for long enough to make up for that.
        let is_losing = self.incumbent == Setting::STOCK
            && books.class.kind != WorkKind::Pass
            && !terms.bound.is_some_and(|bound| bound.hurries_stock)
            && self.lost_s > TUNING.most_lost_share * self.worked_s + TUNING.first_loss_s;
        let scheduler = ProbeScheduler {
            is_losing,
            worked_s: self.worked_s,
            visit_s,
            visit_noise: self.prober.visit_noise(observations),
            last,
            slowdown_budget: slowdown_budget.as_ref(),
            tolerance: view.others.and(Tolerance { accepts_stock, ..Tolerance::ANY }),
            observations,
        };
        let may_probe = terms.may_probe && !lesson.trial.is_spoiled();
        let probe = if may_probe { self.probe(&scheduler, view) } else { None };
        (self.is_probe, self.was_probe) = (probe.is_some(), self.is_probe);
        if let Some(setting) = probe {
            self.probed_s += visit_s;
            return self.prober.visit(Arm::Whole(setting));
        }
        let length_s = (self.worked_s * TUNING.trial_share)
            .min(TUNING.longest_trial_s.min(terms.longest_trial_s))
            .max(TUNING.shortest_trial_s);
        let setting = match (slowdown_budget, &self.ranking) {
            (Some(budget), Some(ranking)) if budget.bound.slack_s.is_none() => {
                budget.spend(ranking, length_s + visit_s / 2.0, &self.axes)
            }
            _ => self.incumbent,
        };
        self.prober.run(Arm::Whole(setting), length_s);
    }

    /// The setting that is told as the choice. A bound on the mean is met by alternating the
    /// incumbent with a slower and cheaper partner. If the incumbent is then the stock governor, it
    /// only stands in for the top setting, so that is told instead, or else the partner.
    pub fn chosen(&self) -> Setting {
        let partner = self.ranking.as_ref().and_then(|ranking| {
            let savings = ranking
                .challengers
                .iter()
                .map(|it| (ranking.saving_beside_incumbent(it), it.setting));
            savings.filter(|(saving, _)| *saving > 0.0).max_by(|a, b| a.0.total_cmp(&b.0))
        });
        match self.terms.bound.filter(|bound| bound.slack_s.is_none()).zip(partner) {
            _ if self.incumbent != Setting::STOCK => self.incumbent,
            Some((bound, (_, partner))) if bound.reference == Setting::STOCK => partner,
            Some((bound, _)) => bound.reference,
            None => Setting::STOCK,
        }
    }

    /// What later runs of the `case` can start from. What the board refused today says nothing of
    /// another day.
    pub fn settled(&self, case: Case, books: &Books, view: &View) -> Option<Settled> {
        if self.backoff.is_some() || books.observations.arms().len() < 2 {
            return None;
        }
        let curve = memory::curve(self.incumbent, &books.observations);
        // A limit that a deadline or a load set will be another in the next run.
        let is_passing = self.terms.bound.is_some_and(|bound| bound.slack_s.is_some());
        let cheapest = curve.iter().min_by(|a, b| a.energy.total_cmp(&b.energy));
        let setting = cheapest.filter(|_| is_passing).map_or(self.incumbent, |it| it.setting);
        Settled::new(case, view.job, setting, curve)
    }

    fn probe(&mut self, scheduler: &ProbeScheduler, view: &View) -> Option<Setting> {
        if let Some(backoff) = self.backoff.filter(|backoff| backoff.is_due(view.now)) {
            return Some(self.incumbent.with(Knob::Gpu, Some(backoff.clock)));
        }
        let ranking = self.ranking.as_ref().filter(|ranking| ranking.incumbent.is_some())?;
        let may_visit = |setting| {
            scheduler.tolerance.bears(setting)
                && (setting == Setting::STOCK || self.may_use(setting))
                && self.terms.allows(setting)
        };
        let stock = ranking.challenger(Setting::STOCK).filter(|_| may_visit(Setting::STOCK));
        if stock.is_some_and(|stock| stock.measured_at_s.is_none()) {
            return Some(Setting::STOCK);
        }
        let first = self.to_remeasure.filter(|it| *it != scheduler.last && may_visit(*it));
        if self.to_remeasure.take_if(|_| self.worked_s >= TUNING.cold_start_s).is_some()
            && first.is_some()
        {
            return first;
        }

        let opening_visits = if self.axes.knobs() > 1 {
            TUNING.opening_visits_with_knobs
        } else {
            TUNING.opening_visits
        };
        let opening_s = opening_visits * scheduler.visit_s;
        let has_time = self.probed_s < opening_s + TUNING.probing_share * self.worked_s;
        let promising = if has_time { scheduler.promising(ranking) } else { Vec::new() };
        // Even at the optimistic end of its margin, such a challenger saves next to nothing.
        let is_tie = |(_, challenger): &(f64, &Candidate)| {
            challenger.measured_at_s.is_some()
                && challenger.cost.plus(-Normal::MARGIN) > -TUNING.tie
        };
        self.is_settled |= promising.iter().all(is_tie) || self.worked_s > 2.0 * opening_s;
        let allowed = promising
            .into_iter()
            .filter(|(_, challenger)| scheduler.allows(challenger, &self.axes));
        let best = allowed.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, challenger)| challenger);
        // Drift cancels only between adjacent trials, so a second visit must follow the incumbent.
        if self.is_probe && scheduler.last != self.incumbent {
            return best
                .filter(|it| it.measured_at_s.is_none())
                .map(|challenger| challenger.setting);
        }
        let best = best.filter(|challenger| scheduler.is_timely(challenger, self.incumbent));
        if let Some(challenger) =
            best.or_else(|| scheduler.control(ranking, &self.axes, self.saving_std_dev))
        {
            return Some(challenger.setting);
        }
        let audit = scheduler.audit(ranking, &self.axes, self.audited_at_s)?;
        self.audited_at_s = self.worked_s;
        Some(audit.setting)
    }
}
