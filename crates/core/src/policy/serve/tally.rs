//! What a server's requests came to, whether or not jetgov had the board.

use super::latencies::Latencies;
use super::miss_causes::MissCauses;
use super::tuning::TUNING;
use super::unseen::{Backlog, Crowding};
use crate::outcome::{MissCause, Served};
use crate::types::{Answer, Figure, Targets};

/// One request, as far as it can be judged.
pub struct Judged {
    /// One for each [`Figure`], without the time for loading a model.
    times_s: [Option<f64>; 4],
    /// The frames before it that never reached the server.
    pub dropped: u64,
    pub hidden_load: f64,
    pub following_share: f64,
}

impl Judged {
    /// Of its target.
    pub fn share(&self, figure: Figure, targets: &Targets) -> Option<f64> {
        Some(self.times_s[figure as usize]? / targets.limit_s(figure)?)
    }

    /// The first target that it missed.
    pub fn late(&self, targets: &Targets) -> Option<Figure> {
        Figure::ALL.into_iter().find(|figure| match figure {
            Figure::Frame => self.dropped > 0,
            _ => self.share(*figure, targets).is_some_and(|share| share > 1.0),
        })
    }

    pub fn is_queue_hidden(&self) -> bool {
        self.hidden_load >= TUNING.saturated_share
    }
}

#[derive(Default)]
pub struct Tally {
    pub requests: u64,
    tokens: Option<u64>,
    prompt_tokens: Option<u64>,
    times: [Latencies; 4],
    has_first_tokens: bool,
    pub crowding: Crowding,
    behind_hidden_queue: u64,
    backlog: Backlog,
    dropped: u64,
    pub miss_causes: MissCauses,
}

impl Tally {
    /// `interval_s` is since the last request's end.
    pub fn add(
        &mut self,
        now_s: f64,
        interval_s: f64,
        answer: &Answer,
        targets: &Targets,
    ) -> Judged {
        let sum = |total: Option<u64>, more: Option<u64>| {
            more.map(|more| more.saturating_add(total.unwrap_or(0))).or(total)
        };
        self.requests += 1;
        self.tokens = sum(self.tokens, answer.tokens);
        self.prompt_tokens = sum(self.prompt_tokens, answer.prompt_tokens);
        self.has_first_tokens |= answer.first_token_s.is_some();
        let latency_s = answer.latency_s.unwrap_or(0.0);
        self.crowding.finish(now_s, latency_s);
        let dropped = answer.fps.map_or(0, |fps| self.backlog.dropped(fps, interval_s, latency_s));
        self.dropped += dropped;

        // A request that has no tokens shows its first when it ends.
        let stands_in =
            answer.abandoned || (!self.has_first_tokens && targets.first_token_s.is_some());
        let mut times_s = [
            answer.latency_s,
            answer.first_token_s.or(answer.latency_s.filter(|_| stands_in)),
            answer.tokens_per_s().map(f64::recip),
            answer.fps.map(|_| if dropped > 0 { interval_s } else { latency_s.min(interval_s) }),
        ];
        // What was cut short would have taken longer, so it counts only if it was late already.
        if answer.abandoned {
            let cut = [
                Some(Figure::Latency),
                answer.first_token_s.is_none().then_some(Figure::FirstToken),
            ];
            for figure in cut.into_iter().flatten() {
                let limit_s = targets.limit_s(figure).unwrap_or(f64::INFINITY);
                times_s[figure as usize].take_if(|time_s| *time_s <= limit_s);
            }
        }
        for (times, time_s) in self.times.iter_mut().zip(times_s) {
            time_s.into_iter().for_each(|time_s| times.add(time_s));
        }
        let mut was_late = false;
        for figure in [Figure::Latency, Figure::FirstToken] {
            let Some(time_s) = &mut times_s[figure as usize] else { continue };
            was_late |= targets.limit_s(figure).is_some_and(|limit_s| *time_s > limit_s);
            *time_s = (*time_s - answer.load_s.unwrap_or(0.0)).max(0.0);
        }
        let Crowding { following_share, .. } = self.crowding;
        let hidden_load = self.crowding.hidden_load(answer);
        let judged = Judged { times_s, dropped, hidden_load, following_share };
        if was_late && judged.late(targets).is_none() {
            self.miss_causes.add(MissCause::Loading);
        }
        self.behind_hidden_queue += u64::from(judged.is_queue_hidden());
        judged
    }

    pub fn served(&self, targets: &Targets, joules_per_token: Option<f64>) -> Served {
        let percentile = targets.percentile;
        let at = |figure: Figure| self.times[figure as usize].at(percentile, self.dropped);
        let mut served = Served {
            requests: self.requests,
            latency_percentile: percentile,
            latency_s: at(Figure::Latency),
            latency_target_s: targets.latency_s,
            first_token_s: at(Figure::FirstToken),
            first_token_target_s: targets.first_token_s,
            tokens_per_second: at(Figure::TokenGap).map(f64::recip),
            tokens_per_second_target: targets.tokens_per_s,
            tokens: self.tokens,
            prompt_tokens: self.prompt_tokens,
            joules_per_token,
            fps_target: targets.fps,
            dropped_frames: targets.fps.map(|_| self.dropped),
            hidden_queue: self.behind_hidden_queue as f64
                > percentile.tail() * self.requests as f64,
            missed_because: None,
            against_stock: None,
        };
        if served.is_missed() {
            served.missed_because = self.miss_causes.chief();
        }
        served
    }
}
