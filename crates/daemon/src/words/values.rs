//! Goals, platforms, gains, and values that could not be read.

use jetgov_core::outcome::{KneePoint, Visit};
use jetgov_core::types::{
    Adjustment, AdjustmentCause, BadValue, CapReason, Expected, FloorReason, Gain, Goal, Objective,
    Platform, Setting,
};

use super::Describe;
use crate::text::printable;

impl Describe for BadValue {
    fn describe(&self) -> String {
        let fault = match self.expected {
            Expected::Clock => "is not a clock; write it with a unit, as in 612MHz".to_owned(),
            Expected::Power => {
                "is not a power of 0.1 to 5000 W; write it with a unit, as in 30W".to_owned()
            }
            Expected::Temperature => {
                "is not a temperature of 30 to 110 °C; write it with its unit, as in 70C".to_owned()
            }
            Expected::Count => "is not a positive whole number; write it as 128 or 110M".to_owned(),
            Expected::Percent => "is not a percentage; write it as in 5% or 0.6%".to_owned(),
            Expected::PercentUpTo(most) => format!("is out of range; give 0% to {most}%"),
            Expected::PercentSign(number) => {
                let mut forms = format!("{number}%");
                if number < 1.0 {
                    forms += &format!(" or {}%", (number * 1e8).round() / 1e6);
                }
                format!(
                    "could be a fraction or a percentage; write it with its sign, as in {forms}"
                )
            }
            Expected::Latency => {
                "is not a latency from 1ms to 1h; write it with a unit, as in 200ms".to_owned()
            }
            Expected::TokenRate => {
                "is not a number of tokens from 0.1 to 100000; write it as in 20".to_owned()
            }
            Expected::FrameRate => {
                "is not a number of frames from 0.01 to 10000; write it as in 30".to_owned()
            }
            Expected::Percentile => {
                "is not a percentile from 50 to 99.99; write it as in 99 or 99.9".to_owned()
            }
            Expected::OneOf(names) => format!("is unknown; use one of {}", names.join(", ")),
        };
        format!("{:?} {fault}", self.text)
    }
}

impl Describe for Goal {
    fn describe(&self) -> String {
        let aim = match self.objective {
            Objective::Energy => "least energy",
            Objective::Edp => "least energy × time",
            Objective::Speed => "least time",
        };
        let base = self.base_power_w.map(|power| format!(" with a base power of {power}"));
        let bound = self.max_slowdown.map(|it| format!(" within {it} of the top clock's time"));
        format!("{aim}{}{}", base.unwrap_or_default(), bound.unwrap_or_default())
    }
}

impl Describe for Gain {
    fn describe(&self) -> String {
        let sized = |pct: f64, above, below| {
            format!("{:.1}% {}", pct.abs(), if pct < 0.0 { below } else { above })
        };
        let time = self.slowdown_pct.map(|pct| sized(pct, "slower", "faster"));
        let energy = sized(self.saving_pct, "less energy", "more energy");
        format!("{energy}, {}", time.as_deref().unwrap_or("no times in the data"))
    }
}

impl Describe for KneePoint {
    fn describe(&self) -> String {
        let Gain { saving_pct, slowdown_pct } = self.against_best;
        let price = match saving_pct < -0.05 {
            true => format!("only {:.1}% more energy", -saving_pct),
            false => "no more energy".to_owned(),
        };
        format!(
            "{} takes {:.0}% less time, for {price}; choose that with --max-slowdown {}%",
            shown(self.setting),
            -slowdown_pct.unwrap_or_default(),
            self.max_slowdown_pct
        )
    }
}

impl Describe for Platform {
    fn describe(&self) -> String {
        let board = self.board.as_deref().unwrap_or("board not stated");
        let mode = self.power_mode.as_deref().unwrap_or("power mode not stated");
        let rails = if self.rails.is_empty() { "not stated".into() } else { self.rails.join("+") };
        printable(&format!("{board}, {mode}, rails {rails}"))
    }
}

/// What to call the baseline that leaves the clock alone.
pub fn stock_name(platform: &Platform) -> &'static str {
    let mode = platform.power_mode.as_deref().unwrap_or("").to_ascii_uppercase();
    if mode.starts_with("MAXN") { "MAXN" } else { "stock governor" }
}

/// The same, within a sentence.
pub fn stock_phrase(platform: &Platform) -> &'static str {
    if stock_name(platform) == "MAXN" { "MAXN (the stock governor)" } else { "the stock governor" }
}

impl Describe for FloorReason {
    fn describe(&self) -> String {
        match self {
            Self::Found => "the min_freq that was found".to_owned(),
            Self::PowerMode(name) => format!("the floor of power mode {name}"),
            Self::MinClock => "min_clock".to_owned(),
        }
    }
}

impl Describe for CapReason {
    fn describe(&self) -> String {
        match self {
            Self::Found { cap } => format!(
                "max_freq was found at {cap}, and jetgov stays under a limit that it finds; setting \
                 the power mode again with `sudo nvpmodel -m ID` resets it"
            ),
            Self::MaxClock { cap } => {
                format!("the clock limit caps the GPU at {cap}; see `jetgov limit`")
            }
            Self::PowerMode { cap, name, maxn_id } => {
                let remedy = maxn_id.map(|id| {
                    format!("; `sudo nvpmodel -m {id}` switches to MAXN, and may ask for a reboot")
                });
                format!("power mode {name} caps the GPU at {cap}{}", remedy.unwrap_or_default())
            }
        }
    }
}

impl Describe for Adjustment {
    fn describe(&self) -> String {
        let Self { wanted, allowed, cause } = self;
        match cause {
            AdjustmentCause::AboveCap(reason) => {
                let why = reason.as_ref().map(Describe::describe);
                let why = why.as_deref().unwrap_or("it is this board's top clock");
                format!("{wanted} is above the cap and was lowered to {allowed}: {why}")
            }
            AdjustmentCause::BelowFloor(reason) => {
                format!("{wanted} is below {} and was raised to {allowed}", reason.describe())
            }
            AdjustmentCause::NoSuchStep => {
                format!("this board has no step of {wanted}; the nearest is {allowed}")
            }
        }
    }
}

impl Describe for Visit {
    fn describe(&self) -> String {
        match self.phase {
            Some(phase) => format!("{phase} at {}", self.setting),
            None => self.setting.to_string(),
        }
    }
}

pub(super) fn shown(setting: Setting) -> String {
    match setting {
        Setting::STOCK => "the stock governor".to_owned(),
        _ => setting.to_string(),
    }
}
