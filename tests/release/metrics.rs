//! The names, kinds and labels that dashboards and alerts rely on.

use std::collections::BTreeSet;

use crate::frozen;
use crate::rig::{self, STREAMED};
use crate::support::Board;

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
            // Only the values of these two are fixed lists.
            let name = label
                .split('=')
                .next()
                .filter(|name| !["cause", "kind"].contains(name))
                .unwrap_or(label);
            names.insert(format!("{series} {name}"));
        }
    }
    names
}

#[test]
fn every_metric_keeps_its_name_kind_and_labels() {
    let board = Board::orin();
    // The budget can't be met, and so caps the clock.
    let flags = "--metrics jetgov.prom --latency-target 200ms --power-budget 10W";
    let _service = board.service(flags);
    let (lease, mut page) = (board.connect(), String::new());
    rig::repeat(&lease, &STREAMED, "the server shows, with its power and its energy", || {
        // Energy is put down only to a request that was in flight for as long as it says.
        std::thread::sleep(std::time::Duration::from_millis(170));
        page = board.read("jetgov.prom");
        let wanted = ["power_watts", "power_budget_cap_hertz", "server_token_energy_joules"];
        wanted.iter().all(|name| page.contains(&format!("jetgov_{name}")))
    });
    let now = names(&page);
    let text = String::from_iter(now.iter().map(|name| format!("{name}\n")));
    for (release, was) in frozen::read_or_freeze("metrics.txt", &text) {
        let lost = Vec::from_iter(was.lines().filter(|name| !now.contains(*name)));
        assert!(lost.is_empty(), "{lost:#?} of {release} are not in {page}");
    }
}
