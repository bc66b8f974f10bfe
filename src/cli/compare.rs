//! `jetgov compare`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::data::DataFlags;
use super::{Global, output};
use crate::model::Model;
use crate::units::Hertz;
use crate::{compare, files, report};

/// Set the tree against the stock governor, the top clock, a fixed clock and the best possible
#[derive(Debug, clap::Args)]
pub struct Args {
    /// CSV datasets, as `jetgov collect` writes them
    #[arg(value_name = "DATA", required = true)]
    datasets: Vec<PathBuf>,
    /// Score this tree instead of cross-validating
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    /// The fixed clock, such as 714MHz [default: the best for the tree's training data]
    #[arg(long, value_name = "CLOCK")]
    fixed: Option<Hertz>,
    /// Also write a report: one page with the curves, the picks and the tree
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    data: DataFlags,
}

pub fn execute(args: &Args, global: &Global) -> Result<ExitCode> {
    check_report_path(args)?;
    let model = args.model.as_deref().map(Model::load).transpose()?;
    let curves = args.data.load(&args.datasets)?;
    let comparison = compare::curves(&curves, compare::Options { model, fixed: args.fixed })?;
    comparison.warnings.iter().for_each(output::warn);
    if let Some(path) = &args.html {
        files::write_whole(path, report::html::comparison::page(&comparison)?.as_bytes())?;
        output::note(format_args!("wrote {}", path.display()));
    }
    output::result(global, &comparison, || report::comparison::text(&comparison))?;
    Ok(ExitCode::SUCCESS)
}

/// `--html *.csv`, or a forgotten name, must not cost the user a dataset.
fn check_report_path(args: &Args) -> Result<()> {
    let Some(path) = &args.html else { return Ok(()) };
    let Ok(target) = path.canonicalize() else { return Ok(()) };
    let mut inputs = args.datasets.iter().chain(&args.model).flat_map(|input| input.canonicalize());
    let is_csv = target.extension().is_some_and(|end| end.eq_ignore_ascii_case("csv"));
    ensure!(
        !is_csv && !inputs.any(|input| input == target),
        "the report would replace {}; give --html a name such as report.html",
        path.display()
    );
    Ok(())
}
