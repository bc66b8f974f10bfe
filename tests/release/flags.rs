//! The command line, and the library's one function.

use std::collections::{BTreeMap, BTreeSet};

use crate::frozen;
use crate::support::Board;

const _: fn() -> std::process::ExitCode = jetgov::main;

/// Each command, with the flags that it had in any release.
fn released() -> BTreeMap<String, BTreeSet<String>> {
    let mut commands = BTreeMap::<_, BTreeSet<_>>::new();
    for line in frozen::read("flags.txt").values().flat_map(|text| text.lines()) {
        let (command, flags) = line.split_once(": ").unwrap();
        commands.entry(command.to_owned()).or_default().extend(flags.split(' ').map(str::to_owned));
    }
    commands
}

/// The words before `--help` are parsed, and nothing is run.
fn accepts(board: &Board, line: &str) -> bool {
    let (program, words) = line.split_once(' ').unwrap();
    let path = match program {
        "jetgovd" => env!("CARGO_BIN_EXE_jetgovd"),
        _ => env!("CARGO_BIN_EXE_jetgov"),
    };
    let mut command = std::process::Command::new(path);
    let output = command.current_dir(board.path("")).args(words.split(' ')).arg("--help").output();
    output.is_ok_and(|output| output.status.success() && !output.stdout.is_empty())
}

#[test]
fn every_command_flag_and_value_is_accepted() {
    let (board, mut refused) = (Board::empty(), Vec::new());
    for (command, flags) in released() {
        let lines = flags.iter().map(|flag| format!("{command} {flag}"));
        refused.extend(lines.filter(|line| !accepts(&board, line)));
    }
    assert!(refused.is_empty(), "{refused:#?}");
    assert!(board.output("help run").status.success());
}

#[test]
fn asking_for_help_hides_no_refusal() {
    let board = Board::empty();
    for command in released().keys() {
        for wrong in ["--dance", "--json=yes", "--objective=dance", "--root"] {
            assert!(!accepts(&board, &format!("{command} {wrong}")), "{command} {wrong}");
        }
    }
    assert!(!accepts(&board, "jetgov dance"));
}
