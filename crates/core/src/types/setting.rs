//! The clocks of a board, and the range that the kernel keeps each of them in.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Hertz;

/// The clocks that a board runs at. `None` leaves that clock to the stock governor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Setting {
    pub gpu_hz: Option<Hertz>,
    pub cpu_hz: Option<Hertz>,
    pub mem_hz: Option<Hertz>,
}

/// One clock of a [`Setting`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Knob {
    Gpu,
    Cpu,
    Mem,
}

impl Knob {
    pub const ALL: [Self; 3] = [Self::Gpu, Self::Cpu, Self::Mem];

    pub fn besides_gpu(knobs: &[Self]) -> Vec<Self> {
        knobs.iter().copied().filter(|knob| *knob != Self::Gpu).collect()
    }
}

impl fmt::Display for Knob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Gpu => "GPU",
            Self::Cpu => "CPU",
            Self::Mem => "memory",
        })
    }
}

impl Setting {
    pub const STOCK: Self = Self { gpu_hz: None, cpu_hz: None, mem_hz: None };

    pub fn with(mut self, knob: Knob, clock: Option<Hertz>) -> Self {
        *match knob {
            Knob::Gpu => &mut self.gpu_hz,
            Knob::Cpu => &mut self.cpu_hz,
            Knob::Mem => &mut self.mem_hz,
        } = clock;
        self
    }

    pub fn get(self, knob: Knob) -> Option<Hertz> {
        match knob {
            Knob::Gpu => self.gpu_hz,
            Knob::Cpu => self.cpu_hz,
            Knob::Mem => self.mem_hz,
        }
    }

    /// A setting that leaves every clock but the GPU's to the stock governor.
    pub fn gpu(gpu_hz: Option<Hertz>) -> Self {
        Self { gpu_hz, ..Self::default() }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.gpu_hz.map_or("auto".to_owned(), |clock| clock.to_string());
        for knob in [Knob::Cpu, Knob::Mem] {
            text.extend(self.get(knob).map(|clock| format!(", {knob} {clock}")));
        }
        f.pad(&text)
    }
}

/// What the board is asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Demand {
    pub setting: Setting,
    /// The GPU's clock is only an upper limit, and the stock governor is free beneath it.
    pub is_cap: bool,
    /// So is the CPU's.
    pub is_cpu_cap: bool,
}

/// The range that one clock may move in, such as devfreq's `min_freq` and `max_freq`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    #[serde(rename = "min_hz")]
    pub min: Hertz,
    #[serde(rename = "max_hz")]
    pub max: Hertz,
}

/// One end of [`Limits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RangeEnd {
    Min,
    Max,
}

impl Limits {
    pub fn pin(clock: Hertz) -> Self {
        Self { min: clock, max: clock }
    }

    /// Whether the range leaves the stock governor no choice. The two files are read one after the
    /// other, so a min can read as above the max.
    pub fn is_pin(self) -> bool {
        self.min >= self.max
    }

    /// The writes that lead to `target` without min ever passing max, which Linux 4.9 refuses.
    pub fn writes_to(self, target: Self) -> [(RangeEnd, Hertz); 2] {
        let min = (RangeEnd::Min, target.min);
        let max = (RangeEnd::Max, target.max);
        if target.max > self.max { [max, min] } else { [min, max] }
    }

    pub fn with(self, (bound, clock): (RangeEnd, Hertz)) -> Self {
        match bound {
            RangeEnd::Min => Self { min: clock, ..self },
            RangeEnd::Max => Self { max: clock, ..self },
        }
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.min == self.max {
            write!(f, "{}", self.max)
        } else {
            write!(f, "{} to {}", self.min.mhz(), self.max)
        }
    }
}
