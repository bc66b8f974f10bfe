//! Chooses which setting to measure next, and when to stop.

use alloc::collections::BTreeMap;

use distrs::Normal;
use serde::{Deserialize, Serialize};

use super::process::{Coordinates, GaussianProcess, Logs, Posterior};
use super::tuning::TUNING;
use crate::goal::Goal;
use crate::measure::Measurement;
use crate::policy::sweep::thinned;
use crate::prelude::*;
use crate::setting::{Knob, Setting};
use crate::units::{Hertz, Joules};

/// The middles of ten equally likely slices of the standard normal distribution.
const OUTCOMES: [f64; 10] =
    [-1.755, -1.045, -0.677, -0.386, -0.126, 0.126, 0.386, 0.677, 1.045, 1.755];

/// What one token costs, or one step where the job counts no tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CostPerWork {
    pub energy_j: Joules,
    pub time_s: f64,
    /// 1 where there are no tokens.
    #[serde(rename = "per_step")]
    pub work_per_step: f64,
}

impl CostPerWork {
    pub fn of(measurement: &Measurement) -> Option<Self> {
        let work = measurement.tokens.unwrap_or(measurement.steps) as f64;
        let energy_j = Joules(measurement.energy_j?.0 / work);
        (work > 0.0).then_some(Self {
            energy_j,
            time_s: measurement.time_s / work,
            work_per_step: work / measurement.steps as f64,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Probe(Setting),
    Settle(Setting),
}

pub struct Search {
    /// The GPU's comes first. None is empty.
    axes: Vec<(Knob, Vec<Hertz>)>,
    centre_hz: Hertz,
    goal: Goal,
    process: GaussianProcess,
    /// The windows measured at each setting.
    visits: BTreeMap<Setting, usize>,
}

struct Candidate {
    setting: Setting,
    posterior: Posterior,
    cost: f64,
    visits: usize,
    /// How likely it is to keep the slowdown bound, and whether that is as good as sure.
    chance: f64,
    fits: bool,
}

impl Search {
    /// `centre_hz` is the GPU clock that is expected to be best.
    pub fn new(mut axes: Vec<(Knob, Vec<Hertz>)>, centre_hz: Hertz, goal: Goal) -> Self {
        for ((_, clocks), most) in axes.iter_mut().zip(TUNING.most_clocks_an_axis) {
            *clocks = thinned(clocks, most);
        }
        Self {
            process: GaussianProcess::new(axes.len()),
            axes,
            centre_hz,
            goal,
            visits: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, setting: Setting, unit: CostPerWork) {
        let logs = Logs { energy: libm::log(unit.energy_j.0), time: libm::log(unit.time_s) };
        self.process.add(self.coordinates(setting), logs);
        *self.visits.entry(setting).or_default() += 1;
    }

    /// Rules out a GPU clock that the board will not hold, and all above it.
    pub fn exclude_from(&mut self, clock: Hertz) {
        let clocks = &mut self.axes[0].1;
        clocks.truncate(clocks.partition_point(|known| *known < clock).max(1));
    }

    pub fn top(&self) -> Setting {
        let top = |setting: Setting, (knob, clocks): &(Knob, Vec<Hertz>)| {
            setting.with(*knob, clocks.last().copied())
        };
        self.axes.iter().fold(Setting::default(), top)
    }

    pub fn settings_measured(&self) -> usize {
        self.visits.len()
    }

    pub fn next(&self) -> Next {
        let top = self.top();
        let start = top.with(Knob::Gpu, self.centre_hz.nearest(self.axes[0].1.iter().copied()));
        // A bound is relative to the top clock's time, so that has to be measured.
        let mut openers = self.goal.max_slowdown.map(|_| top).into_iter().chain([start]);
        if let Some(setting) = openers.find(|setting| !self.visits.contains_key(setting)) {
            return Next::Probe(setting);
        }
        let (most_settings, most_windows) = self.allowance();
        let windows_left = most_windows.saturating_sub(self.visits.values().sum());
        let settings_left = most_settings.saturating_sub(self.visits.len());
        let mut candidates = self.candidates();
        let conclusion = self.conclusion(&candidates);
        candidates.retain(|one| windows_left > 0 && (one.visits > 0 || settings_left > 0));
        let Some(best) = cheapest(candidates.iter().filter(|one| one.fits)) else {
            return Next::Settle(conclusion.unwrap_or(start));
        };
        // A cheaper setting that may keep the bound is measured until that is known.
        let promises = candidates.iter().map(|one| (one.chance * (best.cost - one.cost), one));
        let promising = promises.max_by(|a, b| a.0.total_cmp(&b.0));
        let can_wait = best.visits > 0 || (settings_left > 1 && windows_left > 1);
        if let Some((_, doubtful)) =
            promising.filter(|(promise, _)| can_wait && *promise >= TUNING.least_gain_for_proof)
        {
            // The doubt about a time ratio shrinks fastest at its less measured end.
            let top_is_due = self.visits.get(&top).is_some_and(|visits| *visits < doubtful.visits);
            return Next::Probe(if top_is_due { top } else { doubtful.setting });
        }
        let probe = self.most_telling(&candidates, best);
        // Only a measured setting is settled on, so the last chance to measure the best is taken.
        let is_last_chance = probe
            .is_none_or(|probe| windows_left == 1 || (settings_left == 1 && probe.visits == 0));
        match probe {
            _ if best.visits == 0 && is_last_chance => Next::Probe(best.setting),
            Some(probe) => Next::Probe(probe.setting),
            None => Next::Settle(conclusion.unwrap_or(start)),
        }
    }

    /// The setting to settle on if nothing more were measured.
    pub fn best_so_far(&self) -> Option<Setting> {
        self.conclusion(&self.candidates())
    }

    /// The most settings, and the most windows.
    fn allowance(&self) -> (usize, usize) {
        let (settings, windows) = if self.axes.len() == 1 {
            TUNING.one_knob_settings_and_windows
        } else {
            TUNING.more_knobs_settings_and_windows
        };
        (
            settings,
            if self.goal.max_slowdown.is_some() { windows + TUNING.bound_windows } else { windows },
        )
    }

    fn conclusion(&self, candidates: &[Candidate]) -> Option<Setting> {
        let known = || candidates.iter().filter(|one| one.visits > 0 && one.fits);
        let best = cheapest(known())?;
        let ties = known().filter(|one| {
            one.cost - best.cost
                <= TUNING.tie_std_devs * self.process.std_dev(&one.posterior, &best.posterior)
        });
        ties.map(|one| one.setting).max()
    }

    /// The probe after which the best setting is expected to be cheapest, if that pays for it:
    /// the knowledge gradient.
    fn most_telling<'a>(
        &self,
        candidates: &'a [Candidate],
        best: &Candidate,
    ) -> Option<&'a Candidate> {
        let hope = |one: &Candidate| {
            one.cost - TUNING.hope_std_devs * self.process.std_dev(&one.posterior, &best.posterior)
        };
        let mut shortlist: Vec<_> = candidates
            .iter()
            .filter(|one| {
                one.fits || (one.visits == 0 && one.chance > TUNING.least_chance_of_bound)
            })
            .map(|one| (hope(one), one))
            .collect();
        shortlist.sort_by(|a, b| a.0.total_cmp(&b.0));
        shortlist.truncate(TUNING.shortlist_settings);
        let rivals: Vec<_> = shortlist.iter().map(|(_, one)| *one).chain([best]).collect();
        let worth = |probe: &Candidate| {
            let spread = (self.process.covariance(&probe.posterior, &probe.posterior)
                + TUNING.window_noise * TUNING.window_noise)
                .sqrt();
            let pull = |one: &&Candidate| {
                (one.cost, self.process.covariance(&one.posterior, &probe.posterior) / spread)
            };
            let pulls: Vec<_> = rivals.iter().map(pull).collect();
            let least_after =
                |z: f64| pulls.iter().map(|(cost, pull)| cost + pull * z).fold(f64::MAX, f64::min);
            let expected = OUTCOMES.map(least_after).iter().sum::<f64>() / OUTCOMES.len() as f64;
            best.cost - expected - TUNING.probe_share * (probe.cost - best.cost)
        };
        let worths = shortlist.iter().map(|(_, one)| (worth(one), *one));
        let (worth, probe) = worths.max_by(|a, b| a.0.total_cmp(&b.0))?;
        (worth >= TUNING.least_gain_for_probe).then_some(probe)
    }

    fn candidates(&self) -> Vec<Candidate> {
        let mut settings = vec![Setting::default()];
        for (knob, clocks) in &self.axes {
            let near = self.within_stride(*knob, clocks);
            let with_each =
                |setting: Setting| near.iter().map(move |clock| setting.with(*knob, Some(*clock)));
            settings = settings.into_iter().flat_map(with_each).collect();
        }
        let top = self.top();
        let top_posterior = self.process.at(self.coordinates(top));
        let (energy_power, time_power) = self.goal.objective.exponents();
        let candidate = |setting: Setting| {
            let posterior = self.process.at(self.coordinates(setting));
            let (mut chance, mut fits) = (1.0, true);
            if let Some(limit) =
                self.goal.time_limit().filter(|limit| !self.cannot_exceed(setting, *limit))
            {
                let excess = posterior.mean.time - top_posterior.mean.time - libm::log(limit);
                let std_dev = self.process.std_dev(&posterior, &top_posterior);
                chance = Normal::cdf(-excess / std_dev, 0.0, 1.0);
                fits = excess <= 0.0
                    && excess + TUNING.sure_std_devs[self.axes.len() - 1] * std_dev
                        <= TUNING.bound_slack;
            }
            let cost = energy_power * posterior.mean.energy + time_power * posterior.mean.time;
            let visits = self.visits.get(&setting).copied().unwrap_or(0);
            Candidate { setting, posterior, cost, visits, chance, fits }
        };
        settings.into_iter().map(candidate).collect()
    }

    /// No job slows by more than its slowest clock does.
    fn cannot_exceed(&self, setting: Setting, limit: f64) -> bool {
        self.axes.iter().all(|(knob, clocks)| {
            setting
                .get(*knob)
                .is_some_and(|clock| clocks[clocks.len() - 1].mhz() <= clock.mhz() * limit)
        })
    }

    /// The clocks within a stride, or else one step, of those measured.
    fn within_stride<'a>(&self, knob: Knob, clocks: &'a [Hertz]) -> &'a [Hertz] {
        let measured = || self.visits.keys().filter_map(|setting| setting.get(knob));
        let Some((low, high)) = measured().min().zip(measured().max()) else { return &[] };
        let below = |mhz: f64| clocks.partition_point(|clock| clock.mhz() < mhz);
        let first = below(low.mhz() / TUNING.stride_factor).min(below(low.mhz()).saturating_sub(1));
        let end = below(high.mhz() * TUNING.stride_factor).max(below(high.mhz()) + 2);
        &clocks[first..end.min(clocks.len())]
    }

    fn coordinates(&self, setting: Setting) -> Coordinates {
        let mut coordinates = Coordinates::default();
        for (x, (knob, clocks)) in coordinates.iter_mut().zip(&self.axes) {
            let centre_mhz = match knob {
                Knob::Gpu => self.centre_hz.mhz(),
                _ => clocks[clocks.len() - 1].mhz() * TUNING.other_centre_share,
            };
            *x = setting.get(*knob).map_or(0.0, |clock| libm::log(clock.mhz() / centre_mhz));
        }
        coordinates
    }
}

fn cheapest<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> Option<&'a Candidate> {
    candidates.min_by(|a, b| a.cost.total_cmp(&b.cost))
}
