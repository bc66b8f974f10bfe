//! The partial schedules that are worth continuing after one phase.

use super::problem::PartCost;

#[derive(Clone, Copy, Debug)]
pub struct Partial {
    pub spent: PartCost,
    /// No whole step that begins this way takes less energy than this.
    pub bound_j: f64,
    pub link: BackPointer,
}

/// A phase's setting, and the place in the previous phase's beam of what came before.
#[derive(Clone, Copy, Debug)]
pub struct BackPointer {
    pub setting: u32,
    pub parent: u32,
}

pub struct Beam {
    partials: Vec<Partial>,
    width: usize,
    switch: PartCost,
    settings: usize,
    /// What is bound to take this much is turned away. It falls when the beam overflows.
    cutoff_j: f64,
    pub admitted: usize,
}

impl Beam {
    pub fn new(width: usize, cutoff_j: f64, switch: PartCost, settings: usize) -> Self {
        Self { partials: Vec::new(), width, switch, settings, cutoff_j, admitted: 0 }
    }

    pub fn offer(&mut self, partial: Partial) {
        if partial.bound_j < self.cutoff_j {
            self.partials.push(partial);
            self.admitted += 1;
            if self.partials.len() >= 3 * self.width {
                self.narrow();
            }
        }
    }

    /// The survivors, fastest first, and the least bound of any that was dropped undominated.
    pub fn finish(mut self) -> (Vec<Partial>, f64) {
        self.narrow();
        self.sort();
        (self.partials, self.cutoff_j)
    }

    fn narrow(&mut self) {
        self.drop_dominated();
        if self.partials.len() > self.width {
            let by_bound = |a: &Partial, b: &Partial| a.bound_j.total_cmp(&b.bound_j);
            let (_, best_lost, _) = self.partials.select_nth_unstable_by(self.width, by_bound);
            self.cutoff_j = self.cutoff_j.min(best_lost.bound_j);
            self.partials.truncate(self.width);
        }
    }

    /// One partial dominates another if it is no worse in time and energy, even after a switch to
    /// the other's setting.
    fn drop_dominated(&mut self) {
        self.sort();
        let mut least_at_j = vec![f64::INFINITY; self.settings];
        let mut kept = 0;
        let mut switched = 0;
        let mut least_switched_j = f64::INFINITY;
        for at in 0..self.partials.len() {
            let Partial { spent, link, .. } = self.partials[at];
            for faster in &self.partials[switched..kept] {
                let after = faster.spent + self.switch;
                if after.delay > spent.delay {
                    break;
                }
                least_switched_j = least_switched_j.min(after.energy_j);
                switched += 1;
            }
            let least_j = &mut least_at_j[link.setting as usize];
            if spent.energy_j < least_j.min(least_switched_j) {
                *least_j = spent.energy_j;
                self.partials.swap(kept, at);
                kept += 1;
            }
        }
        self.partials.truncate(kept);
    }

    fn sort(&mut self) {
        self.partials.sort_unstable_by(|Partial { spent: a, .. }, Partial { spent: b, .. }| {
            a.delay.total_cmp(&b.delay).then(a.energy_j.total_cmp(&b.energy_j))
        });
    }
}
