//! What a policy asks of a tuner: a goal, and a bound on time.

use crate::types::{Knob, Objective, Setting, Watts};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Terms {
    pub objective: Objective,
    pub base_w: Watts,
    pub bound: Option<Bound>,
    /// No clock is used under these, and the stock governor only if that is allowed.
    pub floor: Setting,
    pub allows_stock: bool,
    /// Other settings may be tried just now.
    pub may_probe: bool,
    /// No trial lasts longer, so that the policy can soon renew the terms.
    pub longest_trial_s: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    /// The top setting, or the stock governor.
    pub reference: Setting,
    /// The most that time may be, as a multiple of the reference's.
    pub limit: f64,
    /// The time that a probe may lose beyond the limit. Without it, the limit holds for all the
    /// class's work together, so a fast setting earns the time that a slow one spends.
    pub slack_s: Option<f64>,
    /// The stock governor may be used whatever its mean time. It speeds up under load, so that mean
    /// says little of a server's slowest requests.
    pub accepts_stock: bool,
    /// Late requests are being hurried under the stock governor too, so it costs what that does.
    pub hurries_stock: bool,
}

impl Terms {
    pub const FREE: Self = Self {
        objective: Objective::Energy,
        base_w: Watts(0.0),
        bound: None,
        floor: Setting::STOCK,
        allows_stock: true,
        may_probe: true,
        longest_trial_s: f64::INFINITY,
    };

    pub fn allows(&self, setting: Setting) -> bool {
        let is_above = |knob| setting.get(knob).is_none_or(|it| Some(it) >= self.floor.get(knob));
        if setting == Setting::STOCK {
            self.allows_stock
        } else {
            Knob::ALL.into_iter().all(is_above)
        }
    }
}

impl Bound {
    /// A bound on the mean time of all the work.
    pub fn on_average(reference: Setting, limit: f64) -> Self {
        Self {
            reference,
            limit,
            slack_s: None,
            accepts_stock: reference == Setting::STOCK,
            hurries_stock: false,
        }
    }
}
