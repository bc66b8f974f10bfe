//! Gives each phase of a step its own clock, once that has measurably beaten one clock for all.

mod ab_test;
mod resolved;
mod timeline;

pub use self::ab_test::Verdict;
use self::ab_test::{AbTest, Arm};
use self::resolved::ResolvedSchedule;
use self::timeline::EVALUATION;
pub(super) use self::timeline::Timeline;
pub use self::timeline::{PhaseName, PhaseTime};
use super::{Choice, Event, Notice, Policy, View};
use crate::dataset::listed;
use crate::plan::Schedule;
use crate::text::seconds;
use crate::units::{Knob, Setting};
use crate::workload::Features;

/// By then the job has shown its phases, and the hook has settled on its features.
const LISTENING_STEPS: u32 = 5;

pub const NO_PHASES: &str = "the job marks no phases; PyTorch jobs do so by themselves, and any \
    other must send \"phase\" events when JETGOV_PHASES is 1";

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
    wanted: Setting,
}

impl Scheduled {
    pub fn new(schedule: Schedule, knobs: Vec<Knob>) -> Self {
        let (features, wanted) = Default::default();
        Self {
            schedule,
            knobs,
            resolved: None,
            stage: ScheduleStage::Listening { steps: 0 },
            features,
            wanted,
        }
    }

    fn introduce(&self, view: &View, notices: &mut Vec<Notice>) -> ResolvedSchedule {
        let (resolved, warnings) =
            ResolvedSchedule::of(&self.schedule, &self.knobs, view.capabilities);
        let reason = "the schedule's single clock".to_owned();
        notices.push(Notice::Chose(Choice::new(resolved.single, reason, view.capabilities)));
        notices.extend(warnings.into_iter().map(Notice::Warning));
        resolved
    }

    /// Why the schedule is not even worth trying on this job.
    fn objection(&self, resolved: &ResolvedSchedule, view: &View) -> Option<String> {
        let marked = view.phases.totals(view.now);
        let is_marked =
            |name: &str| name == EVALUATION || marked.iter().any(|phase| &phase.name == name);
        let unmarked: Vec<_> =
            self.schedule.phases.keys().filter(|name| !is_marked(name)).collect();
        if marked.is_empty() {
            Some(NO_PHASES.to_owned())
        } else if !unmarked.is_empty() {
            Some(format!(
                "the job never marks {}, only {}. Per-kernel schedules are computed, not applied; \
                 plan from this job's own profile (`jetgov collect --phases`)",
                listed(unmarked),
                listed(marked.iter().map(|phase| phase.name))
            ))
        } else {
            resolved.is_one_clock().then(|| "it gives every phase its single clock".to_owned())
        }
    }

    fn advance(
        &mut self,
        resolved: &ResolvedSchedule,
        event: Event,
        view: &View,
        notices: &mut Vec<Notice>,
    ) {
        let features = view.job.features;
        let verdict = match &mut self.stage {
            ScheduleStage::Listening { steps } if *steps < LISTENING_STEPS => {
                *steps += u32::from(event == Event::Step);
                None
            }
            ScheduleStage::Listening { .. } => {
                let ab_test =
                    AbTest::new(resolved.single == resolved.top, self.schedule.max_slowdown);
                let objection = self.objection(resolved, view);
                notices.extend(objection.is_none().then(|| {
                    let length = seconds(ab_test.length_s().round());
                    Notice::Note(format!(
                        "trying the schedule against single clocks, for about {length}"
                    ))
                }));
                (self.stage, self.features) = (ScheduleStage::Trying(Box::new(ab_test)), features);
                objection.map(Verdict::untried)
            }
            _ if event == Event::Described && !self.features.resembles(features) => {
                let note = "the job's features have changed, so the schedule is checked again";
                notices.push(Notice::Note(note.to_owned()));
                self.stage = ScheduleStage::Listening { steps: 0 };
                None
            }
            ScheduleStage::Trying(ab_test) => ab_test.on(event, view),
            ScheduleStage::Decided(_) => None,
        };
        if let Some(verdict) = verdict {
            self.stage =
                ScheduleStage::Decided(if verdict.kept { Arm::Schedule } else { Arm::Single });
            notices.push(Notice::Verdict(verdict));
        }
    }
}

impl Policy for Scheduled {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        let resolved = self.resolved.take().unwrap_or_else(|| self.introduce(view, notices));
        self.advance(&resolved, event, view, notices);
        let arm = match &self.stage {
            ScheduleStage::Listening { .. } => Arm::Single,
            ScheduleStage::Trying(ab_test) => ab_test.arm().unwrap_or(Arm::Single),
            ScheduleStage::Decided(arm) => *arm,
        };
        self.wanted = resolved.setting(arm, view.phases.current(view.now));
        self.resolved = Some(resolved);
    }

    fn wants(&self) -> Setting {
        self.wanted
    }

    fn is_measuring(&self) -> bool {
        matches!(&self.stage, ScheduleStage::Trying(ab_test) if ab_test.arm().is_some())
    }
}
