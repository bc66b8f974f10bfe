//! What a server leaves in the history.

use jetgov::job::Runtime;
use jetgov::sim::LEASE;
use jetgov_core::outcome::{HistoryRecord, JobKind, Notice};
use jetgov_core::types::Process;
use jetgov_daemon::engine::Request;

use super::falling;
use crate::rigs::send;
use crate::rigs::serving::{Driver, Scenario, arrivals};

#[test]
fn a_period_ends_after_an_hour_or_a_long_silence_and_the_periods_add_up() {
    let load = |at_s| if (4000.0..8000.0).contains(&at_s) { 0.0 } else { 0.1 };
    let arrivals = arrivals(1, 8600.0, load);
    let mut server = Scenario::queue(&falling(), &arrivals, 1).start(Driver::Announced);
    send(&mut server.sim, LEASE, Request::Process(Process { name: "server".into(), pid: None }));
    server.serve_until(8601.0);
    let notices = server.sim.close_lease();
    let periods = Vec::from_iter(notices.iter().filter_map(Notice::history_record));

    let minutes = Vec::from_iter(periods.iter().map(|period| (period.time_s / 60.0).round()));
    assert_eq!(minutes, [60.0, 17.0, 10.0]);
    assert!(
        periods.iter().all(|period| period.kind == JobKind::Serving && period.extra_s().is_none())
    );
    let sum = |of: fn(&HistoryRecord) -> f64| periods.iter().map(|period| of(period)).sum::<f64>();
    assert_eq!(sum(|it| it.requests.unwrap() as f64), arrivals.len() as f64);
    let whole = notices.iter().find_map(|notice| match notice {
        Notice::Closed(summary) => summary.claim(),
        _ => None,
    });
    let miss_j = (sum(|it| it.saved_j().unwrap().0) - whole.unwrap().saved_j.0).abs();
    assert!(miss_j < 1e-6, "{miss_j} of {whole:?}");
    // The silence beyond its first ten minutes is in none.
    let idle_j = server.sim.board().physics.powered_down_w * 3400.0;
    let used = (sum(|it| it.energy_j.unwrap().0) + idle_j) / server.sim.energy_j.0;
    assert!((0.97..1.03).contains(&used), "{used}");
}
