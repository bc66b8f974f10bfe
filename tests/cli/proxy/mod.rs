//! `jetgov proxy`, with each test playing the client, the server and the governor.

mod ending;
mod events;
mod failures;
mod limits;
mod rig;
mod service;
mod transparency;
mod work;
