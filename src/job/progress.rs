//! Finds a job's steps or frames in its output: by a counter, by lines, or by a printed rate.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

pub const PROGRESS_HELP: &str = r"Read the command's output: 'step (\d+)' counts steps, '(?<frames>\d+)' frames, a pattern with no group a frame for each line, and '(?<fps>[\d.]+)' reads their rate";
/// At most this many bytes are kept of a line that has not ended.
const LONGEST_LINE_BYTES: usize = 4096;

static ESCAPES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]").expect("it is a valid pattern"));
static TOTAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^ *(?:/|of) *([0-9][0-9,]*)").expect("it is a valid pattern"));

/// A pattern whose first group is a counter. One with no group counts its lines as frames, and a group
/// that is named `fps` is a rate of frames.
#[derive(Clone, Debug)]
pub struct ProgressPattern {
    regex: Regex,
    pub counts_frames: bool,
}

impl FromStr for ProgressPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let regex = Regex::new(text).map_err(|error| error.to_string())?;
        let is_of_frames =
            regex.capture_names().flatten().any(|name| ["frames", "frame", "fps"].contains(&name));
        Ok(Self { counts_frames: is_of_frames || regex.captures_len() == 1, regex })
    }
}

impl ProgressPattern {
    pub fn as_str(&self) -> &str {
        self.regex.as_str()
    }

    fn counts_lines(&self) -> bool {
        self.regex.captures_len() == 1
    }

    fn reads_rate(&self) -> bool {
        self.regex.capture_names().any(|name| name == Some("fps"))
    }

    /// Says what the pattern needs of a line, for a job whose output never had that.
    pub fn never_matched(&self) -> String {
        let needs = match self {
            _ if self.counts_lines() => "it must match within one line",
            _ if self.reads_rate() => "its group must match a number above 0, in two lines or more",
            _ => "its first group must match a whole number, within one line",
        };
        format!("the job's output showed no rising count for '{}'; {needs}", self.as_str())
    }

    /// A line may give several streams' rates, and the slowest is the one to keep. A stream at 0 is dead.
    fn rate_in(&self, line: &[u8]) -> Option<f64> {
        let plain = ESCAPES.replace_all(line, b"");
        let rate = |groups: Captures| {
            str::from_utf8(groups.name("fps")?.as_bytes()).ok()?.trim().parse().ok()
        };
        self.regex
            .captures_iter(&plain)
            .filter_map(rate)
            .filter(|it: &f64| it.is_normal())
            .reduce(f64::min)
    }

    fn report_in(&self, line: &[u8]) -> Option<CounterLine> {
        let plain = ESCAPES.replace_all(line, b"");
        let groups = self.regex.captures_iter(&plain);
        let group = groups
            .filter_map(|groups| groups.name("frames").or(groups.name("frame")).or(groups.get(1)))
            .last()?;
        let after = &plain[group.end()..];
        let is_wording = |byte: &u8| !byte.is_ascii_digit() && !b" \t.,+-".contains(byte);
        Some(CounterLine {
            count: number(group.as_bytes())?,
            total: TOTAL.captures(after).and_then(|groups| number(&groups[1])),
            wording: plain.iter().copied().filter(is_wording).collect(),
            ends_line: after.is_empty(),
        })
    }
}

fn number(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.trim().replace([',', '_'], "").parse().ok()
}

/// A line that shows the counter.
struct CounterLine {
    count: u64,
    /// The total is the 50 of `7/50`.
    total: Option<u64>,
    /// The line without its numbers tells which statement printed it.
    wording: Vec<u8>,
    ends_line: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Advance {
    pub steps: u64,
    /// The time since the last advance is not that of these steps, as at the start of an epoch.
    pub is_untimed: bool,
    /// The frames a second that the job has just printed.
    pub rate: Option<f64>,
}

/// The reports from where the counter starts until it falls.
struct CounterRun {
    last: CounterLine,
    /// Only the second report shows how many steps the first one stood for.
    owes_first: bool,
    /// Its 0 was a step, so it is one behind the steps that are done.
    is_zero_based: bool,
}

impl CounterRun {
    fn done(&self) -> u64 {
        let is_behind = self.is_zero_based && Some(self.last.count) != self.last.total;
        self.last.count.saturating_add(is_behind.into())
    }
}

pub struct Counter {
    pattern: ProgressPattern,
    line: Vec<u8>,
    run: Option<CounterRun>,
    /// The steps between the last two reports.
    stride: u64,
    has_advanced: bool,
}

impl Counter {
    pub fn new(pattern: ProgressPattern) -> Self {
        Self { pattern, line: Vec::new(), run: None, stride: 0, has_advanced: false }
    }

