//! The page for a comparison on recorded curves.

use anyhow::Result;
use jetgov_core::types::{Gain, Goal};
use jetgov_daemon::text::{counted, printable};
use jetgov_daemon::words::{Describe, stock_name, stock_phrase};
use maud::{Markup, PreEscaped, html};

use super::page::{self, Bar};
use super::tree;
use crate::compare::{Comparison, Mean, PickSource, Strategy, StrategySummary, Workload};
use crate::report::comparison as words;
use crate::report::plot::{curves, pareto};
use crate::report::recommendation::Recommendation;
use crate::report::table::{percent, time_change};

const PICKERS: [(Strategy, &str); 3] =
    [(Strategy::Tree, "tree"), (Strategy::Fixed, "fixed"), (Strategy::Best, "best")];

pub fn page(comparison: &Comparison, recommendation: &Recommendation) -> Result<String> {
    let shown = words::shown(comparison);
    let curves: Vec<_> =
        shown.iter().map(|(name, one)| curve(name, one, comparison.goal)).collect::<Result<_>>()?;
    let front = |(name, one): &(String, &Workload)| {
        let svg = pareto::plot(one, comparison.goal).map(|plot| plot.small()).transpose()?;
        let best = html! { @if let Some(best) = one.best_of_grid {
            p.note { "The best of all: GPU " (best.setting) "; " (best.against_top.describe()) "." }
        } };
        Ok(svg
            .map(|svg| html! { figure.card { h3 { (printable(name)) } (PreEscaped(svg)) (best) } }))
    };
    let fronts: Vec<_> =
        shown.iter().map(front).filter_map(Result::transpose).collect::<Result<_>>()?;
    let body = html! {
        (page::recommendation(recommendation))
        (headlines(comparison))
        h2 { "Savings" }
        p.legend { (words::regret(comparison)) }
        div.pair { @for summary in &comparison.summaries {
            (page::table(&words::summary_table(comparison, summary), savings(comparison, summary)))
        } }
        @if let Some(replayed) = &comparison.replayed {
            h2 { "Refinement" }
            (page::table(&crate::report::adaptive::summary(replayed), html! {}))
        }
        h2 { "Each curve, and each policy's pick" }
        p.legend {
            "A bar through a point is its 95% margin."
            @for (policy, class) in PICKERS { span class=(class) { (words::policy_name(comparison, policy)) } }
            @if shown.iter().any(|(_, one)| one.stock.is_some()) {
                span.stock { (stock_name(&comparison.platform)) }
            }
        }
        div.curves { @for curve in curves { (curve) } }
        @if let Some(note) = words::selection_note(comparison) { p.note { (note) } }
        @if !fronts.is_empty() {
            h2 { "Energy against time" }
            p.legend {
                "The line is the Pareto front: the settings that no other beats in both, with their GPU clocks in MHz."
                @if comparison.goal.max_slowdown.is_some() { " The dashed line is the bound." }
            }
            div.curves { @for front in fronts { (front) } }
        }
        h2 { "The tree" }
        div.card {
            @if comparison.tree == PickSource::CrossValidated {
                h3 { "Fitted to all the curves; the trees that were scored each lacked some" }
            }
            @let model = comparison.model()?;
            @if comparison.is_trees_own_data() { (tree::draw_with_savings(&model)) } @else { (tree::draw(&model)) }
        }
        h2 { "Each workload" }
        @for table in words::workload_tables(comparison) { (page::table(&table, html! {})) }
    };
    let introduction = words::introduction(comparison);
    Ok(page::page(
        "Energy and time by choice of GPU clock",
        &introduction,
        body,
        &words::notes(comparison),
    ))
}

fn headlines(comparison: &Comparison) -> Markup {
    let first = &comparison.summaries[0];
    let score = first.under(Strategy::Tree);
    let rails = words::on_rails(comparison);
    let saving = |mean: Mean, baseline: &str, scope: &str| {
        let broken = match score.broken_bounds {
            0 => String::new(),
            broken => format!(", breaking the bound on {broken} of {}", first.curves),
        };
        page::gain(
            &format!("The tree against {baseline}{broken}"),
            mean.gain,
            &format!("{scope}; {rails}"),
        )
    };
    html! {
        div.figures {
            @if let Some(mean) = score.against_stock {
                @let scope = format!("Over the {} that measured it", counted(mean.curves, "curve"));
                (saving(mean, stock_phrase(&comparison.platform), &scope))
            }
            (saving(score.against_top, "the top clock", &words::scope_title(first)))
            @if let Some(mean) = comparison.all_clocks {
                @let scope = format!("Known only afterwards; {rails}");
                (page::gain("The best of all clocks against the top clock", mean.gain, &scope))
            }
        }
    }
}

fn savings(comparison: &Comparison, summary: &StrategySummary) -> Markup {
    let bars = |title: &str, of: fn(Gain) -> Option<f64>, shown: fn(f64) -> String| {
        let figures = PICKERS.map(|(policy, _)| of(summary.under(policy).against_top.gain));
        let most = figures.iter().flatten().copied().fold(f64::EPSILON, f64::max);
        let bar = |((policy, class), figure): ((Strategy, &'static str), Option<f64>)| {
            let name = words::policy_name(comparison, policy);
            Some(Bar { name, class, share: figure? / most, label: shown(figure?) })
        };
        let bars: Option<Vec<_>> = PICKERS.into_iter().zip(figures).map(bar).collect();
        html! { @if let Some(bars) = bars { small { (title) } (page::bars(bars)) } }
    };
    html! {
        (bars("Energy saved against the top clock", |gain| Some(gain.saving_pct), percent))
        (bars("Time against the top clock", |gain| gain.slowdown_pct, time_change))
    }
}

fn curve(name: &str, workload: &Workload, goal: Goal) -> Result<Markup> {
    Ok(html! {
        figure.card {
            h3 { (printable(name)) }
            (PreEscaped(curves::with_picks(workload, goal).small()?))
            figcaption { @for (policy, class) in PICKERS {
                @let outcome = workload.under(policy);
                div {
                    span class=(class) { (words::clock(outcome)) @if !outcome.is_stock { " MHz" } }
                    small { "saves " (percent(outcome.against_top.saving_pct)) }
                    @if let Some(pct) = outcome.against_top.slowdown_pct {
                        small { "time " (time_change(pct)) }
                    }
                }
            } }
        }
    })
}
