//! Directs a sweep within one run of the job: warm up, measure what is missing, end the job.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

use super::Ledger;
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
const NO_STEPS_REMEDY: &str = "PyTorch and Hugging Face jobs report them by themselves; for any \
    other command add --whole-runs, which makes one run per clock";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    WarmingUp,
    Sweeping,
    Done,
}

struct Sweeper<'a, 'b> {
    ledger: &'a mut Ledger<'b>,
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
    let mut sweeper = Sweeper {
        ledger,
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
            Ok(Some(anyhow!("the curve is whole, but the job {failure}")))
        }
        (Some(signal), _, Stage::Done) if keep_running => Ok(Some(Interrupted(signal).into())),
        (Some(signal), ..) => bail!(Interrupted(signal)),
        (None, Exit::Ended | Exit::Code(0), _) if sweeper.has_stepped => bail!(
            "the job ended before the sweep did; let it train for longer, or use --whole-runs"
        ),
        (None, Exit::Ended | Exit::Code(0), _) => {
            bail!("the job reported no steps; {NO_STEPS_REMEDY}")
        }
        (None, failure, _) => bail!("the job {failure}; see its output above"),
    }
}

impl Sweeper<'_, '_> {
    fn begin_sweep(&mut self) -> Steer {
        self.ledger.identify(Some(&self.reported));
        self.ledger.announce_resume();
        (self.stage, self.progress) = (Stage::Sweeping, (self.now, 0));
        self.conclude().unwrap_or(Steer::Reorder)
    }

    /// What to do if nothing is left to measure.
    fn conclude(&mut self) -> Option<Steer> {
        self.ledger.missing().is_empty().then(|| {
            self.stage = Stage::Done;
            match (self.keep_running, self.ledger.curve()) {
                (false, _) => Steer::EndJob,
                (true, Some(_)) => Steer::Reorder,
                (true, None) => Steer::Release,
            }
        })
    }

    fn on_ready(&mut self, reach: Reach) -> Result<Steer> {
        self.was_ready = true;
        if self.stage == Stage::Done || reach == self.ledger.reach {
            return Ok(Steer::CarryOn);
        }
        ensure!(
            reach.platform == self.ledger.reach.platform,
            "the board became {}, and a curve holds for one power mode only; collect again",
            reach.platform
        );
        reach.cap_reason.as_deref().inspect(|reason| (self.ledger.voice.warn)(reason));
        self.ledger.reach = reach;
        Ok(match self.stage {
            Stage::Sweeping => self.conclude().unwrap_or(Steer::Reorder),
            _ => Steer::CarryOn,
        })
    }

    fn on_loss(&mut self, loss: Loss) -> Result<Steer> {
        if self.stage == Stage::Done {
            (self.ledger.voice.warn)(&loss.message);
            return Ok(Steer::CarryOn);
        }
        self.losses += 1;
        let may_retry =
            self.was_ready && self.losses <= MOST_LOSSES && loss.kind != LossKind::ModeChanged;
        ensure!(may_retry, "the sweep can't go on: {}", loss.message);
        (self.ledger.voice.warn)(&format!(
            "the pin did not hold, so its window is measured again: {}",
            loss.message
        ));
        Ok(Steer::Reorder)
    }
}

impl Director for Sweeper<'_, '_> {
    fn order(&self) -> Order {
        match self.stage {
            Stage::WarmingUp => Order::Hold(Setting::default()),
            Stage::Sweeping => Order::Sweep { visits: self.ledger.missing(), timing: self.timing },
            Stage::Done => {
                let fixed_hz = self.ledger.curve().and_then(|curve| {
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
        let voice = self.ledger.voice;
        match notice {
            Notice::Ready(reach) => return self.on_ready(*reach),
            Notice::Lost(loss) => return self.on_loss(loss),
            Notice::Measured(visit, span)
                if self.stage == Stage::Sweeping && self.ledger.missing().contains(&visit) =>
            {
                self.progress.1 += 1;
                let each = (self.now - self.progress.0) / self.progress.1;
                self.ledger.record(visit, span, each.as_secs_f64())?;
                return Ok(self.conclude().unwrap_or(Steer::CarryOn));
            }
            Notice::Chose(choice) => {
                (voice.note)(&format!("the sweep is done, and the job runs on: {choice}"))
            }
            Notice::Note(note) => (voice.note)(&note),
            Notice::Warning(warning) => (voice.warn)(&warning),
            Notice::Measured(..) | Notice::Budget(_) | Notice::Served(_) | Notice::Closed(_) => {}
        }
        Ok(Steer::CarryOn)
    }

    fn on_job(&mut self, since_start: Duration, event: Option<&JobEvent>) -> Result<Steer> {
        self.now = since_start;
        match event {
            Some(JobEvent::Start(job)) => {
                self.reported = job.clone();
                if self.stage == Stage::Sweeping && !self.ledger.is_still(job) {
                    (self.ledger.voice.warn)(
                        "the job's features have changed, so a new curve begins",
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
                    return Ok(self.begin_sweep());
                }
            }
            None if since_start >= SILENCE && !self.has_stepped && !self.has_hinted => {
                self.has_hinted = true;
                (self.ledger.voice.warn)(&format!(
                    "the job has reported no steps yet; {NO_STEPS_REMEDY}"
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
