//! Which phase a job is in, and how long it has spent in each.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::types::{EVALUATION, PhaseName};

/// Further names count as no phase, so that a job can't make the governor grow.
const MOST_PHASES: usize = 64;
/// A mark is stale after this long plus three steps: the job has gone on to other work.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhaseTime {
    pub name: PhaseName,
    pub runs: u64,
    pub time_s: f64,
}

#[derive(Debug, Default)]
pub struct Timeline {
    /// The phases, in the order in which they last began.
    totals: Vec<PhaseTime>,
    /// When the last of those phases began.
    marked_at: Duration,
    is_current: bool,
    /// When the last step ended, and how long it took.
    last_step: Option<(Duration, Duration)>,
}

impl Timeline {
    pub fn mark(&mut self, now: Duration, name: PhaseName) {
        let known = self.totals.iter().position(|phase| phase.name == name);
        self.is_current = known.is_some() || self.totals.len() < MOST_PHASES;
        if self.is_current {
            self.totals = self.totals(now);
            self.marked_at = now;
            let new = PhaseTime { name, runs: 0, time_s: 0.0 };
            let phase = known.map_or(new, |index| self.totals.remove(index));
            self.totals.push(PhaseTime { runs: phase.runs + 1, ..phase });
        }
    }

    pub fn step(&mut self, now: Duration) {
        let previous = self.last_step.map(|(at, _)| at).unwrap_or_default();
        self.is_current &= self.marked_at >= previous;
        self.last_step = Some((now, now - previous));
    }

    pub fn pause(&mut self) {
        self.is_current = false;
    }

    pub fn current(&self, now: Duration) -> Option<PhaseName> {
        if !self.is_current {
            return None;
        }
        let name = self.totals.last()?.name;
        let is_stale =
            self.last_step.is_some_and(|(_, took)| now > self.marked_at + took * 3 + GRACE);
        (!is_stale || &name == EVALUATION).then_some(name)
    }

    pub fn totals(&self, now: Duration) -> Vec<PhaseTime> {
        let mut totals = self.totals.clone();
        if let Some(open) = totals.last_mut() {
            open.time_s += now.saturating_sub(self.marked_at).as_secs_f64();
        }
        totals
    }
}

impl PhaseTime {
    /// The phases that began between two readings of [`Timeline::totals`].
    pub fn between(earlier: &[Self], later: &[Self]) -> Vec<Self> {
        let grown = |phase: &Self| match earlier.iter().find(|old| old.name == phase.name) {
            Some(old) => {
                Self { runs: phase.runs - old.runs, time_s: phase.time_s - old.time_s, ..*phase }
            }
            None => *phase,
        };
        later.iter().map(grown).filter(|phase| phase.runs > 0).collect()
    }

    pub fn joined(mut earlier: Vec<Self>, later: Vec<Self>) -> Vec<Self> {
        for phase in later {
            match earlier.iter_mut().find(|old| old.name == phase.name) {
                Some(old) => {
                    old.runs += phase.runs;
                    old.time_s += phase.time_s;
                }
                None => earlier.push(phase),
            }
        }
        earlier
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time_s: u64) -> Duration {
        Duration::from_secs(time_s)
    }

    fn marked(marks: &[(u64, &str)]) -> Timeline {
        let mut timeline = Timeline::default();
        for &(time_s, name) in marks {
            match name {
                "step" => timeline.step(at(time_s)),
                "pause" => timeline.pause(),
                name => timeline.mark(at(time_s), name.parse().unwrap()),
            }
        }
        timeline
    }

    #[test]
    fn a_repeated_phase_is_summed_and_placed_where_it_last_ran() {
        let before = [(0, "evaluation"), (5, "data")];
        let step = [(6, "forward"), (8, "data"), (9, "forward"), (12, "optimizer")];
        let earlier = marked(&before[..1]).totals(at(5));
        let later = marked(&[&before[..], &step].concat()).totals(at(16));
        let phases = PhaseTime::between(&earlier, &later);
        let told = phases.iter().map(|phase| (phase.name.as_str(), phase.runs, phase.time_s));
        assert_eq!(
            Vec::from_iter(told),
            [("data", 2, 2.0), ("forward", 2, 5.0), ("optimizer", 1, 4.0)]
        );
    }

    #[test]
    fn a_mark_does_not_outlast_the_training() {
        let trained = [(1, "step"), (2, "step"), (2, "data")];
        let current = |then: &[(u64, &str)], time_s| {
            marked(&[&trained, then].concat()).current(at(time_s)).map(|name| name.to_string())
        };
        assert_eq!(current(&[], 6).as_deref(), Some("data"));
        assert_eq!(current(&[], 7), None);
        assert_eq!(current(&[(2, "pause")], 2), None);
        assert_eq!(current(&[(3, "step"), (4, "step")], 4), None);
        assert_eq!(current(&[(2, "pause"), (3, "evaluation")], 99).as_deref(), Some("evaluation"));
    }

    #[test]
    fn endless_names_are_not_kept() {
        let names = Vec::from_iter((0..1000).map(|number| number.to_string()));
        let timeline = marked(&Vec::from_iter(names.iter().map(|name| (0, name.as_str()))));
        assert_eq!((timeline.totals(at(0)).len(), timeline.current(at(0))), (MOST_PHASES, None));
    }
}
