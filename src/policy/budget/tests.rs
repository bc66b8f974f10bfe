//! The governor under a budget, with a lagging but noiseless sensor.

use std::time::Duration;

use crate::policy::{Disturbance, Governor, Input, LeaseId, LeaseSpec, Notice, Options, Sample};
use crate::testing::{mhz, orin_capabilities};
use crate::units::{Hertz, Setting, Watts};

const LEASE: LeaseId = LeaseId(1);

struct Rig {
    governor: Governor,
    now: Duration,
    sensed_w: f64,
    marks: Vec<Disturbance>,
    notices: Vec<Notice>,
}

impl Rig {
    /// Under a budget of 25 W.
    fn holding(clock: Option<Hertz>) -> Self {
        let defaults = Options { power_budget_w: Some(Watts(25.0)), ..Options::default() };
        let (mut governor, now) = (Governor::new(defaults), Duration::ZERO);
        governor.handle(now, Input::Gained(orin_capabilities()));
        governor.handle(now, Input::Open(LEASE, LeaseSpec::Hold(Setting::gpu(clock))));
        governor.advance(now);
        Self { governor, now, sensed_w: 5.0, marks: Vec::new(), notices: Vec::new() }
    }

    /// Gives the clocks that were run at, in MHz and without repeats.
    fn run(&mut self, time_s: u64, power_w: impl Fn(f64) -> Option<f64>) -> Vec<f64> {
        let (until, mut clocks) = (self.now + Duration::from_secs(time_s), Vec::new());
        while self.now < until {
            let clock = self.governor.setting().gpu_hz.unwrap_or(orin_capabilities().cap).mhz();
            let (period, power_w) = (self.governor.sample_period(), power_w(clock));
            let taken = 1.0 - (-period.as_secs_f64() / 0.43).exp();
            self.sensed_w += taken * (power_w.unwrap_or(self.sensed_w) - self.sensed_w);
            self.now += period;
            let rail_w = vec![power_w.map(|_| Watts(self.sensed_w))];
            let sample =
                Sample { rail_w, marks: std::mem::take(&mut self.marks), ..Sample::default() };
            self.governor.handle(self.now, Input::Sample(sample));
            self.notices.extend(self.governor.advance(self.now).into_iter().map(|(_, said)| said));
            clocks.push(clock);
        }
        clocks.dedup();
        clocks
    }

    fn was_marked(mut self) -> bool {
        self.governor.handle(self.now, Input::Close(LEASE));
        let Some((_, Notice::Closed(measurement))) = self.governor.advance(self.now).pop() else {
            panic!()
        };
        measurement.marks.contains(&Disturbance::Budget)
    }
}

/// 23.9 W at 918 MHz, and 26.1 W at 1020 MHz.
fn heavy(mhz: f64) -> Option<f64> {
    Some(4.0 + mhz * 0.0217)
}

fn light(_: f64) -> Option<f64> {
    Some(10.0)
}

#[test]
fn it_settles_at_the_fastest_clock_that_fits_and_frees_the_stock_governor_when_it_can() {
    let mut rig = Rig::holding(None);
    rig.run(5, heavy);
    assert_eq!(rig.run(60, heavy), [918.0]);
    rig.run(2, light);
    assert_eq!(rig.governor.setting(), Setting::default());
}

#[test]
fn a_clock_that_costs_more_than_foretold_is_learnt_and_seldom_tried_again() {
    let cliff = |mhz| Some(if mhz > 900.0 { 26.0 } else { 12.0 + mhz * 0.01 });
    let mut rig = Rig::holding(None);
    rig.run(30, cliff);
    let clocks = rig.run(120, cliff);
    assert!(clocks.iter().filter(|mhz| **mhz > 900.0).count() <= 4, "{clocks:?}");
    assert_eq!(clocks.last(), Some(&816.0));
}

#[test]
fn a_wish_that_would_break_the_budget_is_lowered_ahead_of_time() {
    let mut rig = Rig::holding(Some(mhz(612)));
    assert_eq!(rig.run(5, heavy), [612.0]);
    let wish = LeaseSpec::Hold(Setting::gpu(Some(mhz(1224))));
    rig.governor.handle(rig.now, Input::Open(LEASE, wish));
    rig.governor.advance(rig.now);
    assert_eq!(rig.run(10, heavy).into_iter().reduce(f64::max), Some(918.0));
}

#[test]
fn only_a_measurement_whose_clock_was_lowered_is_marked() {
    for (clock, marked) in [(816, false), (1020, true)] {
        let mut rig = Rig::holding(Some(mhz(clock)));
        rig.run(5, heavy);
        assert_eq!(rig.was_marked(), marked, "{clock}");
    }
}

#[test]
fn over_current_bars_a_clock_for_longer_each_time() {
    let mut rig = Rig::holding(Some(mhz(816)));
    for barred_s in [10, 20, 40] {
        rig.marks.push(Disturbance::Overcurrent);
        assert_eq!(rig.run(barred_s, light), [816.0, 714.0]);
        assert_eq!(rig.run(1, light), [714.0, 816.0]);
    }
}

#[test]
fn a_sensor_that_fails_or_reads_nothing_gets_the_lowest_clock_and_one_warning() {
    let mut rig = Rig::holding(Some(mhz(816)));
    rig.run(2, light);
    assert_eq!(rig.run(1, |_| None), [816.0]);
    assert_eq!(rig.run(9, |_| None), [816.0, 306.0]);
    assert_eq!(rig.run(5, light).last(), Some(&816.0));
    rig.sensed_w = 0.0;
    assert_eq!(rig.run(3, |_| Some(0.0)).last(), Some(&306.0));
    assert_eq!(rig.notices.iter().filter(|said| matches!(said, Notice::Warning(_))).count(), 1);
}
