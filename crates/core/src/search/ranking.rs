//! Ranks settings by what the fit expects of them. The incumbent is the best so far, and all others
//! are its challengers. The knowledge gradient says what a probe of a challenger is worth.

use distrs::Normal as Gaussian;

use super::tuning::TUNING;
use super::{Axes, Bound};
use crate::fit::{Fit, Forecast, Normal, Observations};
use crate::types::{Arm, Exponents, Setting, Watts};

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub setting: Setting,
    /// When the setting was last measured in this run.
    pub measured_at_s: Option<f64>,
    /// The logarithm of the setting's cost over the incumbent's. `time` is that of its time over
    /// the bound's reference.
    pub cost: Normal,
    pub time: Normal,
}

pub struct Ranking {
    /// The cheapest of the known settings that keep the bound, if any does.
    pub incumbent: Option<Candidate>,
    /// All other settings within reach, and the stock governor.
    pub challengers: Vec<Candidate>,
    /// The incumbent, or the best challenger of the stock governor if that is the incumbent.
    pub centre: Setting,
    /// The logarithm of the bound's limit.
    limit: f64,
}

/// What a [`Ranking`] is made from.
pub struct RankingInputs<'a> {
    pub fit: &'a Fit,
    pub observations: &'a Observations,
    pub axes: &'a Axes,
    /// The powers of energy and of time whose product is to be least.
    pub exponents: Exponents,
    pub base_w: Watts,
    pub bound: Option<Bound>,
    pub may_use: &'a dyn Fn(Setting) -> bool,
}

impl RankingInputs<'_> {
    fn forecast(&self, setting: Setting) -> Forecast {
        let is_hurried = setting == Setting::STOCK
            && self.bound.is_some_and(|bound| bound.hurries_stock)
            && self.fit.knows(Arm::HurriedStock);
        let arm = if is_hurried { Arm::HurriedStock } else { Arm::Whole(setting) };
        self.fit.forecast(arm, &self.observations.usual).with_base(self.base_w)
    }

    fn candidates(&self, settings: &[Setting], base: Setting) -> Vec<Candidate> {
        let base = self.forecast(base);
        let reference = self.bound.map(|bound| (bound.reference, self.forecast(bound.reference)));
        let candidate = |&setting: &Setting| {
            let own = self.forecast(setting);
            let contrast = self.fit.contrast(&own, &base);
            let mut time = Normal::default();
            if let Some((_, reference)) = reference.as_ref().filter(|(it, _)| setting != *it) {
                time = self.fit.contrast(&own, reference).time;
            }
            // Such a limit was worked out from the incumbent's time, so the reference's error cancels.
            if self.bound.is_some_and(|bound| bound.slack_s.is_some()) {
                time.std_dev = time.std_dev.min(contrast.time.std_dev);
            }
            Candidate {
                setting,
                measured_at_s: self.observations.measured_at_s(Arm::Whole(setting)),
                cost: contrast
                    .cost(self.exponents.energy, self.exponents.time + TUNING.price_of_time),
                time,
            }
        };
        settings.iter().map(candidate).collect()
    }

    fn keeps_bound(&self, candidate: &Candidate) -> bool {
        self.bound.is_none_or(|Bound { limit, accepts_stock, .. }| {
            let is_likely = candidate.time.plus(TUNING.incumbent_time_std_devs) <= libm::log(limit);
            let is_sure = self.axes.worst_time_ratio(candidate.setting) <= limit
                || (accepts_stock && candidate.setting == Setting::STOCK);
            is_sure || (is_likely && candidate.measured_at_s.is_some())
        })
    }

    /// A clock must beat the last incumbent by a little, and the stock governor by more.
    /// Gives the best setting that pins a clock, and the best of all.
    fn best(&self, known: &[Setting], last: Setting) -> (Option<Setting>, Option<Setting>) {
        let mut candidates = self.candidates(known, last);
        candidates.retain(|it| (self.may_use)(it.setting) && self.keeps_bound(it));
        let claim = |candidate: &&Candidate| match candidate.setting == last {
            true => -TUNING.least_lead,
            false => candidate.cost.plus(TUNING.lead_std_devs),
        };
        let pinned = candidates.iter().filter(|candidate| candidate.setting != Setting::STOCK);
        let best = pinned.min_by(|a, b| claim(a).total_cmp(&claim(b))).map(|it| it.setting);
        if candidates.iter().all(|candidate| candidate.setting != Setting::STOCK) {
            return (best, best);
        }
        let std_devs = if last == Setting::STOCK {
            TUNING.std_devs_to_leave_stock
        } else {
            TUNING.std_devs_to_stay
        };
        let beats_stock = |best: &Setting| {
            self.candidates(&[*best], Setting::STOCK)[0].cost.plus(std_devs) < -TUNING.lead_on_stock
        };
        (best, Some(best.filter(beats_stock).unwrap_or(Setting::STOCK)))
    }
}

