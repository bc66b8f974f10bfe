//! The frame of every page, and the parts that pages share.

use jetgov_core::types::Gain;
use jetgov_daemon::text::printable;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::report::recommendation::Recommendation;
use crate::report::table::{Titled, percent, time_change};

/// The page can load and run nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn page(title: &str, introduction: &str, body: Markup, notes: &[String]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "jetgov: " (printable(title)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    p.brand { "jetgov " (env!("CARGO_PKG_VERSION")) }
                    h1 { (printable(title)) }
                    p { (printable(introduction)) }
                }
                main { (body) }
                footer { @for note in notes { p { (printable(note)) } } }
            }
        }
    };
    page.into_string() + "\n"
}

/// A headline figure; several stand side by side in a `div.figures`.
pub fn figure(value: &str, meaning: &str, detail: &str) -> Markup {
    html! { div.card.figure { strong { (value) } span { (meaning) } small { (detail) } } }
}

/// Energy and time, in one size.
pub fn gain(title: &str, gain: Gain, detail: &str) -> Markup {
    html! {
        div.card.figure {
            h3 { (printable(title)) }
            div.both {
                div { strong { (percent(gain.saving_pct)) } span { "energy saved" } }
                @match gain.slowdown_pct {
                    Some(pct) => div { strong { (time_change(pct)) } span { "time" } },
                    None => div { strong { "?" } span { "time: not in the data" } },
                }
            }
            small { (printable(detail)) }
        }
    }
}

pub fn recommendation(recommendation: &Recommendation) -> Markup {
    html! {
        section.card.advice {
            @if let Some(verdict) = &recommendation.verdict { p { (verdict) } }
            small { "Recommendation" }
            h2 { (recommendation.action) }
            p { (printable(&recommendation.reason)) }
            @for command in &recommendation.commands { pre { code { (printable(command)) } } }
        }
    }
}

/// On a phone each row becomes a block of labelled cells. `above` stands between the title and the
/// table.
pub fn table(table: &Titled, above: Markup) -> Markup {
    html! {
        div.card {
            h3 { (printable(&table.title)) }
            (above)
            div.scroll { table {
                thead { tr { @for heading in &table.headings { th { (heading) } } } }
                tbody { @for row in &table.rows { tr {
                    @for (cell, heading) in row.iter().zip(&table.headings) {
                        td data-label=(heading) { (printable(cell)) }
                    }
                } } }
            } }
            @if let Some(note) = &table.note { p.note { (printable(note)) } }
        }
    }
}

pub struct Bar {
    pub name: String,
    /// One of the style sheet's colours: tree, fixed, best or stock.
    pub class: &'static str,
    /// The bar's share of the full width. A negative share draws nothing.
    pub share: f64,
    pub label: String,
}

pub fn bars(bars: impl IntoIterator<Item = Bar>) -> Markup {
    html! {
        div.bars { @for bar in bars {
            span { (printable(&bar.name)) }
            div { i class=(bar.class) style={ "width:" (format!("{:.1}", 100.0 * bar.share.clamp(0.0, 1.0))) "%" } {} }
            b { (bar.label) }
        } }
    }
}
