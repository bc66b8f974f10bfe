//! The power budget on the virtual board, beside three other ways to keep one. All simulated.
//!
//!     cargo test --release --lib bench_budget -- --ignored --nocapture

#[path = "budget/contenders.rs"]
mod contenders;
#[path = "budget/load.rs"]
mod load;

use std::io::Write;
use std::ops::Range;

use self::contenders::{Score, Steps, TOLERATED, best_fixed, jetgov, oracle, reactive};
use self::load::{Load, SCENARIOS, Scenario};
use crate::report::table::table;
use crate::units::Hertz;

/// The limiter's constants were chosen on the first seeds; its figures come from the second.
const TUNING_SEEDS: Range<u64> = 0..20;
const REPORTED_SEEDS: Range<u64> = 1000..1100;
const RUN_S: f64 = 180.0;
/// The share of the oracle's throughput that is the target.
const ENOUGH: f64 = 0.97;

type Contender = fn(&Load, &[Hertz]) -> Steps;
const JETGOV: Contender = |load, clocks| jetgov(load, clocks, 1.0);
const WITHOUT_LAG: Contender = |load, clocks| jetgov(load, clocks, 1000.0);

/// Each seed's score, with its work as a share of the oracle's.
fn scores(scenario: Scenario, contender: Contender, seeds: Range<u64>, run_s: f64) -> Vec<Score> {
    let (clocks, jobs) = load::jobs();
    let score = |seed| {
        let load = Load::new(scenario, &jobs, seed, run_s);
        let own = Score::of(&load, &contender(&load, &clocks));
        Score { work: own.work / Score::of(&load, &oracle(&load, &clocks)).work, ..own }
    };
    seeds.map(score).collect()
}

fn mean(scores: &[Score], figure: fn(&Score) -> f64) -> f64 {
    scores.iter().map(figure).sum::<f64>() / scores.len() as f64
}

fn row(scenario: Scenario, name: &str, scores: &[Score]) -> Vec<String> {
    let most = |figure: fn(&Score) -> f64| scores.iter().map(figure).fold(f64::MIN, f64::max);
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

fn report(contenders: &[(&str, Contender)], seeds: Range<u64>) {
    let rows = SCENARIOS.iter().flat_map(|&scenario| {
        let scores = |contender| scores(scenario, contender, seeds.clone(), RUN_S);
        Vec::from_iter(contenders.iter().map(|&(name, one)| row(scenario, name, &scores(one))))
    });
    let headings = "load,policy,windows\nover,worst\nseed,highest\nwindow,throughput\nof oracle,\
        worst\nseed,switches\na minute,seeds\non target,mean";
    let table = table(&Vec::from_iter(headings.split(',')), rows);
    writeln!(std::io::stdout(), "\nSimulated: seeds {seeds:?}, {RUN_S} s each\n{table}").unwrap();
}

#[test]
#[ignore = "a benchmark"]
fn bench_budget() {
    let others: [(_, Contender); 3] =
        [("oracle", oracle), ("reactive", reactive), ("best fixed", best_fixed)];
    report(&[&[("jetgov", JETGOV)], others.as_slice()].concat(), REPORTED_SEEDS);
}

#[test]
#[ignore = "a benchmark"]
fn bench_budget_with_other_sensors() {
    let contenders: [(_, Contender); 3] = [
        ("no lag", WITHOUT_LAG),
        ("0.3 s lag", |load, clocks| jetgov(load, clocks, 0.43 / 0.3)),
        ("0.6 s lag", |load, clocks| jetgov(load, clocks, 0.43 / 0.6)),
    ];
    report(&contenders, REPORTED_SEEDS.start..REPORTED_SEEDS.start + 20);
}

#[test]
#[ignore = "for work on the limiter"]
fn tune_budget() {
    report(&[("jetgov", JETGOV), ("no lag", WITHOUT_LAG)], TUNING_SEEDS);
}

#[test]
fn a_few_seeds_of_bursts_meet_the_target_that_the_plain_ways_miss() {
    let means = |contender| {
        let scores = scores(Scenario::Bursty, contender, 0..6, 90.0);
        (mean(&scores, |score| score.over), mean(&scores, |score| score.work))
    };
    let (over, work) = means(JETGOV);
    assert!(over <= TOLERATED && work >= ENOUGH, "{over} {work}");
    assert!(means(reactive).0 > TOLERATED && means(best_fixed).1 < ENOUGH);
}

#[test]
fn the_clock_does_not_swing_on_a_sensor_without_lag() {
    let scores = scores(Scenario::Steady, WITHOUT_LAG, 0..4, 60.0);
    assert!(scores.iter().all(|score| score.over == 0.0 && score.switches_a_minute < 10.0));
}
