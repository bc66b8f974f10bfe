//! Servers' work. Only the times and energies at each clock come from a curve; the rest is assumed.

use std::rc::Rc;
use std::time::Duration;

use jetgov::dataset::Curve;
use jetgov::sim::{Arrival, Batching, CostTable, Ending, Extent, Prompt, SimJob, Task, gaussian};
use jetgov_core::types::{Completion, Cost, Joules};

/// The mean time of a plain request at the top clock. Sizes are log-normal, with this deviation.
pub const REQUEST_S: f64 = 0.05;
const SIZE_DEVIATION: f64 = 0.25;
/// A token of a prompt is this many times faster than one of a reply, as for llama.cpp on an Orin NX
/// (Jaehoon Kang, github.com/dankang21/jetson-latency-lab).
const PREFILL_SPEED_FACTOR: f64 = 20.0;

/// When a request arrives, and its size as a multiple of the mean.
pub type TimedRequest = (f64, f64);

/// Random arrivals that would keep the top clock busy for `load(time)` of the time.
pub fn arrivals(seed: u64, end_s: f64, mut load: impl FnMut(f64) -> f64) -> Vec<TimedRequest> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut now_s = 0.0;
    let mut arrivals = Vec::new();
    loop {
        now_s -= (1.0 - random.f64()).ln() * REQUEST_S;
        if now_s >= end_s {
            return arrivals;
        }
        if random.f64() < load(now_s) {
            let size = SIZE_DEVIATION * gaussian(&mut random) - SIZE_DEVIATION.powi(2) / 2.0;
            arrivals.push((now_s, size.exp()));
        }
    }
}

/// Of work that follows `curve`, and takes `top_s` at the top clock.
fn scaled(curve: &Curve, top_s: f64) -> Rc<CostTable> {
    let costs = CostTable::of(curve);
    let scale = top_s / costs.cost(costs.top).time_s;
    let scaled = |setting| {
        let Cost { time_s, energy_j } = costs.cost(setting);
        (setting, Cost { time_s: scale * time_s, energy_j: Joules(scale * energy_j.0) })
    };
    CostTable::new(costs.settings().map(scaled).collect()).into()
}

/// A server that takes one request at a time.
pub fn queue(curve: &Curve, arrivals: &[TimedRequest]) -> SimJob {
    let costs = scaled(curve, REQUEST_S);
    SimJob::of(arrivals.iter().map(|&(at_s, size)| Task {
        extent: Extent::Work(size),
        arrival: Arrival::At(Duration::from_secs_f64(at_s)),
        ending: Ending::Request(Completion { sees_queue: true, ..Completion::default() }),
        ..Task::new(costs.clone())
    }))
}

/// A single reply gets a token each `token_s` at the top clock. How it batches is drawn at random.
pub fn language_model(
    [prefill, decode]: [&Curve; 2],
    token_s: f64,
    prompts: &[Prompt],
    seed: u64,
) -> Batching {
    let mut random = fastrand::Rng::with_seed(seed ^ 0xba7c);
    Batching {
        prompts: prompts.into(),
        prefill: scaled(prefill, token_s / PREFILL_SPEED_FACTOR),
        decode: scaled(decode, token_s),
        slots: 2 << random.u32(..2),
        chunk_tokens: 512 << random.u32(..3),
        batch_time_share: 0.03 + 0.25 * random.f64(),
        batch_power_share: 0.06 * random.f64(),
        doubling_tokens: 8000.0 + 24_000.0 * random.f64(),
        streams: true,
    }
}
