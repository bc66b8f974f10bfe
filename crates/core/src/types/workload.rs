//! What describes a job.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{BadValue, Expected};

/// An enum whose variants are read and written by name, the same in flags, CSV and JSON.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $name {
            $(#[serde(rename = $text)] $variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),+
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl FromStr for $name {
            type Err = BadValue;

            fn from_str(text: &str) -> Result<Self, BadValue> {
                let plain = |text: &str| text.trim().to_lowercase().replace(['_', ' '], "-");
                let found = Self::ALL.iter().find(|known| plain(known.name()) == plain(text));
                found.copied().ok_or_else(|| BadValue::new(text, Expected::OneOf(&[$($text),+])))
            }
        }
    };
}

named!(Architecture {
    Encoder = "encoder",
    Decoder = "decoder",
    EncoderDecoder = "encoder-decoder",
});

named!(Precision {
    Fp32 = "fp32",
    Tf32 = "tf32",
    Fp16 = "fp16",
    Bf16 = "bf16",
    Int8 = "int8",
    Int4 = "int4",
});

named!(
    /// One field of [`Features`].
    Feature {
        Architecture = "architecture",
        Params = "params",
        TrainableParams = "trainable_params",
        Layers = "layers",
        HiddenSize = "hidden_size",
        BatchSize = "batch_size",
        SeqLen = "seq_len",
        Precision = "precision",
    }
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Value {
    Count(u64),
    Category(&'static str),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => count.fmt(f),
            Self::Category(name) => name.fmt(f),
        }
    }
}

/// What a model may decide by. Any of it can be unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Features {
    pub architecture: Option<Architecture>,
    pub params: Option<u64>,
    pub trainable_params: Option<u64>,
    pub layers: Option<u64>,
    pub hidden_size: Option<u64>,
    pub batch_size: Option<u64>,
    pub seq_len: Option<u64>,
    pub precision: Option<Precision>,
}

impl Features {
    pub fn get(&self, feature: Feature) -> Option<Value> {
        match feature {
            Feature::Architecture => self.architecture.map(|kind| Value::Category(kind.name())),
            Feature::Precision => self.precision.map(|kind| Value::Category(kind.name())),
            Feature::Params => self.params.map(Value::Count),
            Feature::TrainableParams => self.trainable_params.map(Value::Count),
            Feature::Layers => self.layers.map(Value::Count),
            Feature::HiddenSize => self.hidden_size.map(Value::Count),
            Feature::BatchSize => self.batch_size.map(Value::Count),
            Feature::SeqLen => self.seq_len.map(Value::Count),
        }
    }

    pub fn set(&mut self, feature: Feature, text: &str) -> Result<(), BadValue> {
        match feature {
            Feature::Architecture => self.architecture = Some(text.parse()?),
            Feature::Precision => self.precision = Some(text.parse()?),
            Feature::Params => self.params = Some(parse_count(text)?),
            Feature::TrainableParams => self.trainable_params = Some(parse_count(text)?),
            Feature::Layers => self.layers = Some(parse_count(text)?),
            Feature::HiddenSize => self.hidden_size = Some(parse_count(text)?),
            Feature::BatchSize => self.batch_size = Some(parse_count(text)?),
            Feature::SeqLen => self.seq_len = Some(parse_count(text)?),
        }
        Ok(())
    }

    /// Whether both describe the same job. Dynamic padding moves the length a little between runs,
    /// and a spreadsheet rounds a large count to three digits.
    pub fn resembles(self, other: Self) -> bool {
        let lengths_agree = match (self.seq_len, other.seq_len) {
            (Some(a), Some(b)) => a.abs_diff(b) <= a.max(b) / 6,
            (a, b) => a == b,
        };
        let sizes_agree =
            [(self.params, other.params), (self.trainable_params, other.trainable_params)]
                .iter()
                .all(|(a, b)| a.zip(*b).map_or(a == b, |(a, b)| a.abs_diff(b) <= a.max(b) / 200));
        let Self { seq_len, params, trainable_params, .. } = self;
        lengths_agree && sizes_agree && self == Self { seq_len, params, trainable_params, ..other }
    }

