//! What a policy asks of the board just now.

use crate::outcome::Motive;
use crate::search::{Tuner, View};
use crate::types::{Arm, Setting, Tolerance, Wish, Wishes};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Bid {
    pub wishes: Wishes,
    pub motive: Motive,
    /// What the job can bear in place of its wishes.
    pub tolerance: Tolerance,
    /// The arm that the wishes are a part of, where that is more than one setting.
    pub arm: Option<Arm>,
    /// A request is running late, so the GPU goes to its top clock. The time is booked to the wishes
    /// all the same, since a setting that often needs hurrying costs what that hurrying costs.
    pub is_hurried: bool,
    pub grip: Grip,
    /// The sensors are to be read often.
    pub is_measuring: bool,
    /// The job would try a higher clock, had a limit not barred it.
    pub is_held_back: bool,
}

/// Whether a clock stays pinned while the GPU has no work. A pin holds the voltage up even then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grip {
    /// The clock is only a cap, with the stock governor free beneath it.
    Cap,
    /// The pin becomes a cap once the GPU's load has shown no work for a while.
    WhileBusy,
    Pin,
}

impl Bid {
    /// A bid that bears nothing slower than its wishes.
    pub fn new(wishes: Wishes, motive: Motive) -> Self {
        let tolerance = match wishes.gpu {
            Wish::NoOpinion => Tolerance::ANY,
            Wish::Stock => Tolerance::STOCK,
            Wish::Pin(clock) => Tolerance { floor_hz: clock, accepts_stock: false },
        };
        let (arm, is_hurried, is_measuring, is_held_back) = Default::default();
        Self {
            wishes,
            motive,
            tolerance,
            arm,
            is_hurried,
            grip: Grip::WhileBusy,
            is_measuring,
            is_held_back,
        }
    }

    pub fn of(setting: Setting, motive: Motive) -> Self {
        Self::new(Wishes::of(setting), motive)
    }

    /// What `tuner` wants. `motive` is the reason for it, unless it is a probe.
    pub fn of_tuner(tuner: &Tuner, motive: Motive, view: &View) -> Self {
        Self {
            tolerance: tuner.tolerance(),
            is_measuring: tuner.is_measuring(view),
            is_held_back: tuner.is_held_back(),
            ..Self::of(tuner.setting(), if tuner.is_probing() { Motive::Probe } else { motive })
        }
    }
}
