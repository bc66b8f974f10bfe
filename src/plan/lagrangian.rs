//! Lower bounds on what the rest of a step must take, by Lagrangian relaxation.
//!
//! Put a price on time. The least `energy + price * delay` of the remaining phases is a shortest
//! path, and no ending that keeps the bound can take less energy than that sum minus the price of
//! the slack that is left. Any price gives a valid bound, so the highest of several is taken.

use std::array::from_fn;

use super::problem::{PartCost, Problem};

/// Multiples of the price that suits the whole step. A partial schedule that is ahead or behind is
/// judged best at a lower or a higher one.
const SPREAD: [f64; LANES - 1] = [1.0, 0.0, 0.3, 0.7, 0.9, 0.98, 1.02, 1.1, 1.4, 3.0, 30.0];
/// The last lane counts delay alone.
const LANES: usize = 12;

type Lanes = [f64; LANES];

pub struct LagrangianBound<'a> {
    problem: &'a Problem,
    /// Joules a tick.
    prices: Lanes,
    /// The least that the phases after each phase take, by that phase and its setting.
    rest: Vec<Lanes>,
}

impl<'a> LagrangianBound<'a> {
    /// Until [`Self::end_at`] is called, the switch back to the start is left out.
    pub fn new(problem: &'a Problem) -> Self {
        let price = best_price(problem);
        let prices = from_fn(|lane| SPREAD.get(lane).map_or(1.0, |factor| factor * price));
        let rest = vec![[0.0; LANES]; problem.options.len() * problem.settings.len()];
        let mut lagrangian = Self { problem, prices, rest };
        lagrangian.end_at(None);
        lagrangian
    }

    /// Looks ahead to a next step that begins at the setting `first`.
    pub fn end_at(&mut self, first: Option<usize>) {
        let prices = self.prices;
        let priced = |spent: PartCost| -> Lanes {
            let mut lanes = prices.map(|price| spent.energy_j + price * spent.delay);
            lanes[LANES - 1] = spent.delay;
            lanes
        };
        let switch = priced(self.problem.switch);
        let mut rows = self.rest.chunks_mut(self.problem.settings.len()).rev();
        let Some(mut later) = rows.next() else { return };
        for (setting, rest) in later.iter_mut().enumerate() {
            *rest = if first.is_none_or(|first| first == setting) { [0.0; LANES] } else { switch };
        }
        for (row, next_options) in rows.zip(self.problem.options.iter().rev()) {
            let mut least = [f64::INFINITY; LANES];
            for ((staying, option), later) in row.iter_mut().zip(next_options).zip(&*later) {
                *staying = option.map_or([f64::INFINITY; LANES], |own| sum(&priced(own), later));
                least = lesser(&least, staying);
            }
            let switching = sum(&least, &switch);
            row.iter_mut().for_each(|staying| *staying = lesser(staying, &switching));
            later = row;
        }
    }

    /// The least energy of a whole step that has `spent` so much by the end of `phase`, which ran
    /// at `setting`. It is infinite exactly when no such step keeps the bound.
    pub fn bound_j(&self, phase: usize, setting: usize, spent: PartCost) -> f64 {
        let rest = &self.rest[phase * self.problem.settings.len() + setting];
        let slack = self.problem.max_delay - spent.delay;
        if rest[LANES - 1] > slack {
            return f64::INFINITY;
        }
        let bounds = (0..LANES - 1).map(|lane| rest[lane] - self.prices[lane] * slack);
        spent.energy_j + bounds.fold(0.0, |most, bound| if bound > most { bound } else { most })
    }
}

fn sum(a: &Lanes, b: &Lanes) -> Lanes {
    from_fn(|lane| a[lane] + b[lane])
}

fn lesser(a: &Lanes, b: &Lanes) -> Lanes {
    // `f64::min` minds NaN, which keeps this from being one vector instruction.
    from_fn(|lane| if a[lane] < b[lane] { a[lane] } else { b[lane] })
}

/// The price whose bound on the whole step is highest. The bound is concave in the price, so a
/// ternary search finds it. The range keeps rounding errors far below the search's tolerance.
fn best_price(problem: &Problem) -> f64 {
    let price = |decades: f64| problem.top_power() * 10f64.powf(decades);
    let mut low = -3.0;
    let mut high = 3.0;
    for _ in 0..24 {
        let left = low + (high - low) / 3.0;
        let right = high - (high - low) / 3.0;
        if bound_at(problem, price(left)) < bound_at(problem, price(right)) {
            low = left;
        } else {
            high = right;
        }
    }
    price((low + high) / 2.0)
}

fn bound_at(problem: &Problem, price: f64) -> f64 {
    let priced = |spent: PartCost| spent.energy_j + price * spent.delay;
    let (mut ending_at, mut least) = (vec![0.0f64; problem.settings.len()], 0.0);
    for options in &problem.options {
        let switching = least + priced(problem.switch);
        for (total, option) in ending_at.iter_mut().zip(options) {
            *total = total.min(switching) + option.map_or(f64::INFINITY, priced);
        }
        least = ending_at.iter().copied().fold(f64::INFINITY, f64::min);
    }
    least - price * problem.max_delay
}
