//! Every decision that jetgov makes: events and time in, a setting and typed notices out.
//!
//! This crate is no public interface, and changes with any release.
//!
//! It has no files, clock or threads: clippy.toml forbids them. It words nothing either. The daemon
//! does that, where a notice is printed.
#![forbid(unsafe_code)]

pub mod arbiter;
pub mod bargain;
pub mod budget;
pub mod capabilities;
mod fit;
pub mod goal;
pub mod governor;
pub mod history;
pub mod job;
pub mod measure;
pub mod model;
pub mod notice;
pub mod parse;
pub mod percent;
pub mod policy;
pub mod probe;
pub mod record;
pub mod schedule;
pub mod setting;
pub mod spec;
pub mod units;
pub mod workload;
