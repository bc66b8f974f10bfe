//! Estimates the board's figures from a self-test's trace.

use std::ops::Range;

use jetgov_core::measure::{AlarmRates, Estimate};

use super::missing::Missing;
use super::trace::{Stay, TestTrace, TimedPass, TimedStatus};
use crate::monitor::median;

pub type Found = Result<Estimate, Missing>;

/// The lags that are tried, each this many times the one before.
const LAGS_S: Range<f64> = 0.01..10.0;
const LAG_RATIO: f64 = 1.02;
/// A rail's voltage moves its power by up to this share, between two counts of its current.
const VOLTAGE_JITTER: f64 = 0.003;
/// So many changes of one size are no accident.
const FEWEST_STEPS: usize = 8;

fn exactly(mean: f64) -> Estimate {
    Estimate { mean, margin: None }
}

/// Estimates from the rounds that agree with most others, as a checkpoint or an evaluation spoils
/// one.
fn agreed(values: &[f64], slack: f64) -> Option<Estimate> {
    let middle = median(values.iter().copied())?;
    let is_near = |value: &f64| (value - middle).abs() <= slack + 0.35 * middle;
    let near = Vec::from_iter(values.iter().copied().filter(is_near));
    (near.len() >= 2 && 2 * near.len() > values.len()).then(|| Estimate::of(near.into_iter()))
}

fn rounds(trace: &TestTrace) -> Result<Vec<&[Stay; 2]>, Missing> {
    match Vec::from_iter(trace.held_rounds()) {
        _ if trace.rounds.len() < 2 => Err(Missing::TooShort),
        held if held.len() < 2 => Err(Missing::OffPin),
        held => Ok(held),
    }
}

pub fn mean_power_w(readings: &[TimedStatus]) -> Option<f64> {
    let powers = Vec::from_iter(readings.iter().filter_map(TimedStatus::power_w));
    (!powers.is_empty()).then(|| powers.iter().sum::<f64>() / powers.len() as f64)
}

/// The power under load at the low clock, which is side 0 of a round, or at the high one.
pub fn working_power_w(trace: &TestTrace, side: usize) -> Option<f64> {
    let halves = trace.held_rounds().map(|round| round[side].later_half());
    median(halves.filter_map(|half| mean_power_w(trace.readings_in(&half))))
}

fn idle<'a>(
    trace: &'a TestTrace,
    span_s: &Option<Range<f64>>,
) -> Result<&'a [TimedStatus], Missing> {
    let readings = trace.readings_in(span_s.as_ref().ok_or(Missing::Unfinished)?);
    let busy = readings.iter().filter(|reading| reading.is_busy() == Some(true)).count();
    if 2 * busy > readings.len() { Err(Missing::OtherWork) } else { Ok(readings) }
}

pub fn idle_power_w(trace: &TestTrace, span_s: &Option<Range<f64>>) -> Found {
    let readings = idle(trace, span_s)?;
    mean_power_w(readings).ok_or(Missing::NoPower)?;
    // Neighbouring readings are not independent, but a few long stretches nearly are.
    let parts = readings.chunks(readings.len().div_ceil(4)).filter_map(mean_power_w);
    Ok(Estimate::of(parts))
}

/// The time constant of the first-order filter that best explains each round's fall and rise.
pub fn sensor_lag_s(trace: &TestTrace) -> Found {
    let rounds = rounds(trace)?;
    mean_power_w(&trace.readings).ok_or(Missing::NoPower)?;
    let lags = Vec::from_iter(rounds.iter().filter_map(|round| round_lag_s(trace, round)));
    if 2 * lags.len() <= rounds.len() {
        return Err(Missing::FlatPower);
    }
    agreed(&lags, 0.05).ok_or(Missing::UnevenPower)
}

