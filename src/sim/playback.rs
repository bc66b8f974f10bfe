//! A simulated job as it runs.

use std::time::Duration;

use jetgov_core::types::{Completion, Cost, Frames, JobEvent, Joules, ServerEvent, Setting, Watts};

use super::batcher::Batcher;
use super::{Arrival, Ending, Extent, NOISE_SPAN_S, SimJob, Task, WANDER_SPAN_S, gaussian};

/// A pass that takes longer draws about the same power.
const POWER_NOISE_SHARE: f64 = 0.3;

/// The truth about a task that has ended.
#[derive(Clone, Copy, Debug)]
pub struct FinishedTask {
    pub arrived: Duration,
    pub ended: Duration,
    pub energy_j: Joules,
    /// The setting that was in force when the task began.
    pub setting: Setting,
    /// What noise and wander multiplied its time and its power by, as they would at any setting.
    pub time_factor: f64,
    pub power_factor: f64,
}

struct RunningTask {
    task: Task,
    /// The task so far. Its end is not known yet.
    so_far: FinishedTask,
    left: Extent,
}

pub(super) struct Playback {
    job: SimJob,
    pub started: Duration,
    /// How many tasks have ended, and how many have been announced.
    done: u64,
    announced: u64,
    /// When the camera makes the frame after the last one that was taken.
    next_frame: Duration,
    running: Option<RunningTask>,
    batcher: Option<Batcher>,
    pub events: Vec<JobEvent>,
    pub was_ended: bool,
}

impl Playback {
    pub fn new(job: SimJob, now: Duration) -> Self {
        // The hook describes a training, and not an inference loop.
        let infers = job.tasks.iter().any(|task| matches!(task.ending, Ending::Frame));
        let events = Vec::from_iter((!infers).then(|| JobEvent::Start(job.description.clone())));
        let batcher = job.batching.clone().map(|batching| Batcher::new(batching, now));
        Self {
            job,
            started: now,
            done: 0,
            announced: 0,
            next_frame: now,
            running: None,
            batcher,
            events,
            was_ended: false,
        }
    }

    fn task(&self, index: u64) -> Option<&Task> {
        let count = self.job.tasks.len() as u64;
        let has_it = !self.was_ended && index.checked_div(count)? < self.job.rounds;
        has_it.then(|| &self.job.tasks[(index % count) as usize])
    }

    pub fn is_over(&self) -> bool {
        self.was_ended
            || (self.task(self.done).is_none() && self.batcher.iter().all(Batcher::is_over))
    }

    /// When the task at `index` comes, if its time is set.
    fn due(&self, index: u64) -> Option<Duration> {
        match self.task(index)?.arrival {
            Arrival::At(time) => Some(self.started + time),
            Arrival::Camera(_) => Some(self.next_frame),
            Arrival::After(_) => None,
        }
    }

    /// Announces what has arrived, and begins the next task if the GPU is free for it.
    pub fn begin_due(
        &mut self,
        now: Duration,
        setting: Setting,
        finished: &[FinishedTask],
        random: &mut fastrand::Rng,
    ) {
        while self.job.announces && self.due(self.announced).is_some_and(|due| due <= now) {
            self.announced += 1;
            self.events.push(JobEvent::Server(ServerEvent::Arrival { id: None }));
        }
        if let Some(batcher) = &mut self.batcher {
            batcher.admit(now, &mut self.events);
        }
        if self.running.is_some() || self.due(self.done).is_some_and(|due| due > now) {
            return;
        }
        let task = match &mut self.batcher {
            Some(batcher) => batcher.begin_task(),
            None => self.task(self.done).cloned(),
        };
        let Some(task) = task else { return };
        let arrived = match task.arrival {
            _ if self.batcher.is_some() => now,
            Arrival::At(time) => self.started + time,
            Arrival::Camera(period) => {
                let dropped = (now - self.next_frame).div_duration_f64(period) as u32;
                self.next_frame += period * (dropped + 1);
                self.next_frame - period
            }
            Arrival::After(back) if self.done >= back as u64 => {
                finished[finished.len() - back].ended
            }
            Arrival::After(_) => self.started,
        };
        let mut left = task.extent;
        let mut time_factor = 1.0;
        let span = ((now - self.started).as_secs_f64() / WANDER_SPAN_S) as usize;
        let mut power_factor = self.job.wander[span % self.job.wander.len()];
        if let Extent::Work(size) = left
            && self.job.noise > 0.0
        {
            let time_s = size * task.costs.cost(setting).time_s;
            let jitter = self.job.noise * (NOISE_SPAN_S / time_s).sqrt();
            let [time, power] = [(); 2].map(|()| (1.0 + jitter * gaussian(random)).max(0.1));
            time_factor = time;
            power_factor *= 1.0 + (power - 1.0) * POWER_NOISE_SHARE;
            left = Extent::Work(size * time);
        }
        let phase = task.phase.and_then(|name| name.parse().ok());
        self.events.extend(phase.map(JobEvent::Phase));
        let energy_j = Joules(0.0);
        let so_far =
            FinishedTask { arrived, ended: now, energy_j, setting, time_factor, power_factor };
        self.running = Some(RunningTask { task, so_far, left });
    }

