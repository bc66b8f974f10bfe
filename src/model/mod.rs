//! The tree file: load, check, predict, explain.
