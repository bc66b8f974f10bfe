//! A base power, a knee point in time, and what daily use teaches.

use jetgov_core::governor::Options;
use jetgov_core::types::{BasePower, Gain, Watts};

use super::{claim_of, made_up, u_around, within};
use crate::rigs::training::{EVEN, Training, accumulate};

#[test]
fn a_base_power_moves_the_clock_up_and_is_in_the_claim() {
    let (curve, base) = (u_around(0.4), Watts(15.0));
    let job = Training::new(&curve, EVEN, 600.0, 1);
    let (plain, _) = job.run(Options::default());
    let (record, truth) =
        job.run(Options { base_power: Some(BasePower(base)), ..Options::default() });

    let chosen = record.choice.as_ref().unwrap().setting;
    assert!(chosen.gpu_hz > plain.choice.unwrap().setting.gpu_hz);
    let energy_j = |setting| truth.at(setting).with_base(base).energy_j.0;
    let least_j = curve.gpu_settings().map(|(it, _)| energy_j(it)).fold(f64::MAX, f64::min);
    assert!(energy_j(chosen) < 1.005 * least_j);

    let [spent, stock] = [truth.spent(), truth.stock()].map(|cost| cost.with_base(base).energy_j);
    let (claim, true_pct) =
        (claim_of(&record).unwrap(), Gain::of_ratios(spent / stock, None).saving_pct);
    assert!(
        (claim.saving_pct - true_pct).abs() <= 1.5 * claim.saving_margin_pct,
        "{claim:?} {true_pct}"
    );
    assert!((record.totals().unwrap().whole_energy().unwrap() / spent - 1.0).abs() < 0.01);
}

#[test]
fn the_bound_that_a_flat_bottom_offers_buys_the_time_that_it_promised() {
    let flat = made_up(|share| (1.0 + 0.05 * (share / 0.3).ln().powi(2), 0.2 + 0.8 / share));
    let job = Training::new(&flat, EVEN, 600.0, 2);
    let (record, cheapest) = job.run(Options::default());
    let knee_point = record.summary.unwrap().knee_point.unwrap();
    let (record, faster) = job.run(within(knee_point.max_slowdown_pct));
    let gain = faster.against(cheapest.spent());
    assert!(gain.saving_pct > -3.5 && gain.slowdown_pct < Some(-10.0), "{gain:?} {knee_point:?}");
    assert_eq!(record.summary.unwrap().knee_point, None);

    let steep = made_up(|share| (0.5 + share, 0.2 + 0.8 / share));
    let (record, _) = Training::new(&steep, EVEN, 300.0, 2).run(Options::default());
    assert_eq!(record.summary.unwrap().knee_point, None);
}

#[test]
fn a_boards_first_clock_gets_better_as_its_jobs_accumulate() {
    // The larger the model, the higher its best clock.
    let curves = [3, 0, 5, 1, 4, 2, 0, 5, 1, 4, 3, 2].map(|size| {
        let mut curve = u_around(if size < 3 { 0.33 } else { 0.75 });
        curve.features.params = Some(10_000_000 << size);
        curve.labels.model = Some(format!("model {size}"));
        curve
    });
    let jobs =
        Vec::from_iter((0..).zip(&curves).map(|(seed, it)| Training::new(it, EVEN, 90.0, seed)));
    let after = accumulate(&jobs);
    assert!(after[0].tree > 10.0 && after[7].tree < 1.5, "{after:?}");
    assert!(after[7].one_clock > 5.0 && after[7].stock > 5.0, "{after:?}");
}
