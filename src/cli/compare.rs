//! `jetgov compare`.

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn execute(_: &Args, _: &super::Global) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("compare is not built yet")
}
