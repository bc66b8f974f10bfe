//! One job's claim on the clock.

mod events;
mod intervals;
mod state;
mod status;
mod subject;
mod summary;
mod wishes;

use std::rc::Rc;
use std::time::Duration;

use self::intervals::OpenInterval;
pub use self::status::JobStatus;
use self::subject::Subject;
use super::periods::Periods;
use super::progress::Progress;
use super::{Defaults, LeaseSpec, Shared, Terms};
use crate::account::Ledger;
use crate::measure::{Boundary, Cut, Snapshot, Timeline, Traffic, Work};
use crate::outcome::{Choice, HistoryRecord, Loss, Note, Notice, Switch, Warning};
use crate::policy::{Bid, Policy, Serving};
use crate::types::{BoardLimits, Capabilities, Job, Knob, Limits, Process, Tolerance};

pub(super) struct Lease {
    pub spec: LeaseSpec,
    pub terms: Terms,
    /// The policy for training, or for a measurement.
    policy: Box<dyn Policy>,
    serving: Option<Serving>,
    state: LeaseState,
    /// The job's process, once one runs under the lease.
    pub process: Option<Process>,
    /// What the job calls itself, which outranks its process's name.
    name: Option<String>,
    reported: Option<Job>,
    /// What the job reported, with its command's flags taking precedence.
    job: Job,
    pub progress: Progress,
    phases: Timeline,
    traffic: Traffic,
    pub opened: Rc<Snapshot>,
    open: OpenInterval,
    ledger: Ledger,
    subject: Option<Subject>,
    requests: u64,
    periods: Periods,
    /// What the job had done before the service was restarted.
    pub earlier: Option<HistoryRecord>,
    /// When the job is next told its gauges, if it has subscribed to them.
    gauges_due: Option<Duration>,
    /// What its policies asked for at the last tick, and what all other work could bear then.
    pub bids: Vec<Bid>,
    others: Tolerance,
    /// Other work uses the GPU too.
    is_shared: bool,
    /// Another job has shown that it works.
    is_beside_work: bool,
    /// The job reports nothing, and there are signs that it uses the GPU all the same.
    pub works_unseen: bool,
    pub has_seen_idling: bool,
    is_silent: bool,
    is_dormant: bool,
    is_stopped: bool,
    /// Its work on the GPU is done by its own process, or by one that this started.
    works_in_view: bool,
    /// It gets no less than the stock governor, for the sake of work that holds no lease.
    spares_other_work: bool,
    /// The last choice of its policies, which is not told while it spares other work.
    own_choice: Option<Choice>,
    told: Told,
    notices: Vec<Notice>,
}

enum LeaseState {
    /// The lease waits for the board. The policies start afresh when it comes.
    Waiting,
    /// The lease is in force, with the clocks that this job may have.
    InForce(Box<Capabilities>),
    /// A measurement that has lost the board, until it is asked for again.
    Cancelled,
}

/// What the lease's holder has been told, so that it is not said again.
#[derive(Default)]
struct Told {
    sharing: bool,
    other_work: bool,
    loss: Option<Loss>,
    warnings: Vec<Warning>,
    choice: Option<Choice>,
    switch: Option<Switch>,
    /// When a server's figures were last told, and how many requests they were of.
    served: (Duration, u64),
    /// The job's age at its last checkpoint.
    checkpoint_age: Duration,
}

impl Lease {
    pub fn new(spec: LeaseSpec, defaults: &Defaults, shared: &Shared) -> Self {
        let terms = spec.resolve(defaults);
        let job = terms.flags.clone();
        let mut progress = Progress::default();
        progress.set_steps_done(terms.flags.length);
        let opened = Rc::new(shared.meter.snapshot(shared.now, Work::default(), Vec::new()));
        Self {
            policy: terms.policy.build(),
            serving: terms.serving.clone().map(Serving::new),
            spec,
            terms,
            state: LeaseState::Waiting,
            process: None,
            name: None,
            reported: None,
            job,
            progress,
            phases: Timeline::default(),
            traffic: Traffic::default(),
            open: OpenInterval::new(Cut { snapshot: opened.clone(), boundary: Boundary::None }),
            opened,
            ledger: Ledger::default(),
            subject: None,
            requests: 0,
            periods: Periods::open(shared.now),
            earlier: None,
            gauges_due: None,
            bids: Vec::new(),
            others: Tolerance::ANY,
            is_shared: false,
            is_beside_work: false,
            works_unseen: false,
            has_seen_idling: false,
            is_silent: false,
            is_dormant: false,
            is_stopped: false,
            works_in_view: false,
            spares_other_work: false,
            own_choice: None,
            told: Told::default(),
            notices: Vec::new(),
        }
    }

