//! The constants that all leases share.

use std::time::Duration;

pub struct GovernorTuning {
    /// A settled job's sensors are read this often. Over a long run, that is enough for a sensor
    /// that lags by half a second.
    pub settled_sample_period: Duration,
    /// Waking costs more than the work, so a sample waits this long for a job's event to share with.
    pub settled_sample_slack: Duration,
    /// During a probe the sensors are read this often, which averages their coarse steps out.
    pub probing_sample_period: Duration,
    /// For frames that is in step with no common rate, so the load is read in all parts of a frame.
    pub frames_sample_period: Duration,
    /// The sensors are read this often for rows that are kept, and under a budget, which must catch
    /// a burst within a small part of a second.
    pub measuring_sample_period: Duration,
    /// With no job and no limit they are read this often for the board's account. It is in step with
    /// no common timer.
    pub recording_sample_period: Duration,
    /// The sensors are read this often under a budget while the board idles, and for a limit on
    /// temperature. A burst is then still seen in time.
    pub idle_sample_period: Duration,
    /// The GPU idles at a load up to this share; a desktop's redraws keep it above zero.
    pub idle_load: f64,
    /// A pin holds the voltage and the memory's clock up, so after this much idling it becomes a cap.
    pub unpinning: Duration,
    /// A job is silent after this long without a step, which outlasts saving a checkpoint.
    pub silence: Duration,
    /// A job with slow steps is silent only after this many of them.
    pub silent_steps: u32,
    /// A silent job loses its clock once another job works, or the GPU has idled for this long.
    /// Until then it may be evaluating, which sends no steps.
    pub idleness: Duration,
    /// While no job can be the cause, a load of this share for this long is other work. A lighter one
    /// runs at the lowest clock anyway, and a shorter one may be a desktop's redraw.
    pub other_work_load: f64,
    pub other_work_time: Duration,
    /// A pause at this load is taken for an evaluation.
    pub busy_load: f64,
    /// No interval is cut for less time than this, unless it ends some work.
    pub shortest_interval: Duration,
    /// Idling and pauses are booked this often, and an evaluation as often as the next says.
    pub idle_interval: Duration,
    pub evaluation_interval: Duration,
    /// An evaluation is counted in passes that take this long at the top clock.
    pub evaluation_pass_s: f64,
    /// A server's figures for the metrics are renewed this often.
    pub served_period: Duration,
    /// A running job's record is stored this often. That is all that a power cut can lose, and
    /// little enough for an SD card.
    pub checkpoint_period: Duration,
    /// A subscriber is told its gauges no more often than this. It is just under the slowest
    /// sampling.
    pub gauges_period: Duration,
    /// A period of serving or of frames ends when none has come for this long.
    pub period_silence: Duration,
    /// A period also ends at this age, so that each day gets its own.
    pub longest_period: Duration,
}

pub const TUNING: GovernorTuning = GovernorTuning {
    settled_sample_period: Duration::from_millis(500),
    settled_sample_slack: Duration::from_millis(150),
    probing_sample_period: Duration::from_millis(100),
    frames_sample_period: Duration::from_millis(97),
    measuring_sample_period: Duration::from_millis(50),
    recording_sample_period: Duration::from_millis(1930),
    idle_sample_period: Duration::from_millis(250),
    idle_load: 0.02,
    unpinning: Duration::from_millis(1800),
    silence: Duration::from_secs(10),
    silent_steps: 3,
    idleness: Duration::from_secs(5),
    other_work_load: 0.1,
    other_work_time: Duration::from_secs(3),
    busy_load: 0.5,
    shortest_interval: Duration::from_millis(10),
    idle_interval: Duration::from_millis(1500),
    evaluation_interval: Duration::from_millis(250),
    evaluation_pass_s: 0.001,
    served_period: Duration::from_secs(5),
    checkpoint_period: Duration::from_secs(55),
    gauges_period: Duration::from_millis(400),
    period_silence: Duration::from_secs(600),
    longest_period: Duration::from_secs(3600),
};
