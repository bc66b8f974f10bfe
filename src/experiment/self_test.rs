//! `jetgov doctor --self-test`. It holds a lease as `collect` does, so the clock is put back
//! whatever becomes of this process.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jetgov_core::capabilities::Capabilities;
use jetgov_core::notice::Notice;
use jetgov_core::policy::sweep;
use jetgov_core::setting::Setting;
use jetgov_core::spec::LeaseSpec;
use jetgov_core::units::Hertz;
use jetgov_daemon::board::DeviceSelector;
use jetgov_daemon::words::Words;

use crate::doctor::Finding;
use crate::doctor::self_test::{Probe, ProbeVerdict, pinning, restoring};
use crate::job::capabilities_in;
use crate::job::linux::{self, GovernorHandle};

/// A switch takes about 7 ms to read back.
const READ_PERIOD: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_millis(500);
/// A card lists a hundred clocks or more, and is slow to open for each reading.
const CARD_CLOCKS: usize = 16;

/// An error means that the test could not be made, and says nothing of the board.
pub fn run(selector: &DeviceSelector, findings: &mut Vec<Finding>) -> Result<Vec<Probe>> {
    let before = linux::status(selector)?;
    ensure!(
        before.jobs == 0 && before.pinned_hz.is_none(),
        "the self-test would disturb the job that jetgov governs; wait for it to end, or if there \
         is none run `sudo jetgov restore`"
    );
    let mut governor = GovernorHandle::open(selector)?;
    let capabilities = hold(&mut governor, None).context("the self-test can't begin")?;
    let clocks = match capabilities.is_card {
        true => sweep::thinned(&capabilities.clocks(), CARD_CLOCKS),
        false => capabilities.clocks(),
    };
    let mut probes = Vec::new();
    let mut stopped = None;
    for clock in clocks {
        ensure!(
            linux::status(selector)?.jobs <= 1,
            "a job has started, so the self-test gave way; run it again when the job has ended"
        );
        match probe(selector, &mut governor, clock) {
            Ok(probe) => probes.push(probe),
            Err(error) => {
                stopped = Some(format!("stopped at {clock}: {error:#}"));
                break;
            }
        }
    }
    for notice in governor.close() {
        if let Notice::Warning(warning) = notice {
            log::warn!("{}", warning.words());
        }
    }
    findings.extend(pinning(&probes, stopped.as_deref(), capabilities.is_card));
    findings.push(restoring(&before, &linux::status(selector)?));
    Ok(probes)
}

fn hold(governor: &mut GovernorHandle, clock: Option<Hertz>) -> Result<Capabilities> {
    capabilities_in(governor.begin(LeaseSpec::Hold(Setting::gpu(clock))))
}

fn probe(selector: &DeviceSelector, governor: &mut GovernorHandle, clock: Hertz) -> Result<Probe> {
    hold(governor, Some(clock))?;
    let pinned_at = Instant::now();
    loop {
        std::thread::sleep(READ_PERIOD);
        let probe = Probe::new(clock, &linux::status(selector)?);
        if probe.verdict != ProbeVerdict::NotFollowed || pinned_at.elapsed() >= PATIENCE {
            return Ok(probe);
        }
    }
}