    /// What came at once is one advance. A progress bar does not end its line, so an open one is
    /// read too, unless the output `is_cut` in the middle of a write.
    pub fn feed(&mut self, output: &[u8], is_cut: bool) -> Advance {
        self.line.extend(output);
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r' | 0x08);
        let open_at = self.line.iter().rposition(is_end).map_or(0, |end| end + 1);
        let kept_at = open_at.max(self.line.len().saturating_sub(LONGEST_LINE_BYTES));
        let kept = self.line[kept_at..].to_vec();
        let output = std::mem::replace(&mut self.line, kept);
        let (ended, open) = output.split_at(open_at);
        let lines = ended.split(is_end).filter(|line| !line.is_empty());
        let mut advance = Advance::default();
        if self.pattern.reads_rate() {
            return Advance {
                rate: lines.filter_map(|line| self.pattern.rate_in(line)).next_back(),
                ..advance
            };
        } else if self.pattern.counts_lines() {
            let matches =
                |line: &&[u8]| self.pattern.regex.is_match(&ESCAPES.replace_all(line, b""));
            return Advance { steps: lines.filter(matches).count() as u64, ..advance };
        }
        let reports = Vec::from_iter(lines.filter_map(|line| self.pattern.report_in(line)));
        let open = if is_cut { None } else { self.pattern.report_in(open) };
        reports.into_iter().for_each(|report| self.take(report, &mut advance));
        // A number that falls at the very end of the output may still lack some digits.
        if let Some(report) = open.filter(|it| !(it.ends_line && self.falls_to(it.count))) {
            self.take(report, &mut advance);
        }
        advance.is_untimed &= self.has_advanced;
        self.has_advanced |= advance.steps > 0;
        advance
    }

    /// Ends the run. Its last steps have no report if they are fewer than a stride, as the last 5
    /// are after `20/25`.
    pub fn end_run(&mut self) -> Advance {
        let Some(run) = self.run.take() else { return Advance::default() };
        let first =
            if run.owes_first && run.last.count <= self.stride { run.last.count } else { 0 };
        let left = run.last.total.map_or(0, |total| total.saturating_sub(run.done()));
        let steps = first + if left < self.stride { left } else { 0 };
        Advance { steps, is_untimed: steps > 0, rate: None }
    }

    fn falls_to(&self, count: u64) -> bool {
        self.run.as_ref().is_some_and(|run| count < run.last.count)
    }

