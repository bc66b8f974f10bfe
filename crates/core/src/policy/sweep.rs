//! Visits each clock in turn while a job trains.

use alloc::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Event, Policy, View};
use crate::arbiter::Wishes;
use crate::capabilities::Capabilities;
use crate::measure::{PhaseName, Timing, Window};
use crate::notice::{Motive, Note, Notice, Warning};
use crate::prelude::*;
use crate::setting::{Knob, Setting};
use crate::units::Hertz;

struct SweepTuning {
    /// A longer table, such as Thor's 141 steps, is thinned to this many clocks.
    most_clocks: usize,
    /// The clocks of the GPU, the CPU and the memory in a grid, whose size is their product.
    grid_clocks: [usize; 3],
    /// Under one part in this many of its top, a CPU or memory clock all but stops the board.
    grid_floor_divisor: u64,
    /// Three rounds of up to this many settings fit into 3 minutes; more settings get two.
    most_settings_for_three_rounds: usize,
}

const TUNING: SweepTuning = SweepTuning {
    most_clocks: 16,
    grid_clocks: [4, 4, 3],
    grid_floor_divisor: 5,
    most_settings_for_three_rounds: 12,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Visit {
    pub setting: Setting,
    /// From 1.
    pub repeat: u32,
    /// The setting is for this phase alone, and the others keep the top clock.
    pub phase: Option<PhaseName>,
}

impl Visit {
    pub fn new(setting: Setting, repeat: u32) -> Self {
        Self { setting, repeat, phase: None }
    }

    fn setting_now(self, view: &View) -> Setting {
        let is_elsewhere = self.phase.is_some() && self.phase != view.phases.current(view.now);
        if is_elsewhere { Setting::gpu(Some(view.capabilities.cap)) } else { self.setting }
    }
}

/// The usable clocks and, where it has a say, the stock governor.
pub fn settings(capabilities: &Capabilities) -> Vec<Setting> {
    let clocks = thinned(&capabilities.clocks(), TUNING.most_clocks).into_iter().map(Some);
    clocks.chain((!capabilities.found_pinned).then_some(None)).map(Setting::gpu).collect()
}

/// A coarse grid over the GPU's clock and those of `knobs` that the board can set.
pub fn grid(capabilities: &Capabilities, knobs: &[Knob]) -> Vec<Setting> {
    let [gpu_clocks, cpu_clocks, mem_clocks] = TUNING.grid_clocks;
    let coarse = |clocks: &[Hertz], most| {
        let top = clocks.last().map_or(0, |top| top.0);
        thinned(
            &clocks[clocks.partition_point(|clock| clock.0 * TUNING.grid_floor_divisor < top)..],
            most,
        )
    };
    let mut grid: Vec<_> = coarse(&capabilities.clocks(), gpu_clocks)
        .into_iter()
        .map(Some)
        .map(Setting::gpu)
        .collect();
    for (knob, clocks) in capabilities
        .others
        .iter()
        .filter(|(knob, clocks)| knobs.contains(knob) && !clocks.is_empty())
    {
        let clocks = coarse(clocks, if *knob == Knob::Cpu { cpu_clocks } else { mem_clocks });
        let with_each =
            |setting: Setting| clocks.iter().map(move |clock| setting.with(*knob, Some(*clock)));
        grid = grid.into_iter().flat_map(with_each).collect();
    }
    grid.retain(|setting| *setting != Setting::gpu(setting.gpu_hz));
    grid
}

/// At most `most` of `clocks`, evenly spread and with both ends.
pub fn thinned(clocks: &[Hertz], most: usize) -> Vec<Hertz> {
    if clocks.len() <= most {
        return clocks.to_vec();
    }
    (0..most).map(|index| clocks[index * (clocks.len() - 1) / (most - 1)]).collect()
}

/// As many rounds as fit into 3 minutes.
pub fn default_rounds(settings: usize) -> u32 {
    if settings <= TUNING.most_settings_for_three_rounds { 3 } else { 2 }
}

/// Each round in an order of its own, so that a warming board favours no clock.
pub fn shuffled_rounds(settings: &[Setting], rounds: u32, seed: u64) -> Vec<Visit> {
    let mut random = fastrand::Rng::with_seed(seed);
    let round = |repeat| {
        let mut visits: Vec<_> =
            settings.iter().map(|&setting| Visit::new(setting, repeat)).collect();
        random.shuffle(&mut visits);
        visits
    };
    (1..=rounds).flat_map(round).collect()
}

struct QueuedVisit {
    visit: Visit,
    /// It has been spoiled once already.
    is_retry: bool,
}

pub(super) struct Sweep {
    timing: Timing,
    queue: VecDeque<QueuedVisit>,
    /// None while another job has the GPU too.
    window: Option<Window>,
    /// None while nothing is measured.
    wanted: Option<Setting>,
    has_warned: bool,
}

impl Sweep {
    pub fn new(visits: &[Visit], timing: Timing) -> Self {
        Self {
            timing,
            queue: visits.iter().map(|&visit| QueuedVisit { visit, is_retry: false }).collect(),
            window: Some(Window::new(timing, None)),
            wanted: None,
            has_warned: false,
        }
    }

    fn measure(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        let Some(&QueuedVisit { visit, is_retry }) = self.queue.front() else { return };
        if !view.alone {
            if self.window.take().is_some() {
                notices.push(Notice::Warning(Warning::SweepWaits));
            }
            return;
        }
        let window = self.window.get_or_insert_with(|| Window::new(self.timing, None));
        if event == Event::Pause {
            window.pause(view);
        }
        if window.is_starved() && !self.has_warned {
            self.has_warned = true;
            notices.push(Notice::Warning(Warning::SweepStarved));
        }
        if event == Event::Step
            && let Some(measurement) = window.step(view)
        {
            self.queue.pop_front();
            self.window = Some(Window::new(self.timing, Some(view.now)));
            if measurement.marks.is_empty() || is_retry {
                notices.push(Notice::Measured(visit, measurement));
            } else {
                self.queue.push_back(QueuedVisit { visit, is_retry: true });
                notices.push(Notice::Note(Note::Remeasuring(visit, measurement.marks)));
            }
        }
    }
}

impl Policy for Sweep {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        self.measure(event, view, notices);
        self.wanted = match self.queue.front() {
            Some(queued) if self.window.is_some() => Some(queued.visit.setting_now(view)),
            _ => None,
        };
    }

    fn wishes(&self) -> Wishes {
        self.wanted.map_or(Wishes::BYSTANDER, Wishes::of)
    }

    fn motive(&self) -> Motive {
        if self.is_measuring() { Motive::Measurement } else { Motive::Waiting }
    }

    fn is_measuring(&self) -> bool {
        self.wanted.is_some()
    }
}
