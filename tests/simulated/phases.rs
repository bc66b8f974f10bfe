//! Collect, plan and run, on the virtual board.

use std::time::Duration;

use jetgov::dataset::Profile;
use jetgov::job::Runtime;
use jetgov::sim::{ENOUGH_STEPS, IncidentKind, LEASE, Simulator};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::model::{Clocks, Schedule};
use jetgov_core::outcome::Verdict;
use jetgov_core::types::{Joules, Setting};
use jetgov_daemon::words::{Describe, verdict_reason};

use crate::rigs::phases::{
    ALIKE, MIXED, MadeUpPhase, collect, ending, phased, planned, read_back, run,
};
use crate::rigs::{TOP, close, incident, mhz, play, shipped_curve};

fn measured(job: &[MadeUpPhase], seed: u64) -> Profile {
    let mut rows = Vec::new();
    collect(&mut phased(job, ENOUGH_STEPS, seed), &mut rows).unwrap();
    read_back(&rows)
}

fn by_hand(phases: &[(&str, u32)], single: u32, bound: &str) -> Schedule {
    let clocks = |clock| Clocks { gpu_hz: mhz(clock), mem_hz: None };
    let phases = phases.iter().map(|(name, clock)| (name.to_string(), clocks(*clock)));
    Schedule::new(phases, Some(clocks(single)), bound.parse().unwrap())
}

fn waits_slowly() -> Schedule {
    by_hand(&[("data", 306), ("optimizer", 612)], 1224, "9%")
}

#[test]
fn a_profile_adds_up_to_whole_steps_and_finds_each_phases_own_saving() {
    let (mut sim, mut rows) = (phased(&MIXED, ENOUGH_STEPS, 1), Vec::new());
    let profiled = collect(&mut sim, &mut rows).unwrap();
    assert_eq!((profiled.new_rows, profiled.marked_rows), (4 * 8 * 2, 0));
    assert!(sim.now() < Duration::from_secs(8 * 60), "{:?}", sim.now());
    let profile = read_back(&rows);
    let truth = |clock| sim.job.cost(Setting::gpu(Some(clock)));
    let top_j = truth(TOP).energy_j;
    for setting in profile.phases[0].costs.keys() {
        let clock = setting.gpu_hz.unwrap();
        let step_j: Joules = profile.phases.iter().map(|phase| phase.costs[setting].energy_j).sum();
        assert!((step_j / truth(clock).energy_j - 1.0).abs() < 0.015, "{clock}");
        for (phase, real) in profile.phases.iter().zip(MIXED) {
            let (cost, top) = (phase.costs[setting], phase.costs[&Setting::gpu(Some(TOP))]);
            let error_j = (cost.energy_j - top.energy_j)
                - (real.cost(clock).energy_j - real.cost(TOP).energy_j);
            assert_eq!(phase.name, real.name);
            let error_s = cost.time_s - real.cost(clock).time_s;
            assert!((error_s / truth(clock).time_s).abs() < 0.01, "{clock} {real:?}");
            assert!((error_j / top_j).abs() < 0.02, "{clock} {real:?} {error_j}");
        }
    }
}

#[test]
fn a_schedule_that_pays_is_kept_and_keeps_its_bound() {
    for seed in 0..3 {
        let plan = planned(&measured(&MIXED, seed), "3%", 5);
        let mut sim = phased(&MIXED, 300, seed + 100);
        let verdict = run(&mut sim, plan.schedule());
        assert!(verdict.is_kept(), "{verdict:?}");
        let (saving_pct, slowdown_pct) = ending(&sim, plan.single_clock.unwrap().clocks.gpu_hz);
        assert!(saving_pct > 3.0 && slowdown_pct < 3.0, "{saving_pct} {slowdown_pct}");
        let Verdict::Tried { saving_pct: claimed, .. } = verdict else { panic!() };
        assert!((claimed.mean - saving_pct).abs() < 1.0);
    }
}

#[test]
fn a_schedule_made_of_noise_gives_way_to_the_single_clock() {
    let plan = planned(&measured(&ALIKE, 1), "100%", 0);
    let mut sim = phased(&ALIKE, 400, 101);
    let verdict = run(&mut sim, plan.schedule());
    assert!(verdict.describe().starts_with("the single clock is kept"), "{verdict:?}");
    assert!(ending(&sim, plan.single_clock.unwrap().clocks.gpu_hz).0.abs() < 0.2);
}

#[test]
fn a_schedule_that_saves_but_is_too_slow_or_wastes_is_dropped() {
    for (schedule, why) in [
        (by_hand(&[("data", 306), ("backward", 918)], 1224, "10%"), "slower than the 10%"),
        (by_hand(&[("backward", 306)], 1224, "900%"), "takes more energy"),
    ] {
        let mut sim = phased(&MIXED, 250, 1);
        let verdict = run(&mut sim, schedule);
        assert!(!verdict.is_kept() && verdict_reason(&verdict).contains(why), "{verdict:?}");
        assert!(ending(&sim, mhz(1224)).0.abs() < 0.2);
    }
}

