//! Why a text is not the value that it should be.

#[derive(Clone, Debug, PartialEq)]
pub struct BadValue {
    pub text: String,
    pub expected: Expected,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expected {
    Clock,
    Power,
    Temperature,
    Count,
    Percent,
    PercentUpTo(f64),
    /// This number came without its sign, and so could be a fraction.
    PercentSign(f64),
    Latency,
    TokenRate,
    FrameRate,
    Percentile,
    OneOf(&'static [&'static str]),
}

impl BadValue {
    pub fn new(text: &str, expected: Expected) -> Self {
        Self { text: text.to_owned(), expected }
    }
}
