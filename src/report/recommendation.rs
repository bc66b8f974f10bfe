//! What a comparison comes to, and the commands that apply it.

use std::path::Path;

use jetgov_core::types::{Gain, Goal, Knob, Objective};
use jetgov_daemon::text::printable;
use jetgov_daemon::words::stock_phrase;
use serde::Serialize;

use super::table::{percent, wrapped};
use crate::compare::live::{Contender, LiveComparison};
use crate::compare::modes::Modes;
use crate::compare::{Advice, Comparison, Strategy};
use crate::dataset::WorkUnit;

/// This stands for the user's job, as in `--help`.
const JOB: &str = "CMD";
/// From this slowdown on, in percent, the bound is worth a word.
const NOTABLE_SLOWDOWN_PCT: f64 = 20.0;

#[derive(Debug, Serialize)]
pub struct Recommendation {
    /// The verdict on a new tree, in words, where one was reached.
    #[serde(skip)]
    pub verdict: Option<String>,
    pub action: String,
    pub reason: String,
    pub commands: Vec<String>,
}

/// What the user gave, for a shell.
#[derive(Debug, Default)]
pub struct Given {
    /// The datasets, and the flags that choose among their curves.
    pub data: String,
    /// The flags that describe the job. Here and below, each flag comes after a space.
    pub job: String,
    /// The flags that only a governed run takes.
    pub governing: String,
    /// The flags that only a comparison takes.
    pub comparing: String,
}

pub fn quoted(word: impl AsRef<Path>) -> String {
    let word = word.as_ref().to_string_lossy();
    printable(&shlex::try_quote(&word).unwrap_or_default())
}

fn flags(goal: Goal) -> String {
    let objective = match goal.objective {
        Objective::Energy => None,
        Objective::Edp => Some(" --objective edp".to_owned()),
        Objective::Speed => Some(" --objective speed".to_owned()),
    };
    let bound = goal.max_slowdown.map(|bound| format!(" --max-slowdown {bound}"));
    let base = goal.base_power_w.map(|power| format!(" --base-power {}W", power.0));
    [objective, bound, base].into_iter().flatten().collect()
}

fn knobs_flag(knobs: &[Knob]) -> String {
    let name = |knob: &Knob| if *knob == Knob::Cpu { ",cpu" } else { ",mem" };
    let names = String::from_iter(knobs.iter().map(name));
    if names.is_empty() { names } else { format!(" --knobs gpu{names}") }
}

fn than(gain: Gain, baseline: &str) -> String {
    let sized = |pct: f64| {
        format!("{} {}", percent(pct.abs()), if pct.is_sign_negative() { "less" } else { "more" })
    };
    let time = gain.slowdown_pct.map(|pct| format!(" and {} time", sized(pct)));
    format!("{} energy{} than {baseline}", sized(-gain.saving_pct), time.unwrap_or_default())
}

fn price_of_time(gain: Gain, goal: Goal) -> &'static str {
    match gain.slowdown_pct {
        _ if goal.max_slowdown.is_some() => "",
        None => " Not all times are known; if time matters, give `jetgov run` --max-slowdown 10%.",
        Some(pct) if pct >= NOTABLE_SLOWDOWN_PCT => {
            " If that is too slow, compare again with --max-slowdown 10%."
        }
        Some(_) => "",
    }
}