fn round_lag_s(trace: &TestTrace, [low, high]: &[Stay; 2]) -> Option<f64> {
    let switched_s = |stay: &Stay| switch(trace, stay).map_or(stay.during_s.start, |it| it.start);
    let (fell_s, rose_s) = (switched_s(low), switched_s(high));
    let readings = trace.readings_in(&(fell_s..high.during_s.end));
    let powers = readings.iter().filter_map(|it| Some((it.at_s(), it.power_w()?)));
    let powers = Vec::from_iter(powers);
    let fit = |lag_s: f64| {
        let risen = |since_s: f64| 1.0 - (-since_s.max(0.0) / lag_s).exp();
        // A slow sensor had not reached the top when the round began.
        let top = 1.0 / (2.0 - risen(high.during_s.end - rose_s));
        let height = |at_s: f64| top * (1.0 - risen(at_s - fell_s)) + risen(at_s - rose_s);
        let points = Vec::from_iter(powers.iter().map(|(at_s, power)| (height(*at_s), *power)));
        Some((lag_s, correlation(&points)?))
    };
    let lags = std::iter::successors(Some(LAGS_S.start), |lag_s| Some(lag_s * LAG_RATIO));
    let fits = lags.take_while(|lag_s| LAGS_S.contains(lag_s)).filter_map(fit);
    let (lag_s, correlation) = fits.max_by(|a, b| a.1.total_cmp(&b.1))?;
    // The clock should explain half of the readings' variance.
    (correlation >= 0.5_f64.sqrt()).then_some(lag_s)
}

/// Gives None if either value never changes.
fn correlation(points: &[(f64, f64)]) -> Option<f64> {
    let count = points.len() as f64;
    let mean_x = points.iter().map(|point| point.0).sum::<f64>() / count;
    let mean_y = points.iter().map(|point| point.1).sum::<f64>() / count;
    let (mut xx, mut xy, mut yy) = (0.0, 0.0, 0.0);
    for (x, y) in points.iter().map(|(x, y)| (x - mean_x, y - mean_y)) {
        xx += x * x;
        xy += x * y;
        yy += y * y;
    }
    (xx * yy > 1e-12).then(|| xy / (xx * yy).sqrt())
}

/// The readings of each rail of module power.
fn rails(readings: &[TimedStatus]) -> Result<Vec<Vec<f64>>, Missing> {
    let whole = || readings.iter().map(|it| &it.status).filter(|it| it.power_w.is_some());
    let of_rail = |label| whole().filter_map(|it| Some((*it.rail_w.get(label)?)?.0)).collect();
    Ok(whole().next().ok_or(Missing::NoPower)?.platform.rails.iter().map(of_rail).collect())
}

/// One count of the coarsest rail: the smallest change that keeps coming back.
pub fn sensor_step_w(trace: &TestTrace) -> Found {
    let step_w = |powers: &Vec<f64>| {
        let changes = powers.windows(2).map(|pair| ((pair[1] - pair[0]).abs(), pair[0]));
        let real = changes.filter(|(change, power)| *change > VOLTAGE_JITTER * power);
        let mut changes = Vec::from_iter(real.map(|(change, _)| change));
        changes.sort_by(f64::total_cmp);
        let alike = changes.windows(FEWEST_STEPS).find(|it| it[FEWEST_STEPS - 1] < 1.1 * it[0])?;
        let step_w = alike[FEWEST_STEPS / 2];
        // Jumps between just two levels may be the load's, and tell nothing of the sensor.
        let [most, least] = [f64::max, f64::min].map(|pick| powers.iter().copied().reduce(pick));
        (most? - least? > 1.5 * step_w).then_some(step_w)
    };
    let coarsest = rails(&trace.readings)?.iter().filter_map(step_w).reduce(f64::max);
    coarsest.map(exactly).ok_or(Missing::FlatReadings)
}

/// The standard deviation of the noisiest rail while the board idles, rounding included.
pub fn sensor_noise_w(trace: &TestTrace) -> Found {
    let deviation = |powers: &Vec<f64>| {
        let mean = powers.iter().sum::<f64>() / powers.len() as f64;
        let squares: f64 = powers.iter().map(|power| (power - mean).powi(2)).sum();
        let freedom = powers.len().checked_sub(1).filter(|freedom| *freedom > 0)? as f64;
        let mean = (squares / freedom).sqrt();
        Some(Estimate { mean, margin: Some(mean * (2.0 / freedom).sqrt()) })
    };
    let rails = rails(idle(trace, &trace.idle_capped)?)?;
    rails
        .iter()
        .filter_map(deviation)
        .max_by(|a, b| a.mean.total_cmp(&b.mean))
        .ok_or(Missing::NoPower)
}

