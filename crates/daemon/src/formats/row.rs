//! One measured window: a line of a dataset or of a profile.

use std::collections::BTreeMap;

use jetgov_core::measure::Measurement;
use jetgov_core::types::{Features, Job, Joules, Labels, Platform, Setting};

/// What a profile's line has beside its row, which holds one run of the phase.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Part {
    pub phase: String,
    /// How often the phase runs in a row within one step.
    pub count: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub workload: String,
    /// Tells a listed workload from what its name stood for before the list was changed.
    pub command_id: Option<String>,
    pub labels: Labels,
    pub features: Features,
    pub platform: Platform,
    pub setting: Setting,
    /// Which round of a sweep this is, from 1.
    pub repeat: Option<u32>,
    pub time_s: Option<f64>,
    pub energy_j: Joules,
    pub steps: Option<u64>,
    pub tokens: Option<u64>,
    /// Makes windows with passes of different shapes compare, within one curve.
    pub work: Option<f64>,
    /// Takes the place of `work` for the time alone.
    pub time_work: Option<f64>,
    pub temp_c: Option<f64>,
    /// Energy by rail label, including rails that are not part of `energy_j`.
    pub rail_j: BTreeMap<String, Joules>,
    /// What disturbed the window, such as `heat`. Nothing is learnt from a marked row.
    pub marks: Vec<String>,
}

impl Row {
    /// Gives None if the energy is unknown.
    pub fn of(
        measurement: &Measurement,
        workload: &str,
        job: &Job,
        platform: &Platform,
        setting: Setting,
    ) -> Option<Self> {
        let rails = measurement
            .rail_j
            .iter()
            .map(|(label, energy)| (label.clone(), Joules(round(energy.0))));
        Some(Self {
            workload: workload.to_owned(),
            labels: job.labels.clone(),
            features: job.features,
            platform: platform.clone(),
            setting,
            time_s: Some(round(measurement.time_s)),
            energy_j: Joules(round(measurement.energy_j?.0)),
            steps: Some(measurement.steps).filter(|steps| *steps > 0),
            tokens: measurement.tokens,
            work: measurement.work.map(round).filter(|work| *work > 0.0),
            time_work: measurement.time_work.map(round).filter(|work| *work > 0.0),
            temp_c: measurement.temp_c,
            rail_j: rails.collect(),
            marks: measurement.marks.iter().map(|mark| mark.name().to_owned()).collect(),
            ..Self::default()
        })
    }
}

/// Digits beyond these are noise, and would only clutter the file.
fn round(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}
