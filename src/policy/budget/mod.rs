//! Keeps power under a budget, by lowering whatever clock the leases want.

mod filter;
mod limiter;
mod peak;
mod record;
mod slope;
#[cfg(test)]
mod tests;
mod tracker;

use std::collections::BTreeMap;
use std::time::Duration;

use self::limiter::Limiter;
pub use self::record::BudgetRecord;
use super::{Capabilities, Disturbance, LeaseId, Notice, Sample};
use crate::units::{Hertz, Setting, Watts};

/// After the clock is let go, the sensor needs this long to forget it.
const AFTERMATH: Duration = Duration::from_millis(1300);
/// A budget can't be met once the lowest clock has been over it for this long.
const HOPELESS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Budget {
    enforcing: Option<Enforcing>,
    accounts: BTreeMap<LeaseId, LeaseBudget>,
}

struct Enforcing {
    budget: Watts,
    limiter: Limiter,
    cap: Hertz,
    sampled_at: Duration,
    /// The clock that stands in for the wanted one, while that is too high.
    holding: Option<Hertz>,
    /// When a wish was last refused, and which.
    refused: Option<(Duration, Option<Hertz>)>,
    over_at_floor_since: Option<Duration>,
}

/// What a lease has been told, and will be at its end.
#[derive(Default)]
struct LeaseBudget {
    record: BudgetRecord,
    told_hopeless: bool,
    told_blind: bool,
}

impl Budget {
    pub fn is_in_force(&self) -> bool {
        self.enforcing.is_some()
    }

    /// `wanted`, lowered to what the budget allows.
    pub fn limit(&self, wanted: Setting) -> Setting {
        let holding = self.enforcing.as_ref().and_then(|enforcing| enforcing.instead_of(wanted));
        Setting { gpu_hz: holding.or(wanted.gpu_hz), ..wanted }
    }

    /// Whether the readings are not those of the clock that is wanted.
    pub fn disturbs(&self) -> bool {
        self.enforcing.as_ref().is_some_and(|enforcing| enforcing.refused.is_some())
    }

    pub fn record(&mut self, now: Duration, sample: &Sample, capabilities: Option<&Capabilities>) {
        let Some((enforcing, capabilities)) = self.enforcing.as_mut().zip(capabilities) else {
            return;
        };
        let Enforcing { budget, limiter, .. } = enforcing;
        let alarmed = sample.marks.contains(&Disturbance::Overcurrent);
        limiter.read(now, module_power(sample, capabilities), *budget);
        if alarmed {
            limiter.alarm(now);
        }
        let mean = limiter.window_mean();
        let is_over = mean.is_some_and(|mean| mean > *budget);
        let since = enforcing.over_at_floor_since.unwrap_or(now);
        enforcing.over_at_floor_since = (is_over && limiter.is_at_floor()).then_some(since);

        let passed_s = (now - std::mem::replace(&mut enforcing.sampled_at, now)).as_secs_f64();
        let time_if = |counts: bool| if counts { passed_s } else { 0.0 };
        for LeaseBudget { record, .. } in self.accounts.values_mut() {
            record.peak_w = if mean > record.peak_w { mean } else { record.peak_w };
            record.watched_s += time_if(mean.is_some());
            record.over_s += time_if(is_over);
            record.limited_s += time_if(enforcing.holding.is_some());
            record.lowest_hz = record.lowest_hz.into_iter().chain(enforcing.holding).min();
            record.overcurrent_alarms += u64::from(alarmed);
        }
    }

    /// Takes the budget in force, with the board that it applies to, and what `leases` want.
    pub fn steer(
        &mut self,
        now: Duration,
        in_force: Option<(Watts, &Capabilities)>,
        wanted: Setting,
        only_serves: bool,
        leases: impl Iterator<Item = LeaseId>,
    ) -> Vec<(LeaseId, Notice)> {
        let Some((budget, capabilities)) = in_force else {
            self.enforcing = None;
            return Vec::new();
        };
        let enforcing =
            self.enforcing.get_or_insert_with(|| Enforcing::new(now, budget, capabilities));
        (enforcing.budget, enforcing.limiter.only_serves) = (budget, only_serves);
        enforcing.apply(now, wanted);
        let mut notices = Vec::new();
        for id in leases {
            let news = self.accounts.entry(id).or_default().news(now, enforcing);
            notices.extend(news.into_iter().map(|notice| (id, notice)));
        }
        notices
    }

    /// How the budget held for a lease, if one was ever in force.
    pub fn close(&mut self, id: LeaseId) -> Option<Notice> {
        self.accounts.remove(&id).map(|account| Notice::Budget(account.record))
    }
}

impl Enforcing {
    fn new(now: Duration, budget: Watts, capabilities: &Capabilities) -> Self {
        Self {
            budget,
            limiter: Limiter::new(now, capabilities),
            cap: capabilities.cap,
            sampled_at: now,
            holding: None,
            refused: None,
            over_at_floor_since: None,
        }
    }

    /// Under load the stock governor goes to the cap, so it is left alone only if that fits.
    fn instead_of(&self, wanted: Setting) -> Option<Hertz> {
        Some(self.limiter.ceiling()).filter(|ceiling| *ceiling < wanted.gpu_hz.unwrap_or(self.cap))
    }

    fn apply(&mut self, now: Duration, wanted: Setting) {
        self.holding = self.instead_of(wanted);
        self.limiter.run_at(now, self.holding.or(wanted.gpu_hz).unwrap_or(self.cap));
        self.refused = match self.holding {
            Some(_) => Some((now, wanted.gpu_hz)),
            None => {
                self.refused.filter(|(at, wish)| *wish == wanted.gpu_hz && now < *at + AFTERMATH)
            }
        };
    }
}

impl LeaseBudget {
    fn news(&mut self, now: Duration, enforcing: &Enforcing) -> Vec<Notice> {
        let (budget, mut notices) = (enforcing.budget, Vec::new());
        if std::mem::replace(&mut self.record.budget_w, budget) != budget {
            self.told_hopeless = false;
            notices.push(Notice::Note(format!("keeping power under {budget}")));
        }
        if enforcing.limiter.is_blind() && !std::mem::replace(&mut self.told_blind, true) {
            notices.push(Notice::Warning(format!(
                "power can't be read, so for the budget of {budget} the GPU stays at its \
                 lowest clock until it can; `jetgov status` tells why"
            )));
        }
        if enforcing.over_at_floor_since.is_some_and(|since| now >= since + HOPELESS)
            && let Some(mean) = enforcing.limiter.window_mean()
            && !std::mem::replace(&mut self.told_hopeless, true)
        {
            notices.push(Notice::Warning(format!(
                "the budget of {budget} can't be met: power is {mean} with the GPU at its \
                 lowest clock, where it stays; raise the budget, or choose a lower power mode"
            )));
        }
        notices
    }
}

/// None unless every one of the module's rails was read. A running module never draws nothing.
fn module_power(sample: &Sample, capabilities: &Capabilities) -> Option<Watts> {
    let rail =
        |label| *sample.rail_w.get(capabilities.rails.iter().position(|rail| rail == label)?)?;
    capabilities
        .platform
        .rails
        .iter()
        .map(rail)
        .sum::<Option<Watts>>()
        .filter(|power| power.0 > 0.0)
}
