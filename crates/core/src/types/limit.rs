//! The limits that an owner puts on the whole board.

use serde::{Deserialize, Serialize};

use super::{Celsius, Hertz, Watts};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "limit", content = "value", rename_all = "snake_case")]
pub enum Limit {
    PowerBudget(Watts),
    MaxTemp(Celsius),
    MaxClock(Hertz),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitKind {
    PowerBudget,
    MaxTemp,
    MaxClock,
}

impl Limit {
    pub fn kind(self) -> LimitKind {
        match self {
            Self::PowerBudget(_) => LimitKind::PowerBudget,
            Self::MaxTemp(_) => LimitKind::MaxTemp,
            Self::MaxClock(_) => LimitKind::MaxClock,
        }
    }
}

/// At most one limit of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BoardLimits {
    pub power_budget_w: Option<Watts>,
    pub max_temp_c: Option<Celsius>,
    pub max_clock_hz: Option<Hertz>,
}

impl BoardLimits {
    pub fn each(self) -> impl Iterator<Item = Limit> {
        let limits = [
            self.power_budget_w.map(Limit::PowerBudget),
            self.max_temp_c.map(Limit::MaxTemp),
            self.max_clock_hz.map(Limit::MaxClock),
        ];
        limits.into_iter().flatten()
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    /// These limits, with `limit` in place of any of its kind.
    pub fn with(self, limit: Limit) -> Self {
        match limit {
            Limit::PowerBudget(power) => Self { power_budget_w: Some(power), ..self },
            Limit::MaxTemp(temperature) => Self { max_temp_c: Some(temperature), ..self },
            Limit::MaxClock(clock) => Self { max_clock_hz: Some(clock), ..self },
        }
    }

    pub fn without(self, kinds: &[LimitKind]) -> Self {
        self.each().filter(|limit| !kinds.contains(&limit.kind())).fold(Self::default(), Self::with)
    }

    /// The tighter of each kind.
    pub fn and(self, other: Self) -> Self {
        fn least<T: PartialOrd>(a: Option<T>, b: Option<T>) -> Option<T> {
            if a.is_none() || (b.is_some() && b < a) { b } else { a }
        }
        Self {
            power_budget_w: least(self.power_budget_w, other.power_budget_w),
            max_temp_c: least(self.max_temp_c, other.max_temp_c),
            max_clock_hz: least(self.max_clock_hz, other.max_clock_hz),
        }
    }
}

impl From<Limit> for BoardLimits {
    fn from(limit: Limit) -> Self {
        Self::default().with(limit)
    }
}

/// The highest clocks that a limit allows just now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ceiling {
    #[serde(flatten)]
    pub cause: Limit,
    pub gpu_hz: Hertz,
    /// The CPU is capped only while the GPU's lowest clock is not enough.
    pub cpu_hz: Option<Hertz>,
}

impl Ceiling {
    /// Orders ceilings from the lowest.
    pub fn rank(&self) -> (Hertz, Hertz) {
        (self.gpu_hz, self.cpu_hz.unwrap_or(Hertz(u64::MAX)))
    }
}
