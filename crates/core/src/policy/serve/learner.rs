//! What one phase costs at each setting, and which setting is measured next. The fit, the ledger and
//! the choice among settings are those of training.

use super::tuning::TUNING;
use super::window::ServingWindow;
use crate::account::{Balance, Idling, Ledger};
use crate::fit::{Arm, Observation, Observations, Prior};
use crate::search::{Axes, Candidate, Ranking, RankingInputs, TimeBound, View};
use crate::types::{Cost, Exponents, Hertz, Knob, Setting, Watts};

/// What a phase's next setting is chosen under.
pub struct ChoiceInputs<'a> {
    pub axes: &'a Axes,
    pub bound: TimeBound,
    pub idling: Idling,
    pub may_probe: bool,
    pub view: &'a View<'a>,
}

pub struct PhaseLearner {
    pub observations: Observations,
    pub ledger: Ledger,
    pub window: ServingWindow,
    /// The cheapest setting that keeps the bound.
    pub incumbent: Setting,
    /// The sensor gives nothing, or always the same, or no window has been undisturbed.
    pub is_blind: bool,
    pub worked_s: f64,
    /// The cost of work that was hurried, or whose prompts waited for each other. No window times
    /// the stock governor on such work, and that governor raises the clock under load.
    pub unsampled: Cost,
    windows: f64,
    control_windows: f64,
    was_probe: bool,
}

impl PhaseLearner {
    pub fn new(first: Setting) -> Self {
        let mut observations = Observations::default();
        observations.never_fades = true;
        Self {
            observations,
            ledger: Ledger::default(),
            window: ServingWindow::new(first, 0.0),
            incumbent: first,
            is_blind: false,
            worked_s: 0.0,
            unsampled: Cost::default(),
            windows: 0.0,
            control_windows: 0.0,
            was_probe: false,
        }
    }

    /// How much work a window is to hold, in seconds.
    pub fn window_s(&self) -> f64 {
        (TUNING.window_share * self.worked_s)
            .clamp(TUNING.shortest_window_s, TUNING.longest_window_s)
    }

    pub fn is_batched(&self) -> bool {
        self.observations.usual.bins().iter().any(|bin| bin.log_rows > 0.0)
    }

    pub fn has_measured_stock(&self) -> bool {
        self.control_windows > 0.0 && !self.is_blind
    }

    /// The time at `setting` over that at the top. Unmeasured work is taken only to compute.
    pub fn slowdown(&self, setting: Setting, axes: &Axes) -> f64 {
        match self.observations.fit().filter(|_| !self.is_blind) {
            Some(fit) => {
                let [own, top] = [setting, axes.top].map(Arm::Whole);
                libm::exp(fit.compare(own, top, &self.observations.usual).time.mean)
            }
            None if setting == Setting::STOCK => 1.0,
            None => axes.worst_time_ratio(setting),
        }
    }

    /// Takes in the window, which is then to be replaced.
    pub fn learn(&mut self, view: &View) {
        let ServingWindow { setting, work, opened_s, is_spoiled, .. } = &self.window;
        let passes = self.window.passes();
        if *is_spoiled || passes.is_empty() {
            self.is_blind |= *is_spoiled && self.observations.fit().is_none();
            return;
        }
        self.is_blind = work.rise_w.abs() < 1e-9;
        if self.is_blind || work.time_s <= 0.0 {
            return;
        }
        let at_s = (opened_s + view.now.as_secs_f64()) / 2.0;
        let [read_w, rise] = [work.read_j.max(1e-3), work.rise_w].map(|total| total / work.time_s);
        self.observations.count(&passes);
        self.observations.add(Observation::new(Arm::Whole(*setting), at_s, passes, read_w, rise));
        self.windows += 1.0;
        self.control_windows += f64::from(*setting == Setting::STOCK);
        // What compares nothing can wait.
        if *setting != self.incumbent || self.was_probe || self.windows % 8.0 == 1.0 {
            let hint_hz = Hertz::from_mhz(TUNING.hint_share * view.capabilities.cap.mhz());
            self.observations.refit(Prior::new(view.capabilities, hint_hz).of_requests());
        }
    }