    /// The GPU's load, from 0 to 1. Gives None without work.
    pub fn load(&self) -> Option<f64> {
        Some(self.running.as_ref().filter(|_| !self.was_ended)?.task.weight.min(1.0))
    }

    pub fn busy_share(&self, setting: Setting) -> f64 {
        self.running.as_ref().map_or(0.0, |running| running.task.costs.busy_share(setting))
    }

    /// When a task will next arrive or end, if `setting` stays.
    pub fn next_change(&self, now: Duration, setting: Setting) -> Option<Duration> {
        if self.is_over() {
            return None;
        }
        let next = match &self.running {
            Some(running) => Some(now + time_for(running.left, running.task.costs.cost(setting))),
            None => self.due(self.done),
        };
        let announcement = match &self.batcher {
            Some(batcher) => batcher.next_arrival(),
            None => self.due(self.announced).filter(|_| self.job.announces),
        };
        next.into_iter().chain(announcement).min()
    }

    /// Works for `time`, which ends no later than the task. Gives the power, or None without work.
    pub fn work(
        &mut self,
        time: Duration,
        setting: Setting,
        idle_w: f64,
        finished: &mut Vec<FinishedTask>,
    ) -> Option<Watts> {
        let running = self.running.as_mut().filter(|_| !self.was_ended)?;
        let Task { weight, pass, ending, .. } = running.task;
        let cost = running.task.costs.cost(setting);
        let busy_w = cost.power().0 * running.so_far.power_factor;
        let power = Watts(idle_w + weight * (busy_w - idle_w));
        running.so_far.ended += time;
        running.so_far.energy_j += power * time;
        if time < time_for(running.left, cost) {
            running.left = match running.left {
                Extent::Work(size) => Extent::Work(size - time.as_secs_f64() / cost.time_s),
                Extent::Time(left) => Extent::Time(left - time),
            };
            return Some(power);
        }
        let task = running.so_far;
        self.running = None;
        if let Some(batcher) = &mut self.batcher {
            batcher.end_task(task.ended, &mut self.events);
            return Some(power);
        }
        finished.push(task);
        self.done += 1;
        let time_s = Some((task.ended - task.arrived).as_secs_f64());
        self.events.extend(pass.map(|shape| JobEvent::Pass { shape, time_s }));
        self.events.extend(match ending {
            Ending::Nothing => None,
            Ending::Step { tokens } => Some(JobEvent::Step { tokens: Some(tokens) }),
            Ending::BareStep => Some(JobEvent::Step { tokens: None }),
            Ending::Frame => Some(JobEvent::Frames(Frames { count: 1, time_s: None, fps: None })),
            Ending::Pause => Some(JobEvent::Pause),
            Ending::Request(told) => Some(JobEvent::Server(ServerEvent::Request(Completion {
                latency_s: time_s,
                ..told
            }))),
        });
        Some(power)
    }
}

fn time_for(extent: Extent, cost: Cost) -> Duration {
    match extent {
        Extent::Work(size) => Duration::from_secs_f64(cost.time_s * size.max(0.0)),
        Extent::Time(time) => time,
    }
}
