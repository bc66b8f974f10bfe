//! The tree and the goal that a `run` on this machine would have.

use anyhow::Result;
use jetgov_core::governor::Options;
use jetgov_daemon::config;
use jetgov_daemon::global::Global;

/// What gives jobs their first clock today, which a new tree has to beat.
pub fn incumbent(global: &Global) -> Options {
    config::load(&global.root).unwrap_or_else(|error| {
        log::warn!("the config is left out of the verdict: {error:#}");
        Options::default()
    })
}

/// `own` over the config, for a command that is about a tree. It says where that tree is from.
pub fn options(own: &Options, global: &Global) -> Result<Options> {
    let config = match config::load(&global.root) {
        Ok(config) => config,
        Err(error) if own.model.is_some() => {
            log::warn!("the config is left out: {error:#}");
            Options::default()
        }
        Err(error) => {
            let what = "cannot tell which tree is in use (correct the config, or give --model)";
            return Err(error.context(what));
        }
    };
    let options = own.or(&config);
    if let Some(clock) = options.fixed_hz {
        log::warn!(
            "this is about the built-in tree, which `run` does not use here: the config fixes \
             {clock} for the jobs that jetgov governs"
        );
    } else if own.model.is_none() && options.model.is_some() {
        log::info!("the tree is the one that the config names");
    }
    Ok(options)
}
