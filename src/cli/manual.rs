//! `jetgov manual`: the man pages and shell completions that a package installs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::{Generator, Shell};
use jetgov_daemon::files;
use jetgov_daemon::global::Global;
use serde_json::json;

use super::{Cli, output};

/// Write the man pages and the bash, zsh and fish completions into a folder
#[derive(Debug, clap::Args)]
pub struct ManualArgs {
    folder: PathBuf,
}

pub fn execute(args: &ManualArgs, global: &Global) -> Result<ExitCode> {
    let folder = &args.folder;
    fs::create_dir_all(folder).with_context(|| {
        format!("cannot create {}; name a folder that you may write to", folder.display())
    })?;
    let mut command = public_command();
    command.build();
    for page in command.get_subcommands().chain([&command]) {
        write_page(page, folder)?;
    }
    #[cfg(target_os = "linux")]
    write_page(&public_daemon_command(), folder)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut public_command(), "jetgov", &mut script);
        files::write_whole(&folder.join(shell.file_name("jetgov")), &script)?;
    }
    if global.json {
        output::json(&json!({ "ok": true }))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// clap_complete offers hidden commands too, and clap can't remove one, so they are left out of a
/// copy.
fn public_command() -> clap::Command {
    let whole = Cli::command();
    clap::Command::new("jetgov")
        .version(env!("CARGO_PKG_VERSION"))
        .about(whole.get_about().cloned().unwrap_or_default())
        .args(whole.get_arguments())
        .subcommands(whole.get_subcommands().filter(|command| !command.is_hide_set()))
        .subcommand_required(true)
        .disable_help_subcommand(true)
}

#[cfg(target_os = "linux")]
fn public_daemon_command() -> clap::Command {
    let whole = jetgov_daemon::linux::DaemonCli::command();
    let mut command = clap::Command::new("jetgovd")
        .version(env!("CARGO_PKG_VERSION"))
        .about(whole.get_about().cloned().unwrap_or_default())
        .long_about(whole.get_long_about().cloned().unwrap_or_default())
        .args(whole.get_arguments());
    command.build();
    command
}

fn write_page(command: &clap::Command, folder: &Path) -> Result<()> {
    let page = clap_mangen::Man::new(command.clone())
        .source(concat!("jetgov ", env!("CARGO_PKG_VERSION")));
    let mut roff = Vec::new();
    page.render(&mut roff)?;
    files::write_whole(&folder.join(page.get_filename()), &roff)
}
