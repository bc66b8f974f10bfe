//! Chooses what the next slice of the job runs at.

use super::account::Account;
use super::deadline::Allowance;
use super::findings;
use super::moment::Moment;
use super::refusal::Refusal;
use super::tuning::TUNING;
use crate::account::Baseline;
use crate::fit::{Arm, Belief, History, Prior};
use crate::measure::Disturbance;
use crate::search::{Axes, Basis, Outlook, Prober, Prospect, Slice, SteadySpec, TimeBound, View};
use crate::types::{Goal, Hertz, Knob, Setting};

#[derive(Clone, Copy, Debug)]
pub enum Next {
    Probe(Setting),
    Run { setting: Setting, length_s: f64 },
}

pub struct Search {
    pub axes: Axes,
    goal: Goal,
    /// Under a deadline, where it takes the place of the goal's bound.
    allowance: Option<Allowance>,
    /// Where energy was first expected to be least.
    pub hint_hz: Hertz,
    /// The best setting so far.
    pub home: Setting,
    pub refusal: Option<Refusal>,
    /// At some time only ties were left to probe, or there was no time left for a probe.
    pub is_settled: bool,
    outlook: Option<Outlook>,
    /// What more probes could take off the doubt of the run's saving.
    claim_std_dev: f64,
    /// The slices so far, and the probes among them.
    pub trained_s: f64,
    probed_s: f64,
    /// What the job began at, until that has been measured again.
    cold: Option<Setting>,
    /// By `trained_s`.
    audited_at_s: f64,
    /// The last slice.
    was_refused: bool,
    /// The slice that is running is a probe.
    is_probe: bool,
    /// The slice before it was one.
    was_probe: bool,
}

impl Search {
    /// It starts at `first`, unless a bound needs the top clock's time.
    pub fn new(axes: Axes, spec: &SteadySpec, first: Setting, hint_hz: Hertz) -> Self {
        let needs_top = spec.is_bounded() || (first == Setting::STOCK && !axes.has_stock);
        let home = if needs_top { axes.top } else { first };
        Self {
            home,
            cold: Some(home),
            axes,
            goal: spec.goal,
            allowance: spec.deadline.map(|_| Allowance::NONE),
            hint_hz,
            refusal: None,
            is_settled: false,
            outlook: None,
            claim_std_dev: 0.0,
            trained_s: 0.0,
            probed_s: 0.0,
            audited_at_s: 0.0,
            was_refused: false,
            is_probe: false,
            was_probe: false,
        }
    }

    pub fn is_probing(&self) -> bool {
        self.is_probe
    }

    /// Takes in the slice that has just ended.
    pub fn learn(&mut self, slice: &Slice, prober: &mut Prober, view: &View) {
        self.trained_s += slice.read.time_s;
        let clock = self.axes.clock(slice.arm.setting(), Knob::Gpu);
        let barred = self.barred_hz();
        // A budget also dips for a moment, to make up for a burst or to test the alarms.
        let is_lasting = |cause: &Disturbance| {
            *cause != Disturbance::Budget || view.applied.is_over_budget(clock)
        };
        let mut cause = slice.refusal().filter(is_lasting);
        // Such a dip can fall on a slice's end, so a clock that has run well is given another slice.
        let was_refused = std::mem::replace(&mut self.was_refused, cause.is_some());
        if !was_refused && prober.history.measured_at_s(slice.arm).is_some() {
            cause.take_if(|cause| *cause == Disturbance::Budget);
        }
        if cause.is_some() || !slice.is_spoiled() {
            self.refusal = Refusal::after(self.refusal, view.now, clock, cause);
        }
        let stale_s = (self.trained_s * TUNING.stale_share).min(TUNING.longest_stale_s);
        let is_due = self.is_probe || self.was_probe || prober.history.unfitted_s() >= stale_s;
        if is_due || barred != self.barred_hz() {
            self.refit(prober, view);
        }
    }

    pub fn refit(&mut self, prober: &mut Prober, view: &View) {
        prober.history.refit(Prior::new(view.capabilities, self.hint_hz));
        self.choose_home(&prober.history);
        let balance = prober.balance(Baseline::Stock);
        let baseline_j = balance.baseline.energy_j.0.max(1e-9);
        self.claim_std_dev =
            balance.fitted.energy_j.0 * balance.spent.energy_j.0 / baseline_j.powi(2);
    }

    pub fn allow(&mut self, allowance: Allowance, history: &History) {
        self.allowance = Some(allowance);
        self.choose_home(history);
    }

    fn time_limit(&self) -> Option<f64> {
        self.allowance.map(|allowance| allowance.limit).or(self.goal.time_limit())
    }

    fn choose_home(&mut self, history: &History) {
        let may_use = |setting| self.may_use(setting);
        let outlook = history.guided_fit().map(|fit| {
            let bound = self.time_limit().map(|limit| TimeBound {
                reference: self.axes.top,
                limit,
                std_devs: TUNING.home_time_std_devs,
                spares_stock: false,
            });
            let exponents = self.goal.objective.exponents();
            let (axes, base_w) = (&self.axes, self.goal.base_power_w.unwrap_or_default());
            let basis = Basis { fit, history, axes, exponents, base_w, bound, may_use: &may_use };
            Outlook::new(&basis, self.home)
        });
        self.home = match outlook.as_ref().and_then(|outlook| outlook.home) {
            Some(home) => home.setting,
            // The board then runs as fast as it will.
            None if self.time_limit().is_some() => self.axes.top,
            None => match self.barred_hz().and_then(|barred| self.axes.below(barred)) {
                Some(below) if !self.may_use(self.home) => self.home.with(Knob::Gpu, Some(below)),
                _ => self.home,
            },
        };
        self.outlook = outlook;
    }

