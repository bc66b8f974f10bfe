//! What a client's connection is waiting for.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::exchange::Exchange;

/// What a connection waits for, and since when. The earlier kinds make way for a new client first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    Request(Instant),
    /// It waits for the client to send more of a body, or to take more of one.
    Body(Instant),
    /// It waits for a byte in either direction.
    Tunnel(Instant),
    Server,
}

pub struct ClientState {
    pub wait: Cell<Wait>,
    /// The kernel takes no more bytes for the client.
    pub blocked_since: Cell<Option<Instant>>,
    exchange: RefCell<Weak<Exchange>>,
}

impl ClientState {
    pub fn new() -> Self {
        let wait = Cell::new(Wait::Request(Instant::now()));
        Self { wait, blocked_since: Cell::default(), exchange: RefCell::default() }
    }

    pub fn begin(&self, exchange: &Rc<Exchange>) {
        self.wait.set(Wait::Server);
        self.exchange.replace(Rc::downgrade(exchange));
    }

    /// The one in flight.
    pub fn exchange(&self) -> Option<Rc<Exchange>> {
        self.exchange.borrow().upgrade()
    }

    pub fn note_bytes(&self) {
        if let Wait::Tunnel(_) = self.wait.get() {
            self.wait.set(Wait::Tunnel(Instant::now()));
        }
    }

    /// Gives None unless the client has kept the proxy waiting for at `least` that long.
    pub fn delay(&self, least: Duration) -> Option<Wait> {
        let wait = self.blocked_since.get().map_or(self.wait.get(), Wait::Body);
        match wait {
            Wait::Request(since) | Wait::Body(since) | Wait::Tunnel(since) => {
                (since.elapsed() >= least).then_some(wait)
            }
            Wait::Server => None,
        }
    }
}
