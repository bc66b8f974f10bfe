//! The power budget on the virtual board, beside three other ways to keep one. All simulated.
//!
//!     cargo bench --bench budget [-- tuning | feedback]

#![allow(clippy::print_stdout, reason = "a benchmark is run by hand")]

#[path = "../tests/rigs/mod.rs"]
mod rigs;

use std::ops::Range;

use jetgov::report::table::table;
use rigs::budget::*;

/// The limiter's constants were chosen on the first seeds; its figures come from the second.
const TUNING_SEEDS: Range<u64> = 0..20;
const REPORTED_SEEDS: Range<u64> = 2000..2100;
const RUN_S: f64 = 180.0;
fn row(scenario: Scenario, name: &str, scores: &[BudgetScore]) -> Vec<String> {
    let most = |figure: fn(&BudgetScore) -> f64| scores.iter().map(figure).fold(f64::MIN, f64::max);
    let (over, work) = (mean(scores, |score| score.over), mean(scores, |score| score.work));
    let met = scores.iter().filter(|score| score.is_on_target());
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

/// Tries the feedback controller's constants, and gives the one that is on target most often.
fn tune_feedback() -> Feedback {
    let mut all = Vec::new();
    for aim in [0.9, 0.92, 0.94, 0.95, 0.96] {
        for proportional in [2.0, 4.0, 8.0, 16.0] {
            let with = |integral_per_s| Feedback { aim, proportional, integral_per_s };
            all.extend([4.0, 16.0, 32.0, 64.0, 128.0].map(with));
        }
    }
    let runs_on_target = |feedback: &Feedback| {
        let rival = |load: &Load, clocks: &[_]| feedback.steps(load, clocks);
        let scores = SCENARIOS.iter().flat_map(|it| scores(*it, &rival, TUNING_SEEDS, RUN_S / 3.0));
        scores.filter(BudgetScore::is_on_target).count()
    };
    all.into_iter().max_by_key(runs_on_target).expect("there are some")
}

fn main() {
    let has = |word: &str| std::env::args().any(|given| given == word);
    if has("feedback") {
        println!("{:?}", tune_feedback());
    } else if has("tuning") {
        report(
            &[
                ("jetgov", &governed),
                ("feedback", &|load, clocks| Feedback::TUNED.steps(load, clocks)),
            ],
            TUNING_SEEDS,
        );
    } else {
        let rivals: [(_, Rival); 4] = [
            ("jetgov", &governed),
            ("feedback", &|load, clocks| Feedback::TUNED.steps(load, clocks)),
            ("best fixed", &best_fixed),
            ("oracle", &oracle),
        ];
        report(&rivals, REPORTED_SEEDS);
    }
}
