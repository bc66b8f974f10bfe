//! Makes one setting of what all jobs bid for, so that none is slowed for another's saving.

use crate::outcome::Motive;
use crate::policy::Bid;
use crate::types::{Capabilities, Hertz, Knob, Setting, Wish, Wishes};

/// One job's probe is granted if all the others can bear it, and they all learn from it. Otherwise the
/// highest pin wins. Where one job wants a pin and another the stock governor, the GPU is left to that
/// governor if all can bear it, and else gets `top_hz`. The CPU and the memory serve the whole board,
/// and are left free.
pub fn arbitrate(bids: &[Bid], top_hz: Hertz) -> Setting {
    let is_borne = |setting: Setting| {
        bids.iter().all(|bid| bid.wishes == Wishes::of(setting) || bid.tolerance.bears(setting))
    };
    let probes = bids.iter().filter(|bid| bid.motive == Motive::Probe).map(|bid| bid.wishes.pins());
    let granted = probes.into_iter().find(|it| *it == Setting::gpu(it.gpu_hz) && is_borne(*it));
    let settle = |of: fn(&Wishes) -> Wish, knob, against_stock| {
        let highest = bids.iter().filter_map(|bid| bid.wishes.pins().get(knob)).max()?;
        let is_contested = bids.iter().any(|bid| of(&bid.wishes) == Wish::Stock);
        if is_contested { against_stock } else { Some(highest) }
    };
    granted.unwrap_or(Setting {
        gpu_hz: settle(
            |wishes| wishes.gpu,
            Knob::Gpu,
            (!is_borne(Setting::STOCK)).then_some(top_hz),
        ),
        cpu_hz: settle(|wishes| wishes.cpu, Knob::Cpu, None),
        mem_hz: settle(|wishes| wishes.mem, Knob::Mem, None),
    })
}

/// The setting that the board is to have, where the bids have come to `settled`. A hurried request
/// takes every clock that is pinned, and the GPU's, to its top.
pub fn hurried(bids: &[Bid], settled: Setting, capabilities: &Capabilities) -> Setting {
    let pinned = Vec::from_iter(Knob::ALL.into_iter().filter(|knob| settled.get(*knob).is_some()));
    if bids.iter().any(|bid| bid.is_hurried) { capabilities.top(&pinned) } else { settled }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Tolerance;

    const TOP: Hertz = Hertz(9);

    fn setting(gpu: Option<u64>, mem: Option<u64>) -> Setting {
        Setting::gpu(gpu.map(Hertz)).with(Knob::Mem, mem.map(Hertz))
    }

    fn bid(gpu: Option<u64>, mem: Option<u64>) -> Bid {
        Bid::of(setting(gpu, mem), Motive::Choice)
    }

    fn assert_either_way(bids: [Bid; 2], expected: Setting) {
        assert_eq!(arbitrate(&bids, TOP), expected);
        assert_eq!(arbitrate(&[bids[1], bids[0]], TOP), expected);
    }

    #[test]
    fn no_job_is_slowed_for_anothers_saving() {
        let low = bid(Some(3), Some(2));
        for (other, expected) in [
            (low, setting(Some(3), Some(2))),
            (bid(Some(5), Some(1)), setting(Some(5), Some(2))),
            (bid(Some(1), None), setting(Some(3), None)),
            (bid(None, None), setting(Some(9), None)),
            (Bid::new(Wishes::BYSTANDER, Motive::Choice), setting(Some(3), None)),
        ] {
            assert_either_way([low, other], expected);
        }
    }

    #[test]
    fn the_stock_governor_stays_where_no_job_needs_a_pin() {
        assert_eq!(arbitrate(&[], TOP), Setting::STOCK);
        let easy = Bid { tolerance: Tolerance::ANY, ..bid(Some(3), None) };
        for other in [bid(None, None), Bid::new(Wishes::BYSTANDER, Motive::Choice), easy] {
            assert_either_way([bid(None, None), other], Setting::STOCK);
        }
    }

    #[test]
    fn a_probe_is_granted_only_as_far_as_the_others_can_bear_it() {
        let probe = |gpu| Bid::of(setting(gpu, None), Motive::Probe);
        let tolerance = Tolerance { floor_hz: Hertz(4), accepts_stock: false };
        let bounded = Bid { tolerance, ..bid(Some(6), None) };
        for (asked, given) in [(Some(4), Some(4)), (Some(3), Some(6)), (None, Some(9))] {
            assert_either_way([probe(asked), bounded], setting(given, None));
        }
    }
}
