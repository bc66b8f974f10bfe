//! The power budget on the virtual board, beside three other ways to keep one. All simulated.
//!
//!     cargo bench --bench budget [-- sensors | tuning]

#![allow(clippy::print_stdout, reason = "a benchmark is run by hand")]

#[path = "../tests/rigs/mod.rs"]
mod rigs;

use std::ops::Range;

use jetgov::report::table::table;
use rigs::budget::*;

/// The limiter's constants were chosen on the first seeds; its figures come from the second.
const TUNING_SEEDS: Range<u64> = 0..20;
const REPORTED_SEEDS: Range<u64> = 1000..1100;
const RUN_S: f64 = 180.0;
fn row(scenario: Scenario, name: &str, scores: &[BudgetScore]) -> Vec<String> {
    let most = |figure: fn(&BudgetScore) -> f64| scores.iter().map(figure).fold(f64::MIN, f64::max);
    let (over, work) = (mean(scores, |score| score.over), mean(scores, |score| score.work));
    let met = scores.iter().filter(|score| score.over <= TOLERATED && score.work >= ENOUGH);
    vec![
        format!("{scenario:?}").to_lowercase(),
        name.to_owned(),
        format!("{:.2}%", 100.0 * over),
        format!("{:.1}%", 100.0 * most(|score| score.over)),
        format!("{:+.0}%", 100.0 * (most(|score| score.peak) - 1.0)),
        format!("{:.1}%", 100.0 * work),
        format!("{:.1}%", -100.0 * most(|score| -score.work)),
        format!("{:.0}", mean(scores, |score| score.switches_a_minute)),
        format!("{}/{}", met.count(), scores.len()),
        if over <= TOLERATED && work >= ENOUGH { "met" } else { "missed" }.to_owned(),
    ]
}

fn report(contenders: &[(&str, Rival)], seeds: Range<u64>) {
    let rows = SCENARIOS.iter().flat_map(|&scenario| {
        let scores = |contender| scores(scenario, contender, seeds.clone(), RUN_S);
        Vec::from_iter(contenders.iter().map(|&(name, one)| row(scenario, name, &scores(one))))
    });
    let headings = "load,policy,windows\nover,worst\nseed,highest\nwindow,throughput\nof oracle,\
        worst\nseed,switches\na minute,seeds\non target,mean";
    let table = table(&Vec::from_iter(headings.split(',')), rows);
    println!("\nSimulated: seeds {seeds:?}, {RUN_S} s each\n{table}");
}

fn main() {
    let has = |word: &str| std::env::args().any(|given| given == word);
    if has("sensors") {
        let rivals: [(_, Rival); 3] = [
            ("no lag", WITHOUT_LAG),
            ("0.3 s lag", |load, clocks| governed(load, clocks, 0.3)),
            ("0.6 s lag", |load, clocks| governed(load, clocks, 0.6)),
        ];
        report(&rivals, REPORTED_SEEDS.start..REPORTED_SEEDS.start + 20);
    } else if has("tuning") {
        report(&[("jetgov", JETGOV), ("no lag", WITHOUT_LAG)], TUNING_SEEDS);
    } else {
        let rivals: [(_, Rival); 4] = [
            ("jetgov", JETGOV),
            ("oracle", oracle),
            ("reactive", reactive),
            ("best fixed", best_fixed),
        ];
        report(&rivals, REPORTED_SEEDS);
    }
}
