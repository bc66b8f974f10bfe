//! The limits on temperature and on the clock, the CPU's cap, and the account of the whole board.

use std::collections::BTreeMap;
use std::time::Duration;

use jetgov::job::Runtime;
use jetgov::sim::{CostTable, LEASE, Physics, SimJob, Simulator, Task};
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::measure::Disturbance;
use jetgov_core::outcome::{Note, Notice, Warning};
use jetgov_core::types::{
    BoardLimits, Celsius, Cost, Hertz, Joules, LeaseId, Limit, LimitKind, Limits, Platform,
    Setting, Watts,
};
use jetgov_daemon::words::Describe;

use crate::rigs::budget::Scenario;
use crate::rigs::frames::{FrameLoop, Pipeline};
use crate::rigs::heat::{limited, score, thermostat};
use crate::rigs::{TOP, close, mhz, orin_clocks, play, shipped_curve};

const CPU_MHZ: [u32; 6] = [730, 1037, 1344, 1651, 1958, 2202];
const TICK: Duration = Duration::from_millis(10);

/// A board with no job, which heats by 1.5 °C a watt within 20 s.
struct Rig {
    sim: Simulator,
    now: Duration,
    temp_c: Option<f64>,
    notices: Vec<Notice>,
}

impl Rig {
    fn keeping(limits: impl Into<BoardLimits>) -> Self {
        let mut costs = BTreeMap::new();
        for (gpu_hz, cpu_mhz) in
            orin_clocks().into_iter().flat_map(|it| CPU_MHZ.map(|cpu| (it, cpu)))
        {
            let setting = Setting { cpu_hz: Some(mhz(cpu_mhz)), ..Setting::gpu(Some(gpu_hz)) };
            costs.insert(setting, Cost { time_s: 1.0, energy_j: Joules(1.0) });
        }
        let job = SimJob::of([Task::new(CostTable::new(costs).into())]);
        let sim = Simulator::new(&Platform::default(), Physics::ORIN, job, 0);
        let mut rig = Self { sim, now: Duration::ZERO, temp_c: Some(40.0), notices: Vec::new() };
        rig.set(limits.into());
        rig
    }

    fn set(&mut self, limits: BoardLimits) {
        self.sim.engine.set_standing_limits(self.now, limits);
        self.tick();
    }

    fn tick(&mut self) {
        self.notices.extend(self.sim.engine.tick(self.now).into_iter().map(|(_, notice)| notice));
    }

    /// The GPU's limits, and the CPU's.
    fn limits(&mut self) -> [Limits; 2] {
        [0, 1].map(|index| self.sim.board().requests[index].effective())
    }

    /// The GPU and the CPU add so much at their top clocks. Gives the mean power.
    fn run(&mut self, time_s: u32, gpu_w: f64, cpu_w: f64) -> f64 {
        let mut sum_w = 0.0;
        for _ in 0..100 * time_s {
            let [gpu, cpu] = self.limits().map(|limits| limits.max.mhz());
            let power_w = 8.0 + gpu_w * (gpu / TOP.mhz()).powi(2) + cpu_w * (cpu / 2202.0).powi(2);
            self.temp_c.iter_mut().for_each(|it| *it += (28.0 + 1.5 * power_w - *it) / 2000.0);
            let board = self.sim.board();
            (board.load, board.temp_c) = (gpu_w.min(1.0), self.temp_c);
            board.draw(Watts(power_w), TICK);
            self.now += TICK;
            if self.sim.engine.next_wake().is_some_and(|due| due <= self.now) {
                self.tick();
            }
            let [gpu, cpu] = self.limits();
            assert!(cpu.max == mhz(2202) || gpu.max == mhz(306), "the CPU is capped last");
            sum_w += power_w;
        }
        sum_w / f64::from(100 * time_s)
    }

    fn binding(&self) -> Option<LimitKind> {
        Some(self.sim.engine.limits_state().binding?.cause.kind())
    }

    fn times_said(&self, words: &str) -> usize {
        self.notices.iter().filter(|notice| notice.describe().contains(words)).count()
    }
}

#[test]
fn a_temperature_is_held_at_nearly_the_oracles_speed_where_a_thermostat_is_slow() {
    for (scenario, seed) in
        [Scenario::Steady, Scenario::Pausing].into_iter().zip(0..).chain([(Scenario::Bursty, 2)])
    {
        let (own, rival) =
            (score(scenario, limited, seed, 400.0), score(scenario, thermostat, seed, 400.0));
        assert!(own.most_over_c < 1.0 && own.work > 0.93, "{scenario:?}: {own:?}");
        assert!(own.work > rival.work, "{scenario:?}: {own:?} {rival:?}");
    }
}

