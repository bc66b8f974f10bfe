//! Turns sensor samples and a job's reports into what some stretch of work cost.

mod alarms;
mod applied;
mod bursts;
mod estimate;
mod histogram;
mod integral;
mod measurement;
mod meter;
mod pace;
mod reading;
mod sample;
mod timeline;

pub use self::alarms::AlarmRates;
pub(crate) use self::applied::Applied;
pub use self::estimate::Estimate;
pub(crate) use self::histogram::{Bin, ShapeHistogram};
pub use self::integral::Integral;
pub use self::measurement::{Disturbance, Measurement};
pub use self::meter::{Meter, Snapshot, Work};
pub(crate) use self::pace::{Pace, Pass};
pub(crate) use self::reading::{Reading, without_lag};
pub use self::sample::{CounterCheck, Sample, sum_rails};
pub use self::timeline::{PhaseTime, Timeline};
