//! Measures a command from its start to its end, once for each setting.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::{CurveCollector, Voice};
use crate::policy::{
    Capabilities, Choice, Disturbance, Job, JobEvent, LeaseSpec, Measurement, Notice,
};
use crate::service::{Action, Exit, Experiment, Interrupted, JobRunner};

/// The sensor's lag of 0.43 s is over 4% of a shorter run.
const SHORT_RUN_S: f64 = 10.0;

pub fn run(
    runner: &mut dyn JobRunner,
    collector: &mut CurveCollector,
    cool_down: Duration,
) -> Result<()> {
    collector.identify(None);
    let visits = collector.missing();
    (collector.voice.note)(&format!(
        "running the job {} times, with a cool-down between runs",
        visits.len()
    ));
    collector.announce_resume();
    let mut runner =
        Runner::new(runner, collector.capabilities.clone(), cool_down, collector.voice)?;
    for (index, visit) in visits.into_iter().enumerate() {
        let run = runner.measure(&LeaseSpec::Hold(visit.setting))?;
        if index == 0 {
            collector.identify(Some(&run.job));
        }
        collector.record(visit, run.totals, runner.spent_s / (index + 1) as f64)?;
    }
    Ok(())
}

pub struct Run {
    pub totals: Measurement,
    pub job: Job,
    pub choice: Option<Choice>,
}

/// Makes runs that compare: each starts about as cool as the first.
pub struct Runner<'a> {
    runner: &'a mut dyn JobRunner,
    capabilities: Capabilities,
    cool_down: Duration,
    voice: Voice,
    first_temp_c: Option<f64>,
    runs: u32,
    /// Runs and rests so far.
    pub spent_s: f64,
}

impl<'a> Runner<'a> {
    pub fn new(
        runner: &'a mut dyn JobRunner,
        capabilities: Capabilities,
        cool_down: Duration,
        voice: Voice,
    ) -> Result<Self> {
        let first_temp_c = runner.status()?.temp_c;
        Ok(Self { runner, capabilities, cool_down, voice, first_temp_c, runs: 0, spent_s: 0.0 })
    }

    /// A disturbed run is made once more; if that is disturbed too, it keeps its marks.
    pub fn measure(&mut self, spec: &LeaseSpec) -> Result<Run> {
        let run = self.run_once(spec)?;
        if run.totals.marks.is_empty() {
            return Ok(run);
        }
        (self.voice.note)(&format!(
            "{}; making that run again",
            Disturbance::explain(&run.totals.marks)
        ));
        self.run_once(spec)
    }

    fn run_once(&mut self, spec: &LeaseSpec) -> Result<Run> {
        if self.runs > 0 {
            let rested = super::cool(self.runner, self.first_temp_c, self.cool_down, self.voice)?;
            self.spent_s += rested.as_secs_f64();
        }
        self.runs += 1;
        let mut single = Single {
            spec,
            capabilities: &self.capabilities,
            voice: self.voice,
            job: Job::default(),
            choice: None,
            was_ready: false,
        };
        let outcome = self.runner.run(&mut single)?;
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
    spec: &'a LeaseSpec,
    capabilities: &'a Capabilities,
    voice: Voice,
    job: Job,
    choice: Option<Choice>,
    was_ready: bool,
}

impl Experiment for Single<'_> {
    fn spec(&self) -> LeaseSpec {
        self.spec.clone()
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Action> {
        match notice {
            Notice::Ready(capabilities) => {
                let key = |capabilities: &Capabilities| {
                    (capabilities.platform.clone(), capabilities.cap, capabilities.found_pinned)
                };
                ensure!(
                    key(&capabilities) == key(self.capabilities),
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
        Ok(Action::CarryOn)
    }

    fn on_job(&mut self, _: Duration, event: Option<&JobEvent>) -> Result<Action> {
        if let Some(JobEvent::Start(job)) = event {
            self.job = job.clone();
        }
        Ok(Action::CarryOn)
    }

    fn on_interrupt(&mut self) -> Action {
        Action::Release
    }
}
