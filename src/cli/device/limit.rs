//! `jetgov limit`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use jetgov_core::outcome::LimitsState;
use jetgov_core::types::{BoardLimits, Celsius, Hertz, LimitKind, Watts};
use jetgov_daemon::flags::limit_kind;
use jetgov_daemon::global::Global;
use jetgov_daemon::linux::RunDir;
use jetgov_daemon::words::{Describe, parse};
use serde::Serialize;

use crate::cli::output;
use crate::job::linux;
use crate::report;

/// Show, set or clear limits on the running service, for the whole board
///
/// No job is restarted, and the config stays as it is. A limit that is set here lasts until it is
/// cleared or the board reboots. Where the config has a tighter one, that applies. Needs the jetgov group.
#[derive(Debug, clap::Args)]
pub struct LimitArgs {
    /// Keep the module's power under this, such as 15W
    #[arg(long, value_name = "POWER", value_parser = parse::<Watts>)]
    power_budget: Option<Watts>,
    /// Keep the chip's temperature under this, such as 70C
    #[arg(long, value_name = "TEMP", value_parser = parse::<Celsius>)]
    max_temp: Option<Celsius>,
    /// Keep the GPU's clock at or under this, such as 714MHz
    #[arg(long, value_name = "CLOCK", value_parser = parse::<Hertz>)]
    max_clock: Option<Hertz>,
    /// First clear these limits, or all, as far as this command has set them
    #[arg(long, value_name = "LIMIT", num_args = 0..=1, value_delimiter = ',', value_parser = limit_kind())]
    #[arg(default_missing_value = "power-budget,max-temp,max-clock")]
    clear: Vec<LimitKind>,
}

/// The JSON of `jetgov limit`.
#[derive(Serialize)]
struct LimitDocument<'a> {
    #[serde(flatten)]
    state: LimitsState,
    run_time_limits: BoardLimits,
    limit_warnings: &'a BTreeMap<LimitKind, String>,
}

pub fn execute(args: &LimitArgs, global: &Global) -> Result<ExitCode> {
    let asked = BoardLimits {
        power_budget_w: args.power_budget,
        max_temp_c: args.max_temp,
        max_clock_hz: args.max_clock,
    };
    // A service that is out of reach has limits that the config does not show.
    let status = match !args.clear.is_empty()
        || !asked.is_empty()
        || RunDir::new(&global.root).socket().exists()
    {
        true => linux::set_limits(&global.root, asked, args.clear.clone())?,
        false => linux::status(&global.selector())?,
    };
    let state = status.board_limits;
    for tighter in state.limits.each() {
        if asked.each().any(|own| own.kind() == tighter.kind() && own != tighter) {
            log::warn!(
                "{} is tighter, and goes on applying; it is the config's or a job's",
                tighter.describe()
            );
        }
    }
    if asked.max_temp_c.is_some()
        && status.vitals.junction_c.or(status.temp_c.map(Celsius)).is_none()
    {
        log::warn!(
            "no thermal zone can be read, so the GPU will get its lowest clock; check dmesg"
        );
    }
    let document = LimitDocument {
        state,
        run_time_limits: status.run_time_limits,
        limit_warnings: &status.limit_warnings,
    };
    output::result(global, &document, || report::status::limits_text(&status))?;
    Ok(ExitCode::SUCCESS)
}