#[test]
fn a_schedule_that_does_not_fit_the_job_is_not_tried() {
    let unmarked = Simulator::replay(&shipped_curve("bert-base/sst2"), 10, 1);
    let mixed = || phased(&MIXED, 10, 1);
    for (mut sim, schedule, why) in [
        (unmarked, waits_slowly(), "marks no phases"),
        (
            mixed(),
            by_hand(&[("data", 306), ("gemm", 612)], 1224, "9%"),
            "never marks gemm, only data",
        ),
        (
            mixed(),
            by_hand(&[("data", 612), ("evaluation", 612)], 612, "9%"),
            "every phase its single clock",
        ),
    ] {
        let verdict = run(&mut sim, schedule);
        assert!(!verdict.is_kept() && verdict_reason(&verdict).contains(why), "{verdict:?}");
    }
}

#[test]
fn a_disturbed_trial_is_repeated_and_a_hopeless_one_given_up() {
    for (until_s, kept) in [(12, true), (999, false)] {
        let mut sim = phased(&MIXED, 200, 1);
        sim.incidents.push(incident(0, until_s, IncidentKind::SensorFails));
        let verdict = run(&mut sim, waits_slowly());
        assert_eq!(
            (verdict.is_kept(), verdict_reason(&verdict).contains("no readings")),
            (kept, !kept),
            "{verdict:?}"
        );
    }
}

#[test]
fn short_phases_are_timed_but_not_varied_and_accumulation_is_summed() {
    let [data, forward, backward, optimizer] = ALIKE;
    let job = [data, forward, backward, data, forward, backward, optimizer];
    let mut rows = Vec::new();
    let phases = collect(&mut phased(&job, ENOUGH_STEPS, 1), &mut rows).unwrap().phases;
    let told =
        Vec::from_iter(phases.iter().map(|phase| (phase.phase.as_str(), phase.runs, phase.varied)));
    assert_eq!(
        told,
        [("data", 2, false), ("forward", 2, true), ("backward", 2, true), ("optimizer", 1, true)]
    );
    let profile = read_back(&rows);
    assert!(profile.phases.iter().all(|phase| phase.costs.len() == 8));
    assert!((profile.phases[1].costs[&Setting::gpu(Some(TOP))].time_s - 0.16).abs() < 0.003);
}

#[test]
fn an_interrupted_profile_resumes_but_not_for_another_job() {
    let (whole, mut rows) = (|| phased(&MIXED, 2000, 2), Vec::new());
    let error = collect(&mut phased(&MIXED, 120, 1), &mut rows).unwrap_err();
    assert!(format!("{error:#}").contains("the same command resumes"), "{error:#}");
    let kept = rows.len();
    assert!((8..40).contains(&kept) && kept % 4 == 0);
    assert_eq!(collect(&mut whole(), &mut rows).unwrap().new_rows, 64 - kept);
    assert_eq!(collect(&mut whole(), &mut rows).unwrap().new_rows, 0);

    let mut larger = whole();
    larger.job.description.features.batch_size = Some(4);
    let unmarked = Simulator::replay(&shipped_curve("bert-base/sst2"), 999, 1);
    let shorter = phased(&MIXED[1..], 999, 1);
    for (mut sim, why) in
        [(larger, "features differ"), (unmarked, "marks no phases"), (shorter, "has data")]
    {
        let error = collect(&mut sim, &mut rows).unwrap_err();
        assert!(error.to_string().contains(why) && rows.len() == 64, "{error:#}");
    }
}

#[test]
fn one_disturbed_window_marks_all_the_rows_made_from_it() {
    let (mut sim, mut rows) = (phased(&MIXED, ENOUGH_STEPS, 1), Vec::new());
    sim.incidents.push(incident(0, 9999, IncidentKind::Overcurrent(mhz(1122)..=mhz(1122))));
    assert_eq!(collect(&mut sim, &mut rows).unwrap().marked_rows, 8);
    assert!(
        rows.iter().all(|(_, row)| row.marks.is_empty() != (row.setting.gpu_hz == Some(mhz(1122))))
    );
}

#[test]
fn a_profile_that_is_faster_at_a_lower_clock_is_called_noise() {
    let backwards = ALIKE.map(|phase| MadeUpPhase { clock_bound: -0.25, ..phase });
    for (job, is_noise) in [(ALIKE, false), (backwards, true)] {
        let profiled = collect(&mut phased(&job, ENOUGH_STEPS, 0), &mut Vec::new()).unwrap();
        assert_eq!(profiled.too_fast_at.is_some(), is_noise);
    }
}

#[test]
fn a_schedules_claim_covers_the_whole_run_across_a_reload() {
    let claim = |reloads: bool| {
        let mut sim = phased(&MIXED, ENOUGH_STEPS, 1);
        let options = Options { schedule: Some(waits_slowly()), ..Options::default() };
        sim.open_lease(LeaseSpec::govern(options)).unwrap();
        sim.start_job(sim.job.clone()).unwrap();
        play(&mut sim, Duration::from_secs(500), Some(LEASE));
        if reloads {
            sim.engine.set_defaults(sim.now(), Options::default());
        }
        play(&mut sim, Duration::from_secs(600), Some(LEASE));
        close(&mut sim).summary.unwrap().claim().unwrap()
    };
    let (reloaded, plain) = (claim(true), claim(false));
    assert!((0.8..1.2).contains(&(reloaded.saved_j / plain.saved_j)), "{reloaded:?} {plain:?}");
}
