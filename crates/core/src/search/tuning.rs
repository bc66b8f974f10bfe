//! The constants of the prober, the ranking and the tuner. Costs are natural logarithms, so 0.01 is about 1%.

use std::time::Duration;

pub struct SearchTuning {
    // Timing.
    /// After a switch, this long and one pass are not timed: work may be queued at the old clock,
    /// and a sensor's first moments are the least like a simple lag.
    pub settle: Duration,
    /// Even the first pass after a switch is timed, where passes take this long.
    pub long_pass_s: f64,
    /// The share of a switch's effect that a sensor may still lack where its lag is not undone.
    pub settled_error: f64,
    /// An observation is this short after a switch, so that a disturbance spoils little.
    pub shortest_observation_s: f64,
    /// An observation grows to this length while nothing changes, so that the fit reaches far back.
    pub longest_observation_s: f64,
    /// An observation that a pause cuts shorter than this has too few readings.
    pub least_observation_s: f64,
    /// The sensors are read often for this long after a switch, while their readings change fast.
    pub transient: Duration,
    /// The stock governor has found its level once it has not climbed for this long.
    pub stock_climb: Duration,
    /// A job is hopeless after this many pauses in a row with nothing timed between them.
    pub most_fruitless_pauses: u32,
    /// A server's trial counts at least this share of its time, however little of that was work.
    pub share_of_idling: f64,

    // The ranking.
    /// A probe goes at most this far beyond the clocks known so far.
    pub stride_factor: f64,
    /// A longer table of the GPU's clocks is thinned to this many.
    pub most_gpu_clocks: usize,
    /// A longer table of the CPU's or the memory's clocks is thinned to this many.
    pub most_other_clocks: usize,
    /// With several knobs, the GPU's clock moves by at most this many steps at once.
    pub gpu_steps_at_once: usize,
    /// Each other clock moves by at most this many.
    pub other_steps_at_once: usize,
    /// Of two settings that take the same energy, this favours the faster.
    pub price_of_time: f64,
    /// A challenger takes over once it leads by this much, and by this share of its uncertainty.
    pub least_lead: f64,
    pub lead_std_devs: f64,
    /// The stock governor needs no root and suits any load, so a clock must beat it by this much.
    pub lead_on_stock: f64,
    /// A clock stays the incumbent while it beats the stock governor by this many standard
    /// deviations.
    pub std_devs_to_stay: f64,
    /// It takes over from the stock governor once it leads by this many.
    pub std_devs_to_leave_stock: f64,
    /// The fit's uncertainties are widened by this, for what it does not model.
    pub humility: f64,
    pub probes_in_view: f64,
    /// No probe looks for a gain that is smaller than this.
    pub indifference: f64,
    /// Even a probe at no loss keeps the sensors and the CPU busy.
    pub least_price: f64,

    // When the search has settled.
    /// The choice is told without waiting for a challenger that can't be better by more than this.
    pub tie: f64,

    // What a probe is worth.
    /// The job is expected to last this many more visits, and as long again as it has.
    pub horizon_visits: f64,
    /// A revisit waits for passes that teach at least this share of what usual ones would.
    pub least_timeliness: f64,
    /// A baseline waits for them until it is this many times overdue.
    pub most_overdue: f64,

    // How much is probed.
    /// A search of the GPU's clock alone may begin with this many probes.
    pub opening_visits: f64,
    /// A search with more knobs may begin with this many.
    pub opening_visits_with_knobs: f64,
    /// The most of the job that may go to probes after those.
    pub probing_share: f64,
    /// While the stock governor is best, probes may lose this share of the work, and this much more.
    pub most_lost_share: f64,
    pub first_loss_s: f64,
    /// After that, a challenger is tried only if it would gain within so many standard deviations.
    pub likely_gain_std_devs: f64,
    /// A job's first seconds may be far slower than the rest, so after this long the setting that
    /// they ran at is measured again.
    pub cold_start_s: f64,
    /// The choice is checked against a neighbour each time that the job has grown by this share.
    pub audit_share: f64,
    pub shortest_audit_gap_s: f64,
    pub longest_audit_gap_s: f64,
    pub least_visits_between_audits: f64,
    /// A dear neighbour waits until it is this share of the job's energy.
    pub audit_cost_share: f64,
    /// However dear, a check waits no longer than this many times the job's age at the last one.
    pub most_growth: f64,
    /// A setting that costs no more than this is checked as a neighbour is.
    pub close_cost: f64,
    /// This share of the job's energy may go to measuring the stock governor again.
    pub control_share: f64,
    /// This share may, while the saving's standard deviation is above `wanted_saving_std_dev`.
    pub urgent_control_share: f64,
    pub wanted_saving_std_dev: f64,
    /// With no such need, the stock governor is left for at least this long.
    pub least_control_wait_s: f64,
    /// A trial between probes is this share of the job so far.
    pub trial_share: f64,
    pub shortest_trial_s: f64,
    pub longest_trial_s: f64,
    /// With no probe, the fit is renewed when it lacks this share of the job, or this much.
    pub stale_share: f64,
    pub longest_stale_s: f64,

