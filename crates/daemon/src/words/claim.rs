//! What a whole run saved, or why that is not said.

use jetgov_core::outcome::{AgainstStock, NoClaim};

use super::Describe;

impl Describe for AgainstStock {
    fn describe(&self) -> String {
        format!(
            "{}, {}",
            either(self.saving_pct, self.saving_margin_pct, ["less energy", "more energy"]),
            either(self.slowdown_pct, self.slowdown_margin_pct, ["slower", "faster"]),
        )
    }
}

/// What a claim is against.
pub fn baseline(claim: AgainstStock) -> String {
    match claim.found_pin_hz {
        Some(clock) => format!("the pin at {clock} that was found"),
        None => "the stock governor".to_owned(),
    }
}

/// The first of `ways` is for a positive figure.
pub fn either(pct: f64, margin_pct: f64, ways: [&str; 2]) -> String {
    // A figure that is shown as 0.0 must not read as a loss.
    format!("{:.1}% ± {margin_pct:.1} {}", pct.abs(), ways[usize::from(pct < -0.05)])
}

impl Describe for NoClaim {
    fn describe(&self) -> String {
        match self {
            Self::NotCompared => "with these options the stock governor is not measured".to_owned(),
            Self::Silent => "the job reported no work, so no clocks could be compared".to_owned(),
            Self::Unmeasured => {
                "too little of the job could be timed to measure the stock governor".to_owned()
            }
            Self::StockTooSlow => {
                "the stock governor missed the target, so it was not kept long enough to be measured".to_owned()
            }
            Self::Disturbed(marks) => marks.describe(),
            Self::TooUnsure => "the job was too short or too uneven to tell".to_owned(),
        }
    }
}
