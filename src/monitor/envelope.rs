//! Power over time, thinned for a plot in a way that keeps every peak and trough.

const MOST_POINTS: usize = 4096;

/// Pairs of time and power, in order of time.
#[derive(Debug, Default)]
pub struct PowerEnvelope(pub Vec<(f64, f64)>);

impl PowerEnvelope {
    pub fn add(&mut self, time_s: f64, power_w: f64) {
        self.0.push((time_s, power_w));
        if self.0.len() > MOST_POINTS {
            let slot = |point: &(f64, f64)| (point.0 / time_s * (MOST_POINTS / 8) as f64) as usize;
            let slots = self.0.chunk_by(|a, b| slot(a) == slot(b));
            self.0 = slots.flat_map(extremes).collect();
        }
    }
}

/// The lowest and highest of `points`, in their order.
fn extremes(points: &[(f64, f64)]) -> [(f64, f64); 2] {
    let mut low = points[0];
    let mut high = points[0];
    for &point in points {
        low = if point.1 < low.1 { point } else { low };
        high = if point.1 > high.1 { point } else { high };
    }
    if low.0 <= high.0 { [low, high] } else { [high, low] }
}
