//! One lease, held through the service if it is up and by this process if not.

use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::outcome::{Loss, Note, Notice, Warning};
use jetgov_core::types::{BoardLimits, LeaseId};
use jetgov_daemon::board::DeviceSelector;
use jetgov_daemon::board::machine::Machine;
use jetgov_daemon::config;
use jetgov_daemon::engine::{Engine, Request};
use jetgov_daemon::linux::{RunDir, StateDir, actuator, wait};
use jetgov_daemon::status::Status;

use super::chosen_node;
use super::client::{self, ANSWER_TIME, Client};
use super::roster::Roster;
use super::stopgap::Stopgap;

/// A job that runs without the service looks for it this often.
const KNOCK_PERIOD: Duration = Duration::from_millis(500);

pub struct GovernorHandle {
    holder: Holder,
    standby: Option<Standby>,
    stopgap: Option<Box<Stopgap>>,
    /// The last ones that the service said were in force.
    limits: BoardLimits,
    selector: DeviceSelector,
    state_dir: StateDir,
    opened: Instant,
}

enum Holder {
    Service(Box<Client>),
    Alone(Box<Engine<Machine, RunDir>>, Roster),
}

/// A client that waits for a service which is not up yet. Jobs can be tuned together only there, so
/// it takes over even from a process that has the board.
struct Standby {
    client: Box<Client>,
    due: Duration,
}

impl GovernorHandle {
    /// The config is read only where there is no service, which has its own defaults.
    pub fn open(selector: &DeviceSelector) -> Result<Self> {
        Self::with_defaults(selector, |_| true, config::load)
    }

    /// Opens a handle for a job that is only measured, which this process can do if the service
    /// won't have it.
    pub fn for_watching(selector: &DeviceSelector) -> Result<Self> {
        Self::with_defaults(selector, Client::is_connected, config::load)
    }

    /// Opens a handle with only the config's limits, which a mistake in the config must
    /// not lift.
    pub fn for_limits(selector: &DeviceSelector) -> Result<Self> {
        Self::with_defaults(selector, |_| true, |root| Ok(config::load_limits(root).defaults))
    }

    /// Hands the lease to the service once that is up.
    pub fn until_service(self) -> Self {
        let client = Box::new(Client::unconnected(&RunDir::new(&self.selector.root).socket()));
        let is_alone = matches!(self.holder, Holder::Alone(..));
        Self { standby: is_alone.then_some(Standby { client, due: KNOCK_PERIOD }), ..self }
    }

    /// As [`Self::until_service`], and waits for the service even where the config is bad. That is
    /// still an error where there is a limit to keep meanwhile.
    pub fn awaiting_service(selector: &DeviceSelector, own: &Options) -> Result<Self> {
        let root = &selector.root;
        let socket = RunDir::new(root).socket();
        let client = Box::new(Client::unconnected(&socket));
        match Self::open(selector) {
            Ok(handle) => Ok(handle.until_service()),
            Err(cause) if Client::open(&socket).is_none() && !has_limits(root, own) => {
                log::warn!("only the service can govern this job: {cause:#}");
                Ok(Self::held_by(Holder::Service(client), selector, StateDir::new(root)))
            }
            Err(cause) => Err(cause),
        }
    }

    fn with_defaults(
        selector: &DeviceSelector,
        is_of_use: fn(&Client) -> bool,
        defaults: impl FnOnce(&Path) -> Result<Options>,
    ) -> Result<Self> {
        let root = &selector.root;
        let run_dir = RunDir::guarded(root);
        let mut state_dir = StateDir::new(root);
        let holder = match Client::open(&run_dir.socket()).filter(is_of_use) {
            Some(client) => {
                if let Some(node) = chosen_node(selector)?
                    && let Some(Ok(status)) = client::status(&run_dir.socket())
                {
                    anyhow::ensure!(
                        status.is_of(&node),
                        "the service governs {}, and no other choice of cards can be governed \
                         beside that; leave out --gpu, or stop the service",
                        status.node
                    );
                }
                Holder::Service(Box::new(client))
            }
            None => {
                let mut engine = Engine::new(actuator(selector, run_dir), defaults(root)?);
                engine.set_cache(state_dir.recall());
                // Without root, or beside a service, the runs that were cut off are another's to move.
                if RunDir::new(root).create().is_ok() && !RunDir::new(root).socket().exists() {
                    state_dir.recover();
                }
                state_dir.admit(LeaseId(0), std::process::id(), false);
                Holder::Alone(Box::new(engine), Roster::new(root))
            }
        };
        Ok(Self::held_by(holder, selector, state_dir))
    }

