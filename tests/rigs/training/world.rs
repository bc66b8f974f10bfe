//! What a controller can't know in advance: the sensor, the noise, the CPU and the stock governor.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use jetgov::dataset::Curve;
use jetgov::sim::{CostTable, NOISE_SPAN_S, Physics, gaussian};
use jetgov_core::types::{Cost, Joules, Knob, Setting};

#[derive(Clone, Debug)]
pub struct World {
    pub physics: Physics,
    pub noise: f64,
    pub wander: Rc<[f64]>,
    /// No pass is over before the CPU has issued it, which takes this share of a typical one.
    pub cpu_share: f64,
    /// The stock governor takes the lowest clock at which the GPU is busy for no more than this.
    pub stock_load: f64,
    /// Its first passes take this many times as long.
    pub cold_s: f64,
    pub cold_factor: f64,
    pub pauses: Option<Pauses>,
}

#[derive(Clone, Copy, Debug)]
pub struct Pauses {
    pub every_s: f64,
    pub evaluation_s: f64,
    pub checkpoint_s: f64,
    pub are_reported: bool,
}

impl World {
    /// An AGX Orin's sensor, and a job that nothing disturbs.
    pub fn calm(curve: &Curve) -> Self {
        let idle_w = 0.6 * least_power_w(curve);
        Self {
            physics: Physics { idle_w, powered_down_w: idle_w, ..Physics::ORIN },
            noise: 0.001,
            wander: [1.0].into(),
            cpu_share: 0.0,
            stock_load: 0.7,
            cold_s: 0.0,
            cold_factor: 1.0,
            pauses: None,
        }
    }

    /// Its power wanders as one of `wanders` does, from some point on.
    pub fn drawn(curve: &Curve, wanders: &[Vec<f64>], seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed ^ 0x3071d);
        let mut wander = wanders[random.usize(..wanders.len())].clone();
        let start = random.usize(..wander.len());
        // There and back again, so that its ends make no jump.
        wander.extend(wander.clone().iter().rev());
        wander.rotate_left(start);

        let mut between = |low: f64, high: f64| low + (high - low) * random.f64();
        let mut among = |range: RangeInclusive<f64>| between(*range.start(), *range.end());
        let covered = Physics::COVERED;
        let top = CostTable::of(curve);
        let sensor_step_w = among(covered.sensor_step) * top.cost(top.top).power().0;
        let idle_w = among(covered.idle_power) * least_power_w(curve);
        let physics = Physics {
            sensor_lag_s: among(covered.sensor_lag_s),
            sensor_step_w,
            sensor_noise_w: among(covered.sensor_noise) * sensor_step_w,
            switch_latency: Duration::from_secs_f64(among(covered.switch_latency_s)),
            idle_w,
            powered_down_w: idle_w,
            ..Physics::ORIN
        };
        // From 0.2% to 5% of a pass of a quarter of a second, and mostly little.
        let pass_noise = 0.002 * 25f64.powf(between(0.0, 1.0).powi(2));
        let pauses = Pauses {
            every_s: between(40.0, 300.0),
            evaluation_s: between(1.0, 8.0),
            checkpoint_s: between(0.0, 4.0),
            are_reported: between(0.0, 1.0) < 0.75,
        };
        Self {
            physics,
            noise: pass_noise * (0.25 / NOISE_SPAN_S).sqrt(),
            wander: wander.into(),
            cpu_share: between(0.0, 1.5),
            stock_load: between(0.6, 0.9),
            cold_s: between(0.0, 8.0),
            cold_factor: between(1.0, 2.5),
            pauses: (between(0.0, 1.0) < 0.7).then_some(pauses),
        }
    }

    /// Of a pass that gives the GPU `gpu_s` of work at its top clock, and elsewhere follows `curve`.
    pub fn pass_costs(&self, curve: &CostTable, gpu_s: f64, typical_s: f64) -> CostTable {
        let scale = gpu_s / curve.cost(curve.top).time_s;
        let cpu_s = self.cpu_share * typical_s;
        let top_hz = curve.top.gpu_hz.unwrap();
        let busy_s = |setting| scale * curve.cost(setting).time_s;
        let cost = |setting: Setting| {
            let busy_w = curve.cost(setting).power().0;
            // A waiting GPU's clock still holds its voltage up.
            let height = setting.gpu_hz.unwrap_or(top_hz).mhz() / top_hz.mhz();
            let rise = Physics::COVERED.pinned_idle_rise * height * height;
            let waiting_w = (self.physics.idle_w * (1.0 + rise)).min(busy_w);
            let time_s = busy_s(setting).max(cpu_s);
            let energy_j = busy_w * busy_s(setting) + waiting_w * (time_s - busy_s(setting));
            Cost { time_s, energy_j: Joules(energy_j) }
        };
        let mut pins = curve.clocks(Knob::Gpu).into_iter().map(|clock| Setting::gpu(Some(clock)));
        let enough = pins.find(|pin| busy_s(*pin) <= self.stock_load * cpu_s);
        let stock = Setting::default();
        let of = |setting| cost(if setting == stock { enough.unwrap_or(stock) } else { setting });
        CostTable::new(curve.settings().map(|setting| (setting, of(setting))).collect())
    }
}

fn least_power_w(curve: &Curve) -> f64 {
    let costs = CostTable::of(curve);
    costs.settings().map(|setting| costs.cost(setting).power().0).fold(f64::MAX, f64::min)
}

/// A slow drift with a dip now and then, for tests that have no measured series.
pub fn made_up_wander(seed: u64) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed ^ 0xd1f7);
    let mut drift = 0.0;
    let next = |_| {
        drift = 0.95 * drift + 0.006 * gaussian(&mut random);
        1.0 + drift - if random.f64() < 0.02 { 0.08 } else { 0.0 }
    };
    (0..500).map(next).collect()
}