    pub fn check_memory(&mut self, prober: &mut Prober, view: &View) {
        if findings::is_memory_wrong(self.home, &prober.history) {
            prober.history.memory.clear();
            self.refit(prober, view);
        }
    }

    fn barred_hz(&self) -> Option<Hertz> {
        self.refusal.map(|refusal| refusal.clock)
    }

    fn may_use(&self, setting: Setting) -> bool {
        self.barred_hz().is_none_or(|barred| self.axes.clock(setting, Knob::Gpu) < barred)
    }

    /// `last` is the slice that has just ended.
    pub fn next(&mut self, last: &Slice, prober: &Prober, view: &View) -> Next {
        let balance = || prober.balance(Baseline::Top(Arm::Whole(self.axes.top)));
        let account = self.goal.time_limit().map(|limit| Account::new(balance(), limit));
        let account = self.allowance.map(Account::of_rest).or(account);
        let visit_s = prober.visit_s(view);
        let moment = Moment {
            now: view.now,
            trained_s: self.trained_s,
            visit_s,
            last: last.arm.setting(),
            account: account.as_ref(),
            prober,
        };
        let is_pressed = self.allowance.is_some_and(|allowance| allowance.slack_s < visit_s);
        let probe = if last.is_spoiled() || is_pressed { None } else { self.probe(&moment) };
        (self.is_probe, self.was_probe) = (probe.is_some(), self.is_probe);
        if let Some(setting) = probe {
            self.probed_s += visit_s;
            return Next::Probe(setting);
        }
        let (least_s, most_s) = (TUNING.shortest_slice_s, TUNING.longest_slice_s);
        let length_s = (self.trained_s * TUNING.slice_share).clamp(least_s, most_s);
        if let Some(Allowance { left_s, .. }) = self.allowance {
            let length_s = length_s.min((TUNING.slice_share_of_rest * left_s).max(least_s));
            return Next::Run { setting: self.home, length_s };
        }
        let setting = match (&account, &self.outlook) {
            (Some(account), Some(outlook)) => {
                account.spend(outlook, length_s + visit_s / 2.0, &self.axes)
            }
            _ => self.home,
        };
        Next::Run { setting, length_s }
    }

    /// What is told as the choice. Where the stock governor is only the faster of two settings that
    /// take turns, that is the top clock.
    pub fn chosen(&self) -> Setting {
        if self.home == Setting::STOCK && self.has_partner() { self.axes.top } else { self.home }
    }

    /// Whether a bound's slack goes to a clock that is cheaper than home.
    fn has_partner(&self) -> bool {
        let partners = |outlook: &Outlook| {
            outlook.rivals.iter().any(|it| outlook.saving_beside_home(it) > 0.0)
        };
        self.goal.max_slowdown.is_some() && self.outlook.as_ref().is_some_and(partners)
    }

    /// For a slice that is no part of the search.
    pub fn step_aside(&mut self) {
        self.is_probe = false;
    }

    fn probe(&mut self, moment: &Moment) -> Option<Setting> {
        if let Some(refusal) = self.refusal.filter(|refusal| refusal.is_due(moment.now)) {
            return Some(self.home.with(Knob::Gpu, Some(refusal.clock)));
        }
        let outlook = self.outlook.as_ref().filter(|outlook| outlook.home.is_some())?;
        if outlook.rival(Setting::STOCK).is_some_and(|stock| stock.measured_at_s.is_none()) {
            return Some(Setting::STOCK);
        }
        if self.trained_s >= TUNING.cold_start_s
            && let Some(cold) = self.cold.take()
            && cold != moment.last
            && self.may_use(cold)
        {
            return Some(cold);
        }
        let opening_visits = if self.axes.knobs() > 1 {
            TUNING.opening_visits_with_knobs
        } else {
            TUNING.opening_visits
        };
        let opening_s = opening_visits * moment.visit_s;
        let has_time = self.probed_s < opening_s + TUNING.probing_share * self.trained_s;
        let worthy = if has_time { moment.worthy(outlook) } else { Vec::new() };
        let is_tie = |(_, rival): &(f64, &Prospect)| {
            rival.measured_at_s.is_some() && rival.cost.plus(-Belief::MARGIN) > -TUNING.tie
        };
        self.is_settled |= worthy.iter().all(is_tie) || self.trained_s > 2.0 * opening_s;
        let allowed = worthy.into_iter().filter(|(_, rival)| moment.allows(rival, &self.axes));
        let best = allowed.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, rival)| rival);
        // Neighbours in time are what compares, so a revisit lies beside a slice at home.
        if self.is_probe && moment.last != self.home {
            return best.filter(|rival| rival.measured_at_s.is_none()).map(|rival| rival.setting);
        }
        let best = best.filter(|rival| moment.is_timely(rival, self.home));
        if let Some(rival) =
            best.or_else(|| moment.control(outlook, &self.axes, self.claim_std_dev))
        {
            return Some(rival.setting);
        }
        let audit = moment.audit(outlook, &self.axes, self.audited_at_s)?;
        self.audited_at_s = self.trained_s;
        Some(audit.setting)
    }
}
