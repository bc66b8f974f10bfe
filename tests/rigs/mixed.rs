//! Jobs that do more than one thing, drawn at random. Their physics are made up here: each kind of
//! work has a share that follows the GPU's clock, a power that follows the voltage, and one that does
//! not.

use std::rc::Rc;
use std::time::Duration;

use jetgov::sim::{Arrival, CostTable, Ending, Extent, Physics, SimJob, Simulator, Task};
use jetgov_core::governor::Options;
use jetgov_core::outcome::RunRecord;
use jetgov_core::types::{Completion, Cost, Hertz, Job, JobLength, Joules, Shape};

use super::serving::PHYSICS;
use super::training::{govern, made_up_wander};
use super::{TOP, costs, orin_clocks, shipped_curve};

/// A steady server gets a request this often.
pub const STEADY_PERIOD_S: f64 = 0.4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mix {
    /// The GPU idles for a good part of the time, while the CPU saves the model.
    Checkpoints,
    /// Evaluations have a curve of their own.
    Evaluations,
    /// The same, and the job does not say when it pauses.
    UnannouncedPauses,
    /// Midway, the passes get another curve and another length.
    Change,
    /// The batches grow all the time.
    Growth,
    /// The job trains, and then answers requests under a latency target.
    ThenServing,
    /// The job only answers requests, which come at an even pace.
    SteadyServing,
}

impl Mix {
    pub const OF_TRAINING: [Self; 6] = [
        Self::Checkpoints,
        Self::Evaluations,
        Self::UnannouncedPauses,
        Self::Change,
        Self::Growth,
        Self::ThenServing,
    ];
}

#[derive(Clone)]
pub struct MixedJob {
    pub job: SimJob,
    pub physics: Physics,
    pub options: Options,
    /// For each task, which class of work it is of.
    classes: Vec<usize>,
    seed: u64,
}

/// What a run really cost.
pub struct MixedRun {
    pub record: RunRecord,
    pub cost: Cost,
    /// The share of its requests that missed the target.
    pub late_share: f64,
}

struct Draw(fastrand::Rng);

impl Draw {
    fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.0.f64()
    }

    /// One second of some work at the top clock. A fifth of all kinds draw much at any clock, and so
    /// like the top one.
    fn kind(&mut self, physics: Physics) -> Rc<CostTable> {
        let (follows, dynamic_w) = (self.between(0.1, 1.2).min(1.0), self.between(8.0, 35.0));
        let static_w =
            if self.0.f64() < 0.2 { self.between(10.0, 25.0) } else { self.between(0.0, 3.0) };
        let (least_volts, knee) = (self.between(0.55, 0.75), self.between(0.25, 0.55));
        costs(|clock| {
            let speed = clock.mhz() / TOP.mhz();
            let time_s = 1.0 + follows * (speed.recip() - 1.0);
            let volts =
                least_volts + (1.0 - least_volts) * ((speed - knee) / (1.0 - knee)).max(0.0);
            let switching_w = dynamic_w * volts * volts * (speed + time_s.recip()) / 2.0;
            Cost { time_s, energy_j: Joules((physics.idle_w + static_w + switching_w) * time_s) }
        })
    }
}

