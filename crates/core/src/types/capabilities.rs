//! What a board offers: the clocks that a policy may choose from, and its sensors.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Hertz, Knob, SensorLag, Setting};

/// Where energy was measured. Figures from different platforms do not compare.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Platform {
    pub board: Option<String>,
    pub power_mode: Option<String>,
    /// The labels summed into the energy, sorted; empty where the data does not say.
    pub rails: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capabilities {
    /// Its rails are those of module power, or empty where the board has no such figure.
    pub platform: Platform,
    /// The labels of every rail that is read.
    pub rails: Vec<String>,
    pub sensor_lag: SensorLag,
    /// The GPU's whole table, ascending.
    pub table: Vec<Hertz>,
    /// The lowest and highest entries of the table that may be used.
    pub floor: Hertz,
    pub cap: Hertz,
    pub floor_reason: Option<FloorReason>,
    pub cap_reason: Option<CapReason>,
    /// The GPU was found held at one clock, which then takes the stock governor's place.
    pub found_pinned: bool,
    pub quirks: Vec<Quirk>,
    /// A desktop or server card, whose clocks mean nothing to a Jetson's tree.
    pub is_card: bool,
    /// The usable clocks of the CPU and the memory, ascending, where the board can set them.
    pub others: BTreeMap<Knob, Vec<Hertz>>,
    /// The board's error for each knob that was asked for and is not among them.
    pub barred: BTreeMap<Knob, String>,
}

/// How a board differs from what its owner may expect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quirk {
    /// devfreq has this governor, which does not follow the load.
    StaticGovernor(String),
    ScalingOff,
    /// nvpmodel names a mode, and its configuration does not give that mode's cap.
    ModeCapUnknown,
    /// The driver lists no clocks. This holds its error.
    NoClocks(String),
}

impl Quirk {
    pub fn stops_stock_governor(&self) -> bool {
        matches!(self, Self::StaticGovernor(_) | Self::ScalingOff)
    }
}

/// What keeps the cap under the top of the table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CapReason {
    /// The owner's own limit, as it was found.
    Found { cap: Hertz },
    /// The limit on the clock that jetgov was given.
    MaxClock { cap: Hertz },
    /// `maxn_id` is that of the mode without a cap, if that is another.
    PowerMode { cap: Hertz, name: String, maxn_id: Option<u32> },
}

/// What keeps the floor above the bottom of the table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FloorReason {
    /// The owner's own limit, as it was found.
    Found,
    /// The power mode of this name.
    PowerMode(String),
    MinClock,
}

/// A clock that was asked for, and the one that is used instead.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Adjustment {
    pub wanted: Hertz,
    pub allowed: Hertz,
    pub cause: AdjustmentCause,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AdjustmentCause {
    AboveCap(Option<CapReason>),
    BelowFloor(FloorReason),
    NoSuchStep,
}

impl Capabilities {
    pub fn clocks(&self) -> Vec<Hertz> {
        self.table.iter().copied().filter(|clock| (self.floor..=self.cap).contains(clock)).collect()
    }

    /// The usable clocks of each of `knobs` that the board can set, besides the GPU's.
    pub fn clocks_of(&self, knobs: &[Knob]) -> impl Iterator<Item = (Knob, &[Hertz])> {
        let others = self.others.iter().map(|(knob, clocks)| (*knob, clocks.as_slice()));
        others.filter(|(knob, clocks)| knobs.contains(knob) && !clocks.is_empty())
    }

    /// The GPU's cap, and the highest clock of each of `knobs` that the board can set.
    pub fn top(&self, knobs: &[Knob]) -> Setting {
        self.clocks_of(knobs).fold(Setting::gpu(Some(self.cap)), |top, (knob, clocks)| {
            top.with(knob, clocks.last().copied())
        })
    }

    /// The usable clock closest to `wanted`.
    pub fn allow(&self, wanted: Hertz) -> Hertz {
        wanted.nearest(self.table.iter().copied()).unwrap_or(self.cap).max(self.floor).min(self.cap)
    }

    /// The usable setting closest to `wanted`.
    pub fn allow_setting(&self, wanted: Setting) -> Setting {
        let gpu = Setting::gpu(wanted.gpu_hz.map(|clock| self.allow(clock)));
        self.others.iter().fold(gpu, |setting, (knob, clocks)| {
            setting.with(
                *knob,
                wanted.get(*knob).and_then(|clock| clock.nearest(clocks.iter().copied())),
            )
        })
    }

    /// How [`Self::allow`] moves `wanted`, if it does.
    pub fn adjustment(&self, wanted: Hertz) -> Option<Adjustment> {
        let allowed = self.allow(wanted);
        if wanted.means(allowed) {
            return None;
        }
        let cause = if wanted > self.cap {
            AdjustmentCause::AboveCap(self.cap_reason.clone())
        } else if let Some(reason) = self.floor_reason.clone().filter(|_| wanted < self.floor) {
            AdjustmentCause::BelowFloor(reason)
        } else {
            AdjustmentCause::NoSuchStep
        };
        Some(Adjustment { wanted, allowed, cause })
    }

    /// These capabilities, without the clocks under `min_clock`. The cap outranks it.
    pub fn above(&self, min_clock: Option<Hertz>) -> Self {
        let high_enough =
            |clock: &Hertz| min_clock.is_none_or(|min| *clock >= min || min.means(*clock));
        let floor = self.clocks().into_iter().find(high_enough).unwrap_or(self.cap);
        if floor == self.floor {
            return self.clone();
        }
        Self { floor, floor_reason: Some(FloorReason::MinClock), ..self.clone() }
    }

    /// These capabilities, without the clocks above `max_clock`. The floor outranks it.
    pub fn under(&self, max_clock: Option<Hertz>) -> Self {
        match max_clock.map(|clock| self.at_most(clock)).filter(|cap| *cap < self.cap) {
            Some(cap) => {
                Self { cap, cap_reason: Some(CapReason::MaxClock { cap }), ..self.clone() }
            }
            None => self.clone(),
        }
    }

    /// The highest usable clock that does not exceed `most`, and else the floor.
    pub fn at_most(&self, most: Hertz) -> Hertz {
        let fits = |clock: &Hertz| *clock <= most || most.means(*clock);
        self.table.iter().copied().rfind(fits).unwrap_or(self.floor).clamp(self.floor, self.cap)
    }
}

/// At most `most` of `clocks`, evenly spread and with both ends.
pub fn thinned(clocks: &[Hertz], most: usize) -> Vec<Hertz> {
    if clocks.len() <= most {
        return clocks.to_vec();
    }
    (0..most).map(|index| clocks[index * (clocks.len() - 1) / (most - 1)]).collect()
}
