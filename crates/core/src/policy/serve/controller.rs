//! Gives each phase the cheapest setting that the targets leave room for, and hurries a long wait.

use super::ServingSpec;
use super::error_budget::ErrorBudget;
use super::learner::{ChoiceInputs, PhaseLearner};
use super::observer::Observer;
use super::phase::{PerPhase, ServingPhase};
use super::tally::Judged;
use super::traffic::{InFlight, Rounds, Traffic};
use super::tuning::TUNING;
use crate::account::{Balance, Idling, RelativeError};
use crate::outcome::{AgainstStock, NoClaim};
use crate::search::{Axes, TimeBound, View};
use crate::types::{Completion, Cost, Joules, Metric, Setting, Shape};

pub struct Controller {
    pub spec: ServingSpec,
    pub axes: Axes,
    learners: PerPhase<PhaseLearner>,
    observer: Observer,
    /// There is one error budget for each [`Metric`].
    error_budgets: [ErrorBudget; 4],
    /// The time at each phase's window's setting, as a multiple of the time at the top setting.
    slowdowns: PerPhase<f64>,
    /// The same multiple, for the setting that is in force.
    present_slowdown: f64,
    is_urgent: bool,
    /// The server announces arrivals, so a long wait is seen while it can still be shortened.
    can_hurry: bool,
    /// The running total `trial_s` when the last request ended.
    boundary_s: f64,
    /// The time spent on replies.
    replying_s: f64,
    /// The part of that time with only one reply in flight.
    replying_alone_s: f64,
    following_share: f64,
    /// A fading sum of recent latencies.
    latencies_s: f64,
    /// The same sum, with the waiting that a queue would add to any slowdown.
    queued_latencies_s: f64,
    has_answered: bool,
}

impl Controller {
    pub fn new(spec: &ServingSpec, view: &View) -> Self {
        let axes = Axes::of(view.capabilities, &spec.knobs);
        let needs_top = spec.targets.is_any_set() || spec.max_slowdown.is_some() || !axes.has_stock;
        let first = if needs_top { axes.top } else { Setting::STOCK };
        Self {
            spec: spec.clone(),
            learners: PerPhase::from_fn(|_| PhaseLearner::new(first)),
            axes,
            observer: Observer::default(),
            error_budgets: Default::default(),
            slowdowns: PerPhase::from_fn(|_| 1.0),
            present_slowdown: 1.0,
            is_urgent: false,
            can_hurry: false,
            boundary_s: 0.0,
            replying_s: 0.0,
            replying_alone_s: 0.0,
            following_share: 0.0,
            latencies_s: 1e-9,
            queued_latencies_s: 1e-9,
            has_answered: false,
        }
    }

    pub fn setting(&self) -> Setting {
        self.observer.in_force.map_or(Setting::STOCK, |(_, setting)| setting)
    }

    pub fn is_at_its_fastest(&self) -> bool {
        self.observer.in_force.is_some() && self.present_slowdown <= TUNING.near_top_limit
    }

    pub fn incumbent(&self, phase: ServingPhase) -> Setting {
        self.learners[phase].incumbent
    }

    /// What is learnt of the work stays, and what was seen against other targets goes.
    pub fn retarget(&mut self, spec: &ServingSpec, view: &View) {
        if spec.targets != self.spec.targets {
            self.error_budgets = Default::default();
            self.has_answered = false;
        }
        self.spec = spec.clone();
        self.axes = Axes::of(view.capabilities, &spec.knobs);
        ServingPhase::BOTH.into_iter().for_each(|phase| self.turn_window(phase, false, view));
    }

    /// How fast `phase` runs, as a share of its speed at the top setting. Another job or the budget
    /// may have decided it.
    pub fn speed(&self, phase: ServingPhase, view: &View) -> f64 {
        let is_forced = |clock| !view.alone || view.applied.ceiling == Some(clock);
        match view.applied.clock().filter(|(clock, _)| is_forced(*clock)) {
            Some((clock, _)) => clock.mhz() / view.capabilities.cap.mhz(),
            None => self.slowdowns[phase].recip(),
        }
    }

    /// Counts `time_s` of work in `phase`.
    pub fn work(&mut self, phase: ServingPhase, time_s: f64, traffic: &mut Traffic, view: &View) {
        let in_flight = traffic.in_flight();
        self.observer.busy_s += time_s;
        if phase == ServingPhase::Prefill && traffic.streams && traffic.waiting().nth(1).is_some() {
            self.observer.crowded_s += time_s;
        }
        let totals = &mut traffic.totals;
        totals.top_s[phase] += time_s * self.speed(phase, view);
        totals.request_s += time_s * in_flight as f64;
        if phase == ServingPhase::Prefill {
            totals.trial_s += time_s * self.slowdowns[phase] / self.present_slowdown;
        }
        if phase == ServingPhase::Decode || !traffic.streams {
            self.replying_s += time_s;
            self.replying_alone_s += if in_flight <= 1 { time_s } else { 0.0 };
        }
    }

