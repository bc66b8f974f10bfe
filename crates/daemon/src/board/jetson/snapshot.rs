//! The system files that describe a board, for a tree that `--root` opens.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

/// Folders, and the files taken from each; `*` stands for any text. Nothing else is ever copied, and
/// none of these holds a serial number, an address or a host's name.
const ALLOWED: &[(&str, &str)] = &[
    ("etc", "nv_tegra_release nvpmodel.conf nvfancontrol.conf"),
    ("var/lib/nvpmodel", "status"),
    ("proc/device-tree", "compatible model"),
    (
        "sys/class/devfreq/*",
        "available_frequencies min_freq max_freq cur_freq target_freq governor device/load",
    ),
    ("sys/class/devfreq/*/device", "enable_3d_scaling power/runtime_status"),
    (
        "sys/class/hwmon/*",
        "name in*_label in*_input curr*_input power*_input oc*_event_cnt rpm pwm1 fan1_input",
    ),
    ("sys/bus/i2c/drivers/ina3221x/*/iio:device*", "rail_name_* in_power*_input in_voltage*_input"),
    ("sys/class/thermal/thermal_zone*", "type temp"),
    ("sys/class/thermal/cooling_device*", "type cur_state max_state"),
    (
        "sys/devices/system/cpu/cpufreq/policy*",
        "scaling_available_frequencies scaling_*_freq scaling_governor cpuinfo_m*_freq *_cpus",
    ),
    ("sys/kernel", "nvpmodel_emc_cap/emc_iso_cap nvpmodel_clk_cap/emc"),
    (
        "sys/kernel/debug/bpmp/debug",
        "clk/emc/*rate clk/emc/mrq_rate_locked bwmgr/bwmgr_halt emc/possible_rates",
    ),
];
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The files that describe a board. Their paths are relative to the root.
#[derive(Debug, Default)]
pub struct BoardFiles {
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Left out because only root may read them.
    pub denied: Vec<PathBuf>,
}

impl BoardFiles {
    pub fn of(root: &Path) -> Self {
        let mut snapshot = Self::default();
        let patterns = ALLOWED.iter().flat_map(|(folder, files)| {
            files.split(' ').map(move |file| format!("{folder}/{file}"))
        });
        for path in patterns.flat_map(|pattern| matches(root, &pattern)) {
            match read(&root.join(&path)) {
                Ok(contents) => snapshot.files.push((path, contents)),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    snapshot.denied.push(path);
                }
                // An unused channel or a sleeping zone has no value, and so has a missing file.
                Err(_) => {}
            }
        }
        snapshot
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut contents)?;
    Ok(contents)
}

fn matches(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let step = |parent: &PathBuf, part: &str| {
        let Some((start, end)) = part.split_once('*') else { return vec![parent.join(part)] };
        let fits = |name: &String| name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end));
        let entries = fs::read_dir(root.join(parent)).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(fits).map(|name| parent.join(name)).collect()
    };
    let mut paths = pattern.split('/').fold(vec![PathBuf::new()], |parents, part| {
        parents.iter().flat_map(|parent| step(parent, part)).collect()
    });
    paths.retain(|path| root.join(path).is_file());
    paths.sort();
    paths
}
