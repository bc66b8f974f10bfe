//! The flags that describe a job.

use jetgov_core::types::{Architecture, Feature, Features, Precision, parse_count};
use jetgov_daemon::words::{Describe, parse};

use crate::report::rules::flag_of;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Features of the job (a flag outranks what the job reports)")]
pub struct FeatureFlags {
    /// encoder, decoder or encoder-decoder
    #[arg(long, value_name = "KIND", value_parser = parse::<Architecture>)]
    architecture: Option<Architecture>,
    /// Parameters of the model, such as 110M
    #[arg(long, value_name = "N", value_parser = count)]
    params: Option<u64>,
    /// Parameters that are trained: few under LoRA
    #[arg(long, value_name = "N", value_parser = count)]
    trainable_params: Option<u64>,
    /// Layers, as in the model's config
    #[arg(long, value_name = "N", value_parser = count)]
    layers: Option<u64>,
    /// Hidden size, as in the model's config
    #[arg(long, value_name = "N", value_parser = count)]
    hidden_size: Option<u64>,
    /// Rows of one forward pass
    #[arg(long, value_name = "N", value_parser = count)]
    batch_size: Option<u64>,
    /// Typical padded length of one forward pass
    #[arg(long, value_name = "N", value_parser = count)]
    seq_len: Option<u64>,
    /// fp32, tf32, fp16, bf16, int8 or int4
    #[arg(long, value_name = "KIND", value_parser = parse::<Precision>)]
    precision: Option<Precision>,
}

fn count(text: &str) -> Result<u64, String> {
    parse_count(text).map_err(|bad| bad.describe())
}

impl FeatureFlags {
    /// The flags that were given, each after a space.
    pub fn typed(&self) -> String {
        let flag = |feature: &Feature| {
            let value = self.features().get(*feature)?;
            Some(format!(" {} {value}", flag_of(*feature)))
        };
        Feature::ALL.iter().filter_map(flag).collect()
    }

    pub fn features(&self) -> Features {
        Features {
            architecture: self.architecture,
            params: self.params,
            trainable_params: self.trainable_params,
            layers: self.layers,
            hidden_size: self.hidden_size,
            batch_size: self.batch_size,
            seq_len: self.seq_len,
            precision: self.precision,
        }
    }
}
