//! Every decision that jetgov makes: events and time in, a setting and typed notices out.
//!
//! This crate is no public interface, and changes with any release.
//!
//! It has no files, clock or threads: clippy.toml forbids them. It words nothing either. The daemon
//! does that, where a notice is printed.
//!
//! The modules are layers, and each may use only those before it. `.ci/layers` checks that.
#![forbid(unsafe_code)]

pub mod types;

pub mod model;

pub mod measure;

pub mod outcome;

mod fit;

mod account;

pub mod search;

mod limit;

pub mod policy;

pub mod governor;
