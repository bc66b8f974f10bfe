//! Gives each class of a server's work a tuner, bounds it by the targets, and hurries a long wait.

use std::collections::BTreeMap;

use super::ServingSpec;
use super::error_budget::{ErrorBudget, Standing};
use super::tally::Judged;
use super::tuning::TUNING;
use crate::account::Ledger;
use crate::measure::{Finished, Interval, ServingPhase};
use crate::outcome::{Case, Motive, Notice, SearchResult};
use crate::policy::Bid;
use crate::search::{Axes, Bound, Terms, Tuner, View};
use crate::types::{
    Arm, Class, Goal, Hertz, Knob, Metric, ModelName, Setting, Tolerance, WorkKind,
};

pub struct Controller {
    pub spec: ServingSpec,
    tuners: BTreeMap<Class, Tuner>,
    /// There is one for each target. A reply's rate has one for each model, so that a model which
    /// no clock makes fast enough holds no other back.
    error_budgets: BTreeMap<(Metric, Option<ModelName>), ErrorBudget>,
    is_urgent: bool,
    /// A fading sum of recent latencies, and the same with the waiting that a queue would add to any
    /// slowdown.
    latencies_s: f64,
    queued_latencies_s: f64,
}

impl Controller {
    pub fn new(spec: &ServingSpec) -> Self {
        let (tuners, error_budgets, is_urgent) = Default::default();
        let (latencies_s, queued_latencies_s) = (1e-9, 1e-9);
        Self {
            spec: spec.clone(),
            tuners,
            error_budgets,
            is_urgent,
            latencies_s,
            queued_latencies_s,
        }
    }

    /// The setting that is told as the choice for `class`.
    pub fn chosen(&self, class: Class, view: &View) -> Setting {
        let tuned = |tuner| self.guess(tuner, view).unwrap_or(tuner.chosen());
        self.tuners.get(&class).map_or(Setting::STOCK, tuned)
    }

    /// What is learnt of the work stays in the ledger, and what was seen against other targets goes.
    pub fn retarget(&mut self, spec: &ServingSpec) {
        if spec.targets != self.spec.targets {
            self.error_budgets.clear();
        }
        self.spec = spec.clone();
        self.tuners.clear();
    }

    fn case(&self, class: Class, view: &View) -> Case {
        let case = Case::of(view.job, view.capabilities, Goal::default(), &self.spec.knobs);
        Case { class: Some(class), ..case }
    }

    /// Gives `class` a tuner, if it has none. It starts under the stock governor, and first tries
    /// what earlier runs found.
    fn meet(&mut self, class: Class, view: &View, ledger: &mut Ledger) {
        if self.tuners.contains_key(&class) {
            return;
        }
        let axes =
            Axes::of(view.capabilities, if class.is_shared { &[] } else { &self.spec.knobs });
        let may_use = |setting| axes.admits(setting, view.capabilities);
        let recalled = view.cache.recall(&self.case(class, view), view.job, &may_use);
        let usual_hz = Hertz::from_mhz(TUNING.hint_share * view.capabilities.cap.mhz());
        let hint_hz = recalled.as_ref().and_then(|it| it.setting.gpu_hz).unwrap_or(usual_hz);
        ledger.books(class).observations.memory = recalled.map(|it| it.curve).unwrap_or_default();
        let terms = self.terms(class, axes.top, ledger, view);
        self.tuners.insert(class, Tuner::new(axes, terms, Setting::STOCK, hint_hz));
    }

    pub fn take(&mut self, interval: &Interval, view: &View, ledger: &mut Ledger) {
        let class = interval.class;
        self.meet(class, view, ledger);
        let Some(mut tuner) = self.tuners.remove(&class) else { return };
        if let Some(lesson) = tuner.take(interval, ledger.books(class), view) {
            let terms = self.terms(class, tuner.axes.top, ledger, view);
            tuner.plan(&lesson, terms, ledger.books(class), view);
        }
        self.tuners.insert(class, tuner);
    }

