//! Bayesian linear regression on a series whose level wanders, and now and then jumps.
//!
//! A Kalman filter follows the level, and the regression is on what that filter could not foresee.
//! So neighbours in time are what compares, and a drift is not taken for a setting's effect. Where
//! the level jumps, the link between the two neighbours is loosened until it misleads no more.

use super::matrix::{Cholesky, Symmetric, add_scaled, dot};
use super::tuning::TUNING;

/// The variance of a level that nothing is known of.
const UNKNOWN: f64 = 100.0;

pub struct DesignRow {
    /// The one effect that applies, and the factors of the weights, which follow all effects.
    pub effect: usize,
    pub terms: Vec<f64>,
    pub value: f64,
    /// Its variance is `share` of the scatter's, and `variance` besides.
    pub share: f64,
    pub variance: f64,
    /// The time since the row before. A row without it stands apart from the series and its level.
    pub gap_s: Option<f64>,
    /// The variance that was added to explain it.
    pub jump: f64,
}

/// The noise of a series of logarithms, as standard deviations.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// The standard deviation of a row whose share is 1.
    pub scatter: f64,
    /// The standard deviation of the level's change in one second.
    pub wander: f64,
}

#[derive(Clone, Debug)]
pub struct Regression {
    pub mean: Vec<f64>,
    precision: Cholesky,
    pub noise: Noise,
    /// Where the series lies at its end.
    pub level: f64,
}

/// The filter's variance of the level.
struct Level(f64);

impl Level {
    /// The variance of the next row's surprise, if the level has not jumped.
    fn spread(&self, row: &DesignRow, noise: Noise) -> f64 {
        let level = row.gap_s.map_or(0.0, |gap_s| self.0 + noise.wander.powi(2) * gap_s);
        level + row.own_variance(noise)
    }

    /// Gives the share of the surprise that goes into the level.
    fn take(&mut self, row: &DesignRow, noise: Noise, spread: f64) -> f64 {
        if row.gap_s.is_none() {
            return 0.0;
        }
        let own = row.own_variance(noise);
        let gain = 1.0 - own / spread;
        self.0 = own * gain;
        gain
    }
}

impl DesignRow {
    fn own_variance(&self, noise: Noise) -> f64 {
        self.share * noise.scatter.powi(2) + self.variance
    }

    pub fn residual(&self, mean: &[f64]) -> f64 {
        self.value - mean[self.effect] - dot(&self.terms, &mean[mean.len() - self.terms.len()..])
    }
}

impl Regression {
    /// `prior` is a precision, about a mean of zero. `noise` is where its estimate starts, and
    /// `usual` what that is drawn to while there is little to go by.
    pub fn fit(
        prior: &Symmetric,
        size: usize,
        rows: &mut [DesignRow],
        mut noise: Noise,
        usual: Noise,
    ) -> Self {
        for _ in 0..TUNING.reweightings {
            let (mean, _) = solve(prior, size, rows, noise);
            let residuals = Vec::from_iter(rows.iter().map(|each| each.residual(&mean)));
            // What was fitted makes the residuals smaller than the noise.
            let count = rows.iter().filter(|each| each.gap_s.is_some()).count() as f64;
            let used = (size - rows[0].terms.len() / 2) as f64;
            let inflation = count / (count - used).max(count / 3.0);
            noise = likeliest_noise(rows, &residuals, inflation, noise, usual);
            let jumps = misfit(rows, &residuals, noise, inflation).1;
            rows.iter_mut().zip(jumps).for_each(|(each, jump)| each.jump = jump);
        }
        let (mean, precision) = solve(prior, size, rows, noise);
        let series = rows.iter().rev().filter(|each| each.gap_s.is_some());
        let level = median(series.take(3).map(|each| each.residual(&mean)));
        Self { mean, precision, noise, level }
    }

    /// The variance of the sum of the parameters, each times its factor.
    pub fn variance(&self, factors: Vec<f64>) -> f64 {
        let whitened = self.precision.whiten(factors);
        dot(&whitened, &whitened)
    }
}

/// The median of up to three values. Of two values it takes the first.
fn median(mut values: impl Iterator<Item = f64>) -> f64 {
    match (values.next(), values.next(), values.next()) {
        (Some(a), Some(b), Some(c)) => a.clamp(b.min(c), b.max(c)),
        (first, ..) => first.unwrap_or(0.0),
    }
}

fn solve(prior: &Symmetric, size: usize, rows: &[DesignRow], noise: Noise) -> (Vec<f64>, Cholesky) {
    let mut precision = prior.clone();
    let mut pull = vec![0.0; size];
    let mut level = Level(UNKNOWN);
    // What the filter foresees of each factor, and of the value.
    let mut foreseen = vec![0.0; size];
    let mut foreseen_value = 0.0;
    let mut surprise = vec![0.0; size];
    for row in rows {
        surprise.fill(0.0);
        surprise[row.effect] = 1.0;
        surprise[size - row.terms.len()..].copy_from_slice(&row.terms);
        let mut value = row.value;
        if row.gap_s.is_some() {
            add_scaled(&mut surprise, -1.0, &foreseen);
            value -= foreseen_value;
        }
        let spread = level.spread(row, noise) + row.jump;
        precision.add_outer(1.0 / spread, &surprise);
        add_scaled(&mut pull, value / spread, &surprise);

        let gain = level.take(row, noise, spread);
        add_scaled(&mut foreseen, gain, &surprise);
        foreseen_value += gain * value;
        // Zeros are skipped, which makes many effects cheap.
        foreseen.iter_mut().filter(|factor| factor.abs() < 1e-9).for_each(|factor| *factor = 0.0);
    }
    let precision = precision.factor();
    (precision.solve(pull), precision)
}

