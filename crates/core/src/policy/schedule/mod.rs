//! Gives each phase of a step its own clock, once that has measurably beaten one clock for all.

mod ab_test;
mod resolved;
mod tuning;

use std::time::Duration;

use self::ab_test::AbTest;
use self::resolved::ResolvedSchedule;
use self::tuning::TUNING;
use super::{Bid, Policy};
use crate::account::Ledger;
use crate::fit::Observations;
use crate::model::Schedule;
use crate::outcome::{
    Choice, Motive, NoClaim, Note, Notice, Obstacle, Reason, RunSummary, Verdict,
};
use crate::search::{Event, Prober, Timing, View};
use crate::types::{Arm, Class, EVALUATION, Knob, Wishes};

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
    /// What the job runs under while nothing is measured.
    held: Arm,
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
            held: Arm::STOCK,
        }
    }

    fn introduce(&mut self, view: &View, notices: &mut Vec<Notice>) -> ResolvedSchedule {
        let (resolved, warnings) =
            ResolvedSchedule::of(&self.schedule, &self.knobs, view.capabilities);
        let choice = Choice::new(resolved.single, Reason::SingleClockOfSchedule, view.capabilities);
        notices.push(Notice::Chose(choice));
        notices.extend(warnings.into_iter().map(Notice::Warning));
        self.hold(Arm::Whole(resolved.single));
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
    fn hold(&mut self, arm: Arm) {
        self.held = arm;
        self.prober.run(arm, TUNING.between_checks.as_secs_f64());
    }

    fn begin_ab_test(
        &mut self,
        resolved: &ResolvedSchedule,
        rounds: usize,
        observations: &Observations,
        view: &View,
    ) -> Duration {
        let test = AbTest::new(resolved, self.schedule.max_slowdown, rounds);
        let length = test.length(self.prober.visit_s(observations, view));
        self.prober.visit(test.arm());
        self.stage = ScheduleStage::Trying(Box::new(test));
        length
    }

    fn advance(
        &mut self,
        resolved: &ResolvedSchedule,
        event: Event,
        observations: &mut Observations,
        view: &View,
        notices: &mut Vec<Notice>,
    ) -> Option<Verdict> {
        let trial = match event {
            Event::Booked(interval) if interval.class == Class::PASS => {
                self.prober.take(interval, observations, view)
            }
            _ => None,
        };
        match &mut self.stage {
            ScheduleStage::Listening { steps } if *steps < TUNING.listening_steps => {
                *steps += u32::from(matches!(event, Event::Step));
            }
            ScheduleStage::Listening { .. } => {
                if let Some(obstacle) = self.obstacle(resolved, view) {
                    return Some(Verdict::Untried(obstacle));
                }
                let length = self.begin_ab_test(resolved, TUNING.rounds, observations, view);
                notices.push(Notice::Note(Note::TryingSchedule { length }));
            }
            _ if matches!(event, Event::Changed) => {
                notices.push(Notice::Note(Note::RecheckingSchedule));
                self.stage = ScheduleStage::Listening { steps: 0 };
                self.verdict = None;
                self.hold(Arm::Whole(resolved.single));
            }
            ScheduleStage::Trying(_) if self.prober.is_starved() => {
                return Some(Verdict::Untried(Obstacle::Starved));
            }
            ScheduleStage::Trying(test) => {
                let verdict = test.take(trial?, observations, view);
                if verdict.is_none() {
                    self.prober.visit(test.arm());
                }
                return verdict;
            }
            ScheduleStage::Decided => {
                if trial.is_some() && matches!(self.verdict, Some(Verdict::Tried { .. })) {
                    self.begin_ab_test(resolved, 1, observations, view);
                }
            }
        }
        None
    }

    /// A check that could not be made leaves the verdict as it was.
    fn decide(&mut self, resolved: &ResolvedSchedule, new: Verdict) -> Option<Notice> {
        let before = self.verdict.as_ref().map(|verdict| resolved.winner(verdict));
        if matches!(new, Verdict::Tried { .. }) {
            self.verdict = None;
        }
        let verdict = self.verdict.get_or_insert(new).clone();
        let winner = resolved.winner(&verdict);
        self.stage = ScheduleStage::Decided;
        self.hold(winner);
        (before != Some(winner)).then_some(Notice::Verdict(verdict))
    }
}

impl Policy for Scheduled {
    fn times_whole_steps(&self) -> bool {
        true
    }

    fn on(&mut self, event: Event, view: &View, ledger: &mut Ledger, notices: &mut Vec<Notice>) {
        let resolved = self.resolved.take().unwrap_or_else(|| {
            // Whatever was measured before was not of this schedule.
            ledger.begin_anew(view.capabilities.top(&self.knobs));
            self.introduce(view, notices)
        });
        let observations = &mut ledger.books(Class::PASS).observations;
        if !matches!(event, Event::End)
            && let Some(verdict) = self.advance(&resolved, event, observations, view, notices)
        {
            notices.extend(self.decide(&resolved, verdict));
        }
        self.resolved = Some(resolved);
    }

    fn bid(&self, view: &View) -> Bid {
        let Some(resolved) = &self.resolved else {
            return Bid::new(Wishes::BYSTANDER, Motive::Choice);
        };
        let is_measuring =
            matches!(self.stage, ScheduleStage::Trying(_)) && view.class == Class::PASS;
        let arm = if is_measuring { self.prober.arm } else { self.held };
        let phase = view.phases.current(view.now);
        let motive = match (phase, arm) {
            (Some(phase), Arm::Schedule(_)) => Motive::Phase(phase),
            _ if is_measuring => Motive::Probe,
            _ => Motive::Choice,
        };
        Bid { arm: Some(arm), is_measuring, ..Bid::of(resolved.setting(arm, phase), motive) }
    }

    fn summarize(&self, _: &View, _: &Ledger, summary: &mut RunSummary) {
        if summary.claim().is_none() && !matches!(self.verdict, Some(Verdict::Tried { .. })) {
            summary.against_stock = Some(Err(NoClaim::NotCompared));
        }
    }
}
