//! Tables, terminal plots and HTML.

pub mod adaptive;
pub mod comparison;
pub mod curve;
pub mod excursions;
pub mod html;
pub mod rules;
pub mod schedule;
pub mod selection;
pub mod status;
pub mod table;
pub mod ticker;
pub mod trial;
