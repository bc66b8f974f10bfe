//! All that has been measured of one job, and the fit to it.

use super::tuning::TUNING;
use super::{Evidence, Fit, Observation, Prior};
use crate::measure::{Integral, ShapeHistogram, Work};
use crate::outcome::Remembered;
use crate::types::{Arm, Hertz, Setting};

#[derive(Debug, Default)]
pub struct Observations {
    series: Vec<Observation>,
    /// What earlier runs of the job found.
    pub memory: Vec<Remembered>,
    /// The passes that arms are compared on.
    pub usual: ShapeHistogram,
    /// All passes so far count alike, rather than the latest most.
    pub never_fades: bool,
    /// How long the work has gone on. Evidence ages by this clock, and not while the job does
    /// something else.
    pub now_s: f64,
    fit: Option<Fit>,
    /// A second fit that also uses the memory, where there is one.
    guided: Option<Fit>,
    /// The training that the fit has not seen.
    unfitted_s: f64,
}

impl Observations {
    pub fn count(&mut self, passes: &ShapeHistogram) {
        if !self.never_fades {
            self.usual.fade(libm::exp2(-passes.time_s() / TUNING.usual_half_life_s));
        }
        self.usual.merge(passes);
    }

    pub fn add(&mut self, mut observation: Observation) {
        // Work that turns out to have been none can set the clock back.
        observation.at_s = observation.at_s.max(self.latest().map_or(0.0, |last| last.at_s));
        self.unfitted_s += observation.passes.time_s();
        self.series.push(observation);
        if self.series.len() > TUNING.most_observations {
            self.series.remove(self.most_redundant());
        }
        while self.arms().len() > TUNING.most_arms {
            self.series.remove(0);
        }
    }

    /// The index of the observation to drop: the oldest long one between two of its own arm, which
    /// compares nothing, or else the oldest of all.
    fn most_redundant(&self) -> usize {
        let is_idle = |three: &[Observation]| {
            three.iter().all(|observation| observation.arm == three[0].arm)
                && three[0].passes.time_s() > TUNING.redundant_s
        };
        let older = &self.series[..self.series.len() / 2];
        older.windows(3).position(is_idle).map_or(0, |first| first + 1)
    }

    /// The arms that were measured in this run.
    pub fn arms(&self) -> Vec<Arm> {
        let mut arms = Vec::new();
        for observation in &self.series {
            if !arms.contains(&observation.arm) {
                arms.push(observation.arm);
            }
        }
        arms
    }

    pub fn latest(&self) -> Option<&Observation> {
        self.series.last()
    }

    /// When `arm` was last measured in this run.
    pub fn measured_at_s(&self, arm: Arm) -> Option<f64> {
        self.series
            .iter()
            .rfind(|observation| observation.arm == arm)
            .map(|observation| observation.at_s)
    }

    /// The median time of a pass in the latest few observations of `arm`, which a hiccup does not move.
    pub fn median_pass_s(&self, arm: Arm) -> Option<f64> {
        let latest = self.series.iter().rev().filter(|it| it.arm == arm).take(5);
        let mut times_s = Vec::from_iter(latest.map(|it| it.passes.time_s() / it.passes.count()));
        times_s.sort_by(f64::total_cmp);
        times_s.get(times_s.len().saturating_sub(1) / 2).copied()
    }

    /// How many passes were timed under `arm`.
    pub fn passes_at(&self, arm: Arm) -> f64 {
        let own = self.series.iter().filter(|observation| observation.arm == arm);
        own.map(|observation| observation.passes.count()).sum()
    }

    /// The mean time of a usual pass.
    pub fn pass_s(&self) -> f64 {
        self.usual.time_s() / self.usual.count().max(1e-9)
    }

    /// The usual time at `setting` over that at `top`, once anything has been fitted.
    pub fn slowdown(&self, setting: Setting, top: Setting) -> Option<f64> {
        let time_s = |it| Some(self.fit()?.forecast(Arm::Whole(it), &self.usual).cost.time_s);
        Some(time_s(setting)? / time_s(top)?)
    }

    /// The same for the stock governor, once that has been measured.
    pub fn stock_slowdown(&self, top: Setting) -> Option<f64> {
        self.slowdown(Setting::STOCK, top).filter(|_| self.measured_at_s(Arm::STOCK).is_some())
    }

    /// The work in a usual pass: its tokens where the job counts them all, else 1.
    pub fn unit(&self, work: Work) -> f64 {
        self.usual.size().filter(|_| work.passes_without_tokens == 0).unwrap_or(1.0)
    }

    /// The fit to this run alone. Claims and bounds use it, so that none rests on a memory.
    pub fn fit(&self) -> Option<&Fit> {
        self.fit.as_ref()
    }

    /// The fit that includes the memory. It is only used to choose what to try.
    pub fn guided_fit(&self) -> Option<&Fit> {
        self.guided.as_ref().or(self.fit())
    }

    /// The mean clock at which the GPU has worked under the stock governor.
    pub fn stock_hz(&self) -> Option<Hertz> {
        let mut busy_mhz = Integral::default();
        let under_stock = self.series.iter().filter(|it| it.arm == Arm::STOCK);
        under_stock.for_each(|observation| busy_mhz += observation.reading.busy_mhz);
        busy_mhz.mean().map(Hertz::from_mhz)
    }

    pub fn unfitted_s(&self) -> f64 {
        self.unfitted_s
    }

    pub fn refit(&mut self, mut prior: Prior) {
        if self.series.is_empty() {
            return;
        }
        prior.stock_hz = self.stock_hz();
        let Self { series, memory, usual, .. } = self;
        let fit = Fit::new(prior, Evidence { series, memory: &[], usual }, self.fit.as_ref());
        // On a copy, as it may blame the run's own observations for not agreeing with the memory.
        self.guided = (!memory.is_empty()).then(|| {
            Fit::new(prior, Evidence { series: &mut series.clone(), memory, usual }, Some(&fit))
        });
        self.fit = Some(fit);
        self.unfitted_s = 0.0;
    }
}
