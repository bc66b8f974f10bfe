//! `jetgov doctor --self-test`. It holds a lease as `collect` does, so the clock is put back
//! whatever becomes of this process.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::board::DeviceSelector;
use crate::cli::device::config;
use crate::cli::output;
use crate::doctor::Finding;
use crate::doctor::self_test::{Probe, ProbeVerdict, pinning, restoring};
use crate::policy::{Capabilities, LeaseSpec, Notice, sweep};
use crate::service::linux::{self, GovernorHandle};
use crate::units::{Hertz, Setting};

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
    let mut link = GovernorHandle::open(selector, || config::load(&selector.root))?;
    let capabilities = hold(&mut link, None).context("the self-test can't begin")?;
    let clocks = match capabilities.is_card {
        true => sweep::thinned(&capabilities.clocks(), CARD_CLOCKS),
        false => capabilities.clocks(),
    };
    let (mut probes, mut stopped) = (Vec::new(), None);
    for clock in clocks {
        ensure!(
            linux::status(selector)?.jobs <= 1,
            "a job has started, so the self-test gave way; run it again when the job has ended"
        );
        match probe(selector, &mut link, clock) {
            Ok(probe) => probes.push(probe),
            Err(error) => {
                stopped = Some(format!("stopped at {clock}: {error:#}"));
                break;
            }
        }
    }
    for notice in link.close() {
        if let Notice::Warning(warning) = notice {
            output::warn(warning);
        }
    }
    findings.extend(pinning(&probes, stopped.as_deref(), capabilities.is_card));
    findings.push(restoring(&before, &linux::status(selector)?));
    Ok(probes)
}

fn hold(link: &mut GovernorHandle, clock: Option<Hertz>) -> Result<Capabilities> {
    for notice in link.begin(LeaseSpec::Hold(Setting::gpu(clock))) {
        match notice {
            Notice::Ready(capabilities) => return Ok(*capabilities),
            Notice::Lost(loss) => bail!(loss.message),
            _ => {}
        }
    }
    bail!("the governor gave no answer")
}

fn probe(selector: &DeviceSelector, link: &mut GovernorHandle, clock: Hertz) -> Result<Probe> {
    hold(link, Some(clock))?;
    let pinned_at = Instant::now();
    loop {
        std::thread::sleep(READ_PERIOD);
        let probe = Probe::new(clock, &linux::status(selector)?);
        if probe.verdict != ProbeVerdict::NotFollowed || pinned_at.elapsed() >= PATIENCE {
            return Ok(probe);
        }
    }
}
