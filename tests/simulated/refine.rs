//! The search, on replayed and made-up curves.

use std::collections::BTreeSet;
use std::time::Duration;

use jetgov::dataset;
use jetgov::dataset::{Curve, Point};
use jetgov::job::{JobRunner, Runtime};
use jetgov::sim::{ENOUGH_STEPS, Ending, LEASE, SimJob, Simulator, Task};
use jetgov_core::goal::Objective;
use jetgov_core::governor::LeaseId;
use jetgov_core::job::JobEvent;
use jetgov_core::model::Model;
use jetgov_core::notice::{Choice, Notice};
use jetgov_core::policy::SearchResult;
use jetgov_core::setting::{Knob, Setting};
use jetgov_core::spec::{LeaseSpec, Options};
use jetgov_core::units::{Hertz, Joules};
use jetgov_daemon::engine::Request;
use jetgov_daemon::formats::learnt::rows_of;

use crate::rigs::{mhz, send, shipped_curve, stretch_steps_to};

/// A governed job that the test steps through itself.
struct Trainer {
    sim: Simulator,
}

impl Trainer {
    fn start(curve: &Curve, options: Options, seed: u64) -> Self {
        let mut trainer = Self { sim: Simulator::replay(curve, ENOUGH_STEPS, seed) };
        trainer.sim.job.noise = 0.01;
        trainer.open(options);
        trainer
    }

    fn open(&mut self, options: Options) {
        self.tell(Request::Open(LeaseSpec::govern(options)));
        self.restart(true);
    }

    /// Plays `sim.job` from its start.
    fn restart(&mut self, says_so: bool) {
        self.sim.start_job(self.sim.job.clone()).unwrap();
        let start = self.sim.poll_job().events.remove(0);
        if says_so {
            self.tell(Request::Job(start));
        }
    }

    fn tell(&mut self, request: Request) {
        send(&mut self.sim, LEASE, request);
    }

    /// In whole steps. Gives the settings that it ran at.
    fn train(&mut self, seconds: u64) -> BTreeSet<Setting> {
        let end = self.sim.now() + Duration::from_secs(seconds);
        let mut settings = BTreeSet::new();
        loop {
            settings.insert(self.setting());
            self.sim.wait(Duration::from_secs(1));
            if let Some(step) = self.sim.poll_job().events.pop() {
                self.tell(Request::Job(step));
                if self.sim.now() >= end {
                    return settings;
                }
            }
        }
    }

    fn choice(&self) -> &Choice {
        let last = self.sim.notices.iter().rev().find_map(|(lease, notice)| match notice {
            Notice::Chose(choice) if *lease == LEASE => Some(choice),
            _ => None,
        });
        last.unwrap()
    }

    fn results(&self) -> Vec<&SearchResult> {
        let results = self.sim.notices.iter().filter_map(|(_, notice)| match notice {
            Notice::Learnt(result) => Some(&**result),
            _ => None,
        });
        results.collect()
    }

    fn has_settled(&self) -> bool {
        self.choice().settings_measured().is_some()
    }

    fn setting(&self) -> Setting {
        self.sim.engine.actuator.board.setting()
    }

    fn clock(&self) -> Hertz {
        self.setting().gpu_hz.unwrap()
    }

    fn regret(&self, curve: &Curve) -> f64 {
        curve.points[&self.clock()].energy_j / curve.best().1.energy_j - 1.0
    }
}

fn from(clock: u32) -> Options {
    Options { model: Some(Model::constant(mhz(clock)).into()), ..Options::default() }
}

/// An Orin's clocks, with the energy and time that `cost` gives for each share of the top clock.
fn made_up(cost: impl Fn(f64) -> (f64, f64)) -> Curve {
    let mut curve = shipped_curve("bert-base/sst2");
    for (clock, point) in &mut curve.points {
        let (energy, time) = cost(clock.mhz() / 1300.5);
        *point = Point { energy_j: Joules(30.0 * energy), time_s: Some(time), repeats: 1 };
    }
    Curve { stock: None, ..curve }
}

