//! `jetgov proxy`.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use jetgov_core::governor::{LeaseSpec, Options};
use jetgov_core::types::{Features, Job};
use jetgov_daemon::flags::PolicyFlags;
use jetgov_daemon::global::Global;

use super::name::NameFlag;
use super::run::{CLOCK_FLAGS, conclude, is_gpu_busy, within_limits};
use crate::experiment::Governed;
use crate::job::linux::{JobCommand, JobOptions, ProcessRuntime};
use crate::job::{NotStarted, supervise};
use crate::proxy::{
    self, PathPrefix, Proxy, ProxyLimits, ProxyRuntime, ProxySettings, Routes, Upstream,
};

/// Govern an unmodified HTTP server, such as llama.cpp or Ollama, by passing its traffic on
///
/// Needs no root if the service is up, and passes the traffic on whether or not it can govern. Ends
/// on SIGTERM; a command gets jetgov's signals, and gives its exit status.
#[derive(Debug, clap::Args)]
pub struct ProxyArgs {
    /// Where clients connect, such as 127.0.0.1:8080; port 0 takes any that is free
    #[arg(long, value_name = "ADDRESS")]
    listen: String,
    /// The server, such as http://127.0.0.1:8081
    #[arg(long, value_name = "URL")]
    to: String,
    /// This path and those below it use no GPU, like the usual health checks; may be repeated
    #[arg(long, value_name = "PATH")]
    ignore: Vec<PathPrefix>,
    /// This path and those below it use the GPU, whatever their names and its load; may be repeated
    #[arg(long, value_name = "PATH")]
    count: Vec<PathPrefix>,
    #[command(flatten)]
    name: NameFlag,
    /// Report everything, and change no clock
    #[arg(long, conflicts_with_all = CLOCK_FLAGS)]
    measure_only: bool,
    /// The server's command and its arguments, if jetgov is to start it
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    policy: PolicyFlags,
}

pub fn execute(args: &ProxyArgs, global: &Global) -> Result<ExitCode> {
    let upstream = Upstream::find(&args.to)?;
    let mut machine = ProcessRuntime::new(global.selector())?;
    let listener = proxy::listen(&args.listen)?;
    // Clients wait meanwhile, as their own requests would pass for other work.
    let found_gpu_busy = is_gpu_busy(&mut machine)?;
    let routes = Routes { ignored: args.ignore.clone(), counted: args.count.clone() };
    let settings =
        ProxySettings { upstream: upstream.clone(), routes, limits: ProxyLimits::default() };
    let proxy = Proxy::start(listener, settings)?;
    log::info!("listening on {}, for the server at {upstream}", proxy.address);
    let mut runtime = ProxyRuntime::new(machine, proxy, &global.selector(), args.name.given());

    let words = Some(&args.command).filter(|words| !words.is_empty());
    let options = JobOptions {
        stdout_to_stderr: global.json,
        name: args.name.given(),
        ..JobOptions::default()
    };
    let job = words.map(|words| JobCommand { words: words.clone(), options }.muted());
    // What is learnt of a server is kept under its name or its command, or else under its address.
    let by_address = ["proxy".into(), upstream.to_string().into()];
    let flags = Job {
        command: Some(args.name.memory_key(words.map_or(&by_address, |it| it))),
        ..Job::default()
    };
    let governed = match args.policy.options() {
        Ok(options) => {
            let options = Options { only_measures: args.measure_only, found_gpu_busy, ..options };
            let spec = LeaseSpec::govern_job(options, flags);
            supervise(&mut runtime, job, &mut Governed::new(spec, false))
        }
        Err(cause) => Err(NotStarted::Ungovernable { job: Box::new(job), cause }),
    };
    let mut outcome = match governed {
        Ok(outcome) => outcome,
        Err(NotStarted::Failed(error)) => return Err(error),
        Err(NotStarted::Ungovernable { job, cause }) => {
            log::warn!("the job runs ungoverned: {cause:#}");
            within_limits(&mut runtime, *job, &args.policy)?
        }
    };
    outcome.record.was_lost |= outcome.failure.is_some();
    Ok(conclude(&outcome, Features::default(), None, global))
}
