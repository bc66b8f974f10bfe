use std::fs;
use std::path::PathBuf;

use jetgov_core::types::Joules;
use jetgov_daemon::formats::Row;

use super::{FROZEN, WITH_WORK, rows};
use crate::dataset::{Appender, read_rows};

fn file(contents: Option<&[u8]>) -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("data.csv");
    contents.inspect(|contents| fs::write(&path, contents).unwrap());
    (folder, path)
}

/// The rows that `open` found in `text`, and the file after `row` was added.
fn continued(text: &str, row: &Row) -> (Vec<Row>, String) {
    let (_folder, path) = file(Some(text.as_bytes()));
    let (mut appender, found) = Appender::open(&path, &[]).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), text);
    appender.append(row).unwrap();
    (found, fs::read_to_string(&path).unwrap())
}

#[test]
fn the_latest_format_is_written_byte_for_byte() {
    let (folder, path) = file(None);
    let rows = rows(WITH_WORK);
    let labels = Vec::from_iter(rows[0].rail_j.keys().cloned());
    let (mut appender, found) = Appender::open(&path, &labels).unwrap();
    assert_eq!((found.len(), fs::read_dir(folder.path()).unwrap().count()), (0, 0));
    rows.iter().for_each(|row| appender.append(row).unwrap());
    assert_eq!(fs::read_to_string(&path).unwrap(), WITH_WORK);
    assert_eq!(rows[0].workload, "=invented");
}

#[test]
fn a_row_is_replaced_in_its_place_and_the_others_stay() {
    let (_folder, path) = file(Some(FROZEN.as_bytes()));
    let (mut appender, mut expected) = Appender::open(&path, &[]).unwrap();
    let told = Row { work: Some(7.0), ..expected[0].clone() };
    let corrected = Row { work: Some(8.0), time_work: Some(9.0), ..told.clone() };
    appender.append(&told).unwrap();
    appender.append(&expected[1]).unwrap();
    appender.replace(&[(told, corrected.clone())]).unwrap();
    expected.extend([corrected, expected[1].clone()]);
    assert_eq!(read_rows(&path).unwrap(), expected);
}

#[test]
fn a_file_keeps_its_order_its_line_ends_and_its_own_columns() {
    let row = &rows("workload,gpu_hz,energy_j,steps\nb,1300500000,2.5,7")[0];
    let old =
        "\u{feff}My runs\r\nEnergy (J),Note,GPU MHz,Workload\r\n1,\"x, y\",612,a\r\n# end\r\n";
    let new = "\u{feff}My runs\r\nEnergy (J),Note,GPU MHz,Workload,steps\r\n1,\"x, y\",612,a,\r\n\
               # end,,,,\r\n2.5,,1300.5,b,7\r\n";
    assert_eq!(continued(old, row).1, new);
    assert_eq!(rows(new)[1], *row);
}

#[test]
fn a_file_cut_at_any_byte_loses_no_whole_row_and_gains_no_false_one() {
    let whole = rows(FROZEN);
    let ends: Vec<_> = FROZEN.match_indices('\n').map(|(at, _)| at).collect();
    for cut in ends[1]..=ends[2] + 1 {
        let (found, text) = continued(&FROZEN[..cut], &whole[2]);
        assert_eq!(found, whole[..if cut < ends[2] { 1 } else { 2 }], "{cut}");
        assert_eq!(rows(&text), [found, vec![whole[2].clone()]].concat(), "{cut}");
    }
}

#[test]
fn a_torn_line_is_kept_as_a_comment() {
    let row = &rows("workload,energy_j,gpu_hz\nb,2,612000000")[0];
    let (_, text) = continued("workload,energy_j,gpu_hz\na,26", row);
    assert_eq!(text, "workload,energy_j,gpu_hz\n\"# cut short: a,26\",,\nb,2,612000000\n");
}

#[test]
fn a_quote_left_open_in_the_last_row_is_refused_before_it_takes_in_new_rows() {
    let (_folder, path) = file(Some(b"workload,gpu_mhz,energy_j,note\na,612,1,\"5 inch fan\n"));
    let error = Appender::open(&path, &[]).err().unwrap();
    assert!(format!("{error:#}").contains("never closed"), "{error:#}");
}

#[test]
fn a_file_that_is_saved_anew_during_a_sweep_is_followed() {
    let (_folder, path) = file(None);
    let rows = rows("workload,gpu_hz,energy_j\na,auto,1\nb,auto,2\n");
    let (mut appender, _) = Appender::open(&path, &[]).unwrap();
    appender.append(&rows[0]).unwrap();
    fs::write(&path, "energy_j,gpu_hz,workload\n1,auto,a").unwrap();
    appender.append(&rows[1]).unwrap();
    assert_eq!(read_rows(&path).unwrap(), rows);
}

#[test]
fn a_faulty_row_cannot_spoil_the_file() {
    let (_folder, path) = file(Some(FROZEN.as_bytes()));
    let (mut appender, found) = Appender::open(&path, &[]).unwrap();
    for energy_j in [0.0, f64::NAN].map(Joules) {
        assert!(appender.append(&Row { energy_j, ..found[0].clone() }).is_err());
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), FROZEN);
}

#[test]
fn what_cannot_be_continued_is_refused_on_opening() {
    for (contents, complaint) in [
        (&b"import torch\n"[..], "no header"),
        (b"workload;gpu_hz;energy_j\na;auto;1\n", "commas between cells"),
        (b"workload,gpu_hz,energy_j\na,auto,\"1,5\"\n", "points in numbers"),
        (b"\xff\xfew\0o\0", "not UTF-8"),
    ] {
        let (_folder, path) = file(Some(contents));
        let error = format!("{:#}", Appender::open(&path, &[]).err().unwrap());
        assert!(error.contains(complaint) && error.contains("new file"), "{error}");
    }
    let (folder, path) = file(None);
    assert!(Appender::open(folder.path(), &[]).is_err());
    assert!(Appender::open(&path.join("below.csv"), &[]).is_err());
}

/// Runs itself again under a limit on file size, which cuts a write short as a full disk does.
#[cfg(unix)]
#[test]
fn a_row_that_does_not_fit_on_the_disk_is_rolled_back() {
    const VARIABLE: &str = "JETGOV_TEST_SMALL_FILE";
    let row = rows(FROZEN).remove(0);
    if let Some(path) = std::env::var_os(VARIABLE) {
        let (mut appender, _) = Appender::open(path.as_ref(), &[]).unwrap();
        let error = (0..100).find_map(|_| appender.append(&row).err()).unwrap();
        return assert!(error.to_string().contains("have space"), "{error}");
    }
    let (_folder, path) = file(None);
    let limited = std::process::Command::new("sh")
        .args(["-c", "trap '' XFSZ; ulimit -f 4; exec \"$0\" a_row_that_does_not_fit"])
        .arg(std::env::current_exe().unwrap())
        .env(VARIABLE, &path)
        .output()
        .unwrap();
    assert!(limited.status.success(), "{limited:?}");
    let text = fs::read_to_string(&path).unwrap();
    assert!(text.ends_with('\n'));
    assert_eq!(rows(&text), vec![row; text.lines().count() - 1]);
}
