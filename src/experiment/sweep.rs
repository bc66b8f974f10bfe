//! Directs a sweep within one run of the job: warm up, measure what is missing, and then let the
//! job finish or end it.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::outcome::{Loss, Notice, SearchResult, Visit};
use jetgov_core::search::Timing;
use jetgov_core::types::{Capabilities, Class, Goal, Job, JobEvent, WorkKind};
use jetgov_daemon::text::{counted, seconds};
use jetgov_daemon::words::Describe;

use super::JobFate;
use super::collector::Collector;
use super::curve::CurveCollector;
use super::pacing::{Pacing, WarmUp};
use crate::job::{Action, Exit, Experiment, Interrupted, JobRunner, log_notice};

/// Loading a model can take minutes, so silence only earns a hint.
const SILENCE: Duration = Duration::from_secs(15);
/// Beyond this, taking the board again would be fighting over it.
const MOST_LOSSES: u32 = 2;
const NO_STEPS_REMEDY: &str = "PyTorch and Hugging Face jobs report them by themselves";
const OTHER_COMMANDS: &str =
    "; for any other command add --whole-runs, which makes one run per clock, or --progress";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SweepStage {
    WarmingUp,
    Sweeping,
    Done,
}

struct Sweeper<'a> {
    collector: &'a mut dyn Collector,
    warm_up: Duration,
    timing: Timing,
    fate: JobFate,
    stage: SweepStage,
    /// How the job is governed once the sweep is done.
    afterwards: Options,
    /// What the governor has yet to be told.
    result: Option<SearchResult>,
    reported: Job,
    now: Duration,
    /// The warm-up of the job as it last described itself.
    warming: WarmUp,
    has_stepped: bool,
    /// The job makes frames, and does not train.
    infers: bool,
    has_hinted: bool,
    was_ready: bool,
    losses: u32,
    pacing: Option<Pacing>,
}

/// Gives what became of the job after the sweep was done, if that was not good.
pub fn run(
    runner: &mut dyn JobRunner,
    collector: &mut CurveCollector,
    warm_up: Duration,
    timing: Timing,
    fate: JobFate,
) -> Result<Option<anyhow::Error>> {
    log::info!(
        "measuring {} while the job runs{}",
        counted(collector.planned().len(), "window"),
        if collector.collection.repeats.is_none() {
            ", and more if its batches are uneven"
        } else {
            ""
        },
    );
    direct(runner, collector, warm_up, timing, fate)
}

pub fn direct(
    runner: &mut dyn JobRunner,
    collector: &mut dyn Collector,
    warm_up: Duration,
    timing: Timing,
    fate: JobFate,
) -> Result<Option<anyhow::Error>> {
    log::info!(
        "{}",
        match fate {
            JobFate::Finish(_) => {
                "the job will then run to its end at the best clock, and save as usual (--end-job \
                 ends it instead)"
            }
            JobFate::End => {
                "the job will then be ended by a signal, or sooner if the Python hook sees it about \
                 to save over an older checkpoint; the hook can't see a save by a shell command, by \
                 a program without PyTorch, or in a container that does not load it"
            }
        }
    );
    let mut sweeper = Sweeper {
        collector,
        warm_up,
        timing,
        fate,
        stage: SweepStage::WarmingUp,
        afterwards: Options::default(),
        result: None,
        reported: Job::default(),
        now: Duration::ZERO,
        warming: WarmUp::default(),
        has_stepped: false,
        infers: false,
        has_hinted: false,
        was_ready: false,
        losses: 0,
        pacing: None,
    };
    let outcome = runner.run(&mut sweeper)?;
    match (outcome.interrupt, outcome.exit, sweeper.stage) {
        (None, Exit::Ended | Exit::Code(0), SweepStage::Done) => Ok(None),
        (None, failure, SweepStage::Done) => {
            let what = if sweeper.collector.is_curve() { "curve" } else { "profile" };
            Ok(Some(anyhow!("the {what} is whole, but the job {failure}")))
        }
        (Some(signal), _, SweepStage::Done) if fate != JobFate::End => {
            Ok(Some(Interrupted(signal).into()))
        }
        (Some(signal), ..) => bail!(Interrupted(signal)),
        (None, Exit::Ended | Exit::Code(0), _) if sweeper.has_stepped => bail!(
            "the job ended before the sweep did; let it train for longer{}",
            sweeper.for_curves(", or use --whole-runs")
        ),
        (None, Exit::Ended | Exit::Code(0), _) => {
            bail!(
                "the job reported no steps; {NO_STEPS_REMEDY}{}",
                sweeper.for_curves(OTHER_COMMANDS)
            )
        }
        (None, failure, _) => bail!("the job {failure}; see its output above"),
    }
}

