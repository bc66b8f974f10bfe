use std::fs;

use jetgov_core::types::{Cost, Joules};

use crate::dataset::{Appender, FileKind, Profile, read};

const FROZEN: &str = include_str!("../../../tests/fixtures/formats/profile-v1.csv");

fn load(text: &str) -> Result<(Profile, Vec<String>), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    Profile::load(file.path()).map_err(|error| format!("{error:#}"))
}

#[test]
fn the_first_format_is_averaged_counted_and_kept_in_order() {
    let (profile, warnings) = load(FROZEN).unwrap();
    let [first, second] = profile.phases.as_slice() else { panic!("{profile:?}") };
    assert_eq!((first.name.as_str(), first.count, second.count), ("load", 1, 4));
    let cost = |time_s, energy_j| Cost { time_s, energy_j: Joules(energy_j) };
    assert_eq!(Vec::from_iter(second.costs.values().copied()), [cost(1.0, 20.0), cost(0.75, 14.0)]);
    assert!(warnings[0].contains("marked heat") && warnings[1].contains("auto"), "{warnings:?}");
}

#[test]
fn appended_rows_make_the_same_profile() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("profile.csv");
    let parsed = read::parse(FROZEN, FileKind::Profile).unwrap();
    let rows = Vec::from_iter(parsed.parts.into_iter().zip(parsed.rows));
    let (mut appender, _) = Appender::open_as(FileKind::Profile, &path, &[]).unwrap();
    rows.iter().for_each(|(part, row)| appender.append_line(Some(part), row).unwrap());
    let (_, again) = Appender::open_as(FileKind::Profile, &path, &[]).unwrap();
    assert_eq!(Vec::from_iter(again.parts.into_iter().zip(again.rows)), rows);
    assert_eq!(Profile::load(&path).unwrap().0, load(FROZEN).unwrap().0);
}

#[test]
fn a_datasets_own_phase_and_count_are_not_read() {
    let rows = super::rows("workload,phase,count,gpu_mhz,energy_j\na,,many,306,1\n");
    assert_eq!(rows, super::rows("workload,gpu_mhz,energy_j\na,306,1\n"));
}

#[test]
fn what_would_mislead_the_plan_is_named() {
    for (extra, rows, complaint) in [
        ("", "", "no row with a time"),
        ("", "a,306,-1,1", "line 2, column time_s: \"-1\" is not above zero"),
        ("", "a,306,1,0", "line 2, column energy_j: \"0\" is not above zero"),
        ("", "a,306,,1", "line 2, column time_s: no time"),
        ("", ",306,1,1", "name the phase"),
        ("", "a,306,1,1\nb,auto,1,1", "\"b\" has no unmarked row"),
        (",count", "a,306,1,1,0", "column count: \"0\" is not above zero"),
        (",count", "a,306,1,1,2\na,408,1,1,3", "the counts 2, 3"),
        (",repeat", "a,306,1,1,12\na,408,1,1,12\nb,306,1,1,1", "name it count"),
        (",workload", "a,306,1,1,x\na,306,1,1,y", "differ in workload"),
        (",cpu_mhz", "a,306,1,1,729\na,306,1,1,2201", "differ in CPU clock"),
        (",power_mode", "a,306,1,1,MAXN\na,306,1,1,15W", "differ in board, power mode"),
    ] {
        let error = load(&format!("phase,gpu_mhz,time_s,energy_j{extra}\n{rows}\n")).unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
}
