//! The schedule as JSON.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use jetgov_core::model::Schedule;

use crate::files;
use crate::words::Describe;

const LIMIT_BYTES: u64 = 1 << 20;

pub fn load(path: &Path) -> Result<Schedule> {
    let text = files::read_text(path, LIMIT_BYTES)?;
    parse(&text).with_context(|| format!("cannot use {} as a schedule", path.display()))
}

pub fn save(schedule: &Schedule, path: &Path) -> Result<()> {
    let text = checked_text(schedule)
        .map_err(|fault| anyhow!("cannot make a schedule: {fault}; use fewer or shorter names"))?;
    files::write_whole(path, text.as_bytes())
}

fn checked_text(schedule: &Schedule) -> Result<String> {
    schedule.check().map_err(|fault| anyhow!(fault.describe()))?;
    let text = serde_json::to_string_pretty(schedule)? + "\n";
    ensure!(
        text.len() as u64 <= LIMIT_BYTES,
        "it is larger than the limit of {} KiB",
        LIMIT_BYTES >> 10
    );
    Ok(text)
}

fn parse(text: &str) -> Result<Schedule> {
    const REMEDY: &str = "make one with `jetgov plan PROFILE --out FILE`";
    let json: serde_json::Value = serde_json::from_str(text)
        .map_err(|error| anyhow!("it is not whole JSON ({error}); {REMEDY}"))?;
    ensure!(
        json["format"] == Schedule::FORMAT,
        "it lacks \"format\": {:?}; {REMEDY}",
        Schedule::FORMAT
    );
    // Before the keys, which a newer version may have changed.
    ensure!(
        json["version"].as_u64().is_none_or(|version| version <= Schedule::VERSION),
        "its format version {} is newer than this jetgov; upgrade jetgov, or {REMEDY}",
        json["version"]
    );
    let checked = || -> Result<Schedule> {
        let schedule = serde_json::from_str(text)?;
        checked_text(&schedule)?;
        Ok(schedule)
    };
    checked().map_err(|error| anyhow!("{error}; correct it, or {REMEDY}"))
}

#[cfg(test)]
mod tests {
    use jetgov_core::types::Hertz;

    use super::*;

    const FROZEN: &str = include_str!("../../../../tests/fixtures/formats/schedule-v1.json");

    #[test]
    fn the_first_format_still_loads_and_survives_a_message() {
        let schedule = parse(FROZEN).unwrap();
        assert_eq!(schedule.phases["forward"].to_string(), "1300.5/2133 MHz");
        assert_eq!(schedule.phases["load"].to_string(), "306 MHz");
        assert_eq!(schedule.single_clock.unwrap().gpu_hz, Hertz(1_224_000_000));
        let message = serde_json::to_string(&schedule).unwrap();
        assert_eq!(serde_json::from_str::<Schedule>(&message).unwrap(), schedule);
    }

    #[test]
    fn a_faulty_schedule_is_refused_with_its_cause() {
        let many =
            (0..Schedule::MAX_PHASES).map(|n| format!("\"{n}\": {{\"gpu_hz\": 306000000}},"));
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
            let error = parse(&text).unwrap_err().to_string();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
