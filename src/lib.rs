//! A GPU frequency governor for NVIDIA Jetson.
//!
//! The stable interfaces are the command line, its JSON, the socket protocol and the file formats.
//! The library exports only the entry point, so that everything behind it can change.

// Without a board, much of the governor is reached only by the demo.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod board;
mod cli;
mod compare;
mod dataset;
mod doctor;
mod files;
#[cfg(all(test, not(fuzzing), target_os = "linux"))]
mod fuzz;
#[cfg(fuzzing)]
pub mod fuzz;
mod goal;
mod learn;
mod measure;
mod model;
mod monitor;
mod percent;
mod plan;
mod policy;
mod report;
mod service;
#[cfg(test)]
mod testing;
mod text;
mod units;
mod workload;

pub use cli::main;
