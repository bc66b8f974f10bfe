//! The command line, and the library's one function.

use crate::frozen;
use crate::support::Board;

const _: fn() -> std::process::ExitCode = jetgov::main;

/// The words before `--help` are parsed, and nothing is run.
fn accepts(board: &Board, line: &str) -> bool {
    let output = board.output(&format!("{} --help", line.strip_prefix("jetgov").unwrap()));
    output.status.success() && !output.stdout.is_empty()
}

#[test]
fn every_command_flag_and_value_is_accepted() {
    let (board, mut refused) = (Board::empty(), Vec::new());
    for line in frozen::read("flags.txt").lines() {
        let (command, flags) = line.split_once(": ").unwrap();
        let lines = flags.split(' ').map(|flag| format!("{command} {flag}"));
        refused.extend(lines.filter(|line| !accepts(&board, line)));
    }
    assert!(refused.is_empty(), "{refused:#?}");
    assert!(board.output("help run").status.success());
}

#[test]
fn asking_for_help_hides_no_refusal() {
    let board = Board::empty();
    for line in frozen::read("flags.txt").lines() {
        let (command, _) = line.split_once(": ").unwrap();
        for wrong in ["--dance", "--json=yes", "--objective=dance", "--root"] {
            assert!(!accepts(&board, &format!("{command} {wrong}")), "{command} {wrong}");
        }
    }
    assert!(!accepts(&board, "jetgov dance"));
}
