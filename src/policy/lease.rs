//! One job's claim on the clock.

use std::time::Duration;

use super::applied::Applied;
use super::hold::Hold;
use super::meter::{Meter, Snapshot, Work};
use super::phases::{Scheduled, Timeline};
use super::refine::Refine;
use super::serve::Serving;
use super::steady::Steady;
use super::sweep::Sweep;
use super::{
    Capabilities, Event, Job, JobEvent, LeaseSpec, Loss, Notice, Options, Policy, ResultCache,
    SearchResult, View,
};
use crate::units::{Knob, Setting};

/// A job is dormant after this long without a step, or after three of its steps if that is longer.
const SILENCE: Duration = Duration::from_secs(10);
/// ...provided that the GPU has idled for this long.
const IDLENESS: Duration = Duration::from_secs(5);

pub(super) struct Lease {
    /// None once a measurement has lost the board.
    pub spec: Option<LeaseSpec>,
    /// The policy and its clocks, while the governor has the board.
    running: Option<(Box<dyn Policy>, Capabilities)>,
    serving: Serving,
    reported: Job,
    /// What the job reported, under the order's flags.
    job: Job,
    work: Work,
    phases: Timeline,
    opened: Snapshot,
    /// When the last step ended, and how long it took.
    last_step: Option<(Duration, Duration)>,
    dormant: bool,
    knows_of_sharing: bool,
    last_loss: Option<Loss>,
    last_warning: String,
    pub notices: Vec<Notice>,
}

/// What every lease sees of the governor.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub now: Duration,
    pub meter: &'a Meter,
    pub cache: &'a ResultCache,
    pub alone: bool,
    pub applied: Applied,
}

impl Lease {
    pub fn new(around: Surroundings) -> Self {
        Self {
            spec: Some(LeaseSpec::govern(Options::default())),
            running: None,
            serving: Serving::default(),
            reported: Job::default(),
            job: Job::default(),
            work: Work::default(),
            phases: Timeline::default(),
            opened: around.meter.snapshot(around.now, Work::default()),
            last_step: None,
            dormant: false,
            knows_of_sharing: false,
            last_loss: None,
            last_warning: String::new(),
            notices: Vec::new(),
        }
    }

    pub fn give(&mut self, spec: LeaseSpec) {
        (self.spec, self.running, self.last_loss) = (Some(spec), None, None);
        self.dormant = false;
    }

    /// Puts the order in force, unless it is already.
    pub fn begin(&mut self, capabilities: &Capabilities, defaults: &Options, around: Surroundings) {
        let Some(spec) = self.spec.as_ref().filter(|_| self.running.is_none()) else { return };
        let mut min_clock = defaults.min_clock_hz;
        let policy: Box<dyn Policy> = match spec {
            LeaseSpec::Govern { options, .. } => {
                self.serving.configure(options, defaults);
                let options = options.or(defaults);
                min_clock = options.min_clock_hz;
                if let Some(schedule) = &options.schedule {
                    Box::new(Scheduled::new(schedule.clone(), options.other_knobs()))
                } else if options.refines() && !capabilities.platform.rails.is_empty() {
                    // Without a power sensor there is nothing to refine by.
                    Box::new(Refine::new(options))
                } else {
                    Box::new(Steady::new(options))
                }
            }
            LeaseSpec::Hold(setting) => Box::new(Hold(*setting)),
            LeaseSpec::Sweep { visits, timing } => Box::new(Sweep::new(visits, *timing)),
        };
        let capabilities = capabilities.above(min_clock);
        (self.running, self.last_loss) = (Some((policy, capabilities.clone())), None);
        self.describe(around);
        if let Some(min_clock) =
            min_clock.filter(|min| *min > capabilities.cap && !min.means(capabilities.cap))
        {
            let warning = format!(
                "min_clock, {min_clock}, is above the cap, so every job runs at {}",
                capabilities.cap
            );
            self.notices.push(Notice::Warning(warning));
        }
        self.notices.push(Notice::Ready(Box::new(capabilities)));
    }

    pub fn lose(&mut self, loss: &Loss) {
        self.running = None;
        if self.spec.is_some() && self.last_loss.as_ref() != Some(loss) {
            self.notices.push(Notice::Lost(loss.clone()));
            self.last_loss = Some(loss.clone());
        }
        self.spec.take_if(|spec| spec.is_measurement());
    }

    /// Says it once, though each try at taking the board may bring it up.
    pub fn warn(&mut self, text: &str) {
        if std::mem::replace(&mut self.last_warning, text.to_owned()) != text {
            self.notices.push(Notice::Warning(text.to_owned()));
        }
    }

    pub fn knobs<'a>(&'a self, defaults: &'a Options) -> &'a [Knob] {
        match &self.spec {
            Some(LeaseSpec::Govern { options, .. }) => {
                options.knobs.as_deref().or(defaults.knobs.as_deref()).unwrap_or_default()
            }
            Some(_) => &[Knob::Cpu, Knob::Mem],
            None => &[],
        }
    }

    /// A measurement goes on asking for a knob that has failed, so that its rows are marked.
    pub fn narrow(&mut self, narrowed: &Capabilities) {
        let wanted = self.wants();
        let used = [Knob::Cpu, Knob::Mem].into_iter().filter(|knob| wanted.get(*knob).is_some());
        self.notices.extend(narrowed.lacking(&Vec::from_iter(used)).map(Notice::Warning));
        let is_stale = |(_, capabilities): &(_, Capabilities)| {
            !capabilities.others.keys().eq(narrowed.others.keys())
        };
        if self.running.as_ref().is_some_and(is_stale) {
            self.reconsider();
        }
    }

