//! A tree as rules that a person reads at a glance.
