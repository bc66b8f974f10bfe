//! What is expected of each arm before it is measured: a Gaussian process over the logarithms of
//! the clocks. It is a smooth curve and a small step of its own at each setting, because one clock
//! can drag another along.

use super::Response;
use super::regression::Noise;
use super::tuning::{AxisPrior, TUNING};
use crate::types::{Arm, Capabilities, Class, Hertz, Knob, Setting, WorkKind};

#[derive(Clone, Copy, Debug)]
pub struct Prior {
    pub top: Setting,
    /// Where energy is expected to be least, as the logarithm of the top clock over that clock.
    pub hint: f64,
    /// The sensor's lag, as the board states it.
    pub lag_s: f64,
    /// What the board draws while a server waits.
    pub idle_w: f64,
    /// A server's work comes and goes, so it is noisier, and the stock governor may be at any clock.
    pub class: Class,
    /// The clients wait for each answer. The requests' spacing is then an effect of their time, and
    /// must not be taken for its cause.
    pub is_closed_loop: bool,
    /// The clock that the stock governor has been seen to work at.
    pub stock_hz: Option<Hertz>,
}

/// An arm, and how far under its top each of its clocks lies, as a logarithm.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub arm: Arm,
    pub depths: [f64; 3],
    pub is_unlike_others: bool,
}

impl Prior {
    pub fn new(capabilities: &Capabilities, hint_hz: Hertz) -> Self {
        Self {
            top: capabilities.top(&Knob::ALL),
            hint: libm::log(capabilities.cap.mhz() / hint_hz.mhz()),
            lag_s: capabilities.sensor_lag.seconds(),
            idle_w: 0.0,
            class: Class::PASS,
            is_closed_loop: false,
            stock_hz: None,
        }
    }

    pub(super) fn noise(&self, response: Response) -> Noise {
        let usual = response.prior().noise;
        let factor = match self.class.kind {
            WorkKind::Decode => TUNING.decode_scatter_factor,
            WorkKind::Request | WorkKind::Prefill => TUNING.request_scatter_factor,
            _ => 1.0,
        };
        Noise { scatter: factor * usual.scatter, ..usual }
    }

    /// Under load, a clock that is left to the stock governor is near its top, unless it was seen not
    /// to be.
    pub fn place(&self, arm: Arm) -> Place {
        let setting = arm.setting().with(Knob::Gpu, arm.setting().gpu_hz.or(self.stock_hz));
        let depth = |knob| match (setting.get(knob), self.top.get(knob)) {
            (Some(clock), Some(top)) => libm::log(top.mhz() / clock.mhz()),
            _ => 0.0,
        };
        let is_unlike_others = match arm {
            Arm::STOCK => self.class.is_served() || self.class.is_shared,
            Arm::Whole(_) => false,
            Arm::Phase(..) | Arm::Schedule(_) | Arm::HurriedStock => true,
        };
        Place { arm, depths: Knob::ALL.map(depth), is_unlike_others }
    }

    pub fn mean(&self, response: Response, place: &Place) -> f64 {
        let [gpu, cpu, mem] = place.depths;
        let stretched = |share: f64, depth: f64| share * (libm::exp(depth) - 1.0);
        let others = stretched(TUNING.other_bound_share, cpu.max(mem));
        let time = libm::log(1.0 + stretched(TUNING.gpu_bound_share, gpu) + others);
        let other_u = |depth: f64| TUNING.other_curvature * (depth - TUNING.other_hint).powi(2);
        let energy = TUNING.gpu_curvature * (gpu - self.hint).powi(2) + other_u(cpu) + other_u(mem);
        match response {
            Response::Time => time,
            Response::Power => energy - time,
        }
    }
}

impl AxisPrior {
    fn covariance(&self, a: f64, b: f64) -> f64 {
        let product = a * b;
        self.slope.powi(2) * product
            + (self.curvature * product).powi(2)
            + waves(self.waves, self.wavelength, (a - b).powi(2))
    }
}

fn waves(height: f64, length: f64, squared_distance: f64) -> f64 {
    let closeness = -squared_distance / (2.0 * length * length);
    height * height * if closeness == 0.0 { 1.0 } else { libm::exp(closeness) }
}

pub fn covariance(response: Response, a: &Place, b: &Place) -> f64 {
    let prior = response.prior();
    let mut sum = prior.gpu.covariance(a.depths[0], b.depths[0]);
    let mut squared_distance = (a.depths[0] - b.depths[0]).powi(2);
    for axis in 1..3 {
        sum += prior.other.covariance(a.depths[axis], b.depths[axis]);
        squared_distance += (a.depths[axis] - b.depths[axis]).powi(2);
    }
    // How the clocks depend on each other; nothing, while the GPU's alone is lowered.
    let reach = |place: &Place| (place.depths[1] + place.depths[2]).min(1.0).sqrt();
    sum += reach(a) * reach(b) * waves(prior.together, prior.other.wavelength, squared_distance);
    if a.arm == b.arm {
        let own = match a.arm {
            Arm::STOCK if a.is_unlike_others => TUNING.served_stock_step,
            _ if a.is_unlike_others => TUNING.mixed_step,
            Arm::STOCK => prior.stock_step,
            _ => prior.own_step,
        };
        sum += own * own;
    }
    sum
}
