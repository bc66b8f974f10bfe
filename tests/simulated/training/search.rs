//! Finding the best setting.

use jetgov::dataset::{self, Point};
use jetgov::job::Runtime;
use jetgov::sim::Ending;
use jetgov_core::governor::Options;
use jetgov_core::types::{JobEvent, Joules, Knob, Objective, Setting};
use jetgov_daemon::engine::Request;
use jetgov_daemon::words::choice_reason;

use super::*;
use crate::rigs::training::{ACCUMULATED, KINDS, PADDED, Reports, Training};

#[test]
fn each_kind_of_job_finds_its_best_clock_in_a_world_drawn_at_random() {
    let curves = dataset::shipped();
    for batches in KINDS {
        let regrets = curves.iter().zip(0..).map(|(curve, seed)| {
            Training::drawn(curve, batches, 600.0, seed).run(from(918)).1.from(90.0).regret_pct()
        });
        let mean = regrets.sum::<f64>() / curves.len() as f64;
        assert!(mean < 1.2, "{}: {mean}", batches.name);
    }
}

#[test]
fn an_even_job_is_there_in_30_seconds_wherever_its_bottom_lies() {
    for bottom in [0.24, 0.45, 0.8] {
        let curve = u_around(bottom);
        let (choice, truth) =
            Training::new(&curve, EVEN, 60.0, 1).run_for(Options::default(), 30.0);
        assert!(truth.regret_pct_of(choice) < 1.0, "{bottom}: {choice}");
    }
}

#[test]
fn a_step_of_32_passes_is_measured_as_fast_as_any_job() {
    let curve = u_around(0.4);
    let batches = Batches { passes_a_step: 32, pass_s: 0.7, ..ACCUMULATED };
    let (choice, truth) = Training::new(&curve, batches, 200.0, 2).run_for(from(918), 90.0);
    assert!(truth.regret_pct_of(choice) < 1.0, "{choice}");
}

#[test]
fn a_released_client_with_steps_of_10_seconds_is_near_its_best_in_two_minutes() {
    let curve = u_around(0.5);
    let job =
        Training { reports: Reports::BareSteps, ..Training::new(&curve, steps_of(10.0), 400.0, 3) };
    let (choice, truth) = job.run_for(from(918), 130.0);
    assert!(truth.regret_pct_of(choice) < 1.0, "{choice}");
}

#[test]
fn tokens_that_come_and_go_still_lead_near_the_best() {
    let curve = u_around(0.45);
    let mut sim =
        Training { reports: Reports::Steps, ..Training::new(&curve, PADDED, 400.0, 4) }.simulator();
    edit(&mut sim.job, |tasks| {
        tasks.iter_mut().step_by(3).for_each(|it| it.ending = Ending::BareStep)
    });
    let (record, truth) = crate::rigs::training::govern(&mut sim, from(1020));
    assert!(truth.from(90.0).regret_pct() < 2.0);
    assert_true(claim_of(&record).unwrap(), &truth);
}

#[test]
fn where_no_clock_beats_the_stock_governor_it_ends_there_and_says_so() {
    let rising = made_up(|share| (1.0 / share.sqrt(), 1.0 / share));
    let flat = made_up(|share| (1.0, 0.5 + 0.5 / share));
    for (curve, batches) in [(&rising, PADDED), (&flat, EVEN)] {
        let (record, truth) = Training::new(curve, batches, 600.0, 5).run(from(714));
        let choice = record.choice.unwrap();
        assert_eq!(choice.setting, Setting::STOCK);
        assert!(choice_reason(&choice).contains("no clock beats the stock governor"));
        assert!(truth.against(truth.stock()).saving_pct > -1.0);
    }
}

#[test]
fn off_its_own_board_the_built_in_tree_is_only_a_hint() {
    let curve = u_around(0.5);
    let mut sim = Training::new(&curve, EVEN, 60.0, 6).simulator();
    start(&mut sim, Options::default());
    assert_eq!(share_at(&train(&mut sim, 1.5), Setting::STOCK), 1.0);
    train(&mut sim, 40.0);
    assert!([pin(612), pin(714)].contains(&last_choice(&sim)));
}

