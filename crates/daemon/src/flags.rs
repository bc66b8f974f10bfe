//! The flags that choose a job's clock, in both binaries. They are the config file's keys too.

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use jetgov_core::governor::Options;
use jetgov_core::types::{
    BadValue, BasePower, BoardLimits, Celsius, Hertz, Knob, Latency, LimitKind, Objective, Percent,
    Percentile, TokenRate, Watts,
};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::board::Gpus;
use crate::formats;
use crate::words::parse;

#[derive(Clone, Debug, Default, clap::Args, Deserialize)]
#[command(next_help_heading = "Choice of clock (defaults: /etc/jetgov/config.toml)")]
#[serde(default, deny_unknown_fields)]
pub struct PolicyFlags {
    /// A file from `jetgov train`, instead of the built-in tree for AGX Orin in MAXN
    #[arg(long, value_name = "MODEL", conflicts_with = "fixed")]
    pub model: Option<PathBuf>,
    /// One clock for every job that jetgov governs, such as 612MHz
    #[arg(long, value_name = "CLOCK", value_parser = parse::<Hertz>)]
    #[serde(deserialize_with = "parsed")]
    fixed: Option<Hertz>,
    /// Never go below this clock, for the sake of other work on the GPU
    #[arg(long, value_name = "CLOCK", value_parser = parse::<Hertz>)]
    #[serde(deserialize_with = "parsed")]
    min_clock: Option<Hertz>,
    /// Keep power under this, such as 30W, whatever else is asked; the tightest applies
    #[arg(long, value_name = "POWER", value_parser = parse::<Watts>)]
    #[serde(deserialize_with = "parsed")]
    power_budget: Option<Watts>,
    /// Keep the chip's temperature under this, such as 70C; the tightest applies
    #[arg(long, value_name = "TEMP", value_parser = parse::<Celsius>)]
    #[serde(deserialize_with = "parsed")]
    max_temp: Option<Celsius>,
    /// Keep the GPU's clock at or under this, such as 714MHz; the tightest applies
    #[arg(long, value_name = "CLOCK", value_parser = parse::<Hertz>)]
    #[serde(deserialize_with = "parsed")]
    max_clock: Option<Hertz>,
    /// Lower each desktop or server card's own power limit, such as to 200W; the lowest applies
    #[arg(long, value_name = "POWER", value_parser = parse::<Watts>)]
    #[serde(deserialize_with = "parsed")]
    pub power_limit: Option<Watts>,
    /// As a flag it belongs to every command.
    #[arg(skip)]
    #[serde(rename = "gpu", deserialize_with = "card")]
    pub card: Option<Gpus>,
    /// For a server: answer each request within this time, such as 200ms
    #[arg(long, value_name = "TIME", conflicts_with = "fixed", value_parser = parse::<Latency>)]
    #[serde(deserialize_with = "parsed")]
    pub latency_target: Option<Latency>,
    /// For a server: send each reply's first token within this time, such as 1s
    #[arg(long, value_name = "TIME", conflicts_with = "fixed", value_parser = parse::<Latency>)]
    #[serde(deserialize_with = "parsed")]
    first_token: Option<Latency>,
    /// For a server: send each reply at least this fast, such as 20
    #[arg(long, value_name = "RATE", conflicts_with = "fixed", value_parser = parse::<TokenRate>)]
    #[serde(deserialize_with = "parsed")]
    tokens_per_second: Option<TokenRate>,
    /// The percentile of requests that a server's targets are for [default: 95]
    #[arg(long, value_name = "PERCENTILE", value_parser = parse::<Percentile>)]
    #[serde(deserialize_with = "parsed")]
    latency_percentile: Option<Percentile>,
    /// A key of the config, whose flag is `govern`'s alone.
    #[arg(skip)]
    pub metrics: Option<PathBuf>,
    /// Likewise.
    #[arg(skip)]
    pub power_budget_always: bool,
    /// Likewise.
    #[arg(skip)]
    pub power_limit_always: bool,
    /// Likewise.
    #[arg(skip)]
    pub record_board: bool,
    /// Keep the model's clock, instead of checking it on a job that reports steps
    #[arg(long = "no-refine", num_args = 0, default_missing_value = "false")]
    refine: Option<bool>,
    /// What to make least [default: energy]
    #[arg(long, value_name = "GOAL", value_parser = objective(), conflicts_with = "fixed")]
    objective: Option<Objective>,
    /// The most that the job may be slower than at the top clock, such as 10%
    #[arg(long, value_name = "PERCENT", conflicts_with = "fixed", value_parser = parse::<Percent>)]
    #[serde(deserialize_with = "parsed")]
    max_slowdown: Option<Percent>,
    /// Count this on top of what the sensors read, such as 4W for the carrier, fan, disk and supply
    #[arg(long, value_name = "POWER", value_parser = parse::<BasePower>)]
    #[serde(deserialize_with = "parsed")]
    base_power: Option<BasePower>,
    /// The clocks to tune; cpu and mem affect the whole board, and mem is experimental [default: gpu]
    #[arg(long, value_name = "LIST", value_delimiter = ',', num_args = 1, value_parser = knob())]
    knobs: Option<Vec<Knob>>,
}

