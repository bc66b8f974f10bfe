//! A stretch of a job's time with one class of work under one arm. A lease cuts all of its time into
//! these, and everything that is learnt or claimed is made from them.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Disturbance, Reading, ShapeHistogram, Snapshot};
use crate::types::{Arm, Class};

/// What ended at the moment of a cut.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Boundary {
    /// The cut fell in the middle of some work, or there was none.
    #[default]
    None,
    /// A pass, a request, or a part of one.
    Pass,
    Step,
}

/// The meter at the moment of a cut.
#[derive(Clone, Debug)]
pub struct Cut {
    pub snapshot: Rc<Snapshot>,
    pub boundary: Boundary,
}

#[derive(Clone, Debug)]
pub struct Interval {
    pub class: Class,
    /// The arm that was really in force, whichever job had asked for it.
    pub arm: Arm,
    /// The job's share of the board's energy.
    pub share: f64,
    pub start: Cut,
    pub end: Cut,
    /// It is that of the whole board.
    pub reading: Reading,
    /// The work that was timed. A prompt's length is told only when its reply ends, so it comes in
    /// an interval of its own, which takes no time.
    pub passes: ShapeHistogram,
    pub marks: BTreeSet<Disturbance>,
}

impl Interval {
    /// Why the clock was not the arm's, if it was not.
    pub fn hidden_by(&self) -> Option<Disturbance> {
        let by_limit = self.marks.iter().copied().find(|mark| mark.is_limit());
        by_limit.or(self.marks.get(&Disturbance::Pin).copied())
    }
}
