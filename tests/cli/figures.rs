//! `compare --figures`, and the live comparison of a workload list.

use std::fs;

use crate::support::{Board, FREE, stderr};

const DATA: &str = "workload,layers,power_mode,rails,gpu_mhz,energy_j,time_s
=a<b>/../c,2,MAXN,VDD_IN,306,49,4
=a<b>/../c,2,MAXN,VDD_IN,306,51,4
=a<b>/../c,2,MAXN,VDD_IN,612,100,2
=a<b>/../c,2,MAXN,VDD_IN,auto,80,2.5
d,8,MAXN,VDD_IN,306,75,3
d,8,MAXN,VDD_IN,612,100,2
";

fn names(board: &Board, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(board.path(folder)).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn the_figures_have_titles_and_units_and_the_tables_their_numbers() {
    let board = Board::empty();
    board.write("data.csv", DATA);
    for _ in 0..2 {
        board.json("compare data.csv --seeds 0 --figures paper/figures");
    }
    let expected = "energy-time-01-a-b-c.svg energy-time-02-d.svg policies.csv savings.csv savings.svg \
        tree.svg u-curve-01-a-b-c.svg u-curve-02-d.svg u-curves.csv u-curves.svg";
    assert_eq!(names(&board, "paper/figures").join(" "), expected);
    let curve = board.read("paper/figures/u-curve-01-a-b-c.svg");
    for words in ["GPU clock (MHz)", "Energy per run (J)", "95% margins", "=a&lt;b&gt;", "VDD_IN"] {
        assert!(curve.contains(words), "{words}");
    }
    let savings = board.rows("paper/figures/savings.csv");
    let cells = ["workload", "baseline", "saving_pct", "slowdown_pct"].map(|key| &savings[0][key]);
    assert_eq!(cells, ["'=a<b>/../c", "MAXN (the stock governor)", "37.5", "60"]);
    assert!(savings[0]["saving_margin_pct"].parse::<f64>().unwrap() > 1.0);
    assert_eq!(board.rows("paper/figures/u-curves.csv").len(), 5);
}

#[test]
fn a_table_never_replaces_a_file_of_the_users() {
    let board = Board::empty();
    board.write("u-curves.csv", DATA);
    let output = board.output("compare u-curves.csv --seeds 0 --figures .");
    assert!(!output.status.success() && stderr(&output).contains("would replace"), "{output:?}");
    assert_eq!(board.read("u-curves.csv"), DATA);
    assert!(
        stderr(&board.output("compare u-curves.csv --figures u-curves.csv")).contains("a folder")
    );
}

#[test]
fn a_list_is_compared_live_past_a_failure_and_resumes_run_by_run() {
    let board = Board::orin();
    // The first workload fails at its third run, until that is mended.
    board.write(
        "list.toml",
        "command = ['sh', '-c']\n\
         [[workload]]\nname = 'flaky'\n\
         args = ['echo >> flaky; sleep 0.2; test -e mended -o $(wc -l < flaky) != 3']\n\
         [[workload]]\nname = 'good'\nargs = ['echo >> good; sleep 0.2']\n",
    );
    let line = "compare --plan list.toml --repeats 1 --cool-down 0s";
    let runs = || ["flaky", "good"].map(|name| board.read(name).len());
    let output = board.output(line);
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(!output.status.success() && text.contains("1 of 2 workloads complete"), "{output:?}");
    assert_eq!((runs(), board.limits()), ([3, 4], FREE));

    board.write("mended", "");
    board.write("list.runs.jsonl", board.read("list.runs.jsonl") + r#"{"format":1,"workload":"to"#);
    let report = board.json(&format!("{line} --figures out --html list.html"));
    assert_eq!((runs(), &report["complete"]), ([5, 4], &true.into()));
    assert_eq!(names(&board, "out"), ["savings.csv", "savings.svg", "tree.svg"]);
    assert_eq!(board.rows("out/savings.csv").len(), 6);
    assert!(board.read("list.html").contains("flaky"));

    // Runs under another fixed clock are no part of this comparison.
    board.json(line);
    board.json(&format!("{line} --fixed 408MHz"));
    assert_eq!(runs(), [9, 8]);
    // Nor are those without a pattern, and one that never matches costs a workload one run.
    let output = board.output(&format!("{line} --progress found"));
    assert!(String::from_utf8_lossy(&output.stdout).contains("0 of 2 workloads"), "{output:?}");
    assert_eq!(runs(), [10, 9]);
    let output = board.output(&format!("{line} --out list.toml"));
    assert!(stderr(&output).contains("is no record"), "{output:?}");
}

#[test]
fn a_stored_record_of_runs_is_resumed() {
    let board = Board::orin();
    board.write("list.toml", "command = ['false']\n[[workload]]\nname = 'a'\n");
    board.write("list.runs.jsonl", include_str!("../fixtures/formats/compare-runs-v1.jsonl"));
    assert_eq!(board.json("compare --plan list.toml --repeats 1")["complete"], true);
}

#[test]
fn a_listed_job_that_never_ends_is_ended_by_the_timeout() {
    let board = Board::orin();
    board.write(
        "list.toml",
        "command = ['sleep', '600']\ntimeout = '300ms'\n[[workload]]\nname = 'a'\n",
    );
    let output = board.output("compare --plan list.toml");
    assert!(String::from_utf8_lossy(&output.stdout).contains("was ended after"), "{output:?}");
}
