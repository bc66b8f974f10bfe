//! jetgov gives way to another program, and goes on within its limits once it is done.

use jetgov_core::types::{Completion, Process, ServerEvent};
use jetgov_daemon::board::PowerMode;

use super::rig::{Rig, free, range};
use super::*;
use crate::rigs::TOP;

impl Rig {
    fn set_mode(&mut self, id: u32, name: &str, limits: Limits) {
        let device = &mut self.engine.actuator.board.board.device;
        device.power_mode = Some(PowerMode { id, name: name.into(), maxn_id: Some(0) });
        device.controls[0].mode_limits = Some(limits);
        self.overwrite(limits);
    }

    fn recorded_modes(&self) -> Vec<&str> {
        let records = self.notices.iter().filter_map(Notice::history_record);
        records.filter_map(|record| record.platform.power_mode.as_deref()).collect()
    }
}

#[test]
fn a_job_goes_on_within_each_new_power_mode() {
    for mut rig in [Rig::new(), Rig::keeping(60.0, false)] {
        rig.ask(fixed(mhz(816)));
        for (id, name, limits) in [(2, "30W", range(306, 612)), (0, "MAXN", free())].repeat(4) {
            rig.run(1.0, 0.9);
            rig.set_mode(id, name, limits);
            rig.run(2.0, 0.9);
            assert_eq!(rig.limits(), limits);
            rig.run(3.5, 0.9);
            assert_eq!(rig.limits(), Limits::pin(limits.max.min(mhz(816))));
            assert_eq!(rig.engine.metrics.platform.power_mode.as_deref(), Some(name));
        }
        assert!(rig.said("governing again, within 306 to 612 MHz, in power mode 30W"));
        rig.ask(Request::Close);
        assert_eq!(rig.limits(), free());
    }
}

#[test]
fn a_servers_requests_are_recorded_under_the_mode_that_they_ran_in() {
    for only_measures in [false, true] {
        let mut rig = Rig::new();
        rig.ask(Request::Open(LeaseSpec::govern(Options { only_measures, ..Options::default() })));
        rig.ask(Request::Process(Process { name: "server".into(), pid: None }));
        let answer = Completion { latency_s: Some(0.1), ..Completion::default() };
        rig.ask(Request::Job(JobEvent::Server(ServerEvent::Request(answer))));
        rig.run(2.0, 0.0);
        rig.set_mode(2, "30W", range(306, 612));
        rig.run(5.0, 0.0);
        rig.ask(Request::Job(JobEvent::Server(ServerEvent::Request(answer))));
        rig.ask(Request::Close);
        assert_eq!(rig.recorded_modes(), ["MAXN", "30W"]);
    }
}

#[test]
fn jetson_clocks_is_left_in_force_until_it_is_undone() {
    for restores_the_pin in [false, true] {
        let mut rig = Rig::new();
        rig.ask(fixed(mhz(612)));
        let stored = if restores_the_pin { rig.limits() } else { free() };
        rig.overwrite(Limits::pin(TOP));
        rig.run(120.0, 0.9);
        assert_eq!(rig.limits(), Limits::pin(TOP));
        rig.overwrite(stored);
        rig.run(5.0, 0.9);
        assert!(rig.said("governing again"));
        assert_eq!(rig.limits(), range(612, 612));
        rig.ask(Request::Close);
        assert_eq!(rig.limits(), free());
    }
}

#[test]
fn jetson_clocks_that_shows_only_in_the_cpu_is_over_when_the_cpu_is_free() {
    let mut rig = Rig::new();
    rig.engine.actuator.board.is_cpu_pinned = Some(false);
    rig.ask(fixed(mhz(612)));
    for (is_pinned, expected) in [(true, free()), (false, range(612, 612))] {
        rig.engine.actuator.board.is_cpu_pinned = Some(is_pinned);
        rig.run(30.0, 0.9);
        assert_eq!(rig.limits(), expected);
    }
}

#[test]
fn a_program_that_keeps_writing_is_soon_left_alone_and_the_job_goes_on_after_it() {
    let theirs = range(306, 1020);
    for (period_s, most_retakes) in [(0.5, 0), (5.0, 2), (60.0, 5)] {
        let mut rig = Rig::new();
        rig.ask(fixed(mhz(612)));
        let mut retakes = 0;
        for _ in 0..40 {
            rig.overwrite(theirs);
            rig.run(period_s, 0.9);
            retakes += u32::from(rig.limits() != theirs);
        }
        assert!(retakes <= most_retakes, "{period_s}: {retakes}");
        rig.run(period_s + 4.0, 0.9);
        assert_eq!(rig.limits(), range(612, 612), "{period_s}");
    }
}
