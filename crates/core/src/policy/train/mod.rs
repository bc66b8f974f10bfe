//! Governs a job that loops. Training passes start at the likeliest setting, and frames and pauses
//! under the stock governor. A tuner for each class takes it from there, within the job's bound,
//! deadline or frame rate.

mod deadline;
mod findings;
mod frame_rate;
mod notices;
mod pacing;
mod tuning;

use std::collections::BTreeMap;
use std::time::Duration;

use self::deadline::{Allowance, Deadline};
use self::frame_rate::RateKeeper;
use self::tuning::TUNING;
use super::{Bid, Policy, PolicySpec};
use crate::account::Ledger;
use crate::measure::Interval;
use crate::outcome::{Case, Choice, Motive, Notice, Reason, RunSummary, Warning};
use crate::search::{Axes, Bound, ClockSpec, Event, FirstChoice, Terms, Tuner, View};
use crate::types::{Arm, Class, Hertz, Knob, Setting, Wishes, WorkKind};

pub(super) struct Refine {
    spec: ClockSpec,
    knobs: Vec<Knob>,
    /// Makes the first choice, and tells of each one.
    chooser: FirstChoice,
    /// The first choice. It is in force until the job's first pass.
    first: Setting,
    /// There is none for passes until the board is in view, nor just after a change of the options.
    tuners: BTreeMap<Class, Tuner>,
    /// The class of the job's loop. Its tuner is the one that the user is told of.
    class: Class,
    deadline: Deadline,
    rates: BTreeMap<Class, RateKeeper>,
    spoiled_trials: u32,
    has_begun: bool,
    has_probed: bool,
    has_warned: bool,
    /// When a searched choice was last told.
    announced_at: Option<Duration>,
}

impl Refine {
    pub fn new(spec: ClockSpec, knobs: Vec<Knob>) -> Self {
        Self {
            chooser: FirstChoice::provisional(spec.clone()),
            spec,
            knobs,
            first: Setting::STOCK,
            tuners: BTreeMap::new(),
            class: Class::PASS,
            deadline: Deadline::default(),
            rates: BTreeMap::new(),
            spoiled_trials: 0,
            has_begun: false,
            has_probed: false,
            has_warned: false,
            announced_at: None,
        }
    }

    fn case(&self, view: &View) -> Case {
        let class = Some(self.class).filter(|class| *class != Class::PASS);
        Case { class, ..Case::of(view.job, view.capabilities, self.spec.goal, &self.knobs) }
    }

    fn chief(&self) -> Option<&Tuner> {
        self.tuners.get(&self.class)
    }

    fn forget(&mut self) {
        self.tuners.clear();
        self.rates.clear();
    }

    fn terms(&mut self, class: Class, axes: &Axes, ledger: &mut Ledger, view: &View) -> Terms {
        let top = axes.top;
        let goal = self.spec.goal;
        let bound = goal.time_limit().map(|limit| Bound::on_average(top, limit));
        let base_w = goal.base_power_w.unwrap_or_default();
        let terms = Terms { objective: goal.objective, base_w, bound, ..Terms::FREE };
        let observations = &ledger.books(class).observations;
        if class.kind == WorkKind::Frame && self.spec.deadline.is_none() {
            return self.rates.entry(class).or_default().terms(terms, axes, observations, view);
        }
        let Some(deadline) = self.spec.deadline else { return terms };
        // What a neighbour does to the rest of the job is not known, so beside one it gets full speed.
        let Allowance { limit, slack_s, left_s } = match class.is_shared {
            true => Allowance::NONE,
            false => self.deadline.allowance(deadline, top, observations, view),
        };
        let for_probes_s = Some(TUNING.probe_share_of_slack * slack_s);
        Terms {
            bound: Some(Bound { slack_s: for_probes_s, ..Bound::on_average(top, limit) }),
            may_probe: slack_s >= TUNING.least_slack_s.max(observations.pass_s()),
            longest_trial_s: TUNING.trial_share_of_rest * left_s,
            ..terms
        }
    }

    fn described(&mut self, view: &View, ledger: &mut Ledger, notices: &mut Vec<Notice>) {
        if !std::mem::replace(&mut self.has_begun, true) {
            let missing = Warning::of_missing_knobs(view.capabilities, &self.knobs);
            notices.extend(missing.map(Notice::Warning));
        }
        self.class = view.looped;
        if self.chief().is_none() || ledger.books(self.class).observations.arms().len() < 2 {
            self.begin(view, ledger, notices);
        } else if self.chooser.choice().is_none() {
            self.announce(view, ledger, notices);
        }
    }

