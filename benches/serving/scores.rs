//! One case under jetgov and its rivals, and a row of such runs. Energy includes idle time.

use jetgov_core::outcome::AgainstStock;
use jetgov_core::types::{Knob, Setting};
use jetgov_daemon::words::Describe;

use crate::cases::{Case, Load};
use crate::common::{mean, percentile};
use crate::rigs::close;
use crate::rigs::serving::{Driver, Metric, Server, TARGET_S};

const TAIL: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
struct Score {
    energy_j: f64,
    late_share: f64,
}

impl Score {
    fn of(server: &Server) -> Self {
        Self { energy_j: server.sim.energy_j.0, late_share: server.late_share() }
    }

    fn holds(self) -> bool {
        self.late_share <= TAIL
    }

    fn pct_over(self, other: Self) -> f64 {
        100.0 * (self.energy_j / other.energy_j - 1.0)
    }
}

/// What jetgov said that it saved, beside the truth.
#[derive(Clone, Copy, Debug)]
struct Saving {
    true_pct: f64,
    claim: Option<AgainstStock>,
}

impl Saving {
    fn of(mut server: Server, stock: Score) -> Self {
        let true_pct = -Score::of(&server).pct_over(stock);
        let claim = close(&mut server.sim).summary.and_then(|it| it.claim());
        Self { true_pct, claim }
    }

    fn line(self) -> String {
        let claim = self.claim.map_or("nothing".to_owned(), |claim| claim.describe());
        format!("saved {:.1}%, and claimed {claim}", self.true_pct)
    }

    fn cell(savings: impl Iterator<Item = Self>) -> String {
        let claims = Vec::from_iter(savings.filter_map(|it| Some((it.claim?, it.true_pct))));
        let is_true = |(claim, true_pct): &&(AgainstStock, f64)| {
            (claim.saving_pct - true_pct).abs() <= claim.saving_margin_pct
        };
        if claims.is_empty() {
            return "none made".to_owned();
        }
        let margin = mean(claims.iter().map(|(claim, _)| claim.saving_margin_pct));
        format!("{} of {}, ± {margin:.1}", claims.iter().filter(is_true).count(), claims.len())
    }
}

pub struct Targeted {
    /// The fixed setting with the least energy, in hindsight, of those that hold every target.
    best: Score,
    top: Score,
    stock: Score,
    feedback: Score,
    jetgov: Score,
    /// Told only of each request's end.
    unannounced: Score,
    saving: Saving,
}

impl Targeted {
    pub const HEADING: &str = "Mean energy against the best fixed clock (runs that missed a target)\n\
        | server, load | top clock | stock | feedback | jetgov | its worst | told only of ends \
        | worst against a stock that holds | true claims |";

    pub fn of(Case { mut scenario, end_s, costs, slacks }: Case, load: Load) -> Self {
        let top = Driver::Fixed(Setting::gpu(costs.top.gpu_hz));
        let at_top = scenario.run(top, end_s).answers;
        for (figure, slack) in slacks {
            let limit_s = match load {
                Load::Steady(_) => TARGET_S,
                _ => slack * figure.percentile(&at_top, 95.0),
            };
            figure.limit(&mut scenario.options, limit_s);
        }
        let score = |driver| Score::of(&scenario.run(driver, end_s));
        let has_knobs = scenario.options.knobs.is_some();
        let is_rival = |setting: &Setting| {
            let is_free = |knob| has_knobs || setting.get(knob).is_none();
            setting.gpu_hz.is_some() && is_free(Knob::Cpu) && is_free(Knob::Mem)
        };
        let fixed = costs.settings().filter(is_rival).map(|it| score(Driver::Fixed(it)));
        let best = fixed.filter(|it| it.holds()).min_by(|a, b| a.energy_j.total_cmp(&b.energy_j));
        let stock = score(Driver::Stock);
        let server = scenario.run(Driver::Announced, end_s);
        Self {
            best: best.expect("the top clock holds"),
            top: score(top),
            stock,
            feedback: score(Driver::Feedback),
            jetgov: Score::of(&server),
            unannounced: score(Driver::Latencies),
            saving: Saving::of(server, stock),
        }
    }

