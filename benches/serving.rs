//! Scores the serving policy in virtual time, on the curves of orin-inference.csv:
//!
//!     JETGOV_DATA=FOLDER cargo bench --bench serving [-- tuning | free-idling]

#![allow(clippy::print_stdout, reason = "a benchmark is run by hand")]

#[path = "../tests/rigs/mod.rs"]
mod rigs;

use std::collections::BTreeMap;
use std::path::PathBuf;

use jetgov::dataset;
use jetgov::dataset::Curve;
use rigs::serving::{Driver, Server, TimedRequest, arrivals, is_late};

const HOUR_S: f64 = 3600.0;
const DAY_S: f64 = 24.0 * HOUR_S;
const TAIL: f64 = 0.05;
const PATTERNS: [&str; 4] = ["steady 30%", "steady 55%", "bursty", "daily"];

/// The arrivals, and how long they last. A load is a share of what the top clock can serve.
fn pattern(name: &str, seed: u64) -> (Vec<TimedRequest>, f64) {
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

struct ServingScore {
    energy_j: f64,
    late_share: f64,
    /// Whether the percentile held, hour by hour.
    hours: Vec<bool>,
}

impl ServingScore {
    fn of(server: &Server) -> Self {
        let mut hours = BTreeMap::<u64, f64>::new();
        for request in &server.sim.finished {
            *hours.entry((request.arrived.as_secs_f64() / HOUR_S) as u64).or_default() +=
                TAIL - f64::from(is_late(request));
        }
        let hours = hours.into_values().map(|spare| spare >= 0.0).collect();
        Self { energy_j: server.sim.energy_j.0, late_share: server.late_share(), hours }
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
            let mut server = Server::new(curve, &arrivals, driver, seed);
            server.sim.board().physics.idle_top_clock_w = pin_w;
            server.serve_until(end_s);
            if driver == Driver::Announced {
                switches_a_minute =
                    switches_a_minute.max(server.sim.switches() as f64 * 60.0 / end_s);
            }
            ServingScore::of(&server)
        };
        let scores = drivers.map(&mut run);
        let fixed: Vec<_> =
            curve.points.keys().map(|clock| (clock, run(Driver::Fixed(*clock)))).collect();
        let top = &scores[0];
        let least = |holds: &dyn Fn(&ServingScore) -> bool| {
            let holding = fixed.iter().filter(|(_, score)| holds(score));
            holding.min_by(|a, b| a.1.energy_j.total_cmp(&b.1.energy_j)).unwrap()
        };
        // Where not even the top clock holds, no clock that does worse is a rival.
        let holds_overall = |score: &ServingScore| score.late_share <= TAIL.max(top.late_share);
        let (clock, best) = least(&|score| holds_overall(score) && score.missed_hours(top) == 0);
        let pct = |score: &ServingScore| {
            100.0 * (score.energy_j / best.energy_j - 1.0) / seeds.len() as f64
        };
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
    let Some(folder) = std::env::var_os("JETGOV_DATA") else {
        return println!("skipped: set JETGOV_DATA to the folder of orin-inference.csv");
    };
    let curves = dataset::curves(
        dataset::read_rows(&PathBuf::from(folder).join("orin-inference.csv")).unwrap(),
    );
    let heading = "A cell: energy against the best fixed clock / late, worst seed / hours missed\n\
        | arrivals | workload | hours | best fixed, MHz | top clock | utilisation | jetgov \
        | jetgov, announced | best fixed, whole run | switches a minute |";
    println!("\nSeeds {seeds:?}; idling at the top clock adds {pin_w} W. {heading}");
    for name in PATTERNS {
        // Three days are a large enough sample by themselves.
        let seeds = if name == "daily" { &seeds[..1] } else { seeds };
        for curve in curves.curves.iter().filter(|curve| wanted(&curve.workload)) {
            println!("{}", row(curve, name, seeds, pin_w));
        }
    }
}

fn main() {
    let has = |word: &str| std::env::args().any(|given| given == word);
    if has("tuning") {
        table(&[1, 2, 3], 1.0, |workload| ["bert-0.1-g", "yolov8-1800-480"].contains(&workload));
    } else if has("free-idling") {
        table(&[201], 0.0, |_| true);
    } else {
        table(&[201, 202, 203], 1.0, |_| true);
    }
}
