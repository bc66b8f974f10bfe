//! Hands events from the proxy's thread to the supervisor, and never waits for it.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use anyhow::{Context, Result};
use nix::sys::eventfd::{EfdFlags, EventFd};
use tokio::sync::mpsc::{self, OwnedPermit, Receiver, Sender};

use super::watch::RequestNews;

pub struct Feed {
    queue: Sender<RequestNews>,
    /// Dropped after the queue, so that the supervisor wakes to find that closed.
    bell: Bell,
}

/// A place in the queue for a request's last event, without which it would seem to run for ever.
pub struct Reservation(OwnedPermit<RequestNews>);

pub struct Inbox {
    queue: Receiver<RequestNews>,
    bell: Arc<EventFd>,
}

struct Bell(Arc<EventFd>);

pub fn open(capacity: usize) -> Result<(Feed, Inbox)> {
    let bell = EventFd::from_flags(EfdFlags::EFD_NONBLOCK | EfdFlags::EFD_CLOEXEC)
        .context("cannot start the proxy; raise the limit on open files")?;
    let bell = Arc::new(bell);
    let (sender, receiver) = mpsc::channel(capacity);
    let feed = Feed { queue: sender, bell: Bell(Arc::clone(&bell)) };
    Ok((feed, Inbox { queue: receiver, bell }))
}

impl Feed {
    /// Drops the event if the queue is full.
    pub fn offer(&self, event: RequestNews) {
        if self.queue.try_send(event).is_ok() {
            self.bell.ring();
        }
    }

    /// Sends a request's first event only if there is room for its last one too.
    pub fn begin(&self, event: RequestNews) -> Option<Reservation> {
        let last = self.queue.clone().try_reserve_owned().ok()?;
        self.queue.try_send(event).ok()?;
        self.bell.ring();
        Some(Reservation(last))
    }

    pub fn end(&self, reservation: Reservation, event: RequestNews) {
        reservation.0.send(event);
        self.bell.ring();
    }
}

impl Inbox {
    /// Readable when there may be news.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    pub fn take(&mut self) -> Vec<RequestNews> {
        let _ = self.bell.read();
        let most = self.queue.max_capacity();
        std::iter::from_fn(|| self.queue.try_recv().ok()).take(most).collect()
    }

    /// The proxy has ended, and all its events are taken.
    pub fn is_closed(&self) -> bool {
        self.queue.is_closed() && self.queue.is_empty()
    }
}

impl Bell {
    fn ring(&self) {
        let _ = self.0.write(1);
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        self.ring();
    }
}

#[cfg(test)]
mod tests {
    use jetgov_core::types::ServerEvent;

    use super::*;
    use crate::proxy::watch::Sign;

    #[test]
    fn a_full_queue_loses_whole_requests_and_never_only_an_end() {
        let (feed, mut inbox) = open(3).unwrap();
        let report =
            |id, event| RequestNews { id, route: 0, sign: Sign::Input, model: None, event };
        let [first, second] = [1, 2].map(|id| report(id, ServerEvent::Arrival { id: Some(id) }));
        let tokens = report(1, ServerEvent::Tokens { id: Some(1), count: 1 });
        let end = report(1, ServerEvent::Withdrawal { id: Some(1) });

        let reservation = feed.begin(first).unwrap();
        assert!(feed.begin(second).is_none());
        (0..10).for_each(|_| feed.offer(tokens));
        feed.end(reservation, end);
        drop(feed);
        assert!(!inbox.is_closed());
        assert_eq!(inbox.take(), [first, tokens, end]);
        assert!(inbox.is_closed());
    }
}
