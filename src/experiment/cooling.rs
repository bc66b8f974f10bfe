//! Lets each run start about as cool as the first.

use std::time::Duration;

use anyhow::Result;

use crate::job::JobRunner;

/// The sensor needs this long to forget the last run.
const SHORTEST_REST: Duration = Duration::from_secs(2);
const COOL_ENOUGH_C: f64 = 2.0;

/// Rests until the board is near `first_temp_c`, `at_most` that long, and gives the time it took.
pub fn cool(
    runner: &mut dyn JobRunner,
    first_temp_c: Option<f64>,
    at_most: Duration,
) -> Result<Duration> {
    let goal_c = first_temp_c.map(|first| first + COOL_ENOUGH_C);
    let mut rested = Duration::ZERO;
    loop {
        let rest = SHORTEST_REST.min(at_most - rested);
        runner.rest(rest)?;
        rested += rest;
        match runner.status()?.temp_c.zip(goal_c) {
            Some((now, goal)) if now > goal && rested < at_most => {
                if rested == rest {
                    log::info!("cooling from {now:.1} to {goal:.1} °C");
                }
            }
            _ => return Ok(rested),
        }
    }
}