    pub fn first_token(&mut self, request: &InFlight, traffic: &Traffic, view: &View) {
        let (from, to) = (request.arrived, traffic.totals);
        let had_the_gpu = request.backlog_s == 0.0
            && traffic.waiting().next().is_none()
            && from.top_s.decode == to.top_s.decode;
        let window = &mut self.learners.prefill.window;
        if had_the_gpu && from.at_s >= window.opened_s && !window.is_full {
            window.prompts.push((request.serial, to.trial_s - from.trial_s));
        }
        self.boundary_s = to.trial_s;
        self.pass_boundary(ServingPhase::Prefill, traffic, view);
    }

    pub fn rounds(&mut self, rounds: &Rounds, traffic: &mut Traffic, view: &View) {
        let time_s = traffic.totals.at_s - rounds.since_s;
        let learner = &mut self.learners.decode;
        if rounds.since_s < self.observer.since_s {
            return;
        }
        if self.observer.in_force == Some((ServingPhase::Decode, learner.window.setting)) {
            let shape = Shape { rows: Some(rounds.rows as u64), tokens: None };
            learner.window.add(shape, rounds.count, time_s);
            self.pass_boundary(ServingPhase::Decode, traffic, view);
        } else if traffic.phase() == Some(ServingPhase::Prefill) {
            // A prompt would have stalled them.
            traffic.is_queued =
                time_s < 3.0 * learner.observations.pass_s() * f64::from(rounds.count);
        }
    }

    pub fn finish(
        &mut self,
        request: &InFlight,
        completion: &Completion,
        traffic: &Traffic,
        view: &View,
    ) {
        let (from, to) = (request.arrived, traffic.totals);
        let window = &mut self.learners.prefill.window;
        // The wait for a model says nothing of the clock.
        window.is_spoiled |= completion.load_s.is_some();
        if let Some(index) = window.prompts.iter().position(|(serial, _)| *serial == request.serial)
        {
            let (_, time_s) = window.prompts.remove(index);
            window.add(Shape { rows: None, tokens: completion.prompt_tokens }, 1, time_s);
        }
        let own_s = to.trial_s - std::mem::replace(&mut self.boundary_s, to.trial_s);
        // Whole replies would blur what prompts cost.
        if !traffic.streams && !completion.abandoned && !window.is_full {
            let tokens =
                completion.tokens.unwrap_or(0).saturating_mul(TUNING.prompt_tokens_a_token);
            let size = tokens.saturating_add(completion.prompt_tokens.unwrap_or(0));
            if size == 0 {
                window.add_plain(own_s);
            } else if from.at_s >= window.opened_s {
                let rows = (to.request_s - from.request_s) / (to.at_s - from.at_s).max(1e-9);
                let shape = Shape { rows: Some(rows.round() as u64), tokens: Some(size) };
                window.add(shape, 1, to.trial_s - from.trial_s);
            }
        }
        self.pass_boundary(ServingPhase::Prefill, traffic, view);
    }

    /// Sets a request that has ended against the targets.
    pub fn judge(&mut self, request: &InFlight, judged: &Judged, traffic: &Traffic, view: &View) {
        let (targets, end) = (self.spec.targets, traffic.totals);
        let tail = targets.percentile.tail();
        let first = request.first_token.unwrap_or(end);
        let hidden_factor = 1.0 / (1.0 - judged.hidden_load.min(TUNING.saturated_share));
        let queued = 1.0 + request.backlog_s / (first.at_s - request.arrived.at_s).max(1e-9);
        let amplification = queued.max(hidden_factor).min(TUNING.most_amplification);
        let latency_s = end.at_s - request.arrived.at_s;
        let felt_s = latency_s * hidden_factor + request.backlog_s;
        let kept = 1.0 - 1.0 / TUNING.queueing_requests;
        self.latencies_s = kept * self.latencies_s + latency_s;
        self.queued_latencies_s = kept * self.queued_latencies_s + felt_s;
        self.following_share = judged.following_share;
        self.has_answered = true;
        let mut worst: f64 = 0.0;
        for (metric, error_budget) in Metric::ALL.into_iter().zip(&mut self.error_budgets) {
            let Some(share) = judged.share(metric, &targets) else { continue };
            let (from, to, factor, amplification) = match metric {
                Metric::Latency => (request.arrived, end, hidden_factor, amplification),
                Metric::FirstToken => (request.arrived, first, hidden_factor, amplification),
                Metric::TokenGap => (request.first_token.unwrap_or(request.arrived), end, 1.0, 1.0),
                Metric::Frame => (request.arrived, end, 1.0, 1.0),
            };
            error_budget.add(tail, share * factor, amplification, from, to);
            let late = if metric == Metric::Frame { 0 } else { u64::from(share > 1.0) };
            error_budget.book(tail, 1 + judged.dropped, late + judged.dropped);
            worst = worst.max(share);
        }
        let is_unseen = judged.is_queue_hidden();
        self.is_urgent |= is_unseen || (worst > self.urgent_share().max(1.0) && !traffic.announces);
        if !is_unseen && worst < 1.0 && !traffic.announces {
            self.is_urgent = false;
        }
        if worst > 1.0 && self.is_in_debt() {
            for phase in ServingPhase::BOTH {
                if self.slowdowns[phase] > self.bound(phase).limit {
                    self.turn_window(phase, false, view);
                }
            }
        }
    }

