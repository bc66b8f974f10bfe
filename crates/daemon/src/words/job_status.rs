//! Why a running job has the clock that it has, and what it aims for.

use jetgov_core::governor::JobStatus;
use jetgov_core::outcome::{JobKind, Motive, Reason, Switch};
use jetgov_core::types::Setting;

use super::notice::{choice_reason, overruling, own_reason};
use super::{Describe, serving};

pub fn clock_reason(job: &JobStatus) -> String {
    let switch = match (&job.loss, job.switch) {
        (Some(loss), _) => return format!("not governed: {}", loss.describe()),
        (None, None) => return "it waits for the board".to_owned(),
        (None, Some(switch)) => switch,
    };
    let Switch { motive, own, .. } = switch;
    let choice = job.choice.as_ref().filter(|_| motive == Motive::Choice);
    let why = match choice {
        Some(choice) if own == Setting::STOCK && choice.reason != Reason::OnlyMeasuring => {
            format!("the stock governor has it: {}", choice_reason(choice))
        }
        Some(choice) if own == Setting::STOCK || own == switch.demand.setting => {
            choice_reason(choice)
        }
        Some(choice) => format!("{} ({})", own_reason(switch), choice_reason(choice)),
        None if job.kind != JobKind::Measurement && motive == Motive::Waiting => {
            "not governed".to_owned()
        }
        None => own_reason(switch),
    };
    why + &overruling(switch)
}

pub fn target(job: &JobStatus) -> Option<String> {
    let (goal, targets) = (job.aims.goal, job.aims.targets);
    match job.kind {
        JobKind::Serving if targets.is_any_set() => Some(serving::targets(&targets)),
        JobKind::Serving | JobKind::Run | JobKind::Frames => {
            (!goal.is_default()).then(|| goal.describe())
        }
        JobKind::Measurement => None,
    }
}
