//! Divides curves for cross-validation, so that relatives are held out together.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::dataset::Curve;

/// Nested validation fits a tree for each pair of folds, so their number has to be bounded.
const MAX_FOLDS: usize = 5;
/// Small datasets can afford more, and lose most from a large fold.
const SMALL_CURVES: usize = 60;
const SMALL_MAX_FOLDS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Workload,
    /// A curve without a `model` goes with its workload.
    Model,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Folds {
    pub groups: usize,
    held: Vec<Vec<usize>>,
}

impl Folds {
    /// Makes one fold for each group where that is affordable. Gives `None` unless `rows` have two
    /// groups.
    pub fn new(curves: &[Curve], rows: &[usize], grouping: Grouping) -> Option<Self> {
        if grouping == Grouping::Model && rows.iter().all(|&row| curves[row].labels.model.is_none())
        {
            return None;
        }
        let mut groups = groups(curves, rows, grouping);
        let most = if curves.len() <= SMALL_CURVES { SMALL_MAX_FOLDS } else { MAX_FOLDS };
        let mut held = vec![Vec::new(); groups.len().min(most)];
        // Dealt in the order of their names, a sweep's groups could put all of one batch size in
        // one fold.
        fastrand::Rng::with_seed(0).shuffle(&mut groups);
        groups.sort_by_key(|group| Reverse(group.len()));
        for group in &groups {
            held.iter_mut().min_by_key(|fold| fold.len())?.extend(group);
        }
        (groups.len() > 1).then_some(Self { groups: groups.len(), held })
    }

    pub fn count(&self) -> usize {
        self.held.len()
    }

    /// For each fold, the rows to fit on and the rows to score.
    pub fn each(&self) -> impl Iterator<Item = (Vec<usize>, &[usize])> {
        self.held.iter().enumerate().map(|(index, held)| {
            let mut rest = [&self.held[..index], &self.held[index + 1..]].concat().concat();
            rest.sort_unstable();
            (rest, held.as_slice())
        })
    }
}

/// Curves that share a workload are in one group even if they name different models.
fn groups(curves: &[Curve], rows: &[usize], grouping: Grouping) -> Vec<Vec<usize>> {
    let mut leaders: Vec<usize> = (0..rows.len()).collect();
    let mut workloads = BTreeMap::new();
    let mut models = BTreeMap::new();
    for (at, &row) in rows.iter().enumerate() {
        let model =
            if grouping == Grouping::Model { curves[row].labels.model.as_ref() } else { None };
        let same_workload = *workloads.entry(&curves[row].workload).or_insert(at);
        let same_model = model.map_or(at, |model| *models.entry(model).or_insert(at));
        for relative in [same_workload, same_model] {
            let ours = leader(&mut leaders, at);
            let theirs = leader(&mut leaders, relative);
            leaders[ours.max(theirs)] = ours.min(theirs);
        }
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (at, &row) in rows.iter().enumerate() {
        groups.entry(leader(&mut leaders, at)).or_default().push(row);
    }
    groups.into_values().collect()
}

/// The "find" of union-find.
fn leader(leaders: &mut [usize], mut at: usize) -> usize {
    while leaders[at] != at {
        leaders[at] = leaders[leaders[at]];
        at = leaders[at];
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::samples::tests::curve;

    fn labelled(workload: &str, model: Option<&str>) -> Curve {
        let mut curve = curve(workload, &[(400.0, 1.0)]);
        curve.labels.model = model.map(str::to_owned);
        curve
    }

    #[test]
    fn a_shared_workload_joins_two_models() {
        let curves = [("a", Some("x")), ("b", Some("y")), ("b", Some("x")), ("c", None)]
            .map(|(workload, model)| labelled(workload, model));
        let grouped = |grouping| groups(&curves, &[0, 1, 2, 3], grouping);
        assert_eq!(grouped(Grouping::Workload), [vec![0], vec![1, 2], vec![3]]);
        assert_eq!(grouped(Grouping::Model), [vec![0, 1, 2], vec![3]]);
        assert_eq!(Folds::new(&curves, &[0, 1, 2], Grouping::Model), None);
    }

    #[test]
    fn many_groups_share_few_folds_and_none_straddles_one() {
        let curves: Vec<_> = (0..300).map(|row| labelled(&(row % 97).to_string(), None)).collect();
        let rows: Vec<_> = (0..300).collect();
        let folds = Folds::new(&curves, &rows, Grouping::Workload).unwrap();
        assert_eq!((folds.groups, folds.count()), (97, MAX_FOLDS));
        for (fitted, held) in folds.each() {
            assert_eq!(fitted.len() + held.len(), 300);
            assert!(held.iter().all(|held| fitted.iter().all(|row| row % 97 != held % 97)));
        }
        assert_eq!(Folds::new(&curves, &rows, Grouping::Model), None);
    }
}
