//! The key paths of JSON documents and their types, without the values.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::frozen;

/// From a path such as `.points[].energy_j` to the types that it has anywhere in the documents.
type Shape<'a> = BTreeMap<String, BTreeSet<&'a str>>;

const UNITS: [&str; 5] = ["_j", "_w", "_s", "_pct", "_c"];
/// These come and go with a measurement, though their names end in no unit.
const MEASURED: [&str; 2] = [".energy_source", ".joules_per_token"];
/// These have a unit, but only repeat what the user gave.
const SETTINGS: [&str; 6] =
    ["budget_w", "limit_w", "base_power_w", "_target_s", ".deadline_s", ".max_slowdown_pct"];

/// The documents have every key that the command's had in any release, with its type.
#[track_caller]
pub fn assert_kept(command: &str, documents: &[Value]) {
    let now = shape(documents);
    for (release, was) in frozen::read_or_freeze(&format!("json/{command}.txt"), &text(&now)) {
        let breaks = breaks(&was, &now);
        assert!(
            breaks.is_empty(),
            "the JSON of {command} has changed since {release}: {breaks:#?}"
        );
    }
}

fn shape(documents: &[Value]) -> Shape<'static> {
    let mut shape = Shape::new();
    add(&mut shape, String::new(), Vec::from_iter(documents.iter().map(Some)));
    shape.remove("");
    shape
}

fn add(shape: &mut Shape, path: String, values: Vec<Option<&Value>>) {
    let objects = Vec::from_iter(values.iter().flatten().filter_map(|value| value.as_object()));
    for key in BTreeSet::from_iter(objects.iter().flat_map(|object| object.keys())) {
        add(shape, format!("{path}.{key}"), objects.iter().map(|object| object.get(key)).collect());
    }
    let arrays = values.iter().flatten().filter_map(|value| value.as_array());
    let items = Vec::from_iter(arrays.flatten().map(Some));
    if !items.is_empty() {
        add(shape, format!("{path}[]"), items);
    }
    let kind = |value: &Option<&Value>| match value {
        None => "absent",
        Some(Value::Null) => "null",
        Some(Value::Bool(_)) => "boolean",
        Some(Value::Number(_)) => "number",
        Some(Value::String(_)) => "string",
        Some(Value::Array(_)) => "array",
        Some(Value::Object(_)) => "object",
    };
    shape.insert(path, values.iter().map(kind).collect());
}

fn text(shape: &Shape) -> String {
    let line = |(path, kinds): (_, &BTreeSet<_>)| {
        format!("{path} {}\n", Vec::from_iter(kinds.iter().copied()).join(" "))
    };
    shape.iter().map(line).collect()
}

fn is_measurement(path: &str) -> bool {
    let ends_in = |ends: &[&str]| ends.iter().any(|end| path.ends_with(end));
    let is_part = || path.rsplit_once('.').is_some_and(|(whole, _)| is_measurement(whole));
    (ends_in(&UNITS) && !ends_in(&SETTINGS)) || ends_in(&MEASURED) || is_part()
}

fn breaks(released: &str, now: &Shape) -> Vec<String> {
    let is_kept = |path: &str, was: BTreeSet<&str>| {
        let Some(is) = now.get(path) else {
            // A list of plain values may be empty, and a parent that is gone is judged by itself.
            let (parent, _) = path.rsplit_once('.').unwrap();
            let is_orphan =
                !parent.is_empty() && !now.get(parent).is_some_and(|is| is.contains("object"));
            return is_orphan || (path.ends_with("[]") && !was.contains("object"));
        };
        let is_allowed = |kind: &&str| match *kind {
            "absent" => was.contains(kind),
            "null" => was.contains(kind) || is_measurement(path),
            _ if was.iter().ne(&["null"]) => was.contains(kind),
            // Of what was only ever null, the unit alone tells the type.
            _ if path.ends_with("_hz") => *kind == "number",
            _ => !is_measurement(path) || ["number", "object"].contains(kind),
        };
        let has_value = |kinds: &BTreeSet<&str>| kinds.iter().any(|kind| *kind != "null");
        is.iter().all(is_allowed) && (has_value(is) || !has_value(&was) || is_measurement(path))
    };
    let broken = |line: &str| {
        let (path, was) = line.split_once(' ').unwrap();
        (!is_kept(path, was.split(' ').collect()))
            .then(|| format!("{path} was {was}, and is {:?}", now.get(path)).replace('"', ""))
    };
    released.lines().filter_map(broken).collect()
}

#[test]
fn a_lost_key_or_another_type_is_a_break_and_a_new_key_is_not() {
    let old = json!({
        "ok": true, "why": null, "marks": ["heat"], "budget_w": 30, "energy_j": {"mean": 1},
        "points": [{"gpu_hz": 1}, {"gpu_hz": 2}], "cpu_hz": null,
    });
    let released = text(&shape(std::slice::from_ref(&old)));
    for (key, value, is_break) in [
        ("new", Some(json!(1)), false),
        ("why", Some(json!("heat")), false),
        ("marks", Some(json!([])), false),
        ("energy_j", Some(json!(null)), false),
        ("energy_j", Some(json!({"mean": null})), false),
        ("why", None, true),
        ("cpu_hz", Some(json!("1GHz")), true),
        ("energy_j", None, true),
        ("energy_j", Some(json!({})), true),
        ("energy_j", Some(json!(1)), true),
        ("ok", Some(json!("true")), true),
        ("ok", Some(json!(null)), true),
        ("budget_w", Some(json!(null)), true),
        ("marks", Some(json!([1])), true),
        ("points", Some(json!([])), true),
        ("points", Some(json!([{"gpu_hz": 1}, {}])), true),
    ] {
        let mut new = old.as_object().unwrap().clone();
        new.remove(key);
        new.extend(value.clone().map(|value| (key.to_owned(), value)));
        let breaks = breaks(&released, &shape(&[new.into()]));
        assert_eq!(!breaks.is_empty(), is_break, "{key} as {value:?}: {breaks:?}");
    }
}
