//! Carries a search out on a running job, one window at a time.

use alloc::collections::BTreeSet;

use super::search::{Next, Search};
use super::tuning::TUNING;
use crate::measure::{Disturbance, Measurement, Timing, Window};
use crate::notice::Notice;
use crate::policy::{CostPerWork, View};
use crate::prelude::*;
use crate::setting::Setting;
use crate::units::Gain;

pub struct Probing {
    search: Search,
    pub setting: Setting,
    /// None while another job shares the GPU.
    window: Option<Window>,
    windows: Vec<(Setting, Measurement)>,
    spoiled: Vec<Measurement>,
}

pub struct SearchOutcome {
    /// None if nothing could be measured.
    pub best: Option<(Setting, CostPerWork)>,
    pub against_top: Option<Gain>,
    pub settings_measured: usize,
    pub is_complete: bool,
    pub windows: Vec<(Setting, Measurement)>,
    /// What disturbed the search so that its result may not hold for other runs.
    pub marks: BTreeSet<Disturbance>,
}

impl Probing {
    pub fn begin(search: Search, view: &View) -> Self {
        let (Next::Probe(setting) | Next::Settle(setting)) = search.next();
        let window = Some(Window::new(Timing::default(), Some(view.now)));
        Self { search, setting, window, windows: Vec::new(), spoiled: Vec::new() }
    }

    pub fn is_running(&self) -> bool {
        self.window.is_some()
    }

    pub fn suspend(&mut self) {
        self.window = None;
    }

    pub fn pause(&mut self, view: &View) {
        if let Some(window) = &mut self.window {
            window.pause(view);
        }
    }

    /// A job that pauses before any window can begin would be probed for ever.
    pub fn is_hopeless(&self) -> bool {
        self.window.as_ref().is_some_and(Window::is_starved)
    }

    pub fn step(&mut self, view: &View, notices: &mut Vec<Notice>) -> Option<SearchOutcome> {
        let window = self.window.get_or_insert_with(|| Window::new(Timing::default(), None));
        let measurement = window.step(view)?;
        *window = Window::new(Timing::default(), Some(view.now));
        // A thermal cap above the pin leaves the window as true as any.
        let is_clean = measurement.marks.iter().all(|mark| *mark == Disturbance::Heat);
        let cost = if is_clean { CostPerWork::of(&measurement) } else { None };
        let marks = measurement.marks.clone();
        notices.push(Notice::Probed { setting: self.setting, cost, marks });
        match cost {
            Some(unit) => {
                self.search.add(self.setting, unit);
                self.windows.push((self.setting, measurement));
            }
            None => {
                // Once can be a passing burst.
                let was_refused =
                    self.spoiled.iter().any(was_too_fast) && was_too_fast(&measurement);
                if was_refused && let Some(clock) = self.setting.gpu_hz {
                    self.search.exclude_from(clock);
                }
                self.spoiled.push(measurement);
            }
        }
        match self.search.next() {
            _ if self.spoiled.len() >= TUNING.most_spoiled_windows => Some(self.conclude(view)),
            Next::Settle(_) => Some(self.conclude(view)),
            Next::Probe(setting) => {
                self.setting = setting;
                None
            }
        }
    }

    pub fn conclude(&mut self, view: &View) -> SearchOutcome {
        let best =
            self.search.best_so_far().and_then(|setting| Some((setting, self.unit_at(setting)?)));
        let top = Some(self.search.top()).filter(|top| top.gpu_hz == Some(view.capabilities.cap));
        let rival = top.filter(|top| best.is_some_and(|(setting, _)| setting != *top));
        let pair = best.zip(rival.and_then(|top| self.unit_at(top)));
        let is_cut_short = self.spoiled.len() >= TUNING.most_spoiled_windows;
        let was_refused =
            self.spoiled.iter().filter(|measurement| was_too_fast(measurement)).count() > 1;
        let lasting = if is_cut_short || was_refused { &self.spoiled[..] } else { &[] };
        let measurements = self.windows.iter().map(|(_, measurement)| measurement).chain(lasting);
        SearchOutcome {
            best,
            is_complete: !is_cut_short,
            against_top: pair.map(|((_, best), top)| {
                Gain::of_ratios(best.energy_j / top.energy_j, Some(best.time_s / top.time_s))
            }),
            settings_measured: self.search.settings_measured(),
            marks: measurements.flat_map(|measurement| measurement.marks.iter().copied()).collect(),
            windows: core::mem::take(&mut self.windows),
        }
    }

    fn unit_at(&self, setting: Setting) -> Option<CostPerWork> {
        let measurements = self
            .windows
            .iter()
            .filter(|(at, _)| *at == setting)
            .map(|(_, measurement)| measurement.clone());
        CostPerWork::of(&measurements.reduce(Measurement::joined)?)
    }
}

/// Whether the board refused the window's clock, and so would refuse any higher one.
fn was_too_fast(measurement: &Measurement) -> bool {
    let has = |mark| measurement.marks.contains(&mark);
    has(Disturbance::Budget)
        || has(Disturbance::Overcurrent)
        || (has(Disturbance::Heat) && has(Disturbance::Pin))
}
