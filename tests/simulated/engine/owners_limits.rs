//! The owner's and the power mode's limits hold, on a hot board too.

use super::rig::{Rig, free, range};
use super::*;
use crate::rigs::TOP;

#[test]
fn a_max_that_heat_cannot_explain_is_the_owners() {
    let mut rig = Rig::new();
    rig.overwrite(range(306, 510));
    rig.heat(Some(mhz(1224)));
    rig.ask(fixed(mhz(714)));
    assert_eq!(rig.limits(), range(510, 510));
    rig.ask(Request::Close);
    assert_eq!(rig.limits(), range(306, 510));
}

#[test]
fn a_max_that_the_owner_lowers_during_a_hot_job_stays() {
    let mut rig = Rig::new();
    rig.ask(fixed(mhz(918)));
    rig.heat(Some(mhz(816)));
    rig.run(2.0, 0.9);
    rig.overwrite(Limits { max: mhz(510), ..rig.limits() });
    rig.run(6.0, 0.9);
    rig.ask(Request::Close);
    assert_eq!(rig.limits(), range(306, 510));
}

#[test]
fn a_pin_that_was_found_comes_back_whole_under_heat_after_half_a_write() {
    let mut rig = Rig::new();
    rig.overwrite(range(918, 918));
    rig.engine.actuator.board.writes_left = Some(1);
    rig.ask(fixed(mhz(306)));
    assert_eq!(rig.limits(), range(306, 918));
    rig.heat(Some(mhz(510)));
    rig.engine.actuator.board.writes_left = None;
    rig.ask(Request::Close);
    rig.run(2.0, 0.9);
    assert_eq!(rig.limits(), range(918, 918));
}

#[test]
fn a_min_that_the_owner_raises_above_the_max_that_was_found_stays_under_heat() {
    let mut rig = Rig::new();
    rig.overwrite(range(306, 714));
    rig.ask(fixed(mhz(612)));
    rig.overwrite(range(918, 1224));
    rig.heat(Some(mhz(1020)));
    rig.run(2.0, 0.9);
    rig.ask(Request::Close);
    assert_eq!(rig.limits(), range(918, 1224));
}

#[test]
fn a_max_that_heat_hides_is_not_written_over_until_it_shows() {
    for owners in [range(306, 510), range(408, 816), free()] {
        for mut rig in [Rig::new(), Rig::keeping(60.0, false)] {
            rig.overwrite(owners);
            rig.heat(Some(mhz(510)));
            rig.ask(fixed(mhz(714)));
            rig.run(10.0, 0.9);
            assert_eq!(rig.limits(), owners);
            assert!(rig.said("let the board cool"));
            rig.heat(None);
            rig.run(5.0, 0.9);
            assert_eq!(rig.limits(), Limits::pin(owners.max.min(mhz(714))));
            rig.ask(Request::Close);
            assert_eq!(rig.limits(), owners);
        }
    }
}

#[test]
fn a_budget_does_not_wait_for_heat_and_never_raises_what_it_hid() {
    let mut rig = Rig::keeping(25.0, false);
    rig.overwrite(range(306, 1122));
    rig.heat(Some(mhz(1122)));
    rig.ask(fixed(TOP));
    rig.run(3.0, 1.0);
    assert!(rig.run(10.0, 1.0) <= 25.0);
    rig.ask(Request::Close);
    assert_eq!(rig.limits(), range(306, 1122));
    assert!(rig.said("1122 MHz stays as max_freq"));
}

#[test]
fn neither_a_fixed_clock_nor_a_budget_goes_under_a_floor() {
    let floor = Limits { min: mhz(510), max: TOP };
    for (mode, found, words) in [
        (floor, floor, "below the floor of power mode MAXN"),
        (floor, Limits::pin(TOP), "below the floor of power mode MAXN"),
        (free(), floor, "below the min_freq that was found"),
    ] {
        for (mut rig, clock) in [(Rig::new(), mhz(306)), (Rig::keeping(5.0, false), TOP)] {
            rig.engine.actuator.board.board.device.controls[0].mode_limits = Some(mode);
            rig.overwrite(found);
            rig.ask(fixed(clock));
            rig.run(5.0, 1.0);
            assert_eq!(rig.limits(), range(510, 510));
            assert!(rig.said(if clock == TOP { "can't be met" } else { words }));
            rig.ask(Request::Close);
            assert_eq!(rig.limits(), found);
        }
    }
}