    /// Makes a governed job choose again, under new defaults.
    pub fn reconsider(&mut self) {
        if !self.is_measurement() {
            self.running = None;
        }
    }

    pub fn hear(&mut self, event: JobEvent, around: Surroundings) {
        match event {
            JobEvent::Start(job) => {
                (self.reported, self.last_step, self.dormant) = (job, None, false);
                self.describe(around);
            }
            JobEvent::Step { tokens } => {
                let was_only_a_server = self.only_serves();
                self.work.add_step(tokens);
                self.phases.step(around.now);
                let previous = self.last_step.filter(|_| !self.dormant);
                let took = previous.map(|(at, _)| around.now - at).unwrap_or_default();
                (self.last_step, self.dormant) = (Some((around.now, took)), false);
                if was_only_a_server {
                    self.describe(around);
                }
                self.tell(Event::Step, around);
            }
            JobEvent::Pause => {
                self.phases.pause();
                self.tell(Event::Pause, around);
            }
            JobEvent::Phase(name) => self.phases.mark(around.now, name),
            JobEvent::Arrival | JobEvent::Request { .. } => {
                let Surroundings { now, meter, cache, alone, applied } = around;
                let (job, work) = (&self.job, self.work);
                let view = (self.running.as_ref()).map(|(_, capabilities)| View {
                    now,
                    capabilities,
                    meter,
                    cache,
                    job,
                    phases: &self.phases,
                    work,
                    alone,
                    applied,
                });
                self.notices.extend(self.serving.hear(now, &event, view.as_ref()));
            }
        }
    }

    pub fn tick(&mut self, gpu_idle_for: Duration, around: Surroundings) {
        let silent = |(at, took)| around.now - at >= SILENCE.max(took * 3);
        if !self.dormant
            && !self.is_measurement()
            && (gpu_idle_for >= IDLENESS || self.is_server())
            && self.last_step.is_some_and(silent)
        {
            self.dormant = true;
            let note =
                "the job has stopped stepping and the GPU idles; unpinned until its next step";
            self.notices.extend((!self.is_server()).then(|| Notice::Note(note.to_owned())));
            self.tell(Event::Pause, around);
        }
        self.tell(Event::Tick, around);
    }

    pub fn mention_sharing(&mut self) {
        if !self.is_measurement() && !std::mem::replace(&mut self.knows_of_sharing, true) {
            let note = "another job shares the GPU, and the higher of their clocks applies";
            self.notices.push(Notice::Note(note.to_owned()));
        }
    }

    pub fn take_result(&mut self) -> Option<SearchResult> {
        self.running.as_mut()?.0.take_result()
    }

    pub fn is_measurement(&self) -> bool {
        self.spec.as_ref().is_some_and(LeaseSpec::is_measurement)
    }

    fn is_server(&self) -> bool {
        !self.is_measurement() && self.serving.is_in_charge()
    }

    /// Until a server takes a step, the policy for training is kept out of it.
    fn only_serves(&self) -> bool {
        self.is_server() && self.last_step.is_none()
    }

    pub fn is_training(&self) -> bool {
        !self.dormant && !self.only_serves()
    }

    pub fn is_serving(&self) -> bool {
        self.is_server() && !self.serving.is_resting()
    }

    /// How many users of the GPU this lease counts as.
    pub fn activities(&self) -> usize {
        usize::from(self.is_training()) + usize::from(self.is_serving())
    }

    pub fn is_measuring(&self) -> bool {
        self.is_training() && self.running.as_ref().is_some_and(|(policy, _)| policy.is_measuring())
    }

    /// Whatever a policy asks for, only clocks within reach come out.
    pub fn wants(&self) -> Setting {
        let Some((policy, capabilities)) = &self.running else { return Setting::default() };
        let training = if self.is_training() { policy.wants() } else { Setting::default() };
        let serving = Setting::gpu(self.serving.wants().filter(|_| self.is_serving()));
        capabilities.allow_setting(training.highest(serving))
    }

    pub fn close(
        mut self,
        capabilities: Option<&Capabilities>,
        around: Surroundings,
    ) -> Vec<Notice> {
        let totals = around.meter.snapshot(around.now, self.work).since(&self.opened, capabilities);
        self.notices.extend(self.serving.served().map(Notice::Served));
        self.notices.push(Notice::Closed(totals));
        self.notices
    }

    fn describe(&mut self, around: Surroundings) {
        self.job = match &self.spec {
            Some(LeaseSpec::Govern { flags, .. }) => flags.or(&self.reported),
            _ => self.reported.clone(),
        };
        self.tell(Event::Described, around);
    }

    fn tell(&mut self, event: Event, around: Surroundings) {
        let Surroundings { now, meter, cache, alone, applied } = around;
        let (is_server, only_serves) = (self.is_server(), self.only_serves());
        if let Some((policy, capabilities)) = &mut self.running {
            let view = View {
                now,
                capabilities,
                meter,
                cache,
                job: &self.job,
                phases: &self.phases,
                work: self.work,
                alone,
                applied,
            };
            if !only_serves {
                policy.on(event, &view, &mut self.notices);
            }
            if is_server {
                self.notices.extend(self.serving.tick(&view));
            }
        }
    }
}
