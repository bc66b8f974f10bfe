//! What a job tells of itself.

use arrayvec::ArrayString;
use serde::{Deserialize, Serialize};

use super::{Features, FrameRate, Labels, ModelName};

/// The phase between steps, which no window measures.
pub const EVALUATION: &str = "evaluation";

pub type PhaseName = ArrayString<32>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub features: Features,
    pub labels: Labels,
    /// A name made from the command line, where jetgov started the job.
    pub command: Option<String>,
    pub length: JobLength,
}

/// How long a job is, as of the moment that it says so.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobLength {
    pub total_steps: Option<u64>,
    /// Without it, the count goes on from the steps that were reported.
    pub steps_done: Option<u64>,
    /// What follows the last step, such as an evaluation, takes about as long as so many.
    pub closing_steps: Option<u64>,
}

/// Whose a lease is, for people. The name holds none of the command's arguments.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub name: String,
    pub pid: Option<u32>,
}

/// A process that has the GPU open. It need not be using it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuProcess {
    pub pid: u32,
    /// The name is unknown if the process can't be seen from here, as from a container.
    pub name: Option<String>,
    /// The process's parent, that one's parent, and so on.
    pub ancestors: Vec<u32>,
}

impl Job {
    /// This description, with its gaps filled from `fallback`.
    pub fn or(&self, fallback: &Self) -> Self {
        let own = self.labels.clone();
        let other = fallback.labels.clone();
        Self {
            features: self.features.or(fallback.features),
            labels: Labels { model: own.model.or(other.model), task: own.task.or(other.task) },
            command: self.command.clone().or_else(|| fallback.command.clone()),
            length: if self.length.total_steps.is_some() { self.length } else { fallback.length },
        }
    }

    /// Whether the features give the model's size, and so tell the job from others.
    pub fn has_size(&self) -> bool {
        self.features.params.or(self.features.hidden_size).is_some()
    }

    /// Whether a later run of it can be told from other jobs.
    pub fn is_recognisable(&self) -> bool {
        self.has_size() || self.command.is_some()
    }
}

/// The size of a pass's batch, padding included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub rows: Option<u64>,
    pub tokens: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobEvent {
    Start(Job),
    /// A forward and backward pass has ended, `time_s` after the one before.
    Pass {
        shape: Shape,
        time_s: Option<f64>,
    },
    Step {
        tokens: Option<u64>,
    },
    /// So many steps have ended since the last report, the last of them just now.
    Steps(u32),
    Frames(Frames),
    /// What the job is called: the name that its owner gave it, and that of its script.
    Name {
        given: Option<String>,
        script: Option<String>,
    },
    Pause,
    /// A phase begins, and the one before ends.
    Phase(PhaseName),
    Server(ServerEvent),
    /// The job wants its energy, the power and the clock from now on.
    Subscribe,
}

/// Frames that an inference loop has finished since its last report, the last of them just now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frames {
    pub count: u32,
    /// The time since that report, by the loop's own clock.
    pub time_s: Option<f64>,
    /// The rate that the loop is to keep.
    pub fps: Option<FrameRate>,
}

/// What a server tells of its requests. An `id` ties those of one together; without it, the oldest
/// request is meant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ServerEvent {
    /// The job is a server that reports, though nobody may have asked it anything yet.
    Ready,
    Arrival {
        id: Option<u64>,
    },
    /// So many more tokens of a reply have been sent, the last of them just now.
    Tokens {
        id: Option<u64>,
        count: u32,
    },
    /// The reply names the model that makes it.
    Named {
        id: Option<u64>,
        model: ModelName,
    },
    /// What arrived was no work for the GPU after all.
    Withdrawal {
        id: Option<u64>,
    },
    Request(Completion),
    /// None of the requests so far was work for the GPU after all.
    Retraction,
}

/// A request that has ended. Its times are from its arrival.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    pub id: Option<u64>,
    pub latency_s: Option<f64>,
    pub first_token_s: Option<f64>,
    /// The part of both times that went to loading a model, which no clock shortens.
    pub load_s: Option<f64>,
    /// The prompt's tokens that were computed, so without a cached part.
    pub prompt_tokens: Option<u64>,
    pub tokens: Option<u64>,
    pub rate: Rate,
    /// It is a frame of a source that makes so many a second.
    pub fps: Option<f64>,
    /// The client hung up, so the latency is only a lower bound.
    pub abandoned: bool,
    /// No queue lies in front of what was timed.
    pub sees_queue: bool,
}

/// How fast a reply's tokens came.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Rate {
    /// They came one by one, from the first token to the request's end.
    #[default]
    Even,
    /// The rate in tokens a second, where the reply shows it.
    Given(Option<f64>),
}

impl Completion {
    /// The rate of the tokens after the first one.
    pub fn tokens_per_s(&self) -> Option<f64> {
        if let Rate::Given(per_s) = self.rate {
            return per_s.filter(|per_s| *per_s > 0.0);
        }
        let time_s = self.latency_s? - self.first_token_s?;
        let later = self.tokens?.checked_sub(1)?;
        (later > 0 && time_s > 0.0).then(|| later as f64 / time_s)
    }
}
