//! The flag that names a job.

use std::ffi::OsString;

use jetgov_daemon::{procfs, protocol};

use crate::job::command_name;

#[derive(Debug, clap::Args)]
pub struct NameFlag {
    /// The job's name in `status`, the history and the metrics [default: $JETGOV_NAME, else its systemd unit's or its script's]
    #[arg(long, value_name = "NAME", value_parser = checked)]
    name: Option<String>,
}

fn checked(text: &str) -> Result<String, &'static str> {
    protocol::job_name(text).ok_or("give the job a name, as in front-camera")
}

impl NameFlag {
    /// The name that the owner has given in any way.
    pub fn given(&self) -> Option<String> {
        self.stated().or_else(|| protocol::job_name(&procfs::unit("self")?))
    }

    fn stated(&self) -> Option<String> {
        self.name.clone().or_else(|| protocol::job_name(&std::env::var("JETGOV_NAME").ok()?))
    }

    /// What is learnt of the job is kept under its stated name, and else under its whole command.
    pub fn memory_key(&self, command: &[OsString]) -> String {
        self.stated().unwrap_or_else(|| command_name(command))
    }
}
