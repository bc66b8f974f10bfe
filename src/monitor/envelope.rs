//! A reading over time, thinned for a plot in a way that keeps every peak and trough.

const MOST_POINTS: usize = 4096;
/// Thinning leaves two points in each of so many slots of time.
const SLOTS: usize = MOST_POINTS / 8;

/// Pairs of time and value, in order of time.
#[derive(Debug, Default)]
pub struct Envelope(pub Vec<(f64, f64)>);

impl Envelope {
    /// The points, cut wherever the readings had a gap. They are usually `interval_s` apart.
    pub fn stretches(&self, interval_s: f64) -> impl Iterator<Item = &[(f64, f64)]> {
        let end_s = self.0.last().map_or(0.0, |point| point.0);
        // Thinning can leave two slots between points.
        let longest_s = (5.0 * interval_s + 1.0).max(3.0 * end_s / SLOTS as f64);
        self.0.chunk_by(move |a, b| b.0 - a.0 <= longest_s)
    }

    pub fn add(&mut self, time_s: f64, value: f64) {
        self.0.push((time_s, value));
        if self.0.len() > MOST_POINTS {
            let slot = |point: &(f64, f64)| (point.0 / time_s * SLOTS as f64) as usize;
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
