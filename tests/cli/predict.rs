//! `jetgov predict`, run as a user runs it.

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};

/// Trained once on made-up curves. Every later release must read it, so it never changes.
const FROZEN: &str = "tests/fixtures/formats/model-v1.json";

fn predict(args: &[&str]) -> Output {
    // An empty root keeps the board that runs the tests out of them.
    let root = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_jetgov"));
    command.arg("predict").args(args).arg("--root").arg(root.path()).output().unwrap()
}

fn answer(flags: &str) -> Value {
    let output = predict(&Vec::from_iter(flags.split_whitespace().chain(["--json"])));
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn the_built_in_tree_explains_its_clock() {
    let output = predict(&["--architecture", "decoder", "--params", "135M"]);
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    insta::assert_snapshot!(String::from_utf8_lossy(&output.stdout));
}

#[test]
fn a_job_without_features_gets_the_best_single_clock() {
    let answer = answer("");
    assert_eq!(answer["gpu_hz"], 714_000_000);
    assert_eq!(answer["path"], json!([]));
    assert!(answer["reason"].as_str().unwrap().contains("no feature of the job is known"));
}

#[test]
fn the_first_format_still_predicts() {
    for (flags, mhz, reason) in [
        ("--architecture encoder", 816, "not decoder"),
        ("--architecture decoder", 510, "decoder, params not known"),
        ("--architecture decoder --params 30M", 306, "decoder, params ≤ 30M"),
        ("--architecture decoder --params 30000001", 510, "decoder, 30M < params ≤ 200M"),
        ("--architecture decoder --params 300M", 612, "decoder, params > 200M"),
    ] {
        let answer = answer(&format!("--model {FROZEN} {flags}"));
        assert_eq!(answer["gpu_hz"], mhz * 1_000_000, "{flags}");
        assert_eq!(answer["reason"], reason);
    }
}

#[test]
fn a_job_unlike_the_training_data_gets_a_clock_and_a_warning() {
    let answer = answer("--architecture encoder-decoder --params 7B --layers 12");
    let warning = answer["warnings"][0].as_str().unwrap();
    assert!(warning.contains("params is 7B") && warning.contains("is encoder-decoder"));
    assert!(!warning.contains("layers") && warning.contains("jetgov collect"));
    assert!(answer["gpu_hz"].is_u64());
    assert!(String::from_utf8_lossy(&predict(&["--params", "7B"]).stderr).contains("warning"));
}

#[test]
fn a_bad_model_is_refused_with_its_cause() {
    let good = fs::read_to_string(FROZEN).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bad.json");
    for (text, cause) in [
        (String::new(), "it is empty"),
        (good[..good.len() / 2].to_owned(), "cut short"),
        (fs::read_to_string("datasets/orin-finetune.csv").unwrap(), "looks like a dataset"),
        (r#"{"model_type": "bert"}"#.to_owned(), "jetgov-model"),
        (r#"{"tree": [], "format": "jetgov-model", "version": 2}"#.to_owned(), "upgrade jetgov"),
        (good.replace("306000000", "306"), "306 is not a GPU clock in Hz at line"),
        (good.replace("\"split\"", "\"spilt\""), "unknown field `spilt`"),
        ("[".repeat(100_000), "cannot use"),
        (good.clone() + &" ".repeat(1 << 20), "larger than the limit"),
    ] {
        fs::write(&path, text).unwrap();
        let output = predict(&["--model", path.to_str().unwrap()]);
        let error = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{error}");
        assert!(error.contains(cause) && error.contains("bad.json"), "{error}");
    }
}

#[test]
fn a_saving_names_its_data_and_is_withheld_from_a_job_unlike_it() {
    let familiar = answer("--architecture decoder --params 70M");
    assert_eq!(
        (&familiar["saving_pct"], &familiar["whole_module"]),
        (&json!(28.49), &json!(false))
    );
    assert_eq!(
        familiar["measured_on"],
        json!({
            "work": "fine-tuning", "board": "agx-orin", "power_mode": "MAXN",
            "rails": ["VDD_CPU_CV", "VDD_GPU_SOC"], "top_hz": 1_300_500_000,
        })
    );
    assert_eq!(familiar["saving_applies"], true);
    assert_eq!(answer("--architecture decoder --params 7B")["saving_pct"], Value::Null);
    assert_eq!(answer(&format!("--model {FROZEN} --params 7B"))["saving_applies"], false);
}

#[test]
#[cfg(target_os = "linux")]
fn a_saving_is_given_only_on_the_trees_own_board_and_power_mode() {
    for (board, applies) in [
        ("agx-orin-jp6", true),
        ("agx-orin-jp5", false),
        ("orin-nx-jp6", false),
        ("thor-jp7", false),
    ] {
        let root = format!("tests/fixtures/boards/{board}");
        let output = |more: &[&str]| {
            let mut command = Command::new(env!("CARGO_BIN_EXE_jetgov"));
            command.args(["predict", "--architecture", "decoder", "--root", &root]).args(more);
            String::from_utf8(command.output().unwrap().stdout).unwrap()
        };
        let text = output(&[]);
        assert_eq!(
            (text.contains("28.5%"), text.contains("saving is unknown:")),
            (applies, !applies)
        );
        let answer: Value = serde_json::from_str(&output(&["--json"])).unwrap();
        assert_eq!(
            (answer["saving_pct"].is_number(), &answer["gpu_hz"]),
            (applies, &json!(510_000_000))
        );
    }
}