impl MixedJob {
    /// The job takes about `length_s` at the top clock.
    pub fn drawn(mix: Mix, length_s: f64, seed: u64) -> Self {
        let mut draw = Draw(fastrand::Rng::with_seed(seed ^ 0x313ed));
        let idle_w = draw.between(4.0, 12.0);
        let physics = Physics {
            sensor_lag_s: draw.between(0.2, 0.8),
            switch_latency: Duration::from_secs_f64(draw.between(0.001, 0.025)),
            idle_w,
            powered_down_w: idle_w,
            ..PHYSICS
        };
        let kinds = [draw.kind(physics), draw.kind(physics)];
        let pass_s = draw.between(0.08, 0.5);
        let task = |class: usize, top_s| Task {
            extent: Extent::Work(top_s),
            ..Task::new(kinds[class].clone())
        };
        let step = |class, top_s, tokens| {
            let pass = Some(Shape { rows: Some(8), tokens: Some(tokens) });
            (class, Task { pass, ending: Ending::Step { tokens }, ..task(class, top_s) })
        };
        let train = |class, pass_s: f64, time_s: f64| {
            vec![step(class, pass_s, 2048); (time_s / pass_s) as usize]
        };
        let mut options = Options::default();
        let tasks = match mix {
            Mix::Checkpoints | Mix::Evaluations | Mix::UnannouncedPauses => {
                let (period_s, share) =
                    (length_s * draw.between(0.05, 0.3), draw.between(0.05, 0.4));
                let ending =
                    if mix == Mix::UnannouncedPauses { Ending::Nothing } else { Ending::Pause };
                let wait = |time_s| Task {
                    weight: 0.0,
                    extent: Extent::Time(Duration::from_secs_f64(time_s)),
                    ..task(1, 0.0)
                };
                let pause = if mix == Mix::Checkpoints {
                    wait(share * period_s)
                } else {
                    task(1, share * period_s)
                };
                let mut round = train(0, pass_s, (1.0 - share) * period_s);
                round.extend([(0, Task { ending, ..wait(0.0) }), (1, pause)]);
                let count = round.len() * (length_s / period_s).round() as usize;
                round.into_iter().cycle().take(count).collect()
            }
            Mix::Change => {
                let (share, factor) = (draw.between(0.2, 0.8), 2f64.powf(draw.between(-1.0, 1.0)));
                [
                    train(0, pass_s, share * length_s),
                    train(1, factor * pass_s, (1.0 - share) * length_s),
                ]
                .concat()
            }
            Mix::Growth => {
                let (count, growth) = ((length_s / pass_s) as usize, draw.between(1.5, 5.0));
                let size = |index| {
                    (1.0 + (growth - 1.0) * index as f64 / count as f64) * 2.0 / (1.0 + growth)
                };
                (0..count)
                    .map(|index| step(0, pass_s * size(index), (2048.0 * size(index)) as u64))
                    .collect()
            }
            Mix::SteadyServing => {
                let request_s = STEADY_PERIOD_S * draw.between(0.2, 0.6);
                options.latency_target = (request_s * draw.between(1.2, 2.5)).try_into().ok();
                let request = |index| Task {
                    arrival: Arrival::At(Duration::from_secs_f64(STEADY_PERIOD_S * index as f64)),
                    ending: Ending::Request(Completion {
                        sees_queue: true,
                        ..Completion::default()
                    }),
                    ..task(1, request_s)
                };
                (0..(length_s / STEADY_PERIOD_S) as usize)
                    .map(|index| (1, request(index)))
                    .collect()
            }
            Mix::ThenServing => {
                let (share, request_s) = (draw.between(0.3, 0.7), draw.between(0.05, 0.3));
                let rest = Duration::from_secs_f64(request_s * draw.between(0.5, 3.0));
                options.latency_target = (request_s * draw.between(1.2, 2.5)).try_into().ok();
                let request =
                    Task { ending: Ending::Request(Completion::default()), ..task(1, request_s) };
                let wait = Task { weight: 0.0, extent: Extent::Time(rest), ..task(1, 0.0) };
                let count = (1.0 - share) * length_s / (request_s + rest.as_secs_f64());
                let requests =
                    [(1, request), (1, wait)].into_iter().cycle().take(2 * count as usize);
                train(0, pass_s, share * length_s).into_iter().chain(requests).collect()
            }
        };
        let (classes, tasks): (Vec<_>, Vec<Task>) = Vec::into_iter(tasks).unzip();
        let total_steps = Some(tasks.iter().filter(|task| task.pass.is_some()).count() as u64);
        let description = Job {
            features: shipped_curve("bert-base/sst2").features,
            length: JobLength { total_steps, ..JobLength::default() },
            ..Job::default()
        };
        let (noise, wander) = (draw.between(0.001, 0.01), made_up_wander(seed).into());
        Self {
            job: SimJob {
                description,
                noise,
                wander,
                announces: (seed / 10).is_multiple_of(2),
                ..SimJob::of(tasks)
            },
            physics,
            options,
            classes,
            seed,
        }
    }

    pub fn run(&self, options: Options) -> MixedRun {
        let mut sim = self.simulator();
        let (record, _) = govern(&mut sim, options);
        let cost = Cost { time_s: sim.now().as_secs_f64(), energy_j: sim.energy_j };
        MixedRun { record, cost, late_share: self.late_share(&sim) }
    }

    pub fn under_stock(&self) -> MixedRun {
        self.run(Options { only_measures: true, ..Options::default() })
    }

    pub fn at(&self, clock: Hertz) -> MixedRun {
        self.run(Options { fixed_hz: Some(clock), ..Options::default() })
    }

    /// The least energy with the best setting for each class in hindsight, the stock governor included.
    pub fn best_j(&self) -> f64 {
        let mut least_j = [f64::INFINITY; 2];
        let clocks = orin_clocks().into_iter().map(Some).chain([None]);
        for fixed_hz in clocks {
            let options =
                Options { fixed_hz, only_measures: fixed_hz.is_none(), ..Options::default() };
            let mut sim = self.simulator();
            govern(&mut sim, options);
            let mut class_j = [0.0; 2];
            sim.finished
                .iter()
                .zip(&self.classes)
                .for_each(|(task, class)| class_j[*class] += task.energy_j.0);
            // The idling between requests is theirs.
            class_j[1] = sim.energy_j.0 - class_j[0];
            if self.late_share(&sim) > 0.05 {
                class_j[1] = f64::INFINITY;
            }
            least_j = [0, 1].map(|class| least_j[class].min(class_j[class]));
        }
        least_j.iter().sum()
    }

    fn simulator(&self) -> Simulator {
        Simulator::new(
            &shipped_curve("bert-base/sst2").platform,
            self.physics,
            self.job.clone(),
            self.seed,
        )
    }

    fn late_share(&self, sim: &Simulator) -> f64 {
        let limit_s = self.options.latency_target.map_or(f64::INFINITY, |target| target.seconds());
        let tasks = self.job.tasks.iter().zip(&sim.finished);
        let requests =
            Vec::from_iter(tasks.filter(|(task, _)| matches!(task.ending, Ending::Request(_))));
        let late =
            requests.iter().filter(|(_, it)| (it.ended - it.arrived).as_secs_f64() > limit_s);
        late.count() as f64 / requests.len().max(1) as f64
    }
}

impl MixedRun {
    pub fn saving_pct(&self, baseline: &Self) -> f64 {
        100.0 * (1.0 - self.cost.energy_j / baseline.cost.energy_j)
    }

    /// By how many of its margins the claim misses the truth, if one was made.
    pub fn claim_error(&self, stock: &Self) -> Option<f64> {
        let claim = self.record.summary.as_ref()?.claim()?;
        Some((claim.saving_pct - self.saving_pct(stock)).abs() / claim.saving_margin_pct)
    }
}
