//! Tables, plots and HTML.

pub mod adaptive;
#[cfg(target_os = "linux")]
pub mod campaign;
pub mod comparison;
pub mod curve;
pub mod doctor;
pub mod excursions;
pub mod figures;
pub(crate) mod history;
pub mod html;
pub(crate) mod live;
pub mod modes;
pub mod plot;
pub mod recommendation;
pub mod rules;
pub mod run;
pub mod schedule;
pub mod selection;
pub mod status;
pub mod table;
pub mod ticker;
pub mod trial;
pub mod verdict;
mod whole_board;
