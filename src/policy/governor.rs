//! Keeps the leases, and makes one setting of what they all want.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::applied::Applied;
use super::budget::Budget;
use super::lease::{Lease, Surroundings};
use super::meter::Meter;
use super::{
    Capabilities, Disturbance, JobEvent, LeaseSpec, Loss, Notice, Options, ResultCache, Sample,
    SearchResult,
};
use crate::units::{Knob, Setting, Watts};

/// Enough for a sensor that lags by 0.43 s, over a long run.
const SETTLED_PERIOD: Duration = Duration::from_millis(500);
/// Averages the sensor's coarse steps out of a window of two seconds, and catches a burst of power
/// within a small part of a second.
const MEASURING_PERIOD: Duration = Duration::from_millis(50);
/// The GPU idles at a load up to this.
const IDLE_LOAD: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LeaseId(pub u64);

#[derive(Debug)]
pub enum Input {
    /// Opens a lease, or changes what it is for.
    Open(LeaseId, LeaseSpec),
    /// Opens a lease under the defaults, if need be.
    Job(LeaseId, JobEvent),
    Close(LeaseId),
    Sample(Sample),
    Gained(Capabilities),
    /// The CPU or the memory clock can no longer be set.
    Narrowed(Capabilities),
    /// About the board, for every lease.
    Warning(String),
    Lost(Loss),
    Defaults(Box<Options>),
    ResultCache(ResultCache),
}

pub struct Governor {
    defaults: Options,
    leases: BTreeMap<LeaseId, Lease>,
    /// The board as it was last gained. Its rails are still read after it is lost.
    capabilities: Option<Capabilities>,
    has_board: bool,
    meter: Meter,
    cache: ResultCache,
    /// Those that the memory holds but no disk does yet.
    pub results: Vec<SearchResult>,
    budget: Budget,
    idle_since: Option<Duration>,
    /// A job that another jetgov process runs ungoverned is on the GPU.
    has_guest: bool,
    alone: bool,
    applied: Applied,
    /// The last notices of leases that have closed.
    farewells: Vec<(LeaseId, Notice)>,
}

impl Governor {
    pub fn new(defaults: Options) -> Self {
        Self {
            defaults,
            leases: BTreeMap::new(),
            capabilities: None,
            has_board: false,
            meter: Meter::default(),
            cache: ResultCache::default(),
            results: Vec::new(),
            budget: Budget::default(),
            idle_since: None,
            has_guest: false,
            alone: true,
            applied: Applied::default(),
            farewells: Vec::new(),
        }
    }

    /// Takes an input in. Its consequences for other leases wait for [`Self::advance`].
    pub fn handle(&mut self, now: Duration, input: Input) {
        let around = Surroundings {
            now,
            meter: &self.meter,
            cache: &self.cache,
            alone: self.alone,
            applied: self.applied,
        };
        match input {
            Input::Open(id, spec) => self.spec(now, id, spec),
            Input::Job(id, event) => {
                self.leases.entry(id).or_insert_with(|| Lease::new(around)).hear(event, around);
            }
            Input::Close(id) => {
                if let Some(lease) = self.leases.remove(&id) {
                    self.farewells.extend(self.budget.close(id).map(|notice| (id, notice)));
                    let notices = lease.close(self.capabilities.as_ref(), around);
                    self.farewells.extend(notices.into_iter().map(|notice| (id, notice)));
                }
            }
            Input::Sample(sample) => {
                self.meter.record(now, &sample);
                self.budget.record(now, &sample, self.capabilities.as_ref());
                self.applied.is_throttled = sample.marks.contains(&Disturbance::Heat);
                self.has_guest = sample.marks.contains(&Disturbance::Shared);
                let idle = sample.load.is_some_and(|load| load <= IDLE_LOAD);
                self.idle_since = idle.then(|| self.idle_since.unwrap_or(now));
            }
            Input::Gained(capabilities) => {
                (self.capabilities, self.has_board) = (Some(capabilities), true)
            }
            Input::Narrowed(capabilities) => {
                self.meter.disturb(Disturbance::Pin);
                self.leases.values_mut().for_each(|lease| lease.narrow(&capabilities));
                self.capabilities = Some(capabilities);
            }
            Input::Warning(text) => self.leases.values_mut().for_each(|lease| lease.warn(&text)),
            Input::Lost(loss) => {
                self.has_board = false;
                self.meter.disturb(Disturbance::Pin);
                self.leases.values_mut().for_each(|lease| lease.lose(&loss));
            }
            Input::ResultCache(cache) => self.cache = cache,
            Input::Defaults(defaults) => {
                self.defaults = *defaults;
                self.leases.values_mut().for_each(Lease::reconsider);
            }
        }
    }

