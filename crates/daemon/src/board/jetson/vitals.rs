//! The fan, the supply and the other clocks, for people to look at. The fan is only ever read.

use std::fs;
use std::path::Path;

use jetgov_core::types::Hertz;
use sysfs_class::HwMon;

use super::heat::Heat;
use super::rails::Rail;
use super::sysfs::{Bpmp, CpuPolicy, Devfreq, Device};
use crate::board::Vitals;

pub fn read(root: &Path, rails: &[Rail], heat: &Heat) -> Vitals {
    let fans = HwMon::all_under(root);
    let of_fan = |file: &str| {
        let is_fan = |chip: &&HwMon| chip.name().is_ok_and(|name| name.starts_with("pwm"));
        fans.iter().filter(is_fan).find_map(|chip| chip.number::<u32>(file).ok())
    };
    let cluster_khz = |policy: &CpuPolicy| policy.number::<u32>("scaling_cur_freq").ok();
    let cpu_khz = CpuPolicy::all_under(root).iter().filter_map(cluster_khz).max();
    let mem_hz = (Devfreq::at(Devfreq::folder(root).join("bwmgr")).number("cur_freq"))
        .or_else(|_| Bpmp::at(Bpmp::folder(root)).number("clk/emc/rate"));
    Vitals {
        junction_c: heat.junction().ok(),
        // The sensors sit before the regulators, so the highest voltage is the supply's own.
        supply_v: rails.iter().filter_map(Rail::volts).reduce(f64::max),
        fan_rpm: of_fan("rpm").or_else(|| of_fan("fan1_input")),
        fan_pct: of_fan("pwm1").map(|pwm| (f64::from(pwm.min(255)) / 2.55).round()),
        fan_profile: fan_profile(root),
        cpu_hz: cpu_khz.map(|khz| Hertz(u64::from(khz) * 1000)),
        mem_hz: mem_hz.ok().map(Hertz),
    }
}

fn fan_profile(root: &Path) -> Option<String> {
    let text = fs::read_to_string(root.join("etc/nvfancontrol.conf")).ok()?;
    let rest = text.lines().find_map(|line| line.trim().strip_prefix("FAN_DEFAULT_PROFILE"))?;
    rest.split_whitespace().next().map(str::to_owned)
}
