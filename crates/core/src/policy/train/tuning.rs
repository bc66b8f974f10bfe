//! The constants of the search. Costs are in natural logarithms, so 0.01 is about 1%.

use std::time::Duration;

pub struct RefineTuning {
    // Which setting is the incumbent.
    /// A choice is told with its saving, which has no margin, only if that is this sure.
    pub most_told_std_dev: f64,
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
    /// Beyond this uncertainty of its time, the top clock is measured again.
    pub most_std_dev_of_top: f64,

    // A deadline.
    /// This much time is kept back for the job's end.
    pub deadline_reserve_s: f64,
    /// So is this share of the whole time.
    pub deadline_reserve_share: f64,
    /// As long as the job took to start is kept back too, up to this share of the whole time.
    pub most_share_for_saving: f64,
    /// So much is used of the time that is likely to be spare, but not surely.
    pub share_of_unsure_slack: f64,
    /// The share of the whole time that a pause is taken to last, until one has been seen.
    pub unseen_pause_share: f64,
    /// The rest of the job may take longer than it seems, by this share.
    pub std_dev_of_rest: f64,
    /// Early on it may be longer still, by a share that is this time over the time trained so far.
    pub early_error_s: f64,
    /// The share of the slack that one probe may use up.
    pub probe_share_of_slack: f64,
    /// The share of the time that is left that one trial may take.
    pub trial_share_of_rest: f64,
    /// A deadline is not called unmeetable for a slow start of this length.
    pub deadline_grace_s: f64,
    /// That grace is at most this share of the whole time.
    pub deadline_grace_share: f64,
    /// Near its end a job may change its clock often, and that is told only this often.
    pub least_quiet: Duration,
    /// While the job pauses, the bound is renewed this often.
    pub rest_check: Duration,

    // Disturbances.
    /// A refused clock is tried again after this, and then after twice as long each time.
    pub first_backoff: Duration,
    pub longest_backoff: Duration,
    /// This many in a row are no passing disturbance.
    pub most_spoiled_trials: u32,
    /// Once the fit has had this long, a job that lies so far from it for so long is another job.
    pub trusted_after_s: f64,
    pub surprise: f64,
    /// A noisy job must also lie this many times a visit's noise away.
    pub surprise_noises: f64,
    pub lasting_surprise_s: f64,

    // Memory.
    /// A memory that is this far from what the job shows, is dropped: at once under a bound,
    /// and else when the cold start is over.
    pub memory_std_devs: f64,
    pub memory_grace_s: f64,
}

pub const TUNING: RefineTuning = RefineTuning {
    most_told_std_dev: 0.03,
    tie: 0.015,
    horizon_visits: 250.0,
    least_timeliness: 0.3,
    most_overdue: 2.0,
    opening_visits: 20.0,
    opening_visits_with_knobs: 70.0,
    probing_share: 0.08,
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
    most_std_dev_of_top: 0.004,
    deadline_reserve_s: 0.5,
    deadline_reserve_share: 0.001,
    most_share_for_saving: 0.02,
    share_of_unsure_slack: 0.5,
    unseen_pause_share: 0.005,
    std_dev_of_rest: 0.005,
    early_error_s: 0.5,
    probe_share_of_slack: 0.1,
    trial_share_of_rest: 0.1,
    deadline_grace_s: 15.0,
    deadline_grace_share: 0.05,
    least_quiet: Duration::from_secs(120),
    rest_check: Duration::from_secs(1),
    first_backoff: Duration::from_secs(30),
    longest_backoff: Duration::from_secs(600),
    most_spoiled_trials: 8,
    trusted_after_s: 45.0,
    surprise: 0.15,
    surprise_noises: 5.0,
    lasting_surprise_s: 20.0,
    memory_std_devs: 3.0,
    memory_grace_s: 11.0,
};
