//! A fleet: the service's metrics, one tree from many boards, and its roll-out.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::{Board, Process, eventually, stderr};

const FILE: &str = "textfile/jetgov.prom";
const CURVES: &str = include_str!("../../datasets/orin-finetune.csv");

fn value(page: &str, series: &str) -> Option<f64> {
    page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[track_caller]
fn page_with(board: &Board, text: &str) -> String {
    eventually(text, || Some(board.read(FILE)).filter(|page| page.contains(text)))
}

/// A service whose file has every metric, and the lease that keeps it so.
fn busy_service(board: &Board) -> (Process, UnixStream) {
    fs::create_dir(board.path("textfile")).unwrap();
    let service = board.service(&format!("--metrics {FILE} --latency-target 200ms"));
    let mut lease = board.connect();
    lease.write_all(b"{\"event\":\"request\",\"latency_s\":0.084}\n").unwrap();
    page_with(board, "jetgov_power_watts");
    (service, lease)
}

#[test]
fn a_check_finds_a_file_that_would_never_be_read() {
    let board = Board::orin();
    let output = board.output("govern --check --metrics absent/jetgov.prom");
    assert!(!output.status.success() && stderr(&output).contains("does not exist"), "{output:?}");
    for (name, warns) in [("jetgov.txt", true), ("jetgov.prom", false)] {
        let output = board.output(&format!("govern --check --metrics {name}"));
        assert!(output.status.success(), "{output:?}");
        assert_eq!(stderr(&output).contains("ends in .prom"), warns);
    }
}

#[test]
fn the_file_follows_a_job_and_keeps_only_counters_after_it() {
    let board = Board::orin();
    let (mut service, lease) = busy_service(&board);
    let (page, status) = (board.read(FILE), board.json("status"));
    assert_eq!(value(&page, "jetgov_jobs"), Some(1.0));
    assert_eq!(value(&page, "jetgov_gpu_clock_hertz"), status["gpu_hz"].as_f64());
    let power_w = value(&page, "jetgov_power_watts").unwrap();
    assert!((power_w - status["power_w"].as_f64().unwrap()).abs() < 1e-6);
    assert_eq!(value(&page, "jetgov_request_latency_seconds_bucket{le=\"0.05\"}"), Some(0.0));
    assert_eq!(value(&page, "jetgov_request_latency_seconds_bucket{le=\"0.1\"}"), Some(1.0));
    assert_eq!(fs::metadata(board.path(FILE)).unwrap().permissions().mode() & 0o777, 0o644);

    let devices =
        fs::read_dir(board.path("sys/class/thermal")).unwrap().map(|entry| entry.unwrap().path());
    let is_gpu = |path: &std::path::PathBuf| {
        fs::read_to_string(path.join("type")).is_ok_and(|kind| kind.starts_with("devfreq-17"))
    };
    fs::write(devices.into_iter().find(is_gpu).unwrap().join("cur_state"), "1").unwrap();
    page_with(&board, "jetgov_throttle_events_total{cause=\"heat\"} 1");

    drop(lease);
    let page = page_with(&board, "jetgov_jobs 0");
    assert!(!page.contains("power_watts") && !page.contains("clock_hertz"), "{page}");
    assert!(value(&page, "jetgov_energy_joules_total").unwrap() > 0.0);
    service.signal(Signal::SIGTERM);
    service.wait();
    assert_eq!(value(&board.read(FILE), "jetgov_up"), Some(0.0));
    assert_eq!(fs::read_dir(board.path("textfile")).unwrap().count(), 1);
}

#[test]
fn a_job_that_is_gone_before_the_service_wakes_is_counted() {
    let board = Board::orin();
    fs::create_dir(board.path("textfile")).unwrap();
    let service = board.service(&format!("--metrics {FILE} --latency-target 200ms"));
    page_with(&board, "jetgov_jobs 0");
    service.signal(Signal::SIGSTOP);
    board.connect().write_all(b"{\"event\":\"request\",\"latency_s\":0.084}\n").unwrap();
    service.signal(Signal::SIGCONT);
    page_with(&board, "jetgov_request_latency_seconds_count 1");
}

#[test]
fn a_board_without_sensors_has_no_power_rather_than_none_drawn() {
    let board = Board::orin();
    fs::remove_dir_all(board.path("sys/class/hwmon")).unwrap();
    fs::create_dir(board.path("textfile")).unwrap();
    let _service = board.service(&format!("--metrics {FILE}"));
    let _lease = board.lease(serde_json::json!({}));
    let page = page_with(&board, "jetgov_gpu_clock_hertz");
    assert!(["watts", "joules", "overcurrent"].iter().all(|word| !page.contains(word)), "{page}");
}

#[test]
fn a_file_that_cannot_be_written_is_a_warning_and_jobs_are_governed() {
    let board = Board::orin();
    let service = board.service(&format!("--metrics {FILE} --fixed 612MHz"));
    service.await_log("cannot write textfile/jetgov.prom");
    let _lease = board.lease(serde_json::json!({}));
    board.await_pin(612.0);
    fs::create_dir(board.path("textfile")).unwrap();
    page_with(&board, "jetgov_jobs 1");
    assert_eq!(service.log().matches("cannot write").count(), 1);
}

#[test]
fn boards_pool_into_one_tree_whose_digest_shows_after_a_reload() {
    let board = Board::orin();
    // Each board measures the same workloads, and its sensor has a gain of its own.
    let column = CURVES.lines().next().unwrap().split(',').position(|name| name == "energy_j");
    for (name, gain) in [("a", 1.0), ("b", 1.08), ("c", 0.95)] {
        let rows = CURVES.lines().map(|line| {
            let cells =
                line.split(',').enumerate().map(|(index, cell)| match cell.parse::<f64>() {
                    Ok(energy_j) if Some(index) == column => (energy_j * gain).to_string(),
                    _ => cell.to_owned(),
                });
            cells.collect::<Vec<_>>().join(",") + "\n"
        });
        board.write(&format!("{name}.csv"), rows.collect::<String>());
    }
    board.write("etc/jetgov/config.toml", format!("metrics = \"/{FILE}\"\n"));
    let train = |data: &str, out: &str| {
        board.json(&format!("train {data} --max-depth 2 --min-leaf 2 --out {out}"));
        serde_json::from_str::<serde_json::Value>(&board.read(out)).unwrap()
    };
    let (one, all) =
        (train("a.csv", "one.json"), train("a.csv b.csv c.csv", "etc/jetgov/all.json"));
    // A workload's copy on another board, if it reached the fitting side, would flatter the score.
    for grouping in ["by_workload", "by_model"] {
        let (one, all) = (&one["scores"][grouping], &all["scores"][grouping]);
        assert_eq!(one["groups"], all["groups"]);
        let regret = |score: &serde_json::Value| score["mean_regret_pct"].as_f64().unwrap();
        assert!((regret(one) - regret(all)).abs() < 0.01, "{one} {all}");
    }

    fs::create_dir(board.path("textfile")).unwrap();
    let service = board.service("");
    let digest = |path: std::path::PathBuf| {
        let output = Command::new("sha256sum").arg(path).output().unwrap();
        format!(
            "jetgov_model_info{{sha256=\"{}\"}} 1",
            String::from_utf8_lossy(&output.stdout[..64])
        )
    };
    page_with(
        &board,
        &digest(concat!(env!("CARGO_MANIFEST_DIR"), "/models/orin-finetune.json").into()),
    );
    let first = fs::metadata(board.path(FILE)).unwrap().ino();
    board.write("etc/jetgov/config.toml", format!("metrics = \"/{FILE}\"\nmodel = \"all.json\"\n"));
    let _held_open = fs::File::open(board.path(FILE)).unwrap();
    service.signal(Signal::SIGHUP);
    page_with(&board, &digest(board.path("etc/jetgov/all.json")));
    assert_ne!(fs::metadata(board.path(FILE)).unwrap().ino(), first, "written in place");
}

#[test]
#[ignore = "needs promtool and prometheus-node-exporter; .ci/metrics runs it"]
fn promtool_accepts_the_file_and_node_exporter_serves_it() {
    let board = Board::orin();
    let conf = board.read("etc/nvpmodel.conf");
    board.write("etc/nvpmodel.conf", conf.replace("NAME=MAXN", r#"NAME=MAX"\N"#));
    let _busy = busy_service(&board);
    let mut check = Command::new("promtool");
    check.args(["check", "metrics"]).stdin(fs::File::open(board.path(FILE)).unwrap());
    let output = check.output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));

    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut exporter = Command::new("prometheus-node-exporter");
    exporter.args(["--collector.disable-defaults", "--collector.textfile"]);
    exporter.arg("--collector.textfile.directory").arg(board.path("textfile"));
    let exporter = board.spawn(exporter.arg(format!("--web.listen-address={address}")));
    exporter.await_log("Listening on");
    let (mut stream, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    assert_eq!(value(&page, "node_textfile_scrape_error"), Some(0.0));
    assert!(page.contains(r#"power_mode="MAX\"\\N""#), "{page}");
    let types = board.read(FILE);
    let types: Vec<_> = types.lines().filter(|line| line.starts_with("# TYPE")).collect();
    assert!(types.len() >= 12 && types.iter().all(|line| page.contains(line)), "{page}");
}

#[test]
fn the_energy_counter_never_falls_however_the_service_ends() {
    let board = Board::orin();
    fs::create_dir(board.path("textfile")).unwrap();
    let energy_j = || value(&board.read(FILE), "jetgov_energy_joules_total");
    let mut before_j = None;
    for signal in [Signal::SIGKILL, Signal::SIGTERM, Signal::SIGTERM] {
        let mut service = board.service(&format!("--metrics {FILE}"));
        page_with(&board, "jetgov_jobs 0");
        assert_eq!(energy_j(), before_j);
        let _lease = board.lease(serde_json::json!({}));
        eventually("it rises", || (energy_j() > before_j.or(Some(0.0))).then_some(()));
        service.signal(signal);
        service.wait();
        before_j = energy_j();
        if signal == Signal::SIGTERM {
            // As when its folder lies in memory.
            fs::remove_file(board.path(FILE)).unwrap();
        }
    }
}
