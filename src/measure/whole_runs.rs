//! Measures a command from its start to its end, once for each setting.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::{Ledger, Voice};
use crate::policy::{Choice, Job, JobEvent, Mark, Notice, Order, Reach, Span};
use crate::service::{Director, Exit, Host, Interrupted, Steer};

/// The sensor's lag of 0.43 s is over 4% of a shorter run.
const SHORT_RUN_S: f64 = 10.0;

pub fn run(host: &mut dyn Host, ledger: &mut Ledger, cool_down: Duration) -> Result<()> {
    ledger.identify(None);
    let visits = ledger.missing();
    (ledger.voice.note)(&format!(
        "running the job {} times, with a cool-down between runs",
        visits.len()
    ));
    ledger.announce_resume();
    let mut runner = Runner::new(host, ledger.reach.clone(), cool_down, ledger.voice)?;
    for (index, visit) in visits.into_iter().enumerate() {
        let run = runner.measure(&Order::Hold(visit.setting))?;
        if index == 0 {
            ledger.identify(Some(&run.job));
        }
        ledger.record(visit, run.totals, runner.spent_s / (index + 1) as f64)?;
    }
    Ok(())
}

pub struct Run {
    pub totals: Span,
    pub job: Job,
    pub choice: Option<Choice>,
}

/// Makes runs that compare: each starts about as cool as the first.
pub struct Runner<'a> {
    host: &'a mut dyn Host,
    reach: Reach,
    cool_down: Duration,
    voice: Voice,
    first_temp_c: Option<f64>,
    runs: u32,
    /// Runs and rests so far.
    pub spent_s: f64,
}

impl<'a> Runner<'a> {
    pub fn new(
        host: &'a mut dyn Host,
        reach: Reach,
        cool_down: Duration,
        voice: Voice,
    ) -> Result<Self> {
        let first_temp_c = host.status()?.temp_c;
        Ok(Self { host, reach, cool_down, voice, first_temp_c, runs: 0, spent_s: 0.0 })
    }

    /// A disturbed run is made once more; if that is disturbed too, it keeps its marks.
    pub fn measure(&mut self, order: &Order) -> Result<Run> {
        let run = self.run_once(order)?;
        if run.totals.marks.is_empty() {
            return Ok(run);
        }
        (self.voice.note)(&format!("{}; making that run again", Mark::explain(&run.totals.marks)));
        self.run_once(order)
    }

    fn run_once(&mut self, order: &Order) -> Result<Run> {
        if self.runs > 0 {
            let rested = super::cool(self.host, self.first_temp_c, self.cool_down, self.voice)?;
            self.spent_s += rested.as_secs_f64();
        }
        self.runs += 1;
        let mut single = Single {
            order,
            reach: &self.reach,
            voice: self.voice,
            job: Job::default(),
            choice: None,
            was_ready: false,
        };
        let outcome = self.host.run(&mut single)?;
        if let Some(signal) = outcome.interrupt {
            bail!(Interrupted(signal));
        }
        ensure!(outcome.exit == Exit::Code(0), "the job {}; see its output above", outcome.exit);
        let totals =
            outcome.totals.context("the service stopped during the run; start it and try again")?;
        if self.runs == 1 && totals.time_s < SHORT_RUN_S {
            (self.voice.warn)(&format!(
                "the power sensor lags by 0.43 s, so a run under {SHORT_RUN_S} s reads low; use a longer one"
            ));
        }
        self.spent_s += totals.time_s;
        Ok(Run { totals, job: single.job, choice: single.choice })
    }
}

/// Directs one run under one order.
struct Single<'a> {
    order: &'a Order,
    reach: &'a Reach,
    voice: Voice,
    job: Job,
    choice: Option<Choice>,
    was_ready: bool,
}

impl Director for Single<'_> {
    fn order(&self) -> Order {
        self.order.clone()
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Steer> {
        match notice {
            Notice::Ready(reach) => {
                let key = |reach: &Reach| (reach.platform.clone(), reach.cap, reach.found_pinned);
                ensure!(
                    key(&reach) == key(self.reach),
                    "the power mode or the GPU's limits have changed since the first run; start again"
                );
                self.was_ready = true;
            }
            // Once the job runs, a loss marks its totals.
            Notice::Lost(loss) if self.was_ready => (self.voice.warn)(&loss.message),
            Notice::Lost(loss) => bail!(loss.message),
            Notice::Chose(choice) => self.choice = Some(choice),
            Notice::Warning(warning) => (self.voice.warn)(&warning),
            Notice::Note(_)
            | Notice::Measured(..)
            | Notice::Verdict(_)
            | Notice::Budget(_)
            | Notice::Served(_)
            | Notice::Closed(_) => {}
        }
        Ok(Steer::CarryOn)
    }

    fn on_job(&mut self, _: Duration, event: Option<&JobEvent>) -> Result<Steer> {
        if let Some(JobEvent::Start(job)) = event {
            self.job = job.clone();
        }
        Ok(Steer::CarryOn)
    }

    fn on_interrupt(&mut self) -> Steer {
        Steer::Release
    }
}
