//! The names, kinds and labels that dashboards and alerts rely on.

use std::collections::BTreeSet;

use crate::frozen;
use crate::rig::{self, REQUEST};
use crate::support::{Board, eventually};

/// A line for each kind, series and label, so that more of each may appear.
fn names(page: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for line in page.lines().filter(|line| !line.starts_with("# HELP")) {
        if line.starts_with("# TYPE") {
            names.insert(line.to_owned());
            continue;
        }
        let series = line.split(['{', ' ']).next().unwrap();
        names.insert(series.to_owned());
        let labels = line.split(['{', '}']).nth(1).unwrap_or_default();
        for label in labels.split(',').filter(|label| !label.is_empty()) {
            // Only the values of `cause` are a fixed list.
            let name = label.split('=').next().filter(|name| *name != "cause").unwrap_or(label);
            names.insert(format!("{series} {name}"));
        }
    }
    names
}

#[test]
fn every_metric_keeps_its_name_kind_and_labels() {
    let board = Board::orin();
    let _service = board.service("--metrics jetgov.prom --latency-target 200ms");
    let lease = board.connect();
    rig::send(&lease, &[REQUEST]);
    let page = eventually("the job shows, with its power and its energy", || {
        let wanted = ["jetgov_jobs 1", "jetgov_power_watts", "jetgov_energy_joules_total"];
        Some(board.read("jetgov.prom")).filter(|page| wanted.iter().all(|it| page.contains(it)))
    });
    let now = names(&page);
    let text = String::from_iter(now.iter().map(|name| format!("{name}\n")));
    let released = frozen::read_or_freeze("metrics.txt", &text);
    let lost = Vec::from_iter(released.lines().filter(|name| !now.contains(*name)));
    assert!(lost.is_empty(), "{lost:#?} are not in {page}");
}
