//! Measures a command from its start to its end, once for each setting.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jetgov_core::governor::LeaseSpec;
use jetgov_core::measure::Measurement;
use jetgov_core::outcome::{Choice, Notice, Reason};
use jetgov_core::types::{Capabilities, Job};
use jetgov_daemon::words::Describe;

use super::curve::CurveCollector;
use crate::job::{Action, Exit, Experiment, Interrupted, JobRunner, log_notice};

/// A run reads low by about the sensor's lag, which is worth a warning beyond this share of it.
const TOLERATED_LAG_SHARE: f64 = 0.043;

pub fn run(
    runner: &mut dyn JobRunner,
    collector: &mut CurveCollector,
    cool_down: Duration,
) -> Result<()> {
    collector.identify(None);
    let visits = collector.missing();
    log::info!("running the job to its end {} times, with a cool-down between runs", visits.len());
    collector.announce_resume();
    let mut runs = CooledRuns::new(runner, collector.capabilities.clone(), cool_down)?;
    for (index, visit) in visits.into_iter().enumerate() {
        let run = runs.measure(&LeaseSpec::Hold(visit.setting))?;
        if index == 0 {
            collector.identify(Some(&run.job));
        }
        collector.record(visit, run.totals, runs.spent_s / (index + 1) as f64)?;
    }
    Ok(())
}

pub struct WholeRun {
    pub totals: Measurement,
    pub job: Job,
    pub choice: Option<Choice>,
    /// It compared clocks, with no memory to start from.
    pub has_searched: bool,
}

/// Makes runs that compare: each starts about as cool as the first.
pub struct CooledRuns<'a> {
    runner: &'a mut dyn JobRunner,
    capabilities: Capabilities,
    cool_down: Duration,
    first_temp_c: Option<f64>,
    runs: u32,
    /// Runs and rests so far.
    pub spent_s: f64,
}

impl<'a> CooledRuns<'a> {
    pub fn new(
        runner: &'a mut dyn JobRunner,
        capabilities: Capabilities,
        cool_down: Duration,
    ) -> Result<Self> {
        let first_temp_c = runner.status()?.temp_c;
        Ok(Self { runner, capabilities, cool_down, first_temp_c, runs: 0, spent_s: 0.0 })
    }

    /// A disturbed run is made once more; if that is disturbed too, it keeps its marks.
    pub fn measure(&mut self, spec: &LeaseSpec) -> Result<WholeRun> {
        let run = self.run_once(spec)?;
        if run.totals.marks.is_empty() {
            return Ok(run);
        }
        log::info!("{}; making that run again", run.totals.marks.describe());
        self.run_once(spec)
    }

    fn run_once(&mut self, spec: &LeaseSpec) -> Result<WholeRun> {
        if self.runs > 0 {
            let rested = super::cool(self.runner, self.first_temp_c, self.cool_down)?;
            self.spent_s += rested.as_secs_f64();
        }
        self.runs += 1;
        let mut single = SingleRun {
            spec,
            capabilities: &self.capabilities,
            was_ready: false,
            was_recalled: false,
        };
        let outcome = self.runner.run(&mut single)?;
        if let Some(signal) = outcome.interrupt {
            bail!(Interrupted(signal));
        }
        ensure!(outcome.exit == Exit::Code(0), "the job {}; see its output above", outcome.exit);
        let totals = outcome
            .record
            .totals()
            .cloned()
            .context("the service stopped during the run; start it and try again")?;
        let lag_s = self.capabilities.sensor_lag.seconds();
        let short_s = (lag_s / TOLERATED_LAG_SHARE).round();
        if self.runs == 1 && totals.time_s < short_s {
            log::warn!(
                "the power sensor lags by {lag_s} s, so a run under {short_s} s reads low; use a longer one"
            );
        }
        self.spent_s += totals.time_s;
        let choice = outcome.record.choice;
        let has_compared = choice.as_ref().is_some_and(|it| it.settings_measured().is_some());
        let has_searched = has_compared && !single.was_recalled;
        Ok(WholeRun { totals, job: outcome.job, choice, has_searched })
    }
}

/// One run under one spec.
struct SingleRun<'a> {
    spec: &'a LeaseSpec,
    capabilities: &'a Capabilities,
    was_ready: bool,
    was_recalled: bool,
}

impl Experiment for SingleRun<'_> {
    fn spec(&self) -> LeaseSpec {
        self.spec.clone()
    }

    fn on_notice(&mut self, notice: Notice) -> Result<Action> {
        self.was_recalled |=
            matches!(notice, Notice::Chose(Choice { reason: Reason::Recalled, .. }));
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
            Notice::Lost(loss) if self.was_ready => log::warn!("{}", loss.describe()),
            Notice::Lost(loss) => bail!(loss.describe()),
            // Each of many runs would say the same.
            Notice::Chose(_) | Notice::Note(_) => log::debug!("{}", notice.describe()),
            other => log_notice(&other),
        }
        Ok(Action::CarryOn)
    }

    fn on_interrupt(&mut self) -> Action {
        Action::Release
    }
}
