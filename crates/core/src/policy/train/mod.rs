//! Starts at the likeliest setting, tries others and the stock governor on the running job, and
//! keeps checking the best.

mod backoff;
mod deadline;
mod findings;
mod notices;
mod probe_scheduler;
mod search;
mod slowdown_budget;
mod tuning;

use std::time::Duration;

use self::deadline::Deadline;
use self::search::{Next, Search};
use self::tuning::TUNING;
use super::{Policy, PolicySpec};
use crate::account::Baseline;
use crate::fit::Arm;
use crate::measure::Disturbance;
use crate::outcome::{Case, Choice, Motive, NoClaim, Note, Notice, Reason, RunSummary, Warning};
use crate::search::{
    Axes, ClockSource, ClockSpec, Event, FirstChoice, Prober, Timing, Trial, View,
};
use crate::types::{Features, Goal, Knob, Limits, Platform, Setting, Wishes};

pub(super) struct Refine {
    spec: ClockSpec,
    knobs: Vec<Knob>,
    /// Makes the first choice, and tells of each one.
    chooser: FirstChoice,
    /// Until a search has a better one, it is in force whenever nothing can be measured.
    first: Setting,
    prober: Prober,
    /// There is no search until the board is in view, nor just after a change of the options.
    search: Option<Search>,
    /// The job and the board that the prober's observations are of.
    subject: Option<Subject>,
    /// How long the job has not cost what the fit says.
    surprised_s: f64,
    spoiled_trials: u32,
    has_probed: bool,
    has_warned: bool,
    deadline: Deadline,
    /// When the deadline was last looked at during a rest.
    rested_at: Duration,
    /// When a searched choice was last told.
    announced_at: Option<Duration>,
    now: Duration,
}

struct Subject {
    features: Features,
    platform: Platform,
    range: Limits,
    top: Setting,
}

impl Refine {
    pub fn new(spec: ClockSpec, knobs: Vec<Knob>) -> Self {
        Self {
            chooser: FirstChoice::provisional(spec.clone()),
            spec,
            knobs,
            first: Setting::STOCK,
            prober: Prober::new(Timing::default()),
            search: None,
            subject: None,
            surprised_s: 0.0,
            spoiled_trials: 0,
            has_probed: false,
            has_warned: false,
            deadline: Deadline::default(),
            rested_at: Duration::ZERO,
            announced_at: None,
            now: Duration::ZERO,
        }
    }

    fn goal(&self) -> Goal {
        self.spec.goal
    }

    fn case(&self, view: &View) -> Case {
        Case::of(view.job, view.capabilities, self.goal(), &self.knobs)
    }

    fn described(&mut self, view: &View, notices: &mut Vec<Notice>) {
        let capabilities = view.capabilities;
        let subject = Subject {
            features: view.job.features,
            platform: capabilities.platform.clone(),
            range: Limits { min: capabilities.floor, max: capabilities.cap },
            top: capabilities.top(&self.knobs),
        };
        match self.subject.take() {
            None => notices
                .extend(Warning::of_missing_knobs(capabilities, &self.knobs).map(Notice::Warning)),
            Some(old) => {
                let is_same = old.features.is_compatible(subject.features)
                    && (&old.platform, old.range, old.top)
                        == (&subject.platform, subject.range, subject.top);
                if !is_same {
                    self.prober.begin_anew(Arm::Whole(old.top), view);
                    self.search = None;
                }
            }
        }
        self.subject = Some(subject);
        if self.search.is_none() || self.prober.observations.arms().len() < 2 {
            self.begin(view, notices);
        } else if self.chooser.choice().is_none() {
            self.announce(view, notices);
        }
    }

    /// Starts from what is remembered of the job, or else from the tree.
    fn begin(&mut self, view: &View, notices: &mut Vec<Notice>) {
        let axes = Axes::of(view.capabilities, &self.knobs);
        let may_use = |setting| axes.admits(setting, view.capabilities);
        let recalled = view.cache.recall(&self.case(view), view.job, &may_use);
        let recalled_setting =
            recalled.as_ref().map(|it| view.capabilities.allow_setting(it.setting));
        match recalled_setting {
            // No memory is trusted with a bound until this run has checked it.
            Some(setting) if !self.spec.is_bounded() => {
                self.chooser
                    .take(Choice::new(setting, Reason::Recalled, view.capabilities), notices);
            }
            _ => self.chooser.choose(view, notices),
        }
        let first_before = std::mem::replace(&mut self.first, self.chooser.setting());
        self.prober.observations.memory = recalled.map(|it| it.curve).unwrap_or_default();
        let hint_hz =
            recalled_setting.and_then(|it| it.gpu_hz).unwrap_or(self.chooser.predicted(view));
        match &mut self.search {
            // A job may describe itself again and again.
            Some(search) if self.first == first_before => search.hint_hz = hint_hz,
            _ => self.start_search(Search::new(axes, &self.spec, self.first, hint_hz), view),
        }
    }

