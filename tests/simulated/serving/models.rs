//! Language models that batch their replies.

use std::time::Duration;

use jetgov::dataset::{Curve, Point};
use jetgov::sim::{Prompt, SimJob};
use jetgov_core::outcome::Served;
use jetgov_core::types::{Joules, Knob, Setting};
use jetgov_daemon::words::Describe;

use super::curve;
use crate::rigs::serving::{Driver, Metric, Scenario, Server, arrivals, language_model};
use crate::rigs::{TOP, close, mhz, orin_clocks};

const END_S: f64 = 1500.0;
const TOKEN_S: f64 = 0.04;

/// `share` of the work's time stretches as the clock falls.
fn phase(share: f64) -> Curve {
    let mut curve = curve(|_| 1.0);
    for (clock, point) in &mut curve.points {
        let speed = clock.mhz() / TOP.mhz();
        let time_s = 1.0 - share + share / speed;
        *point = Point::new(Joules((6.0 + 20.0 * speed * speed) * time_s), Some(time_s));
    }
    curve
}

/// A prompt about every 6 s, and half a minute at the end for the last replies.
fn prompts(seed: u64) -> Vec<Prompt> {
    let prompt = |(at_s, size): (f64, f64)| Prompt {
        at: Duration::from_secs_f64(at_s),
        prompt_tokens: (300.0 * size * size) as u64,
        tokens: (60.0 * size) as u64,
    };
    let load = |at_s| if at_s < 10.0 { 0.0 } else { 0.008 };
    arrivals(seed, END_S - 30.0, load).into_iter().map(prompt).collect()
}

fn scenario(curves: [&Curve; 2], seed: u64) -> Scenario {
    let batching = language_model(curves, TOKEN_S, &prompts(seed), seed);
    Scenario::new(curves[1], SimJob::batched(batching), seed)
}

/// Prompts that only compute, and replies that mostly wait for memory.
fn chat(seed: u64) -> Scenario {
    scenario([&phase(1.0), &phase(0.15)], seed)
}

/// With targets that are these multiples of what the top clock achieves.
fn targeted(mut scenario: Scenario, first_token: f64, token_gap: f64) -> Scenario {
    let at_top = scenario.run(Driver::Fixed(Setting::gpu(Some(TOP))), END_S).answers;
    for (figure, slack) in [(Metric::FirstToken, first_token), (Metric::TokenGap, token_gap)] {
        figure.limit(&mut scenario.options, slack * figure.percentile(&at_top, 95.0));
    }
    scenario
}

fn served(mut server: Server) -> Served {
    close(&mut server.sim).summary.unwrap().served.unwrap()
}

fn mean_latency_s(server: &Server) -> f64 {
    let total_s: f64 = server.answers.iter().filter_map(|answer| answer.latency_s).sum();
    total_s / server.answers.len() as f64
}

#[test]
fn a_clock_for_each_phase_beats_every_fixed_clock_that_holds_the_targets() {
    let scenario = targeted(chat(1), 1.2, 2.0);
    let fixed = orin_clocks().into_iter().map(|clock| Driver::Fixed(Setting::gpu(Some(clock))));
    let fixed = fixed.map(|driver| scenario.run(driver, END_S));
    let holding = fixed.filter(|server| server.late_share() <= 0.05);
    let best_j = holding.map(|server| server.sim.energy_j.0).fold(f64::MAX, f64::min);

    let mut server = scenario.run(Driver::Announced, END_S);
    assert!(server.late_share() <= 0.05, "{}", server.late_share());
    assert!(server.sim.energy_j.0 < 0.9 * best_j, "{} of {best_j}", server.sim.energy_j.0);
    let said = close(&mut server.sim).summary.unwrap().choice.unwrap().describe();
    assert!(said.contains(" for prompts, ") && said.contains(" for replies "), "{said}");
}

#[test]
fn a_tight_rate_of_tokens_is_held_too() {
    for seed in 1..=3 {
        let scenario = targeted(scenario([&phase(1.0), &phase(0.8)], seed), 3.0, 1.25);
        let late_share = scenario.run(Driver::Announced, END_S).late_share();
        assert!(late_share <= 0.05, "{seed}: {late_share}");
    }
}

