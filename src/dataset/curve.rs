//! Energy against clock for one workload.

use std::collections::BTreeMap;

use jetgov_core::outcome::KneePoint;
use jetgov_core::types::{Cost, Features, Gain, Hertz, Joules, Labels, Platform, Setting, Watts};
use serde::Serialize;

/// The amount of work that a curve's or a comparison's figures are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkUnit {
    /// The column `work`, where its unit is neither of the next two.
    Work,
    Token,
    Step,
    /// Only a live comparison has this; a dataset counts frames as steps.
    Frame,
    Run,
}

impl WorkUnit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Work => "unit of work",
            Self::Token => "token",
            Self::Step => "step",
            Self::Frame => "frame",
            Self::Run => "run",
        }
    }
}

/// The mean over the repeats of one setting, per unit of the curve's [`WorkUnit`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Point {
    pub energy_j: Joules,
    pub time_s: Option<f64>,
    pub repeats: usize,
    /// The energy's 95% margin, from how far the repeats differ over the whole curve.
    pub margin_pct: Option<f64>,
}

impl Point {
    /// Makes a point from one measurement.
    pub fn new(energy_j: Joules, time_s: Option<f64>) -> Self {
        Self { energy_j, time_s, repeats: 1, margin_pct: None }
    }

    pub fn cost(&self) -> Option<Cost> {
        Some(Cost { time_s: self.time_s?, energy_j: self.energy_j })
    }

    pub fn power(&self) -> Option<Watts> {
        Some(self.cost()?.power())
    }

    /// The 95% margin of the saving against another point, in percentage points.
    pub fn saving_margin_pct(&self, baseline: &Self) -> Option<f64> {
        Some(self.margin_pct?.hypot(baseline.margin_pct?) * (self.energy_j / baseline.energy_j))
    }

    pub fn against(&self, baseline: &Self) -> Gain {
        let times = self.time_s.zip(baseline.time_s);
        Gain::of_ratios(
            self.energy_j / baseline.energy_j,
            times.map(|(ours, theirs)| ours / theirs),
        )
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Measured {
    /// `None` is the stock governor.
    pub gpu_hz: Option<Hertz>,
    #[serde(flatten)]
    pub point: Point,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    pub workload: String,
    pub labels: Labels,
    pub features: Features,
    pub platform: Platform,
    pub basis: WorkUnit,
    /// A curve has at least one point.
    pub points: BTreeMap<Hertz, Point>,
    /// The stock governor, where it was measured.
    pub stock: Option<Point>,
    /// The settings that pin the CPU's or the memory's clock as well as the GPU's.
    pub grid: BTreeMap<Setting, Point>,
}

impl Curve {
    /// The clock with the least energy, and of equals the faster.
    pub fn best(&self) -> (Hertz, Point) {
        let least =
            self.points.iter().rev().min_by(|a, b| a.1.energy_j.0.total_cmp(&b.1.energy_j.0));
        least.map(|(clock, point)| (*clock, *point)).expect("a curve has a point")
    }

    /// The points of the GPU's clock alone, and then the stock governor's.
    pub fn gpu_settings(&self) -> impl Iterator<Item = (Setting, Point)> {
        self.gpu_pins().chain(self.stock.map(|point| (Setting::STOCK, point)))
    }

    /// The same, as reports give them.
    pub fn measured(&self) -> Vec<Measured> {
        self.gpu_settings().map(|(it, point)| Measured { gpu_hz: it.gpu_hz, point }).collect()
    }

    /// The points of the GPU's clock alone, and then the grid's.
    pub fn pinned_settings(&self) -> impl Iterator<Item = (Setting, Point)> {
        self.gpu_pins().chain(self.grid.iter().map(|(setting, point)| (*setting, *point)))
    }

    fn gpu_pins(&self) -> impl Iterator<Item = (Setting, Point)> {
        self.points.iter().map(|(clock, point)| (Setting::gpu(Some(*clock)), *point))
    }

    /// Looks for a knee point among the GPU's clocks, beside the best of them.
    pub fn knee_point(&self) -> Option<KneePoint> {
        let costs =
            self.gpu_settings().filter_map(|(setting, point)| Some((setting, point.cost()?)));
        KneePoint::among(costs, self.best().1.cost()?, self.top().1.cost()?)
    }

    /// Adds `base` for as long as each point takes. The curve is timed, but its stock point need
    /// not be.
    pub fn add_base(&mut self, base: Watts) {
        self.stock.take_if(|stock| stock.time_s.is_none());
        for point in self.points.values_mut().chain(self.grid.values_mut()).chain(&mut self.stock) {
            point.energy_j = point.cost().map_or(point.energy_j, |it| it.with_base(base).energy_j);
        }
    }

    pub fn is_timed(&self) -> bool {
        self.points.values().chain(self.grid.values()).all(|point| point.time_s.is_some())
    }

    /// The highest clock that was measured.
    pub fn top(&self) -> (Hertz, Point) {
        let highest = self.points.last_key_value();
        highest.map(|(clock, point)| (*clock, *point)).expect("a curve has a point")
    }
}