    fn take(&mut self, report: CounterLine, advance: &mut Advance) {
        let mut add = |steps: u64, is_untimed: bool| {
            advance.steps = advance.steps.saturating_add(steps);
            advance.is_untimed |= is_untimed;
        };
        if self.falls_to(report.count) {
            add(self.end_run().steps, true);
        }
        let Some(run) = &mut self.run else {
            let is_one = report.count == 1;
            add(is_one.into(), true);
            self.run = Some(CounterRun { last: report, owes_first: !is_one, is_zero_based: false });
            return;
        };
        let (before, done_before) = (run.last.count, run.done());
        if report.count > before {
            self.stride = report.count - before;
            if std::mem::take(&mut run.owes_first) {
                // A bar's empty start, or "resuming at 5000", is worded unlike a step's report.
                let followed_work = run.last.wording == report.wording;
                run.is_zero_based = before == 0 && followed_work;
                let is_resumed = before > self.stride;
                add(if is_resumed { self.stride * u64::from(followed_work) } else { before }, true);
            }
        }
        run.last = report;
        add(run.done().saturating_sub(done_before), false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: &str = r"step ([\d,]+)";
    const OF_TOTAL: &str = r"(\d+)/\d+";

    /// The steps of each write and of the end, negative where they must not be timed.
    fn advances(pattern: &str, writes: &[impl AsRef<str>]) -> Vec<i64> {
        let mut counter = Counter::new(pattern.parse().unwrap());
        let feed = |write: &dyn AsRef<str>| counter.feed(write.as_ref().as_bytes(), false);
        let mut advances = Vec::from_iter(writes.iter().map(|it| it as _).map(feed));
        advances.push(counter.end_run());
        advances.iter().map(|it| it.steps as i64 * if it.is_untimed { -1 } else { 1 }).collect()
    }

    /// The steps of `epochs` that each print `counts`, which are the same however the lines come.
    fn steps(counts: impl Iterator<Item = u64>, total: &str, epochs: usize) -> i64 {
        let epoch = Vec::from_iter(counts.map(|count| format!("step {count}{total} loss 0.5\n")));
        let lines = vec![epoch; epochs].concat();
        let sum = |writes: &[String]| advances(STEP, writes).iter().map(|it| it.abs()).sum();
        assert_eq!(sum(&lines), sum(&[lines.concat()]));
        sum(&lines)
    }

    #[test]
    fn every_step_of_every_epoch_counts_whether_the_counter_starts_at_0_or_1() {
        for total in ["", "/7"] {
            assert_eq!([steps(1..=7, total, 3), steps(0..7, total, 3)], [21, 21], "{total}");
        }
        assert_eq!(steps(0..=7, "/7", 3), 21);
        assert_eq!(steps(1..=6, "/7", 1), 6);
    }

    #[test]
    fn a_counter_that_is_printed_now_and_then_counts_the_steps_between() {
        assert_eq!(steps((10..=40).step_by(10), "", 3), 120);
        assert_eq!(steps((10..=40).step_by(10), " of 45", 3), 135);
        assert_eq!(steps((0..40).step_by(10), "/40", 3), 120);
        assert_eq!(steps((1..40).step_by(10), "/40", 3), 120);
    }

    #[test]
    fn a_job_that_resumes_counts_only_its_own_steps() {
        assert_eq!(steps(5001..=5020, "", 1), 20);
        assert_eq!(steps((5010..=5050).step_by(10), "/9000", 1), 50);
        let log = ["resuming at step 5000\n", "step 5001\n", "step 5002\n"];
        assert_eq!(advances(STEP, &log), [0, 1, 1, 0]);
        let rolled_back = ["step 811\n", "step 812\n", "step 801\n", "step 802\n", "step 803\n"];
        assert_eq!(advances(STEP, &rolled_back), [0, 2, 0, -2, 1, 0]);
    }

    #[test]
    fn a_bar_is_read_as_it_is_drawn_and_the_step_into_an_epoch_is_not_timed() {
        let bar = [
            "\r 0/90 [?it/s]",
            "\r 3/90 [9it/s]",
            "\r 3/90 [9it/s]",
            "\x08\x08\x1b[1m 4\x1b[0m/90 [9it/s]",
            "\r 1/90 [9it/s]",
            "\r 2/90 [9it/s]",
        ];
        assert_eq!(advances(OF_TOTAL, &bar), [0, 3, 0, 1, -1, 1, 0]);
    }

    #[test]
    fn lines_that_come_together_are_one_advance_and_a_line_in_parts_counts_once() {
        let log = ["step 998\n", "step 999\nnoise \u{ff}\nstep 1,001\n", "step ", "1,002", " ok\n"];
        assert_eq!(advances(STEP, &log), [0, 4, 0, 1, 0, 0]);
    }

    #[test]
    fn a_number_that_was_cut_in_two_is_not_taken_for_a_restart() {
        let writes = ["step 119\nstep 120\nstep 1", "21\n"];
        assert_eq!(advances(STEP, &writes), [2, 1, 0]);
    }

    #[test]
    fn a_pattern_with_no_group_counts_whole_lines() {
        let mut counter = Counter::new("found".parse().unwrap());
        assert_eq!(counter.feed(b"found 2\nlost\nfound 1\nfound", false).steps, 2);
        assert_eq!(counter.feed(b" 3\n", false).steps, 1);
    }
}
