//! The one loop that tries a setting on a running job, for `collect`, refinement and schedules.
//!
//! A policy names an arm, which is a setting or a schedule, and the length of a trial. A visit is a
//! trial of the shortest useful length.
//!
//! The prober switches between two passes, lets the switch take
//! hold, times passes until the trial is long enough, and says so. It steps aside for a pause or a
//! neighbour, and keeps observations for the fit and a ledger of the whole run.

use std::mem;
use std::time::Duration;

use super::tuning::TUNING;
use super::{Event, Timing, Trial, View};
use crate::account::{Balance, Baseline, Ledger, Spent};
use crate::fit::{Arm, Observation, Observations};
use crate::measure::{Disturbance, ShapeHistogram, Snapshot};
use crate::outcome::{AgainstStock, NoClaim};

enum ProberState {
    /// The job has not begun, pauses or shares the GPU.
    Resting,
    Settling,
    Timing {
        start: Snapshot,
        passes: ShapeHistogram,
    },
}

pub(crate) struct Prober {
    timing: Timing,
    arm: Arm,
    /// The arm that is in force while the prober rests.
    resting_arm: Arm,
    state: ProberState,
    /// When the job began to train under this arm, since the last rest.
    steady_since: Duration,
    wanted_s: f64,
    trial: Option<Trial>,
    /// The ledger has everything up to here, and lacks these passes.
    booked: Option<Snapshot>,
    unbooked: ShapeHistogram,
    has_trained: bool,
    has_measured_stock: bool,
    fruitless_pauses: u32,
    pub observations: Observations,
    ledger: Ledger,
}

impl Prober {
    pub fn new(timing: Timing) -> Self {
        Self {
            timing,
            arm: Arm::STOCK,
            resting_arm: Arm::STOCK,
            state: ProberState::Resting,
            steady_since: Duration::ZERO,
            wanted_s: timing.window.as_secs_f64(),
            trial: None,
            booked: None,
            unbooked: ShapeHistogram::default(),
            has_trained: false,
            has_measured_stock: false,
            fruitless_pauses: 0,
            observations: Observations::default(),
            ledger: Ledger::default(),
        }
    }

    /// Begins a trial of one window.
    pub fn visit(&mut self, arm: Arm, view: &View) {
        self.run(arm, self.timing.window.as_secs_f64(), view);
    }

    pub fn run(&mut self, arm: Arm, length_s: f64, view: &View) {
        if arm != self.arm && !self.is_resting() {
            self.end_observation(view);
            self.switch(view);
        }
        self.arm = arm;
        self.wanted_s = length_s;
        self.trial = None;
    }

    pub fn rest_at(&mut self, arm: Arm, view: &View) {
        if arm != self.resting_arm && self.is_resting() {
            self.book(view);
        }
        self.resting_arm = arm;
    }

    pub fn in_force(&self) -> Arm {
        if self.is_resting() { self.resting_arm } else { self.arm }
    }

    pub fn is_resting(&self) -> bool {
        matches!(self.state, ProberState::Resting)
    }

    /// Whether the sensor may still be catching up with a switch.
    pub fn is_in_transient(&self, now: Duration) -> bool {
        !self.is_resting() && now < self.steady_since + TUNING.transient
    }

    /// Whether the job keeps pausing before anything can be timed.
    pub fn is_starved(&self) -> bool {
        self.fruitless_pauses >= TUNING.most_fruitless_pauses
    }

    /// How long one visit takes, at the job's present pace.
    pub fn visit_s(&self, view: &View) -> f64 {
        self.timing.length_s(view.capabilities.sensor_lag, self.observations.pass_s())
    }

    /// The standard deviation of what one visit finds.
    pub fn visit_noise(&self) -> Option<f64> {
        let window_s = self.timing.window.as_secs_f64().max(self.observations.pass_s());
        Some(self.observations.fit()?.trial_noise(window_s / self.observations.pass_s(), window_s))
    }

    /// What a visit to `arm` would teach now, as a share of what a visit on usual passes would.
    /// Batches that are sorted by length come in runs, and an arm may have seen enough of these.
    pub fn timeliness(&self, arm: Arm, other: Arm) -> f64 {
        let Observations { usual, .. } = &self.observations;
        let (Some(fit), Some(latest), Some(noise)) =
            (self.observations.fit(), self.observations.latest(), self.visit_noise())
        else {
            return 1.0;
        };
        if usual.bins().len() == 1 || arm == other || !fit.knows(arm) {
            return 1.0;
        }
        let variance_reduction = |passes| fit.variance_reduction(arm, other, passes, usual, noise);
        variance_reduction(&latest.passes) / variance_reduction(usual).max(1e-12)
    }

    /// Gives the trial once it is long enough. The arm stays until the policy names another.
    pub fn on(&mut self, event: Event, view: &View) -> Option<Trial> {
        let booked_at = self.booked.get_or_insert_with(|| view.snapshot()).at;
        if !view.alone || matches!(event, Event::Pause | Event::End) {
            self.rest(view);
        }
        if let Event::Pass(pass) = event {
            // If jetgov itself was held up, it hears old passes as if they were new.
            match pass.time_s.filter(|_| !view.meter.stalled_after(booked_at, view.now)) {
                Some(time_s) => self.unbooked.add(&pass, time_s.max(1e-6)),
                None => self.rest(view),
            }
        }
        let is_boundary = match event {
            Event::Pass(_) => !self.timing.whole_steps,
            Event::Step => self.timing.whole_steps,
            _ => false,
        };
        if is_boundary { self.pass_boundary(view) } else { None }
    }

