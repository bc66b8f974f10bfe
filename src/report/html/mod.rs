//! Reports as one self-contained page. maud escapes all text, and plotters does so in a plot.

pub mod comparison;
pub(crate) mod history;
pub mod page;
pub mod trace;
pub mod tree;
