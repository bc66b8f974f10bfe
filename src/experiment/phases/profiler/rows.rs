//! How the windows of one clock become its rows.

use std::collections::{BTreeMap, BTreeSet};

use jetgov_core::measure::Measurement;
use jetgov_core::outcome::Visit;
use jetgov_core::types::{Cost, Joules, Setting, Watts};
use jetgov_daemon::formats::Row;

use super::Profiler;
use crate::experiment::phases::{PhaseSummary, split};

/// A row must hold a time and an energy above zero.
const LEAST_FIGURE: f64 = 1e-6;
/// A step that takes less than this share of its time at the top clock was not the same work.
const LEAST_TIME_SHARE: f64 = 0.95;

/// No board idles below this share of its power at the top clock.
const LEAST_POWER_SHARE: f64 = 0.08;

impl Profiler<'_> {
    /// Gives None until its windows and the top clock's rows are there.
    pub(super) fn rows_of(&self, stop: Visit) -> Option<Vec<Row>> {
        let windows = self.windows(stop);
        let measurements: Vec<_> =
            windows.iter().map(|visit| self.measurements.get(visit)).collect::<Option<_>>()?;
        let power =
            |measurement: &Measurement| Some(Watts(measurement.energy_j?.0 / measurement.time_s));
        let powers: Vec<_> =
            measurements.iter().map(|measurement| power(measurement)).collect::<Option<_>>()?;
        let whole = Row::of(
            measurements[0],
            &self.collection.workload,
            &self.job,
            &self.capabilities.platform,
            stop.setting,
        )?;
        let mut marks = BTreeSet::from_iter(
            measurements
                .iter()
                .flat_map(|measurement| &measurement.marks)
                .map(|mark| mark.name().to_owned()),
        );

        // With dynamic padding steps differ, so every row is of a step as large as the first row's.
        let own_tokens =
            measurements[0].tokens.map(|tokens| tokens.div_ceil(measurements[0].steps));
        let tokens = self.rows.first().map_or(own_tokens, |(_, row)| row.tokens);
        let steps = measurements[0]
            .tokens
            .zip(tokens)
            .map_or(measurements[0].steps as f64, |(all, each)| all as f64 / each as f64);
        let times_s = self.times_s(measurements[0], steps);

        let is_top = |row: &Row| row.setting.gpu_hz == Some(self.capabilities.cap);
        let costs = if is_top(&whole) {
            split::by_time(&times_s, powers[0])
        } else {
            let top = self
                .latest(|row| is_top(row) && row.marks.is_empty())
                .or_else(|| self.latest(is_top))?;
            marks.extend(top.iter().flat_map(|row| row.marks.clone()));
            let top =
                top.iter().map(|row| Some(Cost { time_s: row.time_s?, energy_j: row.energy_j }));
            let varied = self.phases.iter().map(|phase| {
                Some(powers[windows.iter().position(|visit| visit.phase == Some(phase.phase))?])
            });
            split::by_variation(
                &top.collect::<Option<Vec<_>>>()?,
                &times_s,
                powers[0],
                &Vec::from_iter(varied),
            )
        };
        let round = |value: f64| ((value * 1e6).round() / 1e6).max(LEAST_FIGURE);
        let row = |cost: Cost| Row {
            repeat: Some(stop.repeat),
            time_s: Some(round(cost.time_s)),
            energy_j: Joules(round(cost.energy_j.0)),
            steps: Some(1),
            tokens,
            rail_j: BTreeMap::new(),
            marks: marks.iter().cloned().collect(),
            ..whole.clone()
        };
        Some(costs.into_iter().map(row).collect())
    }

    /// Each phase's part of one of `steps`.
    fn times_s(&self, measurement: &Measurement, steps: f64) -> Vec<f64> {
        let marked_s = |phase: &PhaseSummary| {
            let marked = measurement.phases.iter().find(|marked| marked.name == phase.phase);
            marked.map_or(0.0, |marked| marked.time_s).max(LEAST_FIGURE)
        };
        let scale = measurement.time_s / self.phases.iter().map(marked_s).sum::<f64>() / steps;
        self.phases.iter().map(|phase| marked_s(phase) * scale).collect()
    }

    /// A phase and clock whose share came out so low that it is mostly noise, or the split's floor.
    pub(super) fn impossibly_cheap(&self) -> Option<(&str, Setting)> {
        let clean = || self.rows.iter().filter(|(_, row)| row.marks.is_empty());
        let power_w =
            |row: &Row| Some(row.energy_j.0 / row.time_s.filter(|time_s| *time_s > 1e-3)?);
        let mut at_top =
            clean().filter(|(_, row)| row.setting.gpu_hz == Some(self.capabilities.cap));
        let least_w = LEAST_POWER_SHARE * at_top.find_map(|(_, row)| power_w(row))?;
        let (part, row) =
            clean().find(|(_, row)| power_w(row).is_some_and(|watts| watts < least_w))?;
        Some((&part.phase, row.setting))
    }

    pub(super) fn impossibly_fast(&self) -> Option<Setting> {
        let step_s = |setting: Setting| {
            let rows = self.latest(|row| row.marks.is_empty() && row.setting == setting)?;
            rows.iter().map(|row| row.time_s).sum::<Option<f64>>()
        };
        let least_s = LEAST_TIME_SHARE * step_s(Setting::gpu(Some(self.capabilities.cap)))?;
        let mut settings = self.stops().into_iter().map(|stop| stop.setting);
        settings.find(|setting| step_s(*setting).is_some_and(|time_s| time_s < least_s))
    }
}