    /// Sets a request that has ended against the targets.
    pub fn judge(
        &mut self,
        finished: &Finished,
        judged: &Judged,
        view: &View,
        ledger: &mut Ledger,
    ) {
        let (targets, request, end) = (self.spec.targets, finished.request, view.traffic.totals);
        let tail = targets.percentile.tail();
        let first = request.first_token.unwrap_or(end);
        let hidden_factor = 1.0 / (1.0 - judged.hidden_load.min(TUNING.saturated_share));
        let queued = 1.0 + request.backlog_s / (first.at_s - request.arrived.at_s).max(1e-9);
        let amplification = queued.max(hidden_factor).min(TUNING.most_amplification);
        let latency_s = end.at_s - request.arrived.at_s;
        let kept = 1.0 - 1.0 / TUNING.queueing_requests;
        self.latencies_s = kept * self.latencies_s + latency_s;
        self.queued_latencies_s =
            kept * self.queued_latencies_s + latency_s * hidden_factor + request.backlog_s;

        let filled_share = view.traffic.crowding.filled_share(latency_s);
        let mut worst: f64 = 0.0;
        // With no sensor there is no trial to wait for, so each request renews the terms.
        let mut has_news = !view.meter.has_moved();
        let was_stock = view.applied.clock().is_none();
        let is_rough = request.first_token.is_none() && was_stock;
        for metric in Metric::ALL {
            let Some(share) = judged.share(metric, &targets) else { continue };
            let (from, to, factor, amplification) = match metric {
                Metric::Latency => (request.arrived, end, hidden_factor, amplification),
                Metric::FirstToken => (request.arrived, first, hidden_factor, amplification),
                Metric::TokenGap => (request.first_token.unwrap_or(request.arrived), end, 1.0, 1.0),
                Metric::Frame => (request.arrived, end, 1.0, 1.0),
            };
            let model = request.model.filter(|_| metric == Metric::TokenGap);
            let error_budget = self.error_budgets.entry((metric, model)).or_default();
            let before = error_budget.standing();
            let is_wait = matches!(metric, Metric::Latency | Metric::FirstToken);
            let least = if is_wait { filled_share / TUNING.most_filled_share } else { 0.0 };
            error_budget.add(
                tail,
                (share * factor).max(least),
                amplification,
                [from, to],
                is_rough,
            );
            let late = if metric == Metric::Frame { 0 } else { u64::from(share > 1.0) };
            error_budget.book(tail, 1 + judged.dropped, late + judged.dropped, was_stock);
            let standing = error_budget.standing();
            has_news |=
                standing != before || (late + judged.dropped > 0 && standing < Standing::Ahead);
            worst = worst.max(share);
        }
        if !view.traffic.announces {
            let is_late = worst > self.urgent_share(view.traffic.class()).max(1.0);
            self.is_urgent = is_late || (self.is_urgent && worst >= 1.0);
        }
        if has_news {
            for class in Vec::from_iter(self.tuners.keys().copied()) {
                let terms = self.terms(class, self.tuners[&class].axes.top, ledger, view);
                let reconsider = |tuner: &mut Tuner| tuner.reconsider(terms, ledger.books(class));
                self.tuners.entry(class).and_modify(reconsider);
            }
        }
    }

    /// The error budgets that the speed of `class` has a bearing on, each with its metric.
    fn error_budgets_of(&self, class: Class) -> impl Iterator<Item = (Metric, &ErrorBudget)> {
        let bears = move |(metric, model): (Metric, _)| {
            metric != Metric::TokenGap || class.is_shared || model == class.model
        };
        let all = self.error_budgets.iter().filter(move |(key, _)| bears(**key));
        all.map(|((metric, _), error_budget)| (*metric, error_budget))
    }

    /// How the target stands that has the least to spare.
    fn standing(&self, class: Class) -> Standing {
        self.error_budgets_of(class).map(|(_, it)| it.standing()).min().unwrap_or(Standing::Ahead)
    }

    /// Whether the next request's target has little to spare.
    pub fn is_tight(&self, view: &View) -> bool {
        self.standing(view.traffic.waiting_class()) < Standing::Ahead
    }

