//! Spaces readings evenly between timestamps that count only whole seconds.

use super::timing::{Join, OTHER_PACE, Span, is_log_gap, ratio};

/// A new pace must hold over this many ticks.
const CONFIRMING_TICKS: usize = 3;

/// The readings that share a timestamp.
#[derive(Clone, Copy)]
struct Tick {
    lines: usize,
    /// To the next tick, unless the run ends here.
    step_s: Option<f64>,
}

/// Readings at one interval, which is None if their stamps do not bound it.
struct EvenRun {
    lines: usize,
    interval_s: Option<f64>,
    join: Join,
}

/// `given_s` is believed as far as the `times` allow it.
pub fn spans(times: &[f64], given_s: Option<f64>) -> Vec<Span> {
    let ticks = ticks(times);
    let runs = ticks.split_inclusive(|tick| tick.step_s.is_none());
    let stretches = Vec::from_iter(runs.flat_map(|run| stretches(run, given_s)));
    // A lone reading is taken to be like its neighbours.
    let first_s = stretches.iter().find_map(|stretch| stretch.interval_s);
    let mut time_s = given_s.or(first_s).unwrap_or(1.0);
    let mut spans = Vec::with_capacity(times.len());
    for EvenRun { lines, interval_s, join } in stretches {
        time_s = interval_s.unwrap_or(time_s);
        spans.push(Span { time_s, join });
        spans.extend(std::iter::repeat_n(Span { time_s, join: Join::Follows }, lines - 1));
    }
    spans
}

fn ticks(times: &[f64]) -> Vec<Tick> {
    let groups = Vec::from_iter(times.chunk_by(|a, b| a == b));
    let steps = Vec::from_iter(groups.windows(2).map(|pair| pair[1][0] - pair[0][0]));
    let tick = |at: usize| {
        let lines = groups[at].len();
        let follows = |step_s: &f64| {
            // Readings that come several times a second skip none.
            let is_quick = lines.max(groups[at + 1].len()) > 1;
            if is_quick { *step_s == 1.0 } else { !is_log_gap(&steps, at) }
        };
        Tick { lines, step_s: steps.get(at).copied().filter(follows) }
    };
    (0..groups.len()).map(tick).collect()
}

/// A run's first and last seconds are partial, so only those between them show its pace.
fn stretches(run: &[Tick], given_s: Option<f64>) -> Vec<EvenRun> {
    let [first, whole @ .., last] = run else { return vec![short(run, given_s)] };
    let stretch = |ticks: &[Tick]| {
        let LinePace { lines, time_s } = LinePace::of(ticks);
        let measured_s = time_s / lines as f64;
        // The stamps can be off by one reading, or by one second.
        let fits =
            |given_s: &f64| (given_s * lines as f64 - time_s).abs() < given_s.min(1.0) * 0.999;
        let interval_s = Some(given_s.filter(fits).unwrap_or(measured_s));
        EvenRun { lines, interval_s, join: Join::Follows }
    };
    let mut stretches = Vec::from_iter(by_pace(whole).into_iter().map(stretch));
    let Some(end) = stretches.last_mut() else { return vec![short(run, given_s)] };
    end.lines += last.lines;
    stretches[0].lines += first.lines;
    stretches[0].join = Join::Begins;
    stretches
}

/// A run of one or two ticks, which only bound its interval.
fn short(run: &[Tick], given_s: Option<f64>) -> EvenRun {
    let lines = LinePace::of(run).lines;
    let most = run.iter().map(|tick| tick.lines).max().unwrap_or(1);
    let step_s = run[0].step_s.unwrap_or(0.0);
    let fits = |given_s: &f64| (given_s * (lines - 1) as f64 - step_s).abs() < 1.0;
    let longest_s = (lines > 1).then(|| step_s.max(1.0) / most as f64);
    EvenRun { lines, interval_s: given_s.filter(fits).or(longest_s), join: Join::Begins }
}

/// Splits `ticks` where tegrastats was started again at once, with another interval.
fn by_pace(ticks: &[Tick]) -> Vec<&[Tick]> {
    let mut parts = Vec::new();
    let (mut start, mut so_far) = (0, LinePace::default());
    for at in 0..ticks.len() {
        let is_other = |count: usize| {
            let ahead = LinePace::of(&ticks[at..ticks.len().min(at + count)]);
            ratio(ahead.interval_s(), so_far.interval_s()) >= OTHER_PACE
        };
        // Near one reading a second, a single tick says too little.
        let is_conclusive = ticks.len() - at > 1 || ticks[at].lines > 2;
        let is_settled = at - start >= CONFIRMING_TICKS || so_far.lines > 2 * (at - start);
        if is_settled && is_conclusive && is_other(1) && is_other(CONFIRMING_TICKS) {
            parts.push(&ticks[start..at]);
            (start, so_far) = (at, LinePace::default());
        }
        so_far = so_far.and(&ticks[at]);
    }
    parts.extend(Some(&ticks[start..]).filter(|rest| !rest.is_empty()));
    parts
}

#[derive(Clone, Copy, Default)]
struct LinePace {
    lines: usize,
    time_s: f64,
}

impl LinePace {
    fn of(ticks: &[Tick]) -> Self {
        ticks.iter().fold(Self::default(), Self::and)
    }

    fn and(self, tick: &Tick) -> Self {
        Self { lines: self.lines + tick.lines, time_s: self.time_s + tick.step_s.unwrap_or(0.0) }
    }

    fn interval_s(self) -> f64 {
        self.time_s / self.lines as f64
    }
}
