//! The schedule file: a setting for each phase, and the best single one to fall back on.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::files;
use crate::percent::Percent;
use crate::units::{Hertz, Setting};

const FORMAT: &str = "jetgov-schedule";
const VERSION: u64 = 1;
const LIMIT_BYTES: u64 = 1 << 20;
const MAX_PHASES: usize = 10_000;

/// A setting that pins the GPU's clock, and perhaps the memory's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Clocks {
    pub gpu_hz: Hertz,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mem_hz: Option<Hertz>,
}

impl Clocks {
    pub(super) fn of(setting: Setting) -> Self {
        let gpu_hz = setting.gpu_hz.expect("a profile's settings pin the GPU's clock");
        Self { gpu_hz, mem_hz: setting.mem_hz }
    }
}

impl fmt::Display for Clocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.mem_hz {
            Some(mem_hz) => write!(f, "{}/{mem_hz}", self.gpu_hz.mhz()),
            None => self.gpu_hz.fmt(f),
        }
    }
}

/// Checked however it was made, by serde too. As JSON it is under 1 MiB.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Contents")]
pub struct Schedule(Contents);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contents {
    format: String,
    version: u64,
    pub phases: BTreeMap<String, Clocks>,
    /// The best setting for the whole step, if any kept the bound.
    pub single_clock: Option<Clocks>,
    /// The bound that it was planned for, against the top clock.
    pub max_slowdown: Option<Percent>,
}

impl Deref for Schedule {
    type Target = Contents;
    fn deref(&self) -> &Contents {
        &self.0
    }
}

impl TryFrom<Contents> for Schedule {
    type Error = anyhow::Error;

    fn try_from(contents: Contents) -> Result<Self> {
        let Contents { format, version, phases, single_clock, .. } = &contents;
        ensure!(format == FORMAT, "its format is not {FORMAT:?}");
        ensure!(*version == VERSION, "this jetgov does not read format version {version}");
        ensure!(
            (1..=MAX_PHASES).contains(&phases.len()),
            "it has {} phases, not 1 to {MAX_PHASES}",
            phases.len()
        );
        ensure!(!phases.contains_key(""), "a phase has no name");
        let settings = phases.values().chain(single_clock);
        for clock in settings.flat_map(|clocks| [Some(clocks.gpu_hz), clocks.mem_hz]).flatten() {
            ensure!(Hertz::PLAUSIBLE.contains(&clock), "{} is not a clock in Hz", clock.0);
        }
        ensure!(
            (serde_json::to_vec_pretty(&contents)?.len() as u64) < LIMIT_BYTES,
            "it is larger than the limit of {} KiB",
            LIMIT_BYTES >> 10
        );
        Ok(Self(contents))
    }
}

impl Schedule {
    pub fn new(
        phases: impl IntoIterator<Item = (String, Clocks)>,
        single_clock: Option<Clocks>,
        max_slowdown: Percent,
    ) -> Result<Self> {
        let (phases, max_slowdown) = (phases.into_iter().collect(), Some(max_slowdown));
        Self::try_from(Contents {
            format: FORMAT.into(),
            version: VERSION,
            phases,
            single_clock,
            max_slowdown,
        })
        .map_err(|fault| anyhow!("cannot make a schedule: {fault}; use fewer or shorter names"))
    }

    pub fn load(path: &Path) -> Result<Self> {
        let text = files::read_text(path, LIMIT_BYTES)?;
        Self::parse(&text).with_context(|| format!("cannot use {} as a schedule", path.display()))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        files::write_whole(path, (serde_json::to_string_pretty(self)? + "\n").as_bytes())
    }

    fn parse(text: &str) -> Result<Self> {
        const REMEDY: &str = "make one with `jetgov plan PROFILE --out FILE`";
        let json: serde_json::Value = serde_json::from_str(text)
            .map_err(|error| anyhow!("it is not whole JSON ({error}); {REMEDY}"))?;
        ensure!(json["format"] == FORMAT, "it lacks \"format\": \"{FORMAT}\"; {REMEDY}");
        // Before the keys, which a newer version may have changed.
        ensure!(
            json["version"].as_u64().is_none_or(|version| version <= VERSION),
            "its format version {} is newer than this jetgov; upgrade jetgov, or {REMEDY}",
            json["version"]
        );
        serde_json::from_str(text).map_err(|error| anyhow!("{error}; correct it, or {REMEDY}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FROZEN: &str = include_str!("../../tests/fixtures/formats/schedule-v1.json");

    #[test]
    fn the_first_format_still_loads_and_survives_a_message() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/formats/schedule-v1.json");
        let schedule = Schedule::load(Path::new(path)).unwrap();
        assert_eq!(schedule.phases["forward"].to_string(), "1300.5/2133 MHz");
        assert_eq!(schedule.phases["load"].to_string(), "306 MHz");
        assert_eq!(schedule.single_clock.unwrap().gpu_hz, Hertz(1_224_000_000));
        let message = serde_json::to_string(&schedule).unwrap();
        assert_eq!(serde_json::from_str::<Schedule>(&message).unwrap(), schedule);
    }

    #[test]
    fn a_faulty_schedule_is_refused_by_serde_and_explained_on_loading() {
        let many = (0..MAX_PHASES).map(|n| format!("\"{n}\": {{\"gpu_hz\": 306000000}},"));
        let many = String::from_iter(many) + "\"load\"";
        let long = format!("\"{}\"", "x".repeat(LIMIT_BYTES as usize));
        for (old, new, complaint) in [
            ("306000000", "306", "306 is not a clock"),
            ("2133000000", "0", "0 is not a clock"),
            ("1224000000", "1224", "1224 is not a clock"),
            ("mem_hz", "mem_mhz", "unknown field"),
            ("\"load\"", "\"\"", "no name"),
            ("\"load\"", &many, "not 1 to 10000"),
            ("\"load\"", &long, "larger than the limit"),
            ("\"version\": 1", "\"version\": 2", "upgrade jetgov"),
            ("-schedule", "-model", "lacks \"format\""),
            ("}", "", "not whole JSON"),
        ] {
            let text = FROZEN.replace(old, new);
            assert!(serde_json::from_str::<Schedule>(&text).is_err(), "{complaint}");
            let error = Schedule::parse(&text).unwrap_err().to_string();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
