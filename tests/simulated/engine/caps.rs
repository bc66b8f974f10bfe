//! Where jetgov holds only a cap, and what becomes of limits that others save or overwrite.

use jetgov_core::outcome::{Note, Warning};
use jetgov_core::types::{BoardLimits, Limit};

use super::rig::{Rig, free, range};
use super::*;
use crate::rigs::TOP;

#[test]
fn an_idle_gpu_keeps_only_the_cap_until_a_report_or_the_load_shows_work() {
    let mut rig = Rig::new();
    rig.ask(fixed(mhz(714)));
    rig.run(5.0, 0.9);
    rig.run(1.5, 0.0);
    assert_eq!(rig.limits(), range(714, 714));
    rig.run(1.2, 0.0);
    assert_eq!(rig.limits(), range(306, 714));
    rig.run(0.6, 0.9);
    assert_eq!(rig.limits(), range(714, 714));
    rig.run(3.0, 0.0);
    rig.ask(Request::Job(JobEvent::Step { tokens: None }));
    assert_eq!(rig.limits(), range(714, 714));
    rig.run(3.0, 0.0);
    rig.ask(Request::Close);
    assert_eq!(rig.limits(), free());
}

#[test]
fn a_job_that_keeps_its_slow_pace_keeps_its_pin_whatever_the_load_reads() {
    let mut rig = Rig::new();
    rig.ask(fixed(mhz(714)));
    for step in 0..5 {
        rig.ask(Request::Job(JobEvent::Step { tokens: None }));
        rig.run(4.0, 0.0);
        assert!(step < 2 || rig.limits() == range(714, 714), "{step}");
    }
}

#[test]
fn a_standing_budget_is_cheap_while_idle_and_catches_work_that_has_no_lease() {
    for idle_s in [10.0, 10.07, 10.14, 10.21, 900.0, 900.12] {
        let mut rig = Rig::keeping(25.0, true);
        rig.run(idle_s, 0.0);
        assert_eq!(rig.limits(), free());
        assert!(f64::from(rig.wakes) < 40.0 + 4.3 * idle_s, "{}", rig.wakes);
        let peak_w = rig.run(10.0, 1.0);
        // The sensors are read seldom while the board idles, so the first second can be a little over.
        assert!(peak_w <= 26.5 && rig.run(10.0, 1.0) <= 25.0, "{idle_s}: {peak_w}");
        assert!(rig.is_near(816) && rig.limits().min == mhz(306) && rig.engine.jobs() == 0);
        rig.engine.set_standing_limits(rig.now, BoardLimits::default());
        rig.tick();
        assert_eq!((rig.limits(), rig.engine.next_wake()), (free(), None));
    }
}

#[test]
fn a_budget_outlasts_another_programs_write_and_restores_their_limits() {
    for (is_always, theirs) in [(true, Limits::pin(TOP)), (false, range(510, 1122))] {
        let mut rig = Rig::keeping(25.0, is_always);
        if !is_always {
            rig.ask(fixed(TOP));
        }
        rig.run(5.0, 1.0);
        rig.overwrite(theirs);
        rig.run(3.0, 1.0);
        assert!(rig.run(10.0, 1.0) <= 25.0);
        assert!(rig.is_near(816) && rig.limits().is_pin(), "{}", rig.limits());
        assert!(
            rig.notices.contains(&Notice::Note(Note::LimitGoesOn(Limit::PowerBudget(Watts(25.0)))))
        );
        rig.engine.set_standing_limits(rig.now, BoardLimits::default());
        rig.ask(Request::Close);
        assert_eq!(rig.limits(), theirs);
    }
}

#[test]
fn a_job_that_comes_after_a_foreign_write_is_governed_under_the_standing_budget() {
    let mut rig = Rig::keeping(25.0, true);
    rig.overwrite(range(306, 1122));
    rig.run(6.0, 1.0);
    rig.ask(fixed(mhz(612)));
    assert_eq!(rig.limits(), range(612, 612));
}

#[test]
fn an_earlier_pin_that_a_job_writes_back_is_taken_off_again() {
    for (has_given_way, wait_s) in [(false, 0.0), (false, 2.0), (true, 0.0), (true, 2.0)] {
        let mut rig = Rig::new();
        rig.ask(fixed(mhz(714)));
        let saved = rig.limits();
        rig.ask(fixed(mhz(510)));
        if has_given_way {
            rig.overwrite(Limits::pin(TOP));
            rig.run(2.0, 0.9);
        }
        rig.overwrite(saved);
        rig.run(wait_s, 0.9);
        rig.ask(Request::Close);
        rig.run(1.0, 0.0);
        assert_eq!(rig.limits(), free(), "{has_given_way} {wait_s}");
        let told = Notice::Warning(Warning::WrittenBack("gpu".into()));
        assert!(rig.notices.contains(&told) || wait_s == 0.0);

        // With no job, the same limits are the owner's.
        rig.overwrite(saved);
        rig.ask(fixed(mhz(510)));
        rig.ask(Request::Close);
        assert_eq!(rig.limits(), saved);
    }
}

#[test]
fn limits_saved_under_a_budget_and_written_back_after_a_foreign_pin_are_taken_off_too() {
    let stock = Request::Open(LeaseSpec::govern(Options::default()));
    for request in [fixed(mhz(1122)), stock] {
        let mut rig = Rig::keeping(25.0, false);
        rig.ask(request);
        rig.run(5.0, 1.0);
        let saved = rig.limits();
        for theirs in [Limits::pin(TOP), saved] {
            rig.overwrite(theirs);
            rig.run(4.0, 1.0);
            assert!(rig.is_near(816), "{}", rig.limits());
        }
        rig.ask(Request::Close);
        assert_eq!(rig.limits(), free(), "{saved}");
    }
}

#[test]
fn an_owners_cap_stays_though_the_budget_once_had_the_same() {
    let mut rig = Rig::keeping(25.0, false);
    rig.ask(Request::Open(LeaseSpec::govern(Options::default())));
    rig.run(5.0, 1.0);
    let theirs = rig.limits();
    rig.run(3.0, 0.1);
    rig.overwrite(theirs);
    rig.run(2.0, 0.1);
    rig.ask(Request::Close);
    assert!(rig.is_near(816) && rig.limits() == theirs);
}

#[test]
fn the_time_that_jetgov_was_held_up_for_is_not_counted_as_watched() {
    let mut rig = Rig::keeping(25.0, false);
    rig.ask(fixed(TOP));
    rig.run(3.0, 0.1);
    rig.now += at(5.0);
    rig.run(3.0, 0.1);
    rig.ask(Request::Close);
    let unwatched =
        |notice: &Notice| matches!(notice, Notice::Closed(it) if it.limits[0].unwatched_s > 5.0);
    assert!(rig.notices.iter().any(unwatched), "{:?}", rig.notices);
}
