//! What a server's requests came to, whether or not jetgov had the board.

use std::collections::BTreeMap;

use super::dropped_frames::Backlog;
use super::latencies::Latencies;
use super::miss_causes::MissCauses;
use super::tuning::TUNING;
use crate::account::Ledger;
use crate::measure::Finished;
use crate::outcome::{MissCause, Served, ServedModel};
use crate::types::{Metric, ModelName, Targets};

/// One request, as far as it can be judged.
pub struct Judged {
    /// One for each [`Metric`], without the time for loading a model.
    times_s: [Option<f64>; 4],
    /// The frames before it that never reached the server.
    pub dropped: u64,
    /// The share of the time that the work fills, if a request could then be waiting unseen.
    pub hidden_load: f64,
}

impl Judged {
    /// The share of its target that the request took.
    pub fn share(&self, metric: Metric, targets: &Targets) -> Option<f64> {
        Some(self.times_s[metric as usize]? / targets.limit_s(metric)?)
    }

    /// The first target that the request missed.
    pub fn late(&self, targets: &Targets) -> Option<Metric> {
        Metric::ALL.into_iter().find(|metric| match metric {
            Metric::Frame => self.dropped > 0,
            _ => self.share(*metric, targets).is_some_and(|share| share > 1.0),
        })
    }

    pub fn is_queue_hidden(&self) -> bool {
        self.hidden_load >= TUNING.saturated_share
    }
}

/// One model's part of the requests.
#[derive(Default)]
struct ModelTally {
    requests: u64,
    late: u64,
    tokens: Option<u64>,
    /// The GPU's time for the replies that told their tokens.
    work_s: f64,
}

#[derive(Default)]
pub struct Tally {
    pub requests: u64,
    models: BTreeMap<Option<ModelName>, ModelTally>,
    prompt_tokens: Option<u64>,
    times: [Latencies; 4],
    has_first_tokens: bool,
    behind_hidden_queue: u64,
    backlog: Backlog,
    dropped: u64,
    pub miss_causes: MissCauses,
}

impl Tally {
    /// `following_share` is that of [`crate::measure::Traffic::crowding`].
    pub fn add(&mut self, finished: &Finished, following_share: f64, targets: &Targets) -> Judged {
        let Finished { completion, interval_s, .. } = *finished;
        let sum = |total: Option<u64>, more: Option<u64>| {
            more.map(|more| more.saturating_add(total.unwrap_or(0))).or(total)
        };
        self.requests += 1;
        self.prompt_tokens = sum(self.prompt_tokens, completion.prompt_tokens);
        self.has_first_tokens |= completion.first_token_s.is_some();
        let latency_s = completion.latency_s.unwrap_or(0.0);
        let dropped =
            completion.fps.map_or(0, |fps| self.backlog.dropped(fps, interval_s, latency_s));
        self.dropped += dropped;

        // A request that has no tokens shows its first when it ends.
        let stands_in =
            completion.abandoned || (!self.has_first_tokens && targets.first_token_s.is_some());
        let mut times_s = [
            completion.latency_s,
            completion.first_token_s.or(completion.latency_s.filter(|_| stands_in)),
            completion.tokens_per_s().map(f64::recip),
            completion
                .fps
                .map(|_| if dropped > 0 { interval_s } else { latency_s.min(interval_s) }),
        ];
        // What was cut short would have taken longer, so it counts only if it was late already.
        if completion.abandoned {
            let cut = [
                Some(Metric::Latency),
                completion.first_token_s.is_none().then_some(Metric::FirstToken),
            ];
            for metric in cut.into_iter().flatten() {
                let limit_s = targets.limit_s(metric).unwrap_or(f64::INFINITY);
                times_s[metric as usize].take_if(|time_s| *time_s <= limit_s);
            }
        }
        for (times, time_s) in self.times.iter_mut().zip(times_s) {
            time_s.into_iter().for_each(|time_s| times.add(time_s));
        }
        let mut was_late = false;
        for metric in [Metric::Latency, Metric::FirstToken] {
            let Some(time_s) = &mut times_s[metric as usize] else { continue };
            was_late |= targets.limit_s(metric).is_some_and(|limit_s| *time_s > limit_s);
            *time_s = (*time_s - completion.load_s.unwrap_or(0.0)).max(0.0);
        }
        let is_queue_seen = completion.sees_queue || completion.fps.is_some();
        let hidden_load = if is_queue_seen { 0.0 } else { following_share };
        let judged = Judged { times_s, dropped, hidden_load };

        let model = self.models.entry(finished.request.model).or_default();
        model.requests += 1;
        model.late += u64::from(was_late || judged.late(targets).is_some());
        model.tokens = sum(model.tokens, completion.tokens);
        model.work_s += completion.tokens.map_or(0.0, |_| finished.work_s);
        if was_late && judged.late(targets).is_none() {
            self.miss_causes.add(MissCause::Loading);
        }
        self.behind_hidden_queue += u64::from(judged.is_queue_hidden());
        judged
    }

    /// Gives None for a model whose power is not known, or that has made no token.
    fn joules_per_token(&self, name: Option<ModelName>, ledger: &Ledger) -> Option<f64> {
        let model = self.models.get(&name)?;
        let joules = ledger.serving_power(name)?.0 * model.work_s / model.tokens? as f64;
        joules.is_normal().then_some(joules)
    }

    pub fn served(&self, targets: &Targets, ledger: &Ledger) -> Served {
        let tokens = self.models.values().filter_map(|it| it.tokens).reduce(u64::saturating_add);
        let counted = self.models.iter().filter(|(_, model)| model.tokens > Some(0));
        let joules = counted
            .map(|(name, it)| Some(self.joules_per_token(*name, ledger)? * it.tokens? as f64));
        let joules_per_token =
            joules.sum::<Option<f64>>().zip(tokens).map(|(joules, tokens)| joules / tokens as f64);
        let of_model = |(name, model): (&Option<ModelName>, &ModelTally)| {
            Some(ServedModel {
                model: name.as_ref()?.to_string(),
                requests: model.requests,
                late_requests: model.late,
                tokens: model.tokens,
                joules_per_token: self.joules_per_token(*name, ledger),
            })
        };
        let percentile = targets.percentile;
        let at = |metric: Metric| self.times[metric as usize].at(percentile, self.dropped);
        let mut served = Served {
            requests: self.requests,
            latency_percentile: percentile,
            latency_s: at(Metric::Latency),
            latency_target_s: targets.latency_s,
            first_token_s: at(Metric::FirstToken),
            first_token_target_s: targets.first_token_s,
            tokens_per_second: at(Metric::TokenGap).map(f64::recip),
            tokens_per_second_target: targets.tokens_per_s,
            tokens,
            prompt_tokens: self.prompt_tokens,
            joules_per_token: joules_per_token.filter(|joules| joules.is_normal()),
            models: self.models.iter().filter_map(of_model).collect(),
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
