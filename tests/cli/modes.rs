//! `compare` on data of several power modes.

use serde_json::{Value, json};

use crate::support::{Board, stderr};

const DATA: &str = "workload,board,power_mode,rails,gpu_mhz,energy_j,time_s
a,orin-nx,MAXN,VDD_IN,408,90,18
a,orin-nx,MAXN,VDD_IN,714,85,11.5
a,orin-nx,MAXN,VDD_IN,918,100,10
a,orin-nx,MAXN,VDD_IN,auto,99,10
a,orin-nx,15W,VDD_IN,408,70,20
a,orin-nx,15W,VDD_IN,612,75,14
a,orin-nx,10W,VDD_IN,408,95,24
a,orin-nx,10W,VDD_IN,612,98,19
a,orin-nx,10W,VDD_IN,auto,92,20
";

fn with(data: &str) -> Board {
    let board = Board::empty();
    board.write("data.csv", data);
    board
}

fn order(report: &Value) -> Value {
    report["modes"].as_array().unwrap().iter().map(|mode| mode["power_mode"].clone()).collect()
}

#[test]
fn each_mode_is_shown_at_its_best_and_under_the_stock_governor() {
    let board = with(DATA);
    let output = board.output("compare data.csv --html modes.html --figures out");
    insta::assert_snapshot!(String::from_utf8_lossy(&output.stdout));
    assert!(board.read("modes.html").contains("<svg"));
    assert_eq!(board.rows("out/power-modes.csv").len(), 5);
}

#[test]
fn the_bound_is_against_the_fastest_mode_and_the_command_keeps_what_is_left_of_it() {
    let board = with(DATA);
    for (flags, expected, command) in [
        ("", ["15W", "MAXN", "10W"], "jetgov run -- CMD"),
        ("--max-slowdown 20%", ["MAXN", "15W", "10W"], "jetgov run --max-slowdown 20% -- CMD"),
        ("--max-slowdown 68%", ["15W", "MAXN", "10W"], "jetgov run --max-slowdown 20% -- CMD"),
        ("--base-power 20W", ["MAXN", "15W", "10W"], "jetgov run --base-power 20W -- CMD"),
    ] {
        let report = board.json(&format!("compare data.csv {flags}"));
        assert_eq!(order(&report), json!(expected), "{flags}");
        assert_eq!(report["recommendation"]["commands"][2], command);
    }
}

#[test]
fn only_the_same_work_on_the_same_rails_compares() {
    let board =
        with(&format!("{DATA}b,orin-nx,10W,VDD_IN,408,1,1\nb,orin-nx,10W,VDD_IN,612,2,1\n"));
    let report = board.json("compare data.csv");
    assert_eq!(order(&report), json!(["15W", "MAXN", "10W"]));
    assert!(report["warnings"][0].as_str().unwrap().starts_with("b: left out"), "{report}");
    for (data, line, words) in [
        (DATA.replace("a,orin-nx,15W", "b,orin-nx,15W"), "compare data.csv", "run the same"),
        (DATA.replace("15W,VDD_IN", "15W,VDD_SOC"), "compare data.csv", "--rails"),
        (DATA.to_owned(), "train data.csv", "a tree holds for one"),
        (DATA.to_owned(), "compare data.csv --fixed 408MHz", "--power-mode"),
    ] {
        let output = with(&data).output(line);
        assert!(!output.status.success() && stderr(&output).contains(words), "{output:?}");
    }
}
