//! A straight line through a series, by least squares.

#[derive(Debug, Default)]
pub struct Trend {
    count: f64,
    mean_x: f64,
    mean_y: f64,
    /// The sums of the products of the distances from those means.
    xx: f64,
    xy: f64,
    yy: f64,
}

impl Trend {
    /// Fewer points say too little of their own scatter.
    const LEAST_POINTS: f64 = 5.0;

    pub fn add(&mut self, x: f64, y: f64) {
        let (dx, dy) = (x - self.mean_x, y - self.mean_y);
        self.count += 1.0;
        self.mean_x += dx / self.count;
        self.mean_y += dy / self.count;
        self.xx += dx * (x - self.mean_x);
        self.xy += dx * (y - self.mean_y);
        self.yy += dy * (y - self.mean_y);
    }

    /// The slope with `std_errors` taken off it, if that leaves any rise.
    pub fn sure_rise(&self, std_errors: f64) -> Option<f64> {
        let slope = self.xy / self.xx;
        let variance = (self.yy - slope * self.xy).max(0.0) / (self.count - 2.0) / self.xx;
        let rise = slope - std_errors * variance.sqrt();
        (self.count >= Self::LEAST_POINTS && rise > 0.0 && rise.is_finite()).then_some(rise)
    }

    /// The standard deviation of x, as a share of its mean.
    pub fn scatter(&self) -> f64 {
        if self.count < Self::LEAST_POINTS {
            0.0
        } else {
            (self.xx / self.count).sqrt() / self.mean_x
        }
    }

    /// The height at `x` of a line with that rise.
    pub fn rising_at(&self, x: f64, std_errors: f64) -> Option<f64> {
        Some(self.mean_y + self.sure_rise(std_errors)? * (x - self.mean_x))
    }
}
