//! The settings that a search may choose from.

use super::tuning::TUNING;
use crate::types::{Capabilities, Hertz, Knob, Setting, thinned};

#[derive(Clone)]
pub struct Axes {
    /// The clocks of each knob, the GPU's first. Each knob has at least one.
    axes: Vec<(Knob, Vec<Hertz>)>,
    pub top: Setting,
}

impl Axes {
    /// `knobs` are those besides the GPU's.
    pub fn of(capabilities: &Capabilities, knobs: &[Knob]) -> Self {
        let mut axes = vec![(Knob::Gpu, thinned(&capabilities.clocks(), TUNING.most_gpu_clocks))];
        for (knob, clocks) in capabilities.clocks_of(knobs) {
            axes.push((knob, thinned(clocks, TUNING.most_other_clocks)));
        }
        Self { axes, top: capabilities.top(knobs) }
    }

    pub fn knobs(&self) -> usize {
        self.axes.len()
    }

    /// Whether `setting`, which another run had, is one that this run could choose.
    pub fn admits(&self, setting: Setting, capabilities: &Capabilities) -> bool {
        let is_allowed =
            |knob: &Knob| setting.get(*knob).is_none() || self.top.get(*knob).is_some();
        Knob::ALL.iter().all(is_allowed) && capabilities.allow_setting(setting) == setting
    }

    /// Those not far beyond what is `known`, as a far one can be dear. With several knobs they are
    /// also near `centre`, as their number is a product.
    pub fn around(&self, centre: Setting, known: &[Setting]) -> Vec<Setting> {
        let mut settings = vec![Setting::STOCK];
        for (knob, clocks) in &self.axes {
            let seen = || known.iter().chain([&centre]).map(|it| self.clock(*it, *knob).mhz());
            let lowest = seen().fold(f64::MAX, f64::min);
            let highest = seen().fold(0.0, f64::max);
            let below = |mhz: f64| clocks.partition_point(|clock| clock.mhz() < mhz);
            // The next step is within reach, however far it is.
            let mut first =
                below(lowest / TUNING.stride_factor).min(below(lowest).saturating_sub(1));
            let mut end = below(highest * TUNING.stride_factor).max(below(highest + 1.0) + 1);
            if self.axes.len() > 1 {
                let own = below(self.clock(centre, *knob).mhz());
                let steps = if *knob == Knob::Gpu {
                    TUNING.gpu_steps_at_once
                } else {
                    TUNING.other_steps_at_once
                };
                first = first.max(own.saturating_sub(steps));
                end = end.min(own + steps + 1);
            }
            let reach = &clocks[first..end.min(clocks.len())];
            let with_each =
                |setting: Setting| reach.iter().map(move |it| setting.with(*knob, Some(*it)));
            settings = settings.into_iter().flat_map(with_each).collect();
        }
        settings
    }

    /// Whether the two differ by one step of one clock at most.
    pub fn are_neighbours(&self, a: Setting, b: Setting) -> bool {
        let steps = self.axes.iter().map(|(knob, clocks)| {
            let step = |setting| clocks.partition_point(|it| *it < self.clock(setting, *knob));
            step(a).abs_diff(step(b))
        });
        steps.sum::<usize>() <= 1
    }

    /// The most that any job can be slower at `setting` than at the top.
    pub fn worst_time_ratio(&self, setting: Setting) -> f64 {
        // The stock governor may choose any clock.
        if setting == Setting::STOCK {
            return f64::INFINITY;
        }
        let ratio = |knob| self.clock(self.top, knob).mhz() / self.clock(setting, knob).mhz();
        self.axes.iter().map(|(knob, _)| ratio(*knob)).fold(1.0, f64::max)
    }

    /// The lowest GPU clock at which no job can take more than `limit` times as long as at the top.
    pub fn lowest_within(&self, limit: f64) -> Hertz {
        let top_hz = self.clock(self.top, Knob::Gpu);
        let is_safe = |clock: &Hertz| top_hz.mhz() / clock.mhz() <= limit;
        self.axes[0].1.iter().copied().find(is_safe).unwrap_or(top_hz)
    }

    /// The next lower clock of `knob`.
    pub fn below(&self, knob: Knob, clock: Hertz) -> Option<Hertz> {
        let (_, clocks) = self.axes.iter().find(|(own, _)| *own == knob)?;
        clocks.iter().copied().rfind(|lower| *lower < clock)
    }

    /// Under load, a clock that is left to the stock governor goes to its top.
    pub fn clock(&self, setting: Setting, knob: Knob) -> Hertz {
        setting.get(knob).or(self.top.get(knob)).unwrap_or(Hertz(1))
    }
}