    /// Starts from what is remembered of the job, or else from the tree.
    fn begin(&mut self, view: &View, ledger: &mut Ledger, notices: &mut Vec<Notice>) {
        let axes = Axes::of(view.capabilities, &self.knobs);
        let may_use = |setting| axes.admits(setting, view.capabilities);
        let recalled = view.cache.recall(&self.case(view), view.job, &may_use);
        let recalled_setting =
            recalled.as_ref().map(|it| view.capabilities.allow_setting(it.setting));
        match recalled_setting {
            // The rate to keep is the stock governor's, so that is measured first.
            _ if self.class.kind == WorkKind::Frame && !self.spec.is_bounded() => {
                self.chooser
                    .take(Choice::new(Setting::STOCK, Reason::Frames, view.capabilities), notices);
            }
            // No memory is trusted with a bound until this run has checked it.
            Some(setting) if !self.spec.is_bounded() => {
                self.chooser
                    .take(Choice::new(setting, Reason::Recalled, view.capabilities), notices);
            }
            _ => self.chooser.choose(view, notices),
        }
        let first_before = std::mem::replace(&mut self.first, self.chooser.setting());
        match self.class.kind {
            // The energy of a frame depends on their rate, which may be another this time.
            WorkKind::Frame => {
                let rate = self.rates.entry(self.class).or_default();
                rate.recalled = recalled_setting.unwrap_or_default();
            }
            _ => {
                let curve = recalled.map(|it| it.curve).unwrap_or_default();
                ledger.books(self.class).observations.memory = curve;
            }
        }
        let usual_hz = match self.class.kind {
            WorkKind::Frame => {
                Hertz::from_mhz(TUNING.frames_hint_share * view.capabilities.cap.mhz())
            }
            _ => self.chooser.predicted(view),
        };
        let hint_hz = recalled_setting.and_then(|it| it.gpu_hz).unwrap_or(usual_hz);
        let terms = self.terms(self.class, &axes, ledger, view);
        match self.tuners.get_mut(&self.class) {
            // A job may describe itself again and again.
            Some(tuner) if self.first == first_before => tuner.hint_hz = hint_hz,
            _ => drop(self.tuners.insert(self.class, Tuner::new(axes, terms, self.first, hint_hz))),
        }
    }

    /// Gives the work that has just begun a tuner, if it can have one and has none.
    fn meet(&mut self, class: Class, view: &View, ledger: &mut Ledger) {
        let Some(chief) = self.chief().filter(|_| !self.tuners.contains_key(&class)) else {
            return;
        };
        let hint_hz = chief.incumbent.gpu_hz.unwrap_or(chief.hint_hz);
        let first = match class.kind {
            WorkKind::Pass => Setting::gpu(chief.incumbent.gpu_hz),
            WorkKind::Frame => Setting::STOCK,
            // A deadline's spare time goes to the passes, where it is known what that buys.
            WorkKind::Evaluation if self.spec.deadline.is_none() => Setting::STOCK,
            _ => return,
        };
        let axes = Axes::of(view.capabilities, &[]);
        let terms = self.terms(class, &axes, ledger, view);
        self.tuners.insert(class, Tuner::new(axes, terms, first, hint_hz));
    }

    fn take(
        &mut self,
        interval: &Interval,
        view: &View,
        ledger: &mut Ledger,
        notices: &mut Vec<Notice>,
    ) {
        let class = interval.class;
        let Some(mut tuner) = self.tuners.remove(&class) else { return };
        let has_barred =
            self.rates.get_mut(&class).is_some_and(|it| it.hear(interval, &tuner, view));
        let lesson = tuner.take(interval, ledger.books(class), view);
        if let Some(lesson) = &lesson {
            let (top, observations) = (tuner.axes.top, &ledger.books(class).observations);
            if class == self.class && self.spec.deadline.is_some() {
                self.deadline.learn(lesson, top, observations, view);
            }
            if lesson.has_changed {
                self.rates.remove(&class);
            }
            let warning =
                self.rates.get_mut(&class).and_then(|it| it.warning(top, observations, view));
            notices.extend(warning.map(Notice::Warning));
            let terms = self.terms(class, &tuner.axes, ledger, view);
            tuner.plan(lesson, terms, ledger.books(class), view);
        } else if has_barred {
            let terms = self.terms(class, &tuner.axes, ledger, view);
            tuner.reconsider(terms, ledger.books(class));
        }
        self.tuners.insert(class, tuner);
        if class == self.class {
            self.tell(lesson, view, ledger, notices);
        }
    }

    /// Looks at the deadline between trials too, since a pause has used some of its time.
    fn mind_deadline(
        &mut self,
        event: Event,
        view: &View,
        ledger: &mut Ledger,
        notices: &mut Vec<Notice>,
    ) {
        let Some((deadline, chief)) = self.spec.deadline.zip(self.chief()) else { return };
        let top = chief.axes.top;
        self.deadline.hear(event, view);
        let observations = &ledger.books(self.class).observations;
        let warning = self.deadline.warning(deadline, event, top, observations, view);
        notices.extend(warning.map(Notice::Warning));
        if matches!(event, Event::Pass(pass) if pass.time_s.is_none()) {
            let Some(mut chief) = self.tuners.remove(&self.class) else { return };
            let terms = self.terms(self.class, &chief.axes, ledger, view);
            chief.reconsider(terms, ledger.books(self.class));
            self.tuners.insert(self.class, chief);
        }
    }

