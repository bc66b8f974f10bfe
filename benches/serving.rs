//! Scores the serving policy in virtual time, on the curves of orin-inference.csv:
//!
//!     JETGOV_DATA=FOLDER cargo test --release --lib benchmark::reported -- --ignored
//!
//! The library exports nothing, so this file is compiled as one of its test modules.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use super::rig::{Arrival, Driver, Rig, TARGET_S, arrivals};
use crate::dataset::{self, Curve};

const HOUR_S: f64 = 3600.0;
const DAY_S: f64 = 24.0 * HOUR_S;
const TAIL: f64 = 0.05;
const PATTERNS: [&str; 4] = ["steady 30%", "steady 55%", "bursty", "daily"];

/// The arrivals, and how long they last. A load is a share of what the top clock can serve.
fn pattern(name: &str, seed: u64) -> (Vec<Arrival>, f64) {
    let (mut random, mut is_burst, mut until_s) = (fastrand::Rng::with_seed(!seed), true, 0.0);
    let end_s = if name == "daily" { 3.0 * DAY_S } else { HOUR_S };
    let load = |at_s: f64| match name {
        "steady 30%" => 0.3,
        "steady 55%" => 0.55,
        // Bursts of a mean 5 s come at random, a mean 55 s apart.
        "bursty" => {
            while at_s >= until_s {
                is_burst = !is_burst;
                until_s -= (1.0 - random.f64()).ln() * if is_burst { 5.0 } else { 55.0 };
            }
            if is_burst { 0.7 } else { 0.15 }
        }
        _ => 0.325 - 0.275 * (std::f64::consts::TAU * at_s / DAY_S).cos(),
    };
    (arrivals(seed, end_s, load), end_s)
}

struct Score {
    energy_j: f64,
    late_share: f64,
    /// Whether the percentile held, hour by hour.
    hours: Vec<bool>,
}

impl Score {
    fn of(rig: &Rig) -> Self {
        let mut hours = BTreeMap::<u64, f64>::new();
        for (at_s, latency_s) in &rig.latencies_s {
            *hours.entry((at_s / HOUR_S) as u64).or_default() +=
                TAIL - f64::from(*latency_s > TARGET_S);
        }
        let hours = hours.into_values().map(|spare| spare >= 0.0).collect();
        Self { energy_j: rig.energy_j, late_share: rig.late_share(), hours }
    }

    /// The hours in which the top clock held the percentile and this did not.
    fn missed_hours(&self, top: &Self) -> usize {
        self.hours.iter().zip(&top.hours).filter(|(ours, top)| **top && !**ours).count()
    }
}

/// One line of the table. Energies are against the best fixed clock's, as means over the seeds.
fn row(curve: &Curve, name: &str, seeds: &[u64], pin_w: f64) -> String {
    let drivers =
        [Driver::Fixed(curve.top().0), Driver::Utilisation, Driver::Latencies, Driver::Announced];
    let (mut best_mhz, mut sums) = (Vec::new(), [(0.0, 0.0_f64, 0); 4]);
    let (mut hours, mut lax_pct, mut switches_a_minute) = (0, 0.0, 0.0_f64);
    for &seed in seeds {
        let (arrivals, end_s) = pattern(name, seed);
        let mut run = |driver| {
            let mut rig = Rig::new(curve, driver, seed);
            rig.pin_w = pin_w;
            rig.serve(&arrivals, end_s);
            if driver == Driver::Announced {
                switches_a_minute = switches_a_minute.max(rig.switches as f64 * 60.0 / end_s);
            }
            Score::of(&rig)
        };
        let scores = drivers.map(&mut run);
        let fixed: Vec<_> =
            curve.points.keys().map(|clock| (clock, run(Driver::Fixed(*clock)))).collect();
        let top = &scores[0];
        let least = |holds: &dyn Fn(&Score) -> bool| {
            let holding = fixed.iter().filter(|(_, score)| holds(score));
            holding.min_by(|a, b| a.1.energy_j.total_cmp(&b.1.energy_j)).unwrap()
        };
        // Where not even the top clock holds, no clock that does worse is a rival.
        let holds_overall = |score: &Score| score.late_share <= TAIL.max(top.late_share);
        let (clock, best) = least(&|score| holds_overall(score) && score.missed_hours(top) == 0);
        let pct =
            |score: &Score| 100.0 * (score.energy_j / best.energy_j - 1.0) / seeds.len() as f64;
        best_mhz.push(clock.mhz().to_string());
        hours += top.hours.iter().filter(|held| **held).count();
        lax_pct += pct(&least(&holds_overall).1);
        for (sum, score) in sums.iter_mut().zip(&scores) {
            *sum =
                (sum.0 + pct(score), sum.1.max(score.late_share), sum.2 + score.missed_hours(top));
        }
    }
    best_mhz.dedup();
    let cells =
        sums.map(|(pct, late, missed)| format!("{pct:+.1}% / {:.1}% / {missed}", late * 100.0));
    let (workload, best_mhz, cells) = (&curve.workload, best_mhz.join(", "), cells.join(" | "));
    format!(
        "| {name} | {workload} | {hours} | {best_mhz} | {cells} | {lax_pct:+.1}% | {switches_a_minute:.0} |"
    )
}

fn table(seeds: &[u64], pin_w: f64, wanted: impl Fn(&str) -> bool) {
    let folder = std::env::var_os("JETGOV_DATA").expect("JETGOV_DATA names the data's folder");
    let curves = dataset::curves(
        dataset::read_rows(&PathBuf::from(folder).join("orin-inference.csv")).unwrap(),
    );
    let mut out = std::io::stdout();
    let heading = "A cell: energy against the best fixed clock / late, worst seed / hours missed\n\
        | arrivals | workload | hours | best fixed, MHz | top clock | utilisation | jetgov \
        | jetgov, announced | best fixed, whole run | switches a minute |";
    writeln!(out, "\nSeeds {seeds:?}; idling at the top clock adds {pin_w} W. {heading}").unwrap();
    for name in PATTERNS {
        // Three days are a large enough sample by themselves.
        let seeds = if name == "daily" { &seeds[..1] } else { seeds };
        for curve in curves.curves.iter().filter(|curve| wanted(&curve.workload)) {
            writeln!(out, "{}", row(curve, name, seeds, pin_w)).unwrap();
        }
    }
}

#[test]
#[ignore = "a benchmark"]
fn tuning() {
    table(&[1, 2, 3], 1.0, |workload| ["bert-0.1-g", "yolov8-1800-480"].contains(&workload));
}

#[test]
#[ignore = "a benchmark"]
fn reported() {
    table(&[201, 202, 203], 1.0, |_| true);
}

#[test]
#[ignore = "a benchmark"]
fn if_a_pin_costs_nothing_when_idle() {
    table(&[201], 0.0, |_| true);
}
