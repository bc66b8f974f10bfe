//! Makes one setting of what all jobs wish for, so that none is slowed for another's saving.

use serde::{Deserialize, Serialize};

use crate::capabilities::Capabilities;
use crate::setting::{Knob, Setting};
use crate::units::Hertz;

/// What a job wants of one clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wish {
    /// Whatever suits the others.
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
    /// Of a job that runs and leaves the GPU's clock to others. It has not agreed to a slow CPU or
    /// memory.
    pub const BYSTANDER: Self = Self { gpu: Wish::NoOpinion, cpu: Wish::Stock, mem: Wish::Stock };

    /// For just `setting`: what that does not pin is the stock governor's.
    pub fn of(setting: Setting) -> Self {
        let wish = |clock: Option<Hertz>| clock.map_or(Wish::Stock, Wish::Pin);
        Self { gpu: wish(setting.gpu_hz), cpu: wish(setting.cpu_hz), mem: wish(setting.mem_hz) }
    }

    pub fn pins(self) -> Setting {
        let pin = |wish| if let Wish::Pin(clock) = wish { Some(clock) } else { None };
        Setting { gpu_hz: pin(self.gpu), cpu_hz: pin(self.cpu), mem_hz: pin(self.mem) }
    }

    /// These wishes, without any that could slow other work. Of pins, only the GPU's at `top_hz` can't.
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

/// The highest pin wins. Where one job wants a pin and another the stock governor, the GPU gets
/// `top_hz`, which slows neither. The CPU and the memory serve the whole board, and are left free.
pub fn arbitrate(all: &[Wishes], top_hz: Hertz) -> Setting {
    let settle = |of: fn(&Wishes) -> Wish, knob, against_stock| {
        let highest = all.iter().filter_map(|wishes| wishes.pins().get(knob)).max()?;
        let is_contested = all.iter().any(|wishes| of(wishes) == Wish::Stock);
        if is_contested { against_stock } else { Some(highest) }
    };
    Setting {
        gpu_hz: settle(|wishes| wishes.gpu, Knob::Gpu, Some(top_hz)),
        cpu_hz: settle(|wishes| wishes.cpu, Knob::Cpu, None),
        mem_hz: settle(|wishes| wishes.mem, Knob::Mem, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOP: Hertz = Hertz(9);

    fn setting(gpu: Option<u64>, mem: Option<u64>) -> Setting {
        Setting::gpu(gpu.map(Hertz)).with(Knob::Mem, mem.map(Hertz))
    }

    #[test]
    fn no_job_is_slowed_for_anothers_saving() {
        let low = Wishes::of(setting(Some(3), Some(2)));
        for (other, expected) in [
            (low, setting(Some(3), Some(2))),
            (Wishes::of(setting(Some(5), Some(1))), setting(Some(5), Some(2))),
            (Wishes::of(setting(Some(1), None)), setting(Some(3), None)),
            (Wishes::of(Setting::default()), setting(Some(9), None)),
            (Wishes::BYSTANDER, setting(Some(3), None)),
        ] {
            assert_eq!(arbitrate(&[low, other], TOP), expected);
            assert_eq!(arbitrate(&[other, low], TOP), expected);
        }
    }

    #[test]
    fn without_a_pin_the_stock_governor_stays() {
        let stock = Wishes::of(Setting::default());
        for all in [&[][..], &[stock, stock], &[stock, Wishes::BYSTANDER]] {
            assert_eq!(arbitrate(all, TOP), Setting::default());
        }
    }
}
