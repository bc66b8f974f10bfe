//! The history: what real runs leave in it, and what `jetgov history` makes of files.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{Board, QUICK, eventually, stderr};

const STORE: &str = "var/lib/jetgov/history.jsonl";
/// Five made-up runs on two boards.
const STORED: &str = include_str!("../fixtures/formats/history-v1.jsonl");
const SUMMED: &str = include_str!("../fixtures/formats/history-v1-summed.jsonl");
const CHECKPOINT: &str = include_str!("../fixtures/formats/history-v1-checkpoint.jsonl");
/// What the fixture board reads.
const BOARD_W: f64 = 14.0;

fn runs(board: &Board, count: usize) -> Vec<Value> {
    let runs = || board.json("history")["runs"].as_array().cloned();
    eventually("the records", || runs().filter(|runs| runs.len() >= count))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn in_zone(board: &Board, zone: &str, flags: &str) -> String {
    let output = board.command(&format!("history {flags}")).env("TZ", zone).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn with_stored() -> Board {
    let board = Board::empty();
    board.write(STORE, STORED);
    board
}

#[test]
fn each_run_leaves_one_record_that_all_may_read_and_that_has_no_argument() {
    for has_service in [false, true] {
        let board = Board::orin();
        board.write("train.sh", "sleep 0.3");
        board.write("etc/hostname", "shed\n");
        let _service = has_service.then(|| board.service(""));
        let summary = board.json("run --fixed 612MHz --params 135M -- sh train.sh --key s3cret");
        board.output("run --model absent.json -- false s3cret");

        let [first, ungoverned] = &runs(&board, 2)[..] else { panic!("{}", board.read(STORE)) };
        let keys = ["command", "host", "board", "gpu_hz", "saved_j"].map(|key| &first[key]);
        assert_eq!(json!(keys), json!(["sh train.sh", "shed", "agx-orin", 612_000_000, null]));
        for key in ["features", "time_s", "energy_j", "rails"] {
            assert_eq!(first[key], summary[key], "{key}");
        }
        assert_eq!(ungoverned["command"], "false");
        assert!(!board.read(STORE).contains("s3cret"));
        assert_eq!(fs::metadata(board.path(STORE)).unwrap().permissions().mode() & 0o777, 0o644);
    }
}

#[test]
fn jobs_that_overlap_share_the_boards_energy() {
    for has_service in [false, true] {
        let board = Board::orin();
        let _service = has_service.then(|| board.service(""));
        let mut both = [board.start("--json run"), board.start("--json run")];
        let has_lasted = |job: &Value| number(&job["time_s"]) > 4.0;
        eventually("both are listed for a while", || {
            let running = board.json("status")["running"].take();
            (running.as_array()?.iter().filter(|job| has_lasted(job)).count() == 2).then_some(())
        });
        both.iter().for_each(|(_, job)| job.signal(Signal::SIGTERM));
        both.iter_mut().for_each(|(run, _)| _ = run.wait());

        let runs = runs(&board, 2);
        let longest_s = runs.iter().map(|run| number(&run["time_s"])).fold(0.0, f64::max);
        let total_j = number(&board.json("history")["total"]["energy_j"]);
        assert!((0.8..1.3).contains(&(total_j / (BOARD_W * longest_s))), "{runs:?}");
        let summary: Value = serde_json::from_str(&both[1].0.stdout()).unwrap();
        assert_eq!(summary["energy_j"], runs[1]["energy_j"]);
        assert!(both[1].0.log().contains("of the board's, beside other jobs"));
    }
}

#[test]
fn a_measurement_and_a_job_on_the_services_socket_are_recorded_even_if_the_service_stops() {
    let board = Board::orin();
    let mut service = board.service("");
    let (mut collect, job) = board.start(&format!("collect --end-job --out mine.csv {QUICK}"));
    let _training = job.train(json!({}));
    assert!(collect.wait().success());
    let _lease = board.lease(json!({"model": "tiny"}));
    eventually("it is listed", || board.json("status")["running"].get(0).cloned());
    service.signal(Signal::SIGTERM);
    service.wait();

    let kinds = runs(&board, 2).into_iter().map(|run| json!([run["kind"], run["model"]]));
    assert_eq!(Value::from_iter(kinds), json!([["measurement", null], ["run", "tiny"]]));
}

#[test]
fn the_totals_read_well() {
    insta::assert_snapshot!(in_zone(&with_stored(), "UTC0", "--price 0.30EUR"));
}

#[test]
fn days_are_local_and_since_takes_a_date_or_an_age() {
    let board = with_stored();
    let days = |zone, flags| {
        let history: Value =
            serde_json::from_str(&in_zone(&board, zone, &format!("--json {flags}"))).unwrap();
        let day = |day: &Value| format!("{}:{}", &day["name"].as_str().unwrap()[8..], day["runs"]);
        Vec::from_iter(history["days"].as_array().unwrap().iter().map(day)).join(" ")
    };
    assert_eq!(days("UTC0", ""), "01:2 03:1 04:2");
    assert_eq!(days("EET-2", ""), "01:1 02:1 03:1 04:2");
    assert_eq!(days("EET-2", "--since 2026-03-02"), "02:1 03:1 04:2");
    assert_eq!(days("UTC0", "--since 100years"), days("UTC0", ""));
    assert_eq!(days("UTC0", "--since 1s"), "");
    assert!(stderr(&board.output("history --since lately")).contains("as in 7d"));
}

#[test]
fn copies_and_damage_change_no_total_and_are_told_of() {
    let board = with_stored();
    let whole = board.json("history");
    let (first, rest) = STORED.split_once('\n').unwrap();
    let newer = first.replace("\"format\":1", "\"format\":2");
    board.write("one/history.1.jsonl", format!("\u{feff}{first}\r\n{}\0\0\n", &rest[..99]));
    board.write("two.jsonl", format!("{newer}\n\0\0{STORED}"));
    assert_eq!(board.json("history one two.jsonl"), whole);
    let said = stderr(&board.output("history one two.jsonl"));
    assert!(said.contains("1 line (2): damaged") && said.contains("newer jetgov"), "{said}");

    assert!(stderr(&board.output("history one var")).contains("var has no history.jsonl"));
    board.write("mine.csv", "workload,gpu_mhz,energy_j\n");
    assert!(stderr(&board.output("history mine.csv")).contains("holds no record"));
    assert_eq!(Board::empty().json("history")["total"]["energy_j"], 0.0);
}

#[test]
fn the_page_has_a_bar_for_each_day_keeps_text_as_text_and_replaces_no_history() {
    let board = Board::empty();
    board.write(STORE, STORED.replace("llama-server", "<script>"));
    in_zone(&board, "UTC0", "--html page.html");
    let page = board.read("page.html");
    assert_eq!(page.matches("<rect class=\"used\"").count(), 3);
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script"));
    assert!(!board.output(&format!("history --html {STORE}")).status.success());
    assert_eq!(board.json("history")["total"]["runs"], 5);
}

#[test]
fn a_restart_of_the_service_leaves_one_run_with_its_steps_its_energy_and_the_gap() {
    let board = Board::orin();
    let mut service = board.service("");
    let (mut run, job) = board.start("--json run --fixed 612MHz");
    let training = job.train(json!({}));
    let has_lasted = |time_s: f64| {
        let running = board.json("status")["running"].take();
        (running[0]["time_s"].as_f64()? > time_s).then_some(())
    };
    eventually("the job has run a while", || has_lasted(1.0));
    service.signal(Signal::SIGTERM);
    service.wait();
    let _service = board.service("");
    board.await_pin(612.0);
    let resumed = board.json("status")["running"][0].take();
    assert!(
        number(&resumed["time_s"]) > 1.0 && number(&resumed["energy_j"]) > BOARD_W,
        "{resumed}"
    );
    eventually("the job has run on", || has_lasted(3.0));
    drop(training);
    job.signal(Signal::SIGTERM);
    run.wait();

    let [record] = &runs(&board, 1)[..] else { panic!("{}", board.read(STORE)) };
    let (time_s, gap_s) = (number(&record["time_s"]), number(&record["gap_s"]));
    assert!(gap_s > 0.0 && number(&record["steps"]) > 50.0, "{record}");
    let power_w = number(&record["energy_j"]) / (time_s - gap_s);
    assert!((0.8..1.2).contains(&(power_w / BOARD_W)), "{record}");
    let summary: Value = serde_json::from_str(&run.stdout()).unwrap();
    assert_eq!(summary["energy_j"], record["energy_j"]);
    let said = run.log();
    assert!(said.contains("went unrecorded as the service stopped") && !said.contains("a mean of"));
}

#[test]
fn the_last_checkpoint_of_a_run_that_was_cut_off_counts_once() {
    let board = Board::orin();
    let checkpoint = "var/lib/jetgov/running/1-1-of-another-boot.jsonl";
    board.write(checkpoint, CHECKPOINT);
    let total = board.json("history")["total"].take();
    assert_eq!(json!([total["runs"], total["gap_s"]]), json!([1, 600.0]));

    let _service = board.service("");
    eventually("it is taken in", || (!board.path(checkpoint).exists()).then_some(()));
    assert_eq!(board.json("history")["total"], total);
}

#[test]
fn since_tells_of_runs_from_before_the_clock_was_set() {
    let board = Board::empty();
    board.write(STORE, STORED.replace("2026-03-01", "1970-01-01"));
    let said = stderr(&board.output("history --since 2026-01-01"));
    assert!(said.contains("2 runs dated 1970"), "{said}");
}

#[test]
fn a_sum_counts_as_its_runs_and_since_says_when_it_cuts_through_one() {
    let board = Board::empty();
    board.write(STORE, SUMMED);
    assert_eq!(board.json("history")["total"]["runs"], 3);
    let said = |since: &str| {
        let mut history = board.command(&format!("history --since {since}"));
        stderr(&history.env("TZ", "UTC0").output().unwrap())
    };
    assert!(said("2026-03-01T12:00:00Z").contains("give `--since 2026-03-01`"));
    assert_eq!(said("2026-03-01"), "");
}
