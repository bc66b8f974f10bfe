//! The joules a token, from the replies whose energy and tokens are both known.

use crate::measure::{Reading, Snapshot};
use crate::search::View;
use crate::types::Completion;

/// A figure needs at least this share of the tokens to have been measured.
const LEAST_SHARE: f64 = 0.95;
/// The sensor resolves bursts of work that last, on average, this many times its lag.
const LEAST_LAGS: f64 = 2.0;

#[derive(Default)]
pub struct TokenEnergy {
    /// The work in flight has been read from here on.
    start: Option<Snapshot>,
    bursts: f64,
    lag_s: f64,
    /// When the power was last unknown, or partly another job's.
    blind_s: Option<f64>,
    /// The board's readings with requests in flight, and the tokens that they brought.
    read: Reading,
    read_tokens: f64,
    tokens: f64,
    blind_tokens: f64,
    /// Some reply's energy can't be put down to its tokens.
    has_left_out: bool,
}

impl TokenEnergy {
    /// Lets time pass up to `now_s`. There is no `view` while the governor lacks the board.
    pub fn pass(&mut self, now_s: f64, view: Option<&View>) {
        if !view.is_some_and(|view| view.alone && view.meter.is_reading(view.now, view.rails())) {
            self.blind_s = Some(now_s);
            self.start = None;
        }
    }

    /// Time in flight that ends with no reply, as before an error, is dropped.
    pub fn follow(&mut self, is_busy: bool, view: &View) {
        self.start = is_busy.then(|| self.start.take().unwrap_or_else(|| view.snapshot()));
    }

    /// The request was known to be in flight for `seen_s`, and `is_last` leaves the GPU idle.
    pub fn finish(
        &mut self,
        now_s: f64,
        completion: &Completion,
        seen_s: f64,
        is_last: bool,
        view: Option<&View>,
    ) {
        if completion.tokens.is_none() && completion.first_token_s.is_none() {
            return;
        }
        let start = self.start.take();
        let Some(tokens) = completion.tokens.filter(|_| completion.load_s.is_none()) else {
            self.has_left_out = true;
            return;
        };
        let (tokens, latency_s) = (tokens as f64, completion.latency_s.unwrap_or(0.0));
        self.tokens += tokens;
        if self.blind_s.is_some_and(|blind_s| blind_s >= now_s - latency_s) {
            self.blind_tokens += tokens;
        } else if let Some((start, view)) = start.zip(view)
            // The events of a request may be held up on their way, though not by much.
            && seen_s >= 0.8 * latency_s - 0.05
        {
            self.read += view.snapshot().reading_since(&start, view.rails());
            self.lag_s = view.capabilities.sensor_lag.seconds();
            self.read_tokens += tokens;
            self.bursts += f64::from(is_last);
        }
    }

    /// `work_j` is the energy of all requests. It serves where they are short or unannounced.
    pub fn per_token(&self, work_j: Option<f64>) -> Option<f64> {
        let Self { read, lag_s, .. } = *self;
        let is_resolved =
            read.time_s >= LEAST_LAGS * lag_s * self.bursts || read.rise_w.abs() < 1e-9;
        let joules = if self.read_tokens >= LEAST_SHARE * self.tokens && is_resolved {
            read.cost(lag_s).energy_j.0 / self.read_tokens
        } else if self.blind_tokens <= (1.0 - LEAST_SHARE) * self.tokens && !self.has_left_out {
            work_j? / self.tokens
        } else {
            return None;
        };
        joules.is_normal().then_some(joules)
    }
}
