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
    pub following_share: f64,
    /// The recent time from one request's end to the next.
    period_s: f64,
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
        let period_s = now_s - ended_s;
        let has_overlapped = latency_s > (1.0 + FOLLOW_SHARE) * period_s;
        self.in_turn = if has_overlapped { 0.0 } else { self.in_turn + 1.0 };
        self.period_s += (period_s - self.period_s) / self.in_turn.clamp(1.0, RECENT_REQUESTS);
    }

    /// The share of the time between arrivals that a request of `latency_s` fills. Beyond 1, a queue
    /// grows that nobody times. It is 0 for a server that runs requests at once, or whose clients wait.
    pub fn filled_share(&self, latency_s: f64) -> f64 {
        if self.in_turn < TURNS {
            return 0.0;
        }
        (1.0 - self.passed_on_share()) * latency_s / self.period_s.max(1e-9)
    }

    /// The share of a request's delay that delays all later ones, and so the end of the job. It is 1
    /// for a loop that asks, rests and asks again, and 0 for a camera or for independent clients.
    pub fn passed_on_share(&self) -> f64 {
        self.spacing.sure_rise(STD_ERRORS).map_or(0.0, |rise| rise.min(1.0))
    }
}
