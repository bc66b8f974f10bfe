//! Directs a sweep within one run of the job: warm up, measure what is missing, end the job.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

use super::Ledger;
use super::agenda::Agenda;
use crate::policy::{Job, JobEvent, Loss, LossKind, Notice, Options, Order, Reach, Timing};
use crate::service::{Director, Exit, Host, Interrupted, Steer};
use crate::text::seconds;
use crate::units::Setting;

/// A faster clock within this factor of the least energy can't be told from the best.
const SAME_ENERGY: f64 = 1.005;
const WARM_UP_STEPS: u64 = 3;
/// Loading a model can take minutes, so silence only earns a hint.
const SILENCE: Duration = Duration::from_secs(15);
/// Beyond this, taking the board again would be fighting over it.
const MOST_LOSSES: u32 = 2;
const NO_STEPS_REMEDY: &str = "PyTorch and Hugging Face jobs report them by themselves";
const OTHER_COMMANDS: &str =
    "; for any other command add --whole-runs, which makes one run per clock";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    WarmingUp,
    Sweeping,
    Done,
}

struct Sweeper<'a> {
    agenda: &'a mut dyn Agenda,
    warm_up: Duration,
    timing: Timing,
    keep_running: bool,
    stage: Stage,
    reported: Job,
    now: Duration,
    /// When the job, as it last described itself, made its first step, and how many since.
    stepping: Option<(Duration, u64)>,
    has_stepped: bool,
    has_hinted: bool,
    was_ready: bool,
    losses: u32,
    /// When the sweep began, and the windows it has finished since.
    progress: (Duration, u32),
}

/// Gives what became of the job after the sweep was done, if that was not good.
pub fn run(
    host: &mut dyn Host,
    ledger: &mut Ledger,
    warm_up: Duration,
    timing: Timing,
    keep_running: bool,
) -> Result<Option<anyhow::Error>> {
    let windows = ledger.planned().len();
    let length =
        warm_up.as_secs_f64() + windows as f64 * (timing.settle + timing.window).as_secs_f64();
    (ledger.voice.note)(&format!(
        "measuring {windows} windows in about {} of training; {}",
        seconds(length.round()),
        if keep_running {
            "the job then runs to its end at the best clock"
        } else {
            "jetgov will then end the job by signal, before it saves a model (--keep-running lets it finish)"
        }
    ));
    direct(host, ledger, warm_up, timing, keep_running)
}

pub fn direct(
    host: &mut dyn Host,
    agenda: &mut dyn Agenda,
    warm_up: Duration,
    timing: Timing,
    keep_running: bool,
) -> Result<Option<anyhow::Error>> {
    let mut sweeper = Sweeper {
        agenda,
        warm_up,
        timing,
        keep_running,
        stage: Stage::WarmingUp,
        reported: Job::default(),
        now: Duration::ZERO,
        stepping: None,
        has_stepped: false,
        has_hinted: false,
        was_ready: false,
        losses: 0,
        progress: (Duration::ZERO, 0),
    };
    let outcome = host.run(&mut sweeper)?;
    match (outcome.interrupt, outcome.exit, sweeper.stage) {
        (None, Exit::Ended | Exit::Code(0), Stage::Done) => Ok(None),
        (None, failure, Stage::Done) => {
            let what = if sweeper.agenda.is_curve() { "curve" } else { "profile" };
            Ok(Some(anyhow!("the {what} is whole, but the job {failure}")))
        }
        (Some(signal), _, Stage::Done) if keep_running => Ok(Some(Interrupted(signal).into())),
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
        if self.agenda.is_curve() { advice } else { "" }
    }

    fn begin_sweep(&mut self) -> Result<Steer> {
        self.agenda.begin(&self.reported)?;
        (self.stage, self.progress) = (Stage::Sweeping, (self.now, 0));
        Ok(self.conclude().unwrap_or(Steer::Reorder))
    }

    /// What to do if nothing is left to measure.
    fn conclude(&mut self) -> Option<Steer> {
        self.agenda.missing().is_empty().then(|| {
            self.stage = Stage::Done;
            match (self.keep_running, self.agenda.curve()) {
                (false, _) => Steer::EndJob,
                (true, Some(_)) => Steer::Reorder,
                (true, None) => Steer::Release,
            }
        })
    }

    fn on_ready(&mut self, reach: Reach) -> Result<Steer> {
        self.was_ready = true;
        if self.stage == Stage::Done || reach == *self.agenda.reach() {
            return Ok(Steer::CarryOn);
        }
        ensure!(
            reach.platform == self.agenda.reach().platform,
            "the board became {}, and a curve holds for one power mode only; collect again",
            reach.platform
        );
        reach.cap_reason.as_deref().inspect(|reason| (self.agenda.voice().warn)(reason));
        *self.agenda.reach() = reach;
        Ok(match self.stage {
            Stage::Sweeping => self.conclude().unwrap_or(Steer::Reorder),
            _ => Steer::CarryOn,
        })
    }

    fn on_loss(&mut self, loss: Loss) -> Result<Steer> {
        if self.stage == Stage::Done {
            (self.agenda.voice().warn)(&loss.message);
            return Ok(Steer::CarryOn);
        }
        self.losses += 1;
        let may_retry =
            self.was_ready && self.losses <= MOST_LOSSES && loss.kind != LossKind::ModeChanged;
        ensure!(may_retry, "the sweep can't go on: {}", loss.message);
        (self.agenda.voice().warn)(&format!(
            "the pin did not hold, so its window is measured again: {}",
            loss.message
        ));
        Ok(Steer::Reorder)
    }
}