#[test]
fn a_small_share_of_the_job_keeps_testing_the_choice_and_the_stock_governor() {
    let curve = u_around(0.47);
    let mut sim = Training::new(&curve, EVEN, 1800.0, 7).simulator();
    start(&mut sim, from(510));
    train(&mut sim, 300.0);
    let later = train(&mut sim, 1500.0);
    assert!((0.9..0.998).contains(&share_at(&later, pin(612))));
    assert!(
        later.contains(&Setting::STOCK) && later.iter().any(|it| [pin(510), pin(714)].contains(it))
    );
}

#[test]
fn it_follows_a_job_that_changes_whether_or_not_the_job_says_so() {
    let (before, after) = (u_around(0.35), u_around(0.8));
    for says_so in [true, false] {
        let mut sim = Training::new(&before, EVEN, 999.0, 8).simulator();
        start(&mut sim, from(510));
        train(&mut sim, 90.0);
        let mut changed = Training::new(&after, steps_of(0.3), 999.0, 8).job();
        changed.description.features.batch_size =
            Some(64).filter(|_| says_so).or(before.features.batch_size);
        sim.start_job(changed).unwrap();
        train(&mut sim, 90.0);
        assert!(last_choice(&sim).gpu_hz >= Some(mhz(918)), "{says_so}: {}", last_choice(&sim));
    }
}

#[test]
fn energy_times_time_leads_to_a_faster_clock() {
    let curve = u_around(0.4);
    let job = Training::new(&curve, EVEN, 90.0, 9);
    let clock = |objective| job.run(Options { objective, ..from(816) }).0.choice.unwrap().setting;
    assert_eq!(clock(None), pin(510));
    assert!(clock(Some(Objective::Edp)).gpu_hz.is_none_or(|clock| clock >= mhz(1020)));
}

#[test]
fn three_clocks_are_searched_together_and_all_put_back() {
    let mut curve = u_around(0.6);
    for (clock, point) in curve.points.clone() {
        for (cpu, mem) in (2..=11).flat_map(|cpu| [665, 2133, 3199].map(|mem| (cpu * 200, mem))) {
            let off = |clock: u32, best: f64| 1.0 + 0.2 * (f64::from(clock) / best).ln().powi(2);
            let factor = off(cpu, 800.0) * off(mem, 2133.0) / off(2200, 800.0) / off(3199, 2133.0);
            let setting =
                Setting { gpu_hz: Some(clock), cpu_hz: Some(mhz(cpu)), mem_hz: Some(mhz(mem)) };
            curve
                .grid
                .insert(setting, Point { energy_j: Joules(point.energy_j.0 * factor), ..point });
        }
    }
    let job = Training::new(&curve, EVEN, 240.0, 10);
    let mut alone = job.simulator();
    start(&mut alone, from(510));
    assert!(train(&mut alone, 60.0).iter().all(|setting| setting.cpu_hz.is_none()));

    let mut sim = job.simulator();
    let options = Options { knobs: Some(vec![Knob::Cpu, Knob::Mem]), ..from(510) };
    let (record, truth) = crate::rigs::training::govern(&mut sim, options);
    assert!(truth.regret_pct_of(record.choice.unwrap().setting) < 1.0);
    assert_eq!(sim.board().setting(), Setting::STOCK);
}

#[test]
fn a_job_that_describes_itself_before_every_step_is_still_searched() {
    let curve = u_around(0.4);
    let mut sim = Training::new(&curve, EVEN, 999.0, 11).simulator();
    start(&mut sim, from(918));
    for _ in 0..150 {
        let start = JobEvent::Start(sim.job.description.clone());
        crate::rigs::send(&mut sim, LEASE, Request::Job(start));
        train(&mut sim, 0.4);
    }
    assert_eq!(last_choice(&sim), pin(510));
}
