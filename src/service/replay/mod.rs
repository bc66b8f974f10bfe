//! Runs a measured curve as a job on the virtual board, through the engine that ships.

#[cfg(test)]
pub mod phased;
mod profile;

use std::time::Duration;

use anyhow::{Result, bail};

pub use self::profile::{Cost, Profile};
use super::journal::InProcessStore;
use super::{Action, Actuator, Engine, Exit, Experiment, JobRunner, Outcome, Request, Status};
use crate::board::simulated::{Simulated, gaussian};
use crate::board::{Control, DeviceInfo, Limits, PowerMode};
use crate::dataset::Curve;
use crate::policy::{Capabilities, JobEvent, LeaseId, LeaseSpec, Notice, Options, Timing};
use crate::units::{Joules, Knob, Setting, Watts};

const LEASE: LeaseId = LeaseId(0);
/// Assumed: the power between runs.
const IDLE_POWER: Watts = Watts(4.0);

type Meddler = Box<dyn FnMut(Duration, &mut Simulated)>;

pub struct Replay {
    pub engine: Engine<Simulated, InProcessStore>,
    pub profile: Profile,
    /// How long the job is.
    pub steps: u64,
    pub now: Duration,
    /// The true energy and the steps so far.
    pub spent: (Joules, u64),
    /// The standard deviation of the job's own time and energy over one default window, as a share.
    /// The sensor's noise comes on top.
    pub window_noise: f64,
    /// Called before each step, to make things happen to the board.
    pub meddle: Meddler,
    /// Takes the place of the profile's steps.
    #[cfg(test)]
    pub phased: Option<phased::Phased>,
    random: fastrand::Rng,
}

impl Replay {
    pub fn new(curve: &Curve, steps: u64, seed: u64) -> Self {
        let profile = Profile::of(curve);
        let control = |knob: Knob| {
            let clocks = profile.clocks(knob);
            let mode_limits = Some(Limits { min: *clocks.first()?, max: *clocks.last()? });
            Some(Control { knob, id: knob.to_string(), clocks, mode_limits })
        };
        let controls = [Knob::Gpu, Knob::Cpu, Knob::Mem].into_iter().filter_map(control).collect();
        let platform = curve.platform.clone();
        let rails =
            if platform.rails.is_empty() { vec!["VDD_IN".to_owned()] } else { platform.rails };
        let device = DeviceInfo {
            // The prefix keeps simulated rows from ever pooling with measured ones.
            name: Some(format!("virtual-{}", platform.board.as_deref().unwrap_or("board"))),
            power_mode: platform.power_mode.map(|name| PowerMode { id: 0, name, maxn_id: None }),
            controls,
            module_rails: Ok(rails.clone()),
            rails,
        };
        let mut random = fastrand::Rng::with_seed(seed);
        let mut board = Simulated::new(device, random.u64(..));
        board.draw(IDLE_POWER, Duration::from_secs(60));
        Self {
            engine: Engine::new(
                Actuator::new(board, InProcessStore::default()),
                Options::default(),
            ),
            profile,
            steps,
            now: Duration::ZERO,
            spent: Default::default(),
            window_noise: 0.003,
            meddle: Box::new(|_, _| {}),
            #[cfg(test)]
            phased: None,
            random,
        }
    }

    fn pass(&mut self, time: Duration, power: Watts) {
        self.engine.actuator.board.draw(power, time);
        self.spent.0 += power * time;
        self.now += time;
    }

    /// The clocks that the board is held at.
    pub fn setting(&self) -> Setting {
        let pinned = |knob| self.engine.actuator.board.pinned(knob);
        Setting { gpu_hz: pinned(Knob::Gpu), cpu_hz: pinned(Knob::Cpu), mem_hz: pinned(Knob::Mem) }
    }

    pub fn ask(&mut self, request: Request) -> Vec<Notice> {
        self.engine.submit(self.now, LEASE, request);
        self.tick()
    }

    fn tick(&mut self) -> Vec<Notice> {
        let notices = self.engine.tick(self.now).into_iter();
        notices.filter(|(lease, _)| *lease == LEASE).map(|(_, notice)| notice).collect()
    }

