//! What a server learns of its work: by model, by an energy counter, and for its next run.

use std::time::Duration;

use jetgov::job::{JobRunner, Runtime};
use jetgov::sim::{LEASE, Physics, SimJob, Simulator, Task};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::outcome::{MissCause, Served};
use jetgov_core::types::{Completion, Job, JobEvent, ModelName, Platform, ServerEvent};
use jetgov_daemon::engine::Request;

use super::*;
use crate::rigs::{close, send};

/// A card, or a board, whose stock governor runs all work at the top clock.
fn board() -> Simulator {
    let platform = Platform { rails: vec!["VDD_IN".into()], ..Platform::default() };
    Simulator::new(&platform, Physics::ORIN, SimJob::of([Task::new(computing(1.0))]), 1)
}

fn open(sim: &mut Simulator, options: Options) {
    send(sim, LEASE, Request::Open(LeaseSpec::govern(options)));
    let job = Job { command: Some("llama-server".into()), ..Job::default() };
    send(sim, LEASE, Request::Job(JobEvent::Start(job)));
}

fn within_a_second() -> Options {
    Options { latency_target: "1s".parse().ok(), ..Options::default() }
}

/// One reply of 20 tokens, which takes `top_s` at the top clock, and then a rest.
fn reply(sim: &mut Simulator, model: &str, top_s: f64, rest_s: f64) {
    let tell = |sim: &mut _, event| send(sim, LEASE, Request::Job(JobEvent::Server(event)));
    let began = sim.now();
    tell(sim, ServerEvent::Arrival { id: None });
    sim.start_job(SimJob::of([Task::new(computing(top_s))])).unwrap();
    while sim.poll_job().exit.is_none() {
        sim.wait(Duration::from_secs(1));
    }
    tell(sim, ServerEvent::Named { id: None, model: ModelName::from(model).unwrap() });
    let latency_s = Some((sim.now() - began).as_secs_f64());
    let answer =
        Completion { latency_s, tokens: Some(20), sees_queue: true, ..Completion::default() };
    tell(sim, ServerEvent::Request(answer));
    sim.rest(Duration::from_secs_f64(rest_s)).unwrap();
}

fn served(sim: &mut Simulator) -> Served {
    close(sim).summary.unwrap().served.unwrap()
}

#[test]
fn each_model_has_its_own_joules_a_token_and_a_slow_one_is_not_blamed_on_a_saving() {
    let mut sim = board();
    open(&mut sim, within_a_second());
    for _ in 0..60 {
        reply(&mut sim, "small", 0.3, 1.0);
        reply(&mut sim, "large", 1.5, 4.0);
    }
    let served = served(&mut sim);
    let of = |name| served.models.iter().find(|it| it.model == name).unwrap();
    let (small, large) = (of("small"), of("large"));
    assert!(small.late_requests <= 3 && large.late_requests == 60, "{served:?}");
    assert!(large.joules_per_token.unwrap() > 4.0 * small.joules_per_token.unwrap(), "{served:?}");
    assert_eq!(served.missed_because, Some(MissCause::TopClock));
}

#[test]
fn it_learns_on_a_card_that_counts_its_energy() {
    let mut sim = board();
    sim.board().counted_j = Some(Joules(0.0));
    open(&mut sim, within_a_second());
    (0..300).for_each(|_| reply(&mut sim, "small", 0.3, 0.5));
    let claim = served(&mut sim).against_stock.unwrap();
    assert!(claim.saving_pct > 15.0 + claim.saving_margin_pct, "{claim:?}");
}

#[test]
fn its_next_run_saves_sooner() {
    let mut sim = board();
    let mut first_replies_j = || {
        open(&mut sim, within_a_second());
        let before_j = sim.energy_j;
        (0..40).for_each(|_| reply(&mut sim, "small", 0.3, 0.5));
        let spent_j = sim.energy_j - before_j;
        (0..260).for_each(|_| reply(&mut sim, "small", 0.3, 0.5));
        close(&mut sim);
        spent_j
    };
    let (first_j, second_j) = (first_replies_j(), first_replies_j());
    assert!(second_j.0 < 0.98 * first_j.0, "{first_j:?} {second_j:?}");
}
