//! A Jetson module's power sensors. Rails go by the labels that sysfs and tegrastats share.

use std::time::Duration;

use jetgov_core::types::SensorLag;

/// An AGX Orin's INA3221 averages 512 samples, which acts like a first-order filter. The other
/// modules are taken to be alike.
pub const JETSON_SENSOR_LAG: SensorLag = SensorLag(Duration::from_millis(430));

/// The rails that add up to module power, for each family of modules.
const MODULES: [&[&str]; 5] = [
    &["VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"],
    &["VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"],
    &["GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"],
    &["VDD_IN"],
    &["POM_5V_IN"],
];

/// Rails that lie inside one of those, or for Thor's VIN around them: recorded, never added.
const OTHERS: [&str; 9] = [
    "VDDQ_VDD2_1V8AO",
    "VDD_CPU_GPU_CV",
    "VDD_SOC",
    "VDD_CPU",
    "VDD_DDR",
    "VDD_WIFI",
    "POM_5V_GPU",
    "POM_5V_CPU",
    "VIN",
];

/// The rails of the first module that the board `has` all of.
pub fn module_rails(has: impl Fn(&str) -> bool) -> Option<Vec<String>> {
    let labels = MODULES.iter().find(|labels| labels.iter().all(|label| has(label)))?;
    Some(labels.iter().map(|label| label.to_string()).collect())
}

pub fn is_known(label: &str) -> bool {
    MODULES.iter().any(|labels| labels.contains(&label))
        || OTHERS.contains(&label)
        || label.starts_with("VDD_SYS_")
}
