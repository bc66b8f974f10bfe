//! A decision tree, drawn as nested lists.

use jetgov_core::model::{Model, Node};
use jetgov_daemon::text::counted;
use jetgov_daemon::words::Describe;
use maud::{Markup, html};

use crate::compare::Origin;
use crate::dataset::SHIPPED_CREDIT;
use crate::report::plot::tree::MAX_LEVELS;
use crate::report::rules::origin_words;
use crate::report::table::{percent, time_change};

/// Draws the tree without the leaves' savings, which would pass for those of the job or the data at
/// hand.
pub fn draw(model: &Model) -> Markup {
    drawing(model, false)
}

/// Draws the tree with its savings, for a page on the very curves that it was fitted to.
pub fn draw_with_savings(model: &Model) -> Markup {
    drawing(model, true)
}

fn drawing(model: &Model, with_savings: bool) -> Markup {
    let data = origin_words(&Origin::of(model));
    html! {
        div.scroll { ul.branches { li { (node(&model.tree, 0, with_savings)) } } }
        p.note {
            @if with_savings {
                "A leaf's saving is against " (model.top_hz) " on the curves that it was fitted to ("
                (data) "), so it is not held out. "
                @if model.tree.slowdown_pct.is_none() { "They have no times. " }
            } @else {
                "The tree was fitted to earlier measurements (" (data) "). What it saved in those "
                "need not hold for this work, and is not shown. "
            }
            "A job that lacks a feature stops at that question."
            @if *model == Model::shipped() { " " (SHIPPED_CREDIT) }
        }
    }
}

fn node(here: &Node, level: usize, with_savings: bool) -> Markup {
    let curves = counted(here.curves, "curve");
    html! {
        @match &here.split {
            Some(split) if level < MAX_LEVELS => {
                div.question { strong { (split.condition.describe()) "?" } small { "if unknown, " (here.gpu_hz) } }
                ul {
                    li { em { "yes" } (node(&split.yes, level + 1, with_savings)) }
                    li { em { "no" } (node(&split.no, level + 1, with_savings)) }
                }
            }
            Some(_) => div.question { strong { (here.leaves()) " more leaves" } small { (curves) } },
            None => div.leaf {
                strong { (here.gpu_hz) }
                small { (curves) }
                @if let Some(pct) = here.saving_pct.filter(|_| with_savings) { small { "saves " (percent(pct)) } }
                @if let Some(pct) = here.slowdown_pct.filter(|_| with_savings) { small { "time " (time_change(pct)) } }
            },
        }
    }
}
