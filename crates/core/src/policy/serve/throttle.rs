//! When a server's news is worth telling, so that a long life does not fill the log.

use std::time::Duration;

use super::shortfall::LateRequests;
use super::tuning::TUNING;
use crate::outcome::{Choice, MissCause, Warning};
use crate::search::View;
use crate::types::{Metric, Targets};

#[derive(Default)]
pub struct NoticeThrottle {
    /// Changes of it are told less and less often.
    choice: Option<Choice>,
    choice_due: Duration,
    choice_wait: Duration,
    shortfall: LateRequests,
    unmeetable_due: Duration,
    hidden_queue_due: Duration,
    remembered_requests: u64,
    memory_due: Duration,
}

impl NoticeThrottle {
    pub fn news(&mut self, choice: Option<Choice>, now: Duration) -> Option<Choice> {
        if choice == self.choice || now < self.choice_due {
            return None;
        }
        self.choice_wait = (self.choice_wait * 2).clamp(Duration::from_secs(1), TUNING.quiet_time);
        self.choice_due = now + self.choice_wait;
        self.choice.clone_from(&choice);
        choice
    }

    /// Whether what has been learnt is to be stored again, in case the server is killed.
    pub fn is_memory_due(&mut self, requests: u64, now: Duration) -> bool {
        let is_due = requests > 2 * self.remembered_requests && now >= self.memory_due;
        if is_due {
            self.remembered_requests = requests;
            self.memory_due = now + TUNING.memory_period;
        }
        is_due
    }

    /// Gives the warnings that are due after a request. `cause` is what the request met with,
    /// whether or not it was `late`.
    pub fn warnings(
        &mut self,
        late: Option<Metric>,
        cause: MissCause,
        is_queue_hidden: bool,
        targets: Targets,
        view: &View,
    ) -> impl Iterator<Item = Warning> + use<> {
        if cause == MissCause::Saving {
            self.shortfall = LateRequests::default();
        }
        let now_s = view.now.as_secs_f64();
        let is_short = self.shortfall.add(now_s, targets.percentile.tail(), late.is_some());
        let unmeetable = late.filter(|_| is_short).map(|metric| Warning::LatencyUnmeetable {
            targets: Box::new(targets),
            metric,
            cause,
            cap_reason: view.capabilities.cap_reason.clone(),
        });
        let mut warnings = [unmeetable, is_queue_hidden.then_some(Warning::HiddenQueue)];
        for (warning, due) in
            warnings.iter_mut().zip([&mut self.unmeetable_due, &mut self.hidden_queue_due])
        {
            warning.take_if(|_| view.now < *due);
            if warning.is_some() {
                *due = view.now + TUNING.quiet_time;
            }
        }
        warnings.into_iter().flatten()
    }
}