/// The switch was over between these two times.
fn switch(trace: &TestTrace, stay: &Stay) -> Option<Range<f64>> {
    let readings = trace.readings_in(&stay.during_s);
    let first = readings.iter().position(|reading| reading.shows(stay.clock))?;
    let before = first.checked_sub(1).map(|index| readings[index].during_s.start);
    Some(before.unwrap_or(stay.written_s)..readings[first].during_s.end)
}

/// The time from asking for a clock until it is written and the driver shows it. The margin comes
/// from the gap between two readings.
pub fn switch_s(trace: &TestTrace) -> Found {
    let mut switches = Vec::new();
    for stay in rounds(trace)?.into_iter().flatten() {
        let earlier = trace.readings_in(&(f64::MIN..stay.during_s.start)).last();
        // A clock that never moves shows one of the two at once.
        if earlier.is_some_and(|reading| !reading.shows(stay.clock)) {
            switches.extend(switch(trace, stay).map(|Range { start, end }| {
                (start.midpoint(end) - stay.during_s.start, (end - start) / 2.0)
            }));
        }
    }
    let mean = median(switches.iter().map(|it| it.0)).ok_or(Missing::NoSwitch)?;
    Ok(Estimate { mean, margin: median(switches.iter().map(|it| it.1)) })
}

/// How many times as fast the load is at the high clock as at the low one.
pub fn speed_ratio(trace: &TestTrace) -> Found {
    let rounds = rounds(trace)?;
    if trace.passes.is_empty() {
        return Err(Missing::NoSteps);
    }
    let by_tokens = trace.passes.iter().all(|pass| pass.tokens.is_some_and(|tokens| tokens > 0));
    let work = |pass: &TimedPass| match pass.tokens {
        Some(tokens) if by_tokens => tokens as f64,
        _ => f64::from(pass.count),
    };
    let speed = |stay: &Stay| {
        let passes = trace.passes_in(stay);
        let time_s: f64 = passes.iter().map(|pass| pass.during_s.end - pass.during_s.start).sum();
        (time_s > 0.0).then(|| passes.iter().map(work).sum::<f64>() / time_s)
    };
    let ratios = rounds.iter().filter_map(|[low, high]| Some(speed(high)? / speed(low)?));
    match Vec::from_iter(ratios) {
        few if few.len() < 2 => Err(Missing::SlowSteps),
        ratios => agreed(&ratios, 0.0).ok_or(Missing::UnevenSteps),
    }
}

/// The events among `readings`, and the time that they span.
fn alarms(readings: &[TimedStatus]) -> Option<(u64, f64)> {
    let mut counts =
        readings.iter().filter_map(|it| Some((it.status.overcurrent_events?, it.at_s())));
    let (first, last) = (counts.next()?, counts.next_back()?);
    Some((last.0.saturating_sub(first.0), last.1 - first.1))
}

fn alarm_rate<'a>(spans: impl Iterator<Item = &'a [TimedStatus]>) -> Found {
    let sum = spans.filter_map(alarms).reduce(|a, b| (a.0 + b.0, a.1 + b.1));
    let (count, time_s) = sum.ok_or(Missing::NoCounter)?;
    let count = count as f64;
    Ok(Estimate { mean: count / time_s, margin: Some(2.0 * count.sqrt() / time_s) })
}

pub fn idle_overcurrent_per_s(trace: &TestTrace) -> Found {
    alarm_rate([idle(trace, &trace.idle_capped)?, idle(trace, &trace.idle_pinned)?].into_iter())
}

pub fn overcurrent_per_s(trace: &TestTrace, side: usize) -> Found {
    alarm_rate(rounds(trace)?.iter().map(|round| trace.readings_in(&round[side].during_s)))
}

/// Whether over-current alarms grow with the clock, by the governor's own test.
pub fn overcurrent_grows(trace: &TestTrace) -> bool {
    let mut rates = AlarmRates::default();
    for stay in trace.held_rounds().flatten() {
        let (count, time_s) = alarms(trace.readings_in(&stay.during_s)).unwrap_or_default();
        rates.add(stay.clock, count, time_s);
    }
    trace.rounds.first().is_some_and(|[_, high]| rates.grows_at(high.clock))
}
