//! How far a power sensor's readings trail the true power.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The time constant by which a board's power sensor trails the true power.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SensorLag(pub Duration);

impl SensorLag {
    pub fn seconds(self) -> f64 {
        self.0.as_secs_f64()
    }

    /// How long after a step in power a reading still lacks `share` of it, to a tenth of a second.
    pub fn settling_time(self, share: f64) -> Duration {
        Duration::from_millis(100 * (-10.0 * self.seconds() * libm::log(share)).round() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sensor_is_within_a_hundredth_after_its_settling_time() {
        let lag = SensorLag(Duration::from_millis(430));
        assert_eq!(lag.settling_time(0.01), Duration::from_secs(2));
    }
}
