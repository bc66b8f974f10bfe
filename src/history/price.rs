//! What a kWh costs, in the user's own currency.

use std::str::FromStr;

use jetgov_core::types::Joules;

#[derive(Clone, Debug)]
pub struct Price {
    per_kwh: f64,
    /// What stood before the number, and what after.
    unit: (String, String),
}

impl Price {
    pub fn of(&self, energy: Joules) -> f64 {
        self.per_kwh * energy.0 / 3.6e6
    }

    pub fn shown(&self, amount: f64) -> String {
        let size = amount.abs();
        // A small board's day costs a fraction of a cent.
        let decimals = if size < 0.1 { 4 } else { 2 };
        let sign = if amount <= -0.00005 { "-" } else { "" };
        format!("{sign}{}{size:.decimals$}{}", self.unit.0, self.unit.1)
    }
}

impl FromStr for Price {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "give the price of a kWh with a point, as in 0.30 or 0.30EUR";
        let text = text.trim().trim_end_matches("/kWh").trim_end_matches("/kwh");
        let is_unit = |c: char| !c.is_ascii_digit() && !"-.,/".contains(c);
        let number = text.trim_matches(is_unit);
        let per_kwh = number.parse().ok().filter(|price| (0.0..1e9).contains(price)).ok_or(FORM)?;
        let (before, after) = text.split_once(number).ok_or(FORM)?;
        Ok(Self { per_kwh, unit: (before.to_owned(), after.to_owned()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn money_is_shown_in_the_unit_that_the_price_had() {
        for (text, shown) in
            [("0.3", "0.60"), ("$0.30/kWh", "$0.60"), ("0.30 €", "0.60 €"), ("0.002", "0.0040")]
        {
            let price: Price = text.parse().unwrap();
            assert_eq!(price.shown(price.of(Joules(7.2e6))), shown);
        }
        for text in ["", "cheap", "-1", "0,30", "300/MWh", "NaN"] {
            assert!(text.parse::<Price>().is_err(), "{text}");
        }
    }
}
