//! Joins a director to a link. Where a method gives a bool, it says whether the lease is to go on.

use std::collections::VecDeque;
use std::fs::File;
use std::time::Duration;

use anyhow::Result;

use super::RunDir;
use super::link::Link;
use crate::policy::{JobEvent, LossKind, Notice, Span};
use crate::service::{Director, Request, Steer};

pub struct Steering<'a> {
    pub link: Option<Link>,
    director: &'a mut dyn Director,
    run_dir: RunDir,
    /// Some while the job runs although another jetgov owns the clock.
    guest: Option<Option<File>>,
    pub ends_job: bool,
}

impl<'a> Steering<'a> {
    pub fn new(link: Link, director: &'a mut dyn Director, run_dir: RunDir) -> Self {
        Self { link: Some(link), director, run_dir, guest: None, ends_job: false }
    }

    pub fn interrupt(&mut self) -> bool {
        let steer = self.director.on_interrupt();
        self.steer(steer)
    }

    pub fn begin(&mut self) -> Result<()> {
        let notices = self.link.as_mut().map(|link| link.begin(self.director.order()));
        self.deliver(notices.unwrap_or_default()).map(drop)
    }

    fn steer(&mut self, steer: Steer) -> bool {
        if let (Steer::Reorder, Some(link)) = (steer, &mut self.link) {
            link.submit(Request::Order(self.director.order()));
        }
        self.ends_job |= steer == Steer::EndJob;
        matches!(steer, Steer::CarryOn | Steer::Reorder)
    }

    pub fn hear(&mut self, since_start: Duration, event: Option<JobEvent>) -> Result<bool> {
        let steer = self.director.on_job(since_start, event.as_ref())?;
        if let Some((link, event)) = self.link.as_mut().zip(event) {
            link.submit(Request::Job(event));
        }
        Ok(self.steer(steer))
    }

    pub fn deliver(&mut self, notices: Vec<Notice>) -> Result<bool> {
        let mut notices = VecDeque::from(notices);
        while let Some(notice) = notices.pop_front() {
            match &notice {
                Notice::Ready(_) => self.guest = None,
                Notice::Lost(loss) if loss.kind == LossKind::Unavailable => {
                    self.guest = (!self.director.order().is_measurement()).then_some(None);
                }
                _ => {}
            }
            let steer = self.director.on_notice(notice)?;
            if !self.steer(steer) {
                return Ok(false);
            }
            if let (Steer::Reorder, Some(link)) = (steer, &mut self.link) {
                notices.extend(link.tick());
            }
        }
        if let Some(registration @ None) = &mut self.guest {
            *registration = self.run_dir.register_guest();
        }
        Ok(true)
    }

    pub fn close(&mut self) -> Result<Option<Span>> {
        let mut totals = None;
        for notice in self.link.take().map(Link::close).unwrap_or_default() {
            match notice {
                Notice::Closed(span) => totals = Some(span),
                Notice::Ready(_) | Notice::Chose(_) => {}
                other => drop(self.director.on_notice(other)?),
            }
        }
        Ok(totals)
    }
}
