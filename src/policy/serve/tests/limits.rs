//! Servers that the budget or the top clock holds back.

use std::time::Duration;

use super::rig::{Driver, Rig, arrivals};
use super::{DRIVERS, curve, falling};
use crate::policy::{Notice, Options};
use crate::testing::mhz;
use crate::units::Watts;

const BUDGET_W: f64 = 16.0;

/// Even a GPU that is never idle fits the budget at 612 MHz.
fn under_budget(driver: Driver, seed: u64) -> Rig {
    let mut rig = Rig::new(&curve(|speed| 4.0 + 36.0 * speed.powf(2.5)), driver, seed);
    let defaults = Options { power_budget_w: Some(Watts(BUDGET_W)), ..Options::default() };
    rig.replay.engine.set_defaults(Duration::ZERO, defaults);
    rig
}

fn summary(mut rig: Rig) -> String {
    rig.close();
    let served = rig.notices.iter().find_map(|notice| match notice {
        Notice::Served(served) => Some(served),
        _ => None,
    });
    served.filter(|served| served.is_missed()).unwrap().to_string()
}

#[test]
fn a_budget_settles_near_the_clock_that_is_always_safe() {
    for (seed, driver) in (1..=3).flat_map(|seed| DRIVERS.map(|driver| (seed, driver))) {
        let (arrivals, mut rig) = (arrivals(seed, 130.0, |_| 0.35), under_budget(driver, seed));
        rig.serve(&arrivals, 10.0);
        let (switches, mut clocks) = (rig.switches, Vec::new());
        for tenth in 101..=1300 {
            rig.serve(&arrivals, f64::from(tenth) / 10.0);
            clocks.extend(rig.pinned());
        }
        let switches = rig.switches - switches;
        rig.close();
        let record = rig.notices.iter().find_map(|notice| match notice {
            Notice::Budget(record) => Some(record),
            _ => None,
        });
        assert!(switches <= 20, "{switches}");
        assert!(clocks.iter().all(|clock| *clock >= mhz(510)), "{clocks:?}");
        assert!(record.is_some_and(|record| record.over_s < 0.01 * record.watched_s), "{record:?}");
    }
}

#[test]
fn a_missed_target_is_summed_up_with_its_cause() {
    let arrivals = arrivals(5, 60.0, |_| 0.6);
    let mut rig = under_budget(Driver::Latencies, 5);
    rig.serve(&arrivals, 60.0);
    let said = summary(rig);
    assert!(said.contains("the power budget held the clock down; raise the budget"), "{said}");

    let mut rig = Rig::new(&falling(), Driver::Latencies, 5);
    rig.serve(&Vec::from_iter(arrivals.iter().map(|(at_s, size)| (*at_s, 2.0 * size))), 60.0);
    let said = summary(rig);
    assert!(said.contains("even the top clock was too slow; raise the target"), "{said}");
}