fn u_around(bottom: f64) -> Curve {
    made_up(|share| (1.0 + 0.5 * (share / bottom).ln().powi(2), 0.5 + 0.5 / share))
}

#[test]
fn every_shipped_curve_settles_near_its_bottom_within_a_minute_and_stays() {
    for (seed, curve) in dataset::shipped().iter().enumerate() {
        let mut job = Trainer::start(curve, from(510), seed as u64);
        stretch_steps_to(&mut job.sim.job, 0.499);
        job.restart(false);
        assert!(job.train(60).len() <= 6 && job.has_settled(), "{}", curve.workload);
        assert!(job.regret(curve) < if curve.workload == "bert-tiny/sst2" { 0.06 } else { 0.02 });
        assert_eq!(job.train(120).len(), 1);
    }
}

#[test]
fn the_probes_follow_the_curve_wherever_its_bottom_lies() {
    let probed = [0.24, 1.0].map(|bottom| {
        let curve = u_around(bottom);
        let mut job = Trainer::start(&curve, from(714), 1);
        let probed = job.train(60);
        assert!(job.regret(&curve) < 0.01, "{bottom}: {}", job.clock());
        probed
    });
    assert!(
        !probed[0].contains(&Setting::gpu(Some(mhz(1224))))
            && !probed[1].contains(&Setting::gpu(Some(mhz(306))))
    );
}

#[test]
fn on_a_flat_noisy_curve_it_takes_a_fast_clock_and_does_not_wander() {
    let clocks = (0..8).map(|seed| {
        let mut job = Trainer::start(&made_up(|share| (1.0, 0.5 + 0.5 / share)), from(714), seed);
        job.train(60);
        assert_eq!(job.train(600).len(), 1);
        job.clock().mhz()
    });
    assert!(clocks.sum::<f64>() / 8.0 > 900.0);
}

#[test]
fn pauses_do_not_mislead_it() {
    let curve = u_around(0.4);
    let mut job = Trainer::start(&curve, from(918), 2);
    for _ in 0..40 {
        job.train(4);
        job.tell(Request::Job(JobEvent::Pause));
        job.sim.rest(Duration::from_secs(3)).unwrap();
    }
    assert!(job.has_settled() && job.regret(&curve) < 0.015, "{}", job.clock());
}

#[test]
fn a_job_that_keeps_stalling_goes_back_to_the_clock_that_was_announced() {
    let mut job = Trainer::start(
        &u_around(0.4),
        Options { max_slowdown: "10%".parse().ok(), ..from(510) },
        2,
    );
    for _ in 0..10 {
        job.train(1);
        job.sim.rest(Duration::from_secs(2)).unwrap();
    }
    assert_eq!(job.train(60), BTreeSet::from([Setting::gpu(Some(mhz(1224)))]));
}

#[test]
fn it_searches_again_when_the_job_changes_whether_or_not_the_job_says_so() {
    for says_so in [true, false] {
        let mut job = Trainer::start(&u_around(0.35), from(510), 3);
        job.train(90);
        let changed = u_around(0.8);
        job.sim.job = SimJob { noise: 0.01, ..SimJob::training(&changed, ENOUGH_STEPS) };
        let step = Task { ending: Ending::Step { tokens: 65_536 }, ..job.sim.job.tasks[0].clone() };
        job.sim.job.tasks = [step].into();
        job.sim.job.description.features.batch_size = Some(64);
        job.restart(says_so);
        job.train(120);
        assert!(job.regret(&changed) < 0.015, "{says_so}: {}", job.clock());
    }
}

#[test]
fn under_a_thermal_cap_it_stays_below_and_comes_back_when_the_board_cools() {
    let mut job = Trainer::start(&u_around(0.8), from(918), 4);
    job.train(60);
    job.sim.board().requests[0].thermal_cap = Some(mhz(714));
    job.train(150);
    assert!(job.sim.board().requests[0].user.min <= mhz(714));
    assert!(job.results().len() == 1);
    job.sim.board().requests[0].thermal_cap = None;
    job.train(150);
    assert!(job.clock() > mhz(816));
}

