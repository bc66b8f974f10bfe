//! A GPU frequency governor for NVIDIA Jetson.
//!
//! The stable interfaces are the command line, its JSON, the socket protocol and the file formats.
//! The library exports only the entry point, so that everything behind it can change.

#![allow(dead_code)]

mod cli;
mod compare;
mod dataset;
mod files;
mod learn;
mod model;
mod report;
mod text;
mod units;
mod workload;

pub use cli::main;
