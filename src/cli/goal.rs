//! The flags that say what a choice of clock is to achieve.

use crate::goal::{Goal, Objective};
use crate::percent::Percent;

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct GoalFlags {
    /// What to make least; edp is energy times time [default: energy]
    #[arg(long, value_name = "GOAL")]
    objective: Option<Objective>,
    /// The most that a job may be slower than at the top clock, such as 10%
    #[arg(long, value_name = "PERCENT")]
    max_slowdown: Option<Percent>,
}

impl GoalFlags {
    pub fn or(self, usual: Goal) -> Goal {
        usual.overridden(self.objective, self.max_slowdown)
    }
}
