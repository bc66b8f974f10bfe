//! What a board offers, given the limits that it was found with.

use std::collections::BTreeMap;

use jetgov_core::types::{CapReason, Capabilities, FloorReason, Quirk};

use super::SavedLimits;
use crate::board::DeviceInfo;

pub(super) fn capabilities(device: &DeviceInfo, saved: &SavedLimits) -> Capabilities {
    let gpu = device.gpu();
    let cap = saved.ceiling(gpu);
    let is_modes = gpu.mode_limits.is_some_and(|limits| limits.max == cap);
    let cap_reason = match &device.power_mode {
        _ if cap == gpu.full_range().max => None,
        Some(mode) if is_modes => Some(CapReason::PowerMode {
            cap,
            name: mode.name.clone(),
            maxn_id: mode.maxn_id.filter(|id| *id != mode.id),
        }),
        _ => Some(CapReason::Found { cap }),
    };
    let floor = saved.floor(gpu);
    let floor_reason = match &device.power_mode {
        _ if floor == gpu.full_range().min => None,
        Some(mode) if gpu.mode_limits.is_some_and(|limits| limits.min >= floor) => {
            Some(FloorReason::PowerMode(mode.name.clone()))
        }
        _ => Some(FloorReason::Found),
    };
    Capabilities {
        platform: device.platform(),
        rails: device.rails.clone(),
        sensor_lag: device.sensor_lag,
        table: gpu.clocks.clone(),
        floor,
        floor_reason,
        cap,
        cap_reason,
        found_pinned: saved.found.is_pin() || device.quirks.iter().any(Quirk::stops_stock_governor),
        quirks: device.quirks.clone(),
        is_card: device.is_card,
        others: BTreeMap::new(),
        barred: BTreeMap::new(),
    }
}
