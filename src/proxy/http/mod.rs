//! Passes HTTP/1 on. All of it runs on one thread, with a task for each connection.

mod bodies;
mod connection;
mod exchange;
mod forward;
mod headers;
mod link;
mod peer;
mod room;
mod socket;

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use jetgov_daemon::logging::Throttle;
use jetgov_daemon::writer::Writer;
use log::Level;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch::Receiver;
use tokio::task::LocalSet;
use tokio::time::{sleep, timeout};

use self::room::Room;
use super::ProxySettings;
use super::feed::Feed;

/// After a failure to accept, which is for lack of descriptors or memory.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub struct Server {
    listener: TcpListener,
    runtime: Runtime,
    settings: ProxySettings,
    feed: Feed,
    stopping: Receiver<bool>,
}

/// What all connections have in common.
struct ProxyState {
    settings: ProxySettings,
    /// A full pipe on stderr must not hold the traffic up. Dropped first, for its last lines.
    log: Writer<(Level, String)>,
    feed: Feed,
    stopping: Receiver<bool>,
    last_id: Cell<u64>,
    /// A client is waiting for a connection to be free.
    is_crowded: Cell<bool>,
    /// The last request did not get through, and the log says so.
    is_failing: Cell<bool>,
    has_told_of_chunks: Cell<bool>,
}

impl Server {
    pub fn new(
        listener: std::net::TcpListener,
        settings: ProxySettings,
        feed: Feed,
        stopping: Receiver<bool>,
    ) -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        Ok(Self { listener, runtime, settings, feed, stopping })
    }

    pub fn run(self) {
        let Self { listener, runtime, settings, feed, stopping } = self;
        let mut throttle = Throttle::default();
        let log = Writer::start(move |(level, line)| throttle.log(level, format_args!("{line}")));
        let (last_id, is_crowded, is_failing, has_told_of_chunks) = Default::default();
        let shared = ProxyState {
            settings,
            log,
            feed,
            stopping,
            last_id,
            is_crowded,
            is_failing,
            has_told_of_chunks,
        };
        LocalSet::new().block_on(&runtime, serve(listener, Rc::new(shared)));
    }
}

async fn serve(listener: TcpListener, shared: Rc<ProxyState>) {
    let mut room = Room::new(Rc::clone(&shared));
    tokio::select! {
        () = accept(&listener, &mut room, &shared) => {}
        () = shared.stopped() => {}
    }
    drop(listener);
    let _ = timeout(shared.settings.limits.drain_time, room.emptied()).await;
}

async fn accept(listener: &TcpListener, room: &mut Room, shared: &ProxyState) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => room.admit(stream).await,
            Err(error) => {
                let remedy = "raise the limit on open files to 1024";
                shared.say(Level::Warn, format!("cannot accept a connection: {error}; {remedy}"));
                room.evict();
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

impl ProxyState {
    /// No line may hold anything of a request or a reply: even a path can be a prompt or a key.
    fn say(&self, level: Level, line: String) {
        if level <= log::max_level() {
            let _ = self.log.submit((level, line));
        }
    }

    async fn stopped(&self) {
        let _ = self.stopping.clone().wait_for(|is_stopping| *is_stopping).await;
    }
}
