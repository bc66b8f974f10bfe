//! What a package installs beside the binary: the config, the man pages and the completions.

use crate::support::{Board, stderr};

const CONFIG: &str = include_str!("../../deploy/config.toml");

/// The lines that are a commented-out setting, uncommented. Prose has a space after its `#`.
fn examples() -> Vec<&'static str> {
    let comments = CONFIG.lines().filter_map(|line| line.strip_prefix('#'));
    comments.filter(|line| !line.is_empty() && !line.starts_with(' ')).collect()
}

fn check(config: &str) -> Result<(), String> {
    // Only a card has a power limit.
    let board = if config.contains("\npower_limit") { Board::empty() } else { Board::orin() };
    board.write("etc/jetgov/mine.json", include_str!("../../models/orin-finetune.json"));
    std::fs::create_dir_all(board.path("var/lib/prometheus/node-exporter")).unwrap();
    board.write("etc/jetgov/config.toml", config);
    let output = board.output("govern --check");
    if output.status.success() { Ok(()) } else { Err(stderr(&output)) }
}

#[test]
fn the_config_passes_as_shipped_and_with_each_example_uncommented() {
    assert_eq!(check(CONFIG), Ok(()));
    for example in examples() {
        let mut config = CONFIG.replace(&format!("#{example}"), example);
        if let Some((key, _)) = example.split_once("_always") {
            config = config.replace(&format!("#{key} ="), &format!("{key} ="));
        }
        assert_eq!(check(&config), Ok(()), "{example}");
    }
}

#[test]
fn the_config_shows_every_key_that_the_service_takes() {
    let error = check("colour = 1").unwrap_err();
    let (_, expected) = error.split_once("expected one of").expect(&error);
    for key in expected.split('`').skip(1).step_by(2) {
        let is_shown = examples().iter().any(|line| line.starts_with(&format!("{key} = ")));
        assert!(is_shown, "deploy/config.toml lacks a line `#{key} = ...`");
    }
}

#[test]
fn the_manual_covers_the_public_commands_only() {
    let board = Board::orin();
    board.json("manual out");
    assert!(board.read("out/jetgov.1").contains(r"jetgov\-govern(1)"));
    let page = board.read("out/jetgov-run.1");
    assert!(page.contains(r"\-\-fixed") && page.contains(r"\-\-root"), "{page}");
    let page = board.read("out/jetgovd.1");
    assert!(page.contains(r"\-\-metrics") && !page.contains("guard"), "{page}");
    assert!(!board.path("out/jetgov-guard.1").exists());
    for name in ["jetgov.bash", "_jetgov", "jetgov.fish"] {
        let script = board.read(&format!("out/{name}"));
        assert!(script.contains("min-clock") && !script.contains("guard"), "{name}");
    }
}

#[test]
fn the_proxy_takes_the_flags_of_its_unit() {
    let unit = include_str!("../../deploy/jetgov-proxy.service");
    let flags = unit.lines().find_map(|line| line.strip_prefix("Environment=\"FLAGS=")).unwrap();
    // Any free port, and a command that ends it.
    let flags = flags.trim_end_matches('"').replace(":8080", ":0");
    let output = Board::orin().output(&format!("proxy {flags} -- true"));
    assert!(output.status.success(), "{output:?}");
    assert!(stderr(&output).contains("listening on 127.0.0.1:"));
}
