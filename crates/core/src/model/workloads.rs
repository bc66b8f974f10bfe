//! The names of the workloads that a tree was fitted to.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// This holds some 800 names of the usual length. The service holds a model for every job that
/// brings one.
const MAX_BYTES: usize = 16 << 10;

/// All of the names or none: a part of them would make the rest look held out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workloads(Option<BTreeSet<String>>);

impl Workloads {
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names = BTreeSet::from_iter(names);
        let fits = names.iter().map(|name| name.len()).sum::<usize>() <= MAX_BYTES;
        Self(fits.then(|| names.into_iter().map(str::to_owned).collect()))
    }

    /// Gives `None` if the names are not recorded. As in a dataset, case makes no other workload.
    pub fn contains(&self, name: &str) -> Option<bool> {
        let name = name.to_lowercase();
        Some(self.0.as_ref()?.iter().any(|known| known.to_lowercase() == name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_names_leave_every_workload_in_doubt() {
        let names = Vec::from_iter((0..2000).map(|index| format!("workload-{index}")));
        let first = |count| Workloads::of(names.iter().take(count).map(String::as_str));
        assert_eq!(first(500).contains("Workload-499"), Some(true));
        assert_eq!(first(500).contains("workload-500"), Some(false));
        assert_eq!(first(2000).contains("workload-0"), None);
    }
}