    pub fn age_s(&self, now: Duration) -> f64 {
        (now - self.opened.at).as_secs_f64()
    }

    pub fn respecify(&mut self, spec: LeaseSpec, defaults: &Defaults) {
        self.terms = spec.resolve(defaults);
        self.spec = spec;
        self.told.loss = None;
        self.is_dormant = false;
        self.restart();
    }

    /// A governed job chooses again under the new defaults; a measurement goes on.
    pub fn reload(&mut self, defaults: &Defaults) {
        self.terms = self.spec.resolve(defaults);
        if !self.spec.is_measurement() {
            self.restart();
        }
    }

    fn restart(&mut self) {
        self.state = LeaseState::Waiting;
        if !self.policy.adopt(&self.terms.policy) {
            self.policy = self.terms.policy.build();
        }
        match (&mut self.serving, &self.terms.serving) {
            (Some(serving), Some(spec)) => serving.respecify(spec),
            (serving, spec) => *serving = spec.clone().map(Serving::new),
        }
    }

    /// Puts the lease in force, if it is waiting for that.
    pub fn begin(&mut self, board: &Capabilities, shared: &Shared) {
        if !matches!(self.state, LeaseState::Waiting) {
            return;
        }
        let capabilities = Box::new(board.above(self.terms.min_clock_hz));
        self.state = LeaseState::InForce(capabilities.clone());
        if self.told.loss.take().is_some() {
            self.notices.push(Notice::Note(Note::GovernsAgain {
                limits: Limits { min: capabilities.floor, max: capabilities.cap },
                power_mode: board.platform.power_mode.clone(),
            }));
        }
        self.describe(shared);
        if let Some(min_clock) = self.terms.min_clock_hz
            && min_clock > board.cap
            && !min_clock.means(board.cap)
        {
            let warning = Warning::MinClockAboveCap { min_clock, cap: board.cap };
            self.notices.push(Notice::Warning(warning));
        }
        board.quirks.iter().for_each(|quirk| self.warn(&Warning::Quirk(quirk.clone())));
        self.notices.push(Notice::Ready(capabilities));
    }

    /// `lapsed` are the limits that can't be kept without the board.
    pub fn lose(&mut self, loss: &Loss, lapsed: BoardLimits) {
        if matches!(self.state, LeaseState::Cancelled) {
            return;
        }
        if self.told.loss.as_ref() != Some(loss) {
            self.notices.push(Notice::Lost(loss.clone()));
            self.notices.extend(lapsed.each().map(Warning::LimitOff).map(Notice::Warning));
            self.told.loss = Some(loss.clone());
        }
        self.told.switch = None;
        if self.spec.is_measurement() {
            self.state = LeaseState::Cancelled;
        } else {
            self.restart();
        }
    }

    /// Says it once, though each try at taking the board may bring it up.
    pub fn warn(&mut self, warning: &Warning) {
        if !self.told.warnings.contains(warning) {
            self.notices.push(Notice::Warning(warning.clone()));
            self.told.warnings.push(warning.clone());
        }
    }

    /// A measurement goes on asking for a knob that has failed, so that its rows are marked.
    pub fn narrow(&mut self, narrowed: &Capabilities) {
        let LeaseState::InForce(capabilities) = &self.state else { return };
        let is_stale = capabilities.cap != narrowed.cap
            || !capabilities.others.keys().eq(narrowed.others.keys());
        let is_used =
            |knob: &Knob| self.bids.iter().any(|bid| bid.wishes.pins().get(*knob).is_some());
        let used = Vec::from_iter([Knob::Cpu, Knob::Mem].into_iter().filter(is_used));
        self.notices.extend(Warning::of_missing_knobs(narrowed, &used).map(Notice::Warning));
        if is_stale && !self.spec.is_measurement() {
            self.restart();
        }
    }

    /// Whether the sensors are all that it needs of the board, so that it takes no root.
    pub fn only_watches(&self) -> bool {
        self.spec.is_passive() && self.terms.limits.is_empty() && self.terms.power_limit_w.is_none()
    }

    pub fn is_measurement(&self) -> bool {
        self.spec.is_measurement() && !matches!(self.state, LeaseState::Cancelled)
    }
}
