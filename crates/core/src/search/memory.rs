//! What one run of a job leaves for the next, and whether it still fits.

use super::tuning::TUNING;
use crate::fit::{Normal, Observations};
use crate::outcome::Remembered;
use crate::types::{Arm, Setting};

/// Every known setting against `incumbent`.
pub fn curve(incumbent: Setting, observations: &Observations) -> Vec<Remembered> {
    let Some(fit) = observations.guided_fit() else { return Vec::new() };
    let point = |arm: Arm| {
        let contrast = fit.compare(arm, Arm::Whole(incumbent), &observations.usual);
        Remembered {
            setting: arm.setting(),
            time: libm::exp(contrast.time.mean) as f32,
            energy: libm::exp(contrast.energy().mean) as f32,
            std_dev: contrast.energy().std_dev as f32,
        }
    };
    fit.arms()
        .filter(|arm| matches!(arm, Arm::Whole(_)))
        .map(point)
        .filter(Remembered::is_plausible)
        .collect()
}

/// Whether this run has measured some setting far from where memory puts it.
pub fn is_recalled_curve_wrong(incumbent: Setting, observations: &Observations) -> bool {
    let is_measured =
        |point: &&Remembered| observations.measured_at_s(Arm::Whole(point.setting)).is_some();
    let checked = observations.memory.iter().filter(is_measured);
    let (Some(fit), Some(base)) =
        (observations.fit(), checked.clone().max_by_key(|point| point.setting == incumbent))
    else {
        return false;
    };
    checked.into_iter().any(|point| {
        let arms = [point, base].map(|it| Arm::Whole(it.setting));
        let found = fit.compare(arms[0], arms[1], &observations.usual);
        let std_dev = f64::from(point.std_dev.max(base.std_dev));
        let is_off = |found: Normal, own: f32, other: f32| {
            let tolerance = TUNING.memory_std_devs * libm::hypot(std_dev, found.std_dev);
            (found.mean - libm::log((own / other).into())).abs() > tolerance
        };
        is_off(found.energy(), point.energy, base.energy)
            || is_off(found.time, point.time, base.time)
    })
}
