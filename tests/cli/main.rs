//! The real binaries, run as a user runs them. Decisions are tested in virtual time, in
//! tests/simulated.

#[cfg(target_os = "linux")]
#[path = "../support/mod.rs"]
mod support;

mod compare;
mod demo;
mod input;
mod plan;
mod predict;
mod train;

#[cfg(target_os = "linux")]
mod budget;
#[cfg(target_os = "linux")]
mod build_script;
#[cfg(target_os = "linux")]
mod cards;
mod collect;
#[cfg(target_os = "linux")]
mod collect_finish;
#[cfg(target_os = "linux")]
mod collect_plan;
#[cfg(target_os = "linux")]
mod config_watch;
mod crashes;
#[cfg(target_os = "linux")]
mod deploy;
#[cfg(target_os = "linux")]
mod doctor;
#[cfg(target_os = "linux")]
mod faults;
#[cfg(target_os = "linux")]
mod figures;
mod frames;
#[cfg(target_os = "linux")]
mod history;
#[cfg(target_os = "linux")]
mod kills;
#[cfg(target_os = "linux")]
mod knobs;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod metrics;
#[cfg(target_os = "linux")]
mod modes;
mod monitor;
#[cfg(target_os = "linux")]
mod nvml;
#[cfg(target_os = "linux")]
mod parsers;
#[cfg(target_os = "linux")]
mod phases;
#[cfg(target_os = "linux")]
mod price;
#[cfg(target_os = "linux")]
mod progress;
#[cfg(target_os = "linux")]
mod proxy;
#[cfg(target_os = "linux")]
mod refine;
#[cfg(target_os = "linux")]
mod run;
#[cfg(target_os = "linux")]
mod self_test;
#[cfg(target_os = "linux")]
mod serve;
#[cfg(target_os = "linux")]
mod service;
#[cfg(target_os = "linux")]
mod terminal;
#[cfg(target_os = "linux")]
mod tree_in_use;
#[cfg(target_os = "linux")]
mod verbose;
