//! Each command's `--json`. It is run in several ways, so that most keys are seen with a value.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::rig::{self, PHASED, REQUEST, STEP, STREAMED, desktop, orin_with};
use crate::shape::assert_kept;
use crate::support::{Board, GPU, eventually};

/// Timed curves whose best clock plainly follows the architecture, so that any tree splits once.
fn curves() -> String {
    let mut text = "workload,model,architecture,params,trainable_params,layers,hidden_size,\
        batch_size,seq_len,precision,board,power_mode,rails,gpu_hz,energy_j,time_s\n"
        .to_owned();
    for index in 0..8 {
        let (kind, low_j, mid_j) = [("decoder", 50, 70), ("encoder", 70, 50)][index % 2];
        let job = format!("w{index},m{index},{kind},1000000,1000,2,128,8,128,fp16");
        for (clock, energy_j, time_s) in [
            ("408000000", low_j, 3.0),
            ("816000000", mid_j, 1.5),
            ("1300500000", 100, 1.0),
            ("auto", 95, 1.0),
        ] {
            writeln!(text, "{job},agx-orin,MAXN,VDD_IN,{clock},{energy_j},{time_s}").unwrap();
        }
    }
    text
}

fn assert_lines_kept(command: &str, board: &Board, lines: &[&str]) {
    assert_kept(command, &Vec::from_iter(lines.iter().map(|line| board.json(line))));
}

/// For a command that may fail and still owes its document.
fn document(board: &Board, line: &str) -> Value {
    let output = board.output(&format!("--json {line}"));
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[test]
fn run() {
    for with_service in [false, true] {
        let board = orin_with(&["schedule-v1.json"]);
        let _service = with_service.then(|| board.service(""));
        // The budget can't be met, and so lowers the clock.
        let (budgeted, job) = board.start("--json run --fixed 612MHz --power-budget 10W");
        rig::repeat(&rig::connect(&job), &[STEP], "the clock falls", || board.limits().1 < 612.0);
        let mut documents = vec![
            rig::end(budgeted, &job),
            board.json("run --fixed 612MHz -- true"),
            board.json("run --model absent.json -- true"),
            rig::run(&board, "--fixed 612MHz", &[STEP]),
            rig::run(&board, "--latency-target 200ms", &[REQUEST; 20]),
            rig::run(&board, "--latency-target 10s --power-budget 60W", &[REQUEST]),
            rig::run(&board, "--schedule schedule-v1.json", &PHASED),
        ];
        // A GPU that is busy already gives a mark.
        board.write(&format!("{GPU}/device/load"), 900);
        documents.push(board.json("run --fixed 612MHz -- true"));
        assert_kept("run", &documents);
    }
}

#[test]
fn run_with_a_deadline_or_a_servers_targets() {
    let board = Board::orin();
    let targets = "--first-token 1s --tokens-per-second 20 --base-power 4W";
    let documents = [
        rig::run(&board, "--deadline 1h --total-steps 10", &[STEP]),
        rig::run(&board, targets, &STREAMED),
        board.json("run --measure-only -- true"),
    ];
    assert_kept("run-targets", &documents);
}

#[test]
fn run_that_has_searched() {
    // Two clocks make the search short.
    let board = Board::orin();
    board.set_limits((306.0, 408.0));
    let (run, job) = board.start("--json run");
    let _training = job.train(json!({"architecture": "encoder"}));
    run.await_log("measured on the job");
    // Where the search ends is chance, and with it most other keys.
    assert_kept("run-against-stock", &[rig::end(run, &job)["against_stock"].take()]);
}

#[test]
fn proxy() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("proxy --listen 127.0.0.1:0 --to http://{}", server.local_addr().unwrap());
    let line = format!("{proxy} --latency-target 200ms -- true");
    assert_lines_kept("proxy", &Board::orin(), &[&line]);
}

#[test]
fn history() {
    let lines = ["history history-v1.jsonl", "history history-v1.jsonl --price 0.30EUR"];
    assert_lines_kept("history", &orin_with(&["history-v1.jsonl"]), &lines);
}

#[test]
fn status_of_a_job_under_a_budget() {
    let board = Board::orin();
    let _service = board.service("--power-budget 60W");
    let (_run, job) = board.start("run --deadline 1h --total-steps 1000000");
    let _training = job.train(json!({"model": "tiny"}));
    let status = eventually("the job has a pace", || {
        Some(board.json("status")).filter(|status| status["running"][0]["left_s"].is_number())
    });
    assert_kept("status-job", &[status["running"][0].clone()]);
    assert_kept("status-budget", &[status["power_budget"].clone()]);
}

#[test]
fn doctor_under_a_load() {
    let board = Board::orin();
    board.write(&format!("{GPU}/device/load"), 0);
    let mut report = document(&board, "doctor --self-test --window 200ms -- false");
    assert_kept("doctor-under-load", &[report["under_load"].take()]);
}