    /// The share of its target that a wait may be set to take before it is hurried.
    fn urgent_share(&self) -> f64 {
        TUNING.urgent_share + TUNING.urgent_share_of_reserve * self.reserve_left()
    }

    /// How much of its reserve of late requests is left, for the target that has the least. It is 1
    /// with the whole reserve in hand, and negative in debt.
    fn reserve_left(&self) -> f64 {
        let known = self.error_budgets.iter().filter(|it| !it.is_empty());
        known.map(ErrorBudget::reserve_left).reduce(f64::min).unwrap_or(0.0)
    }

    fn is_in_debt(&self) -> bool {
        self.reserve_left() < 0.0
    }

    /// Says which phase and setting are in force from now on.
    pub fn steer(&mut self, is_resting: bool, is_pressed: bool, traffic: &Traffic, view: &View) {
        let now_s = view.now.as_secs_f64();
        let targets = self.spec.targets;
        let limit_s = targets.first_token_s.or(targets.latency_s);
        self.can_hurry = traffic.announces && limit_s.is_some();
        if traffic.announces {
            let prefill = &self.learners.prefill;
            let pass_s = prefill.observations.pass_s();
            let in_line = if prefill.is_batched() { 0 } else { traffic.waiting().count() };
            let wait_s = traffic.waiting().next().map(|oldest| {
                (now_s - oldest.arrived.at_s + pass_s / 2.0).max(in_line as f64 * pass_s)
            });
            self.is_urgent = is_pressed
                || wait_s.zip(limit_s).is_some_and(|(wait_s, limit_s)| {
                    self.is_urgent || wait_s > self.urgent_share() * limit_s
                });
        }
        let last_phase = self.observer.in_force.map_or(ServingPhase::Prefill, |(phase, _)| phase);
        let phase = traffic.phase().unwrap_or(last_phase);
        let learner = &self.learners[phase];
        let is_slower = self.slowdowns[phase] > TUNING.near_top_limit;
        let setting = match self.is_urgent {
            true if is_slower || is_pressed || self.is_in_debt() => self.axes.top,
            _ if !view.alone => learner.incumbent,
            _ => learner.window.setting,
        };
        let in_force = (!is_resting).then_some((phase, setting));
        if in_force != self.observer.in_force || self.observer.is_due(now_s) {
            self.observer.book(&mut self.learners, view);
            self.observer.in_force = in_force;
        }
        let is_trial = setting == self.learners[phase].window.setting;
        self.present_slowdown = if is_trial { self.slowdowns[phase] } else { 1.0 };
    }

    /// Ends the phase's window if it is long enough.
    fn pass_boundary(&mut self, phase: ServingPhase, traffic: &Traffic, view: &View) {
        let learner = &mut self.learners[phase];
        let (length_s, window) = (learner.window_s(), &mut learner.window);
        window.prompts.retain(|(serial, _)| traffic.has(*serial));
        let (mut work_s, mut held_s) = (window.work.time_s, window.held_s);
        if self.observer.in_force == Some((phase, window.setting)) {
            work_s += self.observer.busy_s;
            held_s += view.now.as_secs_f64() - self.observer.since_s;
        }
        let is_long = work_s >= length_s || held_s >= 2.0 * length_s;
        // A window that is always hurried, or shared, must still make way for a new choice.
        let is_stale = view.now.as_secs_f64() - window.opened_s > 20.0 * length_s;
        if !window.is_full && (is_long || is_stale) && window.has_passes() {
            window.is_spoiled |= !view.alone || (!is_long && work_s < length_s / 4.0);
            self.observer.book(&mut self.learners, view);
            self.learners[phase].window.is_full = true;
        }
        let window = &self.learners[phase].window;
        if window.is_full && window.prompts.is_empty() {
            self.learners[phase].learn(view);
            self.turn_window(phase, true, view);
        }
    }