    fn rest(&mut self, view: &View) {
        if !self.is_resting() {
            self.fruitless_pauses += u32::from(view.alone);
            self.end_observation(view);
            self.unbooked = ShapeHistogram::default();
            self.book(view);
            self.state = ProberState::Resting;
        }
    }

    fn pass_boundary(&mut self, view: &View) -> Option<Trial> {
        let latest = self.book(view);
        self.has_trained = true;
        let steady = view.now - self.steady_since;
        match &mut self.state {
            ProberState::Resting if view.alone => self.switch(view),
            ProberState::Settling
                if steady >= self.timing.settling_time(view.capabilities.sensor_lag) =>
            {
                self.begin_observation();
            }
            ProberState::Resting | ProberState::Settling => {}
            ProberState::Timing { start, passes } => {
                passes.merge(&latest);
                let observation_s = (view.now - start.at).as_secs_f64();
                let trial_s = observation_s + self.trial.as_ref().map_or(0.0, |it| it.read.time_s);
                // The trial ends with the pass that comes nearest to its length.
                let left_s = self.wanted_s - trial_s - latest.time_s() / 2.0;
                let full_s = (steady.as_secs_f64() / 3.0)
                    .clamp(TUNING.shortest_observation_s, TUNING.longest_observation_s);
                let is_over = left_s <= 0.0 && observation_s >= self.least_observation_s();
                if is_over || (observation_s >= full_s && left_s >= TUNING.least_observation_s) {
                    self.end_observation(view);
                    self.begin_observation();
                }
                return self.trial.take_if(|_| is_over);
            }
        }
        None
    }

    fn switch(&mut self, view: &View) {
        self.state = ProberState::Settling;
        self.steady_since = view.now;
        let is_between_passes = self.booked.as_ref().is_some_and(|booked| booked.at == view.now);
        if is_between_passes && !self.timing.settles(self.observations.pass_s()) {
            self.begin_observation();
        }
    }

    fn least_observation_s(&self) -> f64 {
        TUNING.least_observation_s.min(self.wanted_s / 6.0).max(1e-3)
    }

    fn begin_observation(&mut self) {
        if let Some(start) = self.booked.clone() {
            self.state = ProberState::Timing { start, passes: ShapeHistogram::default() };
        }
    }

    /// Ends the observation at the last pass.
    fn end_observation(&mut self, view: &View) {
        let least_s = self.least_observation_s();
        let (ProberState::Timing { start, passes }, Some(end)) = (&mut self.state, &self.booked)
        else {
            return;
        };
        let read = end.since(start, view.rails());
        if read.time_s < least_s || passes.is_empty() {
            return;
        }
        let rises = read.rail_j.keys().map(|label| (label.clone(), end.rise_since(start, label)));
        let part =
            Trial { arm: self.arm, passes: mem::take(passes), rise_w: rises.collect(), read };
        if !part.is_spoiled() {
            let time_s = part.read.time_s;
            let at_s = end.at.as_secs_f64() - time_s / 2.0;
            let (read_w, rise_w) = (part.read.cost().power().0, part.module_rise_w(view.rails()));
            self.observations.add(Observation::new(
                self.arm,
                at_s,
                part.passes.clone(),
                read_w,
                rise_w / time_s,
            ));
            self.has_measured_stock |= self.arm == Arm::STOCK;
        }
        self.fruitless_pauses = 0;
        self.trial = Some(match self.trial.take() {
            Some(earlier) => earlier.joined(part),
            None => part,
        });
    }

    /// Enters the time since the last entry in the ledger, and gives its passes.
    fn book(&mut self, view: &View) -> ShapeHistogram {
        let passes = mem::take(&mut self.unbooked);
        let now = view.snapshot();
        let last = self.booked.as_ref().unwrap_or(&now);
        let reading = now.reading_since(last, view.rails());
        let disturbance = Disturbance::HIDING_THE_CLOCK
            .into_iter()
            .find(|kind| now.was_disturbed_since(last, *kind));
        match disturbance {
            _ if !self.has_trained => self.ledger.add(self.in_force(), Spent::Starting, reading),
            Some(kind) if !passes.is_empty() => self.ledger.add_disturbed(&passes, reading, kind),
            _ if passes.is_empty() => self.ledger.add(self.in_force(), Spent::Pausing, reading),
            _ => self.ledger.add(self.in_force(), Spent::Training(&passes), reading),
        }
        self.observations.count(&passes);
        self.booked = Some(now);
        passes
    }

    /// The job has become another: its observations begin anew, and the ledger goes on.
    pub fn begin_anew(&mut self, top: Arm, view: &View) {
        self.rest(view);
        self.ledger.bank(top, &self.observations);
        self.observations = Observations::default();
        self.trial = None;
    }

    pub fn busiest(&self) -> Option<Arm> {
        self.ledger.busiest()
    }

    pub fn balance(&self, baseline: Baseline) -> Balance {
        self.ledger.balance(baseline, &self.observations)
    }

    /// What the whole run saved, once it has ended.
    pub fn against_stock(&mut self, view: &View) -> Result<AgainstStock, NoClaim> {
        self.book(view);
        if view.work.passes == 0 {
            return Err(NoClaim::Silent);
        }
        if view.capabilities.found_pinned {
            return Err(NoClaim::FoundPinned);
        }
        let balance = self.balance(Baseline::Stock).with_base(view.base_w);
        balance.against_stock(&[&self.ledger], self.has_measured_stock)
    }
}