#[test]
fn collect() {
    let board = Board::orin();
    board.set_limits((306.0, 408.0));
    let mut documents = [
        rig::collect(&board, "--out steps.csv --knobs gpu,cpu", &[], &[STEP]),
        board.json("collect --whole-runs --out whole.csv --cool-down 0s -- true"),
    ];
    // Whether a fixture's flat curve has a faster clock is chance.
    let forget_faster = |curve: &mut Value| drop(curve.get_mut("faster").map(Value::take));
    documents.iter_mut().for_each(forget_faster);
    assert_kept("collect", &documents);
    assert_kept("collect-phases", &[rig::collect(&board, "--phases --out p.csv", &[], &PHASED)]);

    let workloads = "[{name = 'good', args = ['true']}, {name = 'bad', args = ['false']}]";
    board.write("plan.toml", format!("command = ['env']\nworkload = {workloads}"));
    let line = "collect --plan plan.toml --whole-runs --out planned.csv --cool-down 0s";
    let mut planned = document(&board, line);
    forget_faster(&mut planned["workloads"][0]["curve"]);
    assert_kept("collect-plan", &[planned]);
}

#[test]
fn status() {
    let (board, blind) = (Board::orin(), Board::orin());
    std::fs::remove_dir_all(blind.path("sys/class/hwmon")).unwrap();
    let alone = board.json("status");
    let _service = board.service("--fixed 612MHz");
    let _lease = board.lease(json!({}));
    board.await_pin(612.0);
    assert_kept("status", &[alone, board.json("status"), blind.json("status")]);

    let desktop = desktop();
    desktop.write("cards/0/reasons", 0x20);
    assert_lines_kept("status-card", &desktop, &["status --gpu 0"]);
}

#[test]
fn restore() {
    let (board, desktop) = (Board::orin(), desktop());
    rig::leave_journal(&board, "journal-v1.json");
    board.set_limits((612.0, 612.0));
    assert_lines_kept("restore", &board, &["restore", "restore"]);
    rig::leave_journal(&desktop, "journal-v1-card.json");
    desktop.write("cards/0/lock", 1200);
    desktop.write("cards/0/limit_mw", 200_000);
    assert_lines_kept("restore-card", &desktop, &["restore"]);
}

#[test]
fn doctor() {
    let board = Board::orin();
    let failing = document(&Board::empty(), "doctor");
    assert_kept("doctor", &[board.json("doctor"), board.json("doctor --self-test"), failing]);
    assert_lines_kept("doctor-snapshot", &board, &["doctor --snapshot saved"]);
}

#[test]
fn govern() {
    assert_lines_kept("govern", &Board::orin(), &["govern --check"]);
}

#[test]
fn train() {
    let board = orin_with(&["dataset-v1.csv"]);
    board.write("curves.csv", curves());
    let lines = [
        "train curves.csv --out m.json",
        "train curves.csv --out m.json --max-depth 1 --min-leaf 1",
        "train dataset-v1.csv --out m.json --objective edp --max-slowdown 10%",
    ];
    assert_lines_kept("train", &board, &lines);
}

#[test]
fn predict() {
    let lines = [
        "predict --model model-v1.json --architecture decoder",
        "predict --model model-v1.json --architecture decoder --params 3B",
    ];
    assert_lines_kept("predict", &orin_with(&["model-v1.json"]), &lines);
}

#[test]
fn compare() {
    let board = orin_with(&["dataset-v1.csv", "model-v1.json"]);
    board.write("curves.csv", curves());
    let lines = [
        "compare curves.csv --seeds 0",
        "compare dataset-v1.csv --seeds 1 --model model-v1.json --fixed 612MHz --max-slowdown 10%",
    ];
    assert_lines_kept("compare", &board, &lines);
    let live = "compare --repeats 2 --cool-down 0s --no-refine --fixed 612MHz -- true";
    assert_lines_kept("compare-live", &board, &[live]);
}

#[test]
fn plan() {
    let board = orin_with(&["profile-v1.csv"]);
    let rows = ["a,612000000,2,1", "a,918000000,1,2", "b,612000000,1,1", "b,918000000,1,2"];
    let rows = String::from_iter(rows.map(|row| format!("{row},agx-orin,MAXN,VDD_IN\n")));
    board.write("p.csv", format!("phase,gpu_hz,time_s,energy_j,board,power_mode,rails\n{rows}"));
    let lines = ["plan profile-v1.csv --max-slowdown 5%", "plan p.csv --max-slowdown 5%"];
    assert_lines_kept("plan", &board, &lines);
}

#[test]
fn monitor() {
    let board = orin_with(&["trace-v1.csv"]);
    let lines = ["monitor trace-v1.csv --limit 15W", "monitor trace-v1.csv"];
    assert_lines_kept("monitor", &board, &lines);
    assert_lines_kept("monitor-live", &board, &["monitor --duration 200ms --interval 20ms"]);
}

#[test]
fn demo() {
    let mut document = Board::empty().json("demo");
    // How this tree branches is a decision; `train` holds a split's keys.
    document["simulated"]["train"]["tree"].as_object_mut().unwrap().remove("split");
    assert_kept("demo", &[document]);
}