    // A slowdown bound.
    /// The slack is counted this many standard deviations short.
    pub slack_std_devs: f64,
    /// A probe is taken to be this many standard deviations slower than expected.
    pub probe_time_std_devs: f64,
    /// The incumbent must keep the bound by this many standard deviations.
    pub incumbent_time_std_devs: f64,
    /// The first probes may borrow this much time.
    pub overdraft_s: f64,
    /// That loan shrinks to nothing over this much training.
    pub overdraft_lasts_s: f64,
    /// A job that is over its bound makes that up within this time.
    pub repayment_s: f64,
    /// Beyond this uncertainty of its time, the bound's reference is measured again.
    pub most_std_dev_of_reference: f64,

    // Disturbances.
    /// A refused clock is tried again after this, and then after twice as long each time.
    pub first_backoff: Duration,
    pub longest_backoff: Duration,
    /// The fit is trusted to tell a change once the work has gone on for this long.
    pub trusted_after_s: f64,
    /// A trial is a surprise if it lies this far from the fit, and this many times a visit's noise.
    pub surprise: f64,
    pub surprise_noises: f64,
    /// A probe must lie this many times as far off.
    pub probe_surprise_factor: f64,
    /// The work has changed after so many surprises, if they have lasted this long.
    pub lasting_surprises: f64,
    pub lasting_surprise_s: f64,
    /// A rush of requests is a surprise too, so a server needs this many times more of both.
    pub served_lasting_factor: f64,

    // Memory.
    /// A memory that is this far from what the job shows, is dropped: at once under a bound,
    /// and else when the cold start is over.
    pub memory_std_devs: f64,
    pub memory_grace_s: f64,
}

pub const TUNING: SearchTuning = SearchTuning {
    settle: Duration::from_millis(250),
    long_pass_s: 2.5,
    settled_error: 0.01,
    shortest_observation_s: 0.7,
    longest_observation_s: 8.0,
    least_observation_s: 0.3,
    transient: Duration::from_millis(1200),
    stock_climb: Duration::from_secs(2),
    most_fruitless_pauses: 6,
    share_of_idling: 0.25,
    stride_factor: 1.45,
    most_gpu_clocks: 24,
    most_other_clocks: 32,
    gpu_steps_at_once: 3,
    other_steps_at_once: 6,
    price_of_time: 0.02,
    least_lead: 0.001,
    lead_std_devs: 0.3,
    lead_on_stock: 0.003,
    std_devs_to_stay: 0.5,
    std_devs_to_leave_stock: 1.0,
    humility: 1.15,
    probes_in_view: 4.0,
    indifference: 0.002,
    least_price: 0.005,
    tie: 0.015,
    horizon_visits: 250.0,
    least_timeliness: 0.3,
    most_overdue: 2.0,
    opening_visits: 20.0,
    opening_visits_with_knobs: 70.0,
    probing_share: 0.08,
    most_lost_share: 0.005,
    first_loss_s: 0.7,
    likely_gain_std_devs: 0.5,
    cold_start_s: 9.0,
    audit_share: 0.5,
    shortest_audit_gap_s: 8.0,
    longest_audit_gap_s: 150.0,
    least_visits_between_audits: 4.0,
    audit_cost_share: 0.0007,
    most_growth: 2.0,
    close_cost: 0.02,
    control_share: 0.0006,
    urgent_control_share: 0.006,
    wanted_saving_std_dev: 0.011,
    least_control_wait_s: 60.0,
    trial_share: 0.025,
    shortest_trial_s: 1.7,
    longest_trial_s: 8.0,
    stale_share: 0.25,
    longest_stale_s: 120.0,
    slack_std_devs: 2.0,
    probe_time_std_devs: 1.5,
    incumbent_time_std_devs: 0.5,
    overdraft_s: 0.3,
    overdraft_lasts_s: 60.0,
    repayment_s: 10.0,
    most_std_dev_of_reference: 0.004,
    first_backoff: Duration::from_secs(30),
    longest_backoff: Duration::from_secs(600),
    trusted_after_s: 15.0,
    surprise: 0.15,
    surprise_noises: 5.0,
    probe_surprise_factor: 1.5,
    lasting_surprises: 3.0,
    served_lasting_factor: 4.0,
    lasting_surprise_s: 8.0,
    memory_std_devs: 3.0,
    memory_grace_s: 11.0,
};
