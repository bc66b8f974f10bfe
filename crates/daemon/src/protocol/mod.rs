//! The lines on a socket: a job's public events, and the private messages between jetgov's own
//! processes.

mod event;
mod lines;

use std::time::Duration;

use jetgov_core::governor::LeaseSpec;
use jetgov_core::model::Schedule;
use jetgov_core::outcome::Notice;
use jetgov_core::types::{BoardLimits, LimitKind};
use serde::{Deserialize, Serialize};

pub use self::event::{TOO_LONG, gauges_line, job_name, parse_event};
pub use self::lines::Lines;
use crate::engine::Request;
use crate::status::Status;
use crate::words::Describe;

/// Raised whenever [`Call`] or [`Reply`] changes its meaning. Both ends must match.
const VERSION: u32 = 7;
/// Every private message starts so, whatever its version.
const PRIVATE_PREFIX: &[u8] = b"{\"jetgov\":";
/// Several times what a whole curve takes. All jobs together must fit into their file.
const MAX_MEMORY_BYTES: usize = 16 << 10;
/// A job's name, which goes into the history, has at most this many bytes.
const MAX_NAME_BYTES: usize = 256;

/// What a command asks of the service. No call holds a path.
#[derive(Debug, Serialize, Deserialize)]
pub enum Call {
    Lease(Request),
    /// The lease was first opened this long ago, and its job has taken so many steps.
    Rejoin {
        age: Duration,
        steps: u64,
    },
    /// Send the debug notices too.
    Explain,
    Status,
    /// Sets these limits for the owner, after it `clears` those of some kinds. The answer is
    /// the status.
    Limit {
        limits: BoardLimits,
        clears: Vec<LimitKind>,
    },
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
    let mut line =
        serde_json::to_vec(&Envelope { jetgov: VERSION, body }).unwrap_or_else(|error| {
            log::error!("cannot encode a message: {error}; please report this");
            Vec::new()
        });
    line.push(b'\n');
    line
}

pub fn is_private(line: &[u8]) -> bool {
    line.starts_with(PRIVATE_PREFIX)
}

/// Any member of the group can send one, so its model and its schedule are checked.
pub fn decode_call(line: &[u8]) -> Result<Call, String> {
    let call = decode(line)?;
    if let Call::Lease(Request::Open(LeaseSpec::Govern { options, .. })) = &call {
        options
            .model
            .iter()
            .try_for_each(|model| model.check())
            .map_err(|fault| fault.describe())?;
        options.schedule.iter().try_for_each(Schedule::check).map_err(|fault| fault.describe())?;
    }
    if matches!(call, Call::Lease(Request::Remember(_))) && line.len() > MAX_MEMORY_BYTES {
        return Err("that is too much to remember of one job".to_owned());
    }
    if matches!(&call, Call::Lease(Request::Process(it)) if it.name.len() > MAX_NAME_BYTES) {
        return Err("the job's name is too long".to_owned());
    }
    Ok(call)
}

pub fn decode_reply(line: &[u8]) -> Result<Reply, String> {
    decode(line)
}

fn decode<T: for<'a> Deserialize<'a>>(line: &[u8]) -> Result<T, String> {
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

#[cfg(test)]
mod tests {
    use jetgov_core::governor::Options;
    use jetgov_core::model::Model;

    use super::*;

    #[test]
    fn a_faulty_model_or_an_unknown_option_is_refused() {
        let options = Options { model: Some(Model::shipped().into()), ..Options::default() };
        let line = encode(&Call::Lease(Request::Open(LeaseSpec::govern(options))));
        assert!(decode_call(&line).is_ok());
        for (old, new, complaint) in
            [("1300500000", "1300", "not a GPU clock"), ("fixed_hz", "newer", "unknown field")]
        {
            let line = String::from_utf8_lossy(&line).replace(old, new);
            assert!(decode_call(line.as_bytes()).unwrap_err().contains(complaint));
        }
    }

    #[test]
    fn another_version_is_refused_by_name() {
        assert!(is_private(&encode(&Call::Status)));
        assert!(matches!(decode(&encode(&Call::Status)), Ok(Call::Status)));
        let error = decode::<Call>(br#"{"jetgov":99,"body":{"New":1}}"#).unwrap_err();
        assert!(error.contains("different releases"));
    }
}
