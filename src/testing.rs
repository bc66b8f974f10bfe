//! What the unit tests share.

use std::sync::LazyLock;

use crate::dataset::{self, Curve, Platform};
use crate::policy::Capabilities;
use crate::units::Hertz;

pub fn mhz(mhz: u32) -> Hertz {
    Hertz::from_mhz(f64::from(mhz))
}

pub fn shipped_curve(workload: &str) -> Curve {
    static CURVES: LazyLock<Vec<Curve>> = LazyLock::new(dataset::shipped);
    CURVES.iter().find(|curve| curve.workload == workload).unwrap().clone()
}

/// An AGX Orin's table, with one rail.
pub fn orin_capabilities() -> Capabilities {
    let table: Vec<_> = shipped_curve("bert-base/sst2").points.into_keys().collect();
    let rails = vec!["VDD_IN".to_owned()];
    Capabilities {
        platform: Platform {
            board: Some("agx-orin".into()),
            power_mode: Some("MAXN".into()),
            rails: rails.clone(),
        },
        rails,
        floor: table[0],
        cap: table[10],
        table,
        cap_reason: None,
        found_pinned: false,
        is_card: false,
        others: Default::default(),
        barred: Default::default(),
    }
}
