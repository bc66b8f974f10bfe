//! The limit on temperature beside an on-off thermostat. All simulated.
//!
//!     cargo bench --bench heat [-- tuning]

#![allow(clippy::print_stdout, reason = "a benchmark is run by hand")]

#[path = "common.rs"]
mod common;
#[path = "../tests/rigs/mod.rs"]
mod rigs;

use jetgov::report::table::table;

use self::common::{mean, percentile, share};
use self::rigs::budget::SCENARIOS;
use self::rigs::heat::{HeatScore, Keeper, limited, score, thermostat};

const RUN_S: f64 = 900.0;

fn main() {
    // The constants were chosen on the first seeds.
    let seeds = if std::env::args().any(|word| word == "tuning") { 0..40 } else { 3000..3100 };
    let keepers: [(_, Keeper); 2] = [("jetgov", limited), ("thermostat", thermostat)];
    let row = |scenario, (name, keeper): (&str, Keeper)| {
        let scores = Vec::from_iter(seeds.clone().map(|seed| score(scenario, keeper, seed, RUN_S)));
        let all = |of: fn(&HeatScore) -> f64| scores.iter().map(of);
        vec![
            format!("{scenario:?}").to_lowercase(),
            name.to_owned(),
            share(scores.iter().map(|score| score.most_over_c < 1.0)),
            format!("{:.1} °C", percentile(all(|it| it.most_over_c), 100.0)),
            format!("{:.1}%", 100.0 * mean(all(|it| it.work))),
            format!("{:.1}%", 100.0 * percentile(all(|it| it.work), 0.0)),
            format!("{:.0}", mean(all(|it| it.switches_a_minute))),
        ]
    };
    let rows = SCENARIOS.into_iter().flat_map(|scenario| keepers.map(|it| row(scenario, it)));
    let headings = "load,policy,never\n1 °C over,most\nover,throughput\nof oracle,worst\nseed,switches\na minute";
    let table = table(&Vec::from_iter(headings.split(',')), rows);
    println!("Simulated: seeds {seeds:?}, {RUN_S} s each\n{table}");
}
