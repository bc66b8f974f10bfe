//! The classes of work. Evidence holds only for the class that it was measured on.

use arrayvec::ArrayString;
use serde::{Deserialize, Serialize};

/// A model's name, as a server's reply gives it.
pub type ModelName = ArrayString<64>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkKind {
    /// The job has nothing to do.
    #[default]
    Idle,
    /// The job does something that it does not report, such as loading a model or saving one.
    Pause,
    /// A pause that keeps the GPU busy, as an evaluation does.
    Evaluation,
    /// The forward and backward passes of training.
    Pass,
    /// The frames of a camera or of any other inference loop.
    Frame,
    /// Requests whose replies are not streamed.
    Request,
    /// The wait for a streamed reply's first token.
    Prefill,
    /// The rest of a streamed reply.
    Decode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Class {
    pub kind: WorkKind,
    /// The model that answered, where a server names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelName>,
    /// Another job works at the same time.
    #[serde(skip)]
    pub is_shared: bool,
}

impl Class {
    pub const PASS: Self = Self::of(WorkKind::Pass);

    pub const fn of(kind: WorkKind) -> Self {
        Self { kind, model: None, is_shared: false }
    }

    /// Whether it is the work of a loop, whose passes or frames follow each other without a break.
    pub fn is_looped(self) -> bool {
        matches!(self.kind, WorkKind::Pass | WorkKind::Frame)
    }

    /// Whether it is a server's work. Time that such work saves becomes idling, and does not end
    /// the job any sooner.
    pub fn is_served(self) -> bool {
        matches!(self.kind, WorkKind::Request | WorkKind::Prefill | WorkKind::Decode)
    }
}
