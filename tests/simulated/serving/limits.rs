//! Servers that the budget or the top clock holds back.

use std::time::Duration;

use jetgov_core::governor::Options;
use jetgov_core::outcome::Served;
use jetgov_core::types::{Limit, Watts};
use jetgov_daemon::words::Describe;

use super::{DRIVERS, curve, falling};
use crate::rigs::serving::{Driver, Scenario, Server, TimedRequest, arrivals};
use crate::rigs::{TOP, close, mhz};

const BUDGET_W: f64 = 16.0;

/// Even a GPU that is never idle fits the budget at 612 MHz.
fn under_budget(arrivals: &[TimedRequest], driver: Driver, seed: u64) -> Server {
    let mut server =
        Scenario::queue(&curve(|speed| 4.0 + 36.0 * speed.powf(2.5)), arrivals, seed).start(driver);
    let defaults =
        Options { limits: Limit::PowerBudget(Watts(BUDGET_W)).into(), ..Options::default() };
    server.sim.engine.set_defaults(Duration::ZERO, defaults);
    server
}

fn summary(mut server: Server) -> String {
    close(&mut server.sim).summary.unwrap().served.filter(Served::is_missed).unwrap().describe()
}

#[test]
fn a_budget_seldom_takes_a_server_under_the_clock_that_is_always_safe() {
    for (seed, driver) in (1..=3).flat_map(|seed| DRIVERS.map(|driver| (seed, driver))) {
        let mut server = under_budget(&arrivals(seed, 130.0, |_| 0.35), driver, seed);
        server.serve_until(10.0);
        let mut ceilings = Vec::new();
        for tenth in 101..=1300 {
            server.serve_until(f64::from(tenth) / 10.0);
            ceilings.extend(server.sim.engine.budget_state().unwrap().holding_hz);
        }
        let record = close(&mut server.sim).limits.remove(0);
        let too_low = ceilings.iter().filter(|clock| **clock < mhz(510)).count();
        assert!(20 * too_low < ceilings.len(), "{too_low} of {}", ceilings.len());
        assert!(record.over_s < 0.01 * record.watched_s, "{record:?}");
    }
}

#[test]
fn a_missed_target_is_summed_up_with_its_cause() {
    let arrivals = arrivals(5, 60.0, |_| 0.6);
    let mut server = under_budget(&arrivals, Driver::Latencies, 5);
    server.serve_until(60.0);
    let said = summary(server);
    assert!(said.contains("the power budget held the clock down; raise the budget"), "{said}");

    let doubled = Vec::from_iter(arrivals.iter().map(|(at_s, size)| (*at_s, 2.0 * size)));
    let said = summary(Scenario::queue(&falling(), &doubled, 5).run(Driver::Latencies, 60.0));
    assert!(said.contains("even the top clock was too slow; loosen the target"), "{said}");
}

#[test]
fn without_a_sensor_a_run_of_late_requests_keeps_the_top_clock() {
    // No clock makes these any faster.
    let mut curve = falling();
    curve.points.values_mut().for_each(|point| point.time_s = Some(1.0));
    let size = |index| if index < 20 { 0.5 } else { 10.0 };
    let arrivals = Vec::from_iter((0..50).map(|index| (f64::from(index), size(index))));
    let mut scenario = Scenario::queue(&curve, &arrivals, 7);
    scenario.physics.sensor_step_w = 1000.0;
    scenario.physics.sensor_noise_w = 0.0;
    let server = scenario.run(Driver::Latencies, 52.0);
    let clocks = Vec::from_iter(server.sim.finished.iter().map(|it| it.setting.gpu_hz));
    assert!(clocks[..20].iter().any(|clock| clock.is_some_and(|it| it < TOP)), "{clocks:?}");
    assert!(clocks[23..].iter().all(|clock| *clock == Some(TOP)), "{clocks:?}");
}
