//! Everything that can happen to the governor.

use super::{LeaseSpec, Options};
use crate::measure::{Disturbance, Sample};
use crate::outcome::{HistoryRecord, Loss, ResultCache, SearchResult, Warning};
use crate::types::{BoardLimits, Capabilities, GpuProcess, JobEvent, LeaseId, Process};

/// What the board may be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The jobs have given way to another program, and the limits have not.
    LimitsOnly,
    Full,
}

/// The jobs of other jetgov processes that use the GPU, and so share the energy.
#[derive(Clone, Copy, Debug, Default)]
pub struct Neighbours {
    pub count: usize,
    /// One of them has reported work.
    pub is_any_working: bool,
}

#[derive(Debug)]
pub enum Input<'a> {
    /// Opens a lease, or changes what it is for.
    Open(LeaseId, LeaseSpec),
    /// Opens a lease under the defaults, if need be.
    Job(LeaseId, JobEvent),
    /// What the lease's holder has measured of a job, for later runs of it.
    Remember(LeaseId, Box<SearchResult>),
    /// A job now runs under the lease.
    Process(LeaseId, Process),
    /// What the job had done before the service was restarted, with the gap since.
    Resume(LeaseId, Box<HistoryRecord>),
    Neighbours(Neighbours),
    /// Whether the lease's holder is stopped, as by Ctrl-Z.
    Stopped(LeaseId, bool),
    Close(LeaseId),
    /// A reading of the sensors, with whatever went wrong since the last one.
    Sample(&'a Sample, &'a [Disturbance]),
    /// All that have the GPU open, where the kernel lists them.
    GpuProcesses(Vec<GpuProcess>),
    Gained(Capabilities, Access),
    /// The board is not held, and its sensors are read all the same.
    Surveyed(Capabilities),
    /// The CPU or the memory clock can no longer be set.
    Narrowed(Capabilities),
    /// A warning about the board, which every lease is told.
    Warning(Warning),
    Lost(Loss),
    Defaults(Box<Options>),
    /// The limits that hold with no job too.
    StandingLimits(BoardLimits),
    /// The tightest limits of jobs that ran under the last service, and have yet to reconnect.
    AbsentLimits(BoardLimits),
    /// Whether to keep account of the whole board, with no job too.
    RecordBoard(bool),
    Cache(ResultCache),
}