#[test]
fn the_lowest_ceiling_wins_and_is_named_once() {
    let mut limits =
        BoardLimits::from(Limit::MaxTemp(Celsius(60.0))).with(Limit::MaxClock(mhz(1000)));
    let mut rig = Rig::keeping(limits);
    rig.run(5, 40.0, 0.0);
    assert_eq!(
        (rig.binding(), rig.limits()[0]),
        (Some(LimitKind::MaxClock), Limits { min: mhz(306), max: mhz(918) })
    );
    rig.run(150, 40.0, 0.0);
    assert_eq!(rig.binding(), Some(LimitKind::MaxTemp));
    assert!((58.0..60.0).contains(&rig.temp_c.unwrap()), "{:?}", rig.temp_c);
    limits.power_budget_w = Some(Watts(14.0));
    rig.set(limits);
    rig.run(2, 40.0, 0.0);
    assert!(rig.run(30, 40.0, 0.0) < 14.0 && rig.binding() == Some(LimitKind::PowerBudget));
    for name in ["limit of 1000 MHz holds", "limit of 60.0 °C holds", "budget of 14.0 W holds"] {
        assert_eq!(rig.times_said(name), 1, "{name}");
    }
    rig.set(BoardLimits::default());
    assert_eq!((rig.limits()[0].max, rig.sim.engine.next_wake()), (TOP, None));
}

#[test]
fn the_cpu_is_capped_only_when_the_gpus_lowest_clock_is_not_enough_and_is_freed_first() {
    for limit in [Limit::PowerBudget(Watts(18.0)), Limit::MaxTemp(Celsius(55.0))] {
        let mut rig = Rig::keeping(limit);
        rig.run(60, 30.0, 3.0);
        assert_eq!(rig.times_said("and the CPU"), 0);
        rig.run(90, 30.0, 14.0);
        let power_w = rig.run(30, 30.0, 14.0);
        assert!((16.0..18.0).contains(&power_w), "{limit:?}: {power_w}");
        let cpu = rig.limits()[1];
        assert!(cpu.min == mhz(730) && cpu.max < mhz(2202) && rig.times_said("and the CPU") == 1);
        rig.run(60, 5.0, 0.0);
        assert_eq!(rig.limits().map(|limits| limits.max), [TOP, mhz(2202)]);
        assert_eq!(rig.times_said("can't be met"), 0);
    }
}

#[test]
fn a_temperature_is_called_unmeetable_only_if_the_chip_will_not_cool_to_it() {
    for (limit_c, warnings) in [(45.0, 0), (38.0, 1)] {
        let mut rig = Rig::keeping(Limit::MaxTemp(Celsius(limit_c)));
        rig.temp_c = Some(80.0);
        rig.run(150, 10.0, 0.0);
        assert_eq!(rig.times_said("can't be met"), warnings, "{limit_c}");
    }
}

#[test]
fn a_zone_that_cannot_be_read_brings_the_gpus_lowest_clock_until_it_can() {
    let mut rig = Rig::keeping(Limit::MaxTemp(Celsius(90.0)));
    rig.run(5, 10.0, 0.0);
    let temp_c = rig.temp_c.take();
    rig.run(2, 10.0, 0.0);
    assert_eq!(rig.limits()[0].max, TOP);
    rig.run(10, 10.0, 0.0);
    assert_eq!(rig.limits().map(|limits| limits.max), [mhz(306), mhz(2202)]);
    assert_eq!(rig.times_said("the temperature can't be read"), 1);
    rig.temp_c = temp_c;
    rig.run(40, 10.0, 0.0);
    assert_eq!(rig.limits()[0].max, TOP);
}

#[test]
fn the_boards_account_parts_idling_from_work_and_counts_a_cap_only_while_work_meets_it() {
    let mut rig = Rig::keeping(Limit::MaxClock(mhz(714)));
    rig.sim.engine.record_board(rig.now, true);
    let true_j = 300.0 * rig.run(300, 0.0, 0.0) + 100.0 * rig.run(100, 40.0, 0.0);
    let used = rig.sim.engine.take_board_use().unwrap();
    assert!((used.total().energy_j.0 / true_j - 1.0).abs() < 0.01, "{used:?}");
    assert!((used.idle.time_s - 300.0).abs() < 2.0 && used.jobs.time_s == 0.0, "{used:?}");
    assert!((used.limited_s[&LimitKind::MaxClock] - 100.0).abs() < 2.0, "{used:?}");

    rig.set(BoardLimits::default());
    assert!(rig.sim.engine.next_wake() > Some(rig.now + Duration::from_secs(1)));
}

fn training_under(max_clock: Option<Hertz>) -> Simulator {
    let mut sim = Simulator::replay(&shipped_curve("bert-base/sst2"), 100_000, 3);
    sim.engine.set_standing_limits(
        sim.now(),
        BoardLimits { max_clock_hz: max_clock, ..Default::default() },
    );
    sim.open_lease(LeaseSpec::govern(Options::default())).unwrap();
    sim.start_job(sim.job.clone()).unwrap();
    play(&mut sim, Duration::from_secs(120), Some(LEASE));
    sim
}