/// Twice the residuals' negative log likelihood, and the jump that each of them takes.
fn misfit(rows: &[DesignRow], residuals: &[f64], noise: Noise, inflation: f64) -> (f64, Vec<f64>) {
    let most = TUNING.jump_std_devs.powi(2);
    let mut level = Level(UNKNOWN);
    let mut foreseen = 0.0;
    let mut sum = 0.0;
    let mut jumps = Vec::with_capacity(residuals.len());
    for (row, residual) in rows.iter().zip(residuals) {
        let in_series = row.gap_s.is_some();
        let surprise = if in_series { residual - foreseen } else { *residual };
        let squared = surprise * surprise * if in_series { inflation } else { 1.0 };
        let spread = level.spread(row, noise);
        let excess = (squared / spread / most).max(1.0);
        if in_series {
            sum += libm::log(spread) + squared / spread / excess;
            if excess > 1.0 {
                sum += most * libm::log(excess);
            }
        }
        // A surprise that is far out counts for less than one that is just out.
        let explained = spread * excess * excess.sqrt();
        jumps.push(explained - spread);
        foreseen += level.take(row, noise, explained) * surprise;
    }
    (sum, jumps)
}

/// Climbs from `noise`, one factor at a time.
fn likeliest_noise(
    rows: &[DesignRow],
    residuals: &[f64],
    inflation: f64,
    mut noise: Noise,
    usual: Noise,
) -> Noise {
    let cost = |noise: Noise| {
        let oddness = |own: f64, usual: f64| {
            // Too little noise is the dangerous mistake.
            let spread = if own < usual { TUNING.quieter_spread } else { TUNING.noisier_spread };
            (libm::log(own / usual) / spread).powi(2)
        };
        misfit(rows, residuals, noise, inflation).0
            + oddness(noise.scatter, usual.scatter)
            + oddness(noise.wander, usual.wander)
    };
    let step = TUNING.noise_step;
    let mut least = cost(noise);
    for (scatter, wander) in [(step, 1.0), (1.0 / step, 1.0), (1.0, step), (1.0, 1.0 / step)] {
        loop {
            let next = Noise { scatter: noise.scatter * scatter, wander: noise.wander * wander };
            let is_possible = next.scatter.min(next.wander) >= TUNING.least_noise;
            let next_cost = if is_possible { cost(next) } else { least };
            if next_cost < least {
                noise = next;
                least = next_cost;
            } else {
                break;
            }
        }
    }
    noise
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two effects 10% apart, visited in turn, on top of `level`. Gives the estimate, its standard
    /// deviation and the scatter.
    fn estimate(scatter: f64, level: impl Fn(usize) -> f64) -> (f64, f64, f64) {
        let mut random = fastrand::Rng::with_seed(1);
        let row = |index: usize| {
            let effect = index / 3 % 2;
            let noise = scatter * 12f64.sqrt() * (random.f64() - 0.5);
            DesignRow {
                effect,
                terms: Vec::new(),
                value: 0.1 * effect as f64 + level(index) + noise,
                share: 1.0,
                variance: 0.0,
                gap_s: Some(1.0),
                jump: 0.0,
            }
        };
        let mut rows = Vec::from_iter((0..60).map(row));
        let prior = Symmetric::new(2, &|row, column| f64::from(row == column));
        let usual = Noise { scatter: 0.01, wander: 0.003 };
        let first = Regression::fit(&prior, 2, &mut rows, usual, usual);
        let fit = Regression::fit(&prior, 2, &mut rows, first.noise, usual);
        (fit.mean[1] - fit.mean[0], fit.variance(vec![-1.0, 1.0]).sqrt(), fit.noise.scatter)
    }

    #[test]
    fn neither_a_drift_nor_a_jump_is_taken_for_an_effect() {
        let drifting = estimate(0.003, |index| 0.004 * index as f64);
        let cold = estimate(0.003, |index| if index < 3 { 0.7 } else { 0.0 });
        for (effect, std_dev, _) in [drifting, cold] {
            assert!((effect - 0.1).abs() < 0.004 && std_dev < 0.004, "{effect} {std_dev}");
        }
    }

    #[test]
    fn the_noise_comes_from_the_series() {
        for scatter in [0.003, 0.08] {
            let (effect, std_dev, found) = estimate(scatter, |_| 0.0);
            assert!((0.65..1.5).contains(&(found / scatter)), "{found}");
            assert!((effect - 0.1).abs() < 2.5 * std_dev);
        }
    }
}
