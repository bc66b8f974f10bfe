//! What each release promised, held against the real binary. A failure here breaks someone's
//! script, dashboard or stored file: mend the code, and leave the frozen data as it is.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod events;
mod flags;
mod formats;
mod frozen;
mod json;
mod metrics;
mod rig;
mod shape;
mod upgrade;
