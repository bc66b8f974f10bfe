//! Where earlier jobs settled, and what they measured on the way.

use serde::{Deserialize, Serialize};

use crate::measure::Measurement;
use crate::types::{
    Capabilities, Class, Features, Goal, Hertz, Job, Joules, Knob, Platform, Setting,
};

/// The oldest is forgotten first, and its curve long before that.
const MOST_JOBS: usize = 200;
const MOST_CURVES: usize = 50;
/// A curve keeps this many points.
const MOST_POINTS: usize = 16;
/// A remembered point's standard deviation grows by this share when the same command runs again.
const SAME_COMMAND_STD_DEV: f32 = 0.01;
/// It grows by this share for a job that only looks alike.
const SIMILAR_JOB_STD_DEV: f32 = 0.02;

/// What an earlier run found at one setting. Time and energy are multiples of another setting's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    #[serde(flatten)]
    pub setting: Setting,
    pub time: f32,
    pub energy: f32,
    /// The standard deviation of either, as a share.
    #[serde(rename = "doubt")]
    pub std_dev: f32,
}

impl Remembered {
    pub fn is_plausible(&self) -> bool {
        let is_ratio = |ratio: &f32| (0.01..=100.0).contains(ratio);
        is_ratio(&self.time) && is_ratio(&self.energy) && (0.0..=1.0).contains(&self.std_dev)
    }
}

/// Everything that a search's result depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    #[serde(flatten)]
    pub platform: Platform,
    pub floor_hz: Hertz,
    pub cap_hz: Hertz,
    #[serde(flatten)]
    pub goal: Goal,
    pub knobs: Vec<Knob>,
    pub features: Features,
    pub model: Option<String>,
    /// Tells jobs apart where the features don't give the model's size.
    pub command: Option<String>,
    /// The class of a server's work. Training passes have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class: Option<Class>,
}

impl Case {
    /// `knobs` are those besides the GPU's.
    pub fn of(job: &Job, capabilities: &Capabilities, goal: Goal, knobs: &[Knob]) -> Self {
        // A bound holds for this very command: another's data loader can be slower or faster.
        let needs_command = !job.has_size() || goal.max_slowdown.is_some();
        let top = capabilities.top(knobs);
        Self {
            platform: capabilities.platform.clone(),
            floor_hz: capabilities.floor,
            cap_hz: capabilities.cap,
            goal,
            knobs: Knob::ALL.into_iter().filter(|knob| top.get(*knob).is_some()).collect(),
            features: job.features,
            model: job.labels.model.clone(),
            command: if needs_command { job.command.clone() } else { None },
            class: None,
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.features.resembles(other.features)
            && *self == Self { features: self.features, ..other.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    pub case: Case,
    pub setting: Setting,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The measured curve, which holds for any goal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub curve: Vec<Remembered>,
    /// Only format 1 wrote it. It is carried along, so that a stored entry stays whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unit: Option<UnitCost>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct UnitCost {
    energy_j: Joules,
    time_s: f64,
    per_step: f64,
}

impl Settled {
    /// Gives None for a job that can't be told from others, since it would pass its clock on to
    /// them.
    pub fn new(
        case: Case,
        job: &Job,
        setting: Setting,
        mut curve: Vec<Remembered>,
    ) -> Option<Self> {
        // The fastest and the cheapest say most, whatever the next run's goal is.
        let top = Setting::gpu(Some(case.cap_hz));
        let rank =
            |point: &Remembered| match [Setting::STOCK, top, setting].contains(&point.setting) {
                true => 0.0,
                false => point.energy,
            };
        while curve.len() > MOST_POINTS {
            let dearest =
                (0..curve.len()).max_by(|a, b| rank(&curve[*a]).total_cmp(&rank(&curve[*b])));
            curve.remove(dearest?);
        }
        let command = job.command.clone();
        job.is_recognisable().then_some(Self { case, setting, command, curve, unit: None })
    }

    /// Whether this entry is of `job`, under whatever goal.
    fn is_of(&self, job: &Job, platform: &Platform) -> bool {
        let Case { features, model, .. } = &self.case;
        let is_alike =
            job.has_size() && job.features.resembles(*features) && job.labels.model == *model;
        self.case.platform == *platform && (is_alike || self.is_by_command_of(job))
    }

    fn is_by_command_of(&self, job: &Job) -> bool {
        job.command.is_some()
            && job.command == self.command
            && job.features.is_compatible(self.case.features)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SearchResult {
    pub settled: Settled,
    pub job: Job,
    /// For each setting, what as many usual passes cost as were timed there, or one if it is
    /// only remembered.
    pub windows: Vec<(Setting, Measurement)>,
}

/// What earlier runs say of a job.
#[derive(Debug)]
pub(crate) struct Recollection {
    pub setting: Setting,
    pub curve: Vec<Remembered>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ResultCache(Vec<Settled>);

impl ResultCache {
    fn find(&self, case: &Case) -> Option<&Settled> {
        self.0.iter().rfind(|settled| settled.case.is_same(case))
    }

    /// `may_use` says which settings this run can have.
    pub(crate) fn recall(
        &self,
        case: &Case,
        job: &Job,
        may_use: &dyn Fn(Setting) -> bool,
    ) -> Option<Recollection> {
        let known = self.0.iter().filter(|it| {
            it.case.class == case.class && !it.curve.is_empty() && it.is_of(job, &case.platform)
        });
        let Some(latest) = known.max_by_key(|settled| settled.is_by_command_of(job)) else {
            let settled = self.find(case).filter(|_| job.is_recognisable())?;
            return Some(Recollection { setting: settled.setting, curve: Vec::new() });
        };
        let std_dev = match latest.is_by_command_of(job) {
            true => SAME_COMMAND_STD_DEV,
            false => SIMILAR_JOB_STD_DEV,
        };
        let usable = latest.curve.iter().filter(|it| it.is_plausible() && may_use(it.setting));
        let widened = |point: &Remembered| Remembered {
            std_dev: libm::hypotf(point.std_dev, std_dev),
            ..*point
        };
        let curve = Vec::from_iter(usable.map(widened));
        let cost = |point: &Remembered| {
            case.goal.objective.cost(Joules(point.energy.into()), point.time.into())
        };
        let cheapest = curve.iter().min_by(|a, b| cost(a).total_cmp(&cost(b)))?;
        let is_same_choice = latest.case.goal == case.goal && latest.case.knobs == case.knobs;
        let setting = if is_same_choice && may_use(latest.setting) {
            latest.setting
        } else {
            cheapest.setting
        };
        Some(Recollection { setting, curve })
    }

    pub fn keep(&mut self, settled: Settled) {
        self.0.retain(|old| !old.case.is_same(&settled.case));
        self.0.drain(..self.0.len().saturating_sub(MOST_JOBS - 1));
        self.0.push(settled);
        self.0.iter_mut().rev().skip(MOST_CURVES).for_each(|old| old.curve = Vec::new());
    }
}
