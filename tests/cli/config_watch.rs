//! A service that watches its config, and says whether it is ready, as under Kubernetes.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Board, eventually, stderr};

const FLAGS: &str = "--watch-config --metrics jetgov.prom";

/// Swaps a new config in as the kubelet does, by the link that the files' own links go through.
fn publish(board: &Board, version: &str, config: &str) {
    board.write(&format!("etc/jetgov/..{version}/config.toml"), config);
    symlink(format!("..{version}"), board.path("etc/jetgov/..data_tmp")).unwrap();
    std::fs::rename(board.path("etc/jetgov/..data_tmp"), board.path("etc/jetgov/..data")).unwrap();
    let _ = symlink("..data/config.toml", board.path("etc/jetgov/config.toml"));
}

fn await_metric(board: &Board, line: &str) {
    eventually(line, || board.read("jetgov.prom").lines().any(|it| it == line).then_some(()));
}

#[test]
fn a_changed_config_reaches_a_running_job_and_a_bad_one_does_not() {
    let board = Board::orin();
    publish(&board, "1", "fixed = '612MHz'");
    let service = board.service(FLAGS);
    let (_run, _job) = board.start("run");
    board.await_pin(612.0);
    publish(&board, "2", "fixed = 'fast'");
    service.await_log("keeping the old config");
    await_metric(&board, "jetgov_config_ok 0");
    assert_eq!(board.limits().1, 612.0);
    publish(&board, "3", "fixed = '714MHz'");
    eventually("the new clock", || (board.limits().1 == 714.0).then_some(()));
    await_metric(&board, "jetgov_config_ok 1");
    std::fs::remove_file(board.path("etc/jetgov/config.toml")).unwrap();
    service.await_log("config.toml is missing");
    assert_eq!(board.limits().1, 714.0);
}

#[test]
fn it_starts_on_a_bad_config_and_waits_for_a_good_one() {
    let board = Board::orin();
    publish(&board, "1", "colour = 1");
    let service = board.service(FLAGS);
    service.await_log("starting with only the defaults");
    await_metric(&board, "jetgov_config_ok 0");
    publish(&board, "2", "max_clock = '714MHz'\nrecord_board = true");
    board.await_limits((306.0, 714.0));
    assert!(stderr(&Board::orin().output("govern --watch-config")).contains("create it"));
}

#[test]
fn a_ping_fails_without_the_service_and_not_without_a_gpu() {
    let board = Board::empty();
    let output = board.output("status --ping");
    assert!(!output.status.success() && stderr(&output).contains("does not answer"), "{output:?}");
    let _service = board.service("");
    let answer = board.json("status --ping");
    assert!(answer["gpu_error"].as_str().unwrap().contains("devfreq"), "{answer}");

    let board = Board::orin();
    let _service = board.service("");
    assert_eq!(board.json("status --ping"), json!({"service": true, "gpu_error": null}));
}

#[test]
fn the_manifests_name_this_release_and_their_configs_pass() {
    let image = format!("image: localhost/jetgov:{}\n", env!("CARGO_PKG_VERSION"));
    assert!(include_str!("../../deploy/kubernetes/base/daemonset.yaml").contains(&image));
    assert!(include_str!("../../deploy/kubernetes/examples/serving.yaml").contains(&image));
    for config in [
        include_str!("../../deploy/kubernetes/jetson/config.toml"),
        include_str!("../../deploy/kubernetes/nvml/config.toml"),
    ] {
        let board = Board::empty();
        board.write("etc/jetgov/fleet.json", include_str!("../../models/orin-finetune.json"));
        board.write("etc/jetgov/config.toml", config.replace("\n#", "\n"));
        board.json("govern --check");
    }
}
