//! The model as JSON.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use jetgov_core::model::{Format, Model, ModelFault};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::files;
use crate::words::Describe;

const LIMIT_BYTES: u64 = 1 << 20;
const REMEDY: &str = "give the file that `jetgov train --out` wrote";
const RETRAIN: &str = "or make it anew with `jetgov train`";

pub fn load(path: &Path) -> Result<Model> {
    let text = files::read_text(path, LIMIT_BYTES)?;
    parse(&text).with_context(|| format!("cannot use {} as a model", path.display()))
}

pub fn save(model: &Model, path: &Path) -> Result<()> {
    files::write_whole(path, text(model)?.as_bytes())
}

/// The SHA-256 of the file that [`save`] writes, as `sha256sum` prints it.
pub fn digest(model: &Model) -> String {
    let text = text(model).unwrap_or_default();
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn text(model: &Model) -> Result<String> {
    let mut text = serde_json::to_string_pretty(model)?;
    // Most of a very large tree's text is indentation.
    if text.len() as u64 >= LIMIT_BYTES {
        text = serde_json::to_string(model)?;
    }
    if text.len() as u64 >= LIMIT_BYTES {
        bail!("the model is too large to load again; lower --max-depth or raise --min-leaf");
    }
    Ok(text + "\n")
}

fn parse(text: &str) -> Result<Model> {
    // As bytes, like a socket's lines, so that the service holds one copy of the parser.
    let model: Model =
        serde_json::from_slice(text.as_bytes()).map_err(|error| diagnose(text, &error))?;
    model.check().map_err(refuse)?;
    Ok(model)
}

fn refuse(fault: ModelFault) -> anyhow::Error {
    let is_newer = matches!(fault, ModelFault::Version(1..));
    let remedy = if is_newer { "upgrade jetgov" } else { "correct it there" };
    anyhow!("{}; {remedy}, {RETRAIN}", fault.describe())
}

/// The likeliest reason why `text` is no model, which the parser's first complaint often is not.
fn diagnose(text: &str, error: &serde_json::Error) -> anyhow::Error {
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
    let json = match serde_json::from_slice::<serde_json::Value>(text.as_bytes()) {
        Err(error) if error.is_eof() => {
            return anyhow!("it is cut short; copy it again, {RETRAIN}");
        }
        json => json.ok(),
    };
    if json.as_ref().is_some_and(|json| Format::deserialize(&json["format"]).is_err()) {
        return anyhow!("it lacks \"format\": \"jetgov-model\"; {REMEDY}");
    }
    match json.and_then(|json| json["version"].as_u64()) {
        Some(version) if version > Model::VERSION => refuse(ModelFault::Version(version)),
        _ => anyhow!("{error}; correct it there, {RETRAIN}"),
    }
}

#[cfg(test)]
mod tests {
    use jetgov_core::model::{MAX_DEPTH, MAX_NODES};
    use serde_json::{Value, json};

    use super::*;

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

    fn with_tree(tree: Value) -> Result<Model> {
        let mut model = serde_json::to_value(Model::shipped()).unwrap();
        model["tree"] = tree;
        parse(&model.to_string())
    }

    #[test]
    fn the_deepest_and_the_largest_tree_load_again() {
        let largest = grown(MAX_NODES.ilog2() as usize, true);
        let file = tempfile::tempdir().unwrap();
        let path = file.path().join("model.json");
        for tree in [grown(MAX_DEPTH, false), largest] {
            let model = with_tree(tree).unwrap();
            save(&model, &path).unwrap();
            assert_eq!(load(&path).unwrap(), model);
        }
    }

    #[test]
    fn a_pasted_model_is_not_taken_for_a_dataset() {
        let error = parse(&format!("```json\n{}```", text(&Model::shipped()).unwrap()))
            .unwrap_err()
            .to_string();
        assert!(error.contains("text before its opening brace"), "{error}");
    }

    #[test]
    fn reading_checks_the_tree() {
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