    /// The power budget has the last word.
    pub fn setting(&self) -> Setting {
        self.budget.limit(self.wanted())
    }

    /// With several jobs the highest clock wins, so that none is slowed for another's saving.
    fn wanted(&self) -> Setting {
        let all = self.leases.values().map(Lease::wants).fold(Setting::default(), Setting::highest);
        // A server asks only for the GPU's clock, and must not be slowed by the other two.
        if self.leases.values().any(Lease::is_serving) { Setting::gpu(all.gpu_hz) } else { all }
    }

    /// The lowest of all applies, while there is a job.
    pub fn power_limit(&self) -> Option<Watts> {
        Watts::least(self.leases.values().flat_map(|lease| match &lease.spec {
            Some(LeaseSpec::Govern { options, .. }) => {
                [options.power_limit_w, self.defaults.power_limit_w]
            }
            _ => [None, self.defaults.power_limit_w],
        }))
    }

    /// The knobs that some lease may ask for.
    pub fn knobs(&self) -> BTreeSet<Knob> {
        self.leases.values().flat_map(|lease| lease.knobs(&self.defaults)).copied().collect()
    }

    pub fn sample_period(&self) -> Duration {
        if self.budget.is_in_force() || self.leases.values().any(Lease::is_measuring) {
            MEASURING_PERIOD
        } else {
            SETTLED_PERIOD
        }
    }

    pub fn has_lease(&self, id: LeaseId) -> bool {
        self.leases.contains_key(&id)
    }

    pub fn jobs(&self) -> usize {
        self.leases.len()
    }

    fn spec(&mut self, now: Duration, id: LeaseId, spec: LeaseSpec) {
        let mut others = self.leases.iter().filter(|(other, _)| **other != id);
        let refused = spec.is_measurement() && others.any(|(_, lease)| lease.is_measurement());
        let around = Surroundings {
            now,
            meter: &self.meter,
            cache: &self.cache,
            alone: true,
            applied: self.applied,
        };
        let lease = self.leases.entry(id).or_insert_with(|| Lease::new(around));
        lease.give(spec);
        if refused {
            lease.lose(&Loss::unavailable(
                "another jetgov is measuring on this board; wait until it has finished",
            ));
        }
    }

    /// Lets every lease see the state that the inputs left, and collects what they have to say.
    pub fn advance(&mut self, now: Duration) -> Vec<(LeaseId, Notice)> {
        let mut notices = std::mem::take(&mut self.farewells);
        let awake: usize = self.leases.values().map(Lease::activities).sum();
        if awake > 1 {
            self.meter.disturb(Disturbance::Shared);
        }
        if self.leases.is_empty() {
            self.idle_since = None;
        }
        self.alone = awake <= 1 && !self.has_guest;
        let is_shared = self.leases.values().filter(|lease| lease.activities() > 0).count() > 1;
        let around = Surroundings {
            now,
            meter: &self.meter,
            cache: &self.cache,
            alone: self.alone,
            applied: self.applied,
        };
        let gpu_idle_for = self.idle_since.map(|since| now - since).unwrap_or_default();
        let capabilities = self.capabilities.as_ref().filter(|_| self.has_board);
        for (id, lease) in &mut self.leases {
            if let Some(capabilities) = capabilities {
                lease.begin(capabilities, &self.defaults, around);
            }
            lease.tick(gpu_idle_for, around);
            if is_shared {
                lease.mention_sharing();
            }
            notices.extend(lease.notices.drain(..).map(|notice| (*id, notice)));
        }
        for result in self.leases.values_mut().filter_map(Lease::take_result) {
            self.cache.keep(result.settled.clone());
            self.results.push(result);
        }
        notices.extend(self.enforce_budget(now));
        self.applied.record(now, self.setting().gpu_hz);
        notices
    }

    /// The tightest budget of all applies, while there is a job.
    fn enforce_budget(&mut self, now: Duration) -> Vec<(LeaseId, Notice)> {
        let asked = self.leases.values().map(|lease| lease.spec.as_ref()?.power_budget());
        let tightest = Watts::least(asked.chain([self.defaults.power_budget_w]));
        let capabilities =
            self.capabilities.as_ref().filter(|_| self.has_board && !self.leases.is_empty());
        let (wanted, leases) = (self.wanted(), self.leases.keys().copied());
        let only_serves = self.leases.values().any(Lease::is_serving)
            && !self.leases.values().any(Lease::is_training);
        let notices =
            self.budget.steer(now, tightest.zip(capabilities), wanted, only_serves, leases);
        if self.budget.disturbs() {
            self.meter.disturb(Disturbance::Budget);
        }
        notices
    }
}
