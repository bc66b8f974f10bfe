//! The settings that `run` and `govern` take as flags, and the config file as keys.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, ensure};
use serde::{Deserialize, Deserializer, de};

use crate::model::Model;
use crate::policy::Options;
use crate::units::Hertz;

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
            min_clock_hz: self.min_clock,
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
