//! Finds the schedule with the least energy, or a good one and a proof of how good.
//!
//! The step is a cycle, so each setting of the first phase is searched apart, phase by phase, in a
//! beam. When the beam drops a partial schedule that no other dominates, it records a lower bound
//! on that schedule's energy. The least of those bounds holds for every schedule that was not
//! reached. The beams widen until that bound meets the best schedule, or the effort is spent.

use super::beam::{BackPointer, Beam, Partial};
use super::lagrangian::LagrangianBound;
use super::problem::{PartCost, Problem};

/// Counted in bounds evaluated, not in seconds, so that every machine finds the same plan.
pub const EFFORT: usize = 30_000_000;
/// The effort of sorting one partial schedule into its beam.
const ADMISSION: usize = 8;
const NARROWEST: usize = 2;
const WIDEST: usize = 1 << 17;
/// Energies that differ by less than this share are equal.
const TOLERANCE: f64 = 1e-9;

pub struct Solution {
    pub schedule: Vec<usize>,
    /// No schedule within the time limit saves more than this over it. It is 0 for the best one.
    pub gap_j: f64,
}

struct Solver<'a> {
    problem: &'a Problem,
    lagrangian: LagrangianBound<'a>,
    best: Option<Vec<usize>>,
    /// What a schedule must stay under to beat `best`.
    to_beat_j: f64,
    effort_left: usize,
}

/// A setting for the first phase (`None` is any), and a lower bound on the schedules with it.
struct Start {
    setting: Option<usize>,
    bound_j: f64,
}

/// Improves on `known`, which must keep the time limit. Gives `None` if no schedule does.
pub fn solve(problem: &Problem, known: Option<Vec<usize>>, effort: usize) -> Option<Solution> {
    let lagrangian = LagrangianBound::new(problem);
    let mut search =
        Solver { problem, lagrangian, best: None, to_beat_j: f64::INFINITY, effort_left: effort };
    known.into_iter().for_each(|schedule| search.set_best(schedule));
    let mut starts = search.starts();
    let mut width = NARROWEST;
    while width <= WIDEST && !starts.is_empty() {
        starts.sort_by(|a, b| a.bound_j.total_cmp(&b.bound_j));
        for start in &mut starts {
            let may_go_on = search.effort_left > 0 || search.best.is_none();
            if may_go_on && start.bound_j < search.to_beat_j {
                start.bound_j = start.bound_j.max(search.run_beam(start.setting, width));
            }
        }
        starts.retain(|start| start.bound_j < search.to_beat_j);
        width *= 4;
    }
    let schedule = search.best?;
    let energy_j = problem.spent(&schedule)?.energy_j;
    let gap_j = starts.iter().map(|start| energy_j - start.bound_j).fold(0.0, f64::max);
    Some(Solution { schedule, gap_j })
}

impl Solver<'_> {
    fn starts(&self) -> Vec<Start> {
        let measured = self.problem.options[0].iter().enumerate();
        let starts = measured.filter_map(|(setting, &spent)| {
            let bound_j = self.lagrangian.bound_j(0, setting, spent?);
            Some(Start { setting: Some(setting), bound_j })
        });
        // Where switches are free, the first setting does not matter to the last.
        if self.problem.switch == PartCost::NOTHING {
            let bound_j = starts.map(|start| start.bound_j).fold(f64::INFINITY, f64::min);
            return vec![Start { setting: None, bound_j }];
        }
        starts.collect()
    }

    fn set_best(&mut self, schedule: Vec<usize>) {
        if let Some(spent) = self.problem.spent(&schedule) {
            self.to_beat_j = spent.energy_j * (1.0 - TOLERANCE);
            self.best = Some(schedule);
        }
    }

    /// Runs one beam through the step. Gives a lower bound on the energy of the schedules that it
    /// did not reach.
    fn run_beam(&mut self, first: Option<usize>, width: usize) -> f64 {
        let phases = self.problem.options.len();
        let settings = self.problem.settings.len();
        self.lagrangian.end_at(first);
        self.effort_left = self.effort_left.saturating_sub(phases * settings);
        let mut partials = Vec::new();
        let mut trail = Vec::new();
        let mut unreached_j = f64::INFINITY;
        for phase in 0..phases {
            // Whatever is in a beam can be finished within the bound, so a narrow one still ends.
            let width = if self.effort_left > 0 { width } else { NARROWEST };
            let cutoff_j;
            (partials, cutoff_j) = self.advance(phase, &partials, first, width);
            unreached_j = unreached_j.min(cutoff_j);
            if partials.is_empty() {
                return unreached_j;
            }
            trail.push(partials.iter().map(|partial| partial.link).collect());
        }
        // After the last phase the bound is the energy itself, with the closing switch.
        let best = partials.iter().enumerate().min_by(|a, b| a.1.bound_j.total_cmp(&b.1.bound_j));
        if let Some((place, _)) = best {
            self.set_best(traced(&trail, place));
        }
        unreached_j
    }

    /// Continues `partials`, which come fastest first, through `phase`.
    fn advance(
        &mut self,
        phase: usize,
        partials: &[Partial],
        first: Option<usize>,
        width: usize,
    ) -> (Vec<Partial>, f64) {
        let Problem { switch, options, .. } = self.problem;
        let options = &options[phase];
        let mut beam = Beam::new(width, self.to_beat_j, *switch, options.len());
        let mut evaluated = 0;
        let mut offer = |parent: usize, before: PartCost, setting: usize| {
            evaluated += 1;
            if let Some(own) = options[setting] {
                let spent = before + own;
                let link = BackPointer { setting: setting as u32, parent: parent as u32 };
                let bound_j = self.lagrangian.bound_j(phase, setting, spent);
                beam.offer(Partial { spent, bound_j, link });
            }
        };
        if phase == 0 {
            let allowed = first.map_or(0..options.len(), |first| first..first + 1);
            allowed.for_each(|setting| offer(0, PartCost::NOTHING, setting));
        }
        for (parent, partial) in partials.iter().enumerate() {
            offer(parent, partial.spent, partial.link.setting as usize);
        }
        let mut least_j = f64::INFINITY;
        for (parent, Partial { spent, link, .. }) in partials.iter().enumerate() {
            // After a switch the old setting no longer matters, so only the partial schedules on the
            // Pareto front of time and energy need try one.
            if spent.energy_j < least_j {
                least_j = spent.energy_j;
                let others = (0..options.len()).filter(|&other| other != link.setting as usize);
                others.for_each(|setting| offer(parent, *spent + *switch, setting));
            }
        }
        self.effort_left = self.effort_left.saturating_sub(evaluated + ADMISSION * beam.admitted);
        beam.finish()
    }
}

/// The schedule that ends at `place` in the last beam.
fn traced(trail: &[Vec<BackPointer>], mut place: usize) -> Vec<usize> {
    let mut schedule = vec![0; trail.len()];
    for (setting, links) in schedule.iter_mut().zip(trail).rev() {
        *setting = links[place].setting as usize;
        place = links[place].parent as usize;
    }
    schedule
}
