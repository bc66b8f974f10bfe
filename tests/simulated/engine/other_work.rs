//! Work that holds no lease is not slowed for a job's saving.

use jetgov_core::types::{Completion, GpuProcess, Job, Latency, Limit, Process, ServerEvent};

use super::rig::{Rig, free, range};
use super::*;

const JOB_PID: u32 = 100;
const WORKER: u32 = 101;
const CAMERA: u32 = 200;
const STRANGER: u32 = 300;

impl Rig {
    /// The tree's clock for this job is 714 MHz.
    fn starting(options: Options, listed: Option<&[u32]>) -> Self {
        let mut rig = Self::new();
        listed.inspect(|pids| rig.list(pids));
        let options = Options { refine: Some(false), ..options };
        rig.ask(Request::Open(LeaseSpec::govern(options)));
        rig.ask(Request::Process(Process { name: "train".into(), pid: Some(JOB_PID) }));
        rig.ask(Request::Job(JobEvent::Start(Job::default())));
        rig
    }

    fn list(&mut self, pids: &[u32]) {
        let process = |&pid: &u32| GpuProcess {
            pid,
            name: Some(format!("p{pid}")),
            ancestors: if pid == WORKER { vec![JOB_PID] } else { Vec::new() },
        };
        self.engine.actuator.board.processes = Some(pids.iter().map(process).collect());
    }

    /// Trains for two seconds, and gives the limits then.
    fn train(&mut self) -> Limits {
        for _ in 0..10 {
            self.run(0.2, 1.0);
            self.ask(Request::Job(JobEvent::Step { tokens: None }));
        }
        self.limits()
    }

    fn answer(&mut self, latency_s: f64) {
        let answer = Completion { latency_s: Some(latency_s), ..Completion::default() };
        self.ask(Request::Job(JobEvent::Server(ServerEvent::Request(answer))));
    }
}

fn found_busy() -> Options {
    Options { found_gpu_busy: true, ..Options::default() }
}

#[test]
fn a_gpu_that_was_busy_gets_the_stock_governor_until_it_is_seen_idle() {
    let mut rig = Rig::starting(found_busy(), None);
    assert_eq!(rig.train(), free());
    assert!(rig.said("busy with other work") && !rig.said("GPU at 714"));
    assert!(rig.engine.running(rig.now)[0].reason.contains("other work uses the GPU"));
    rig.run(6.0, 0.0);
    assert_eq!(rig.train(), range(714, 714));
    assert!(rig.said("has left the GPU") && rig.said("GPU at 714"));
}

#[test]
fn a_named_clock_and_a_budget_apply_beside_other_work() {
    let mut rig = Rig::starting(Options { fixed_hz: Some(mhz(510)), ..found_busy() }, None);
    assert_eq!(rig.train(), range(510, 510));
    assert!(rig.said("which this job's clock applies to as well"));

    let mut rig = Rig::starting(
        Options { limits: Limit::PowerBudget(Watts(25.0)).into(), ..found_busy() },
        None,
    );
    rig.train();
    assert_eq!(rig.train(), range(306, 816));
}

#[test]
fn a_process_that_comes_later_is_spared_for_as_long_as_it_is_listed() {
    let mut rig = Rig::starting(Options::default(), Some(&[STRANGER]));
    for (listed, expected) in [
        (&[STRANGER, WORKER][..], range(714, 714)),
        (&[STRANGER, WORKER, CAMERA], free()),
        (&[STRANGER, WORKER], range(714, 714)),
    ] {
        rig.list(listed);
        assert_eq!(rig.train(), expected, "{listed:?}");
    }
    assert!(rig.said("busy with other work (p200, process 200)"));
    rig.ask(Request::Close);
    let is_marked = |it: &Notice| matches!(it, Notice::Closed(summary) if summary.totals.marks.contains(&Disturbance::Busy));
    assert!(rig.notices.iter().any(is_marked));
}

#[test]
fn work_that_was_there_first_ends_when_its_process_does() {
    let mut rig = Rig::starting(found_busy(), Some(&[CAMERA]));
    rig.list(&[CAMERA, WORKER]);
    assert_eq!(rig.train(), free());
    rig.list(&[WORKER]);
    assert_eq!(rig.train(), range(714, 714));
}

#[test]
fn a_job_in_a_container_is_no_stranger_to_itself() {
    let mut rig = Rig::starting(Options::default(), Some(&[]));
    rig.list(&[STRANGER]);
    rig.run(1.0, 0.5);
    assert_eq!(rig.train(), range(714, 714));
    rig.list(&[STRANGER, CAMERA]);
    assert_eq!(rig.train(), free());
}

#[test]
fn a_load_while_a_server_has_no_request_is_other_work() {
    let target = Some("9s".parse::<Latency>().unwrap());
    for (has_answered, latency_s, is_other_work) in
        [(true, 0.1, true), (true, 30.0, false), (false, 0.1, false)]
    {
        let mut rig = Rig::new();
        let options = Options { latency_target: target, ..Options::default() };
        rig.ask(Request::Open(LeaseSpec::govern(options)));
        rig.ask(Request::Process(Process { name: "server".into(), pid: None }));
        if has_answered {
            rig.answer(0.1);
        }
        rig.run(30.0, 0.5);
        rig.answer(latency_s);
        let is_spared = rig.said("busy with other work") && !rig.said("has left the GPU");
        assert_eq!(is_spared, is_other_work, "{has_answered} {latency_s}");
    }
}

#[test]
fn the_clock_that_a_sweep_found_yields_to_other_work() {
    let swept = Options { fixed_hz: Some(mhz(510)), is_clock_measured: true, ..found_busy() };
    assert_eq!(Rig::starting(swept, None).train(), free());
}

#[test]
fn a_job_that_is_only_measured_is_not_slowed_while_it_works() {
    let mut rig = Rig::starting(Options::default(), None);
    let measured = LeaseSpec::govern(Options { only_measures: true, ..Options::default() });
    rig.engine.submit(rig.now, LeaseId(7), Request::Open(measured));
    rig.engine.submit(rig.now, LeaseId(7), Request::Job(JobEvent::Step { tokens: None }));
    assert_eq!(rig.train(), free());
    rig.engine.submit(rig.now, LeaseId(7), Request::Close);
    assert_eq!(rig.train(), range(714, 714));
}
