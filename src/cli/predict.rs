//! `jetgov predict`.

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn execute(_: &Args, _: &super::Global) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("predict is not built yet")
}
