//! The lines on a socket: a job's public events, and the private messages between jetgov's own
//! processes.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Request, Status};
use crate::policy::{Job, JobEvent, Notice};
use crate::workload::Feature;

/// Raised whenever [`Call`] or [`Reply`] changes. Both ends must match.
const VERSION: u32 = 1;
/// Every private message starts so, whatever its version.
const PRIVATE_PREFIX: &[u8] = b"{\"jetgov\":";

pub const MAX_EVENT_BYTES: usize = 64 << 10;
/// Room for the largest model.
pub const MAX_PRIVATE_BYTES: usize = 1280 << 10;
const MAX_LABEL_CHARS: usize = 200;

/// From a command to the service. No call holds a path.
#[derive(Debug, Serialize, Deserialize)]
pub enum Call {
    Lease(Request),
    Status,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Notice(Box<Notice>),
    Status(Box<Status>),
    Refused(String),
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    jetgov: u32,
    body: T,
}

pub fn encode(body: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(&Envelope { jetgov: VERSION, body }).unwrap_or_default();
    line.push(b'\n');
    line
}

pub fn is_private(line: &[u8]) -> bool {
    line.starts_with(PRIVATE_PREFIX)
}

pub fn decode<T: for<'a> Deserialize<'a>>(line: &[u8]) -> Result<T, String> {
    let malformed = |error| format!("malformed message: {error}");
    let version =
        serde_json::from_slice::<Envelope<serde::de::IgnoredAny>>(line).map_err(malformed)?;
    if version.jetgov != VERSION {
        return Err("the service and this command are different releases of jetgov; use the \
            installed command, and restart the service (sudo systemctl restart jetgov)"
            .to_owned());
    }
    Ok(serde_json::from_slice::<Envelope<T>>(line).map_err(malformed)?.body)
}

/// None for anything but a known event. A value that makes no sense counts as not given.
pub fn parse_event(line: &[u8]) -> Option<JobEvent> {
    let message: Value = serde_json::from_slice(line).ok()?;
    match message.get("event")?.as_str()? {
        "start" => Some(JobEvent::Start(job(&message["workload"]))),
        "step" => {
            let tokens = message["tokens"].as_f64().filter(|tokens| (1.0..1e12).contains(tokens));
            Some(JobEvent::Step { tokens: tokens.map(|tokens| tokens as u64) })
        }
        "arrival" => Some(JobEvent::Arrival),
        "request" => {
            let latency_s = message["latency_s"].as_f64().filter(|time| (0.0..1e6).contains(time));
            Some(JobEvent::Request { latency_s })
        }
        "pause" => Some(JobEvent::Pause),
        "phase" => Some(JobEvent::Phase(label(&message["name"])?.parse().ok()?)),
        _ => None,
    }
}

fn job(workload: &Value) -> Job {
    let mut job = Job::default();
    for &feature in Feature::ALL {
        let _ = match &workload[feature.name()] {
            Value::String(text) => job.features.set(feature, text),
            Value::Number(number) => job.features.set(feature, &number.to_string()),
            _ => Ok(()),
        };
    }
    (job.labels.model, job.labels.task) = (label(&workload["model"]), label(&workload["task"]));
    job
}

fn label(value: &Value) -> Option<String> {
    let text: String =
        value.as_str()?.trim().chars().filter(|c| !c.is_control()).take(MAX_LABEL_CHARS).collect();
    (!text.is_empty()).then_some(text)
}

/// Cuts a stream into lines, and drops those that are too long without keeping them.
#[derive(Debug, Default)]
pub struct Lines {
    partial: Vec<u8>,
    skipping: bool,
}

impl Lines {
    pub fn feed(&mut self, bytes: &[u8], mut on_line: impl FnMut(&[u8])) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            if !self.skipping {
                self.partial.extend_from_slice(piece);
            }
            let limit = if is_private(&self.partial) { MAX_PRIVATE_BYTES } else { MAX_EVENT_BYTES };
            if self.partial.len() > limit {
                self.skip_line();
            }
            if piece.ends_with(b"\n") && !std::mem::take(&mut self.skipping) {
                on_line(&std::mem::take(&mut self.partial));
            }
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.partial.capacity()
    }

    pub fn skip_line(&mut self) {
        *self = Self { partial: Vec::new(), skipping: true };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::Architecture;

    #[test]
    fn unknown_keys_and_bad_values_are_passed_over() {
        let line = br#"{"event":"start","x":1,"workload":{"architecture":"decoder","params":1.5e8,
            "layers":-3,"seq_len":null,"precision":"fp4","model":"a\u001bb","colour":"red"}}"#;
        let Some(JobEvent::Start(job)) = parse_event(line) else { panic!() };
        assert_eq!(job.features.architecture, Some(Architecture::Decoder));
        assert_eq!(job.features.params, Some(150_000_000));
        assert_eq!((job.features.layers, job.features.precision), (None, None));
        assert_eq!(job.labels.model.as_deref(), Some("ab"));
        assert_eq!(
            parse_event(br#"{"event":"step","tokens":"x"}"#),
            Some(JobEvent::Step { tokens: None })
        );
        assert_eq!(
            parse_event(br#"{"event":"start","workload":7}"#),
            Some(JobEvent::Start(Job::default()))
        );
        for line in [
            "",
            "[]",
            "{}",
            r#"{"event":"dance"}"#,
            r#"{"event":"phase","name":7}"#,
            r#"{"event":"#,
        ] {
            assert_eq!(parse_event(line.as_bytes()), None);
        }
    }

    #[test]
    fn an_endless_line_is_dropped_and_the_next_is_read() {
        let (mut lines, mut seen) = (Lines::default(), Vec::new());
        for _ in 0..100 {
            lines.feed(&[b'x'; 4096], |line| seen.push(line.to_vec()));
            assert!(lines.held_bytes() <= 2 * MAX_EVENT_BYTES);
        }
        for piece in ["x\nfir", "st\nsecond\nhalf"] {
            lines.feed(piece.as_bytes(), |line| seen.push(line.to_vec()));
        }
        assert_eq!(seen, [b"first\n".to_vec(), b"second\n".to_vec()]);
    }

    #[test]
    fn another_version_is_refused_by_name() {
        assert!(is_private(&encode(&Call::Status)));
        assert!(matches!(decode(&encode(&Call::Status)), Ok(Call::Status)));
        let error = decode::<Call>(br#"{"jetgov":99,"body":{"New":1}}"#).unwrap_err();
        assert!(error.contains("different releases"));
    }
}