    fn start_search(&mut self, search: Search, view: &View) {
        self.prober.rest_at(Arm::Whole(self.first), view);
        self.prober.visit(Arm::Whole(search.incumbent), view);
        self.search = Some(search);
        self.surprised_s = 0.0;
    }

    fn end_trial(&mut self, trial: &Trial, view: &View, notices: &mut Vec<Notice>) {
        if self.is_surprised(trial) {
            return self.wait_out_surprise(view, notices);
        }
        let Some(search) = &mut self.search else { return };
        let (usual, was_probe) = (search.incumbent, search.is_probing());
        search.learn(trial, &mut self.prober, view);
        if search.trained_s >= TUNING.memory_grace_s || self.spec.is_bounded() {
            search.drop_recalled_curve_if_wrong(&mut self.prober, view);
        }
        self.renew_allowance(view);
        let Some(search) = &mut self.search else { return };
        if was_probe {
            notices.push(notices::probed(trial, usual, &self.prober));
        }
        match search.next(trial, &self.prober, view) {
            Next::Probe(setting) => {
                if !std::mem::replace(&mut self.has_probed, true) {
                    notices.push(Notice::Note(Note::SearchBegins));
                }
                self.prober.visit(Arm::Whole(setting), view);
            }
            Next::Run { setting, length_s } => self.prober.run(Arm::Whole(setting), length_s, view),
        }
        let is_settled = search.is_settled;
        self.rest_at_incumbent(view);
        if is_settled {
            self.announce(view, notices);
        }
        self.count_spoiled(trial, notices);
    }

    /// Once the fit can be trusted, a trial far from it is a disturbance or another job.
    fn is_surprised(&mut self, trial: &Trial) -> bool {
        let observations = &self.prober.observations;
        let is_trusted = self.search.as_ref().is_some_and(|search| {
            search.trained_s >= TUNING.trusted_after_s
                && !search.is_probing()
                && !trial.is_spoiled()
        });
        let surprise = || observations.fit()?.surprise(observations.latest()?);
        let noise = self.prober.visit_noise().unwrap_or(0.0);
        let usual = TUNING.surprise.max(TUNING.surprise_noises * noise);
        let is_surprised = is_trusted && surprise().is_some_and(|size| size > usual);
        self.surprised_s = if is_surprised { self.surprised_s + trial.read.time_s } else { 0.0 };
        is_surprised
    }

    fn wait_out_surprise(&mut self, view: &View, notices: &mut Vec<Notice>) {
        let Some(search) = self.search.take() else { return };
        let Search { incumbent, hint_hz, .. } = search;
        if self.surprised_s < TUNING.lasting_surprise_s {
            let setting = if self.spec.is_bounded() { search.axes.top } else { incumbent };
            self.prober.run(Arm::Whole(setting), TUNING.shortest_trial_s, view);
            self.search = Some(search);
            return;
        }
        notices.push(Notice::Note(Note::SearchRestarts));
        self.prober.begin_anew(Arm::Whole(search.axes.top), view);
        if !self.spec.is_bounded() {
            self.first = incumbent;
        }
        self.start_search(
            Search::new(search.axes, &self.spec, incumbent, incumbent.gpu_hz.unwrap_or(hint_hz)),
            view,
        );
    }

    fn renew_allowance(&mut self, view: &View) {
        if let (Some(deadline), Some(search)) = (self.spec.deadline, &mut self.search) {
            let observations = &self.prober.observations;
            let allowance = self.deadline.allowance(deadline, search.axes.top, observations, view);
            search.set_allowance(allowance, observations);
        }
    }

    /// Looks at the deadline between trials too, since the time runs on while none ends.
    fn mind_deadline(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        let (Some(deadline), Some(search)) = (self.spec.deadline, &self.search) else { return };
        let warning = self.deadline.warning(
            deadline,
            event,
            search.axes.top,
            &self.prober.observations,
            view,
        );
        notices.extend(warning.map(Notice::Warning));
        if self.prober.is_resting() && view.now >= self.rested_at + TUNING.rest_check {
            self.rested_at = view.now;
            self.renew_allowance(view);
            self.rest_at_incumbent(view);
        }
    }

