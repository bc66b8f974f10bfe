//! `jetgov history`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use chrono::{DateTime, Datelike, Local, NaiveDate, NaiveTime, TimeDelta};
use jetgov_daemon::formats::{STATE_FOLDER, board_day};
use jetgov_daemon::global::Global;
use jetgov_daemon::text::counted;

use super::output;
use crate::history::{self, Price, Run, Summary, WholeBoard};
use crate::report;

/// Show what the runs used and saved, by day, job and model; works without the service
#[derive(Debug, clap::Args)]
pub struct HistoryArgs {
    /// Boards' history.jsonl files, or folders that hold them, instead of this board's own
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only the runs that started since then, such as 7d or 2026-12-01
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<DateTime<Local>>,
    /// The price of a kWh, such as 0.30 or 0.30EUR, to show money too
    #[arg(long, value_name = "PRICE")]
    price: Option<Price>,
    /// Also write one page with a chart
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn execute(args: &HistoryArgs, global: &Global) -> Result<ExitCode> {
    let own = Some(global.root.join(STATE_FOLDER)).filter(|it| !history::stored_in(it).is_empty());
    let paths = if args.files.is_empty() { Vec::from_iter(own) } else { args.files.clone() };
    args.html.as_deref().map(|path| output::check_page_path(path, &paths)).transpose()?;
    let mut loaded = history::read(&paths)?;
    let mut days = match args.files.as_slice() {
        [] => {
            let fresh = global.root.join(board_day::FRESH_FILE);
            history::read_days(
                &[global.root.join(STATE_FOLDER)],
                Some(&fresh),
                &mut loaded.warnings,
            )
        }
        folders => history::read_days(folders, None, &mut loaded.warnings),
    };
    days.retain(|it| args.since.is_none_or(|since| it.day >= since.date_naive()));
    loaded.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    if let Some(last) = loaded.runs.last().filter(|last| Some(last.started) < args.since) {
        log::info!("--since leaves out every run; the last began {}", last.started.format("%F %R"));
    }
    // A board without a battery for its clock starts in 1970, until it has heard the time.
    let undated =
        loaded.runs.iter().filter(|it| it.started.year() <= 1970 && Some(it.started) < args.since);
    let undated: usize = undated.map(|run| run.record.run_count()).sum();
    if undated > 0 {
        log::warn!(
            "--since can't place {} dated 1970, when the board's clock was not set; leave the option \
             out to count them",
            counted(undated, "run")
        );
    }
    let is_cut = |run: &&Run| {
        let is_that_day = |since: DateTime<Local>| {
            run.started < since && run.started.date_naive() == since.date_naive()
        };
        run.record.runs.is_some() && args.since.is_some_and(is_that_day)
    };
    if let Some(run) = loaded.runs.iter().find(is_cut) {
        let day = run.started.date_naive();
        log::warn!(
            "--since leaves out runs of {day}, which are kept only as sums; give `--since {day}` to count them"
        );
    }
    loaded.runs.retain(|run| Some(run.started) >= args.since);
    let whole_board = WholeBoard::of(&days, args.price.as_ref());
    let summary = Summary { whole_board, ..Summary::of(loaded.runs, args.price.clone()) };
    if let Some(path) = &args.html {
        output::write_page(path, &report::html::history::page(&summary))?;
    }
    output::result(global, &summary, || report::history::text(&summary))?;
    Ok(ExitCode::SUCCESS)
}

fn moment(text: &str) -> Result<DateTime<Local>, &'static str> {
    let midnight =
        |day: NaiveDate| day.and_time(NaiveTime::MIN).and_local_timezone(Local).earliest();
    let ago = || TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok();
    let moment = match text {
        "today" => midnight(Local::now().date_naive()),
        _ => text.parse().ok().and_then(midnight).or(text.parse().ok()),
    };
    moment
        .or_else(|| Local::now().checked_sub_signed(ago()?))
        .ok_or("give how long ago, as in 7d or 12h, a date, as in 2026-12-01, or today")
}
