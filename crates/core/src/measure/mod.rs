//! From sensor samples and a job's steps to what some stretch of work cost.

mod estimate;
mod integral;
mod measurement;
mod meter;
mod sample;
mod timeline;
mod window;

pub use self::estimate::Estimate;
pub use self::integral::Integral;
pub use self::measurement::{Disturbance, Measurement};
pub use self::meter::{Meter, Snapshot, Work};
pub use self::sample::{Sample, SensorLag, sum_rails};
pub use self::timeline::{EVALUATION, PhaseName, PhaseTime, Timeline};
pub use self::window::Timing;
pub(crate) use self::window::Window;