#[test]
fn it_holds_still_while_another_job_shares_the_gpu() {
    let mut job = Trainer::start(&u_around(0.35), from(816), 5);
    let other = Options { fixed_hz: Some(mhz(306)), ..Options::default() };
    send(&mut job.sim, LeaseId(9), Request::Open(LeaseSpec::govern(other)));
    assert_eq!(job.train(60), BTreeSet::from([Setting::gpu(Some(mhz(816)))]));
    send(&mut job.sim, LeaseId(9), Request::Close);
    job.train(60);
    assert!(job.has_settled() && job.clock() < mhz(612));
}

#[test]
fn the_same_job_starts_where_it_settled_but_not_under_another_goal() {
    let mut job = Trainer::start(&u_around(0.35), from(816), 6);
    job.train(60);
    let settled = job.setting();
    let rows = rows_of(job.results()[0]);
    assert_eq!(dataset::curves(rows).curves[0].features, job.sim.job.description.features);

    job.tell(Request::Close);
    job.open(from(816));
    assert_eq!(job.train(120), BTreeSet::from([settled]));
    job.tell(Request::Close);
    job.open(Options { objective: Some(Objective::Edp), ..from(816) });
    assert!(job.train(60).len() > 2 && job.clock() > settled.gpu_hz.unwrap());
}

#[test]
fn a_bound_is_kept_and_only_then_is_a_saving_claimed() {
    // Barely slower down to 60% of the top clock, and then steeply so.
    let curve =
        made_up(|share| (0.5 + 0.5 * share, (0.62 / share).max(1.0) + 0.02 * (1.0 - share)));
    let bounded = || Options { max_slowdown: "10%".parse().ok(), ..from(510) };
    for seed in 0..5 {
        let mut job = Trainer::start(&curve, bounded(), seed);
        assert_eq!(job.clock(), mhz(1224));
        job.train(140);
        assert_eq!(job.clock(), mhz(816));
        let gain = job.choice().against_top.unwrap();
        assert!(
            (gain.saving_pct - 18.6).abs() < 3.0 && gain.slowdown_pct.unwrap().abs() < 4.0,
            "{gain:?}"
        );
    }
    let mut free = Trainer::start(&u_around(0.35), from(510), 0);
    free.train(60);
    assert!(free.has_settled() && free.choice().against_top.is_none());
    assert_eq!(
        Trainer::start(&curve, Options { refine: Some(false), ..bounded() }, 0).train(60).len(),
        1
    );
}

#[test]
fn three_clocks_are_searched_together_and_all_put_back() {
    let mut curve = u_around(0.6);
    for (clock, point) in curve.points.clone() {
        for (cpu, mem) in (2..=11).flat_map(|cpu| [665, 2133, 3199].map(|mem| (cpu * 200, mem))) {
            let off = |clock: u32, best: f64| 1.0 + 0.2 * (f64::from(clock) / best).ln().powi(2);
            let energy_j = Joules(
                point.energy_j.0 * off(cpu, 800.0) * off(mem, 2133.0)
                    / off(2200, 800.0)
                    / off(3199, 2133.0),
            );
            let setting =
                Setting { gpu_hz: Some(clock), cpu_hz: Some(mhz(cpu)), mem_hz: Some(mhz(mem)) };
            curve.grid.insert(setting, Point { energy_j, ..point });
        }
    }
    assert!(
        Trainer::start(&curve, from(510), 7)
            .train(60)
            .iter()
            .all(|setting| setting.cpu_hz.is_none())
    );

    let mut job =
        Trainer::start(&curve, Options { knobs: Some(vec![Knob::Cpu, Knob::Mem]), ..from(510) }, 7);
    assert!(job.train(200).len() <= 31 && job.has_settled());
    let least = curve.grid.values().map(|point| point.energy_j.0).fold(f64::MAX, f64::min);
    assert!(curve.grid[&job.setting()].energy_j.0 < least * 1.02, "{}", job.setting());
    job.tell(Request::Close);
    assert_eq!(job.setting(), Setting::default());
}
