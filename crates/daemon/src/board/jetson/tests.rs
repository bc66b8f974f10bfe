#[path = "../../../../../tests/support/tree.rs"]
mod tree;

use std::fs;
use std::path::Path;
use std::time::Duration;

use jetgov_core::types::{Hertz, Knob, Limits, RangeEnd};

use super::Jetson;
use super::*;
use crate::board::Control;

fn mhz(mhz: u32) -> Hertz {
    Hertz::from_mhz(mhz.into())
}

fn describe(root: &Path) -> String {
    let mut board = Jetson::new(root);
    let device = board.discover().unwrap();
    let (gpu, reading) = (device.gpu(), board.read(Duration::ZERO));
    format!(
        "{}, {}, {} clocks from {}, {} up to {}, {} on {} of {} rails, {:?} °C, load {:?}, over-current {:?}",
        device.name.as_deref().unwrap(),
        gpu.id,
        gpu.clocks.len(),
        gpu.full_range(),
        device.power_mode.as_ref().unwrap().name,
        gpu.mode_limits.unwrap().max,
        device.module_power(&reading).unwrap(),
        device.module_rails.as_ref().unwrap().join("+"),
        device.rails.len(),
        reading.temp_c,
        reading.load,
        reading.overcurrent_events,
    )
}

#[test]
fn every_fixture_board_is_understood() {
    let folders = fs::read_dir(tree::boards()).unwrap().map(|entry| entry.unwrap().path());
    let mut lines: Vec<_> = (folders.filter(|path| path.is_dir()))
        .map(|path| path.file_name().unwrap().to_str().unwrap().to_owned())
        .map(|name| format!("{name}: {}", describe(tree::copy_of(&name).path())))
        .collect();
    lines.sort();
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn each_jetpacks_cpu_and_memory_clocks_are_found_with_their_caps() {
    let describe = |name: &str, knob| {
        let root = tree::copy_of(name);
        let controls = Jetson::new(root.path()).controls(knob).unwrap();
        let line = |control: &Control| format!("{} {}", control.id, control.mode_limits.unwrap());
        controls.iter().map(line).collect::<Vec<_>>().join(", ")
    };
    let (capped, free) = ("729.6 to 1113.6 MHz", "729.6 to 1497.6 MHz");
    assert_eq!(describe("agx-xavier-jp4", Knob::Cpu), format!("policy0 {capped}"));
    assert_eq!(describe("agx-orin-jp5", Knob::Cpu), format!("policy0 {capped}, policy4 {capped}"));
    assert!(describe("agx-orin-jp6", Knob::Cpu).ends_with(&format!("policy8 {free}")));
    assert_eq!(describe("agx-xavier-jp4", Knob::Mem), "emc 204 to 1331.2 MHz");
    assert_eq!(describe("agx-orin-jp5", Knob::Mem), "emc 204 to 2133 MHz");
    assert_eq!(describe("agx-orin-jp6", Knob::Mem), "emc 204 to 3199 MHz");
    assert_eq!(describe("agx-orin-jp7", Knob::Mem), "bwmgr 204 to 3199 MHz");
}

#[test]
fn an_orin_that_lists_no_memory_rates_gets_the_known_ones_up_to_its_top() {
    let root = tree::copy_of("agx-orin-jp6");
    let bpmp = root.path().join("sys/kernel/debug/bpmp/debug");
    fs::remove_file(bpmp.join("emc/possible_rates")).unwrap();
    fs::write(bpmp.join("clk/emc/max_rate"), "2133000000").unwrap();
    let mut board = Jetson::new(root.path());
    assert_eq!(board.controls(Knob::Mem).unwrap()[0].full_range().to_string(), "204 to 2133 MHz");
    fs::remove_dir_all(bpmp).unwrap();
    assert!(board.controls(Knob::Mem).unwrap_err().to_string().contains("mount debugfs"));
}

#[test]
fn a_cpu_cooling_device_throttles_its_own_cluster_only() {
    let root = tree::copy_of("agx-orin-jp6");
    let mut board = Jetson::new(root.path());
    board.controls(Knob::Cpu).unwrap();
    fs::write(root.path().join("sys/class/thermal/cooling_device2/cur_state"), "1").unwrap();
    let is_hidden = |policy: &str| {
        let folder = root.path().join("sys/devices/system/cpu/cpufreq").join(policy);
        fs::write(folder.join("scaling_max_freq"), "1113600").unwrap();
        board.state(policy).unwrap().is_max_hidden
    };
    assert_eq!(["policy4", "policy0"].map(is_hidden), [true, false]);
}

#[test]
fn a_cpu_cap_between_two_steps_is_the_nearer_one_that_the_kernel_shows() {
    for (cap_khz, shown_khz, expected_khz) in [
        (1_470_000, 1_497_600, 1_497_600),
        (1_470_000, 1_113_600, 1_113_600),
        (1_200_000, 1_497_600, 1_113_600),
    ] {
        let root = tree::copy_of("agx-orin-jp6");
        let max_file = "sys/devices/system/cpu/cpufreq/policy0/scaling_max_freq";
        let conf = format!(
            "< PARAM TYPE=CLOCK NAME=CPU >\nMAX_FREQ /{max_file}\n\
             < POWER_MODEL ID=0 NAME=A >\nCPU MAX_FREQ {cap_khz}\n"
        );
        fs::write(root.path().join(nvpmodel::CONF), conf).unwrap();
        fs::write(root.path().join(max_file), shown_khz.to_string()).unwrap();
        let controls = Jetson::new(root.path()).controls(Knob::Cpu).unwrap();
        assert_eq!(controls[0].mode_limits.unwrap().max, Hertz(expected_khz * 1000), "{cap_khz}");
    }
}

#[test]
fn a_bad_sensor_gives_an_error_and_never_a_figure() {
    let root = tree::copy_of("agx-orin-jp6");
    let mut board = Jetson::new(root.path());
    let device = board.discover().unwrap();
    let current = root.path().join("sys/class/hwmon/hwmon1/curr1_input");
    for text in ["", "abc", "NaN", "2147483647", "-5000"] {
        fs::write(&current, text).unwrap();
        let error = device.module_power(&board.read(Duration::ZERO)).unwrap_err();
        assert!(error.contains("hwmon1"), "{text}: {error}");
    }
    fs::write(root.path().join("sys/class/hwmon/hwmon1/in3_label"), "VIN_SYS_5V0_EXTRA").unwrap();
    assert!(board.discover().unwrap().module_rails.unwrap_err().contains("no complete set"));
}

#[test]
fn heat_explains_only_the_max_that_its_cooling_state_stands_for() {
    let root = tree::copy_of("agx-orin-jp6");
    let cooler = root.path().join("sys/class/thermal/cooling_device1");
    fs::write(root.path().join("sys/class/devfreq/17000000.gpu/max_freq"), "510000000").unwrap();
    let is_hidden = |state: &str| {
        fs::write(cooler.join("cur_state"), state).unwrap();
        let mut board = Jetson::new(root.path());
        board.discover().unwrap();
        board.state("17000000.gpu").unwrap().is_max_hidden
    };
    assert!(!is_hidden("0"), "the fan is on, which is no cap");
    assert_eq!(["1", "7", "8", "9"].map(is_hidden), [false, false, true, false]);
    // This cooler's states are not the table's steps, so any of them may be the cause.
    fs::write(cooler.join("max_state"), "4").unwrap();
    assert!(is_hidden("1"));
}

#[test]
fn the_gpus_processes_are_listed_once_each_with_their_ancestors() {
    let root = tree::copy_of("agx-orin-jp6");
    let mut board = Jetson::new(root.path());
    board.discover().unwrap();
    assert_eq!(board.gpu_processes(), None);
    let own = std::process::id();
    let folder = root.path().join("sys/kernel/debug/17000000.gpu/fifo");
    fs::create_dir_all(&folder).unwrap();
    let table = format!(
        "chid tsgid pid timeslice\n (usecs) (msecs)\n511 0 0 1024\n\
         510 1 {own} 1024\n509 1 {own} 1024\n508 2 99999999 1024\n"
    );
    fs::write(folder.join("sched"), table).unwrap();
    let [this, unseen] = &board.gpu_processes().unwrap()[..] else { panic!() };
    assert_eq!((this.pid, this.ancestors[0]), (own, std::os::unix::process::parent_id()));
    assert!(this.name.is_some() && unseen.name.is_none() && unseen.ancestors.is_empty());
}

#[test]
fn an_idle_gpus_load_is_read_once_a_second_and_a_sleeping_ones_never() {
    let root = tree::copy_of("agx-orin-jp6");
    let device = root.path().join("sys/class/devfreq/17000000.gpu/device");
    fs::create_dir(device.join("power")).unwrap();
    fs::write(device.join("power/runtime_status"), "active\n").unwrap();
    let mut board = Jetson::new(root.path());
    board.discover().unwrap();
    let mut read = |time_ms, load: &str| {
        fs::write(device.join("load"), load).unwrap();
        board.read(Duration::from_millis(time_ms)).load.unwrap()
    };
    let loads = [(0, "0"), (999, "500"), (1000, "500"), (1499, "900"), (1500, "900")];
    assert_eq!(loads.map(|(time_ms, load)| read(time_ms, load)), [0.0, 0.0, 0.5, 0.5, 0.9]);
    fs::write(device.join("power/runtime_status"), "suspended\n").unwrap();
    assert_eq!(read(9000, "900"), 0.0);
}

#[test]
fn a_cap_just_under_a_step_stands_for_it_unless_the_table_is_fine() {
    let meant = |table_mhz: [f64; 2], cap_mhz: u64| {
        let clocks = table_mhz.map(Hertz::from_mhz).into();
        let control = Control { knob: Knob::Gpu, id: String::new(), clocks, mode_limits: None };
        let conf = format!("< POWER_MODEL ID=1 NAME=A >\nGPU MAX_FREQ {cap_mhz}000000");
        nvpmodel::parse(&conf, 1).unwrap().step_meant(&control).map(Hertz::mhz)
    };
    assert_eq!(meant([1032.75, 1134.75], 1120), Some(1134.75));
    assert_eq!(meant([828.75, 905.25], 900), Some(905.25));
    assert_eq!([meant([612.0, 714.0], 700), meant([612.0, 714.0], 612)], [None; 2]);
    assert_eq!(meant([1296.0, 1305.0], 1300), None);
}

#[test]
fn a_modes_limits_become_table_entries() {
    let clocks = vec![mhz(306), mhz(408), mhz(510)];
    let control = Control { knob: Knob::Gpu, id: String::new(), clocks, mode_limits: None };
    let limits = |lines: &str| {
        let conf = format!(
            "<POWER_MODEL ID=1 NAME=A>\n{lines}\n< POWER_MODEL ID=7 NAME=B >\nGPU MAX_FREQ 1"
        );
        nvpmodel::parse(&conf, 1).unwrap().limits("GPU", 1, &control)
    };
    let range = |min, max| Some(Limits { min: mhz(min), max: mhz(max) });
    assert_eq!(limits("GPU MAX_FREQ -1"), range(306, 510));
    assert_eq!(limits("GPU MAX_FREQ 509999999 # off the table"), range(306, 408));
    assert_eq!(limits("GPU\tMIN_FREQ 400000000\r\nGPU MAX_FREQ 9000000000"), range(408, 510));
    assert_eq!(limits("GPU_POWER MAX_FREQ 306000000"), None);
}

#[test]
fn writes_never_take_min_past_max() {
    let writes = |from: u32, to: u32| {
        Limits::pin(mhz(from)).writes_to(Limits::pin(mhz(to))).map(|write| write.0)
    };
    assert_eq!(writes(408, 816), [RangeEnd::Max, RangeEnd::Min]);
    assert_eq!(writes(816, 408), [RangeEnd::Min, RangeEnd::Max]);
}
