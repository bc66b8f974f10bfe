//! What a restarted service must be told, so that a lease goes on where it was.

use std::time::Duration;

use jetgov_core::governor::LeaseSpec;
use jetgov_core::types::{JobEvent, JobLength, Process, ServerEvent};
use jetgov_daemon::engine::Request;

#[derive(Default)]
pub struct Replay {
    pub spec: Option<LeaseSpec>,
    process: Option<Process>,
    start: Option<JobEvent>,
    is_server: bool,
    is_subscribed: bool,
    /// The steps since the lease opened, and by the job's own count.
    pub steps: u64,
    steps_done: u64,
}

impl Replay {
    pub fn note(&mut self, request: &Request) {
        match request {
            Request::Open(spec) => self.spec = Some(spec.clone()),
            Request::Process(process) => self.process = Some(process.clone()),
            Request::Job(start @ JobEvent::Start(job)) => {
                self.steps_done = job.length.steps_done.unwrap_or(self.steps_done);
                self.start = Some(start.clone());
            }
            Request::Job(JobEvent::Server(ServerEvent::Ready)) => self.is_server = true,
            Request::Job(JobEvent::Subscribe) => self.is_subscribed = true,
            Request::Job(JobEvent::Step { .. }) => self.count(1),
            Request::Job(JobEvent::Steps(count)) => self.count(u64::from(*count)),
            Request::Job(_) | Request::Remember(_) | Request::Stopped(_) => {}
            Request::Close => *self = Self::default(),
        }
    }

    pub fn has_job(&self) -> bool {
        self.process.is_some()
    }

    fn count(&mut self, steps: u64) {
        self.steps += steps;
        self.steps_done += steps;
    }

    /// The opening of a lease that first opened `age` ago.
    pub fn open(&self, age: Duration) -> Option<Request> {
        let mut spec = self.spec.clone()?;
        if let LeaseSpec::Govern { options, flags } = &mut spec {
            options.deadline = options.deadline.map(|deadline| deadline.saturating_sub(age));
            flags.length.steps_done = Some(self.steps);
        }
        Some(Request::Open(spec))
    }

    /// All that a new service needs, for a lease that opened `age` ago.
    pub fn requests(&self, age: Duration) -> impl Iterator<Item = Request> + use<> {
        let mut start = self.start.clone();
        if let Some(JobEvent::Start(job)) = &mut start {
            job.length = JobLength { steps_done: Some(self.steps_done), ..job.length };
        }
        let requests = [
            self.open(age),
            self.process.clone().map(Request::Process),
            start.map(Request::Job),
            self.is_server.then_some(Request::Job(JobEvent::Server(ServerEvent::Ready))),
            self.is_subscribed.then_some(Request::Job(JobEvent::Subscribe)),
        ];
        requests.into_iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use jetgov_core::governor::Options;
    use jetgov_core::types::Job;

    use super::*;

    #[test]
    fn the_deadline_and_the_count_of_steps_go_on() {
        let options = Options { deadline: Some(Duration::from_secs(100)), ..Options::default() };
        let length =
            JobLength { total_steps: Some(900), steps_done: Some(500), closing_steps: None };
        let mut replay = Replay::default();
        replay.note(&Request::Open(LeaseSpec::govern(options)));
        replay.note(&Request::Job(JobEvent::Start(Job { length, ..Job::default() })));
        replay.note(&Request::Job(JobEvent::Step { tokens: None }));
        replay.note(&Request::Job(JobEvent::Steps(9)));

        let requests = Vec::from_iter(replay.requests(Duration::from_secs(30)));
        let [Request::Open(LeaseSpec::Govern { options, .. }), Request::Job(JobEvent::Start(job))] =
            &requests[..]
        else {
            panic!("{requests:?}");
        };
        assert_eq!(options.deadline, Some(Duration::from_secs(70)));
        assert_eq!(job.length, JobLength { steps_done: Some(510), ..length });
    }
}
