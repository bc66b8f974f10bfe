//! The flags that say what a choice of clock is to achieve.

use jetgov_core::governor::Options;
use jetgov_core::types::{BasePower, Goal, Objective, Percent};
use jetgov_daemon::flags;
use jetgov_daemon::words::parse;

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct GoalFlags {
    /// What to make least; edp is energy times time [default: energy]
    #[arg(long, value_name = "GOAL", value_parser = flags::objective())]
    objective: Option<Objective>,
    /// The most that a job may be slower than at the top clock, such as 10%
    #[arg(long, value_name = "PERCENT", value_parser = parse::<Percent>)]
    max_slowdown: Option<Percent>,
    /// Count this on top of the measured power, such as 4W for the carrier, fan, disk and supply
    #[arg(long, value_name = "POWER", value_parser = parse::<BasePower>)]
    base_power: Option<BasePower>,
}

impl GoalFlags {
    pub fn options(self) -> Options {
        let Self { objective, max_slowdown, base_power } = self;
        Options { objective, max_slowdown, base_power, ..Options::default() }
    }

    pub fn or(self, usual: Goal) -> Goal {
        usual.overridden(self.objective, self.max_slowdown).with_base(self.base_power)
    }
}
