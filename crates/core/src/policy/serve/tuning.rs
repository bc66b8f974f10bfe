//! The constants of the serving policy. A tail is the share of requests that may be late.

use std::time::Duration;

pub struct ServingTuning {
    // Letting go.
    /// A server that announces arrivals keeps its clock for this long after a request. It gets the
    /// clock back within milliseconds.
    pub announced_patience_s: f64,
    /// Any other server keeps it for this long, since it gets it back only after a whole request.
    pub unannounced_patience_s: f64,
    /// Patience doubles each time that letting go makes a request late, up to this many times.
    pub most_doublings: u32,
    /// A request that has gone silent may hold the clock for this many latency targets.
    pub lost_after_targets: f64,
    /// A silent request may always hold the clock for this long.
    pub least_lost_after_s: f64,
    /// With no latency target it may hold it for this long, as it may be a reply that is not
    /// streamed.
    pub untargeted_lost_after_s: f64,
    /// Warnings and changes of clock are told no more often in the end, to spare the log.
    pub quiet_time: Duration,
    /// The figures for the metrics are renewed this often.
    pub report_period: Duration,

    // Reading the traffic.
    /// A request that comes within this share of the last one's latency after its end, or within
    /// this long, was waiting for that end.
    pub follow_share: f64,
    pub follow_s: f64,
    /// Means over the traffic are of about this many requests.
    pub recent_requests: f64,
    /// Work that fills this share of the time has a queue in front of it.
    pub saturated_share: f64,
    /// A camera whose loop rests for this long has been paused, and drops nothing.
    pub paused_camera_s: f64,
    /// The most that queueing is taken to multiply a slowdown by.
    pub most_amplification: f64,
    /// With no target, that factor is a mean over about this many requests.
    pub queueing_requests: f64,

    // Measuring.
    /// A window holds this share of the work so far, within these times.
    pub window_share: f64,
    pub shortest_window_s: f64,
    pub longest_window_s: f64,
    /// The stock governor gets this many windows for each square root of their number.
    pub control_factor: f64,
    /// A reply's token takes about as long as this many of a prompt.
    pub prompt_tokens_a_token: u64,
    /// Energy is first expected to be least at this share of the top clock. Without a sensor, no
    /// clock under `blind_share` of the top is used.
    pub hint_share: f64,
    pub blind_share: f64,
    /// The stock governor's cost on work that it was not timed on is uncertain by this share.
    pub unsampled_std_dev: f64,

    // Holding the targets.
    /// With no target, a request may take at most this multiple of its time under the stock
    /// governor.
    pub untargeted_limit: f64,
    /// The bounds rest on as many recent requests as have this many in their tail.
    pub tail_requests: f64,
    /// This many of the late requests that the percentile allows are kept back for bursts.
    pub least_reserve: f64,
    /// This share of them is kept back too.
    pub reserve_share: f64,
    /// A waiting request is hurried when it is set to take this share of its target.
    pub urgent_share: f64,
    /// That share grows by this much while the whole reserve is in hand.
    pub urgent_share_of_reserve: f64,
    /// A setting whose time is within this multiple of the top's is fast enough for a hurried
    /// request.
    pub near_top_limit: f64,
}

pub const TUNING: ServingTuning = ServingTuning {
    announced_patience_s: 2.0,
    unannounced_patience_s: 5.0,
    most_doublings: 5,
    lost_after_targets: 10.0,
    least_lost_after_s: 10.0,
    untargeted_lost_after_s: 300.0,
    quiet_time: Duration::from_secs(600),
    report_period: Duration::from_secs(5),
    follow_share: 0.03,
    follow_s: 0.003,
    recent_requests: 12.0,
    saturated_share: 0.93,
    paused_camera_s: 1.0,
    most_amplification: 4.0,
    queueing_requests: 500.0,
    window_share: 0.02,
    shortest_window_s: 1.0,
    longest_window_s: 6.0,
    control_factor: 0.8,
    prompt_tokens_a_token: 20,
    hint_share: 0.6,
    blind_share: 0.38,
    unsampled_std_dev: 0.1,
    untargeted_limit: 1.05,
    tail_requests: 20.0,
    least_reserve: 3.0,
    reserve_share: 0.25,
    urgent_share: 0.2,
    urgent_share_of_reserve: 0.7,
    near_top_limit: 1.02,
};
