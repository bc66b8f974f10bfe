//! The figures of docs/results.md: `cargo bench --bench phases`.

#![allow(clippy::print_stdout, reason = "a benchmark is run by hand")]

#[path = "../tests/rigs/mod.rs"]
mod rigs;

use jetgov::report::table::table;
use jetgov::sim::ENOUGH_STEPS;
use jetgov_core::outcome::Verdict;
use jetgov_core::types::{Demand, Setting};
use jetgov_daemon::actuator::Actuator;
use jetgov_daemon::board::jetson::Jetson;
use jetgov_daemon::linux::RunDir;
use jetgov_daemon::text::seconds;
use rigs::phases::{ALIKE, MIXED, collect, ending, phased, planned, read_back, run};
use rigs::{TOP, mhz};

const SEEDS: u64 = 40;

fn main() {
    collect_plan_and_run_on_the_virtual_board();
    #[cfg(target_os = "linux")]
    the_governors_part_of_a_switch();
}

fn show(text: &str) {
    println!("\n{text}");
}

fn collect_plan_and_run_on_the_virtual_board() {
    let cases = [
        ("mixed", MIXED, "3%", 5),
        ("mixed", MIXED, "6%", 5),
        ("alike", ALIKE, "100%", 0),
        ("alike", ALIKE, "100%", 5),
    ];
    let rows = cases.map(|(name, job, bound, switch_ms)| {
        let (mut tried, mut kept, mut collect_s, mut endings) = (0, 0, 0.0, Vec::new());
        for seed in 0..SEEDS {
            let (mut sim, mut rows) = (phased(&job, ENOUGH_STEPS, seed), Vec::new());
            collect(&mut sim, &mut rows).unwrap();
            collect_s += sim.now().as_secs_f64() / SEEDS as f64;
            let plan = planned(&read_back(&rows), bound, switch_ms);
            let mut sim = phased(&job, 400, seed + SEEDS);
            let verdict = run(&mut sim, plan.schedule());
            tried += u32::from(matches!(verdict, Verdict::Tried { .. }));
            kept += u32::from(verdict.is_kept());
            let (over_single, slowdown) = ending(&sim, plan.single_clock.unwrap().clocks.gpu_hz);
            endings.push([ending(&sim, TOP).0, over_single, slowdown]);
        }
        let spread = |figure: usize| {
            let mut all = Vec::from_iter(endings.iter().map(|ending| ending[figure]));
            all.sort_by(f64::total_cmp);
            format!("{:.1}% ({:.1} to {:.1})", all[all.len() / 2], all[0], all[all.len() - 1])
        };
        let case = format!("{name}, {bound}, {switch_ms} ms");
        let counts = [seconds(collect_s), tried.to_string(), kept.to_string()];
        [case].into_iter().chain(counts).chain((0..3).map(spread)).collect()
    });
    show(&format!(
        "Simulated, {SEEDS} seeds; the truth after the verdict, as median (least to most)"
    ));
    let headings = [
        "job, bound, switch",
        "collect",
        "tried",
        "kept",
        "saving against top",
        "against single",
        "slowdown",
    ];
    show(&table(&headings, rows));
}

/// On tmpfs, as /run is. The board's plain files answer faster than a driver's.
#[cfg(target_os = "linux")]
fn the_governors_part_of_a_switch() {
    let root = tempfile::tempdir_in("/dev/shm").unwrap();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/boards/agx-orin-jp6/.");
    assert!(
        std::process::Command::new("cp")
            .args(["-r", fixture])
            .arg(root.path())
            .status()
            .unwrap()
            .success()
    );
    let mut actuator = Actuator::new(Jetson::new(root.path()), RunDir::new(root.path()));
    actuator.take().unwrap();
    let mut times = Vec::from_iter([mhz(612), TOP].into_iter().cycle().take(2000).map(|clock| {
        let started = std::time::Instant::now();
        assert!(
            actuator
                .set(Demand { setting: Setting::gpu(Some(clock)), ..Demand::default() })
                .unwrap()
        );
        started.elapsed()
    }));
    times.sort();
    show(&format!(
        "Checking, journalling and writing one switch: median {:.0?}",
        times[times.len() / 2]
    ));
}
