//! The board at one moment, for people.

use std::collections::{BTreeMap, BTreeSet};

use jetgov_core::governor::JobStatus;
use jetgov_core::measure::Sample;
use jetgov_core::outcome::{AgainstStock, BudgetState, Inferred, JobKind, LimitsState, Served};
use jetgov_core::types::{BoardLimits, Hertz, Joules, LimitKind, Limits, Platform, Watts};
use serde::{Deserialize, Serialize};

use crate::board::{DeviceInfo, Vitals};
use crate::words::{clock_reason, target};

/// The JSON of `jetgov status`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    #[serde(flatten)]
    pub platform: Platform,
    /// The GPU's devfreq node, or the cards' UUIDs with commas between them.
    pub node: String,
    pub clocks_hz: Vec<Hertz>,
    pub mode_cap_hz: Option<Hertz>,
    pub gpu_hz: Option<Hertz>,
    #[serde(flatten)]
    pub limits: Limits,
    /// The clock that jetgov holds the GPU at.
    pub pinned_hz: Option<Hertz>,
    /// The clock that jetgov holds it under, with the stock governor free beneath.
    pub capped_hz: Option<Hertz>,
    pub power_budget: Option<BudgetState>,
    /// The limits on the whole board, and the part of them that `jetgov limit` has set.
    #[serde(default)]
    pub board_limits: LimitsState,
    #[serde(default)]
    pub run_time_limits: BoardLimits,
    /// Why a limit can't be met or can't be watched just now.
    #[serde(default)]
    pub limit_warnings: BTreeMap<LimitKind, String>,
    pub load_pct: Option<f64>,
    pub power_w: Option<Watts>,
    /// Why `power_w` is missing.
    pub power_error: Option<String>,
    pub rail_w: BTreeMap<String, Option<Watts>>,
    pub temp_c: Option<f64>,
    #[serde(flatten)]
    pub vitals: Vitals,
    pub throttled: bool,
    pub overcurrent_events: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub card: Option<CardStatus>,
    /// Whether the service gave this answer, and how many jobs it governs.
    pub service: bool,
    pub jobs: usize,
    /// The GPU is busy with work that jetgov does not govern.
    #[serde(default)]
    pub ungoverned_work: bool,
    /// The running jobs, including those that run without the service.
    #[serde(default)]
    pub running: Vec<RunningJob>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningJob {
    pub name: String,
    pub pid: Option<u32>,
    pub kind: JobKind,
    pub model: Option<String>,
    /// The clock that is in force, whoever chose it, and why.
    pub gpu_hz: Option<Hertz>,
    pub reason: String,
    /// The job has a share in the board's energy just now.
    pub uses_gpu: bool,
    pub time_s: f64,
    pub energy_j: Option<Joules>,
    /// What it has saved so far.
    pub against_stock: Option<AgainstStock>,
    pub steps: Option<u64>,
    pub total_steps: Option<u64>,
    pub left_s: Option<f64>,
    pub requests: Option<u64>,
    /// What a server has achieved against its targets so far.
    pub serving: Option<Served>,
    pub frames: Option<Inferred>,
    /// What it aims for, in words.
    pub target: Option<String>,
    /// The time from now until the deadline. It is negative once that has passed.
    pub deadline_in_s: Option<f64>,
    pub power_budget_w: Option<Watts>,
}

impl From<JobStatus> for RunningJob {
    fn from(job: JobStatus) -> Self {
        let time_s = job.age.as_secs_f64();
        Self {
            reason: clock_reason(&job),
            target: target(&job),
            name: job.process.name,
            pid: job.process.pid,
            kind: job.kind,
            model: job.labels.model,
            gpu_hz: job.gpu_hz,
            uses_gpu: job.uses_gpu,
            time_s,
            energy_j: job.energy_j,
            against_stock: job.against_stock,
            steps: job.steps,
            total_steps: job.total_steps,
            left_s: job.left_s,
            requests: job.requests,
            serving: job.served,
            frames: job.frames,
            deadline_in_s: job.aims.deadline.map(|deadline| deadline.as_secs_f64() - time_s),
            power_budget_w: job.power_budget_w,
        }
    }
}

/// What only desktop or server cards tell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CardStatus {
    /// Their energy since the driver was loaded.
    pub energy_j: Option<Joules>,
    /// The limit that the service was asked to keep on each, just now.
    #[serde(default)]
    pub power_limit_w: Option<Watts>,
    /// Why their clocks can't be set, if that is so.
    #[serde(default)]
    pub clocks_error: Option<String>,
    pub throttle_reasons: Vec<String>,
}

impl Status {
    /// Whether this is about the GPUs of `node`, in any order.
    pub fn is_of(&self, node: &str) -> bool {
        let gpus = |node: &str| BTreeSet::from_iter(node.split(',').map(str::to_ascii_lowercase));
        gpus(&self.node) == gpus(node)
    }

    pub fn new(device: &DeviceInfo, sample: &Sample, limits: Limits) -> Self {
        let power = device.module_power(sample);
        let lists_clocks = device.clocks_refusal().is_none();
        let rails = sample.rail_w.iter();
        Self {
            platform: device.platform(),
            node: device.node(),
            clocks_hz: if lists_clocks { device.gpu().clocks.clone() } else { Vec::new() },
            mode_cap_hz: device.gpu().mode_limits.map(|limits| limits.max),
            gpu_hz: sample.gpu_hz,
            limits,
            pinned_hz: None,
            capped_hz: None,
            power_budget: None,
            board_limits: LimitsState::default(),
            run_time_limits: BoardLimits::default(),
            limit_warnings: BTreeMap::new(),
            vitals: Vitals::default(),
            load_pct: sample.load.map(|load| (load * 1000.0).round() / 10.0),
            power_w: power.clone().ok(),
            power_error: power.err(),
            rail_w: rails.map(|(label, watts)| (label.clone(), watts.clone().ok())).collect(),
            temp_c: sample.temp_c,
            throttled: sample.throttled,
            // A card keeps no such count; the sample's is this process's own.
            overcurrent_events: if device.is_card { None } else { sample.overcurrent_events },
            card: device.is_card.then(|| CardStatus {
                energy_j: sample.counted_j,
                power_limit_w: None,
                clocks_error: device.clocks_refusal().map(str::to_owned),
                throttle_reasons: sample.throttle_reasons.clone(),
            }),
            service: false,
            jobs: 0,
            ungoverned_work: false,
            running: Vec::new(),
        }
    }
}
