//! The metrics in Prometheus's text format. Their names and labels are a stable interface.

use std::collections::BTreeMap;
use std::fmt::Write;

use jetgov_core::outcome::{BudgetState, LimitsState, Served};
use jetgov_core::types::Limit;

use super::counters::{Histogram, LATENCY_BUCKETS_S};
use super::{Metrics, Totals};
use crate::status::RunningJob;

/// What the service knows beyond its counters.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceInfo {
    pub is_up: bool,
    pub is_config_refused: bool,
    /// The whole board's energy is being recorded.
    pub is_recording: bool,
    pub jobs: usize,
    pub running: Vec<RunningJob>,
    /// The digest of the tree in use. A fixed clock has none.
    pub model_digest: Option<String>,
    pub latency_target_s: Option<f64>,
    pub budget: Option<BudgetState>,
    pub limits: LimitsState,
    pub keeps_limits: Option<bool>,
}

impl ServiceInfo {
    pub fn reads_sensors(&self) -> bool {
        self.jobs > 0 || self.limits.in_force || self.is_recording
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    /// Each series is what follows the name, and its value. One without a value is left out.
    fn family(&mut self, name: &str, kind: &str, help: &str, series: &[(String, Option<f64>)]) {
        let known = series.iter().filter_map(|(rest, value)| Some((rest, (*value)?)));
        for (index, (rest, value)) in known.enumerate() {
            if index == 0 {
                let _ =
                    writeln!(self.0, "# HELP jetgov_{name} {help}\n# TYPE jetgov_{name} {kind}");
            }
            let _ = writeln!(self.0, "jetgov_{name}{rest} {value}");
        }
    }

    fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) {
        let edges = LATENCY_BUCKETS_S.iter().map(f64::to_string).chain(["+Inf".to_owned()]);
        let mut series = Vec::new();
        let mut total = 0;
        for (edge, count) in edges.zip(histogram.counts) {
            total += count;
            series.push((format!("_bucket{{le=\"{edge}\"}}"), Some(total as f64)));
        }
        series.push(("_sum".to_owned(), Some(histogram.sum_s)));
        series.push(("_count".to_owned(), Some(total as f64)));
        self.family(name, "histogram", help, &series);
    }

    fn gauge(&mut self, name: &str, help: &str, value: Option<f64>) {
        self.family(name, "gauge", help, &[(String::new(), value)]);
    }
}

fn labels(pairs: &[(&str, Option<&str>)]) -> String {
    let pairs = pairs.iter().filter_map(|(key, value)| {
        let value = (*value)?.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        Some(format!("{key}=\"{value}\""))
    });
    format!("{{{}}}", pairs.collect::<Vec<_>>().join(","))
}

