//! Collect, plan and run, on the virtual board.

#[path = "../../../benches/phases.rs"]
mod bench;

use std::time::Duration;

use super::*;
use crate::dataset::{Appender, Cost, Kind, Profile};
use crate::measure::{Governed, WARM_UP};
use crate::plan::{self, Clocks, Plan, Schedule};
use crate::policy::{Job, LeaseSpec, Options, Timing, Verdict};
use crate::service::replay::Replay;
use crate::service::replay::phased::{ALIKE, MIXED, Phase};
use crate::testing::{mhz, shipped_curve};
use crate::units::{Hertz, Joules, Setting};

const TOP: Hertz = Hertz(1_300_500_000);

fn collect(runner: &mut Replay, rows: &mut Vec<(Part, Row)>) -> Result<Profiled> {
    let method =
        CollectMethod::Sweep { warm_up: WARM_UP, timing: Timing::default(), keep_running: false };
    let collection = Collection {
        workload: "job".into(),
        flags: Job::default(),
        knobs: Vec::new(),
        repeats: None,
        method,
        seed: 3,
    };
    profile(runner, &collection, rows, Voice::SILENT)
}

/// By way of the file, as `plan` gets it.
fn read_back(rows: &[(Part, Row)]) -> Profile {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("profile.csv");
    let (mut appender, _) = Appender::open_as(Kind::Profile, &path, &[]).unwrap();
    rows.iter().for_each(|(part, row)| appender.append_line(Some(part), row).unwrap());
    Profile::load(&path).unwrap().0
}

fn measured(job: &[Phase], seed: u64) -> Profile {
    let mut rows = Vec::new();
    collect(&mut Replay::phased(job, u64::MAX, seed), &mut rows).unwrap();
    read_back(&rows)
}

fn planned(profile: &Profile, bound: &str, switch_ms: u64) -> Plan {
    let switch_time = Duration::from_millis(switch_ms);
    let options = plan::SolverOptions {
        max_slowdown: bound.parse().unwrap(),
        switch_time,
        switch_energy_j: None,
    };
    Plan::of(profile, options).unwrap()
}

fn by_hand(phases: &[(&str, u32)], single: u32, bound: &str) -> Schedule {
    let clocks = |clock| Clocks { gpu_hz: mhz(clock), mem_hz: None };
    let phases = phases.iter().map(|(name, clock)| (name.to_string(), clocks(*clock)));
    Schedule::new(phases, Some(clocks(single)), bound.parse().unwrap()).unwrap()
}

fn waits_slowly() -> Schedule {
    by_hand(&[("data", 306), ("optimizer", 612)], 1224, "9%")
}

fn run(runner: &mut Replay, schedule: Schedule) -> Verdict {
    let spec = LeaseSpec::govern(Options { schedule: Some(schedule), ..Options::default() });
    let mut experiment = Governed::new(spec, true, Voice::SILENT);
    runner.run(&mut experiment).unwrap();
    experiment.verdict.unwrap()
}

fn truth(job: &[Phase], clock: Hertz) -> Cost {
    let costs = || job.iter().map(|phase| phase.cost(clock));
    Cost {
        time_s: costs().map(|cost| cost.time_s).sum(),
        energy_j: costs().map(|cost| cost.energy_j).sum(),
    }
}

/// The true saving against `single`, and slowdown against the top clock, of the last 100 steps.
fn ending(runner: &Replay, job: &[Phase], single: Hertz) -> (f64, f64) {
    let last = runner.phased.as_ref().unwrap().steps.iter().rev().take(100);
    let (time_s, energy_j) =
        last.fold((0.0, 0.0), |sum, step| (sum.0 + step.time_s, sum.1 + step.energy_j.0));
    (100.0 - energy_j / truth(job, single).energy_j.0, time_s / truth(job, TOP).time_s - 100.0)
}

#[test]
fn a_profile_adds_up_to_whole_steps_and_finds_each_phases_own_saving() {
    let (mut runner, mut rows) = (Replay::phased(&MIXED, u64::MAX, 1), Vec::new());
    let profiled = collect(&mut runner, &mut rows).unwrap();
    assert_eq!((profiled.new_rows, profiled.marked_rows), (4 * 8 * 2, 0));
    assert!(runner.now < Duration::from_secs(8 * 60), "{:?}", runner.now);
    let profile = read_back(&rows);
    let top_j = truth(&MIXED, TOP).energy_j;
    for setting in profile.phases[0].costs.keys() {
        let clock = setting.gpu_hz.unwrap();
        let step_j: Joules = profile.phases.iter().map(|phase| phase.costs[setting].energy_j).sum();
        assert!((step_j / truth(&MIXED, clock).energy_j - 1.0).abs() < 0.015, "{clock}");
        for (phase, real) in profile.phases.iter().zip(MIXED) {
            let (cost, top) = (phase.costs[setting], phase.costs[&Setting::gpu(Some(TOP))]);
            let error_j = (cost.energy_j - top.energy_j)
                - (real.cost(clock).energy_j - real.cost(TOP).energy_j);
            assert_eq!(phase.name, real.name);
            assert!((cost.time_s / real.cost(clock).time_s - 1.0).abs() < 0.02, "{clock} {real:?}");
            assert!((error_j / top_j).abs() < 0.02, "{clock} {real:?} {error_j}");
        }
    }
}

