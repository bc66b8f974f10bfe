//! The limit on connections, and who makes way when it is reached.

use std::rc::Rc;
use std::time::Duration;

use log::Level;
use tokio::net::TcpStream;
use tokio::task::{JoinHandle, spawn_local, yield_now};
use tokio::time::sleep;

use super::peer::ClientState;
use super::{ProxyState, connection};

/// How often a full room is looked at anew.
const LOOK_PERIOD: Duration = Duration::from_millis(10);

pub struct Room {
    shared: Rc<ProxyState>,
    seats: Vec<(Rc<ClientState>, JoinHandle<()>)>,
}

impl Room {
    pub fn new(shared: Rc<ProxyState>) -> Self {
        Self { shared, seats: Vec::new() }
    }

    /// While this waits, later clients wait in the kernel's backlog.
    pub async fn admit(&mut self, stream: TcpStream) {
        while self.is_full() {
            if self.evict() {
                // A connection's descriptors close only when its task runs.
                yield_now().await;
            } else {
                self.shared.is_crowded.set(true);
                sleep(LOOK_PERIOD).await;
            }
        }
        self.shared.is_crowded.set(false);
        let peer = Rc::new(ClientState::new());
        let task = spawn_local(connection::serve(stream, peer.clone(), self.shared.clone()));
        self.seats.push((peer, task));
    }

    /// Closes the connection that is least missed, if any has kept the proxy waiting.
    pub fn evict(&mut self) -> bool {
        let least = self.shared.settings.limits.make_way_time;
        let delays = self.seats.iter().map(|(peer, _)| peer.delay(least));
        let delays = delays.enumerate().filter_map(|(seat, delay)| Some((delay?, seat)));
        let Some((_, seat)) = delays.min() else { return false };
        self.seats.swap_remove(seat).1.abort();
        self.shared.say(Level::Debug, "closed an idle or slow connection to make room".to_owned());
        true
    }

    pub async fn emptied(self) {
        for (_, task) in self.seats {
            let _ = task.await;
        }
    }

    fn is_full(&mut self) -> bool {
        self.seats.retain(|(_, task)| !task.is_finished());
        self.seats.len() >= self.shared.settings.limits.connections
    }
}