    fn held_by(holder: Holder, selector: &DeviceSelector, state_dir: StateDir) -> Self {
        let (selector, opened) = (selector.clone(), Instant::now());
        Self {
            holder,
            standby: None,
            stopgap: None,
            limits: BoardLimits::default(),
            selector,
            state_dir,
            opened,
        }
    }

    pub fn submit(&mut self, request: Request) {
        if let Some(standby) = &mut self.standby {
            standby.client.submit(request.clone());
        }
        match &mut self.holder {
            Holder::Service(client) => client.submit(request),
            Holder::Alone(engine, _) => engine.submit(self.opened.elapsed(), LeaseId(0), request),
        }
    }

    pub fn tick(&mut self) -> Vec<Notice> {
        let now = self.opened.elapsed();
        let mut notices = self.hand_over(now);
        notices.extend(self.tick_holder(now));
        self.keep_limits(now, &mut notices);
        notices
    }

    /// Gives the board and the run so far to a service that has come up.
    fn hand_over(&mut self, now: Duration) -> Vec<Notice> {
        let (Some(standby), Holder::Alone(engine, _)) = (&mut self.standby, &mut self.holder)
        else {
            return Vec::new();
        };
        if now < standby.due {
            return Vec::new();
        }
        standby.due = now + KNOCK_PERIOD;
        let Some(answer) = client::status(&RunDir::new(&self.selector.root).socket()) else {
            return Vec::new();
        };
        // A service of another release, or of another card, would leave the job ungoverned.
        let own_node = engine.actuator.device().map(|device| device.node());
        let is_of_use = own_node.is_none_or(|node| answer.is_ok_and(|status| status.is_of(&node)));
        let Some(Standby { client, .. }) = self.standby.take().filter(|_| is_of_use) else {
            return Vec::new();
        };
        log::info!("the service is up, and takes the job over");
        let last = engine.close_all(now);
        // Dropping these two waits for the disk, and puts the clock back.
        std::mem::replace(&mut self.state_dir, StateDir::new(&self.selector.root)).keep(&last);
        self.holder = Holder::Service(client);
        let closed = last.into_iter().filter(|(_, notice)| matches!(notice, Notice::Closed(_)));
        closed.map(|(_, notice)| notice.into_partial()).collect()
    }

    /// While the service is away, keeps the limits from this process, or says that they are off.
    fn keep_limits(&mut self, now: Duration, notices: &mut Vec<Notice>) {
        let Holder::Service(client) = &mut self.holder else { return };
        for notice in notices.iter() {
            if let Notice::Note(Note::LimitsInForce(limits)) = notice {
                self.limits = *limits;
            }
        }
        if let Some(stopgap) = self.stopgap.take_if(|_| client.is_served()) {
            // The service could not have the board while this process held it, and is asked again.
            notices.retain(|it| {
                !matches!(it, Notice::Lost(_) | Notice::Warning(Warning::LimitOff(_)))
            });
            notices.splice(..0, stopgap.end(now));
            client.reopen(now);
        } else if self.stopgap.is_none()
            && notices.iter().any(|notice| matches!(notice, Notice::Lost(_)))
            && let Some(spec) = client.unserved_spec()
        {
            let configured = config::load_limits(&self.selector.root).defaults.limits;
            let limits =
                Some(self.limits.and(spec.limits()).and(configured)).filter(|it| !it.is_empty());
            self.stopgap = limits.map(|limits| Stopgap::start(now, &self.selector, limits).into());
        }
        notices.extend(self.stopgap.iter_mut().flat_map(|stopgap| stopgap.tick(now)));
    }