    fn turn_window(&mut self, phase: ServingPhase, may_probe: bool, view: &View) {
        self.observer.book(&mut self.learners, view);
        let terms = ChoiceInputs {
            axes: &self.axes,
            bound: self.bound(phase),
            idling: self.idling(phase),
            may_probe: may_probe && view.alone && !self.is_in_debt(),
            view,
        };
        let learner = &mut self.learners[phase];
        learner.begin_window(&terms);
        self.slowdowns[phase] = learner.slowdown(learner.window.setting, &self.axes);
    }

    fn bound(&self, phase: ServingPhase) -> TimeBound {
        // It speeds up under load, so its mean time says little of its tail. Hurrying guards that.
        let is_guarded =
            phase == ServingPhase::Prefill && (self.can_hurry || self.reserve_left() > 0.5);
        let spares_stock = is_guarded && self.spec.max_slowdown.is_none();
        let top =
            |limit| TimeBound { reference: self.axes.top, limit, std_devs: 0.0, spares_stock };
        let (own, other) = (&self.learners[phase], &self.learners[phase.other()]);
        let streams = self.learners.decode.worked_s > 0.0;
        let unrelated = match phase {
            ServingPhase::Prefill => streams.then_some(Metric::TokenGap),
            ServingPhase::Decode => Some(Metric::FirstToken),
        };
        let mut known =
            Metric::ALL.into_iter().zip(&self.error_budgets).filter(|(_, it)| !it.is_empty());
        let slowdown_limit = self.spec.max_slowdown.map(|bound| 1.0 + bound.pct() / 100.0);
        let is_covered = known.any(|(metric, _)| Some(metric) != unrelated);
        // Unmeasured, a request that no clock would help looks like one that was slowed too much.
        let is_guess_failing = own.is_blind && self.is_in_debt();
        if is_guess_failing || (!self.has_answered && self.spec.targets.is_any_set()) {
            return top(1.0);
        }
        if !is_covered && slowdown_limit.is_none() && !self.is_in_debt() {
            let reference = if self.axes.has_stock { Setting::STOCK } else { self.axes.top };
            let limit =
                libm::pow(TUNING.untargeted_limit, self.latencies_s / self.queued_latencies_s);
            return TimeBound { reference, limit, std_devs: 1.0, spares_stock: false };
        }
        // The phase with more of the work has the first call on the room.
        let other = if other.worked_s > own.worked_s {
            other.slowdown(other.incumbent, &self.axes)
        } else {
            1.0
        };
        let tail = self.spec.targets.percentile.tail();
        let known = self.error_budgets.iter().filter(|it| !it.is_empty());
        let limits =
            known.map(|error_budget| error_budget.limit(tail, phase, other)).chain(slowdown_limit);
        top(if is_covered || slowdown_limit.is_some() {
            limits.fold(f64::MAX, f64::min)
        } else {
            1.0
        })
    }

    fn idling(&self, phase: ServingPhase) -> Idling {
        let is_batched = self.learners[phase].is_batched();
        // A slower reply keeps the GPU busy for longer only where it is alone, unless the next
        // request waits for its end.
        let alone_share = if is_batched && self.replying_s > 0.0 {
            self.replying_alone_s / self.replying_s
        } else {
            1.0
        };
        let elasticity = self.following_share + (1.0 - self.following_share) * alone_share;
        Idling { power_w: self.observer.idle_w(), elasticity }
    }

    /// The energy of the work alone, and what all of the time so far came to.
    pub fn against_stock(&mut self, view: &View) -> (Option<f64>, Result<AgainstStock, NoClaim>) {
        let mut balance = Balance::default();
        for phase in ServingPhase::BOTH {
            let learner = &self.learners[phase];
            learner.ledger.add_served_to(&mut balance, &learner.observations, self.idling(phase));
            balance.assume(learner.unsampled, RelativeError::both(TUNING.unsampled_std_dev));
        }
        let base_j = view.base_w * view.age;
        let idle = Cost { time_s: 0.0, energy_j: Joules(self.observer.idle_j) + base_j };
        balance.add(idle, idle);
        let PerPhase { prefill, decode } = &self.learners;
        let chief = if decode.worked_s > prefill.worked_s { decode } else { prefill };
        let claim = match view.capabilities.found_pinned {
            true => Err(NoClaim::FoundPinned),
            false => balance
                .against_stock(&[&prefill.ledger, &decode.ledger], chief.has_measured_stock()),
        };
        (self.observer.work_j(prefill.worked_s + decode.worked_s), claim)
    }

    pub fn close(&mut self, view: &View) {
        self.observer.book(&mut self.learners, view);
    }
}