pub fn render(metrics: &Metrics, service: &ServiceInfo) -> String {
    let mut page = Page::default();
    let platform = &metrics.platform;
    let rails = Some(platform.rails.join("+")).filter(|rails| !rails.is_empty());
    let info = labels(&[
        ("version", Some(env!("CARGO_PKG_VERSION"))),
        ("board", platform.board.as_deref()),
        ("power_mode", platform.power_mode.as_deref()),
        ("rails", rails.as_deref()),
    ]);
    page.family("info", "gauge", "The release, and the board as last seen.", &[(info, Some(1.0))]);
    let digest = service.model_digest.as_deref();
    let model = [(labels(&[("sha256", digest)]), digest.map(|_| 1.0))];
    page.family("model_info", "gauge", "The service's default model.", &model);
    page.gauge("up", "0 once the service has stopped.", Some(service.is_up.into()));
    page.gauge(
        "config_ok",
        "0 while the config has a mistake.",
        Some((!service.is_config_refused).into()),
    );
    page.gauge("jobs", "Jobs that hold a lease.", Some(service.jobs as f64));

    if service.reads_sensors()
        && let Some(now) = &metrics.last
    {
        let clock = now.gpu_hz.map(|clock| clock.0 as f64).filter(|clock| *clock > 0.0);
        page.gauge("gpu_clock_hertz", "The GPU's clock.", clock);
        page.gauge("power_watts", "Module power.", now.power(&platform.rails).map(|power| power.0));
        page.gauge("gpu_temperature_celsius", "The GPU's temperature.", now.temp_c);
        let junction = now.junction_c.as_ref().and_then(|reading| Some(reading.as_ref().ok()?.0));
        page.gauge("junction_temperature_celsius", "The chip's, under a limit on it.", junction);
        page.gauge("throttled", "1 while heat throttles the GPU.", Some(now.throttled.into()));
    }
    if let Some(budget) = service.budget {
        page.gauge("power_budget_watts", "The power budget.", Some(budget.budget_w.0));
        page.gauge(
            "power_budget_in_force",
            "1 while it is being kept.",
            Some(budget.in_force.into()),
        );
        let holding = budget.holding_hz.map(|clock| clock.0 as f64);
        page.gauge("power_budget_cap_hertz", "What it holds the GPU down to.", holding);
        let over = [(String::new(), Some(budget.over_s))];
        page.family("power_budget_exceeded_seconds_total", "counter", "Time over it.", &over);
    }
    limits(&mut page, service.limits);
    let is_kept = service.keeps_limits.map(f64::from);
    page.gauge("limits_in_force", "1 while every limit is being kept.", is_kept);
    let Totals { used_j, saved_j, lost_j } = metrics.totals;
    for (name, help, energy) in [
        (Totals::USED, "Module energy while there were jobs.", used_j),
        (
            Totals::SAVED,
            "What ended runs saved against the stock governor.",
            used_j.and(Some(saved_j)),
        ),
        (Totals::LOST, "What other ended runs took beyond it.", used_j.and(Some(lost_j))),
    ] {
        page.family(name, "counter", help, &[(String::new(), energy.map(|energy| energy.0))]);
    }
    let causes = [("heat", Some(metrics.heat_events)), ("overcurrent", metrics.overcurrent_events)];
    let events =
        causes.map(|(cause, count)| (labels(&[("cause", Some(cause))]), count.map(|n| n as f64)));
    page.family("throttle_events_total", "counter", "Times that the board throttled.", &events);

    page.gauge("latency_target_seconds", "The service's default target.", service.latency_target_s);
    serving(&mut page, metrics);
    jobs(&mut page, &service.running);
    page.0
}

fn limits(page: &mut Page, LimitsState { limits, binding, .. }: LimitsState) {
    let (temperature, clock) = (limits.max_temp_c, limits.max_clock_hz);
    page.gauge("max_temperature_celsius", "The limit on temperature.", temperature.map(|it| it.0));
    page.gauge("max_clock_hertz", "The limit on the GPU's clock.", clock.map(|it| it.0 as f64));
    let series = limits.each().map(|limit| {
        let name = match limit {
            Limit::PowerBudget(_) => "power_budget",
            Limit::MaxTemp(_) => "max_temp",
            Limit::MaxClock(_) => "max_clock",
        };
        let binds = binding.is_some_and(|ceiling| ceiling.cause == limit);
        (labels(&[("limit", Some(name))]), Some(binds.into()))
    });
    page.family("limit_binding", "gauge", "1 for the limit that binds.", &Vec::from_iter(series));
}