    /// Whether both could describe one job, whose batches may have any length.
    pub fn is_compatible(self, other: Self) -> bool {
        Self { seq_len: None, ..self.or(other) }.resembles(Self { seq_len: None, ..other.or(self) })
    }

    /// These features, with the unknown ones taken from `fallback`.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            architecture: self.architecture.or(fallback.architecture),
            params: self.params.or(fallback.params),
            trainable_params: self.trainable_params.or(fallback.trainable_params),
            layers: self.layers.or(fallback.layers),
            hidden_size: self.hidden_size.or(fallback.hidden_size),
            batch_size: self.batch_size.or(fallback.batch_size),
            seq_len: self.seq_len.or(fallback.seq_len),
            precision: self.precision.or(fallback.precision),
        }
    }
}

/// A positive count, in full or as model cards write it: `110M`, `1.5B`.
pub fn parse_count(text: &str) -> Result<u64, BadValue> {
    const LARGEST: f64 = 1e15;
    let lower = text.trim().to_ascii_lowercase();
    let (number, scale) = [('k', 1e3), ('m', 1e6), ('b', 1e9), ('g', 1e9)]
        .into_iter()
        .find_map(|(suffix, scale)| Some((lower.strip_suffix(suffix)?, scale)))
        .unwrap_or((&lower, 1.0));
    number
        .trim()
        .parse::<f64>()
        .ok()
        .map(|value| value * scale)
        .filter(|count| (1.0..=LARGEST).contains(count) && (count - count.round()).abs() < 1e-3)
        .map(|count| count.round() as u64)
        .ok_or_else(|| BadValue::new(text, Expected::Count))
}

/// A count as model cards write it, where that loses nothing: 1.5B, 70M, 768.
pub fn short_count(count: u64) -> String {
    [(1_000_000_000, 'B'), (1_000_000, 'M')]
        .into_iter()
        .find(|&(unit, _)| count >= unit && count.is_multiple_of(unit / 100))
        .map_or_else(
            || count.to_string(),
            |(unit, suffix)| format!("{}{suffix}", count as f64 / unit as f64),
        )
}

/// Names for people and for grouping folds; a model never decides by them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Labels {
    pub model: Option<String>,
    pub task: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::{Feature, *};

    #[test]
    fn a_rounded_count_or_a_drifting_length_is_the_same_job() {
        let job = |params, seq_len| Features {
            params: Some(params),
            seq_len: Some(seq_len),
            ..Features::default()
        };
        assert!(job(134_516_160, 128).resembles(job(135_000_000, 120)));
        assert!(!job(134_516_160, 128).resembles(job(140_000_000, 128)));
        assert!(!job(134_516_160, 128).resembles(job(134_516_160, 256)));
    }

    #[test]
    fn a_count_is_shortened_only_where_that_is_exact() {
        let shown = [768, 70_000_000, 1_250_000_000, 109_483_778].map(short_count);
        assert_eq!(shown, ["768", "70M", "1.25B", "109483778"]);
    }

    #[test]
    fn counts_take_suffixes() {
        assert_eq!(parse_count("110M"), Ok(110_000_000));
        assert_eq!(parse_count("1.1 B"), Ok(1_100_000_000));
        assert_eq!(parse_count("1.3E+08"), Ok(130_000_000));
        for text in ["0", "-4", "12.5", "NaN", "inf", "many", ""] {
            assert!(parse_count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn every_feature_reads_back_what_was_set() {
        for &feature in Feature::ALL {
            let text = match feature {
                Feature::Architecture => "encoder-decoder",
                Feature::Precision => "bf16",
                _ => "12",
            };
            let mut features = Features::default();
            features.set(feature, text).unwrap();
            assert_eq!(features.get(feature).unwrap().to_string(), text);
            assert_eq!(Features::default().or(features), features);
        }
    }
}
