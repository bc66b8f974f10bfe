//! A server's targets, its clocks, and what it achieved.

use jetgov_core::outcome::{MissCause, Served, ServedModel};
use jetgov_core::types::{Metric, Setting, Targets};
use log::Level;

use super::Describe;
use super::values::shown;
use crate::text::{counted, listed, printable};

pub const HIDDEN_QUEUE: &str = "the server's work fills the time, so a queue must be building where \
    it can't be timed; put `jetgov proxy` in front of the server to see what its clients see";

pub fn target(targets: &Targets, metric: Metric) -> Option<String> {
    let percentile = targets.percentile;
    Some(match metric {
        Metric::Latency => format!("{percentile} within {}", latency(targets.latency_s?)),
        Metric::FirstToken => {
            format!("{percentile} of first tokens within {}", latency(targets.first_token_s?))
        }
        Metric::TokenGap => format!("{percentile} of replies at {}", rate(targets.tokens_per_s?)),
        Metric::Frame => format!("{} frames a second", targets.fps?),
    })
}

pub fn targets(targets: &Targets) -> String {
    listed(Metric::ALL.into_iter().filter_map(|metric| target(targets, metric)))
}

pub fn aim(all: &Targets) -> String {
    match all.is_any_set() {
        true => format!("to hold {}", targets(all)),
        false => "least energy at nearly full speed".to_owned(),
    }
}

pub fn choice(setting: Setting, prefill: Option<Setting>, targets: &Targets) -> String {
    let aim = aim(targets);
    match prefill {
        Some(prefill) => {
            format!("{} for prompts, {} for replies ({aim})", shown(prefill), shown(setting))
        }
        None if setting == Setting::STOCK => format!("the stock governor keeps the clock ({aim})"),
        None => format!("GPU at {setting} ({aim})"),
    }
}

impl Describe for Served {
    fn describe(&self) -> String {
        let mut parts = vec![format!("served {}", amount(self))];
        parts.extend(Metric::ALL.into_iter().filter_map(|metric| achieved(self, metric)));
        let trouble = trouble(self).map(|trouble| format!(": {trouble}"));
        parts.join("; ") + &trouble.unwrap_or_default()
    }
}

/// The same as [`Describe`] gives, in short lines that each have a name.
pub fn lines(served: &Served) -> Vec<(&'static str, String)> {
    let line = |metric| {
        Some((if served.misses(metric) { "MISSED" } else { "so far" }, achieved(served, metric)?))
    };
    let mut lines = vec![("served", amount(served))];
    lines.extend(Metric::ALL.into_iter().filter_map(line));
    lines.extend(trouble(served).map(|trouble| ("why", trouble.to_owned())));
    lines
}

fn amount(served: &Served) -> String {
    let mut text = counted(served.requests as usize, "request");
    text.extend(served.tokens.map(|count| format!(" and {}", counted(count as usize, "token"))));
    text.extend(served.joules_per_token.map(|joules| format!(", at {joules:.3} J a token")));
    text
}

fn trouble(served: &Served) -> Option<&'static str> {
    match served.hidden_queue {
        true => Some(HIDDEN_QUEUE),
        false => served.is_missed().then(|| remedy(served.missed_because)),
    }
}

impl Describe for ServedModel {
    fn describe(&self) -> String {
        let parts = [
            Some(counted(self.requests as usize, "request")),
            (self.late_requests > 0).then(|| format!("{} of them late", self.late_requests)),
            self.tokens.map(|count| counted(count as usize, "token")),
            self.joules_per_token.map(|joules| format!("{joules:.3} J a token")),
        ];
        format!(
            "{}: {}",
            printable(&self.model),
            Vec::from_iter(parts.into_iter().flatten()).join(", ")
        )
    }
}

fn achieved(served: &Served, metric: Metric) -> Option<String> {
    let percentile = served.latency_percentile;
    let (own, target, sides) = match metric {
        Metric::Latency => (
            served.latency_s.map(|time_s| format!("{percentile} latency was {}", latency(time_s))),
            served.latency_target_s.map(latency),
            ["within", "over"],
        ),
        Metric::FirstToken => (
            served
                .first_token_s
                .map(|it| format!("{percentile} of first tokens was {}", latency(it))),
            served.first_token_target_s.map(latency),
            ["within", "over"],
        ),
        Metric::TokenGap => {
            let own = served
                .tokens_per_second
                .map(|it| format!("{}% of replies reached {}", percentile.pct(), rate(it)));
            if own.is_none() && served.requests > 0 {
                let unseen = "no reply showed both the count and the time of its tokens, so their \
                    rate was no target (chunks are not tokens; ask for a stream with \
                    stream_options.include_usage)";
                return served.tokens_per_second_target.map(|_| unseen.to_owned());
            }
            (own, served.tokens_per_second_target.map(|it| it.to_string()), ["above", "under"])
        }
        Metric::Frame => {
            let dropped = served.dropped_frames?;
            let all = counted((served.requests + dropped) as usize, "frame");
            return Some(format!("{dropped} of {all} at {} a second dropped", served.fps_target?));
        }
    };
    let is_missed = served.misses(metric);
    let are_some_unseen = served.hidden_queue || served.misses(Metric::Frame);
    Some(match target {
        Some(_) if are_some_unseen && !is_missed => format!("{}, of what was timed", own?),
        Some(target) => {
            format!("{}, {} the target of {target}", own?, sides[usize::from(is_missed)])
        }
        None => own?,
    })
}

pub(super) fn remedy(cause: Option<MissCause>) -> &'static str {
    match cause {
        None => "jetgov did not have the clock; `jetgov doctor` tells why",
        Some(MissCause::TopClock) => {
            "even the top clock was too slow; loosen the target or lighten the load"
        }
        Some(MissCause::Budget) => {
            "the power budget held the clock down; raise the budget or loosen the target"
        }
        Some(MissCause::MaxTemp) => {
            "the temperature limit held the clock down; cool the board, raise the limit or loosen the target"
        }
        Some(MissCause::MaxClock) => {
            "the clock limit held the clock down; raise it or loosen the target"
        }
        Some(MissCause::Heat) => "heat throttled the GPU; cool the board or loosen the target",
        Some(MissCause::Loading) => {
            "the time went to loading a model, or to other work off the GPU; keep the model loaded"
        }
        Some(MissCause::Unstreamed) => {
            "the replies were not streamed, so each first token came with the last; have the clients \
             ask for a stream, or give a --latency-target instead"
        }
        Some(MissCause::Saving) => {
            "requests came while the clock was lowered to save energy; for a margin, raise \
             --latency-percentile or give a --min-clock"
        }
    }
}

fn rate(per_s: f64) -> String {
    format!("{} tokens a second", (per_s * 10.0).round() / 10.0)
}

/// "8.4 ms", "200 ms", "1.25 s".
fn latency(latency_s: f64) -> String {
    if latency_s < 1.0 {
        format!("{} ms", (latency_s * 1e4).round() / 10.0)
    } else {
        format!("{} s", (latency_s * 100.0).round() / 100.0)
    }
}

/// A missed target is a warning.
pub fn level(served: &Served) -> Level {
    if served.is_missed() || served.hidden_queue { Level::Warn } else { Level::Info }
}
