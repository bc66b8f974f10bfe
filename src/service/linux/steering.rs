//! Joins a director to a link. Where a method gives a bool, it says whether the lease is to go on.

use std::collections::VecDeque;
use std::fs::File;
use std::time::Duration;

use anyhow::Result;

use super::RunDir;
use super::link::GovernorHandle;
use crate::policy::{JobEvent, LossKind, Measurement, Notice};
use crate::service::{Action, Experiment, Request};

pub struct Steering<'a> {
    pub link: Option<GovernorHandle>,
    experiment: &'a mut dyn Experiment,
    run_dir: RunDir,
    /// Some while the job runs although another jetgov owns the clock.
    guest: Option<Option<File>>,
    pub ends_job: bool,
}

impl<'a> Steering<'a> {
    pub fn new(link: GovernorHandle, experiment: &'a mut dyn Experiment, run_dir: RunDir) -> Self {
        Self { link: Some(link), experiment, run_dir, guest: None, ends_job: false }
    }

    pub fn interrupt(&mut self) -> bool {
        let action = self.experiment.on_interrupt();
        self.action(action)
    }

    pub fn begin(&mut self) -> Result<()> {
        let notices = self.link.as_mut().map(|link| link.begin(self.experiment.spec()));
        self.deliver(notices.unwrap_or_default()).map(drop)
    }

    fn action(&mut self, action: Action) -> bool {
        if let (Action::Respecify, Some(link)) = (action, &mut self.link) {
            link.submit(Request::Open(self.experiment.spec()));
        }
        self.ends_job |= action == Action::EndJob;
        matches!(action, Action::CarryOn | Action::Respecify)
    }

    pub fn hear(&mut self, since_start: Duration, event: Option<JobEvent>) -> Result<bool> {
        let action = self.experiment.on_job(since_start, event.as_ref())?;
        if let Some((link, event)) = self.link.as_mut().zip(event) {
            link.submit(Request::Job(event));
        }
        Ok(self.action(action))
    }

    pub fn deliver(&mut self, notices: Vec<Notice>) -> Result<bool> {
        let mut notices = VecDeque::from(notices);
        while let Some(notice) = notices.pop_front() {
            match &notice {
                Notice::Ready(_) => self.guest = None,
                Notice::Lost(loss) if loss.kind == LossKind::Unavailable => {
                    self.guest = (!self.experiment.spec().is_measurement()).then_some(None);
                }
                _ => {}
            }
            let action = self.experiment.on_notice(notice)?;
            if !self.action(action) {
                return Ok(false);
            }
            if let (Action::Respecify, Some(link)) = (action, &mut self.link) {
                notices.extend(link.tick());
            }
        }
        if let Some(registration @ None) = &mut self.guest {
            *registration = self.run_dir.register_guest();
        }
        Ok(true)
    }

    pub fn close(&mut self) -> Result<Option<Measurement>> {
        let mut totals = None;
        for notice in self.link.take().map(GovernorHandle::close).unwrap_or_default() {
            match notice {
                Notice::Closed(measurement) => totals = Some(measurement),
                Notice::Ready(_) | Notice::Chose(_) => {}
                other => drop(self.experiment.on_notice(other)?),
            }
        }
        Ok(totals)
    }
}