impl Ranking {
    pub fn new(inputs: &RankingInputs, last_incumbent: Setting) -> Self {
        let known = Vec::from_iter(inputs.fit.arms().map(Arm::setting));
        let (best_pin, incumbent) = inputs.best(&known, last_incumbent);
        let base = incumbent.unwrap_or(last_incumbent);
        let centre = best_pin.unwrap_or(base);
        let seen = [&known[..], &[Setting::gpu(inputs.observations.stock_hz())]].concat();
        let mut settings = inputs.axes.around(centre, &seen);
        for setting in known.into_iter().chain([Setting::STOCK]) {
            if !settings.contains(&setting) {
                settings.push(setting);
            }
        }
        settings.retain(|setting| (inputs.may_use)(*setting));
        let mut challengers = inputs.candidates(&settings, base);
        let own = challengers.iter().position(|challenger| Some(challenger.setting) == incumbent);
        Self {
            incumbent: own.map(|index| challengers.remove(index)),
            challengers,
            centre,
            limit: inputs.bound.map_or(f64::INFINITY, |bound| libm::log(bound.limit)),
        }
    }

    pub fn challenger(&self, setting: Setting) -> Option<&Candidate> {
        self.challengers.iter().find(|challenger| challenger.setting == setting)
    }

    /// The share of the job that could run at `challenger`, and the rest at the incumbent, within
    /// the bound.
    pub fn share(&self, challenger: &Candidate, time_std_devs: f64) -> f64 {
        let time = challenger.time.plus(time_std_devs);
        let incumbent = self.incumbent.map_or(0.0, |incumbent| incumbent.time.mean).min(self.limit);
        if time <= self.limit { 1.0 } else { (self.limit - incumbent) / (time - incumbent) }
    }

    /// What running at a measured `challenger` saves, for as long as the bound allows.
    pub fn saving_beside_incumbent(&self, challenger: &Candidate) -> f64 {
        let lead = -(challenger.cost.plus(TUNING.lead_std_devs) + TUNING.lead_on_stock);
        if challenger.measured_at_s.is_some() { lead * self.share(challenger, 0.0) } else { 0.0 }
    }

    /// What one probe of `challenger` is expected to save, less what it costs, as a multiple of a
    /// visit's cost: the knowledge gradient. `noise` is that of a visit, and `visits` are to come.
    pub fn knowledge_gradient(&self, challenger: &Candidate, noise: f64, visits: f64) -> f64 {
        let is_from_stock =
            self.incumbent.is_some_and(|incumbent| incumbent.setting == Setting::STOCK);
        let lead = if is_from_stock { TUNING.lead_on_stock } else { TUNING.least_lead };
        let variance = (TUNING.humility * challenger.cost.std_dev).powi(2);
        // One probe may be too little to change the choice, where several would.
        let gain_each = |probes: f64| {
            let swing = variance / (variance + noise * noise / probes).sqrt();
            let z = -(challenger.cost.mean + lead + TUNING.indifference) / swing.max(1e-9);
            swing * (z * Gaussian::cdf(z, 0.0, 1.0) + Gaussian::pdf(z, 0.0, 1.0)) / probes
        };
        let gain = gain_each(1.0).max(gain_each(TUNING.probes_in_view));
        let price = challenger.cost.mean.max(0.0) + TUNING.least_price;
        gain * self.share(challenger, -1.0) * visits - price
    }
}
