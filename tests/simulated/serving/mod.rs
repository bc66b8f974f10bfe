//! The serving policy in the engine, in virtual time, on made-up curves.

mod clients;
mod learning;
mod limits;
mod models;
mod periods;
mod tokens;
mod unseen;

use std::rc::Rc;

use jetgov::dataset::{Curve, Point};
use jetgov::sim::{CostTable, Simulator};
use jetgov_core::types::{Cost, Hertz, Joules, Setting};
use jetgov_daemon::words::Describe;

use crate::rigs::serving::{Driver, Scenario, arrivals};
use crate::rigs::{TOP, costs, mhz, shipped_curve, warnings};

const DRIVERS: [Driver; 2] = [Driver::Latencies, Driver::Announced];

/// Half of a request stretches as the clock falls, and `busy_w` is its power by speed.
fn curve(busy_w: impl Fn(f64) -> f64) -> Curve {
    let mut curve = shipped_curve("bert-base/sst2");
    for (clock, point) in &mut curve.points {
        let speed = clock.mhz() / 1300.5;
        let time_s = 0.5 + 0.5 / speed;
        *point = Point::new(Joules(busy_w(speed) * time_s), Some(time_s));
    }
    curve
}

/// The lower the clock, the less energy a request takes.
fn falling() -> Curve {
    curve(|speed| 3.0 + 20.0 * speed * speed)
}

/// Of a request that only computes.
fn computing(top_s: f64) -> Rc<CostTable> {
    costs(|clock| {
        let speed = clock.mhz() / TOP.mhz();
        let time_s = top_s / speed;
        Cost { time_s, energy_j: Joules((2.0 + 30.0 * speed.powi(3)) * time_s) }
    })
}

/// The median over the last `count` requests, and so not that of a probe.
fn usual_clock(sim: &Simulator, count: usize) -> Hertz {
    let last = sim.finished.iter().rev().take(count);
    let mut clocks = Vec::from_iter(last.map(|it| it.setting.gpu_hz.unwrap_or(TOP)));
    clocks.sort();
    clocks[count / 2]
}

#[test]
fn a_steady_load_is_held_for_about_the_energy_of_the_best_fixed_clock() {
    let (curve, arrivals) = (falling(), arrivals(1, 3600.0, |_| 0.35));
    let run = |driver| Scenario::queue(&curve, &arrivals, 1).run(driver, 3600.0);
    let fixed = curve.points.keys().map(|clock| run(Driver::Fixed(Setting::gpu(Some(*clock)))));
    let best = fixed.into_iter().find(|server| server.late_share() <= 0.05).unwrap();
    assert!((mhz(510)..=mhz(816)).contains(&best.pinned().unwrap()));
    // Only a wait that is seen can be hurried, so the ends alone call for more caution.
    for (server, most) in DRIVERS.map(run).into_iter().zip([1.07, 1.0]) {
        assert!(server.late_share() <= 0.05, "{}", server.late_share());
        let ratio = server.sim.energy_j / best.sim.energy_j;
        assert!(ratio < most, "{ratio}");
        assert!(warnings(&server.sim).is_empty());
    }
}

#[test]
fn a_lower_clock_that_would_hold_is_passed_over_if_it_takes_more_energy() {
    let arrivals = arrivals(2, 900.0, |_| 0.1);
    let clock = |curve: Curve| {
        usual_clock(&Scenario::queue(&curve, &arrivals, 2).run(Driver::Latencies, 900.0).sim, 500)
    };
    assert!(clock(falling()) < mhz(560), "{}", clock(falling()));
    assert!(clock(curve(|speed| 18.0 + 60.0 * (speed - 0.7).max(0.0))) > mhz(700));
}

#[test]
fn a_burst_gets_the_top_clock_at_once_and_the_clock_falls_after_it() {
    let load = |at_s| if (120.0..125.0).contains(&at_s) { 0.95 } else { 0.1 };
    let arrivals = arrivals(3, 1200.0, load);
    for driver in DRIVERS {
        let mut server = Scenario::queue(&falling(), &arrivals, 3).start(driver);
        let mut clock_at = |at_s| {
            server.serve_until(at_s);
            server.pinned()
        };
        assert!(clock_at(119.9) < Some(mhz(900)));
        assert!((1..=12).any(|tenth| clock_at(120.0 + f64::from(tenth) / 10.0) > Some(mhz(1300))));
        // Not before the burst's late requests are made up for.
        server.serve_until(1200.0);
        assert!(usual_clock(&server.sim, 400) < mhz(900), "{driver:?}");
        assert!(server.late_share() <= 0.05, "{}", server.late_share());
    }
}

#[test]
fn a_load_beyond_the_top_clock_gets_that_clock_and_one_warning() {
    let mut arrivals = arrivals(5, 60.0, |_| 0.1);
    arrivals.iter_mut().for_each(|(_, size)| *size *= 6.0);
    for driver in DRIVERS {
        let mut server = Scenario::queue(&falling(), &arrivals, 5).start(driver);
        server.serve_until(arrivals.last().unwrap().0);
        assert_eq!(usual_clock(&server.sim, 50), TOP);
        let [warning] = warnings(&server.sim)[..] else { panic!("{:?}", server.sim.notices) };
        assert!(
            warning.describe().contains("p95 within 200 ms, cannot be met: even the top clock")
        );
    }
}

#[test]
fn an_idle_server_lets_go_and_takes_up_where_it_left() {
    let arrivals =
        arrivals(6, 440.0, |at_s| if (300.0..400.0).contains(&at_s) { 0.0 } else { 0.35 });
    let first_s = arrivals.iter().find(|(at_s, _)| *at_s > 400.0).unwrap().0;
    for driver in DRIVERS {
        let mut server = Scenario::queue(&falling(), &arrivals, 6).start(driver);
        server.serve_until(307.0);
        assert_eq!(server.pinned(), None);
        server.serve_until(first_s + 6.0);
        assert!(usual_clock(&server.sim, 25) < mhz(1000), "{driver:?}");
    }
}
