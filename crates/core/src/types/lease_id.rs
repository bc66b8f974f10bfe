//! The number by which the governor knows a job.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LeaseId(pub u64);

impl LeaseId {
    /// Hears of the limits that are kept with no job.
    pub const BOARD: Self = Self(u64::MAX);
}