impl PolicyFlags {
    pub fn has_target(&self) -> bool {
        self.latency_target.or(self.first_token).is_some() || self.tokens_per_second.is_some()
    }

    pub fn limits(&self) -> BoardLimits {
        BoardLimits {
            power_budget_w: self.power_budget,
            max_temp_c: self.max_temp,
            max_clock_hz: self.max_clock,
        }
    }

    pub fn options(&self) -> Result<Options> {
        ensure!(
            self.model.is_none() || self.fixed.is_none(),
            "both model and fixed are set; keep one"
        );
        Ok(Options {
            model: self.model.as_deref().map(formats::model::load).transpose()?.map(Arc::new),
            fixed_hz: self.fixed,
            schedule: None,
            min_clock_hz: self.min_clock,
            limits: self.limits(),
            power_limit_w: self.power_limit,
            latency_target: self.latency_target,
            first_token: self.first_token,
            tokens_per_second: self.tokens_per_second,
            latency_percentile: self.latency_percentile,
            refine: self.refine,
            objective: self.objective,
            max_slowdown: self.max_slowdown,
            knobs: self.knobs.clone(),
            base_power: self.base_power,
            deadline: None,
            fps: None,
            only_measures: false,
            found_gpu_busy: false,
            is_clock_measured: false,
        })
    }
}

pub fn objective() -> impl TypedValueParser<Value = Objective> {
    one_of(&[
        ("energy", Some("Least energy"), Objective::Energy),
        ("edp", Some("Least energy times time"), Objective::Edp),
        ("speed", Some("Least time"), Objective::Speed),
    ])
}

pub fn knob() -> impl TypedValueParser<Value = Knob> {
    one_of(&[("gpu", None, Knob::Gpu), ("cpu", None, Knob::Cpu), ("mem", None, Knob::Mem)])
}

pub fn limit_kind() -> impl TypedValueParser<Value = LimitKind> {
    one_of(&[
        ("power-budget", None, LimitKind::PowerBudget),
        ("max-temp", None, LimitKind::MaxTemp),
        ("max-clock", None, LimitKind::MaxClock),
    ])
}

/// Each choice is a name, its help and its value.
fn one_of<T: Copy + Send + Sync>(
    choices: &'static [(&str, Option<&str>, T)],
) -> impl TypedValueParser<Value = T> {
    let names = choices.iter().map(|(name, help, _)| {
        help.iter().fold(PossibleValue::new(name), |value, help| value.help(help))
    });
    PossibleValuesParser::new(names).map(|given| {
        let choice = choices.iter().find(|(name, ..)| *name == given);
        choice.expect("clap has checked the name").2
    })
}

/// A config value is read exactly as the flag's would be.
fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err = BadValue>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    parse(&as_text(Value::deserialize(from)?)).map(Some).map_err(de::Error::custom)
}

fn card<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Gpus>, D::Error> {
    let text = match Value::deserialize(from)? {
        Value::Array(cards) => Vec::from_iter(cards.into_iter().map(as_text)).join(","),
        other => as_text(other),
    };
    text.parse().map(Some).map_err(de::Error::custom)
}

fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}
