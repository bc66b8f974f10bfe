//! A job's public events.

use std::ops::Range;

use jetgov_core::outcome::Gauges;
use jetgov_core::types::{
    BadValue, Completion, Feature, Frames, Job, JobEvent, JobLength, Labels, ServerEvent, Shape,
};
use serde_json::{Value as Json, json};

use crate::words::Describe;

const KEYS: &str = "event count rows tokens time_s workload name script id latency_s first_token_s \
    prompt_tokens fps abandoned sees_queue total_steps steps_done closing_steps";
const COUNTS: Range<f64> = 1.0..1e12;
const MAX_LABEL_CHARS: usize = 200;
const MAX_NAME_CHARS: usize = 60;
/// The log quotes at most this many characters of a line or a value.
const MAX_QUOTED_CHARS: usize = 120;

pub const TOO_LONG: &str = "dropped a line that is too long; keep events under 64 KiB";

/// Gives None for anything but a known event. A value that makes no sense counts as not given.
/// `complain` is told of whatever is passed over.
pub fn parse_event(line: &[u8], complain: &mut dyn FnMut(String)) -> Option<JobEvent> {
    let line = line.trim_ascii();
    if line.is_empty() {
        return None;
    }
    let event = match serde_json::from_slice(line) {
        Ok(message) => event(&message, complain),
        Err(error) => Err(format!("it is not JSON ({error})")),
    };
    let line = || quoted(&String::from_utf8_lossy(line));
    event.map_err(|why| complain(format!("dropped the line {}: {why}", line()))).ok()
}

fn event(message: &Json, complain: &mut dyn FnMut(String)) -> Result<JobEvent, String> {
    name_unknown_keys(message, |key| KEYS.split(' ').any(|known| known == key), complain);
    let mut number = |key: &str, range: Range<f64>| {
        let value = &message[key];
        let number = value.as_f64().filter(|number| range.contains(number));
        if number.is_none() && !value.is_null() {
            let fault = if value.is_number() { "out of range" } else { "not a JSON number" };
            complain(format!("ignored {key}: {} is {fault}", quoted(&value.to_string())));
        }
        number
    };
    let id = number("id", 0.0..9e15).map(|id| id as u64);
    match message["event"].as_str().ok_or("it has no \"event\"")? {
        "step" => Ok(match number("count", 1.0..1e9) {
            Some(count) => JobEvent::Steps(count as u32),
            None => JobEvent::Step { tokens: number("tokens", COUNTS).map(|n| n as u64) },
        }),
        "pass" => {
            let [rows, tokens] =
                ["rows", "tokens"].map(|key| number(key, COUNTS).map(|n| n as u64));
            Ok(JobEvent::Pass { shape: Shape { rows, tokens }, time_s: number("time_s", 0.0..1e6) })
        }
        "frame" => Ok(JobEvent::Frames(Frames {
            count: number("count", 1.0..1e9).map_or(1, |count| count as u32),
            time_s: number("time_s", 0.0..1e6),
            fps: number("fps", 0.01..1e4).and_then(|fps| fps.try_into().ok()),
        })),
        "name" => {
            let [given, script] = ["name", "script"].map(|key| job_name(message[key].as_str()?));
            Ok(JobEvent::Name { given, script })
        }
        "serving" => Ok(JobEvent::Server(ServerEvent::Ready)),
        "arrival" => Ok(JobEvent::Server(ServerEvent::Arrival { id })),
        "tokens" => {
            let count = number("count", 1.0..1e9).map_or(1, |count| count as u32);
            Ok(JobEvent::Server(ServerEvent::Tokens { id, count }))
        }
        "withdrawal" => Ok(JobEvent::Server(ServerEvent::Withdrawal { id })),
        "request" => Ok(JobEvent::Server(ServerEvent::Request(Completion {
            id,
            latency_s: number("latency_s", 0.0..1e6),
            first_token_s: number("first_token_s", 0.0..1e6),
            prompt_tokens: number("prompt_tokens", 0.0..1e9).map(|count| count as u64),
            tokens: number("tokens", 0.0..1e9).map(|count| count as u64),
            fps: number("fps", 0.01..1e4),
            abandoned: message["abandoned"] == true,
            sees_queue: message["sees_queue"] == true,
            ..Completion::default()
        }))),
        "start" => {
            let length = JobLength {
                total_steps: number("total_steps", COUNTS).map(|count| count as u64),
                steps_done: number("steps_done", 0.0..COUNTS.end).map(|count| count as u64),
                closing_steps: number("closing_steps", 0.0..COUNTS.end).map(|count| count as u64),
            };
            Ok(JobEvent::Start(Job { length, ..job(&message["workload"], complain) }))
        }
        "subscribe" => Ok(JobEvent::Subscribe),
        "pause" => Ok(JobEvent::Pause),
        "phase" => {
            let name = label(&message["name"]).and_then(|name| name.parse().ok());
            name.map(JobEvent::Phase).ok_or("a phase needs a \"name\" of up to 32 bytes".into())
        }
        _ => Err("there is no such event".into()),
    }
}

