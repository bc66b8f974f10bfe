//! Curves, and their CSV.

mod curve;
mod row;

pub use curve::{Basis, Curve, Point};
pub use row::{Platform, Row};
