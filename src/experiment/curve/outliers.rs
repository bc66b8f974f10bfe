//! Which window of a sweep to measure again, as a cold start or a passing disturbance spoiled it.

use std::collections::BTreeMap;

use jetgov_core::outcome::Visit;
use jetgov_core::types::Setting;

/// A setting's repeats disagree if they span more than this logarithm, and this many times the
/// span that is usual in the curve.
const LEAST_SPAN: f64 = 0.03;
const USUAL_SPANS: f64 = 2.0;

/// Finds, for each setting whose repeats disagree, the visit that lies furthest from the rest. The
/// worst comes first. `windows` has each visit's energy for the same work.
pub fn find(windows: &[(Visit, f64)]) -> Vec<Visit> {
    let mut by_setting: BTreeMap<Setting, Vec<(f64, Visit)>> = BTreeMap::new();
    for (visit, energy) in windows {
        by_setting.entry(visit.setting).or_default().push((energy.ln(), *visit));
    }
    let mut spans = Vec::new();
    for mut repeats in by_setting.into_values().filter(|repeats| repeats.len() > 1) {
        repeats.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (least, most) = (repeats[0], repeats[repeats.len() - 1]);
        // Of two, the dearer is blamed: a disturbance seldom saves energy.
        let middle = repeats[(repeats.len() - 1) / 2].0;
        let odd = if most.0 - middle >= middle - least.0 { most } else { least };
        spans.push((most.0 - least.0, odd.1));
    }
    spans.sort_by(|a, b| b.0.total_cmp(&a.0));
    let usual = spans.get(spans.len() / 2).map_or(0.0, |(span, _)| *span);
    spans.retain(|(span, _)| *span > LEAST_SPAN.max(USUAL_SPANS * usual));
    spans.into_iter().map(|(_, visit)| visit).collect()
}
