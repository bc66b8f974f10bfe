//! The constants of the serving policy. A tail is the share of requests that may be late.

use std::time::Duration;

pub struct ServingTuning {
    // Letting go.
    /// The time after a request belongs to it for this long, while the sensor and the stock governor
    /// come to rest. A server that announces arrivals gets its clock back within milliseconds.
    pub announced_patience_s: f64,
    /// Any other server keeps its clock for this long, since it gets it back only after a request.
    pub unannounced_patience_s: f64,
    /// That patience doubles each time that letting go makes a request late, up to this many times.
    pub most_doublings: u32,
    /// The stock governor reaches its top clock within this time of a request's start.
    pub ramp_s: f64,
    /// A request that has gone silent may hold the clock for this many latency targets.
    pub lost_after_targets: f64,
    /// A silent request may always hold the clock for this long.
    pub least_lost_after_s: f64,
    /// With no latency target it may hold it for this long, as it may be a reply that is not
    /// streamed.
    pub untargeted_lost_after_s: f64,

    // Telling.
    /// Warnings and changes of clock are told no more often in the end, to spare the log.
    pub quiet_time: Duration,
    /// What has been learnt is stored each time that the requests have doubled, and no more often.
    pub memory_period: Duration,

    // Reading the traffic.
    /// Work that fills this share of the time has a queue in front of it.
    pub saturated_share: f64,
    /// No clock is used at which it would fill more than this share, where nobody times that queue.
    pub most_filled_share: f64,
    /// A camera whose loop rests for this long has been paused, and drops nothing.
    pub paused_camera_s: f64,
    /// The most that queueing is taken to multiply a slowdown by.
    pub most_amplification: f64,
    /// With no target, that factor is a mean over about this many requests.
    pub queueing_requests: f64,

    // Choosing.
    /// Energy is first expected to be least at this share of the top clock.
    pub hint_share: f64,
    /// Without a sensor, no clock is used at which work could take more than this multiple of its
    /// time at the top.
    pub blind_limit: f64,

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
    /// With less than this share of the reserve in hand, nothing is tried and every wait is hurried.
    pub reserve_for_probes: f64,
    /// The stock governor is trusted with the targets while this share of the reserve is in hand.
    pub reserve_for_stock: f64,
    /// This share of what other settings pay in goes to its debt, so that it is tried again in time.
    pub forgiven_share: f64,
    /// A waiting request is hurried when it is set to take this share of its target.
    pub urgent_share: f64,
    /// That share grows by this much while the whole reserve is in hand.
    pub urgent_share_of_reserve: f64,
    /// No request is hurried before it has waited this many times the usual time.
    pub usual_wait_factor: f64,
    /// A setting whose time is within this multiple of the top's is not blamed for a late request.
    pub near_top_limit: f64,
}

pub const TUNING: ServingTuning = ServingTuning {
    announced_patience_s: 2.0,
    unannounced_patience_s: 5.0,
    most_doublings: 5,
    ramp_s: 0.25,
    lost_after_targets: 10.0,
    least_lost_after_s: 10.0,
    untargeted_lost_after_s: 300.0,
    quiet_time: Duration::from_secs(600),
    memory_period: Duration::from_secs(60),
    saturated_share: 0.93,
    most_filled_share: 0.9,
    paused_camera_s: 1.0,
    most_amplification: 4.0,
    queueing_requests: 500.0,
    hint_share: 0.6,
    blind_limit: 2.6,
    untargeted_limit: 1.035,
    tail_requests: 20.0,
    least_reserve: 3.0,
    reserve_share: 0.25,
    reserve_for_probes: 0.1,
    reserve_for_stock: 0.4,
    forgiven_share: 0.03,
    urgent_share: 0.3,
    urgent_share_of_reserve: 0.7,
    usual_wait_factor: 1.5,
    near_top_limit: 1.02,
};