impl Sweeper<'_> {
    fn for_curves(&self, advice: &'static str) -> &'static str {
        if self.collector.is_curve() { advice } else { "" }
    }

    fn begin_sweep(&mut self) -> Result<Action> {
        self.collector.begin(&self.reported, self.warming.is_even())?;
        self.stage = SweepStage::Sweeping;
        let pacing = self.pacing.insert(self.warming.pacing(self.now, self.timing));
        let visits = self.collector.missing();
        if self.collector.is_curve() && !visits.is_empty() {
            let time_s = pacing.time_for_s(&visits, self.collector.capabilities());
            let windows = counted(visits.len(), "window");
            log::info!("at this job's pace, {windows} will take about {}", seconds(time_s.round()));
        }
        Ok(self.conclude().unwrap_or(Action::Respecify))
    }

    /// How long each of the windows will take that are `left` now that `done` is.
    fn each_s(&mut self, done: Visit, left: &[Visit]) -> f64 {
        let board = self.collector.capabilities();
        self.pacing.as_mut().map_or(0.0, |pacing| {
            pacing.count(&done, self.now, board);
            // A profile's next windows are not known yet.
            let left = if left.is_empty() { &[done] } else { left };
            pacing.time_for_s(left, board) / left.len() as f64
        })
    }

    /// What to do if nothing is left to measure.
    fn conclude(&mut self) -> Option<Action> {
        if !self.collector.missing().is_empty() {
            return None;
        }
        self.stage = SweepStage::Done;
        let JobFate::Finish(goal) = self.fate else { return Some(Action::EndJob) };
        // The job may run for hours more, and other runs need not wait for that.
        self.result = self.collector.result();
        let mut options = self.collector.best_options(goal);
        if let Some(result) = self.result.as_mut().filter(|_| self.infers) {
            result.settled.case.class = Some(Class::of(WorkKind::Frame));
            result.windows.clear();
        }
        // The cheapest clock may be one that drops frames, so the governor chooses among those that don't.
        if self.infers {
            let Goal { objective, max_slowdown, .. } = goal;
            options =
                Some(Options { objective: Some(objective), max_slowdown, ..Options::default() });
        }
        log::info!(
            "the sweep is done and its rows are saved; the job now runs to its end{}. The result \
             is printed then, or when you stop the job, as with Ctrl-C",
            if options.is_some() { "" } else { ", under the stock governor" }
        );
        let Some(options) = options else { return Some(Action::Release) };
        self.afterwards = options;
        Some(Action::Respecify)
    }

    fn on_ready(&mut self, capabilities: Capabilities) -> Result<Action> {
        self.was_ready = true;
        if self.stage == SweepStage::Done || capabilities == *self.collector.capabilities() {
            return Ok(Action::CarryOn);
        }
        ensure!(
            capabilities.platform == self.collector.capabilities().platform,
            "the board became {}, and a curve holds for one power mode only; collect again",
            capabilities.platform.describe()
        );
        if let Some(reason) = &capabilities.cap_reason {
            log::warn!("{}", reason.describe());
        }
        *self.collector.capabilities() = capabilities;
        Ok(match self.stage {
            SweepStage::Sweeping => self.conclude().unwrap_or(Action::Respecify),
            _ => Action::CarryOn,
        })
    }

    fn on_loss(&mut self, loss: Loss) -> Result<Action> {
        if self.stage == SweepStage::Done {
            log::warn!("{}", loss.describe());
            return Ok(Action::CarryOn);
        }
        self.losses += 1;
        let may_retry = self.was_ready && self.losses <= MOST_LOSSES && loss != Loss::ModeChanged;
        ensure!(may_retry, "the sweep can't go on: {}", loss.describe());
        log::warn!("the pin did not hold, so its window is measured again: {}", loss.describe());
        Ok(Action::Respecify)
    }
}

