//! Makes one setting of what all jobs wish for, so that none is slowed for another's saving.

use crate::types::{Hertz, Knob, Setting, Wish, Wishes};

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
