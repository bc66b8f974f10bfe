//! Measures a schedule against its single clock, the top one and the stock governor, and says
//! whether to keep it.

use std::collections::VecDeque;
use std::time::Duration;

use super::resolved::ResolvedSchedule;
use super::tuning::TUNING;
use crate::fit::{Normal, Observations, Prior};
use crate::measure::Estimate;
use crate::outcome::{Obstacle, Rejection, Verdict};
use crate::search::{Trial, View};
use crate::types::{Arm, Percent};

pub struct AbTest {
    single: Arm,
    schedule: Arm,
    top: Arm,
    bound: Option<Percent>,
    /// The arms that are still to be measured. The first is being measured now.
    queue: VecDeque<Arm>,
    spoiled: u32,
}

impl AbTest {
    /// Every other round goes backwards, so that drift favours no arm.
    pub fn new(resolved: &ResolvedSchedule, bound: Option<Percent>, rounds: usize) -> Self {
        let (single, top) = (Arm::Whole(resolved.single), Arm::Whole(resolved.top));
        let schedule = Arm::Schedule(resolved.single);
        let mut queue = VecDeque::new();
        for round in 0..rounds {
            let mut arms = vec![single, schedule];
            arms.extend((top != single).then_some(top));
            let has_stock = round % TUNING.rounds_a_control == 0;
            arms.extend(has_stock.then_some(Arm::STOCK));
            if round % 2 == 1 {
                arms.reverse();
            }
            queue.extend(arms);
        }
        Self { single, schedule, top, bound, queue, spoiled: 0 }
    }

    pub fn length(&self, visit_s: f64) -> Duration {
        Duration::from_secs_f64(visit_s * self.queue.len() as f64)
    }

    /// What is to be measured.
    pub fn arm(&self) -> Arm {
        self.queue.front().copied().unwrap_or(self.single)
    }

    pub fn take(
        &mut self,
        trial: Trial,
        observations: &mut Observations,
        view: &View,
    ) -> Option<Verdict> {
        if trial.is_spoiled() {
            self.spoiled += 1;
            return (self.spoiled >= TUNING.most_spoiled_windows)
                .then_some(Verdict::Untried(Obstacle::Disturbed(trial.marks)));
        }
        self.queue.pop_front();
        if !self.queue.is_empty() {
            return None;
        }
        let hint_hz = self.single.setting().gpu_hz.unwrap_or(view.capabilities.cap);
        observations.refit(Prior::new(view.capabilities, hint_hz));
        self.judge(observations)
    }

    fn judge(&self, observations: &Observations) -> Option<Verdict> {
        let fit = observations.fit()?;
        let compare = |own, other| fit.compare(own, other, &observations.usual);
        let excess = compare(self.schedule, self.single).energy().percent();
        let saving = Estimate { mean: -excess.mean, ..excess };
        let slowdown = compare(self.schedule, self.top).time.percent();
        let rejection = if saving.may_be_zero() {
            Some(Rejection::NoClearSaving)
        } else if saving.mean < 0.0 {
            Some(Rejection::MoreEnergy)
        } else {
            self.bound.filter(|bound| slowdown.mean > bound.pct()).map(Rejection::SlowerThan)
        };
        let winner = if rejection.is_none() { self.schedule } else { self.single };
        let is_stock_better = fit.knows(Arm::STOCK)
            && compare(Arm::STOCK, winner).energy().plus(Normal::MARGIN) < 0.0;
        let rejection = if is_stock_better { Some(Rejection::StockTakesLess) } else { rejection };
        Some(Verdict::Tried { saving_pct: saving, slowdown_pct: slowdown, rejection })
    }
}
