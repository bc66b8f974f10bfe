//! Servers that time only their own work, while others wait or are lost in front of it.

use std::time::Duration;

use jetgov::job::{JobRunner, Runtime};
use jetgov::sim::{LEASE, SimJob, Task};
use jetgov_core::outcome::{Served, Warning};
use jetgov_core::types::{Completion, JobEvent, ServerEvent};
use jetgov_daemon::engine::Request;
use jetgov_daemon::words::Describe;

use super::{computing, falling, usual_clock};
use crate::rigs::serving::{Driver, Scenario, Server};
use crate::rigs::{TOP, close, mhz, send, warnings};

/// Takes one request at a time, under a target of 200 ms. Its work only computes.
struct Handler {
    server: Server,
    top_s: f64,
    fps: Option<f64>,
}

impl Handler {
    fn new(top_s: f64, fps: Option<f64>) -> Self {
        // The scenario's own request never comes; it only gives the board its clocks.
        let server = Scenario::queue(&falling(), &[(1e6, 1.0)], 1).start(Driver::Announced);
        Self { server, top_s, fps }
    }

    fn now_s(&self) -> f64 {
        self.server.sim.now().as_secs_f64()
    }

    /// Gives the time that it took.
    fn work(&mut self) -> f64 {
        let (began_s, sim) = (self.now_s(), &mut self.server.sim);
        sim.start_job(SimJob::of([Task::new(computing(self.top_s))])).unwrap();
        while sim.poll_job().exit.is_none() {
            sim.wait(Duration::from_secs(1));
        }
        self.now_s() - began_s
    }

    /// Gives what its client waited.
    fn answer(&mut self, arrived_s: f64) -> f64 {
        self.wait(arrived_s - self.now_s());
        self.tell(ServerEvent::Arrival { id: None });
        let latency_s = self.work();
        let answer =
            Completion { latency_s: Some(latency_s), fps: self.fps, ..Completion::default() };
        self.tell(ServerEvent::Request(answer));
        self.now_s() - arrived_s
    }

    /// Takes the newest of the camera's frames each time, and gives how many it never took.
    fn film(&mut self, frames: u64) -> u64 {
        let fps = self.fps.unwrap();
        let (mut frame, mut taken) = (0, 0);
        while frame < frames {
            self.answer(frame as f64 / fps);
            taken += 1;
            frame = (frame + 1).max((self.now_s() * fps) as u64);
        }
        frames - taken
    }

    fn wait(&mut self, time_s: f64) {
        self.server.sim.rest(Duration::from_secs_f64(time_s.max(0.0))).unwrap();
    }

    fn tell(&mut self, event: ServerEvent) {
        send(&mut self.server.sim, LEASE, Request::Job(JobEvent::Server(event)));
    }

    fn served(mut self) -> Served {
        close(&mut self.server.sim).summary.unwrap().served.unwrap()
    }
}

#[test]
fn the_clock_never_falls_so_far_that_a_queue_builds_in_front_of_a_handler() {
    // Its own time would hold the target at 612 MHz, where it takes longer than requests are apart.
    let mut handler = Handler::new(0.08, None);
    let waits_s = Vec::from_iter((0..2400).map(|index| handler.answer(f64::from(index) / 8.0)));
    let late = waits_s.iter().filter(|wait_s| **wait_s > 0.2).count();
    assert!(late <= waits_s.len() / 20, "{late}");
    assert!(!handler.served().hidden_queue);
}

#[test]
fn work_that_fills_the_time_gets_the_top_clock_and_is_not_called_within_the_target() {
    let mut handler = Handler::new(0.14, None);
    let waits_s = Vec::from_iter((0..200).map(|index| handler.answer(f64::from(index) / 8.0)));
    assert!(waits_s[199] > 2.0 && handler.server.pinned() == Some(TOP));
    assert_eq!(warnings(&handler.server.sim), [&Warning::HiddenQueue]);
    let said = handler.served().describe();
    assert!(said.contains("jetgov proxy") && !said.contains("within"), "{said}");
}

#[test]
fn a_camera_keeps_its_frames_below_the_top_clock() {
    let mut handler = Handler::new(0.015, Some(30.0));
    let dropped = handler.film(3000);
    assert!(dropped <= 150, "{dropped}");
    let clock = usual_clock(&handler.server.sim, 1000);
    assert!((mhz(612)..=mhz(918)).contains(&clock), "{clock}");
    assert!(!handler.served().is_missed());
}

#[test]
fn dropped_frames_are_misses_however_fast_the_others_were() {
    let mut handler = Handler::new(0.055, Some(30.0));
    let dropped = handler.film(900);
    assert_eq!(handler.server.pinned(), Some(TOP));
    let served = handler.served();
    assert!(dropped > 300 && served.dropped_frames.unwrap().abs_diff(dropped) <= 2, "{served:?}");
    assert!(served.is_missed() && !served.describe().contains("within"), "{}", served.describe());
}