    pub fn line(&self) -> String {
        let show = |it: Score| {
            format!("{:+.1}%, {:.1}% late", it.pct_over(self.best), 100.0 * it.late_share)
        };
        let [top, stock, jetgov] = [self.top, self.stock, self.jetgov].map(show);
        format!("top {top}; stock {stock}; jetgov {jetgov}; {}", self.saving.line())
    }

    pub fn cells(runs: &[Self]) -> Vec<String> {
        let cell = |of: fn(&Self) -> Score| {
            let pct = mean(runs.iter().map(|run| of(run).pct_over(run.best)));
            format!("{pct:+.1}% ({})", runs.iter().filter(|run| !of(run).holds()).count())
        };
        let holding = runs.iter().filter(|run| run.stock.holds());
        vec![
            cell(|run| run.top),
            cell(|run| run.stock),
            cell(|run| run.feedback),
            cell(|run| run.jetgov),
            worst(runs.iter().map(|run| run.jetgov.pct_over(run.best))),
            cell(|run| run.unannounced),
            worst(holding.map(|run| run.jetgov.pct_over(run.stock))),
            Saving::cell(runs.iter().map(|run| run.saving)),
        ]
    }
}

pub struct Untargeted {
    saving: Saving,
    /// Of the mean latency against the stock governor's, queueing included.
    slowdown_pct: f64,
    /// Of the fixed setting with the least energy whose mean latency is within 5%, or 0.
    best_saving_pct: f64,
}

impl Untargeted {
    pub const HEADING: &str = "With no target, against the stock governor\n\
        | server, load | best fixed clock saves | jetgov saves | at least | mean latency | at most \
        | true claims |";

    pub fn of(Case { scenario, end_s, costs, .. }: Case) -> Self {
        let latency_s =
            |server: &Server| mean(server.answers.iter().filter_map(|it| Metric::Latency.of(it)));
        let stock = scenario.run(Driver::Stock, end_s);
        let slowdown_pct = |server: &Server| 100.0 * (latency_s(server) / latency_s(&stock) - 1.0);
        let has_knobs = scenario.options.knobs.is_some();
        let rivals = costs.settings().filter(|it| has_knobs || *it == Setting::gpu(it.gpu_hz));
        let fixed = rivals.map(|setting| scenario.run(Driver::Fixed(setting), end_s));
        let savings = fixed
            .filter(|server| slowdown_pct(server) <= 5.0)
            .map(|server| -Score::of(&server).pct_over(Score::of(&stock)));
        let server = scenario.run(Driver::Announced, end_s);
        Self {
            best_saving_pct: savings.fold(0.0, f64::max),
            slowdown_pct: slowdown_pct(&server),
            saving: Saving::of(server, Score::of(&stock)),
        }
    }

    pub fn line(&self) -> String {
        format!("{:.1}% slower; {}", self.slowdown_pct, self.saving.line())
    }

    pub fn cells(runs: &[Self]) -> Vec<String> {
        let savings = || runs.iter().map(|run| run.saving.true_pct);
        vec![
            format!("{:.1}%", mean(runs.iter().map(|run| run.best_saving_pct))),
            format!("{:.1}%", mean(savings())),
            format!("{:.1}%", percentile(savings(), 0.0)),
            format!("{:+.1}%", mean(runs.iter().map(|run| run.slowdown_pct))),
            worst(runs.iter().map(|run| run.slowdown_pct)),
            Saving::cell(runs.iter().map(|run| run.saving)),
        ]
    }
}

fn worst(pcts: impl Iterator<Item = f64>) -> String {
    pcts.reduce(f64::max).map_or("none".to_owned(), |pct| format!("{pct:+.1}%"))
}
