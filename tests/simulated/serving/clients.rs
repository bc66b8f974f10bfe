//! Servers that are no simple queue, and servers beside other jobs.

use std::time::Duration;

use jetgov::job::{JobRunner, Runtime};
use jetgov::sim::{Arrival, Ending, Physics, SimJob, Simulator, Task};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::measure::Disturbance;
use jetgov_core::outcome::Notice;
use jetgov_core::types::{Completion, Hertz, Job, JobEvent, Knob, LeaseId, Platform, ServerEvent};
use jetgov_daemon::engine::Request;

use super::{computing, usual_clock};
use crate::rigs::{self, mhz, send, warnings};

const SERVER: u64 = 1;
const TRAINER: u64 = 2;
const TOP: Option<Hertz> = Some(rigs::TOP);

struct Service {
    sim: Simulator,
}

/// `clients` each wait for an answer and ask again at once.
fn requests(count: u64, clients: usize, top_s: f64) -> SimJob {
    let task = Task {
        arrival: Arrival::After(clients),
        ending: Ending::Request(Completion { sees_queue: true, ..Completion::default() }),
        ..Task::new(computing(top_s))
    };
    SimJob { rounds: count, ..SimJob::of([task]) }
}

impl Service {
    fn new(target: Option<&str>, fixed_hz: Option<Hertz>) -> Self {
        let mut sim = Simulator::new(&Platform::default(), Physics::ORIN, requests(0, 1, 1.0), 0);
        let latency_target = target.map(|target| target.parse().unwrap());
        let defaults = Options { latency_target, fixed_hz, ..Options::default() };
        sim.engine.set_defaults(Duration::ZERO, defaults);
        Self { sim }
    }

    fn pinned(&self) -> Option<Hertz> {
        self.sim.engine.actuator.board.pinned(Knob::Gpu)
    }

    fn wait(&mut self, time_s: f64) {
        self.sim.rest(Duration::from_secs_f64(time_s)).unwrap();
    }

    fn ask(&mut self, lease: u64, request: Request) {
        send(&mut self.sim, LeaseId(lease), request);
    }

    /// Gives the share over 200 ms.
    fn serve(&mut self, count: u64, clients: usize, top_s: f64) -> f64 {
        let first = self.sim.finished.len();
        self.sim.start_job(requests(count, clients, top_s)).unwrap();
        // Its start is left out, as that would make it another job.
        self.sim.poll_job();
        while self.sim.finished.len() - first < count as usize {
            self.sim.wait(Duration::from_secs(1));
            for event in self.sim.poll_job().events {
                self.ask(SERVER, Request::Job(event));
            }
        }
        let served = self.sim.finished[first..].iter();
        let late = served.filter(|it| it.ended - it.arrived > Duration::from_millis(200));
        late.count() as f64 / count as f64
    }

    fn warnings(&self) -> usize {
        warnings(&self.sim).len()
    }
}

#[test]
fn clients_that_keep_the_gpu_busy_do_not_keep_it_at_the_top() {
    // The lowest clock that holds is 714 MHz for one client, and 306 MHz for four.
    for (clients, top_s, count, clocks) in [(1, 0.1, 1500, 714..=816), (4, 0.005, 9000, 306..=612)]
    {
        let mut service = Service::new(Some("200ms"), None);
        assert!(service.serve(count, clients, top_s) <= 0.05);
        let clock = usual_clock(&service.sim, count as usize / 3);
        assert!(clocks.contains(&(clock.mhz() as u32)), "{clients}: {clock}");
    }
}

#[test]
fn a_server_outranks_a_trainer_only_while_it_has_requests() {
    let mut service = Service::new(Some("200ms"), Some(mhz(408)));
    service.ask(TRAINER, Request::Job(JobEvent::Start(Job::default())));
    assert_eq!(service.pinned(), Some(mhz(408)));
    service.serve(50, 1, 0.19);
    assert_eq!(service.pinned(), TOP);
    service.wait(6.0);
    assert_eq!(service.sim.board().cap(), Some(mhz(408)));

    // A job that starts now has the GPU to itself.
    service.ask(TRAINER, Request::Close);
    service.ask(TRAINER, Request::Job(JobEvent::Start(Job::default())));
    service.wait(1.0);
    service.ask(TRAINER, Request::Close);
    let last = service.sim.notices.iter().rfind(|(lease, _)| *lease == LeaseId(TRAINER));
    let Some((_, Notice::Closed(summary))) = last else { panic!("{last:?}") };
    let totals = &summary.totals;
    assert!(!totals.marks.contains(&Disturbance::Shared));
}

#[test]
fn it_learns_from_the_clock_in_force_and_not_from_its_wish() {
    let mut service = Service::new(Some("200ms"), Some(Hertz::from_mhz(1300.5)));
    service.ask(TRAINER, Request::Job(JobEvent::Start(Job::default())));
    service.serve(600, 1, 0.1);
    service.ask(TRAINER, Request::Close);
    assert!(service.serve(600, 1, 0.1) <= 0.05);
    assert!(usual_clock(&service.sim, 300) < mhz(1000));
}

#[test]
fn one_job_may_both_train_and_serve() {
    let mut service = Service::new(None, None);
    let (latency_target, fixed_hz) = ("200ms".parse().ok(), Some(mhz(918)));
    let options = Options { latency_target, fixed_hz, ..Options::default() };
    service.ask(SERVER, Request::Open(LeaseSpec::govern(options)));
    service.serve(1000, 1, 0.02);
    assert!(usual_clock(&service.sim, 300) < mhz(918));
    service.ask(SERVER, Request::Job(JobEvent::Step { tokens: None }));
    // Requests beside training are other work, of which nothing is known yet.
    assert!(service.pinned() >= Some(mhz(918)));
    service.serve(1000, 1, 0.02);
    assert!(usual_clock(&service.sim, 300) < mhz(918));
}

#[test]
fn without_a_target_a_fixed_clock_applies_to_a_server_too() {
    let mut service = Service::new(None, Some(mhz(408)));
    service.serve(100, 1, 0.02);
    assert_eq!((service.pinned(), service.warnings()), (Some(mhz(408)), 0));
}

#[test]
fn letting_go_is_put_off_once_it_has_made_a_request_late() {
    let mut service = Service::new(Some("200ms"), None);
    let mut pins = Vec::new();
    for _ in 0..4 {
        service.ask(
            SERVER,
            Request::Job(JobEvent::Server(ServerEvent::Request(Completion {
                latency_s: Some(0.3),
                ..Completion::default()
            }))),
        );
        service.wait(15.0);
        pins.push(service.pinned());
    }
    assert_eq!(pins, [None, None, TOP, TOP]);
}

#[test]
fn arrivals_that_never_end_are_forgotten() {
    let mut service = Service::new(Some("200ms"), None);
    // These are late, so the next wait is hurried.
    service.serve(5, 1, 0.25);
    (0..5000).for_each(|_| {
        service.ask(SERVER, Request::Job(JobEvent::Server(ServerEvent::Arrival { id: None })))
    });
    assert_eq!(service.pinned(), TOP);
    service.wait(11.0);
    assert_eq!(service.pinned(), None);
}