    /// Chooses the incumbent anew, and opens the next window.
    pub fn begin_window(&mut self, terms: &ChoiceInputs) {
        self.was_probe = self.window.setting != self.incumbent;
        let probe = self.choose(terms).filter(|_| terms.may_probe && !self.was_probe);
        self.window =
            ServingWindow::new(probe.unwrap_or(self.incumbent), terms.view.now.as_secs_f64());
    }

    /// Gives the setting that is most worth measuring, if any is.
    fn choose(&mut self, terms: &ChoiceInputs) -> Option<Setting> {
        let ChoiceInputs { axes, bound, idling, view, .. } = *terms;
        let (observations, incumbent) = (&self.observations, self.incumbent);
        let Some(fit) = observations.fit().filter(|_| !self.is_blind) else {
            self.incumbent = if self.is_blind { guess(terms) } else { bound.reference };
            return None;
        };
        let busy_w = fit.forecast(Arm::Whole(incumbent), &observations.usual).cost.power().0;
        let may_use = |setting| {
            axes.admits(setting, view.capabilities)
                && !setting.gpu_hz.is_some_and(|clock| view.applied.is_over_budget(clock))
        };
        let exponents = Exponents { energy: 1.0, time: idling.time_weight(busy_w) - 1.0 };
        // A server is up for as long at any clock, so a base power favours none.
        let base_w = Watts(0.0);
        let inputs = RankingInputs {
            fit,
            observations,
            axes,
            exponents,
            base_w,
            bound: Some(bound),
            may_use: &may_use,
        };
        let ranking = Ranking::new(&inputs, incumbent);
        self.incumbent = ranking.incumbent.map_or(bound.reference, |it| it.setting);

        let is_control_due =
            self.control_windows + 1.0 < TUNING.control_factor * (self.windows + 1.0).sqrt();
        if axes.has_stock && is_control_due {
            return Some(Setting::STOCK);
        }
        if bound.reference == Setting::STOCK && !self.is_within(bound.limit, idling) {
            return None;
        }
        let passes = &observations.latest()?.passes;
        let noise = fit.trial_noise(passes.count(), passes.time_s());
        let knowledge_gradient = |challenger: &Candidate| {
            ranking.knowledge_gradient(challenger, noise, self.windows + 50.0)
        };
        let challengers =
            ranking.challengers.iter().filter(|it| it.time.plus(-1.0) <= libm::log(bound.limit));
        let best = challengers
            .map(|it| (it.setting, knowledge_gradient(it)))
            .max_by(|a, b| a.1.total_cmp(&b.1))?;
        (ranking.incumbent.is_some() && best.1 > 0.0).then_some(best.0)
    }

    /// Whether all work so far, probes included, has kept `limit` against the stock governor.
    fn is_within(&self, limit: f64, idling: Idling) -> bool {
        let mut balance = Balance::default();
        self.ledger.add_served_to(&mut balance, &self.observations, idling);
        balance.spent.time_s <= limit * balance.baseline.time_s
    }
}

/// With no sensor to go by, only a target lowers the clock, and not beyond where energy is often
/// least.
fn guess(terms: &ChoiceInputs) -> Setting {
    let ChoiceInputs { axes, bound, view, .. } = terms;
    if bound.reference == Setting::STOCK {
        return Setting::STOCK;
    }
    let least_mhz = view.capabilities.cap.mhz() * TUNING.blind_share.max(bound.limit.recip());
    let lowest = view.capabilities.clocks().into_iter().find(|clock| clock.mhz() >= least_mhz);
    axes.top.with(Knob::Gpu, lowest.or(axes.top.gpu_hz))
}
