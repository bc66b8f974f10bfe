//! The boards, the one writer of their clocks, and the service: all that `jetgovd` is made of.
//!
//! This crate is no public interface, and changes with any release.

pub mod actuator;
pub mod board;
pub mod config;
pub mod engine;
pub mod files;
pub mod flags;
pub mod formats;
pub mod global;
#[cfg(target_os = "linux")]
pub mod linux;
pub mod logging;
pub mod metrics;
pub mod procfs;
pub mod protocol;
pub mod status;
pub mod text;
pub mod words;
pub mod writer;

#[cfg(target_os = "linux")]
pub use linux::main;

#[cfg(not(target_os = "linux"))]
pub fn main() -> std::process::ExitCode {
    logging::init(false);
    log::error!("the service needs the Jetson itself; on this machine use `jetgov`");
    std::process::ExitCode::FAILURE
}
