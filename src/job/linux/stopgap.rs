//! Keeps a job's limits from its own command, while the service that kept them is away.

use std::time::Duration;

use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::outcome::{Note, Notice, Warning};
use jetgov_core::types::{BoardLimits, LeaseId};
use jetgov_daemon::board::DeviceSelector;
use jetgov_daemon::board::machine::Machine;
use jetgov_daemon::engine::{Engine, Request};
use jetgov_daemon::linux::{RunDir, actuator};

const LEASE: LeaseId = LeaseId(0);

pub struct Stopgap(Engine<Machine, RunDir>);

impl Stopgap {
    pub fn start(now: Duration, selector: &DeviceSelector, limits: BoardLimits) -> Self {
        let actuator = actuator(selector, RunDir::guarded(&selector.root));
        let mut engine = Engine::new(actuator, Options::default());
        let spec = LeaseSpec::Ungoverned { limits, power_limit_w: None };
        engine.submit(now, LEASE, Request::Open(spec));
        Self(engine)
    }

    pub fn next_wake(&self) -> Option<Duration> {
        self.0.next_wake()
    }

    /// Gives only the limits' notices, as the job's own lease is still lost.
    pub fn tick(&mut self, now: Duration) -> Vec<Notice> {
        let of_limits = |(_, notice)| match notice {
            Notice::Note(Note::LimitsInForce(limits)) if !limits.is_empty() => {
                Some(Notice::Note(Note::LimitsKeptByCommand(limits)))
            }
            Notice::Warning(Warning::Quirk(_)) => None,
            Notice::Warning(_) | Notice::Closed(_) => Some(notice.into_partial()),
            _ => None,
        };
        self.0.tick(now).into_iter().filter_map(of_limits).collect()
    }

    /// Puts the clocks back, and gives how the limits held.
    pub fn end(mut self, now: Duration) -> Vec<Notice> {
        self.0.submit(now, LEASE, Request::Close);
        self.tick(now)
    }
}
