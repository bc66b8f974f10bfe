//! Gives each phase of a step its own clock, once that has measurably beaten one clock for all.

mod ab_test;
mod resolved;
mod tuning;
mod verdict;

use self::ab_test::{AbTest, Arm};
use self::resolved::ResolvedSchedule;
use self::tuning::TUNING;
pub use self::verdict::{Obstacle, Rejection, Verdict};
use super::{Event, Policy, View};
use crate::arbiter::Wishes;
use crate::measure::{EVALUATION, PhaseName};
use crate::notice::{Choice, Motive, Note, Notice, Reason};
use crate::prelude::*;
use crate::schedule::Schedule;
use crate::setting::Knob;
use crate::workload::Features;

enum ScheduleStage {
    Listening { steps: u32 },
    Trying(Box<AbTest>),
    Decided(Arm),
}

pub(super) struct Scheduled {
    schedule: Schedule,
    knobs: Vec<Knob>,
    /// Made when the board is first in view.
    resolved: Option<ResolvedSchedule>,
    stage: ScheduleStage,
    /// Of the job that the stage is about.
    features: Features,
    phase: Option<PhaseName>,
}

impl Scheduled {
    pub fn new(schedule: Schedule, knobs: Vec<Knob>) -> Self {
        Self {
            schedule,
            knobs,
            resolved: None,
            stage: ScheduleStage::Listening { steps: 0 },
            features: Features::default(),
            phase: None,
        }
    }

    fn introduce(&self, view: &View, notices: &mut Vec<Notice>) -> ResolvedSchedule {
        let (resolved, warnings) =
            ResolvedSchedule::of(&self.schedule, &self.knobs, view.capabilities);
        let choice = Choice::new(resolved.single, Reason::SingleClockOfSchedule, view.capabilities);
        notices.push(Notice::Chose(choice));
        notices.extend(warnings.into_iter().map(Notice::Warning));
        resolved
    }

    /// Why the schedule is not even worth trying on this job.
    fn obstacle(&self, resolved: &ResolvedSchedule, view: &View) -> Option<Obstacle> {
        let marked = Vec::from_iter(view.phases.totals(view.now).iter().map(|phase| phase.name));
        let is_marked = |name: &str| name == EVALUATION || marked.iter().any(|phase| phase == name);
        let unmarked: Vec<_> =
            self.schedule.phases.keys().filter(|name| !is_marked(name)).cloned().collect();
        if marked.is_empty() {
            Some(Obstacle::NoPhases)
        } else if !unmarked.is_empty() {
            Some(Obstacle::OtherPhases { unmarked, marked })
        } else {
            resolved.is_one_clock().then_some(Obstacle::OneClock)
        }
    }

    fn advance(
        &mut self,
        resolved: &ResolvedSchedule,
        event: Event,
        view: &View,
        notices: &mut Vec<Notice>,
    ) -> Option<Verdict> {
        let features = view.job.features;
        match &mut self.stage {
            ScheduleStage::Listening { steps } if *steps < TUNING.listening_steps => {
                *steps += u32::from(event == Event::Step);
            }
            ScheduleStage::Listening { .. } => {
                self.features = features;
                if let Some(obstacle) = self.obstacle(resolved, view) {
                    return Some(Verdict::Untried(obstacle));
                }
                let test = AbTest::new(resolved.single == resolved.top, self.schedule.max_slowdown);
                let length = test.length(view.capabilities.sensor_lag);
                notices.push(Notice::Note(Note::TryingSchedule { length }));
                self.stage = ScheduleStage::Trying(Box::new(test));
            }
            _ if event == Event::Described && !self.features.resembles(features) => {
                notices.push(Notice::Note(Note::RecheckingSchedule));
                self.stage = ScheduleStage::Listening { steps: 0 };
            }
            ScheduleStage::Trying(test) => return test.on(event, view),
            ScheduleStage::Decided(_) => {}
        }
        None
    }

    fn arm(&self) -> Arm {
        match &self.stage {
            ScheduleStage::Listening { .. } => Arm::Single,
            ScheduleStage::Trying(test) => test.arm().unwrap_or(Arm::Single),
            ScheduleStage::Decided(arm) => *arm,
        }
    }
}

impl Policy for Scheduled {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        let resolved = self.resolved.take().unwrap_or_else(|| self.introduce(view, notices));
        if let Some(verdict) = self.advance(&resolved, event, view, notices) {
            let arm = if verdict.is_kept() { Arm::Schedule } else { Arm::Single };
            self.stage = ScheduleStage::Decided(arm);
            notices.push(Notice::Verdict(verdict));
        }
        self.phase = view.phases.current(view.now);
        self.resolved = Some(resolved);
    }

    fn wishes(&self) -> Wishes {
        match &self.resolved {
            Some(resolved) => Wishes::of(resolved.setting(self.arm(), self.phase)),
            None => Wishes::BYSTANDER,
        }
    }

    fn motive(&self) -> Motive {
        match self.phase {
            Some(phase) if self.arm() == Arm::Schedule => Motive::Phase(phase),
            _ if self.is_measuring() => Motive::Probe,
            _ => Motive::Choice,
        }
    }

    fn is_measuring(&self) -> bool {
        matches!(&self.stage, ScheduleStage::Trying(test) if test.arm().is_some())
    }
}