impl Director for Sweeper<'_> {
    fn order(&self) -> Order {
        match self.stage {
            Stage::WarmingUp => Order::Hold(Setting::default()),
            Stage::Sweeping => Order::Sweep { visits: self.agenda.missing(), timing: self.timing },
            Stage::Done => {
                let fixed_hz = self.agenda.curve().and_then(|curve| {
                    let near_least = curve.best().1.energy_j.0 * SAME_ENERGY;
                    let mut points = curve.points.into_iter();
                    points
                        .rfind(|(_, point)| point.energy_j.0 <= near_least)
                        .map(|(clock, _)| clock)
                });
                Order::govern(Options { fixed_hz, ..Options::default() })
            }
        }
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Steer> {
        let voice = self.agenda.voice();
        match notice {
            Notice::Ready(reach) => return self.on_ready(*reach),
            Notice::Lost(loss) => return self.on_loss(loss),
            Notice::Measured(visit, span)
                if self.stage == Stage::Sweeping && self.agenda.missing().contains(&visit) =>
            {
                self.progress.1 += 1;
                let each = (self.now - self.progress.0) / self.progress.1;
                let ordered = self.agenda.missing();
                self.agenda.record(visit, span, each.as_secs_f64())?;
                let has_grown = self.agenda.missing().iter().any(|visit| !ordered.contains(visit));
                let onward = if has_grown { Steer::Reorder } else { Steer::CarryOn };
                return Ok(self.conclude().unwrap_or(onward));
            }
            Notice::Chose(choice) => {
                (voice.note)(&format!("the sweep is done, and the job runs on: {choice}"))
            }
            Notice::Note(note) => (voice.note)(&note),
            Notice::Warning(warning) => (voice.warn)(&warning),
            Notice::Measured(..)
            | Notice::Verdict(_)
            | Notice::Budget(_)
            | Notice::Served(_)
            | Notice::Closed(_) => {}
        }
        Ok(Steer::CarryOn)
    }

    fn on_job(&mut self, since_start: Duration, event: Option<&JobEvent>) -> Result<Steer> {
        self.now = since_start;
        match event {
            Some(JobEvent::Start(job)) => {
                self.reported = job.clone();
                if self.stage == Stage::Sweeping && !self.agenda.is_still(job) {
                    (self.agenda.voice().warn)(
                        "the job's features have changed, so the sweep begins anew",
                    );
                    (self.stage, self.stepping) = (Stage::WarmingUp, None);
                    return Ok(Steer::Reorder);
                }
            }
            Some(JobEvent::Step { .. }) if self.stage == Stage::WarmingUp => {
                self.has_stepped = true;
                let (first, steps) = self.stepping.get_or_insert((since_start, 0));
                *steps += 1;
                if *steps >= WARM_UP_STEPS && since_start - *first >= self.warm_up {
                    return self.begin_sweep();
                }
            }
            None if since_start >= SILENCE && !self.has_stepped && !self.has_hinted => {
                self.has_hinted = true;
                (self.agenda.voice().warn)(&format!(
                    "the job has reported no steps yet; {NO_STEPS_REMEDY}{}",
                    self.for_curves(OTHER_COMMANDS)
                ));
            }
            _ => {}
        }
        Ok(Steer::CarryOn)
    }

    fn on_interrupt(&mut self) -> Steer {
        Steer::Release
    }
}
