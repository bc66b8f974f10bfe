//! A decision tree, drawn as nested lists.

use jetgov_core::model::{Model, Node};
use jetgov_daemon::text::{counted, printable};
use jetgov_daemon::words::Words;
use maud::{Markup, html};

use crate::dataset::SHIPPED_CREDIT;
use crate::report::table::{percent, time_change};

/// Below this a drawing is too wide to follow.
const MAX_LEVELS: usize = 5;

pub fn draw(model: &Model) -> Markup {
    html! {
        div.scroll { ul.branches { li { (node(&model.tree, 0)) } } }
        p.note {
            "A leaf's saving is against " (model.top_hz) " on the curves that it was fitted to, "
            "so it is not held out. "
            @if !model.rails.is_empty() { "Those count the rails " (printable(&model.rails.join("+"))) ". " }
            @if model.tree.slowdown_pct.is_none() { "They have no times. " }
            "A job that lacks a feature stops at that question."
            @if *model == Model::shipped() { " " (SHIPPED_CREDIT) }
        }
    }
}

fn node(here: &Node, level: usize) -> Markup {
    let curves = counted(here.curves, "curve");
    html! {
        @match &here.split {
            Some(split) if level < MAX_LEVELS => {
                div.question { strong { (split.condition.words()) "?" } small { "if unknown, " (here.gpu_hz) } }
                ul {
                    li { em { "yes" } (node(&split.yes, level + 1)) }
                    li { em { "no" } (node(&split.no, level + 1)) }
                }
            }
            Some(_) => div.question { strong { (here.leaves()) " more leaves" } small { (curves) } },
            None => div.leaf {
                strong { (here.gpu_hz) }
                small { (curves) }
                @if let Some(pct) = here.saving_pct { small { "saves " (percent(pct)) } }
                @if let Some(pct) = here.slowdown_pct { small { "time " (time_change(pct)) } }
            },
        }
    }
}