    /// Whether more requests were late under the stock governor than a target allows.
    pub fn has_stock_failed(&self) -> bool {
        self.error_budgets.values().any(ErrorBudget::has_stock_failed)
    }

    /// The share of its target that a wait may be set to take before it is hurried.
    fn urgent_share(&self, class: Class) -> f64 {
        let reserves = self.error_budgets_of(class).map(|(_, it)| it.reserve_left());
        let reserve_left = reserves.reduce(f64::min).unwrap_or(0.0).max(0.0);
        TUNING.urgent_share + TUNING.urgent_share_of_reserve * reserve_left
    }

    fn terms(&self, class: Class, top: Setting, ledger: &Ledger, view: &View) -> Terms {
        let standing = self.standing(class);
        let phase = if class.kind == WorkKind::Decode {
            ServingPhase::Decode
        } else {
            ServingPhase::Prefill
        };
        let unrelated = match class.kind {
            WorkKind::Prefill => Some(Metric::TokenGap),
            WorkKind::Decode => Some(Metric::FirstToken),
            _ => None,
        };
        let has_target = self.error_budgets_of(class).any(|(metric, _)| Some(metric) != unrelated);
        let slowdown_limit = self.spec.max_slowdown.map(|bound| 1.0 + bound.pct() / 100.0);
        // Hurrying guards the wait for an answer, if the server says when that begins and a usual one
        // leaves time for it.
        let pass_s = ledger.get(class).map_or(0.0, |books| books.observations.pass_s());
        let is_guarded = view.traffic.announces
            && phase == ServingPhase::Prefill
            && self.spec.targets.fps.is_none()
            && self
                .wait_limit_s()
                .is_some_and(|limit_s| TUNING.usual_wait_factor * pass_s < limit_s);
        let stock_slowdown = |class| ledger.get(class)?.observations.stock_slowdown(top);
        let is_stock_slower =
            stock_slowdown(class).is_none_or(|slowdown| slowdown > TUNING.near_top_limit);
        let within = |limit| Bound {
            reference: top,
            limit,
            slack_s: Some(0.0),
            accepts_stock: (standing == Standing::Ahead || is_guarded) && slowdown_limit.is_none(),
            hurries_stock: standing == Standing::Behind
                || (standing == Standing::Holding && is_stock_slower),
        };
        let bound = match slowdown_limit {
            _ if has_target => {
                let other = self.slowdown_of_other_phase(class, ledger, view);
                let tail = self.spec.targets.percentile.tail();
                let phase = Some(phase).filter(|_| !class.is_shared);
                let stock = stock_slowdown(view.traffic.waiting_class()).unwrap_or(1.0);
                let limits =
                    self.error_budgets_of(class).map(|(_, it)| it.limit(tail, phase, other, stock));
                within(limits.chain(slowdown_limit).fold(f64::MAX, f64::min))
            }
            // The late requests may be waiting for these replies to end.
            _ if standing == Standing::Behind => within(1.0),
            Some(limit) => Bound::on_average(top, limit),
            None => {
                let share = self.latencies_s / self.queued_latencies_s;
                Bound::on_average(Setting::STOCK, libm::pow(TUNING.untargeted_limit, share))
            }
        };
        Terms { bound: Some(bound), may_probe: standing > Standing::Behind, ..Terms::FREE }
    }

    /// The slowdown that the other phase of a streamed reply may count on. The phase with more of the
    /// work has the first call on the room.
    fn slowdown_of_other_phase(&self, class: Class, ledger: &Ledger, view: &View) -> f64 {
        let traffic = view.traffic;
        let other = if class.kind == WorkKind::Decode {
            Some(traffic.waiting_class())
        } else {
            traffic.decoding
        };
        let slowdown = || {
            let (tuner, observations) =
                (self.tuners.get(&other?)?, &ledger.get(other?)?.observations);
            let is_busier = observations.now_s > ledger.get(class)?.observations.now_s;
            observations.slowdown(tuner.incumbent, tuner.axes.top).filter(|_| is_busier)
        };
        slowdown().unwrap_or(1.0)
    }

