//! Visits each clock in turn while a job trains or infers.

mod plan;

use std::collections::VecDeque;

pub use self::plan::{default_rounds, grid, settings, shuffled_rounds};
use super::{Bid, Policy, PolicySpec};
use crate::account::Ledger;
use crate::fit::{Observations, Prior};
use crate::measure::{Disturbance, Measurement};
use crate::outcome::{Correction, Motive, Note, Notice, Visit, Warning};
use crate::search::{Event, Prober, Timing, Trial, View};
use crate::types::{Arm, Hertz, Setting, Wishes};

/// The corrections of this many windows fit into one message.
const MOST_CORRECTED_WINDOWS: usize = 200;
/// Two measures of work within this share of each other are one.
const SAME_WORK: f64 = 0.01;

struct QueuedVisit {
    visit: Visit,
    /// The visit has been spoiled once already.
    is_retry: bool,
}

struct ToldWindow {
    visit: Visit,
    trial: Trial,
    energy_j: f64,
}

pub(super) struct Sweep {
    timing: Timing,
    prober: Prober,
    /// A sweep claims nothing, and compares its windows on all the passes that it has seen.
    observations: Observations,
    /// The first is being measured.
    queue: VecDeque<QueuedVisit>,
    told: VecDeque<ToldWindow>,
    was_alone: bool,
    has_warned: bool,
}

impl Sweep {
    pub fn new(visits: &[Visit], timing: Timing) -> Self {
        let mut sweep = Self {
            timing,
            prober: Prober::new(timing),
            observations: Observations::default(),
            queue: queued(visits),
            told: VecDeque::new(),
            was_alone: true,
            has_warned: false,
        };
        sweep.observations.never_fades = true;
        sweep.begin_visit();
        sweep
    }

    fn measure(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        if let Event::Booked(interval) = event
            && interval.class == view.looped
            && let Some(trial) = self.prober.take(interval, &mut self.observations, view)
        {
            self.end_visit(trial, view, notices);
            self.begin_visit();
        }
        if std::mem::replace(&mut self.was_alone, !view.class.is_shared) && view.class.is_shared {
            notices.push(Notice::Warning(Warning::SweepWaits));
        }
        if self.prober.is_starved() && !std::mem::replace(&mut self.has_warned, true) {
            notices.push(Notice::Warning(Warning::SweepStarved));
        }
    }

    fn begin_visit(&mut self) {
        if let Some(queued) = self.queue.front() {
            self.prober.visit(arm_of(queued.visit));
        }
    }

    fn end_visit(&mut self, trial: Trial, view: &View, notices: &mut Vec<Notice>) {
        let Some(QueuedVisit { visit, is_retry }) = self.queue.pop_front() else { return };
        if !trial.marks.is_empty() && !is_retry {
            self.queue.push_back(QueuedVisit { visit, is_retry: true });
            return notices.push(Notice::Note(Note::Remeasuring(visit, trial.marks)));
        }
        // Where a window waits for the sensor, its readings stand as they are.
        if !self.timing.whole_steps {
            let middle = Hertz::from_mhz(view.capabilities.cap.mhz() / 2.0);
            self.observations.refit(Prior::new(view.capabilities, middle));
        }
        let measurement = self.measurement(&trial, view);
        if self.queue.is_empty() {
            self.correct(view, notices);
        }
        if self.told.len() == MOST_CORRECTED_WINDOWS {
            self.told.pop_front();
        }
        self.told.push_back(ToldWindow { visit, trial, energy_j: measurement.cost().energy_j.0 });
        notices.push(Notice::Measured(visit, measurement));
    }

    /// The trial's totals, corrected by what is known of the job by now.
    fn measurement(&self, trial: &Trial, view: &View) -> Measurement {
        let observations = &self.observations;
        let Some(fit) = observations.fit() else { return trial.measurement(0.0, view.rails()) };
        let [own, usual] =
            [&trial.passes, &observations.usual].map(|it| fit.forecast(trial.arm, it).cost);
        // Whoever chose the wait says that the sensor needs no more.
        let lag_s = if self.timing.settle.is_some() { 0.0 } else { fit.lag_s() };
        let usual_work = observations.usual.count() * observations.unit(view.work);
        let work = usual_work * (own.energy_j / usual.energy_j);
        let time_work = usual_work * own.time_s / usual.time_s;
        Measurement {
            work: Some(work),
            time_work: ((time_work / work - 1.0).abs() > SAME_WORK).then_some(time_work),
            ..trial.measurement(lag_s, view.rails())
        }
    }

    fn correct(&self, view: &View, notices: &mut Vec<Notice>) {
        if self.observations.fit().is_none() || self.told.is_empty() {
            return;
        }
        let correction = |told: &ToldWindow| {
            let measurement = self.measurement(&told.trial, view);
            let clock = told.visit.setting.gpu_hz.unwrap_or(view.capabilities.cap);
            let energy_j = measurement.energy_j.map(|energy| energy.0);
            Correction {
                visit: told.visit,
                time_s: measurement.time_s,
                work: measurement.work,
                time_work: measurement.time_work,
                energy_factor: energy_j.map_or(1.0, |energy_j| energy_j / told.energy_j),
                is_overcurrent: measurement.marks.contains(&Disturbance::Overcurrent)
                    || (measurement.overcurrent_events > 0 && view.alarms.grows_at(clock)),
            }
        };
        notices.push(Notice::Corrected(self.told.iter().map(correction).collect()));
    }
}

fn queued(visits: &[Visit]) -> VecDeque<QueuedVisit> {
    visits.iter().map(|&visit| QueuedVisit { visit, is_retry: false }).collect()
}

impl Policy for Sweep {
    fn on(&mut self, event: Event, view: &View, _: &mut Ledger, notices: &mut Vec<Notice>) {
        if !self.queue.is_empty() {
            self.measure(event, view, notices);
            if let Event::End = event {
                self.correct(view, notices);
            }
        }
    }

    fn bid(&self, view: &View) -> Bid {
        let is_measuring = !view.class.is_shared && !self.queue.is_empty();
        let is_training = view.class == view.looped && view.work.passes > 0;
        let Some(&QueuedVisit { visit, .. }) = self.queue.front().filter(|_| is_training) else {
            return Bid { is_measuring, ..Bid::new(Wishes::BYSTANDER, Motive::Waiting) };
        };
        let is_elsewhere = visit.phase.is_some() && visit.phase != view.phases.current(view.now);
        let top = Setting::gpu(Some(view.capabilities.cap));
        let bid = Bid::of(if is_elsewhere { top } else { visit.setting }, Motive::Measurement);
        Bid { arm: Some(arm_of(visit)), is_measuring, ..bid }
    }

    fn times_whole_steps(&self) -> bool {
        self.timing.whole_steps
    }

    fn adopt(&mut self, spec: &PolicySpec) -> bool {
        let PolicySpec::Sweep { visits, timing } = spec else { return false };
        if *timing == self.timing {
            self.queue = queued(visits);
            self.begin_visit();
        }
        *timing == self.timing
    }
}

fn arm_of(visit: Visit) -> Arm {
    visit.phase.map_or(Arm::Whole(visit.setting), |phase| Arm::Phase(phase, visit.setting))
}
