//! The ways of running a job that can be set against each other.

use super::{PhaseName, Setting};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arm {
    Whole(Setting),
    /// The setting is for this phase alone.
    Phase(PhaseName, Setting),
    /// A schedule, with the single setting that is most like it.
    Schedule(Setting),
    /// The stock governor, with the top clock for requests that run late. That is no baseline.
    HurriedStock,
}

impl Arm {
    pub const STOCK: Self = Self::Whole(Setting::STOCK);

    pub fn setting(self) -> Setting {
        match self {
            Self::Whole(setting) | Self::Phase(_, setting) | Self::Schedule(setting) => setting,
            Self::HurriedStock => Setting::STOCK,
        }
    }
}
