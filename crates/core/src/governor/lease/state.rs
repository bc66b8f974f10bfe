//! What a job is doing just now. Every question of whether it works is answered from here.

use super::Lease;
use crate::outcome::JobKind;
use crate::policy::Serving;
use crate::types::GpuProcess;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    /// The job has reported no work yet. It may be loading a model, or may never report.
    Starting,
    /// The job's loop runs, with training passes or with frames.
    Training,
    /// The job does something else between two passes, such as an evaluation or a checkpoint.
    Pausing,
    /// The job has not stepped for a long time, but it may still be the cause of the GPU's load.
    Silent,
    /// The job is silent, or has never reported, while the GPU idles or works for another job. So it
    /// wishes for no clock, and has no share in the energy.
    Dormant,
    AwaitingRequests,
    Serving,
    TrainingAndServing,
    /// The job's command is stopped, as by Ctrl-Z.
    Stopped,
}

impl JobState {
    /// Whether the job has shown that it is at work.
    pub fn is_working(self) -> bool {
        matches!(self, Self::Training | Self::Pausing | Self::Serving | Self::TrainingAndServing)
    }

    /// Whether the job has a share in the board's energy.
    pub fn uses_gpu(self) -> bool {
        !matches!(self, Self::Dormant | Self::AwaitingRequests | Self::Stopped)
    }
}

impl Lease {
    pub fn job_state(&self) -> JobState {
        // The moments after a request belong to it only while nobody else needs the GPU.
        let has_requests = self.server().is_some_and(|serving| serving.has_requests(&self.traffic))
            && !(self.is_beside_work && self.is_between_requests());
        let trains = self.progress.has_worked() && !self.is_dormant;
        match (trains, has_requests) {
            _ if self.is_stopped => JobState::Stopped,
            (true, true) if self.progress.is_running() => JobState::TrainingAndServing,
            (_, true) => JobState::Serving,
            (true, false) if self.is_silent => JobState::Silent,
            (true, false) if self.progress.is_running() => JobState::Training,
            (true, false) => JobState::Pausing,
            (false, false) if self.is_dormant => JobState::Dormant,
            (false, false) if self.server().is_some() => JobState::AwaitingRequests,
            (false, false) if self.is_presumed_idle() => JobState::Dormant,
            (false, false) => JobState::Starting,
        }
    }

    /// Whether the job is a server that is known to have no request in flight.
    pub fn is_between_requests(&self) -> bool {
        self.traffic.announces && self.traffic.phase().is_none() && !self.progress.has_worked()
    }

    /// A job that has reported nothing, such as a notebook, is not taken to be the cause of a load
    /// that another job explains. A user who names a clock for it says that it works.
    fn is_presumed_idle(&self) -> bool {
        self.is_beside_work && !self.works_unseen && !self.terms.has_named_clock
    }

    pub fn note_neighbours(&mut self, is_any_working: bool) {
        self.is_beside_work = is_any_working;
    }

    /// Whether the job has reported any work at all.
    pub fn has_worked(&self) -> bool {
        self.progress.work.passes + self.requests > 0
    }

    /// Whether the job may be the cause of the GPU's load. A server may work before its first
    /// request, as when it builds an engine, and a silent training may be evaluating.
    pub fn may_cause_load(&self) -> bool {
        match self.job_state() {
            JobState::Stopped => false,
            JobState::AwaitingRequests => self.requests == 0,
            _ => true,
        }
    }

    /// The policy for requests, if the job is a server.
    pub(super) fn server(&self) -> Option<&Serving> {
        self.serving.as_ref().filter(|serving| serving.is_server())
    }

    pub(super) fn kind(&self) -> JobKind {
        match self.server() {
            _ if self.spec.is_measurement() => JobKind::Measurement,
            Some(_) if !self.progress.has_worked() => JobKind::Serving,
            _ if self.progress.work.frames > 0 && self.progress.work.steps == 0 => JobKind::Frames,
            _ => JobKind::Run,
        }
    }

    /// Whether the process is the job's own, or one that the job started.
    pub fn owns(&self, process: &GpuProcess) -> bool {
        let pid = self.process.as_ref().and_then(|process| process.pid);
        pid.is_some_and(|pid| pid == process.pid || process.ancestors.contains(&pid))
    }

    /// Whether a stranger on the GPU may be this job's, as a container's process or the server behind
    /// a proxy is. A job that has worked with no stranger there has shown that it needs none.
    pub fn may_own_a_stranger(&mut self, owns_any: bool, has_strangers: bool) -> bool {
        self.works_unseen |= owns_any && !self.works_in_view;
        self.works_in_view |= owns_any || (self.progress.has_worked() && !has_strangers);
        !self.works_in_view
    }
}
