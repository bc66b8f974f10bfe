//! Every command that needs a tree takes the one that `run` takes.

use serde_json::{Value, json};

use crate::support::{Board, stderr};

const CONFIG: &str = "etc/jetgov/config.toml";
/// The built-in tree gives this job 510 MHz, and the config's 306 MHz.
const JOB: &str = "--architecture decoder --params 30M";
const LIVE: &str = "compare --repeats 1 --cool-down 0s";

fn board(config: &str) -> Board {
    let board = Board::orin();
    board.write("etc/jetgov/mine.json", include_str!("../fixtures/formats/model-v1.json"));
    board.write("built-in.json", include_str!("../../models/orin-finetune.json"));
    board.write(CONFIG, config);
    board
}

fn mhz(hz: &Value) -> f64 {
    hz.as_f64().unwrap() / 1e6
}

#[test]
fn run_predict_and_compare_agree_and_a_flag_outranks_the_config() {
    for with_service in [false, true] {
        let board = board("model = 'mine.json'");
        let _service = with_service.then(|| board.service(""));
        for (flag, expected) in [("", 306.0), ("--model built-in.json", 510.0)] {
            let clocks = [
                &board.json(&format!("run {flag} {JOB} -- true"))["gpu_hz"],
                &board.json(&format!("predict {flag} {JOB}"))["gpu_hz"],
                &board.json(&format!("{LIVE} {flag} {JOB} -- true"))["policies"][0]["gpu_hz"],
            ];
            assert_eq!(clocks.map(mhz), [expected; 3], "{flag}");
        }
    }
}

#[test]
fn a_live_compare_has_the_configs_goal_and_fixed_clock() {
    let trial = board("objective = 'speed'").json(&format!("{LIVE} {JOB} -- true"));
    assert_eq!(mhz(&trial["policies"][0]["gpu_hz"]), 1300.5);

    let output = board("fixed = '612MHz'").output(&format!("--json {LIVE} {JOB} -- true"));
    let trial: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!([0, 1].map(|index| mhz(&trial["policies"][index]["gpu_hz"])), [510.0, 612.0]);
    assert!(stderr(&output).contains("`run` does not use here"), "{output:?}");
}

#[test]
fn a_lone_curve_is_compared_under_the_configs_tree() {
    let board = board("model = 'mine.json'");
    let rows = ["306,90", "510,80", "714,100"].map(|row| format!("only,decoder,30M,{row}\n"));
    board.write(
        "one.csv",
        format!("workload,architecture,params,gpu_mhz,energy_j\n{}", rows.concat()),
    );
    let report = board.json("compare one.csv --seeds 0");
    assert_eq!(report["workloads"][0]["policies"]["tree"]["gpu_hz"], json!(306_000_000));
}

#[test]
fn a_tree_that_cannot_be_read_is_not_replaced_by_the_built_in_one() {
    let board = board("model = 'absent.json'");
    for line in ["predict", "compare -- touch started"] {
        let output = board.output(line);
        let is_named = ["absent.json", "--model"].iter().all(|it| stderr(&output).contains(it));
        assert!(!output.status.success() && is_named, "{output:?}");
    }
    assert!(!board.path("started").exists());
    assert_eq!(mhz(&board.json(&format!("predict --model built-in.json {JOB}"))["gpu_hz"]), 510.0);
}

#[test]
fn compare_leaves_the_built_in_tree_out_where_run_does() {
    let board = Board::fixture("orin-nano-super-jp6");
    assert_eq!(board.json(&format!("run {JOB} -- true"))["gpu_hz"], Value::Null);
    let trial = board.json(&format!("{LIVE} {JOB} --figures figures -- true"));
    assert_eq!(trial["policies"][0]["gpu_hz"], Value::Null);
    assert!(board.path("figures/savings.svg").exists() && !board.path("figures/tree.svg").exists());
}
