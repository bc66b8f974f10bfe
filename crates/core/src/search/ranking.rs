//! What the fit expects of each setting, which is the best so far, and what a probe is worth.

use distrs::Normal as Gaussian;

use super::Axes;
use super::tuning::TUNING;
use crate::fit::{Arm, Belief, Fit, Forecast, History};
use crate::types::{Exponents, Setting, Watts};

#[derive(Clone, Copy, Debug)]
pub struct Prospect {
    pub setting: Setting,
    /// When it was last measured in this run.
    pub measured_at_s: Option<f64>,
    /// Logarithms: its cost over that of home, and its time over the bound's reference.
    pub cost: Belief,
    pub time: Belief,
}

pub struct Outlook {
    /// The cheapest of the known settings that keep the bound. None if none is allowed.
    pub home: Option<Prospect>,
    /// All other settings within reach, and the stock governor.
    pub rivals: Vec<Prospect>,
    /// Home, or the best rival of the stock governor if that is home.
    pub centre: Setting,
    /// The logarithm of the bound's limit.
    limit: f64,
}

/// What an [`Outlook`] is made from.
pub struct Basis<'a> {
    pub fit: &'a Fit,
    pub history: &'a History,
    pub axes: &'a Axes,
    /// The powers of energy and of time whose product is to be least.
    pub exponents: Exponents,
    pub base_w: Watts,
    pub bound: Option<TimeBound>,
    pub may_use: &'a dyn Fn(Setting) -> bool,
}

#[derive(Clone, Copy, Debug)]
pub struct TimeBound {
    /// The top setting, or the stock governor.
    pub reference: Setting,
    /// The most that time may be, as a multiple of the reference's.
    pub limit: f64,
    /// Of doubt, which home must have to spare.
    pub std_devs: f64,
    /// The stock governor may be home whatever its time.
    pub spares_stock: bool,
}

impl Basis<'_> {
    fn forecast(&self, setting: Setting) -> Forecast {
        self.fit.forecast(Arm::Whole(setting), &self.history.usual).with_base(self.base_w)
    }

    fn prospects(&self, settings: &[Setting], base: Setting) -> Vec<Prospect> {
        let base = self.forecast(base);
        let reference = self.bound.map(|bound| (bound.reference, self.forecast(bound.reference)));
        let prospect = |&setting: &Setting| {
            let own = self.forecast(setting);
            let contrast = self.fit.contrast(&own, &base);
            let mut time = Belief::default();
            if let Some((_, reference)) = reference.as_ref().filter(|(it, _)| setting != *it) {
                time = self.fit.contrast(&own, reference).time;
            }
            Prospect {
                setting,
                measured_at_s: self.history.measured_at_s(Arm::Whole(setting)),
                cost: contrast
                    .cost(self.exponents.energy, self.exponents.time + TUNING.price_of_time),
                time,
            }
        };
        settings.iter().map(prospect).collect()
    }

    fn keeps_bound(&self, prospect: &Prospect) -> bool {
        self.bound.is_none_or(|TimeBound { limit, std_devs, spares_stock, .. }| {
            let is_likely = prospect.time.plus(std_devs) <= libm::log(limit)
                || (spares_stock && prospect.setting == Setting::STOCK);
            let is_sure = self.axes.worst_time_ratio(prospect.setting) <= limit;
            is_sure || (is_likely && prospect.measured_at_s.is_some())
        })
    }

    /// A clock must beat the last home by a little, and the stock governor by more.
    /// Gives the best setting that pins a clock, and the best of all.
    fn best(&self, known: &[Setting], last: Setting) -> (Option<Setting>, Option<Setting>) {
        let mut prospects = self.prospects(known, last);
        prospects.retain(|it| (self.may_use)(it.setting) && self.keeps_bound(it));
        let claim = |prospect: &&Prospect| match prospect.setting == last {
            true => -TUNING.least_lead,
            false => prospect.cost.plus(TUNING.lead_std_devs),
        };
        let pinned = prospects.iter().filter(|prospect| prospect.setting != Setting::STOCK);
        let best = pinned.min_by(|a, b| claim(a).total_cmp(&claim(b))).map(|it| it.setting);
        if prospects.iter().all(|prospect| prospect.setting != Setting::STOCK) {
            return (best, best);
        }
        let std_devs = if last == Setting::STOCK {
            TUNING.std_devs_to_leave_stock
        } else {
            TUNING.std_devs_to_stay
        };
        let beats_stock = |best: &Setting| {
            self.prospects(&[*best], Setting::STOCK)[0].cost.plus(std_devs) < -TUNING.lead_on_stock
        };
        (best, Some(best.filter(beats_stock).unwrap_or(Setting::STOCK)))
    }
}

