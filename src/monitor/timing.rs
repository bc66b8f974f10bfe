//! How much time each reading stands for, and where one run of readings ends and the next begins.

use super::ticks;

/// What tegrastats uses unless it is told otherwise.
const DEFAULT_INTERVAL_S: f64 = 1.0;
/// A trace's silence is a gap if it is this many intervals long, and a second more.
const TRACE_GAP: f64 = 5.0;
/// tegrastats keeps its pace, so there a much shorter one is.
const LOG_GAP: f64 = 1.25;
/// With no other step to judge by, one above this is a gap.
const LONGEST_INTERVAL_S: f64 = 3600.0;
/// Two intervals whose ratio reaches this were not asked for by one command.
pub const OTHER_PACE: f64 = 1.5;
/// A clock that stands still for this many readings tells nothing.
const MOST_IN_A_SECOND: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub time_s: f64,
    pub join: Join,
}

/// How a reading stands to the one before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Join {
    Follows,
    /// The silence keeps its place in the plot, and counts for nothing.
    AfterGap {
        step_s: f64,
    },
    /// Another recording.
    Begins,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Trace,
    Log { given_s: Option<f64> },
}

impl Span {
    /// The span of a reading that comes `step_s` after the last, where one is due every
    /// `interval_s`.
    pub fn live(step_s: Option<f64>, interval_s: f64) -> Self {
        match step_s {
            None => Self { time_s: interval_s, join: Join::Begins },
            Some(step_s) if step_s > TRACE_GAP * interval_s + 1.0 => {
                Self { time_s: interval_s, join: Join::AfterGap { step_s } }
            }
            Some(time_s) => Self { time_s, join: Join::Follows },
        }
    }
}

/// One for each reading, from the times that they state; and whether some had to be assumed.
pub fn spans(stamps: &[Option<f64>], source: Source) -> (Vec<Span>, bool) {
    let given_s = if let Source::Log { given_s } = source { given_s } else { None };
    let (mut spans, mut is_assumed) = (Vec::<Span>::new(), false);
    for alike in stamps.chunk_by(|a, b| a.is_some() == b.is_some()) {
        let start = spans.len();
        let times = Vec::from_iter(alike.iter().flatten().copied());
        let repeats = times.windows(2).filter(|pair| pair[0] == pair[1]).count();
        let is_whole = times.iter().all(|time_s| time_s.fract() == 0.0);
        let stands_still =
            repeats + 1 == times.len() && (given_s.is_some() || repeats > MOST_IN_A_SECOND);
        if times.is_empty() || stands_still {
            // A line that lost its stamp to a power cut is like the one before it.
            let known_s = given_s.or(spans.last().filter(|_| alike.len() == 1).map(|s| s.time_s));
            is_assumed |= known_s.is_none() && (alike.len() > 1 || stamps.len() == 1);
            let span = Span { time_s: known_s.unwrap_or(DEFAULT_INTERVAL_S), join: Join::Follows };
            spans.extend(alike.iter().map(|_| span));
        } else if is_whole && (source != Source::Trace || repeats * 10 > times.len()) {
            spans.extend(ticks::spans(&times, given_s));
        } else {
            spans.extend(exact(&times, source));
        }
        spans[start].join = if start == 0 { Join::Begins } else { Join::Follows };
    }
    (spans, is_assumed)
}

/// Each reading stands for the time since the one before it.
fn exact(times: &[f64], source: Source) -> Vec<Span> {
    let steps = Vec::from_iter(times.windows(2).map(|pair| step_s(pair[0], pair[1])));
    let usual_s = median(steps.iter().copied().filter(|step_s| *step_s > 0.0));
    let usual_s = usual_s.unwrap_or(DEFAULT_INTERVAL_S);
    let follows = |at: usize| {
        let step_s = *steps.get(at).filter(|step_s| **step_s >= 0.0)?;
        let is_gap = match source {
            Source::Log { .. } => is_log_gap(&steps, at),
            Source::Trace => {
                step_s > TRACE_GAP * usual_s.max(beside(&steps, at).unwrap_or(0.0)) + 1.0
            }
        };
        (!is_gap).then_some(step_s)
    };
    // The first of a run has no step of its own, and its run may have another pace than most.
    let first_s = |at: usize| {
        let is_other = |step_s: &f64| *step_s > 0.0 && ratio(*step_s, usual_s) >= OTHER_PACE;
        let holds = follows(at + 1).as_ref().is_none_or(is_other);
        follows(at).filter(|step_s| is_other(step_s) && holds).unwrap_or(usual_s)
    };
    let span = |at: usize| {
        let before = at.checked_sub(1);
        match (before.and_then(follows), before.map(|before| steps[before])) {
            (Some(time_s), _) => Span { time_s, join: Join::Follows },
            (None, Some(step_s)) if step_s > 0.0 && source == Source::Trace => {
                Span { time_s: first_s(at), join: Join::AfterGap { step_s } }
            }
            _ => Span { time_s: first_s(at), join: Join::Begins },
        }
    };
    (0..times.len()).map(span).collect()
}

/// A unix time is exact only to the microsecond.
fn step_s(from_s: f64, to_s: f64) -> f64 {
    if to_s < 1e8 { to_s - from_s } else { ((to_s - from_s) * 1e6).round() / 1e6 }
}

/// Judged by the steps beside it, as the runs of one log can differ in their interval.
pub fn is_log_gap(steps: &[f64], at: usize) -> bool {
    let longest_s = beside(steps, at).map_or(LONGEST_INTERVAL_S, |step_s| LOG_GAP * step_s + 1.0);
    !(0.0..=longest_s.min(LONGEST_INTERVAL_S)).contains(&steps[at])
}

/// The shorter of the steps before and after the one `at`.
fn beside(steps: &[f64], at: usize) -> Option<f64> {
    let both = [at.checked_sub(1).map(|before| steps[before]), steps.get(at + 1).copied()];
    both.into_iter().flatten().filter(|step_s| *step_s > 0.0).reduce(f64::min)
}

/// The larger over the smaller.
pub fn ratio(a: f64, b: f64) -> f64 {
    a.max(b) / a.min(b)
}

/// The median. Of an even number of values it takes the lower.
pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
