//! Gives each phase of a step its own clock, once that has measurably beaten one clock for all.

mod contest;
mod palette;
mod timeline;

pub use self::contest::Verdict;
use self::contest::{Arm, Contest};
use self::palette::Palette;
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

enum Stage {
    Listening { steps: u32 },
    Trying(Box<Contest>),
    Decided(Arm),
}

pub(super) struct Scheduled {
    schedule: Schedule,
    knobs: Vec<Knob>,
    /// Made when the board is first in view.
    palette: Option<Palette>,
    stage: Stage,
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
            palette: None,
            stage: Stage::Listening { steps: 0 },
            features,
            wanted,
        }
    }

    fn introduce(&self, view: &View, notices: &mut Vec<Notice>) -> Palette {
        let (palette, warnings) = Palette::of(&self.schedule, &self.knobs, view.reach);
        let reason = "the schedule's single clock".to_owned();
        notices.push(Notice::Chose(Choice::new(palette.single, reason, view.reach)));
        notices.extend(warnings.into_iter().map(Notice::Warning));
        palette
    }

    /// Why the schedule is not even worth trying on this job.
    fn objection(&self, palette: &Palette, view: &View) -> Option<String> {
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
            palette.is_one_clock().then(|| "it gives every phase its single clock".to_owned())
        }
    }

    fn advance(&mut self, palette: &Palette, event: Event, view: &View, notices: &mut Vec<Notice>) {
        let features = view.job.features;
        let verdict = match &mut self.stage {
            Stage::Listening { steps } if *steps < LISTENING_STEPS => {
                *steps += u32::from(event == Event::Step);
                None
            }
            Stage::Listening { .. } => {
                let contest =
                    Contest::new(palette.single == palette.top, self.schedule.max_slowdown);
                let objection = self.objection(palette, view);
                notices.extend(objection.is_none().then(|| {
                    let length = seconds(contest.length_s().round());
                    Notice::Note(format!(
                        "trying the schedule against single clocks, for about {length}"
                    ))
                }));
                (self.stage, self.features) = (Stage::Trying(Box::new(contest)), features);
                objection.map(Verdict::untried)
            }
            _ if event == Event::Described && !self.features.resembles(features) => {
                let note = "the job's features have changed, so the schedule is checked again";
                notices.push(Notice::Note(note.to_owned()));
                self.stage = Stage::Listening { steps: 0 };
                None
            }
            Stage::Trying(contest) => contest.on(event, view),
            Stage::Decided(_) => None,
        };
        if let Some(verdict) = verdict {
            self.stage = Stage::Decided(if verdict.kept { Arm::Schedule } else { Arm::Single });
            notices.push(Notice::Verdict(verdict));
        }
    }
}

impl Policy for Scheduled {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        let palette = self.palette.take().unwrap_or_else(|| self.introduce(view, notices));
        self.advance(&palette, event, view, notices);
        let arm = match &self.stage {
            Stage::Listening { .. } => Arm::Single,
            Stage::Trying(contest) => contest.arm().unwrap_or(Arm::Single),
            Stage::Decided(arm) => *arm,
        };
        self.wanted = palette.setting(arm, view.phases.current(view.now));
        self.palette = Some(palette);
    }

    fn wants(&self) -> Setting {
        self.wanted
    }

    fn is_measuring(&self) -> bool {
        matches!(&self.stage, Stage::Trying(contest) if contest.arm().is_some())
    }
}
