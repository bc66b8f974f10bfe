//! The page of `monitor`: power, clock and temperature over time.

use anyhow::Result;
use maud::{PreEscaped, html};

use super::page;
use crate::monitor::{Envelope, Report};
use crate::report::excursions as words;
use crate::report::plot::{Look, Plot, Series};

pub fn page(report: &Report) -> Result<String> {
    let limit_w = report.excursions.as_ref().map(|over| over.limit_w.0);
    let power = match report.rails.as_slice() {
        [] => "Power".to_owned(),
        rails => format!("Power on {}", rails.join("+")),
    };
    let readings = [
        (power.as_str(), "Power (W)", &report.envelope, limit_w),
        ("GPU clock", "Clock (MHz)", &report.clock_envelope, None),
        ("Temperature", "Temperature (°C)", &report.heat_envelope, None),
    ];
    let ends = readings.iter().filter_map(|(_, _, envelope, _)| Some(envelope.0.last()?.0));
    let end_s = ends.fold(0.0, f64::max);
    let mut plots = Vec::new();
    for (title, axis, envelope, limit) in readings.into_iter().filter(|it| !it.2.0.is_empty()) {
        plots.push((title, plot(axis, envelope, limit, report.interval_s, end_s).strip()?));
    }
    let body = html! {
        @for (title, svg) in plots { figure.card { h3 { (title) } (PreEscaped(svg)) } }
        (page::table(&words::figures(report), html! {}))
        @if let Some(over) = &report.excursions { div.card { pre { (words::excursions(over)) } } }
    };
    let notes =
        Vec::from_iter(words::throttling(report).splitn(3, '\n').map(|it| it.replace('\n', " ")));
    Ok(page::page("Power, clock and temperature", &words::introduction(report), body, &notes))
}

/// Every plot runs from 0 to `end_s`, so that those of one page line up.
fn plot(axis: &str, envelope: &Envelope, limit: Option<f64>, interval_s: f64, end_s: f64) -> Plot {
    let (unit_s, unit) = match end_s {
        ..300.0 => (1.0, "s"),
        ..18_000.0 => (60.0, "min"),
        _ => (3600.0, "h"),
    };
    let line = |look, points: &[(f64, f64)]| {
        Series::new(look, points.iter().map(|(time_s, value)| (time_s / unit_s, *value)))
    };
    let level = |look, value| line(look, &[(0.0, value), (end_s, value)]);
    let stretches = envelope.stretches(interval_s);
    let series = stretches.map(|it| line(if it.len() > 1 { Look::TRACE } else { Look::TREE }, it));
    let limit = limit.map(|limit| level(Look::LIMIT, limit).named("the limit"));
    Plot {
        across: format!("Time ({unit})"),
        up: axis.to_owned(),
        series: series.chain(limit).chain([level(Look::UNSEEN, envelope.0[0].1)]).collect(),
        ..Plot::default()
    }
}
