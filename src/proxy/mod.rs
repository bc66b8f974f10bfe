//! Stands in front of an HTTP server, and tells the governor what its clients see.
//!
//! `http` passes the traffic on, on a thread of its own. `watch` decides, with no I/O, what that
//! traffic means. Its events reach the supervisor through the `feed`, which never waits. There the
//! GPU's `sensor` shows which of the requests are work.

mod address;
mod feed;
mod http;
mod limits;
mod runtime;
mod sensor;
mod watch;

use std::net::{SocketAddr, TcpListener};
use std::thread;

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, SigmaskHow};
use tokio::sync::watch::{Sender, channel};

pub use self::address::{Upstream, listen};
pub use self::feed::Inbox;
pub use self::limits::ProxyLimits;
pub use self::runtime::ProxyRuntime;
pub use self::watch::{PathPrefix, Routes};

pub struct ProxySettings {
    pub upstream: Upstream,
    pub routes: Routes,
    pub limits: ProxyLimits,
}

/// Serves until it is stopped or dropped.
pub struct Proxy {
    pub address: SocketAddr,
    pub inbox: Inbox,
    stop: Sender<bool>,
}

impl Proxy {
    pub fn start(listener: TcpListener, settings: ProxySettings) -> Result<Self> {
        let address = listener.local_addr()?;
        settings.upstream.ensure_is_not(address)?;
        let (feed, inbox) = feed::open(settings.limits.waiting_events)?;
        let (stop, stopping) = channel(false);
        let server = http::Server::new(listener, settings, feed, stopping)
            .context("cannot start the proxy; raise the limit on open files")?;

        // Every signal is the supervisor's to read, so the new thread inherits a full mask.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let spawned = thread::Builder::new().name("proxy".to_owned()).spawn(|| server.run());
        mask.thread_set_mask()?;
        spawned.context("cannot start the proxy's thread; raise the limit on processes")?;
        Ok(Self { address, inbox, stop })
    }

    /// Closes the port. The inbox closes once the replies in flight have ended or been cut.
    pub fn stop(&self) {
        self.stop.send_replace(true);
    }
}
