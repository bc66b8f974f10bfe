//! The self-test's course under a load: idle, start the load, then go to and fro between the lowest
//! clock and the highest.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use jetgov_core::governor::LeaseSpec;
use jetgov_core::types::{Hertz, Limits, Setting};
use jetgov_daemon::text::seconds;

use super::bench::Bench;
use super::{PATIENCE, Rig};
use crate::doctor::estimates::mean_power_w;
use crate::doctor::trace::{Shortfall, Stay, TimedStatus};
use crate::job::Interrupted;

/// Several times the longest lag that the simulator covers.
pub const WINDOW: Duration = Duration::from_secs(3);
const ROUNDS: usize = 6;
const READ_PERIOD: Duration = Duration::from_millis(30);
const SWITCH_READ_PERIOD: Duration = Duration::from_micros(500);
/// A stay goes on until it has held so many whole passes, within reason.
const FEWEST_PASSES: usize = 2;
const LONGEST_STAY_S: f64 = 20.0;
/// Loading a model can take minutes, so silence first earns a hint.
const HINT_AFTER_S: f64 = 20.0;
const LONGEST_START_S: f64 = 150.0;
/// With the longest round, the other clocks and the load's end, this makes under five minutes.
const LAST_ROUND_BEGINS_S: f64 = 235.0;
/// Where the GPU tells no load, this rise over the idle power shows that it works.
const WORKING_POWER: f64 = 1.2;

pub struct Load<J> {
    pub job: J,
    /// The shortest stay at a clock.
    pub window: Duration,
}

/// Leaves the load running if it works. An error is the board's or a signal's, and not the load's.
pub fn measure<R: Rig>(bench: &mut Bench<R>, load: Load<R::Job>, clocks: Limits) -> Result<()> {
    let (began_s, window_s) = (bench.now_s(), load.window.as_secs_f64());
    // The user has the idle readings' time to think again.
    log::info!(
        "the load will not finish: jetgov ends it by signal, and before it saves over an older \
         checkpoint if the Python hook sees that. If it saves in another way, press Ctrl-C now, and \
         give it a folder of its own"
    );
    log::info!("reading the idle board for {}", seconds(4.0 * window_s));
    bench.trace.idle_capped = Some(idle(bench, LeaseSpec::Cap(clocks.max), window_s)?);
    let pin = LeaseSpec::Hold(Setting::gpu(Some(clocks.max)));
    let idle_pinned = idle(bench, pin, window_s)?;
    let idle_w = mean_power_w(bench.trace.readings_in(&idle_pinned));
    bench.trace.idle_pinned = Some(idle_pinned);

    log::info!("starting the load");
    bench.trace.shortfall = match bench.start_load(load.job) {
        Ok(()) => await_work(bench, idle_w, window_s)?,
        Err(error) if error.is::<Interrupted>() => return Err(error),
        Err(error) => {
            log::warn!("{error:#}");
            Some(Shortfall::NotStarted)
        }
    };
    if bench.trace.shortfall.is_some() {
        bench.end_load();
        return Ok(());
    }

    let least = seconds((2 * ROUNDS + 1) as f64 * window_s);
    log::info!("switching between {} and {}, for {least} or more", clocks.min, clocks.max);
    // The load warms up, and the sensor catches up with it.
    stay(bench, clocks.max, window_s)?;
    while bench.trace.rounds.len() < ROUNDS && bench.now_s() - began_s < LAST_ROUND_BEGINS_S {
        let round = [stay(bench, clocks.min, window_s)?, stay(bench, clocks.max, window_s)?];
        if let Some(exit) = bench.exit() {
            bench.trace.shortfall = Some(Shortfall::Exited { exit, had_worked: true });
            break;
        }
        bench.trace.rounds.push(round);
    }
    Ok(())
}

/// Two windows, of which the first is the sensor's to settle in. Gives the second.
fn idle<R: Rig>(bench: &mut Bench<R>, spec: LeaseSpec, window_s: f64) -> Result<Range<f64>> {
    bench.hold(spec)?;
    let settled_s = bench.now_s() + window_s;
    loop {
        bench.read_after(READ_PERIOD)?;
        let span_s = settled_s..bench.now_s().max(settled_s);
        if span_s.end - span_s.start >= window_s {
            return Ok(span_s);
        }
    }
}

/// Waits until the GPU has worked for a good part of a window. Loading a model only wakes it
/// briefly.
fn await_work<R: Rig>(
    bench: &mut Bench<R>,
    idle_w: Option<f64>,
    window_s: f64,
) -> Result<Option<Shortfall>> {
    let started_s = bench.now_s();
    let mut has_hinted = false;
    loop {
        bench.read_after(READ_PERIOD)?;
        if let Some(exit) = bench.exit() {
            return Ok(Some(Shortfall::Exited { exit, had_worked: false }));
        }
        let (now_s, had_steps) = (bench.now_s(), bench.has_steps());
        let is_working =
            |reading: &&TimedStatus| match (reading.is_busy(), reading.power_w().zip(idle_w)) {
                (Some(is_busy), _) => is_busy,
                (None, Some((power_w, idle_w))) => power_w > WORKING_POWER * idle_w,
                (None, None) => had_steps,
            };
        let recent = bench.trace.readings_in(&(now_s - window_s..now_s));
        if 3 * recent.iter().filter(is_working).count() > recent.len() {
            return Ok(None);
        }
        if now_s - started_s >= LONGEST_START_S {
            return Ok(Some(Shortfall::GpuStayedIdle { had_steps }));
        }
        if now_s - started_s >= HINT_AFTER_S && !std::mem::replace(&mut has_hinted, true) {
            let left = seconds(LONGEST_START_S - HINT_AFTER_S);
            log::warn!("the load has not put the GPU to work yet; waiting up to {left} more");
        }
    }
}

fn stay<R: Rig>(bench: &mut Bench<R>, clock: Hertz, window_s: f64) -> Result<Stay> {
    let asked_s = bench.now_s();
    bench.pin(clock)?;
    let written_s = bench.now_s();
    let mut has_switched = false;
    loop {
        let stay = Stay { clock, during_s: asked_s..bench.now_s(), written_s };
        let lasted_s = stay.during_s.end - asked_s;
        let lacks_passes = bench.has_steps() && bench.trace.passes_in(&stay).len() < FEWEST_PASSES;
        if bench.exit().is_some()
            || lasted_s >= if lacks_passes { LONGEST_STAY_S } else { window_s }
        {
            return Ok(stay);
        }
        let is_switching = !has_switched && lasted_s < PATIENCE.as_secs_f64();
        let period = if is_switching { SWITCH_READ_PERIOD } else { READ_PERIOD };
        has_switched |= bench.read_after(period)?.shows(clock);
    }
}
