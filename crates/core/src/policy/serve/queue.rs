//! Predicts the share of late requests, by Kingman's formula scaled to the waits that were seen.

use super::service_time::ServiceTimeModel;
use super::tuning::TUNING;

/// Recent waits, as they were and as random arrivals would have had them.
#[derive(Default)]
pub struct QueueModel {
    seen_s: f64,
    predicted_s: f64,
}

/// The chance that a request waits, and its mean wait if it does.
fn random_arrivals(service_time: &ServiceTimeModel, time_s: f64, per_s: f64) -> (f64, f64) {
    let busy = (time_s * per_s).min(TUNING.saturated_share);
    (busy, time_s * (1.0 + service_time.scatter()) / 2.0 / (1.0 - busy))
}

impl QueueModel {
    pub fn mean_wait_s(service_time: &ServiceTimeModel, time_s: f64, per_s: f64) -> f64 {
        let (chance, wait_s) = random_arrivals(service_time, time_s, per_s);
        chance * wait_s
    }

    pub fn add(&mut self, seen_s: f64, predicted_s: f64) {
        let kept = 1.0 - 1.0 / TUNING.wait_requests;
        self.seen_s = self.seen_s * kept + seen_s;
        self.predicted_s = self.predicted_s * kept + predicted_s;
    }

    pub fn late_share(
        &self,
        service_time: &ServiceTimeModel,
        time_s: f64,
        per_s: f64,
        target_s: f64,
    ) -> f64 {
        let (chance, wait_s) = random_arrivals(service_time, time_s, per_s);
        // Near 0 for a camera's even frames, and over 1 for requests that come in clumps.
        let clumping = (self.seen_s + time_s) / (self.predicted_s + time_s);
        let late = |size: f64| match target_s - size * time_s {
            ..0.0 => 1.0,
            spare_s => chance * libm::exp(-spare_s / (wait_s * clumping)),
        };
        service_time.sizes().map(|(size, share)| share * late(size)).sum()
    }
}
