//! Turns the rate that an inference loop is to keep into terms for its tuner.
//!
//! A loop that runs as fast as it can may be a little slower than under the stock governor. Any other
//! loop must keep its rate, and so must one that has yet to show which it is. A camera gives no sign of
//! how much time it has to spare, so the clock goes down one step at a time. A frame is dropped only
//! once the loop is a whole frame late. So when it is half a frame late, the top clock makes that
//! up. A setting under which that soon happens again is barred.

use std::time::Duration;

use super::pacing::Pacing;
use super::tuning::TUNING;
use crate::fit::Observations;
use crate::measure::Interval;
use crate::outcome::{Inferred, Warning};
use crate::search::{Axes, Bound, Terms, Tuner, View};
use crate::types::{Arm, Hertz, Knob, Setting};

#[derive(Default)]
pub struct RateKeeper {
    pub pacing: Pacing,
    /// Where the job settled before. A probe may go straight there, until the loop has been late.
    pub recalled: Setting,
    /// The time that a frame may take. There is none for a loop that is free to be slower.
    period_s: Option<f64>,
    /// How many frames the loop has fallen behind that rate, without what a single hiccup adds.
    late_frames: f64,
    /// Under which setting it was last late, and when.
    late_at: Option<(Setting, Duration)>,
    /// The frames that are still to be hurried.
    hurried_frames: f64,
    /// The highest clocks at which the loop has fallen behind, and whether it has under the stock governor.
    too_slow: Setting,
    is_stock_too_slow: bool,
    /// When those are tried again, and how long that wait was.
    retry_at: Duration,
    wait: Duration,
    has_warned: bool,
    /// The clock at which the stock governor first ran the loop.
    first_stock_hz: Option<Hertz>,
    /// When a frame last ran at a higher pin than that.
    raised_at: Option<Duration>,
}

impl RateKeeper {
    pub fn is_hurried(&self) -> bool {
        self.hurried_frames > 0.0
    }

    /// The setting from which the stock governor is to take over. That governor may stay at a high
    /// clock once it is there, which a run without jetgov would never have reached.
    pub fn lead_in(&self, tuner: &Tuner, view: &View) -> Option<Setting> {
        let is_due =
            tuner.setting() == Setting::STOCK && view.now < self.raised_at? + TUNING.lead_in;
        is_due.then_some(Setting::gpu(self.first_stock_hz))
    }

    /// Takes the frames that have just ended, and says whether the terms have narrowed.
    pub fn hear(&mut self, interval: &Interval, tuner: &Tuner, view: &View) -> bool {
        let (count, setting) = (interval.passes.count(), interval.arm.setting());
        self.pacing.hear(interval);
        if self
            .first_stock_hz
            .is_some_and(|first| setting.gpu_hz > Some(view.capabilities.allow(first)))
        {
            self.raised_at = Some(view.now);
        }
        let Some(period_s) = self.period_s.filter(|_| !self.is_hurried() && count > 0.0) else {
            self.hurried_frames -= count.min(self.hurried_frames);
            return false;
        };
        let lost = interval.passes.time_s() / period_s - count;
        let lost = lost.min(TUNING.most_lost_at_once * count) - TUNING.rate_tolerance * count;
        self.late_frames = (self.late_frames + lost).max(0.0);
        // Frames that are counted together may be off by one, and some of them are lost by now.
        let is_coarse = count > TUNING.many_frames;
        if self.late_frames < TUNING.late_frames + f64::from(is_coarse) || setting == tuner.axes.top
        {
            return false;
        }
        self.late_frames = 0.0;
        let soon = TUNING.soon.max(Duration::from_secs_f64(TUNING.soon_frames * period_s));
        let is_again = self
            .late_at
            .replace((setting, view.now))
            .is_some_and(|(last, at)| last == setting && view.now < at + soon);
        if setting != Setting::STOCK {
            self.hurried_frames = TUNING.hurried_frames;
            // A clock that suited another load may be far too low, and must not be tried twice.
            if std::mem::take(&mut self.recalled) != Setting::STOCK {
                return true;
            }
        }
        if !is_again && !is_coarse {
            return false;
        }
        match setting {
            // Only a rate that was asked for can be more than the stock governor's own.
            Setting::STOCK if view.fps.is_none() => return false,
            Setting::STOCK => self.is_stock_too_slow = true,
            _ => self.bar(setting, tuner),
        }
        if view.now >= self.retry_at {
            self.wait = (self.wait * 2).clamp(TUNING.first_retry, TUNING.longest_retry);
        }
        self.retry_at = view.now + self.wait;
        true
    }