fn jobs(page: &mut Page, running: &[RunningJob]) {
    // Two series with the same labels would make the collector refuse the whole file.
    let mut by_name = BTreeMap::new();
    for job in running {
        let names =
            (1..).map(|n| if n == 1 { job.name.clone() } else { format!("{} ({n})", job.name) });
        let free = names.into_iter().find(|name| !by_name.contains_key(name));
        by_name.extend(free.map(|name| (name, job)));
    }
    let mut family = |name: &str, help: &str, of: fn(&RunningJob) -> Option<f64>| {
        let series = by_name.iter().map(|(name, job)| (labels(&[("name", Some(name))]), of(job)));
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        page.family(&format!("job_{name}"), kind, help, &Vec::from_iter(series));
    };
    family("info", "A job that is running.", |_| Some(1.0));
    family("energy_joules_total", "Its share of the energy.", |it| Some(it.energy_j?.0));
    family("requests_total", "Its requests.", |it| Some(it.requests? as f64));
    family("frames_total", "Its frames.", |it| Some(it.frames?.count as f64));
    family("frames_per_second", "Their mean rate.", |it| it.frames?.per_second);
    family("frame_energy_joules", "Its energy for each frame.", |it| it.frames?.joules_per_frame);
    family("saving_ratio", "Energy saved against the stock governor.", |it| {
        Some(it.against_stock?.saving_pct / 100.0)
    });
    family("saving_margin_ratio", "The 95% margin of that saving.", |it| {
        Some(it.against_stock?.saving_margin_pct / 100.0)
    });
}

fn serving(page: &mut Page, metrics: &Metrics) {
    page.histogram("request_latency_seconds", "The requests of all jobs.", &metrics.latencies);
    page.histogram(
        "first_token_seconds",
        "The wait for a reply's first token.",
        &metrics.first_tokens,
    );
    let kinds = [("prompt", metrics.prompt_tokens), ("reply", metrics.reply_tokens)];
    let tokens = kinds.map(|(kind, count)| (labels(&[("kind", Some(kind))]), Some(count as f64)));
    page.family("tokens_total", "counter", "Tokens computed.", &Vec::from_iter(tokens));

    let mut gauge = |name: &str, help: &str, of: fn(&Served) -> Option<f64>| {
        let servers = metrics.servers.iter();
        let series =
            servers.map(|(id, it)| (labels(&[("server", Some(&id.0.to_string()))]), of(it)));
        page.family(&format!("server_{name}"), "gauge", help, &Vec::from_iter(series));
    };
    gauge("percentile_ratio", "Which percentile is meant.", |it| {
        Some(it.latency_percentile.share())
    });
    gauge("latency_seconds", "Achieved, at that percentile.", |it| it.latency_s);
    gauge("first_token_seconds", "Achieved, at that percentile.", |it| it.first_token_s);
    gauge("tokens_per_second", "Achieved, at that percentile.", |it| it.tokens_per_second);
    gauge("token_energy_joules", "Energy at work, for each token of a reply.", |it| {
        it.joules_per_token
    });
    gauge("saving_ratio", "Energy saved against the stock governor.", |it| {
        Some(it.against_stock?.saving_pct / 100.0)
    });
    gauge("saving_margin_ratio", "The 95% margin of that saving.", |it| {
        Some(it.against_stock?.saving_margin_pct / 100.0)
    });
    let by_model = metrics.servers.iter().flat_map(|(id, served)| {
        served.models.iter().map(|it| {
            let server = id.0.to_string();
            (labels(&[("server", Some(&server)), ("model", Some(&it.model))]), it.joules_per_token)
        })
    });
    let help = "The same energy for each token, by the model that replied.";
    page.family("model_token_energy_joules", "gauge", help, &Vec::from_iter(by_model));
}

#[cfg(test)]
mod tests {
    use jetgov_core::types::Completion;

    use super::*;

    #[test]
    fn labels_are_escaped_and_buckets_include_their_edge() {
        let mut metrics = Metrics::default();
        metrics.platform.power_mode = Some("a\"b\\c\nd".to_owned());
        for latency_s in [0.2, 0.21, 99.0].map(Some) {
            metrics.request(&Completion { latency_s, ..Completion::default() });
        }
        let page = render(&metrics, &ServiceInfo::default());
        let lines = [r#"power_mode="a\"b\\c\nd"} 1"#, "\"0.2\"} 1\n", "\"30\"} 2\n", "Inf\"} 3\n"];
        assert!(lines.iter().all(|line| page.contains(line)), "{page}");
    }
}