#[test]
fn a_job_under_a_clock_limit_is_still_tuned_and_claims_only_what_the_limit_left_to_save() {
    let (mut free, mut capped) = (training_under(None), training_under(Some(mhz(1020))));
    assert!(capped.finished.iter().all(|task| task.setting.gpu_hz <= Some(mhz(1020))));
    let [free, capped] = [&mut free, &mut capped].map(|sim| close(sim).summary.unwrap());
    let [all, left] = [&free, &capped].map(|summary| summary.claim().unwrap().saving_pct);
    assert!(left > 2.0 && left < all - 5.0, "{left} {all}");
    assert!(
        capped.totals.marks.is_empty() && capped.describe().contains("for the stock governor too")
    );
}

#[test]
fn a_clock_limit_that_comes_midway_keeps_the_job_and_marks_a_measurement() {
    let mut sim = training_under(None);
    sim.engine.set_standing_limits(sim.now(), Limit::MaxClock(mhz(510)).into());
    sim.tick_engine();
    let from = sim.finished.len() + 2;
    play(&mut sim, Duration::from_secs(180), Some(LEASE));
    assert!(sim.finished[from..].iter().all(|task| task.setting.gpu_hz <= Some(mhz(510))));
    let is_told =
        |(_, notice): &(LeaseId, Notice)| matches!(notice, Notice::Note(Note::LimitsInForce(_)));
    assert!(sim.notices.iter().any(is_told));
    assert!(close(&mut sim).summary.unwrap().claim().unwrap().saved_j.0 > 0.0);

    sim.open_lease(LeaseSpec::Hold(Setting::STOCK)).unwrap();
    play(&mut sim, Duration::from_secs(185), Some(LEASE));
    assert!(close(&mut sim).totals().unwrap().marks.contains(&Disturbance::MaxClock));
}

#[test]
fn a_limit_that_a_job_has_learnt_to_stay_under_is_still_named() {
    let mut sim = Simulator::replay(&shipped_curve("bert-base/sst2"), 100_000, 3);
    let limits = Limit::PowerBudget(Watts(14.0)).into();
    sim.open_lease(LeaseSpec::govern(Options { limits, ..Options::default() })).unwrap();
    sim.start_job(sim.job.clone()).unwrap();
    play(&mut sim, Duration::from_secs(300), Some(LEASE));
    assert!(sim.engine.limits_state().binding.is_some());
    let record = close(&mut sim).limits.remove(0);
    assert!(record.limited_s > 240.0, "{record:?}");
}

#[test]
fn short_requests_are_not_booked_as_idling() {
    let mut rig = Rig::keeping(BoardLimits::default());
    rig.sim.engine.record_board(rig.now, true);
    for _ in 0..100 {
        rig.run(4, 0.0, 0.0);
        rig.run(1, 40.0, 0.0);
    }
    let used = rig.sim.engine.take_board_use().unwrap();
    assert!(used.idle.power() < Watts(9.0) && used.idle.time_s > 200.0, "{used:?}");
}

#[test]
fn a_jobs_clock_limit_under_the_floor_is_raised_with_a_warning() {
    let rig = &mut Rig::keeping(Limit::MaxClock(mhz(100)));
    assert_eq!(rig.limits()[0].max, mhz(306));
    assert!(rig.notices.iter().any(|it| matches!(it, Notice::Warning(Warning::ClockAdjusted(_)))));
}

#[test]
fn a_camera_under_a_tight_budget_is_not_taken_to_pause_and_held_down_for_good() {
    let mut curve = shipped_curve("bert-base/sst2");
    for (clock, point) in &mut curve.points {
        let speed = clock.mhz() / TOP.mhz();
        let (time_s, power_w) = (0.01 / speed, 6.0 + 40.0 * speed.powi(3));
        *point = jetgov::dataset::Point::new(Joules(power_w * time_s), Some(time_s));
    }
    let more_dropped_pct = (0..8).map(|seed| {
        let camera = FrameLoop::drawn(&curve, Pipeline::Camera, 200.0, seed);
        let rate = 1.0 / camera.period.unwrap().as_secs_f64();
        let budget = Watts(1.15 * camera.run(Options::default()).joules * rate);
        let run =
            camera.run(Options { limits: Limit::PowerBudget(budget).into(), ..Options::default() });
        run.dropped_pct - camera.under_stock().dropped_pct
    });
    let mean_pct = more_dropped_pct.sum::<f64>() / 8.0;
    assert!(mean_pct < 6.0, "{mean_pct}");
}
