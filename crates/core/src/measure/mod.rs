//! Turns sensor samples and a job's reports into what some stretch of work cost.

mod alarms;
mod applied;
mod bursts;
mod crowding;
mod estimate;
mod histogram;
mod integral;
mod interval;
mod measurement;
mod meter;
mod pace;
mod phase;
mod reading;
mod sample;
mod timeline;
mod traffic;
mod trend;

pub use self::alarms::AlarmRates;
pub(crate) use self::applied::Applied;
pub use self::estimate::Estimate;
pub(crate) use self::histogram::{Bin, ShapeHistogram};
pub use self::integral::Integral;
pub(crate) use self::interval::{Boundary, Cut, Interval};
pub use self::measurement::{Disturbance, Measurement};
pub use self::meter::{Meter, Snapshot, Work};
pub(crate) use self::pace::{Pace, Pass};
pub(crate) use self::phase::{PerPhase, ServingPhase};
pub(crate) use self::reading::{Reading, without_lag};
pub use self::sample::{CounterCheck, Sample, sum_rails};
pub use self::timeline::{PhaseTime, Timeline};
pub(crate) use self::traffic::{Finished, Heard, RunningTotals, Traffic};
pub(crate) use self::trend::Trend;
