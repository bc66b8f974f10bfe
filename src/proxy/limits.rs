//! What bounds the proxy's memory and its patience.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct ProxyLimits {
    /// At most this many clients are connected. Each takes two descriptors, and a process usually
    /// may have 1,024.
    pub connections: usize,
    /// The size of each read and write buffer, and so the most that a request's or a reply's head
    /// may take.
    pub buffer_bytes: usize,
    /// A request's whole head must come within this, from the connection's start or the last reply.
    pub head_time: Duration,
    /// With no connection free, a client that has kept the proxy waiting this long makes way.
    pub make_way_time: Duration,
    pub connect_time: Duration,
    /// A server that ignores `Expect: 100-continue` gets the body after this long.
    pub continue_time: Duration,
    /// A reply whose client has taken nothing for this long is timed no further.
    pub stall_time: Duration,
    /// Closing with unread bytes resets a connection, which can destroy the last reply.
    pub linger_time: Duration,
    /// The replies in flight get this long to finish when the proxy ends.
    pub drain_time: Duration,
    /// That the supervisor has yet to take.
    pub waiting_events: usize,
}

impl Default for ProxyLimits {
    fn default() -> Self {
        Self {
            connections: 400,
            buffer_bytes: 32 << 10,
            head_time: Duration::from_secs(60),
            make_way_time: Duration::from_millis(250),
            connect_time: Duration::from_secs(10),
            continue_time: Duration::from_millis(250),
            stall_time: Duration::from_millis(500),
            linger_time: Duration::from_secs(2),
            drain_time: Duration::from_secs(2),
            waiting_events: 4096,
        }
    }
}