    /// Works through one step at whatever the clocks are, waking the engine when it asks.
    pub fn step(&mut self) -> Vec<Notice> {
        (self.meddle)(self.now, &mut self.engine.actuator.board);
        #[cfg(test)]
        if let Some(mut job) = self.phased.take() {
            let notices = job.step(self);
            self.phased = Some(job);
            return notices;
        }
        let mut notices = Vec::new();
        self.spent.1 += 1;
        let steps_a_window =
            Timing::default().window.as_secs_f64() / self.profile.cost(self.setting()).time_s;
        let jitter = self.window_noise * steps_a_window.sqrt();
        let [time_factor, energy_factor] =
            [(); 2].map(|()| (1.0 + jitter * gaussian(&mut self.random)).max(0.1));
        let mut work_left = time_factor;
        loop {
            let cost = self.profile.cost(self.setting());
            let to_finish = Duration::from_secs_f64(cost.time_s * work_left.max(0.0));
            let to_wake =
                self.engine.next_wake().map_or(to_finish, |at| at.saturating_sub(self.now));
            self.pass(to_finish.min(to_wake), Watts(cost.power().0 * energy_factor / time_factor));
            if to_finish <= to_wake {
                return notices;
            }
            work_left -= to_wake.as_secs_f64() / cost.time_s;
            notices.extend(self.tick());
        }
    }

    /// Says whether the job is to go on.
    fn obey(&mut self, action: Action, experiment: &mut dyn Experiment) -> Result<bool> {
        match action {
            Action::CarryOn => Ok(true),
            Action::Release | Action::EndJob => Ok(false),
            Action::Respecify => {
                let notices = self.ask(Request::Open(experiment.spec()));
                self.deliver(notices, experiment)
            }
        }
    }

    fn deliver(&mut self, notices: Vec<Notice>, experiment: &mut dyn Experiment) -> Result<bool> {
        for notice in notices {
            let action = experiment.on_notice(notice)?;
            if !self.obey(action, experiment)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn play(&mut self, experiment: &mut dyn Experiment) -> Result<Exit> {
        let started = self.now;
        let mut going = self.obey(Action::Respecify, experiment)?;
        for step in 0..=self.steps {
            if !going {
                return Ok(Exit::Ended);
            }
            let (mut notices, event) = match step {
                0 => (Vec::new(), JobEvent::Start(self.profile.job.clone())),
                _ => (self.step(), JobEvent::Step { tokens: Some(self.profile.tokens_per_step) }),
            };
            notices.extend(self.ask(Request::Job(event.clone())));
            going = self.deliver(notices, experiment)? && {
                let action = experiment.on_job(self.now - started, Some(&event))?;
                self.obey(action, experiment)?
            };
        }
        Ok(Exit::Code(0))
    }
}

impl JobRunner for Replay {
    fn status(&mut self) -> Result<Status> {
        self.engine.status(self.now)
    }

    fn capabilities(&mut self) -> Result<Capabilities> {
        let answer = self.ask(Request::Open(LeaseSpec::Hold(Setting::default()))).pop();
        self.ask(Request::Close);
        match answer {
            Some(Notice::Ready(capabilities)) => Ok(*capabilities),
            other => bail!("the virtual board could not be taken: {other:?}"),
        }
    }

    fn rest(&mut self, time: Duration) -> Result<()> {
        self.pass(time, IDLE_POWER);
        self.tick();
        Ok(())
    }

    fn run(&mut self, experiment: &mut dyn Experiment) -> Result<Outcome> {
        let started = self.now;
        self.engine.actuator.board.load = 1.0;
        let exit = self.play(experiment);
        let totals = self.ask(Request::Close).into_iter().find_map(|notice| match notice {
            Notice::Closed(totals) => Some(totals),
            _ => None,
        });
        self.engine.actuator.board.load = 0.0;
        Ok(Outcome {
            exit: exit?,
            interrupt: None,
            time: self.now - started,
            totals,
            reported: true,
        })
    }
}
