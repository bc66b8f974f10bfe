//! The engine and the experiments in virtual time.

#[path = "../rigs/mod.rs"]
mod rigs;

mod budget;
mod collect;
mod engine;
mod frames;
mod limits;
mod mixed;
mod phases;
mod self_test;
mod serving;
mod training;
