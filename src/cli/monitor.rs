//! `jetgov monitor`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use jetgov_core::types::Watts;
use jetgov_daemon::global::Global;
use jetgov_daemon::status::Status;
use jetgov_daemon::words::parse;

use super::{device, output, positive_time};
use crate::monitor::{self, MonitorSummary, Report, Span, TraceStats, TraceWriter};
use crate::report::excursions;
use crate::report::html::trace;
use crate::report::live::{LiveView, Size};
use crate::report::ticker::Ticker;

/// The default interval is about the sensor's lag.
const DEFAULT_INTERVAL: Duration = Duration::from_millis(500);
/// Each reading costs the board a few milliseconds of I2C.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);

/// Watch power, clock and heat, live or from a file, and report excursions over a limit
///
/// A live watch changes nothing, and goes through the service if that is up. In a terminal it shows
/// graphs and the jobs, and in a pipe a line for each reading. Ctrl-C ends it with the report.
#[derive(Debug, clap::Args)]
pub struct MonitorArgs {
    /// A log of tegrastats, or a CSV trace from --out or another program, instead of this board
    #[arg(conflicts_with_all = ["duration", "out"])]
    file: Option<PathBuf>,
    /// Report each time that power is over this, such as 30W
    #[arg(long, value_name = "POWER", value_parser = parse::<Watts>)]
    limit: Option<Watts>,
    /// Stop after this long, such as 10min
    #[arg(long, value_name = "TIME", value_parser = positive_time)]
    duration: Option<Duration>,
    /// The time between readings [default: 500ms], or between the lines of a tegrastats log
    /// whose timestamps do not tell
    #[arg(long, value_name = "TIME", value_parser = positive_time)]
    interval: Option<Duration>,
    /// Add every reading to this CSV file
    #[arg(long, value_name = "CSV")]
    out: Option<PathBuf>,
    /// Also write a page that draws power, clock and temperature over time
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn execute(args: &MonitorArgs, global: &Global) -> Result<ExitCode> {
    let inputs = Vec::from_iter(args.file.iter().chain(&args.out).cloned());
    args.html.as_deref().map(|path| output::check_page_path(path, &inputs)).transpose()?;
    match &args.file {
        Some(path) => print(&read(path, args)?, args, global)?,
        None => watch(args, global)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print(report: &Report, args: &MonitorArgs, global: &Global) -> Result<()> {
    output::result(global, report, || excursions::text(report))?;
    args.html.iter().try_for_each(|path| output::write_page(path, &trace::page(report)?))
}

fn read(path: &Path, args: &MonitorArgs) -> Result<Report> {
    let name = path.display();
    let MonitorSummary { report, warnings } = monitor::summarise(path, args.interval, args.limit)?;
    warnings.iter().for_each(|warning| log::warn!("{name}: {warning}"));
    ensure!(
        report.power_w.is_some() || args.limit.is_none(),
        "{name} has no reading of power to hold against the limit; record it again, with \
         sudo or with the service up"
    );
    Ok(report)
}

fn watch(args: &MonitorArgs, global: &Global) -> Result<()> {
    let interval = args.interval.unwrap_or(DEFAULT_INTERVAL);
    ensure!(
        interval >= SHORTEST_INTERVAL,
        "the sensors can't be read that often; give an --interval of at least {SHORTEST_INTERVAL:?}"
    );
    let mut watch = None;
    let ended =
        device::observe(&global.selector(), interval, args.duration, &mut |time, status| {
            match &mut watch {
                Some(watch) => watch,
                None => watch.insert(LiveMonitor::begin(args, interval, status)?),
            }
            .take(time, status, global)
        });
    // What was seen before a failure is still reported.
    if let Some(LiveMonitor { stats, rails, module, interval_s, .. }) = watch {
        if !global.json {
            output::print("")?;
        }
        print(&stats.finish(&rails, module, interval_s), args, global)?;
    }
    ended
}

struct LiveMonitor {
    rails: Vec<String>,
    module: Vec<String>,
    interval_s: f64,
    last_s: Option<f64>,
    stats: TraceStats,
    ticker: Ticker,
    /// In a terminal, it takes the ticker's place.
    view: Option<LiveView>,
    recorder: Option<TraceWriter>,
}

impl LiveMonitor {
    fn begin(args: &MonitorArgs, interval: Duration, first: &Status) -> Result<Self> {
        match &first.power_error {
            Some(error) if args.limit.is_some() => bail!("{error}"),
            Some(error) => log::warn!("{error}"),
            None => {}
        }
        let rails = Vec::from_iter(first.rail_w.keys().cloned());
        let open = |path: &Path| {
            let mut new_file = device::NewFile::at(path);
            TraceWriter::open(path, &rails).inspect(|_| new_file.hand_over())
        };
        Ok(Self {
            recorder: args.out.as_deref().map(open).transpose()?,
            module: first.platform.rails.clone(),
            interval_s: interval.as_secs_f64(),
            last_s: None,
            stats: TraceStats::new(args.limit),
            ticker: Ticker::new(&rails, args.limit, &first.vitals),
            view: can_redraw().then(|| LiveView::new(args.limit)),
            rails,
        })
    }

    fn take(&mut self, time: Duration, status: &Status, global: &Global) -> Result<()> {
        let moment = monitor::moment(time, status, &self.rails);
        let step_s = self.last_s.replace(moment.time_s).map(|last_s| moment.time_s - last_s);
        self.stats.add(&moment, Span::live(step_s, self.interval_s));
        if let Some(recorder) = &mut self.recorder {
            recorder.add(&moment, SystemTime::now())?;
        }
        match &mut self.view {
            _ if global.json => Ok(()),
            Some(view) => output::write_out(&view.redraw(moment.time_s, status, &terminal_size())),
            None => output::print(&self.ticker.line(&moment, &status.vitals)),
        }
    }
}

fn can_redraw() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// A serial console tells none.
fn terminal_size() -> Size {
    let size = terminal_size::terminal_size().map(|(width, height)| (width.0, height.0));
    let (columns, rows) = size.unwrap_or((80, 24));
    Size { columns: columns.into(), rows: rows.into() }
}
