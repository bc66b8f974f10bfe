//! The power budget.

use std::time::Duration;

use jetgov::job::{JobRunner, Runtime};
use jetgov::sim::{Extent, Incident, IncidentKind, LEASE, Physics, SimJob, Simulator, Task};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::measure::Disturbance;
use jetgov_core::outcome::Warning;
use jetgov_core::types::{Cost, Hertz, Joules, Limit, Platform, Setting, Watts};
use jetgov_daemon::engine::Request;

use crate::rigs::budget::{
    ENOUGH, Feedback, Load, Rival, Scenario, TOLERATED, best_fixed, governed, mean, scores,
};
use crate::rigs::{TOP, close, costs, mhz, play, send, warnings};

/// A held clock under a budget of 25 W.
struct Rig {
    sim: Simulator,
}

impl Rig {
    /// With a sensor that lags, and has just enough noise to show that it is live.
    fn holding(clock: Option<Hertz>) -> Self {
        Self::on(Physics { sensor_noise_w: 0.05, sensor_step_w: 1e-6, ..Physics::ORIN }, clock)
    }

    fn on(physics: Physics, clock: Option<Hertz>) -> Self {
        let mut sim = Simulator::new(&Platform::default(), physics, load(light), 0);
        let defaults =
            Options { limits: Limit::PowerBudget(Watts(25.0)).into(), ..Options::default() };
        sim.engine.set_defaults(Duration::ZERO, defaults);
        send(&mut sim, LEASE, Request::Open(LeaseSpec::Hold(Setting::gpu(clock))));
        Self { sim }
    }

    /// Gives the clocks that were run at, in MHz and without repeats.
    fn run(&mut self, time_s: u32, power_w: fn(f64) -> f64) -> Vec<f64> {
        let mut clocks = self.clocks(time_s, power_w);
        clocks.dedup();
        clocks
    }

    /// Gives the clock of every 50 ms.
    fn clocks(&mut self, time_s: u32, power_w: fn(f64) -> f64) -> Vec<f64> {
        self.sim.start_job(load(power_w)).unwrap();
        Vec::from_iter((0..20 * time_s).map(|_| {
            let clock = self.sim.board().requests[0].effective().max;
            let until = self.sim.now() + Duration::from_millis(50);
            play(&mut self.sim, until, None);
            clock.mhz()
        }))
    }

    fn undergo(&mut self, for_s: f64, kind: IncidentKind) {
        let now_s = self.sim.now().as_secs_f64();
        self.sim.incidents.push(Incident { during_s: now_s..now_s + for_s, kind });
    }

    fn was_marked(mut self) -> bool {
        close(&mut self.sim).totals().unwrap().marks.contains(&Disturbance::Budget)
    }

    /// The highest true mean power of a second, and the mean clock in MHz.
    fn measure(&mut self, time_s: u32, power_w: fn(f64) -> f64) -> (f64, f64) {
        let clocks = self.clocks(time_s, power_w);
        let mean_w = |second: &[f64]| second.iter().map(|mhz| power_w(*mhz)).sum::<f64>() / 20.0;
        let peak_w = clocks.windows(20).map(mean_w).fold(0.0, f64::max);
        (peak_w, clocks.iter().sum::<f64>() / clocks.len() as f64)
    }
}

fn load(power_w: fn(f64) -> f64) -> SimJob {
    let costs = costs(|clock| Cost { time_s: 1.0, energy_j: Joules(power_w(clock.mhz())) });
    SimJob::of([Task { extent: Extent::Work(1e4), ..Task::new(costs) }])
}

/// 23.9 W at 918 MHz, and 26.1 W at 1020 MHz.
fn heavy(mhz: f64) -> f64 {
    4.0 + mhz * 0.0217
}

fn light(mhz: f64) -> f64 {
    6.0 + mhz * 0.004
}

#[test]
fn it_stays_just_under_the_budget_and_frees_the_stock_governor_when_it_can() {
    let mut rig = Rig::holding(None);
    rig.run(5, heavy);
    let (peak_w, mean_mhz) = rig.measure(60, heavy);
    assert!(peak_w <= 25.0 && mean_mhz > 890.0, "{peak_w} {mean_mhz}");
    assert!(rig.sim.board().cap().is_some());
    assert_eq!(rig.run(2, light).last(), Some(&TOP.mhz()));
}

#[test]
fn a_clock_that_costs_far_more_than_the_one_below_breaks_no_window() {
    let cliff = |mhz| if mhz > 900.0 { 26.0 } else { 12.0 + mhz * 0.01 };
    let mut rig = Rig::holding(None);
    rig.run(30, cliff);
    let (peak_w, mean_mhz) = rig.measure(120, cliff);
    assert!(peak_w <= 25.0 && mean_mhz > 816.0, "{peak_w} {mean_mhz}");
}

