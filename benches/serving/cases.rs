//! The servers, loads, targets and boards that are scored. Each seed draws its own.

use std::path::Path;

use anyhow::{Context, Result};
use jetgov::dataset::{self, Curve};
use jetgov::sim::{CostTable, Physics, Prompt, SimJob};
use jetgov_core::types::Knob;

use crate::common::wanders;
use crate::rigs::serving::{
    Metric, PHYSICS, REQUEST_S, Scenario, TimedRequest, arrivals, language_model, queue,
};
use crate::rigs::training::World;
use crate::traces::{LEAD_IN, Trace};

const FILES: [&str; 5] = [
    "orin-gemma-prefill-decode.csv",
    "orin-agx-llamacpp.csv",
    "orin-nano-llamacpp-grid.csv",
    "orin-inference.csv",
    "orin-nx-tensorrt.csv",
];
const PLAIN_WORKLOADS: [&str; 5] =
    ["bert-0.1-g", "yolov8-1800-480", "yolov8-1800-960", "efficientnet_b5", "yolo11n"];
const HOUR_S: f64 = 3600.0;
/// So that a 95th percentile rests on 30 of them.
const LEAST_REQUESTS: usize = 600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Gemma,
    /// Its replies are not streamed, so only a latency target applies.
    GemmaWhole,
    LlamaAgx,
    /// With all three clocks.
    LlamaNano,
    /// Requests of 50 ms in one queue, on each of [`PLAIN_WORKLOADS`] in turn.
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    Chat,
    Code,
    /// Random arrivals, at this share of what the top clock can serve.
    Steady(f64),
    /// Every two minutes, for 20 s.
    Rush,
}

pub struct Case {
    /// Without targets.
    pub scenario: Scenario,
    pub end_s: f64,
    pub costs: CostTable,
    /// Each target, as a multiple of what the top clock achieves.
    pub slacks: Vec<(Metric, f64)>,
}

pub struct Data {
    curves: Vec<Curve>,
    wanders: Vec<Vec<f64>>,
    chat: Trace,
    code: Trace,
}

impl Data {
    pub fn load(folder: &Path) -> Result<Self> {
        let mut curves = Vec::new();
        for file in FILES {
            curves.extend(dataset::curves(dataset::read_rows(&folder.join(file))?).curves);
        }
        Ok(Self {
            curves,
            wanders: wanders(&folder.join("noise-windows.csv"))?,
            chat: Trace::read(&folder.join("requests-chat.csv"))?,
            code: Trace::read(&folder.join("requests-code.csv"))?,
        })
    }

    fn curve(&self, workload: &str, board: &str) -> &Curve {
        let is_it = |curve: &&Curve| {
            curve.workload == workload && curve.platform.board.iter().any(|it| it.contains(board))
        };
        self.curves.iter().find(is_it).with_context(|| format!("no {workload}")).unwrap()
    }

    pub fn case(&self, work: Work, load: Load, seed: u64) -> Case {
        let mut random = fastrand::Rng::with_seed(seed ^ 0xca5e);
        let mut between = |low: f64, high: f64| low * (high / low).powf(random.f64());
        // The code trace's bursts are many times its mean.
        let (trace, busy_share) = match load {
            Load::Code => (&self.code, between(0.05, 0.12)),
            _ => (&self.chat, between(0.2, 0.6)),
        };
        let qwen = |board| [self.curve("qwen2.5-1.5b-q4-decode", board); 2];
        let gemma = ["gemma-3-4b-prefill", "gemma-3-4b-decode"].map(|it| self.curve(it, ""));
        // llama.cpp's times are as measured. Gemma's data does not give its tokens.
        let (curves, token_s) = match work {
            Work::Gemma | Work::GemmaWhole => (gemma, 0.056),
            Work::LlamaAgx => (qwen("agx"), 0.010),
            Work::LlamaNano => (qwen("nano"), 0.034),
            Work::Plain => ([self.curve(PLAIN_WORKLOADS[seed as usize % 5], ""); 2], 0.0),
        };
        let (job, last_s) = if work == Work::Plain {
            let requests = plain_requests(load, trace, busy_share, seed);
            (queue(curves[1], &requests), requests[requests.len() - 1].0)
        } else {
            let tokens = trace.mean(|it| it.tokens as f64 + it.prompt_tokens as f64 / 20.0);
            let prompts = trace.thinned(busy_share / (tokens * token_s), LEAST_REQUESTS, seed);
            let mut batching = language_model(curves, token_s, &prompts, seed);
            batching.streams = work != Work::GemmaWhole;
            (SimJob::batched(batching), prompts[prompts.len() - 1].at.as_secs_f64())
        };
        let figures: &[Metric] = match work {
            Work::Plain | Work::GemmaWhole => &[Metric::Latency],
            _ => &[Metric::FirstToken, Metric::TokenGap],
        };
        let slacks = figures.iter().map(|figure| (*figure, between(1.05, 2.5))).collect();

        let world = World::drawn(curves[1], &self.wanders, seed);
        let job = SimJob { noise: world.noise, wander: world.wander.clone(), ..job };
        let mut scenario = Scenario::new(curves[1], job, seed);
        scenario.physics = physics(curves[1], world.physics);
        scenario.options.knobs = (work == Work::LlamaNano).then(|| Knob::ALL.to_vec());
        let end_s = last_s + if work == Work::Plain { 10.0 } else { 120.0 };
        Case { scenario, end_s, costs: CostTable::of(curves[1]), slacks }
    }
}

/// Idle power was measured on VDD_GPU_SOC alone. On other rails it is drawn, and rises in that shape.
fn physics(curve: &Curve, drawn: Physics) -> Physics {
    let mut physics = Physics { stock: PHYSICS.stock, idle_rise: PHYSICS.idle_rise, ..drawn };
    physics.idle_top_clock_w = PHYSICS.idle_top_clock_w.min(0.25 * drawn.idle_w);
    if curve.platform.rails == ["VDD_GPU_SOC"] {
        physics.idle_w = PHYSICS.idle_w;
        physics.powered_down_w = PHYSICS.powered_down_w;
        physics.idle_top_clock_w = PHYSICS.idle_top_clock_w;
    }
    physics
}

/// A trace's prompts give the sizes, which such a server does not report.
fn plain_requests(load: Load, trace: &Trace, busy_share: f64, seed: u64) -> Vec<TimedRequest> {
    let lead_in_s = LEAD_IN.as_secs_f64();
    let made_up = |load: &dyn Fn(f64) -> f64| {
        arrivals(seed, HOUR_S, |at_s| if at_s < lead_in_s { 0.0 } else { load(at_s) })
    };
    match load {
        Load::Steady(share) => made_up(&|_| share),
        Load::Rush => made_up(&|at_s| if at_s % 120.0 >= 100.0 { 0.65 } else { 0.1 }),
        Load::Chat | Load::Code => {
            let size = |prompt: &Prompt| prompt.prompt_tokens as f64;
            let mean = trace.mean(size);
            let prompts = trace.thinned(busy_share / REQUEST_S, 1, seed);
            prompts.iter().map(|it| (it.at.as_secs_f64(), size(it) / mean)).collect()
        }
    }
}
