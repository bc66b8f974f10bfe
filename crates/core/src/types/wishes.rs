//! What one job wants of each clock.

use serde::{Deserialize, Serialize};

use super::{Capabilities, Hertz, Setting};

/// What a job wants of one clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wish {
    /// The job accepts whatever suits the others.
    NoOpinion,
    /// The stock governor, which under load goes to the top.
    Stock,
    Pin(Hertz),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wishes {
    pub gpu: Wish,
    pub cpu: Wish,
    pub mem: Wish,
}

impl Wishes {
    /// The wishes of a job that runs and leaves the GPU's clock to others. It has not agreed to a
    /// slow CPU or memory.
    pub const BYSTANDER: Self = Self { gpu: Wish::NoOpinion, cpu: Wish::Stock, mem: Wish::Stock };

    /// The wishes for just `setting`. A clock that it does not pin is left to the stock governor.
    pub fn of(setting: Setting) -> Self {
        let wish = |clock: Option<Hertz>| clock.map_or(Wish::Stock, Wish::Pin);
        Self { gpu: wish(setting.gpu_hz), cpu: wish(setting.cpu_hz), mem: wish(setting.mem_hz) }
    }

    pub fn pins(self) -> Setting {
        let pin = |wish| if let Wish::Pin(clock) = wish { Some(clock) } else { None };
        Setting { gpu_hz: pin(self.gpu), cpu_hz: pin(self.cpu), mem_hz: pin(self.mem) }
    }

    /// These wishes, without any that could slow other work. The only pin that stays is the GPU's
    /// at `top_hz`.
    pub fn no_slower_than_stock(self, top_hz: Hertz) -> Self {
        let is_slower = matches!(self.gpu, Wish::Pin(clock) if clock < top_hz);
        Self { gpu: if is_slower { Wish::Stock } else { self.gpu }, ..Self::BYSTANDER }
    }

    /// These wishes, with each pin moved to a clock that may be used.
    pub fn within(self, capabilities: &Capabilities) -> Self {
        let allowed = Self::of(capabilities.allow_setting(self.pins()));
        let keep = |own, allowed| if own == Wish::NoOpinion { own } else { allowed };
        Self {
            gpu: keep(self.gpu, allowed.gpu),
            cpu: keep(self.cpu, allowed.cpu),
            mem: keep(self.mem, allowed.mem),
        }
    }
}

/// Which settings a job can bear for the sake of another job's saving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tolerance {
    /// The lowest GPU clock that it can bear.
    pub floor_hz: Hertz,
    pub accepts_stock: bool,
}

impl Tolerance {
    pub const ANY: Self = Self { floor_hz: Hertz(0), accepts_stock: true };
    /// Work that nothing is known of can bear only the stock governor.
    pub const STOCK: Self = Self { floor_hz: Hertz(u64::MAX), accepts_stock: true };
    pub const NONE: Self = Self { floor_hz: Hertz(u64::MAX), accepts_stock: false };

    /// What both jobs can bear.
    pub fn and(self, other: Self) -> Self {
        Self {
            floor_hz: self.floor_hz.max(other.floor_hz),
            accepts_stock: self.accepts_stock && other.accepts_stock,
        }
    }

    pub fn bears(self, setting: Setting) -> bool {
        setting.gpu_hz.map_or(self.accepts_stock, |clock| clock >= self.floor_hz)
    }
}
