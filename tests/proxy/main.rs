//! `jetgov proxy`, with each test playing the client, the server and the governor.
#![cfg(target_os = "linux")]

mod ending;
mod events;
mod failures;
mod limits;
mod rig;
mod service;
#[path = "../support/mod.rs"]
mod support;
mod transparency;
mod work;
