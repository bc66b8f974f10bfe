//! Runs a measured curve as a job on the virtual board, through the engine that ships.

mod profile;

use std::time::Duration;

use anyhow::{Result, bail};

pub use self::profile::Profile;
use super::journal::Private;
use super::{Director, Engine, Exit, Host, Keeper, Outcome, Request, Status, Steer};
use crate::board::simulated::{Simulated, gaussian};
use crate::board::{Control, PowerMode, Survey};
use crate::dataset::Curve;
use crate::policy::{JobEvent, LeaseId, Notice, Options, Order, Reach};
use crate::units::{Knob, Setting, Watts};

const LEASE: LeaseId = LeaseId(0);
/// Assumed: the power between runs, and how much one step's work differs from the next.
const IDLE_POWER: Watts = Watts(4.0);
const STEP_JITTER: f64 = 0.01;

type Meddler = Box<dyn FnMut(Duration, &mut Simulated)>;

pub struct Replay {
    pub engine: Engine<Simulated, Private>,
    pub profile: Profile,
    /// How long the job is.
    pub steps: u64,
    pub now: Duration,
    /// Called before each step, to make things happen to the board.
    pub meddle: Meddler,
    random: fastrand::Rng,
}

impl Replay {
    pub fn new(curve: &Curve, steps: u64, seed: u64) -> Self {
        let profile = Profile::of(curve);
        let mut gpu = Control {
            knob: Knob::Gpu,
            id: "gpu".to_owned(),
            clocks: profile.clocks(),
            mode_limits: None,
        };
        gpu.mode_limits = Some(gpu.full_range());
        let platform = curve.platform.clone();
        let rails =
            if platform.rails.is_empty() { vec!["VDD_IN".to_owned()] } else { platform.rails };
        let survey = Survey {
            // The prefix keeps simulated rows from ever pooling with measured ones.
            name: Some(format!("virtual-{}", platform.board.as_deref().unwrap_or("board"))),
            power_mode: platform.power_mode.map(|name| PowerMode { id: 0, name, maxn_id: None }),
            controls: vec![gpu],
            module_rails: Ok(rails.clone()),
            rails,
        };
        let mut random = fastrand::Rng::with_seed(seed);
        let mut board = Simulated::new(survey, random.u64(..));
        board.draw(IDLE_POWER, Duration::from_secs(60));
        Self {
            engine: Engine::new(Keeper::new(board, Private::default()), Options::default()),
            profile,
            steps,
            now: Duration::ZERO,
            meddle: Box::new(|_, _| {}),
            random,
        }
    }

    fn pass(&mut self, time: Duration, power: Watts) {
        self.engine.keeper.board.draw(power, time);
        self.now += time;
    }

    fn ask(&mut self, request: Request) -> Vec<Notice> {
        self.engine.submit(self.now, LEASE, request);
        self.tick()
    }

    fn tick(&mut self) -> Vec<Notice> {
        let notices = self.engine.tick(self.now).into_iter();
        notices.filter(|(lease, _)| *lease == LEASE).map(|(_, notice)| notice).collect()
    }

    /// Works through one step at whatever the clocks are, waking the engine when it asks.
    fn step(&mut self) -> Vec<Notice> {
        (self.meddle)(self.now, &mut self.engine.keeper.board);
        let mut notices = Vec::new();
        let mut work_left = 1.0 + STEP_JITTER * gaussian(&mut self.random);
        loop {
            let cost = self.profile.cost(Setting::gpu(self.engine.keeper.board.pinned(Knob::Gpu)));
            let to_finish = Duration::from_secs_f64(cost.time_s * work_left.max(0.0));
            let to_wake =
                self.engine.next_wake().map_or(to_finish, |at| at.saturating_sub(self.now));
            self.pass(to_finish.min(to_wake), cost.power());
            if to_finish <= to_wake {
                return notices;
            }
            work_left -= to_wake.as_secs_f64() / cost.time_s;
            notices.extend(self.tick());
        }
    }

    /// Says whether the job is to go on.
    fn obey(&mut self, steer: Steer, director: &mut dyn Director) -> Result<bool> {
        match steer {
            Steer::CarryOn => Ok(true),
            Steer::Release | Steer::EndJob => Ok(false),
            Steer::Reorder => {
                let notices = self.ask(Request::Order(director.order()));
                self.deliver(notices, director)
            }
        }
    }

    fn deliver(&mut self, notices: Vec<Notice>, director: &mut dyn Director) -> Result<bool> {
        for notice in notices {
            let steer = director.on_notice(notice)?;
            if !self.obey(steer, director)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn play(&mut self, director: &mut dyn Director) -> Result<Exit> {
        let started = self.now;
        let mut going = self.obey(Steer::Reorder, director)?;
        for step in 0..=self.steps {
            if !going {
                return Ok(Exit::Ended);
            }
            let (mut notices, event) = match step {
                0 => (Vec::new(), JobEvent::Start(self.profile.job.clone())),
                _ => (self.step(), JobEvent::Step { tokens: Some(self.profile.tokens_per_step) }),
            };
            notices.extend(self.ask(Request::Job(event.clone())));
            going = self.deliver(notices, director)? && {
                let steer = director.on_job(self.now - started, Some(&event))?;
                self.obey(steer, director)?
            };
        }
        Ok(Exit::Code(0))
    }
}

impl Host for Replay {
    fn status(&mut self) -> Result<Status> {
        self.engine.status(self.now)
    }

    fn reach(&mut self) -> Result<Reach> {
        let answer = self.ask(Request::Order(Order::Hold(Setting::default()))).pop();
        self.ask(Request::Close);
        match answer {
            Some(Notice::Ready(reach)) => Ok(*reach),
            other => bail!("the virtual board could not be taken: {other:?}"),
        }
    }

    fn rest(&mut self, time: Duration) -> Result<()> {
        self.pass(time, IDLE_POWER);
        self.tick();
        Ok(())
    }

    fn run(&mut self, director: &mut dyn Director) -> Result<Outcome> {
        let started = self.now;
        self.engine.keeper.board.load = 1.0;
        let exit = self.play(director);
        let totals = self.ask(Request::Close).into_iter().find_map(|notice| match notice {
            Notice::Closed(totals) => Some(totals),
            _ => None,
        });
        self.engine.keeper.board.load = 0.0;
        Ok(Outcome {
            exit: exit?,
            interrupt: None,
            time: self.now - started,
            totals,
            reported: true,
        })
    }
}
