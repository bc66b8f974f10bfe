//! The policies that measure the job as it runs, as tables.

use jetgov_daemon::text::counted;

use super::table::{Titled, percent, time_change};
use crate::compare::adaptive::{Figures, JOB, Replayed, Scored, SearchMethod, WINDOW_NOISE};

fn name(method: SearchMethod) -> &'static str {
    match method {
        SearchMethod::Refine => "jetgov, from the tree",
        SearchMethod::RefineWithoutTree => "jetgov, with no tree",
        SearchMethod::RefineKnobs => "jetgov, with --knobs",
        SearchMethod::ProbeEveryClock => "probe every clock",
    }
}

fn fine_percent(pct: f64) -> String {
    format!("{:.2}%", (pct * 100.0).round() / 100.0 + 0.0)
}

fn saving(figures: &Figures) -> String {
    let time = figures.gain.slowdown_pct.map(|pct| format!(" ({})", time_change(pct)));
    percent(figures.gain.saving_pct) + &time.unwrap_or_default()
}

pub fn summary(replayed: &Replayed) -> Titled {
    let row = |scored: &Scored| {
        let overall = &scored.overall;
        let workloads = || scored.workloads.iter().map(|one| one.figures);
        let mut row = vec![
            name(scored.method).to_owned(),
            saving(overall),
            fine_percent(overall.regret_pct),
            fine_percent(workloads().map(|figures| figures.regret_pct).fold(0.0, f64::max)),
            overall.most_settings.to_string(),
            format!("{:.0} s", overall.longest_search_s),
            fine_percent(overall.probing_pct),
        ];
        row.extend(
            workloads()
                .filter_map(|figures| figures.bound_held_pct)
                .reduce(f64::min)
                .map(|pct| format!("{pct:.0}%")),
        );
        row
    };
    let first = &replayed.methods[0];
    let is_bounded = first.overall.bound_held_pct.is_some();
    let headings = [
        "policy",
        "saving",
        "mean\nregret",
        "worst\nregret",
        "most clocks\ntried",
        "longest\nsearch",
        "probing\ncost",
    ];
    let headings = headings.into_iter().chain(is_bounded.then_some("bound\nheld"));
    let mut note = format!(
        "These searches are simulated on the recorded curves, with {:.0}% of noise in each \
         measurement: {} on each of {}. The tree has not seen the job. The saving is against the top \
         clock, at the setting that was chosen after a minute, or after five with a bound or --knobs. \
         The probing cost is what trying clocks adds to the energy of a {}-minute job. The plain \
         rival runs 10 steps to warm up and measures 40 at every clock, as the tool Zeus does.",
        WINDOW_NOISE * 100.0,
        counted(replayed.seeds as usize, "run"),
        counted(first.workloads.len(), "curve"),
        JOB.as_secs() / 60,
    );
    if is_bounded {
        note += " The last column is the share of runs that kept the bound within 1 point, on the worst workload.";
    }
    if replayed.times_are_modelled {
        note += " Where a curve has no times, the length and cost of a search are modelled.";
    }
    Titled {
        title: "Policies that check the clock on the running job".to_owned(),
        headings: headings.map(String::from).collect(),
        rows: replayed.methods.iter().map(row).collect(),
        note: Some(note),
    }
}
