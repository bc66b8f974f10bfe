//! How a server's arrivals depend on its answers. That shows a queue which it does not time, and
//! clients that wait for it.

use super::Trend;

/// A request that comes within this share of the last one's latency after its end, or within this
/// long, was waiting for that end.
const FOLLOW_SHARE: f64 = 0.075;
pub(super) const FOLLOW_S: f64 = 0.003;
/// The share is a mean over about this many requests.
const RECENT_REQUESTS: f64 = 12.0;
/// A server is taken to answer one request at a time once it has done so this often in a row.
const TURNS: f64 = 30.0;
/// Clients are taken to wait only as far as the evidence says by this many standard errors.
const STD_ERRORS: f64 = 3.0;

#[derive(Debug, Default)]
pub struct Crowding {
    /// When the last request ended, and its latency.
    ended: Option<(f64, f64)>,
    /// The time from one arrival to the next, against the latency of the first.
    spacing: Trend,
    /// The share of the recent requests that came the moment that one ended, as from a queue or a
    /// waiting client.
    following_share: f64,
    /// The share of the recent time that requests have filled, one after another.
    busy_share: f64,
    /// How many requests have ended since two last ran at once.
    in_turn: f64,
}

impl Crowding {
    pub fn arrive(&mut self, at_s: f64) {
        let Some((ended_s, latency_s)) = self.ended else { return };
        let follows = (at_s - ended_s).abs() <= FOLLOW_S.max(FOLLOW_SHARE * latency_s);
        self.following_share += (f64::from(follows) - self.following_share) / RECENT_REQUESTS;
    }

    /// `sees_queue` says that the requests come from clients of their own, as behind a proxy.
    pub fn finish(&mut self, now_s: f64, latency_s: f64, sees_queue: bool) {
        let last = self.ended.replace((now_s, latency_s));
        let Some((ended_s, last_latency_s)) = last.filter(|_| !sees_queue) else { return };
        self.spacing.add(last_latency_s, now_s - latency_s - (ended_s - last_latency_s));
        let busy_share = latency_s / (now_s - ended_s).max(1e-9);
        self.in_turn = if busy_share > 1.0 + FOLLOW_SHARE { 0.0 } else { self.in_turn + 1.0 };
        self.busy_share += (busy_share.min(1.0) - self.busy_share) / RECENT_REQUESTS;
    }

    pub fn following_share(&self) -> f64 {
        self.following_share
    }

    /// The share of the time that the work fills, as far as a queue could then stand before it. A
    /// server that runs requests at once times its own queue.
    pub fn load(&self) -> f64 {
        let takes_turns = self.in_turn >= TURNS;
        self.following_share.max(if takes_turns { self.busy_share } else { 0.0 })
    }

    /// The share of a request's delay that delays all later ones, and so the end of the job. It is 1
    /// for a loop that asks, rests and asks again, and 0 for a camera or for independent clients.
    pub fn passed_on_share(&self) -> f64 {
        self.spacing.sure_rise(STD_ERRORS).map_or(0.0, |rise| rise.min(1.0))
    }
}
