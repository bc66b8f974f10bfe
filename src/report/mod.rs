//! Tables, terminal plots and HTML.

pub mod rules;
pub mod selection;
