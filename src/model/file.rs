//! The model as JSON, on disk and inside the binary.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Model;
use crate::files;

const LIMIT_BYTES: u64 = 1 << 20;
const CURRENT_VERSION: u64 = 1;
const SHIPPED: &str = include_str!("../../models/orin-finetune.json");

/// Tells a model from any other JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    #[serde(rename = "jetgov-model")]
    Model,
}

/// A version of the format that this release can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u64")]
pub struct Version(u64);

impl Version {
    pub const CURRENT: Self = Self(CURRENT_VERSION);
}

impl TryFrom<u64> for Version {
    type Error = String;

    fn try_from(version: u64) -> Result<Self, String> {
        match version {
            0 => Err("there is no format version 0".to_owned()),
            1..=CURRENT_VERSION => Ok(Self(version)),
            _ => Err(format!(
                "the model's format version {version} is newer than this jetgov, which reads up \
                 to version {CURRENT_VERSION}"
            )),
        }
    }
}

impl Model {
    /// The tree that datasets/orin-finetune.csv trains to.
    pub fn shipped() -> Self {
        Self::parse(SHIPPED).expect("the shipped model is valid")
    }

    pub fn load(path: &Path) -> Result<Self> {
        let text = files::read_text(path, LIMIT_BYTES)?;
        Self::parse(&text).with_context(|| format!("cannot use {} as a model", path.display()))
    }

    /// The SHA-256 of the file that [`Self::save`] writes, as `sha256sum` prints it.
    pub fn digest(&self) -> String {
        let text = self.text().unwrap_or_default();
        Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        files::write_whole(path, self.text()?.as_bytes())
    }

    fn text(&self) -> Result<String> {
        let mut text = serde_json::to_string_pretty(self)?;
        // Most of a very large tree's text is indentation.
        if text.len() as u64 >= LIMIT_BYTES {
            text = serde_json::to_string(self)?;
        }
        if text.len() as u64 >= LIMIT_BYTES {
            bail!("the model is too large to load again; lower --max-depth or raise --min-leaf");
        }
        Ok(text + "\n")
    }

    fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| diagnose(text, &error))
    }
}

/// The likeliest reason why `text` is no model, which the parser's first complaint often is not.
fn diagnose(text: &str, error: &serde_json::Error) -> anyhow::Error {
    const REMEDY: &str = "give the file that `jetgov train --out` wrote";
    const RETRAIN: &str = "or make it anew with `jetgov train`";

    let text = text.trim();
    if text.is_empty() {
        return anyhow!("it is empty; {REMEDY}");
    }
    if !text.starts_with(['{', '[']) {
        return if text.contains("\"jetgov-model\"") {
            anyhow!("it has text before its opening brace; remove that, {RETRAIN}")
        } else if text.to_lowercase().contains("workload") {
            anyhow!("it looks like a dataset; make a model of it with `jetgov train`")
        } else {
            anyhow!("it is not JSON; {REMEDY}")
        };
    }
    let json = match serde_json::from_str::<serde_json::Value>(text) {
        Err(error) if error.is_eof() => {
            return anyhow!("it is cut short; copy it again, {RETRAIN}");
        }
        json => json.ok(),
    };
    if json.as_ref().is_some_and(|json| Format::deserialize(&json["format"]).is_err()) {
        return anyhow!("it lacks \"format\": \"jetgov-model\"; {REMEDY}");
    }
    let version = json.and_then(|json| json["version"].as_u64()).filter(|&version| version > 0);
    match version.map(Version::try_from) {
        Some(Err(newer)) => anyhow!("{newer}; upgrade jetgov, {RETRAIN}"),
        _ => anyhow!("{error}; correct it there, {RETRAIN}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{MAX_DEPTH, MAX_NODES};

    fn grown(depth: usize, both_sides: bool) -> Value {
        let mut node = json!({"gpu_hz": 1_300_500_000, "curves": 1000, "saving_pct": 22.22});
        if depth > 0 {
            node["split"] = json!({
                "if": {"feature": "trainable_params", "at_most": 100_000_000},
                "yes": grown(depth - 1, both_sides),
                "no": grown(if both_sides { depth - 1 } else { 0 }, both_sides),
            });
        }
        node
    }

    /// As the service reads one: by serde alone.
    fn with_tree(tree: Value) -> serde_json::Result<Model> {
        let mut model = serde_json::to_value(Model::shipped()).unwrap();
        model["tree"] = tree;
        serde_json::from_str(&model.to_string())
    }

    #[test]
    fn the_deepest_and_the_largest_tree_load_again() {
        let largest = grown(MAX_NODES.ilog2() as usize, true);
        let file = tempfile::tempdir().unwrap();
        let path = file.path().join("model.json");
        for tree in [grown(MAX_DEPTH, false), largest] {
            let model = with_tree(tree).unwrap();
            model.save(&path).unwrap();
            assert_eq!(Model::load(&path).unwrap(), model);
        }
    }

    #[test]
    fn a_pasted_model_is_not_taken_for_a_dataset() {
        let error = Model::parse(&format!("```json\n{SHIPPED}```")).unwrap_err().to_string();
        assert!(error.contains("text before its opening brace"), "{error}");
    }

    #[test]
    fn deserializing_checks_the_tree() {
        for (tree, complaint) in [
            (grown(MAX_DEPTH + 1, false), "past the limit"),
            (grown(MAX_NODES.ilog2() as usize + 1, true), "past the limit"),
            (json!({"gpu_hz": 612, "curves": 1}), "612 is not a GPU clock"),
            (json!({"gpu_hz": 612_000_000, "curves": 1, "splti": {}}), "unknown field"),
        ] {
            let error = with_tree(tree).unwrap_err().to_string();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