#[test]
fn the_summary_gives_what_the_clients_saw() {
    let server = targeted(chat(2), 2.0, 2.0).run(Driver::Announced, END_S);
    let (answers, energy_j) = (server.answers.clone(), server.sim.energy_j);
    let served = served(server);

    let tokens: u64 = answers.iter().filter_map(|answer| answer.tokens).sum();
    assert_eq!((served.requests, served.tokens), (answers.len() as u64, Some(tokens)));
    let figures = [served.first_token_s.unwrap(), 1.0 / served.tokens_per_second.unwrap()];
    for (figure, own_s) in [Metric::FirstToken, Metric::TokenGap].into_iter().zip(figures) {
        assert!((0.999..1.011).contains(&(own_s / figure.percentile(&answers, 95.0))));
    }
    // The rest is the board's idling.
    let work_share = served.joules_per_token.unwrap() * tokens as f64 / energy_j.0;
    assert!((0.6..0.95).contains(&work_share), "{work_share}");
}

#[test]
fn a_chat_saves_and_the_margin_of_its_claim_holds() {
    let outcomes = [2, 3, 4, 5].map(|seed| {
        let scenario = targeted(chat(seed), 2.0, 2.0);
        let [stock, own] = [Driver::Stock, Driver::Announced].map(|it| scenario.run(it, END_S));
        let true_pct = 100.0 * (1.0 - own.sim.energy_j / stock.sim.energy_j);
        let claim = served(own).against_stock.unwrap();
        (true_pct, (claim.saving_pct - true_pct).abs() <= claim.saving_margin_pct)
    });
    // In one of these worlds no fixed clock that holds the targets beats the stock governor.
    assert!(outcomes.iter().all(|(true_pct, _)| *true_pct > -1.0), "{outcomes:?}");
    assert!(
        outcomes.iter().filter(|(pct, holds)| *pct > 8.0 && *holds).count() >= 3,
        "{outcomes:?}"
    );
}

#[test]
fn with_no_target_it_saves_what_it_can_within_5_pct_of_the_stock_governors_speed() {
    for (decode_share, least_saving) in [(0.05, 0.08), (1.0, -0.01)] {
        let scenario = scenario([&phase(1.0), &phase(decode_share)], 3);
        let [stock, own] = [Driver::Stock, Driver::Announced].map(|it| scenario.run(it, END_S));
        let slowdown = mean_latency_s(&own) / mean_latency_s(&stock);
        let saving = 1.0 - own.sim.energy_j / stock.sim.energy_j;
        assert!(slowdown <= 1.05 && saving >= least_saving, "{slowdown} {saving}");
    }
}

#[test]
fn with_knobs_the_cpus_clock_saves_what_the_gpus_cannot() {
    let mut curve = phase(1.0);
    curve.points.values_mut().for_each(|it| it.energy_j = Joules(20.0 * it.time_s.unwrap()));
    let gpu_alone = curve.points.clone();
    for (cpu_mhz, power_share) in [(730, 0.7), (1190, 0.8), (1728, 1.0)] {
        for (clock, point) in &gpu_alone {
            let setting = Setting::gpu(Some(*clock)).with(Knob::Cpu, Some(mhz(cpu_mhz)));
            let energy_j = Joules(power_share * point.energy_j.0);
            curve.grid.insert(setting, Point::new(energy_j, point.time_s));
        }
    }
    let mut scenario = targeted(scenario([&curve; 2], 4), 1.5, 1.5);
    let without = scenario.run(Driver::Announced, END_S);
    scenario.options.knobs = Some(vec![Knob::Gpu, Knob::Cpu]);
    let with = scenario.run(Driver::Announced, END_S);
    let ratio = with.sim.energy_j / without.sim.energy_j;
    assert!(ratio < 0.9 && with.late_share() <= 0.05, "{ratio} {}", with.late_share());
}
