//! Tables, terminal plots and HTML.

pub mod curve;
pub mod rules;
pub mod selection;
pub mod table;
