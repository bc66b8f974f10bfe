//! Servers that are no simple queue, and servers beside other jobs.

use std::time::Duration;

use crate::policy::{Job, JobEvent, LeaseId, LeaseSpec, Notice, Options};
use crate::service::Request;
use crate::service::replay::Replay;
use crate::testing::{mhz, shipped_curve};
use crate::units::{Hertz, Knob, Watts};

const SERVER: u64 = 1;
const TRAINER: u64 = 2;
const TOP: Option<Hertz> = Some(Hertz(1_300_500_000));

struct Service {
    replay: Replay,
    notices: Vec<Notice>,
}

impl Service {
    fn new(target: Option<&str>, fixed_hz: Option<Hertz>) -> Self {
        let mut replay = Replay::new(&shipped_curve("bert-base/sst2"), 0, 0);
        let latency_target = target.map(|target| target.parse().unwrap());
        let defaults = Options { latency_target, fixed_hz, ..Options::default() };
        replay.engine.set_defaults(Duration::ZERO, defaults);
        replay.engine.actuator.board.load = 1.0;
        Self { replay, notices: Vec::new() }
    }

    fn pinned(&self) -> Option<Hertz> {
        self.replay.engine.actuator.board.pinned(Knob::Gpu)
    }

    fn wait(&mut self, time_s: f64) {
        let speed = self.pinned().map_or(1.0, |clock| clock.mhz() / 1300.5);
        let power = Watts(2.0 + 30.0 * speed.powi(3));
        self.replay.engine.actuator.board.draw(power, Duration::from_secs_f64(time_s));
        self.replay.now += Duration::from_secs_f64(time_s);
        let notices = self.replay.engine.tick(self.replay.now);
        self.notices.extend(notices.into_iter().map(|(_, notice)| notice));
    }

    fn ask(&mut self, lease: u64, request: Request) {
        self.replay.engine.submit(self.replay.now, LeaseId(lease), request);
        self.wait(0.0);
    }

    /// `clients` each wait for an answer and ask again at once. Gives the share over 200 ms.
    fn serve(&mut self, count: u32, clients: u32, top_s: f64) -> f64 {
        let late = (0..count).filter(|_| {
            let time_s = top_s * 1300.5 / self.pinned().map_or(1300.5, Hertz::mhz);
            let latency_s = time_s * f64::from(clients);
            self.wait(time_s);
            self.ask(SERVER, Request::Job(JobEvent::Request { latency_s: Some(latency_s) }));
            latency_s > 0.2
        });
        late.count() as f64 / f64::from(count)
    }

    fn warnings(&self) -> usize {
        self.notices.iter().filter(|notice| matches!(notice, Notice::Warning(_))).count()
    }
}

#[test]
fn clients_that_keep_the_gpu_busy_do_not_keep_it_at_the_top() {
    // The lowest clock that holds is 714 MHz for one client, and 306 MHz for four.
    for (clients, top_s, clocks) in [(1, 0.1, 714..=816), (4, 0.005, 306..=612)] {
        let mut service = Service::new(Some("200ms"), None);
        assert!(service.serve(1500, clients, top_s) <= 0.05);
        let clock = service.pinned().unwrap();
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
    assert_eq!(service.pinned(), Some(mhz(408)));

    // A job that starts now has the GPU to itself.
    service.ask(TRAINER, Request::Close);
    service.ask(TRAINER, Request::Job(JobEvent::Start(Job::default())));
    service.wait(1.0);
    service.ask(TRAINER, Request::Close);
    let Some(Notice::Closed(totals)) = service.notices.last() else { panic!() };
    assert!(!totals.marks.contains(&crate::policy::Disturbance::Shared));
}

#[test]
fn it_learns_from_the_clock_in_force_and_not_from_its_wish() {
    let mut service = Service::new(Some("200ms"), Some(Hertz::from_mhz(1300.5)));
    service.ask(TRAINER, Request::Job(JobEvent::Start(Job::default())));
    service.serve(600, 1, 0.1);
    service.ask(TRAINER, Request::Close);
    assert!(service.serve(200, 1, 0.1) <= 0.05);
    assert!(service.pinned() < Some(mhz(1000)));
}

#[test]
fn one_job_may_both_train_and_serve() {
    let mut service = Service::new(None, None);
    let (latency_target, fixed_hz) = ("200ms".parse().ok(), Some(mhz(918)));
    let options = Options { latency_target, fixed_hz, ..Options::default() };
    service.ask(SERVER, Request::Open(LeaseSpec::govern(options)));
    service.serve(100, 1, 0.02);
    assert!(service.pinned() < Some(mhz(918)));
    service.ask(SERVER, Request::Job(JobEvent::Step { tokens: None }));
    assert_eq!(service.pinned(), Some(mhz(918)));
    service.serve(600, 1, 0.02);
    assert!(service.pinned() < Some(mhz(918)));
}

#[test]
fn without_a_target_a_server_keeps_the_stock_governor_and_is_told_once() {
    let mut service = Service::new(None, None);
    service.serve(100, 1, 0.02);
    assert_eq!((service.pinned(), service.warnings()), (None, 1));
    assert!(format!("{:?}", service.notices).contains("went back to the stock governor and"));
    service.ask(TRAINER, Request::Job(JobEvent::Start(Job::default())));
    assert_eq!(service.pinned(), TOP);

    let mut service = Service::new(None, Some(mhz(408)));
    service.serve(100, 1, 0.02);
    assert_eq!((service.pinned(), service.warnings()), (Some(mhz(408)), 0));
}

#[test]
fn letting_go_is_put_off_once_it_has_made_a_request_late() {
    let mut service = Service::new(Some("200ms"), None);
    let mut pins = Vec::new();
    for _ in 0..4 {
        service.ask(SERVER, Request::Job(JobEvent::Request { latency_s: Some(0.3) }));
        service.wait(15.0);
        pins.push(service.pinned());
    }
    assert_eq!(pins, [None, None, TOP, TOP]);
}

#[test]
fn arrivals_that_never_end_are_forgotten() {
    let mut service = Service::new(Some("200ms"), None);
    service.serve(100, 1, 0.02);
    (0..5000).for_each(|_| service.ask(SERVER, Request::Job(JobEvent::Arrival)));
    assert_eq!(service.pinned(), TOP);
    service.wait(11.0);
    assert_eq!(service.pinned(), None);
}