    fn end(&mut self, view: &View, ledger: &mut Ledger, notices: &mut Vec<Notice>) {
        for (class, tuner) in &mut self.tuners {
            let books = ledger.books(*class);
            tuner.finish(books, view);
            // A deadline's last moments are at the top clock, which says nothing of the run.
            if let Some(busiest) = books.busiest().filter(|_| self.spec.deadline.is_some()) {
                tuner.incumbent = busiest.setting();
            }
        }
        notices.extend(self.result(view, ledger));
    }
}

impl Policy for Refine {
    fn on(&mut self, event: Event, view: &View, ledger: &mut Ledger, notices: &mut Vec<Notice>) {
        match event {
            // Without a power sensor there is nothing to refine by.
            Event::Described if view.rails().is_empty() && view.looped == Class::PASS => {
                self.chooser.choose(view, notices);
                self.first = self.chooser.setting();
            }
            Event::Described => self.described(view, ledger, notices),
            Event::Changed => self.forget(),
            Event::Booked(interval) => self.take(interval, view, ledger, notices),
            Event::Tick if view.work.passes > 0 => self.meet(view.class, view, ledger),
            Event::End => self.end(view, ledger, notices),
            _ => {}
        }
        self.mind_deadline(event, view, ledger, notices);
    }

    fn bid(&self, view: &View) -> Bid {
        let is_starting = view.work.passes == 0 && view.class.kind == WorkKind::Pass;
        if is_starting || self.chief().is_none() {
            return Bid::of(self.first, Motive::Choice);
        }
        let Some(tuner) = self.tuners.get(&view.class) else {
            // The stock governor may be slow where the GPU often waits, which a bound can't allow.
            let top = Setting::gpu(Some(view.capabilities.cap));
            return Bid::of(
                if self.spec.is_bounded() { top } else { Setting::STOCK },
                Motive::Pause,
            );
        };
        let motive = match view.class.kind {
            WorkKind::Evaluation => Motive::Pause,
            _ if tuner.setting() == self.chooser.setting() => Motive::Choice,
            _ if self.spec.goal.max_slowdown.is_some() => Motive::Bound,
            _ if self.spec.deadline.is_some() => Motive::Deadline,
            _ => Motive::BestSoFar,
        };
        let rate = self.rates.get(&view.class);
        let bid = Bid::of_tuner(tuner, motive, view);
        let lead_in = rate.and_then(|rate| rate.lead_in(tuner, view));
        Bid {
            // Only the load shows when an evaluation is over.
            is_measuring: bid.is_measuring || view.class.kind == WorkKind::Evaluation,
            is_hurried: rate.is_some_and(RateKeeper::is_hurried),
            wishes: lead_in.map_or(bid.wishes, Wishes::of),
            ..bid
        }
    }

    fn summarize(&self, view: &View, ledger: &Ledger, summary: &mut RunSummary) {
        summary.max_slowdown = self.spec.goal.max_slowdown;
        let Some(books) = ledger.busiest(self.class.kind) else { return };
        let Some(chief) = self.tuners.get(&books.class) else { return };
        let (top, observations) = (chief.axes.top, &books.observations);
        summary.choice = findings::choice(chief, &self.spec, observations, view);
        if let Some((frames, rate)) = summary.frames.as_mut().zip(self.rates.get(&books.class)) {
            let is_waiting = books.load().is_some_and(|load| load < TUNING.waiting_load);
            frames.is_paced = rate.pacing.is_paced;
            frames.waits_for_cpu =
                rate.pacing.is_paced == Some(false) && is_waiting && self.knobs.is_empty();
        }
        // Frames keep their speed without being asked to.
        summary.knee_point = findings::knee_point(chief, &self.spec, observations)
            .filter(|_| books.class.kind == WorkKind::Pass);
        if summary.max_slowdown.is_some() && observations.measured_at_s(Arm::Whole(top)).is_some() {
            summary.slowdown_pct = Some(ledger.loop_against(top).slowdown_pct());
        }
    }

    fn adopt(&mut self, spec: &PolicySpec) -> bool {
        let PolicySpec::Refine { start, knobs } = spec else { return false };
        if (start, knobs) != (&self.spec, &self.knobs) {
            self.forget();
        }
        self.chooser = FirstChoice::provisional(start.clone());
        self.spec = start.clone();
        self.knobs = knobs.clone();
        true
    }
}
