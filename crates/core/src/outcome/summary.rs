//! What a whole run came to.

use serde::{Deserialize, Serialize};

use super::{AgainstStock, Bargain, Choice, NoClaim};
use crate::measure::Estimate;
use crate::types::{Goal, Percent};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statement {
    /// Where a search stood at the end.
    pub choice: Option<Choice>,
    pub against_stock: Result<AgainstStock, NoClaim>,
    pub max_slowdown: Option<Percent>,
    /// Of all training against the top clock, where a bound had that measured.
    pub slowdown_pct: Option<Estimate>,
    pub bargain: Option<Bargain>,
}

impl Statement {
    pub fn new(against_stock: Result<AgainstStock, NoClaim>, goal: Goal) -> Self {
        let (choice, slowdown_pct, bargain) = (None, None, None);
        Self { choice, against_stock, max_slowdown: goal.max_slowdown, slowdown_pct, bargain }
    }
}
