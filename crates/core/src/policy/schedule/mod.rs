//! Gives each phase of a step its own clock, once that has measurably beaten one clock for all.

mod ab_test;
mod resolved;
mod tuning;

use std::time::Duration;

use self::ab_test::AbTest;
use self::resolved::ResolvedSchedule;
use self::tuning::TUNING;
use super::Policy;
use crate::fit::Arm;
use crate::model::Schedule;
use crate::outcome::{
    Choice, Motive, NoClaim, Note, Notice, Obstacle, Reason, RunSummary, Verdict,
};
use crate::search::{Event, Prober, Timing, Trial, View};
use crate::types::{EVALUATION, Features, Knob, PhaseName, Wishes};

enum ScheduleStage {
    Listening { steps: u32 },
    Trying(Box<AbTest>),
    Decided,
}

pub(super) struct Scheduled {
    schedule: Schedule,
    knobs: Vec<Knob>,
    /// The schedule in this board's clocks. It is made when the board is first in view.
    resolved: Option<ResolvedSchedule>,
    stage: ScheduleStage,
    prober: Prober,
    /// The last one, unless the job has changed since.
    verdict: Option<Verdict>,
    /// The features of the job that the stage is about.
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
            prober: Prober::new(Timing::OF_PHASES),
            verdict: None,
            features: Features::default(),
            phase: None,
        }
    }

    fn introduce(&mut self, view: &View, notices: &mut Vec<Notice>) -> ResolvedSchedule {
        let (resolved, warnings) =
            ResolvedSchedule::of(&self.schedule, &self.knobs, view.capabilities);
        let choice = Choice::new(resolved.single, Reason::SingleClockOfSchedule, view.capabilities);
        notices.push(Notice::Chose(choice));
        notices.extend(warnings.into_iter().map(Notice::Warning));
        self.hold(Arm::Whole(resolved.single), view);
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

    /// Runs the job under `arm` until the next check.
    fn hold(&mut self, arm: Arm, view: &View) {
        self.prober.rest_at(arm, view);
        self.prober.run(arm, TUNING.between_checks.as_secs_f64(), view);
    }

    fn begin_ab_test(
        &mut self,
        resolved: &ResolvedSchedule,
        rounds: usize,
        view: &View,
    ) -> Duration {
        let test = AbTest::new(resolved, self.schedule.max_slowdown, rounds, view);
        let length = test.length(self.prober.visit_s(view));
        self.prober.visit(test.arm(), view);
        self.stage = ScheduleStage::Trying(Box::new(test));
        length
    }

    fn advance(
        &mut self,
        resolved: &ResolvedSchedule,
        event: Event,
        trial: Option<Trial>,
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
                let length = self.begin_ab_test(resolved, TUNING.rounds, view);
                notices.push(Notice::Note(Note::TryingSchedule { length }));
            }
            _ if event == Event::Described && !self.features.is_compatible(features) => {
                notices.push(Notice::Note(Note::RecheckingSchedule));
                self.stage = ScheduleStage::Listening { steps: 0 };
                self.verdict = None;
                self.prober.begin_anew(Arm::Whole(resolved.top), view);
                self.hold(Arm::Whole(resolved.single), view);
            }
            ScheduleStage::Trying(_) if self.prober.is_starved() => {
                return Some(Verdict::Untried(Obstacle::Starved));
            }
            ScheduleStage::Trying(test) => {
                let verdict = test.take(trial?, &mut self.prober.observations, view);
                if verdict.is_none() {
                    self.prober.visit(test.arm(), view);
                }
                return verdict;
            }
            ScheduleStage::Decided => {
                if trial.is_some() && matches!(self.verdict, Some(Verdict::Tried { .. })) {
                    self.begin_ab_test(resolved, 1, view);
                }
            }
        }
        None
    }

    /// A check that could not be made leaves the verdict as it was.
    fn decide(&mut self, resolved: &ResolvedSchedule, new: Verdict, view: &View) -> Option<Notice> {
        let before = self.verdict.as_ref().map(|verdict| resolved.winner(verdict));
        if matches!(new, Verdict::Tried { .. }) {
            self.verdict = None;
        }
        let verdict = self.verdict.get_or_insert(new).clone();
        let winner = resolved.winner(&verdict);
        self.stage = ScheduleStage::Decided;
        self.hold(winner, view);
        (before != Some(winner)).then_some(Notice::Verdict(verdict))
    }
}

impl Policy for Scheduled {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        let resolved = self.resolved.take().unwrap_or_else(|| self.introduce(view, notices));
        let trial = self.prober.on(event, view);
        if event != Event::End
            && let Some(verdict) = self.advance(&resolved, event, trial, view, notices)
        {
            notices.extend(self.decide(&resolved, verdict, view));
        }
        self.phase = view.phases.current(view.now);
        self.resolved = Some(resolved);
    }

    fn summarize(&mut self, view: &View, summary: &mut RunSummary) {
        summary.against_stock = Some(match self.verdict {
            Some(Verdict::Tried { .. }) => self.prober.against_stock(view),
            _ => Err(NoClaim::NotCompared),
        });
    }

    fn wishes(&self) -> Wishes {
        match &self.resolved {
            Some(resolved) => Wishes::of(resolved.setting(self.prober.in_force(), self.phase)),
            None => Wishes::BYSTANDER,
        }
    }

    fn motive(&self) -> Motive {
        match (self.phase, self.prober.in_force()) {
            (Some(phase), Arm::Schedule(_)) => Motive::Phase(phase),
            _ if self.is_measuring() => Motive::Probe,
            _ => Motive::Choice,
        }
    }

    fn is_measuring(&self) -> bool {
        matches!(self.stage, ScheduleStage::Trying(_)) && !self.prober.is_resting()
    }
}