impl Recommendation {
    pub fn of(comparison: &Comparison, given: &Given) -> Self {
        let (goal, summary) = (comparison.goal, comparison.hardest());
        let run = |more: &str| format!("jetgov run{more}{} -- {JOB}", flags(goal));
        let train =
            |more| format!("jetgov train {}{}{more} --out tree.json", given.data, flags(goal));
        let result = |policy| {
            let score = summary.under(policy);
            let stock = stock_phrase(&comparison.platform);
            let top = than(score.against_top.gain, "the top clock");
            match score.against_stock {
                Some(mean) if mean.curves == summary.curves => (than(mean.gain, stock), mean.gain),
                Some(mean) => {
                    let text =
                        format!("{top}, and {} where that was measured", than(mean.gain, stock));
                    (text, score.against_top.gain)
                }
                None => (top, score.against_top.gain),
            }
        };
        let (best, best_gain) = result(Strategy::Best);
        let (tree, tree_gain) = result(Strategy::Tree);
        let by_tree = format!(
            "On work that it had not seen, the tree took {tree}.{}",
            price_of_time(tree_gain, goal)
        );
        let at_best =
            format!("At its best, each job takes {best}.{}", price_of_time(best_gain, goal));
        let (action, reason, commands) = match comparison.advice() {
            Advice::KeepStock => (
                "Keep the stock governor",
                match comparison.workloads.iter().all(|one| one.under(Strategy::Best).is_stock) {
                    true => "No GPU clock beats it on any of these jobs.".to_owned(),
                    false => format!("No GPU clock saves much. Even each job's best takes {best}."),
                },
                vec![format!("jetgov run --measure-only -- {JOB}")],
            ),
            Advice::TuneMoreClocks(knobs) => {
                let all = comparison.all_clocks.map_or(best_gain, |mean| mean.gain);
                let gpu = summary.under(Strategy::Best).against_top.gain;
                let reason = format!(
                    "Without the other clocks, at most {} can be saved. With them, each job's best setting takes \
                     {}.{}",
                    percent(gpu.saving_pct),
                    than(all, "the top clock"),
                    price_of_time(all, goal)
                );
                ("Let jetgov set more than the GPU's clock", reason, vec![run(&knobs_flag(&knobs))])
            }
            Advice::TrainTree => (
                "Train a tree on these curves",
                by_tree,
                vec![train(""), run(" --model tree.json")],
            ),
            Advice::TrainOneClock => {
                let (result, gain) = result(Strategy::Fixed);
                let reason = format!("On new work it took {result}.{}", price_of_time(gain, goal));
                let commands = vec![train(" --max-depth 0"), run(" --model tree.json")];
                ("Start every job at the best single clock", reason, commands)
            }
            Advice::UseGivenTree => ("Use this tree", by_tree, vec![run(&given.governing)]),
            Advice::CrossValidate => (
                "Test it on other jobs, or leave out --model",
                "Each job is then scored by a tree that was trained without it.".to_owned(),
                vec![format!("jetgov compare {}{}", given.data, flags(goal))],
            ),
            Advice::KeepTree => (
                "Keep the tree that you have",
                format!("`run` starts from it, and checks its clock on the job. {at_best}"),
                vec![run("")],
            ),
            Advice::Refine => (
                "Let each job find its own clock",
                format!(
                    "`run` searches on the job itself, and needs no new tree for that. {at_best}"
                ),
                vec![run("")],
            ),
        };
        let verdict = Some(super::verdict::text(&comparison.verdict, goal));
        Self { verdict, action: action.to_owned(), reason, commands }
    }

    pub fn of_modes(modes: &Modes) -> Self {
        let best = &modes.modes[0];
        let baseline = format!("the top clock of {}", modes.baseline);
        let gain = best.best.against_baseline;
        let reason = format!(
            "At its best it takes {}.{} jetgov never switches a mode: look up its number, and switch \
             it yourself.",
            than(gain, &baseline),
            price_of_time(gain, modes.goal),
        );
        // A job's bound is against the top clock of the mode that it runs in.
        let goal = Goal { max_slowdown: best.max_slowdown, ..modes.goal };
        let commands = ["grep POWER_MODEL /etc/nvpmodel.conf", "sudo nvpmodel -m NUMBER"];
        let mut commands = Vec::from(commands.map(String::from));
        commands.push(format!("jetgov run{} -- {JOB}", flags(goal)));
        let action = format!("Use the power mode {}", printable(&best.power_mode));
        Self { verdict: None, action, reason, commands }
    }

    /// `command` is the job, for a shell.
    pub fn of_trial(
        trial: &LiveComparison,
        goal: Goal,
        knobs: &[Knob],
        given: &Given,
        command: &str,
    ) -> Self {
        // The stock governor comes last, unless the board was found pinned.
        let difference = &trial.differences[trial.differences.len() - 1];
        let gain = difference.gain();
        let baseline = match difference.against {
            Contender::Stock => stock_phrase(&trial.platform),
            _ => "the top clock",
        };
        let work = match trial.per {
            WorkUnit::Run => "the job".to_owned(),
            per => format!("a {}", per.name()),
        };
        let result = format!("Under jetgov {work} took {}", than(gain, baseline));
        let Given { job, governing, comparing, .. } = given;
        let options = format!("{governing}{}{}{job}", knobs_flag(knobs), flags(goal));
        let repeats = 2 * trial.policies[0].runs.len() + 1;
        let (action, reason, command) = if difference.is_noise || !trial.marks.is_empty() {
            let again =
                format!("jetgov compare --repeats {repeats}{comparing}{options} -- {command}");
            ("Measure again, with more runs", format!("{result}, which may be noise."), again)
        } else if gain.saving_pct > 0.0 {
            let reason = format!("{result}.{}", price_of_time(gain, goal));
            ("Run this job under jetgov", reason, format!("jetgov run{options} -- {command}"))
        } else {
            let watch = format!("jetgov run --measure-only{job} -- {command}");
            ("Keep the stock governor", format!("{result}."), watch)
        };
        Self { verdict: None, action: action.to_owned(), reason, commands: vec![command] }
    }

    pub fn text(&self) -> String {
        let commands = String::from_iter(self.commands.iter().map(|line| format!("\n    {line}")));
        let verdict = self.verdict.as_ref().map(|text| format!("{text}\n\n")).unwrap_or_default();
        format!("{verdict}{}\n{commands}", wrapped(&format!("{}. {}", self.action, self.reason)))
    }
}
