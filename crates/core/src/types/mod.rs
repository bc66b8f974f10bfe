//! The plain values that every layer speaks in: units, settings, goals and what a job reports.

mod arm;
mod capabilities;
mod class;
mod goal;
mod job;
mod lease_id;
mod limit;
mod parse;
mod percent;
mod sensor_lag;
mod setting;
mod targets;
mod units;
mod wishes;
mod workload;

pub(crate) use self::arm::Arm;
pub use self::capabilities::{
    Adjustment, AdjustmentCause, CapReason, Capabilities, FloorReason, Platform, Quirk, thinned,
};
pub use self::class::{Class, ModelName, WorkKind};
pub(crate) use self::goal::Exponents;
pub use self::goal::{BasePower, Goal, Objective};
pub(crate) use self::job::EVALUATION;
pub use self::job::{
    Completion, Frames, GpuProcess, Job, JobEvent, JobLength, PhaseName, Process, Rate,
    ServerEvent, Shape,
};
pub use self::lease_id::LeaseId;
pub use self::limit::{BoardLimits, Ceiling, Limit, LimitKind};
pub use self::parse::{BadValue, Expected};
pub use self::percent::Percent;
pub use self::sensor_lag::SensorLag;
pub use self::setting::{Demand, Knob, Limits, RangeEnd, Setting};
pub use self::targets::{FrameRate, Latency, Metric, Percentile, Targets, TokenRate};
pub use self::units::{Celsius, Cost, Gain, Hertz, Joules, Watts};
pub(crate) use self::wishes::{Tolerance, Wish, Wishes};
pub use self::workload::{
    Architecture, Feature, Features, Labels, Precision, Value, parse_count, short_count,
};
