//! `jetgov demo`.

use std::process::Command;

use serde_json::Value;

fn demo(args: &[&str]) -> String {
    let output =
        Command::new(env!("CARGO_BIN_EXE_jetgov")).arg("demo").args(args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn simulated_figures_are_labelled_and_the_real_ones_come_last() {
    let text = demo(&[]);
    let place = |words| text.find(words).unwrap_or_else(|| panic!("{words:?} is not in {text}"));
    let order = [
        "SIMULATED",
        "is modelled",
        "1. collect",
        "2. train",
        "3. govern",
        "4. compare",
        "Leave-one-model-out",
        "arXiv",
        "◆",
        "jetgov doctor",
    ];
    assert!(order.map(place).is_sorted() && text.matches('◆').count() == 1);
}

#[test]
fn the_figures_are_computed_anew_from_the_seed() {
    let run = |seed| serde_json::from_str::<Value>(&demo(&["--json", "--seed", seed])).unwrap();
    let (first, second) = (run("1"), run("2"));
    assert_ne!(first["simulated"]["collect"], second["simulated"]["collect"]);
    assert_eq!(first["measured"], second["measured"]);
    assert!(first["simulated"]["collect"]["worst_error_pct"].as_f64().unwrap() < 2.0);
}