#[test]
fn a_schedule_that_pays_is_kept_and_keeps_its_bound() {
    for seed in 0..3 {
        let plan = planned(&measured(&MIXED, seed), "3%", 5);
        let mut runner = Replay::phased(&MIXED, 300, seed + 100);
        let verdict = run(&mut runner, plan.schedule().unwrap());
        assert!(verdict.kept, "{verdict}");
        let (saving_pct, slowdown_pct) =
            ending(&runner, &MIXED, plan.single_clock.unwrap().clocks.gpu_hz);
        assert!(saving_pct > 3.0 && slowdown_pct < 3.0, "{saving_pct} {slowdown_pct}");
        assert!((verdict.saving_pct.unwrap().mean - saving_pct).abs() < 1.0);
    }
}

#[test]
fn a_schedule_made_of_noise_gives_way_to_the_single_clock() {
    let plan = planned(&measured(&ALIKE, 1), "100%", 0);
    let mut runner = Replay::phased(&ALIKE, 400, 101);
    let verdict = run(&mut runner, plan.schedule().unwrap());
    assert!(verdict.to_string().starts_with("the single clock is kept"), "{verdict}");
    assert!(ending(&runner, &ALIKE, plan.single_clock.unwrap().clocks.gpu_hz).0.abs() < 0.2);
}

#[test]
fn a_schedule_that_saves_but_is_too_slow_or_wastes_is_dropped() {
    for (schedule, why) in [
        (by_hand(&[("data", 306), ("backward", 918)], 1224, "10%"), "slower than the 10%"),
        (by_hand(&[("backward", 306)], 1224, "900%"), "takes more energy"),
    ] {
        let mut runner = Replay::phased(&MIXED, 250, 1);
        let verdict = run(&mut runner, schedule);
        assert!(!verdict.kept && verdict.reason.contains(why), "{verdict}");
        assert!(ending(&runner, &MIXED, mhz(1224)).0.abs() < 0.2);
    }
}

#[test]
fn a_schedule_that_does_not_fit_the_job_is_not_tried() {
    let unmarked = Replay::new(&shipped_curve("bert-base/sst2"), 10, 1);
    let phased = || Replay::phased(&MIXED, 10, 1);
    for (mut runner, schedule, why) in [
        (unmarked, waits_slowly(), "marks no phases"),
        (
            phased(),
            by_hand(&[("data", 306), ("gemm", 612)], 1224, "9%"),
            "never marks gemm, only data",
        ),
        (
            phased(),
            by_hand(&[("data", 612), ("evaluation", 612)], 612, "9%"),
            "every phase its single clock",
        ),
    ] {
        let verdict = run(&mut runner, schedule);
        assert!(!verdict.kept && verdict.reason.contains(why), "{verdict}");
    }
}

#[test]
fn a_disturbed_trial_is_repeated_and_a_hopeless_one_given_up() {
    for (until_s, kept) in [(20, true), (999, false)] {
        let mut runner = Replay::phased(&MIXED, 200, 1);
        runner.meddle = Box::new(move |now, board| {
            board.overcurrent_events += u64::from(now.as_secs() < until_s)
        });
        let verdict = run(&mut runner, waits_slowly());
        assert_eq!(
            (verdict.kept, verdict.reason.contains("over-current")),
            (kept, !kept),
            "{verdict}"
        );
    }
}

#[test]
fn short_phases_are_timed_but_not_varied_and_accumulation_is_summed() {
    let [data, forward, backward, optimizer] = ALIKE;
    let job = [data, forward, backward, data, forward, backward, optimizer];
    let mut rows = Vec::new();
    let phases = collect(&mut Replay::phased(&job, u64::MAX, 1), &mut rows).unwrap().phases;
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
    let (whole, mut rows) = (|| Replay::phased(&MIXED, u64::MAX, 2), Vec::new());
    let error = collect(&mut Replay::phased(&MIXED, 120, 1), &mut rows).unwrap_err();
    assert!(format!("{error:#}").contains("the same command resumes"), "{error:#}");
    let kept = rows.len();
    assert!((8..40).contains(&kept) && kept % 4 == 0);
    assert_eq!(collect(&mut whole(), &mut rows).unwrap().new_rows, 64 - kept);
    assert_eq!(collect(&mut whole(), &mut rows).unwrap().new_rows, 0);

    let mut larger = whole();
    larger.profile.job.features.batch_size = Some(4);
    let unmarked = Replay::new(&shipped_curve("bert-base/sst2"), 999, 1);
    let shorter = Replay::phased(&MIXED[1..], 999, 1);
    for (mut runner, why) in
        [(larger, "features differ"), (unmarked, "marks no phases"), (shorter, "has data")]
    {
        let error = collect(&mut runner, &mut rows).unwrap_err();
        assert!(error.to_string().contains(why) && rows.len() == 64, "{error:#}");
    }
}

#[test]
fn one_disturbed_window_marks_all_the_rows_made_from_it() {
    let (mut runner, mut rows) = (Replay::phased(&MIXED, u64::MAX, 1), Vec::new());
    runner.meddle = Box::new(|_, board| {
        board.overcurrent_events += u64::from(board.requests[0].user.max == mhz(306))
    });
    assert_eq!(collect(&mut runner, &mut rows).unwrap().marked_rows, 8);
    assert!(
        rows.iter().all(|(_, row)| row.marks.is_empty() != (row.setting.gpu_hz == Some(mhz(306))))
    );
}