    /// Readies the tuner of the work just now, and hurries a request that has waited too long.
    pub fn steer(&mut self, view: &View, ledger: &mut Ledger) {
        let traffic = view.traffic;
        self.meet(traffic.class(), view, ledger);
        if !traffic.announces {
            return;
        }
        let class = traffic.waiting_class();
        let pass_s = ledger.books(class).observations.pass_s();
        let in_line_s = traffic.waiting().count() as f64 * pass_s;
        let waited_s = traffic.waiting().next().map(|it| traffic.totals.at_s - it.arrived.at_s);
        // The tuner's bound has allowed for a usual wait. With no target, any queue is hurried, as the
        // stock governor would be at its top by then.
        let allowed_s =
            self.wait_limit_s().map_or(0.0, |limit_s| self.urgent_share(class) * limit_s);
        let is_behind = self.standing(class) == Standing::Behind;
        let usual_s = if is_behind { 0.0 } else { TUNING.usual_wait_factor * pass_s };
        let is_long = match self.wait_limit_s() {
            Some(_) => waited_s.unwrap_or(0.0).max(in_line_s) > allowed_s.max(usual_s),
            None => traffic.waiting().nth(1).is_some(),
        };
        self.is_urgent = waited_s.is_some() && (self.is_urgent || is_long);
    }

    /// The target for the wait until an answer begins.
    fn wait_limit_s(&self) -> Option<f64> {
        self.spec.targets.first_token_s.or(self.spec.targets.latency_s)
    }

    /// With no sensor to go by, only a target lowers the clock, and not beyond where energy is often
    /// least.
    fn guess(&self, tuner: &Tuner, view: &View) -> Option<Setting> {
        if view.meter.has_moved() || !self.spec.targets.is_any_set() {
            return None;
        }
        let bound = tuner.terms.bound.filter(|it| it.slack_s.is_some() && tuner.terms.may_probe);
        let limit = bound.map_or(1.0, |bound| bound.limit.min(TUNING.blind_limit));
        Some(tuner.axes.top.with(Knob::Gpu, Some(tuner.axes.lowest_within(limit))))
    }

    /// `is_pressed` says that requests must be waiting where they can't be timed.
    pub fn bid(&self, is_pressed: bool, view: &View) -> Bid {
        let Some(tuner) = self.tuners.get(&view.traffic.class()) else {
            return Bid::of(Setting::STOCK, Motive::Latency);
        };
        let bid = match self.guess(tuner, view) {
            Some(setting) => Bid::of(setting, Motive::Latency),
            None => Bid::of_tuner(tuner, Motive::Latency, view),
        };
        // The stock governor speeds up by itself, and as the control it must be left alone.
        let is_stock = bid.wishes.pins() == Setting::STOCK;
        let is_control = is_stock && !tuner.terms.bound.is_some_and(|bound| bound.hurries_stock);
        let is_hurried = is_pressed || (self.is_urgent && !is_control);
        Bid {
            is_hurried,
            arm: (is_stock && !is_control).then_some(Arm::HurriedStock),
            tolerance: if is_hurried { Tolerance::NONE } else { bid.tolerance },
            ..bid
        }
    }

    /// Takes in all that has been timed, for a server that stops.
    pub fn finish(&mut self, view: &View, ledger: &mut Ledger) {
        self.tuners.iter_mut().for_each(|(class, tuner)| tuner.finish(ledger.books(*class), view));
    }

    /// What later runs of the server can start from.
    pub fn results(&self, view: &View, ledger: &Ledger) -> Vec<Notice> {
        let result = |(class, tuner): (&Class, &Tuner)| {
            let settled = tuner.settled(self.case(*class, view), ledger.get(*class)?, view)?;
            let result = SearchResult { settled, job: view.job.clone(), windows: Vec::new() };
            Some(Notice::Learnt(Box::new(result)))
        };
        self.tuners.iter().filter(|(class, _)| !class.is_shared).filter_map(result).collect()
    }
}