impl Experiment for Sweeper<'_> {
    fn spec(&self) -> LeaseSpec {
        match self.stage {
            SweepStage::WarmingUp => LeaseSpec::Reserve,
            SweepStage::Sweeping => {
                LeaseSpec::Sweep { visits: self.collector.missing(), timing: self.timing }
            }
            SweepStage::Done => LeaseSpec::govern(self.afterwards.clone()),
        }
    }

    fn take_result(&mut self) -> Option<SearchResult> {
        self.result.take()
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Action> {
        match notice {
            Notice::Ready(capabilities) => return self.on_ready(*capabilities),
            Notice::Lost(loss) => return self.on_loss(loss),
            Notice::Measured(visit, measurement)
                if self.stage == SweepStage::Sweeping
                    && self.collector.missing().contains(&visit) =>
            {
                let mut ordered = self.collector.missing();
                ordered.retain(|other| *other != visit);
                let each_s = self.each_s(visit, &ordered);
                self.collector.record(visit, measurement, each_s)?;
                let has_grown =
                    self.collector.missing().iter().any(|visit| !ordered.contains(visit));
                let onward = if has_grown { Action::Respecify } else { Action::CarryOn };
                return Ok(self.conclude().unwrap_or(onward));
            }
            Notice::Corrected(corrections) => self.collector.correct(&corrections)?,
            // The clock has been announced, with what it was measured to cost.
            Notice::Chose(_) if self.afterwards.fixed_hz.is_some() => {}
            other => log_notice(&other),
        }
        Ok(Action::CarryOn)
    }

    fn on_job(&mut self, since_start: Duration, event: Option<&JobEvent>) -> Result<Action> {
        self.now = since_start;
        match event {
            Some(JobEvent::Start(job)) => {
                self.reported = job.clone();
                if self.stage == SweepStage::Sweeping
                    && (self.infers || !self.collector.is_still(job))
                {
                    log::warn!("the job's features have changed, so the sweep begins anew");
                    self.stage = SweepStage::WarmingUp;
                    self.warming = WarmUp::default();
                    return Ok(Action::Respecify);
                }
                if self.afterwards.fixed_hz.is_some() && !self.collector.is_still(job) {
                    log::info!("the job's features have changed, so its clock is found anew");
                    self.afterwards = Options::default();
                    return Ok(Action::Respecify);
                }
            }
            Some(
                work @ (JobEvent::Pass { .. }
                | JobEvent::Step { .. }
                | JobEvent::Steps(_)
                | JobEvent::Frames(_)),
            ) if self.stage == SweepStage::WarmingUp => {
                self.has_stepped = true;
                self.infers = matches!(work, JobEvent::Frames(_));
                self.warming.hear(since_start, work);
                if self.warming.is_over(self.warm_up, self.timing) {
                    return self.begin_sweep();
                }
            }
            None if since_start >= SILENCE && !self.has_stepped && !self.has_hinted => {
                self.has_hinted = true;
                log::warn!(
                    "the job has reported no steps yet; {NO_STEPS_REMEDY}{}",
                    self.for_curves(OTHER_COMMANDS)
                );
            }
            _ => {}
        }
        Ok(Action::CarryOn)
    }

    fn on_interrupt(&mut self) -> Action {
        Action::Release
    }
}
