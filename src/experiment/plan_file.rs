//! The workload list of `collect --plan` and `compare --plan`.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jetgov_core::types::{Feature, Features, Job, Labels};
use jetgov_daemon::files;
use jetgov_daemon::words::Describe;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::dataset;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CollectPlan {
    #[serde(deserialize_with = "words")]
    command: Vec<OsString>,
    /// Each run of a job may take this long.
    #[serde(default, deserialize_with = "timeout")]
    pub timeout: Option<Duration>,
    #[serde(default, rename = "workload")]
    pub workloads: Vec<PlannedWorkload>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlannedWorkload {
    pub name: Label,
    #[serde(default, deserialize_with = "words")]
    args: Vec<OsString>,
    model: Option<Label>,
    task: Option<Label>,
    #[serde(default, deserialize_with = "features")]
    features: Features,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Label(pub String);

impl TryFrom<String> for Label {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        label(&text).map(Self)
    }
}

/// A workload's, a model's or a task's name, as a dataset will give it back.
pub fn label(text: &str) -> Result<String, &'static str> {
    let name = dataset::unpadded(text);
    let is_plain = !name.is_empty() && !text.contains(char::is_control);
    is_plain.then(|| name.to_owned()).ok_or("give a name on one line")
}

impl CollectPlan {
    pub fn load(path: &Path) -> Result<Self> {
        let (plan, file): (Self, _) = (files::read_toml(path)?, path.display());
        ensure!(
            plan.command.first().is_some_and(|program| !program.is_empty()),
            "{file}: `command` names no program; write it as [\"python3\", \"finetune.py\"]"
        );
        ensure!(!plan.workloads.is_empty(), "{file} has no [[workload]]; add one, with a `name`");
        // A dataset takes names that differ only in case for one.
        let mut names = BTreeSet::new();
        for PlannedWorkload { name: Label(name), .. } in &plan.workloads {
            ensure!(
                names.insert(name.to_lowercase()),
                "{file}: two workloads are named {name:?}; give each its own name"
            );
        }
        Ok(plan)
    }

    pub fn command_of(&self, workload: &PlannedWorkload) -> Vec<OsString> {
        [&self.command[..], &workload.args].concat()
    }
}

impl PlannedWorkload {
    pub fn job(&self) -> Job {
        let [model, task] = [&self.model, &self.task].map(|label| Some(label.clone()?.0));
        Job { features: self.features, labels: Labels { model, task }, ..Job::default() }
    }
}

/// A plan that comes through a pipe has no folder, and stays in the shell's.
pub fn enter_folder_of(file: &Path) -> Result<()> {
    let file = file.canonicalize().ok().filter(|file| file.is_file());
    let Some(folder) = file.as_deref().and_then(Path::parent) else { return Ok(()) };
    std::env::set_current_dir(folder)
        .with_context(|| format!("cannot enter {}; check its permissions", folder.display()))
}

fn words<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<OsString>, D::Error> {
    const LIST: &str = "no shell splits this; give a list of words, as in [\"--lora\", \"8\"]";
    // A fraction would not come out as it was typed.
    const QUOTE: &str = "a word is neither text nor a whole number; put it in quotes";
    let Value::Array(words) = Value::deserialize(from)? else { return Err(Error::custom(LIST)) };
    let word = |word| match word {
        Value::String(text) => Ok(text.into()),
        Value::Number(number) if !number.is_f64() => Ok(number.to_string().into()),
        _ => Err(Error::custom(QUOTE)),
    };
    words.into_iter().map(word).collect()
}

fn timeout<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let text = Value::deserialize(from)?;
    let time = text.as_str().and_then(|text| humantime::parse_duration(text).ok());
    let time = time.filter(|time| !time.is_zero()).map(Some);
    time.ok_or_else(|| Error::custom("this is no length of time; write it as \"30min\""))
}

/// Each value is read as its flag's would be.
fn features<'de, D: Deserializer<'de>>(from: D) -> Result<Features, D::Error> {
    let mut features = Features::default();
    for (feature, value) in BTreeMap::<Feature, Value>::deserialize(from)? {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        features
            .set(feature, &text)
            .map_err(|why| Error::custom(format!("{feature}: {}", why.describe())))?;
    }
    Ok(features)
}
