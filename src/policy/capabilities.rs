//! The clocks that a policy may choose from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::dataset::Platform;
use crate::model::Model;
use crate::units::{Hertz, Knob, Setting};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capabilities {
    /// Its rails are those of module power, or empty where the board has no such figure.
    pub platform: Platform,
    /// The labels of every rail that is read.
    pub rails: Vec<String>,
    /// The GPU's whole table, ascending.
    pub table: Vec<Hertz>,
    /// The lowest and highest entries of the table that may be used.
    pub floor: Hertz,
    pub cap: Hertz,
    /// What keeps the cap under the top of the table, and how to lift it.
    pub cap_reason: Option<String>,
    /// The GPU was found pinned, so the stock governor has no say and can't be measured.
    pub found_pinned: bool,
    /// A desktop or server card, whose clocks mean nothing to a Jetson's tree.
    pub is_card: bool,
    /// The usable clocks of the CPU and the memory, ascending, where the board can set them.
    pub others: BTreeMap<Knob, Vec<Hertz>>,
    /// Why a knob that was asked for is not among them.
    pub barred: BTreeMap<Knob, String>,
}

impl Capabilities {
    pub fn clocks(&self) -> Vec<Hertz> {
        self.table.iter().copied().filter(|clock| (self.floor..=self.cap).contains(clock)).collect()
    }

    /// The usable clock closest to `wanted`.
    pub fn allow(&self, wanted: Hertz) -> Hertz {
        wanted.nearest(self.table.iter().copied()).unwrap_or(self.cap).max(self.floor).min(self.cap)
    }

    /// On a card that `model` was not trained on, the clock at the same share of the top as its own.
    pub fn scaled(&self, model: &Model, clock: Hertz) -> Option<Hertz> {
        let is_foreign =
            self.is_card && model.board.is_some() && model.board != self.platform.board;
        let share = clock.mhz() / model.top_hz.mhz();
        is_foreign.then(|| self.allow(Hertz::from_mhz(share * self.cap.mhz())))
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

    /// A warning for each of `knobs` that this board can't set.
    pub fn lacking(&self, knobs: &[Knob]) -> impl Iterator<Item = String> {
        let lacks = |knob: &&Knob| self.others.get(knob).is_none_or(Vec::is_empty);
        knobs.iter().filter(lacks).map(|knob| {
            let why = self.barred.get(knob).map(|why| format!(": {why}")).unwrap_or_default();
            format!("this board's {knob} clock can't be set; going on without it{why}")
        })
    }

    /// Why [`Self::allow`] moves `wanted`, if it does.
    pub fn objection(&self, wanted: Hertz) -> Option<String> {
        let allowed = self.allow(wanted);
        if wanted.means(allowed) {
            None
        } else if wanted > self.cap {
            let why = self.cap_reason.as_deref().unwrap_or("it is this board's top clock");
            Some(format!("{wanted} is above the cap and was lowered to {allowed}: {why}"))
        } else if wanted < self.floor && self.floor > self.table[0] {
            Some(format!("{wanted} is below min_clock and was raised to {allowed}"))
        } else {
            Some(format!("this board has no step of {wanted}; the nearest is {allowed}"))
        }
    }

    /// This reach without the clocks under `min_clock`. The cap outranks it.
    pub fn above(&self, min_clock: Option<Hertz>) -> Self {
        let high_enough =
            |clock: &Hertz| min_clock.is_none_or(|min| *clock >= min || min.means(*clock));
        let floor = self.clocks().into_iter().find(high_enough).unwrap_or(self.cap);
        Self { floor, ..self.clone() }
    }
}