    /// Blames the clocks that `setting` has lower than the incumbent, or else all that are not at their top.
    fn bar(&mut self, setting: Setting, tuner: &Tuner) {
        let lower_than = |other: Setting| {
            let is_lower =
                |knob: &Knob| tuner.axes.clock(setting, *knob) < tuner.axes.clock(other, *knob);
            Vec::from_iter(Knob::ALL.into_iter().filter(is_lower))
        };
        let blamed = Some(lower_than(tuner.incumbent)).filter(|knobs| !knobs.is_empty());
        for knob in blamed.unwrap_or_else(|| lower_than(tuner.axes.top)) {
            self.too_slow =
                self.too_slow.with(knob, self.too_slow.get(knob).max(setting.get(knob)));
        }
    }

    /// Narrows the `terms` that the job's goal gives, by all that has been measured.
    pub fn terms(
        &mut self,
        terms: Terms,
        axes: &Axes,
        observations: &Observations,
        view: &View,
    ) -> Terms {
        self.pacing.needs_top |= self
            .too_slow
            .gpu_hz
            .is_some_and(|clock| Some(clock) >= axes.below(Knob::Gpu, view.capabilities.cap));
        self.pacing.review(observations, view.capabilities.cap);
        self.first_stock_hz = self.first_stock_hz.or(observations.stock_hz());
        let is_free = self.pacing.is_paced == Some(false);
        // A limit may never let the stock governor be measured, and then the best rate stands for it.
        let best_s = || {
            observations
                .arms()
                .into_iter()
                .filter_map(|it| observations.median_pass_s(it))
                .reduce(f64::min)
        };
        let stock_s = observations.median_pass_s(Arm::STOCK).or_else(best_s);
        // A rate that the top setting can't reach is kept as nearly as it can be.
        let top_s = observations.median_pass_s(Arm::Whole(axes.top)).unwrap_or(0.0);
        let asked_s = view.fps.map(|fps| fps.per_s().recip().max(top_s));
        let period_s = asked_s.into_iter().chain(stock_s.filter(|_| !is_free)).reduce(f64::min);
        let before_s = std::mem::replace(&mut self.period_s, period_s).unwrap_or(f64::INFINITY);
        let is_looser = period_s.is_none_or(|now_s| now_s > before_s * (1.0 + Inferred::TOLERANCE));
        if is_looser || view.now >= self.retry_at {
            (self.too_slow, self.is_stock_too_slow) = (Setting::STOCK, false);
        }
        let is_unbound = is_free && period_s.is_none();
        let usual =
            is_unbound.then(|| Bound::on_average(Setting::STOCK, TUNING.least_speed.recip()));
        let floor = |knob| {
            let clock = |arm: Arm| match arm {
                Arm::STOCK if knob == Knob::Gpu => observations.stock_hz(),
                arm => arm.setting().get(knob),
            };
            let lowest = observations
                .arms()
                .into_iter()
                .filter_map(clock)
                .chain(axes.top.get(knob))
                .min()?;
            let stride_hz = Hertz::from_mhz(lowest.mhz() / TUNING.cautious_stride);
            let next_hz = axes.below(knob, lowest).unwrap_or(lowest).min(stride_hz);
            let next_hz = self.recalled.get(knob).map_or(next_hz, |clock| clock.min(next_hz));
            Some(next_hz).max(self.too_slow.get(knob).map(|clock| Hertz(clock.0 + 1)))
        };
        Terms {
            bound: terms.bound.or(usual),
            floor: Knob::ALL
                .into_iter()
                .fold(Setting::STOCK, |all, knob| all.with(knob, floor(knob))),
            // The stock governor is measured once in any case, since a claim needs it.
            allows_stock: !self.is_stock_too_slow
                || stock_s
                    .zip(period_s)
                    .is_none_or(|(own_s, most_s)| own_s <= most_s * (1.0 + Inferred::TOLERANCE)),
            ..terms
        }
    }

    /// Warns once of a rate that even the top setting does not reach.
    pub fn warning(
        &mut self,
        top: Setting,
        observations: &Observations,
        view: &View,
    ) -> Option<Warning> {
        let (fps, most_per_s) = (view.fps?, observations.median_pass_s(Arm::Whole(top))?.recip());
        let is_news = most_per_s * TUNING.distinct_times < fps.per_s() && !self.has_warned;
        self.has_warned |= is_news;
        is_news.then_some(Warning::FrameRateUnmeetable { fps, most_per_s })
    }
}