/// The one line that a job is ever sent, and only if it has subscribed.
pub fn gauges_line(gauges: Gauges) -> Vec<u8> {
    let Gauges { energy_j, power_w, gpu_hz } = gauges;
    let event =
        json!({"event": "gauges", "energy_j": energy_j, "power_w": power_w, "gpu_hz": gpu_hz});
    format!("{event}\n").into_bytes()
}

fn job(workload: &Json, complain: &mut dyn FnMut(String)) -> Job {
    if !workload.is_object() && !workload.is_null() {
        complain("ignored workload: it is not an object".to_owned());
    }
    let is_feature = |key: &str| Feature::ALL.iter().any(|feature| feature.name() == key);
    name_unknown_keys(workload, |key| matches!(key, "model" | "task") || is_feature(key), complain);
    let mut job = Job::default();
    for &feature in Feature::ALL {
        let text = match &workload[feature.name()] {
            Json::Null => continue,
            Json::String(text) => text.clone(),
            other => other.to_string(),
        };
        if let Err(bad) = job.features.set(feature, &text) {
            let bad = BadValue { text: quoted(&bad.text), ..bad };
            complain(format!("ignored {feature}: {}", bad.describe()));
        }
    }
    job.labels = Labels { model: label(&workload["model"]), task: label(&workload["task"]) };
    job
}

/// A newer client may send any key, but it is more often a misspelling.
fn name_unknown_keys(
    object: &Json,
    is_known: impl Fn(&str) -> bool,
    complain: &mut dyn FnMut(String),
) {
    for key in object.as_object().into_iter().flat_map(|object| object.keys()) {
        if !is_known(key) {
            complain(format!("ignored the unknown key {:?}", quoted(key)));
        }
    }
}

fn label(value: &Json) -> Option<String> {
    let text: String =
        value.as_str()?.trim().chars().filter(|c| !c.is_control()).take(MAX_LABEL_CHARS).collect();
    (!text.is_empty()).then_some(text)
}

/// `text` as a job's name: one short line, if anything is left of it.
pub fn job_name(text: &str) -> Option<String> {
    let name: String =
        text.trim().chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS).collect();
    (!name.is_empty()).then_some(name)
}

fn quoted(text: &str) -> String {
    text.chars().take(MAX_QUOTED_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use jetgov_core::types::Architecture;

    use super::*;

    fn parse(line: &str) -> (Option<JobEvent>, Vec<String>) {
        let mut complaints = Vec::new();
        (parse_event(line.as_bytes(), &mut |complaint| complaints.push(complaint)), complaints)
    }

    #[test]
    fn unknown_keys_and_bad_values_are_passed_over_and_named() {
        let line = r#"{"event":"start","x":1,"workload":{"architecture":"decoder","params":1.5e8,
            "layers":-3,"seq_len":null,"precision":"fp4","model":"a\u001bb","colour":"red"}}"#;
        let (Some(JobEvent::Start(job)), complaints) = parse(line) else { panic!() };
        assert_eq!(job.features.architecture, Some(Architecture::Decoder));
        assert_eq!(job.features.params, Some(150_000_000));
        assert_eq!((job.features.layers, job.features.precision), (None, None));
        assert_eq!(job.labels.model.as_deref(), Some("ab"));
        assert_eq!(complaints.len(), 4, "{complaints:?}");
        for (complaint, word) in complaints.iter().zip(["\"x\"", "colour", "layers", "fp4"]) {
            assert!(complaint.contains(word), "{complaint}");
        }

        for (line, event) in [
            (r#"{"event":"step","tokens":"x"}"#, JobEvent::Step { tokens: None }),
            (r#"{"event":"start","workload":7}"#, JobEvent::Start(Job::default())),
        ] {
            let (parsed, complaints) = parse(line);
            assert_eq!((parsed, complaints.len()), (Some(event), 1));
        }
    }

    #[test]
    fn a_line_that_is_no_event_is_dropped_with_a_word_unless_it_is_blank() {
        assert_eq!(parse(" \r\n"), (None, Vec::new()));
        for line in
            ["[]", "{}", r#"{"event":"dance"}"#, r#"{"event":"phase","name":7}"#, r#"{"event":"#]
        {
            let (event, complaints) = parse(line);
            assert!(event.is_none() && complaints[0].contains(line), "{complaints:?}");
        }
    }
}
