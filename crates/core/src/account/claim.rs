//! What a whole run saved and cost, as far as its data can say.

use std::collections::BTreeSet;

use super::tuning::TUNING;
use super::{Balance, Ledger};
use crate::fit::Normal;
use crate::measure::Estimate;
use crate::outcome::{AgainstStock, NoClaim};

impl Balance {
    /// By how many percent the run took longer than its baseline.
    pub fn slowdown_pct(&self) -> Estimate {
        let mean = libm::log(self.spent.time_s / self.baseline.time_s);
        Normal { mean, std_dev: self.std_dev().time_s / self.baseline.time_s }.percent()
    }

    fn excess_energy_pct(&self) -> Estimate {
        let mean = libm::log(self.spent.energy_j / self.baseline.energy_j);
        Normal { mean, std_dev: self.std_dev().energy_j / self.baseline.energy_j }.percent()
    }

    /// `is_measured` says whether the stock governor was, in this run.
    pub fn against_stock(
        self,
        ledgers: &[&Ledger],
        is_measured: bool,
    ) -> Result<AgainstStock, NoClaim> {
        let disturbed_s: f64 = ledgers.iter().map(|ledger| ledger.disturbed_s).sum();
        let disturbances: BTreeSet<_> =
            ledgers.iter().flat_map(|it| &it.disturbances).copied().collect();
        let is_disturbed = disturbed_s > TUNING.most_disturbed_share * self.spent.time_s;
        if is_disturbed || (!is_measured && !disturbances.is_empty()) {
            return Err(NoClaim::Disturbed(disturbances));
        }
        if !is_measured {
            return Err(NoClaim::Unmeasured);
        }
        let (energy, time) = (self.excess_energy_pct(), self.slowdown_pct());
        let margin = |of: Estimate| {
            let useful = of.margin.filter(|margin| *margin <= TUNING.widest_margin_pct);
            useful
                .map(|margin| libm::hypot(margin, TUNING.least_margin_pct))
                .ok_or(NoClaim::TooUnsure)
        };
        Ok(AgainstStock {
            saved_j: self.baseline.energy_j - self.spent.energy_j,
            saving_pct: 0.0 - energy.mean,
            saving_margin_pct: margin(energy)?,
            slowdown_pct: time.mean,
            slowdown_margin_pct: margin(time)?,
        })
    }
}