impl Outlook {
    pub fn new(basis: &Basis, last_home: Setting) -> Self {
        let known = Vec::from_iter(basis.fit.arms().map(Arm::setting));
        let (best_pin, home) = basis.best(&known, last_home);
        let base = home.unwrap_or(last_home);
        let centre = best_pin.unwrap_or(base);
        let mut settings = basis.axes.around(centre, &known);
        let stock = basis.axes.has_stock.then_some(Setting::STOCK);
        for setting in known.into_iter().chain(stock) {
            if !settings.contains(&setting) {
                settings.push(setting);
            }
        }
        settings.retain(|setting| (basis.may_use)(*setting));
        let mut rivals = basis.prospects(&settings, base);
        let own = rivals.iter().position(|rival| Some(rival.setting) == home);
        Self {
            home: own.map(|index| rivals.remove(index)),
            rivals,
            centre,
            limit: basis.bound.map_or(f64::INFINITY, |bound| libm::log(bound.limit)),
        }
    }

    pub fn rival(&self, setting: Setting) -> Option<&Prospect> {
        self.rivals.iter().find(|rival| rival.setting == setting)
    }

    /// The share of the job that could run at `rival`, and the rest at home, within the bound.
    pub fn share(&self, rival: &Prospect, time_std_devs: f64) -> f64 {
        let time = rival.time.plus(time_std_devs);
        let home = self.home.map_or(0.0, |home| home.time.mean).min(self.limit);
        if time <= self.limit { 1.0 } else { (self.limit - home) / (time - home) }
    }

    /// What running at a measured `rival` saves, for as long as the bound allows.
    pub fn saving_beside_home(&self, rival: &Prospect) -> f64 {
        let lead = -(rival.cost.plus(TUNING.lead_std_devs) + TUNING.lead_on_stock);
        if rival.measured_at_s.is_some() { lead * self.share(rival, 0.0) } else { 0.0 }
    }

    /// What one probe of `rival` is expected to save, less what it costs, as a multiple of a
    /// visit's cost: the knowledge gradient. `noise` is that of a visit, and `visits` are to come.
    pub fn worth(&self, rival: &Prospect, noise: f64, visits: f64) -> f64 {
        let is_from_stock = self.home.is_some_and(|home| home.setting == Setting::STOCK);
        let lead = if is_from_stock { TUNING.lead_on_stock } else { TUNING.least_lead };
        let variance = (TUNING.humility * rival.cost.std_dev).powi(2);
        // One probe may be too little to change the choice, where several would.
        let gain_each = |probes: f64| {
            let swing = variance / (variance + noise * noise / probes).sqrt();
            let z = -(rival.cost.mean + lead + TUNING.indifference) / swing.max(1e-9);
            swing * (z * Gaussian::cdf(z, 0.0, 1.0) + Gaussian::pdf(z, 0.0, 1.0)) / probes
        };
        let gain = gain_each(1.0).max(gain_each(TUNING.probes_in_view));
        let price = rival.cost.mean.max(0.0) + TUNING.least_price;
        gain * self.share(rival, -1.0) * visits - price
    }
}