    /// What a pause or a neighbour does at a clock is not known, so a bound allows a safe one. A
    /// deadline counts what a pause really takes.
    fn rest_at_incumbent(&mut self, view: &View) {
        let Some(search) = &self.search else { return };
        let is_safe = |limit| search.axes.worst_time_ratio(search.incumbent) <= limit;
        let may_stay = match self.spec.deadline {
            Some(_) => view.alone,
            None => self.goal().time_limit().is_none_or(is_safe),
        };
        let resting = if may_stay { search.incumbent } else { self.first };
        self.prober.rest_at(Arm::Whole(resting), view);
    }

    fn pause(&mut self, view: &View, notices: &mut Vec<Notice>) {
        let Some(search) = &mut self.search else { return };
        // The job may never report again, so the part of a probe that is done counts now.
        if search.is_probing() && self.prober.observations.unfitted_s() > 0.0 {
            search.refit(&mut self.prober, view);
            self.rest_at_incumbent(view);
        }
        if self.prober.is_starved() {
            self.give_up(view, notices);
        }
    }

    /// A job that pauses before anything can be timed would be probed for ever, or stay for good at
    /// a clock that nobody asked for.
    fn give_up(&mut self, view: &View, notices: &mut Vec<Notice>) {
        self.warn([].into_iter(), notices);
        let Some(search) = &mut self.search else { return };
        search.step_aside();
        let is_guess = matches!(self.spec.source, ClockSource::BuiltIn(_))
            && !self.spec.is_bounded()
            && self.prober.observations.memory.is_empty()
            && self.prober.observations.arms().len() < 2;
        if is_guess && search.axes.has_stock {
            search.incumbent = Setting::STOCK;
            self.chooser
                .take(Choice::new(Setting::STOCK, Reason::Unchecked, view.capabilities), notices);
            self.rest_at_incumbent(view);
        }
        self.prober.visit(self.prober.in_force(), view);
    }
}

impl Policy for Refine {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        self.now = view.now;
        // Without a power sensor there is nothing to refine by.
        if view.rails().is_empty() {
            if event == Event::Described {
                self.chooser.choose(view, notices);
            }
            return self.prober.rest_at(Arm::Whole(self.chooser.setting()), view);
        }
        if event == Event::Described {
            self.described(view, notices);
        }
        self.deadline.hear(event, view);
        if let Some(trial) = self.prober.on(event, view) {
            self.end_trial(&trial, view, notices);
        }
        self.mind_deadline(event, view, notices);
        match event {
            Event::Pause => self.pause(view, notices),
            Event::End => self.end(view, notices),
            _ => {}
        }
    }

    fn summarize(&mut self, view: &View, summary: &mut RunSummary) {
        summary.max_slowdown = self.spec.goal.max_slowdown;
        if view.rails().is_empty() {
            summary.against_stock = Some(Err(NoClaim::Disturbed([Disturbance::Sensor].into())));
        }
        let Some(search) = &self.search else { return };
        let top = Arm::Whole(search.axes.top);
        let observations = &self.prober.observations;
        summary.choice = findings::choice(search, &self.spec, observations, view);
        summary.knee_point = findings::knee_point(search, &self.spec, observations);
        if summary.max_slowdown.is_some() && observations.measured_at_s(top).is_some() {
            summary.slowdown_pct = Some(self.prober.balance(Baseline::Top(top)).slowdown_pct());
        }
        summary.against_stock = Some(self.prober.against_stock(view));
    }

    fn wishes(&self) -> Wishes {
        Wishes::of(self.prober.in_force().setting())
    }

    fn motive(&self) -> Motive {
        let is_probing =
            !self.prober.is_resting() && self.search.as_ref().is_some_and(Search::is_probing);
        match self.prober.in_force().setting() == self.chooser.setting() {
            _ if is_probing => Motive::Probe,
            true => Motive::Choice,
            false if self.goal().max_slowdown.is_some() => Motive::Bound,
            false if self.spec.deadline.is_some() => Motive::Deadline,
            false => Motive::BestSoFar,
        }
    }

    fn is_measuring(&self) -> bool {
        self.motive() == Motive::Probe || self.prober.is_in_transient(self.now)
    }

    /// The ledger is of the whole run, whatever the options were.
    fn adopt(&mut self, spec: &PolicySpec) -> bool {
        let PolicySpec::Refine { start, knobs } = spec else { return false };
        if (start, knobs) != (&self.spec, &self.knobs) {
            self.search = None;
        }
        self.chooser = FirstChoice::provisional(start.clone());
        self.spec = start.clone();
        self.knobs = knobs.clone();
        true
    }
}
