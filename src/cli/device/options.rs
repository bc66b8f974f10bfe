//! The settings that `run` and `govern` take as flags, and the config file as keys.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer, de};

use crate::board::Gpu;
use crate::goal::Objective;
use crate::model::Model;
use crate::percent::Percent;
use crate::policy::{Latency, Options, Percentile};
use crate::units::{Hertz, Knob, Watts};

#[derive(Clone, Debug, Default, clap::Args, Deserialize)]
#[command(next_help_heading = "Choice of clock (defaults: /etc/jetgov/config.toml)")]
#[serde(default, deny_unknown_fields)]
pub struct PolicyFlags {
    /// A file from `jetgov train`, instead of the built-in tree for AGX Orin in MAXN
    #[arg(long, value_name = "MODEL", conflicts_with = "fixed")]
    pub model: Option<PathBuf>,
    /// One clock for every job, such as 612MHz
    #[arg(long, value_name = "CLOCK")]
    #[serde(deserialize_with = "parsed")]
    fixed: Option<Hertz>,
    /// Never go below this clock, for the sake of other work on the GPU
    #[arg(long, value_name = "CLOCK")]
    #[serde(deserialize_with = "parsed")]
    min_clock: Option<Hertz>,
    /// Keep power under this, such as 30W, whatever else is asked; the tightest applies
    #[arg(long, value_name = "POWER")]
    #[serde(deserialize_with = "parsed")]
    power_budget: Option<Watts>,
    /// Lower a desktop or server card's own power limit, such as to 200W; the lowest applies
    #[arg(long, value_name = "POWER")]
    #[serde(deserialize_with = "parsed")]
    power_limit: Option<Watts>,
    /// As a flag it belongs to every command.
    #[arg(skip)]
    #[serde(rename = "gpu", deserialize_with = "parsed")]
    pub card: Option<Gpu>,
    /// For a server that reports its requests: answer them within this time, such as 200ms
    #[arg(long, value_name = "TIME", conflicts_with = "fixed")]
    #[serde(deserialize_with = "parsed")]
    pub latency_target: Option<Latency>,
    /// The percentile of requests that the latency target is for [default: 95]
    #[arg(long, value_name = "PERCENTILE")]
    #[serde(deserialize_with = "parsed")]
    latency_percentile: Option<Percentile>,
    /// A key of the config, whose flag is `govern`'s alone.
    #[arg(skip)]
    pub metrics: Option<PathBuf>,
    /// Keep the model's clock, instead of checking it on a job that reports steps
    #[arg(long = "no-refine", num_args = 0, default_missing_value = "false")]
    refine: Option<bool>,
    /// What to make least [default: energy]
    #[arg(long, value_name = "GOAL", conflicts_with = "fixed")]
    objective: Option<Objective>,
    /// The most that the job may be slower than at the top clock, such as 10%
    #[arg(long, value_name = "PERCENT", conflicts_with = "fixed")]
    #[serde(deserialize_with = "parsed")]
    max_slowdown: Option<Percent>,
    /// The clocks to tune; cpu and mem affect the whole board, and mem is experimental [default: gpu]
    #[arg(long, value_name = "LIST", value_delimiter = ',', num_args = 1)]
    knobs: Option<Vec<Knob>>,
}

impl PolicyFlags {
    pub fn options(&self) -> Result<Options> {
        ensure!(
            self.model.is_none() || self.fixed.is_none(),
            "both model and fixed are set; keep one"
        );
        Ok(Options {
            model: self.model.as_deref().map(Model::load).transpose()?,
            fixed_hz: self.fixed,
            schedule: None,
            min_clock_hz: self.min_clock,
            power_budget_w: self.power_budget,
            power_limit_w: self.power_limit,
            latency_target: self.latency_target,
            latency_percentile: self.latency_percentile,
            refine: self.refine,
            objective: self.objective,
            max_slowdown: self.max_slowdown,
            knobs: self.knobs.clone(),
        })
    }
}

/// A config value is read exactly as the flag's would be.
fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    let text = match serde_json::Value::deserialize(from)? {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    text.parse().map(Some).map_err(de::Error::custom)
}
