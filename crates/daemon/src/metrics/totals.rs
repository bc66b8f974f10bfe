//! The counters of energy, which go on across restarts.

use jetgov_core::types::Joules;
use serde::{Deserialize, Serialize};

/// totals.json. A counter must never fall, so runs that took more than the stock governor would
/// have are counted apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// The energy used is unknown until a sensor has been read.
    pub used_j: Option<Joules>,
    pub saved_j: Joules,
    pub lost_j: Joules,
}

impl Totals {
    pub const USED: &str = "energy_joules_total";
    pub const SAVED: &str = "energy_saved_joules_total";
    pub const LOST: &str = "energy_lost_joules_total";

    pub fn add_saving(&mut self, saved_j: Joules) {
        self.saved_j.0 += saved_j.0.max(0.0);
        self.lost_j.0 += (-saved_j.0).max(0.0);
    }

    /// A service that was killed had published more on its last `page` than it had stored.
    pub fn at_least(self, page: &str) -> Self {
        let most = |name: &str, stored: Option<Joules>| {
            let value = |line: &str| line.strip_prefix(&format!("jetgov_{name} "))?.parse().ok();
            let published = page.lines().find_map(value).filter(|it: &f64| it.is_finite());
            if published.map(Joules) > stored { published.map(Joules) } else { stored }
        };
        Self {
            used_j: most(Self::USED, self.used_j),
            saved_j: most(Self::SAVED, Some(self.saved_j)).unwrap_or_default(),
            lost_j: most(Self::LOST, Some(self.lost_j)).unwrap_or_default(),
        }
    }
}
