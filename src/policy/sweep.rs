//! Visits each clock in turn while a job trains.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::window::Window;
use super::{Capabilities, Disturbance, Event, Notice, PhaseName, Policy, Timing, View};
use crate::units::{Hertz, Knob, Setting};

/// A longer table, such as Thor's 141 steps, is thinned to this many.
const MOST_CLOCKS: usize = 16;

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

impl std::fmt::Display for Visit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let phase = self.phase.map(|phase| format!("{phase} at ")).unwrap_or_default();
        f.pad(&format!("{phase}{}", self.setting))
    }
}

/// The clocks within reach and, where it has a say, the stock governor.
pub fn settings(capabilities: &Capabilities) -> Vec<Setting> {
    let clocks = thinned(&capabilities.clocks(), MOST_CLOCKS).into_iter().map(Some);
    clocks.chain((!capabilities.found_pinned).then_some(None)).map(Setting::gpu).collect()
}

/// A coarse grid over the GPU's clock and those of `knobs` that the board can set.
pub fn grid(capabilities: &Capabilities, knobs: &[Knob]) -> Vec<Setting> {
    // Under a fifth of its top, a CPU or memory clock all but stops the board.
    let coarse = |clocks: &[Hertz], most| {
        let top = clocks.last().map_or(0, |top| top.0);
        thinned(&clocks[clocks.partition_point(|clock| clock.0 * 5 < top)..], most)
    };
    let mut grid: Vec<_> =
        coarse(&capabilities.clocks(), 4).into_iter().map(Some).map(Setting::gpu).collect();
    for (knob, clocks) in capabilities
        .others
        .iter()
        .filter(|(knob, clocks)| knobs.contains(knob) && !clocks.is_empty())
    {
        let clocks = coarse(clocks, if *knob == Knob::Cpu { 4 } else { 3 });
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
    if settings <= 12 { 3 } else { 2 }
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

pub(super) struct Sweep {
    timing: Timing,
    /// Each visit, and whether it has been spoiled once already.
    queue: VecDeque<(Visit, bool)>,
    /// None while another job has the GPU too.
    window: Option<Window>,
    wanted: Setting,
    has_warned: bool,
}

impl Sweep {
    pub fn new(visits: &[Visit], timing: Timing) -> Self {
        let queue = visits.iter().map(|visit| (*visit, false)).collect();
        Self {
            timing,
            queue,
            window: Some(Window::new(timing, None)),
            wanted: Setting::default(),
            has_warned: false,
        }
    }

    fn measure(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        let Some(&(visit, is_retry)) = self.queue.front() else { return };
        if !view.alone {
            if self.window.take().is_some() {
                let message = "another job is using the GPU; the sweep waits until it ends";
                notices.push(Notice::Warning(message.to_owned()));
            }
            return;
        }
        let window = self.window.get_or_insert_with(|| Window::new(self.timing, None));
        if event == Event::Pause {
            window.pause(view);
        }
        if window.is_starved() && !std::mem::replace(&mut self.has_warned, true) {
            notices.push(Notice::Warning(
                "the job pauses before the power sensor can settle, so the sweep makes no \
                 progress; evaluate and save less often, or use --whole-runs"
                    .to_owned(),
            ));
        }
        if event == Event::Step
            && let Some(measurement) = window.step(view)
        {
            self.queue.pop_front();
            self.window = Some(Window::new(self.timing, Some(view.now)));
            if measurement.marks.is_empty() || is_retry {
                notices.push(Notice::Measured(visit, measurement));
            } else {
                self.queue.push_back((visit, true));
                let cause = Disturbance::explain(&measurement.marks);
                notices.push(Notice::Note(format!("{visit}: {cause}; measuring it again later")));
            }
        }
    }
}

impl Policy for Sweep {
    fn on(&mut self, event: Event, view: &View, notices: &mut Vec<Notice>) {
        self.measure(event, view, notices);
        let visit = self.queue.front().filter(|_| self.window.is_some());
        self.wanted = visit.map(|(visit, _)| visit.setting_now(view)).unwrap_or_default();
    }

    fn wants(&self) -> Setting {
        self.wanted
    }

    fn is_measuring(&self) -> bool {
        self.window.is_some() && !self.queue.is_empty()
    }
}
