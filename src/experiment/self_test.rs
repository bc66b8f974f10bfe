//! `jetgov doctor --self-test`. It holds a lease as `collect` does, so the clock is put back
//! whatever becomes of this process.

mod bench;
mod load;
mod rig;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jetgov_core::types::{Hertz, Limits, thinned};

use self::bench::{Bench, GaveWay};
pub use self::load::{Load, WINDOW};
pub use self::rig::Rig;
use crate::doctor::assumptions::Assumptions;
use crate::doctor::self_test::{Probe, ProbeVerdict, pinning, restoring};
use crate::doctor::trace::Shortfall;
use crate::doctor::{Finding, under_load};
use crate::job::Interrupted;

/// A switch takes about 7 ms to read back.
const READ_PERIOD: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_millis(500);
/// A card lists a hundred clocks or more, and is slow to open for each reading.
const CARD_CLOCKS: usize = 16;

pub struct SelfTest {
    pub probes: Vec<Probe>,
    pub under_load: Option<Assumptions>,
    pub findings: Vec<Finding>,
}

/// An error means that the test could not be made, and says nothing of the board.
pub fn run<R: Rig>(rig: &mut R, load: Option<Load<R::Job>>) -> Result<SelfTest> {
    let before = rig.read()?;
    ensure!(
        before.jobs == 0 && before.pinned_hz.is_none(),
        "the self-test would disturb the job that jetgov governs; wait for it to end, or if there \
         is none run `sudo jetgov restore`"
    );
    let (mut bench, board) = Bench::open(rig).context("the self-test can't begin")?;
    let clocks = match board.is_card {
        true => thinned(&board.clocks(), CARD_CLOCKS),
        false => board.clocks(),
    };
    let ends = Limits { min: board.floor, max: board.cap };
    let has_load = load.is_some();
    let mut probes = Vec::new();
    let measured = load.map_or(Ok(()), |load| load::measure(&mut bench, load, ends));
    let was_measured = measured.is_ok();
    let tested = measured.and_then(|()| probe_each(&mut bench, &clocks, &mut probes));
    let mut trace = bench.close();
    let stopped = match tested {
        Err(error) if error.is::<Interrupted>() || error.is::<GaveWay>() => return Err(error),
        other => other.err().map(|error| format!("{error:#}")),
    };
    if !was_measured {
        trace.shortfall = Some(Shortfall::BoardLost);
    }
    let under_load = has_load.then(|| Assumptions::of(&trace, ends));
    let mut findings = pinning(&probes, stopped.as_deref(), board.is_card);
    findings.extend(under_load.iter().flat_map(|it| under_load::findings(it, trace.shortfall)));
    findings.push(restoring(&before, &rig.read()?));
    Ok(SelfTest { probes, under_load, findings })
}

fn probe_each<R: Rig>(
    bench: &mut Bench<R>,
    clocks: &[Hertz],
    probes: &mut Vec<Probe>,
) -> Result<()> {
    for &clock in clocks {
        match probe(bench, clock) {
            Ok(probe) => probes.extend(probe),
            Err(error) if error.is::<Interrupted>() || error.is::<GaveWay>() => return Err(error),
            Err(error) => return Err(error.context(format!("stopped at {clock}"))),
        }
    }
    Ok(())
}

/// Gives None if a limit rules the clock out just now.
fn probe<R: Rig>(bench: &mut Bench<R>, clock: Hertz) -> Result<Option<Probe>> {
    bench.pin(clock)?;
    let given_up_s = bench.now_s() + PATIENCE.as_secs_f64();
    loop {
        let reading = bench.read_after(READ_PERIOD)?;
        if reading.status.board_limits.binding.is_some_and(|ceiling| ceiling.gpu_hz < clock) {
            return Ok(None);
        }
        let probe = Probe::new(clock, &reading.status);
        if probe.verdict != ProbeVerdict::NotFollowed || reading.at_s() >= given_up_s {
            return Ok(Some(probe));
        }
    }
}
