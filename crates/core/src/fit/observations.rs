//! All that has been measured of one job, and the fit to it.

use super::tuning::TUNING;
use super::{Arm, Evidence, Fit, Observation, Prior};
use crate::measure::{ShapeHistogram, Work};
use crate::outcome::Remembered;

#[derive(Debug, Default)]
pub struct Observations {
    series: Vec<Observation>,
    /// What earlier runs of the job found.
    pub memory: Vec<Remembered>,
    /// The passes that arms are compared on.
    pub usual: ShapeHistogram,
    /// All passes so far count alike, rather than the latest most.
    pub never_fades: bool,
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

    pub fn add(&mut self, observation: Observation) {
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

    /// How many passes were timed under `arm`.
    pub fn passes_at(&self, arm: Arm) -> f64 {
        let own = self.series.iter().filter(|observation| observation.arm == arm);
        own.map(|observation| observation.passes.count()).sum()
    }

    /// The mean time of a usual pass.
    pub fn pass_s(&self) -> f64 {
        self.usual.time_s() / self.usual.count().max(1e-9)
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

    pub fn unfitted_s(&self) -> f64 {
        self.unfitted_s
    }

    pub fn refit(&mut self, prior: Prior) {
        if self.series.is_empty() {
            return;
        }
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