    fn tick_holder(&mut self, now: Duration) -> Vec<Notice> {
        match &mut self.holder {
            Holder::Service(client) => client.tick(now),
            Holder::Alone(engine, roster) => {
                let notices = engine.tick(now);
                self.state_dir.keep(&notices);
                if roster.is_due(now)
                    && let Some(own) = engine.running(now).first()
                {
                    engine.set_neighbours(now, roster.renew(now, own));
                }
                if let Some(error) = engine.take_restore_failure() {
                    log::warn!("the clock is not back; run `jetgov restore`: {error:#}");
                }
                notices.into_iter().map(|(_, notice)| notice).collect()
            }
        }
    }

    /// Whether the job has stopped working, or never began, while another works.
    pub fn is_idle(&self) -> bool {
        matches!(&self.holder, Holder::Alone(_, roster) if roster.is_own_idle)
    }

    /// Whether this process reads the board by itself, without holding it.
    pub fn only_watches(&self) -> bool {
        matches!(&self.holder, Holder::Alone(engine, _) if engine.actuator.device().is_none())
    }

    /// The status from the board that this process holds, which spaces its reads of the load.
    pub fn own_status(&mut self) -> Option<Result<Status>> {
        match &mut self.holder {
            Holder::Service(_) => None,
            Holder::Alone(engine, _) => Some(engine.status(self.opened.elapsed())),
        }
    }

    /// Sleeps until the lease or one of `others` needs attention, and `at_most` that long.
    pub fn wait(&self, others: &[BorrowedFd], at_most: Duration) {
        let (wake, socket) = match &self.holder {
            Holder::Service(client) => (client.next_wake(), client.fd()),
            Holder::Alone(engine, _) => (engine.next_wake(), None),
        };
        let wake =
            wake.into_iter().chain(self.stopgap.as_ref().and_then(|it| it.next_wake())).min();
        let timeout =
            wake.map_or(at_most, |at| at.saturating_sub(self.opened.elapsed()).min(at_most));
        let readable: Vec<_> = others.iter().copied().chain(socket.map(|(fd, _)| fd)).collect();
        wait(
            &readable,
            socket.and_then(|(fd, has_unsent)| has_unsent.then_some(fd)),
            Some(timeout),
        );
    }

    /// Gives the first spec, and the notices up to whether it is in force.
    pub fn begin(&mut self, spec: LeaseSpec) -> Vec<Notice> {
        self.submit(Request::Open(spec));
        let is_answer = |notice: &Notice| matches!(notice, Notice::Ready(_) | Notice::Lost(_));
        let mut notices = self.gather(is_answer);
        if !notices.iter().any(is_answer) {
            let why = "the service does not answer; see `systemctl status jetgov`";
            notices.push(Notice::Lost(Loss::Unavailable(why.to_owned())));
        }
        notices
    }

    /// Ends the lease and gives its last notices. The clock is back when this returns.
    pub fn close(mut self) -> Vec<Notice> {
        self.standby = None;
        self.submit(Request::Close);
        let now = self.opened.elapsed();
        let mut notices = self.stopgap.take().map(|stopgap| stopgap.end(now)).unwrap_or_default();
        notices.extend(match &self.holder {
            Holder::Service(client) if client.is_connected() => {
                self.gather(|notice| matches!(notice, Notice::Closed(_) | Notice::Lost(_)))
            }
            _ => self.tick(),
        });
        if let Holder::Alone(engine, _) = &self.holder {
            std::thread::sleep(engine.giving_way_for(self.opened.elapsed()));
        }
        notices
    }

    fn gather(&mut self, is_last: impl Fn(&Notice) -> bool) -> Vec<Notice> {
        let started = Instant::now();
        let mut notices = self.tick();
        while !notices.iter().any(&is_last)
            && let Some(left) = ANSWER_TIME.checked_sub(started.elapsed())
        {
            self.wait(&[], left);
            notices.extend(self.tick());
        }
        notices
    }
}

fn has_limits(root: &Path, own: &Options) -> bool {
    let all = own.or(&config::load_limits(root).defaults);
    !all.limits.is_empty() || all.power_limit_w.is_some()
}
