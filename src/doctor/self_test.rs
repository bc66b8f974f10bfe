//! What the readings of a pinned GPU prove.

use jetgov_core::types::{Hertz, Limits};
use jetgov_daemon::status::Status;
use jetgov_daemon::text::counted;
use serde::Serialize;

use super::Finding;
use super::Severity::{Failure, Note, Warning};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProbeVerdict {
    /// The limits read back, and the driver of a working GPU asked for that clock.
    Followed,
    /// The limits read back, which is all that a GPU shows if it may be idle, or a card took the
    /// lock.
    LimitsOnly,
    CappedByHeat,
    NotFollowed,
    NotPinned,
}

/// One clock, and what the board showed while it was pinned there.
#[derive(Clone, Debug, Serialize)]
pub struct Probe {
    pub pinned_hz: Hertz,
    #[serde(flatten)]
    pub limits: Limits,
    pub gpu_hz: Option<Hertz>,
    pub verdict: ProbeVerdict,
    #[serde(skip)]
    tells_load: bool,
}

impl Probe {
    pub fn new(pinned_hz: Hertz, status: &Status) -> Self {
        // A card's clock is a measurement, but may stay under its lock.
        let is_proof = |clock: &Hertz| match status.card {
            Some(_) => *clock > pinned_hz || clock.means(pinned_hz),
            // With no load to read the GPU may be asleep, and then its cur_freq means nothing.
            None => status.load_pct.map_or(clock.means(pinned_hz), |load| load > 0.0),
        };
        let verdict = match status.gpu_hz.filter(is_proof) {
            _ if status.throttled && status.limits.max < pinned_hz => ProbeVerdict::CappedByHeat,
            _ if status.limits != Limits::pin(pinned_hz) => ProbeVerdict::NotPinned,
            None => ProbeVerdict::LimitsOnly,
            Some(clock) if clock.means(pinned_hz) => ProbeVerdict::Followed,
            Some(_) if status.throttled => ProbeVerdict::CappedByHeat,
            Some(_) => ProbeVerdict::NotFollowed,
        };
        let tells_load = status.load_pct.is_some();
        Self { pinned_hz, limits: status.limits, gpu_hz: status.gpu_hz, verdict, tells_load }
    }
}

/// `stopped` is why the test ended before its last clock.
pub fn pinning(probes: &[Probe], stopped: Option<&str>, is_card: bool) -> Vec<Finding> {
    const CHECK: &str = "self-test";
    let [held_at, followed_too, not_followed, unproven] = match is_card {
        true => [
            "the driver accepted a lock at",
            ", and the measured clock followed",
            "the card ran above its lock",
            "the card stayed under its lock, as it may when idle and at its highest clocks",
        ],
        false => [
            "the limits read back at",
            ", and cur_freq (the driver's request) followed",
            "the GPU was at work, yet cur_freq did not follow the limits",
            if probes.iter().all(|probe| probe.tells_load) {
                "the GPU idled, so its cur_freq can't prove that the clock follows its limits"
            } else {
                "the GPU does not tell its load, and its cur_freq proves nothing if it sleeps"
            },
        ],
    };
    let troubles = [
        (
            ProbeVerdict::NotPinned,
            Failure,
            "the limits did not read back",
            "look for another program that manages the clock, and at dmesg",
        ),
        (
            ProbeVerdict::NotFollowed,
            Failure,
            not_followed,
            "check the driver's messages with dmesg",
        ),
        (
            ProbeVerdict::CappedByHeat,
            Warning,
            "heat kept the GPU lower",
            "let it cool, and test again",
        ),
        (
            ProbeVerdict::LimitsOnly,
            Note,
            unproven,
            "test again while a CUDA program runs outside jetgov",
        ),
    ];
    let mut findings = Vec::from_iter(stopped.map(|why| Finding::new(CHECK, Failure, why)));
    let held = |probe: &&Probe| probe.limits == Limits::pin(probe.pinned_hz);
    let count = probes.iter().filter(held).count();
    if count > 0 {
        let followed = probes.iter().all(|probe| probe.verdict == ProbeVerdict::Followed);
        let proof = if followed { followed_too } else { "" };
        let text = format!("{held_at} {}{proof}", counted(count, "clock"));
        findings.push(Finding::ok(CHECK, text));
    }
    for (verdict, level, cause, remedy) in troubles {
        let clocks = probes.iter().filter(|probe| probe.verdict == verdict);
        let clocks = match Vec::from_iter(clocks.map(|probe| probe.pinned_hz))[..] {
            [] => continue,
            [only] => only.to_string(),
            ref all @ [min, .., max] => format!("{} clocks, {}", all.len(), Limits { min, max }),
        };
        findings.push(Finding::new(CHECK, level, format!("{cause} ({clocks}); {remedy}")));
    }
    findings
}

pub fn restoring(before: &Status, after: &Status) -> Finding {
    const CHECK: &str = "restore";
    let was = before.limits;
    let is = after.limits;
    if was == is && after.card.is_some() {
        Finding::ok(CHECK, "the driver accepted the unlock")
    } else if was == is {
        Finding::ok(CHECK, format!("the limits are back at {is}"))
    } else if after.pinned_hz.is_none() && before.capped_hz.or(after.capped_hz).is_some() {
        Finding::ok(CHECK, "the pin is off, and the limits follow the power budget again")
    } else if after.jobs > 0 || before.throttled || after.throttled {
        let text = "heat or a new job hides whether the limits are back; test again later";
        Finding::new(CHECK, Note, text)
    } else {
        let text = format!(
            "the limits were {was} and are now {is}; unless another program set them, run `sudo \
             jetgov restore`"
        );
        Finding::new(CHECK, Failure, text)
    }
}