#[test]
fn a_wish_that_would_break_the_budget_is_lowered_ahead_of_time() {
    let mut rig = Rig::holding(Some(mhz(612)));
    assert_eq!(rig.run(5, heavy).last(), Some(&612.0));
    let wish = LeaseSpec::Hold(Setting::gpu(Some(mhz(1224))));
    send(&mut rig.sim, LEASE, Request::Open(wish));
    let (peak_w, _) = rig.measure(10, heavy);
    assert!(peak_w <= 25.0, "{peak_w}");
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
fn over_current_that_follows_the_clock_bars_it_for_longer_each_time() {
    let mut rig = Rig::holding(Some(mhz(816)));
    rig.undergo(999.0, IncidentKind::Overcurrent(mhz(816)..=TOP));
    assert_eq!(rig.run(5, light), [816.0, 408.0, 816.0, 714.0]);
    let retries = [(); 2].map(|()| rig.run(35, light).iter().filter(|mhz| **mhz == 816.0).count());
    assert_eq!(retries, [2, 1]);
}

#[test]
fn over_current_at_every_clock_costs_a_budget_only_a_short_dip() {
    let mut rig = Rig::holding(Some(mhz(816)));
    rig.undergo(999.0, IncidentKind::OvercurrentEverywhere { per_s: 1.0 });
    assert_eq!(rig.run(30, light), [816.0, 408.0, 816.0]);
    assert_eq!(rig.run(120, light), [816.0]);
}

#[test]
fn a_sensor_that_fails_or_reads_nothing_gets_the_lowest_clock_and_one_warning() {
    let mut rig = Rig::holding(Some(mhz(816)));
    rig.run(2, light);
    rig.undergo(10.0, IncidentKind::SensorFails);
    assert_eq!(rig.run(1, light), [816.0]);
    assert_eq!(rig.run(9, light), [816.0, 306.0]);
    assert_eq!(rig.run(5, light).last(), Some(&816.0));
    rig.undergo(3.0, IncidentKind::SensorFreezes { power: Watts(0.0), noise_w: 0.0 });
    assert_eq!(rig.run(3, light).last(), Some(&306.0));
    assert_eq!(warnings(&rig.sim).len(), 1);
}

#[test]
fn a_frozen_sensor_is_taken_for_unreadable_until_it_moves_again() {
    for (live_s, noise_w) in [(0, 0.0), (0, 0.2), (20, 0.0), (20, 0.2)] {
        let mut rig = Rig::holding(None);
        rig.run(live_s, heavy);
        rig.undergo(34.0, IncidentKind::SensorFreezes { power: Watts(9.0), noise_w });
        rig.sim.rest(Duration::from_secs(if live_s == 0 { 4 } else { 0 })).unwrap();
        rig.run(if noise_w == 0.0 { 4 } else { 12 }, heavy);
        assert_eq!(rig.run(17, heavy), [306.0], "{live_s} {noise_w}");
        let warnings = warnings(&rig.sim);
        assert!(matches!(warnings[..], [Warning::BudgetBlind { is_frozen: true, .. }]));
        assert!(rig.run(30, heavy).last() >= Some(&816.0));
        let record = close(&mut rig.sim);
        assert!(record.limits[0].unwatched_s > 27.0, "{live_s} {noise_w}");
        assert_eq!(record.totals().unwrap().energy_j, None);
    }
}

#[test]
fn a_frozen_sensor_is_not_believed_for_a_job_that_is_short_or_pauses() {
    for (bursts, busy_s) in [(1, 2), (8, 1)] {
        let mut rig = Rig::holding(None);
        rig.undergo(60.0, IncidentKind::SensorFreezes { power: Watts(9.0), noise_w: 0.0 });
        for _ in 0..bursts {
            rig.sim.rest(Duration::from_millis(1500)).unwrap();
            rig.run(busy_s, heavy);
        }
        assert_eq!(warnings(&rig.sim).len(), usize::from(bursts > 1));
        assert!(close(&mut rig.sim).limits.remove(0).unwatched_s > 2.0, "{bursts}");
    }
}

#[test]
fn a_live_sensor_that_stands_still_costs_a_few_short_dips() {
    let mut rig = Rig::on(Physics { sensor_noise_w: 0.0, ..Physics::ORIN }, Some(mhz(816)));
    let dips = rig.run(600, heavy).iter().filter(|mhz| **mhz == 408.0).count();
    assert!((1..=8).contains(&dips) && warnings(&rig.sim).is_empty(), "{dips}");
    let record = close(&mut rig.sim).limits.remove(0);
    assert!(record.limited_s < 10.0 && record.unwatched_s == 0.0, "{record:?}");
}

#[test]
fn a_few_seeds_meet_the_target_that_the_plain_ways_miss() {
    let means = |scenario, contender: Rival| {
        let scores = scores(scenario, contender, 0..6, 90.0);
        (mean(&scores, |score| score.over), mean(&scores, |score| score.work))
    };
    for scenario in [Scenario::Bursty, Scenario::Pausing] {
        let (over, work) = means(scenario, &governed);
        assert!(over <= TOLERATED && work >= ENOUGH - 0.01, "{scenario:?}: {over} {work}");
    }
    let feedback = |load: &Load, clocks: &[Hertz]| Feedback::TUNED.steps(load, clocks);
    assert!(means(Scenario::Pausing, &feedback).0 > TOLERATED);
    assert!(means(Scenario::Bursty, &best_fixed).1 < ENOUGH);
}

#[test]
fn a_sensor_without_lag_costs_throughput_but_breaks_no_budget() {
    let without_lag = |load: &Load, clocks: &[Hertz]| {
        governed(&Load { sensor_lag_s: 0.0004, ..load.clone() }, clocks)
    };
    for score in scores(Scenario::Steady, &without_lag, 0..4, 60.0) {
        assert!(score.over <= TOLERATED && score.work > 0.7, "{score:?}");
    }
}

#[test]
fn a_card_whose_sensor_is_quick_gets_the_work_of_one_that_lags() {
    let on_a_card = |load: &Load, clocks: &[Hertz]| {
        governed(&Load { sensor_lag_s: 0.05, states_lag: true, ..load.clone() }, clocks)
    };
    for score in scores(Scenario::Steady, &on_a_card, 0..4, 60.0) {
        assert!(score.over <= TOLERATED && score.work > 0.95, "{score:?}");
    }
}
