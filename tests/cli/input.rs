//! A dataset that went through a spreadsheet, or was typed by hand, gives the same model.

use std::fs;
use std::process::Command;

const CLEAN: &str = include_str!("../../datasets/orin-finetune.csv");
const PARAMS: usize = 4;
const CLOCK: usize = 11;
const ENERGY: usize = 12;

/// The model file, or the error.
fn train(data: impl AsRef<[u8]>) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("data.csv"), data).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_jetgov"))
        .args(["train", "data.csv", "--out", "model.json", "--max-depth", "2", "--min-leaf", "2"])
        .current_dir(&folder)
        .output()
        .unwrap();
    let model = fs::read_to_string(folder.path().join("model.json"));
    assert_eq!(output.status.code(), Some(i32::from(model.is_err())));
    model.map_err(|_| String::from_utf8(output.stderr).unwrap())
}

/// The clean data with each row's cells changed, and joined by `separator`.
fn rewritten(separator: &str, change: impl Fn(&mut Vec<String>)) -> String {
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let rows = rows.lines().map(|row| {
        let mut cells = row.split(',').map(String::from).collect();
        change(&mut cells);
        cells.join(separator) + "\n"
    });
    format!("{}\n{}", header.replace(',', separator), String::from_iter(rows))
}

fn with_clocks(job: impl Fn(f64) -> String) -> String {
    rewritten(",", |cells| {
        if let Ok(hz) = cells[CLOCK].parse() {
            cells[CLOCK] = job(hz);
        }
    })
}

fn with_thousands(separator: &str, group: &str, decimal: &str) -> String {
    rewritten(separator, |cells| {
        for at in [PARAMS, CLOCK, ENERGY] {
            let mut text = cells[at].replace('.', decimal);
            let whole = cells[at].find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
            (1..whole).rev().skip(2).step_by(3).for_each(|cut| text.insert_str(cut, group));
            cells[at] = format!("\"{text}\"");
        }
    })
}

#[test]
fn every_spelling_of_the_same_data_gives_the_same_model() {
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let each_line = |change: fn(&str) -> String| String::from_iter(CLEAN.lines().map(change));
    let in_mhz = |text: String| text.replace("gpu_hz", "gpu_mhz");
    let power = rewritten(",", |cells| {
        cells[ENERGY] = format!("{},4", cells[ENERGY].parse::<f64>().unwrap() / 4.0);
    });
    let spellings = [
        ("BOM and CRLF", format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"))),
        ("old Mac line ends", CLEAN.replace('\n', "\r")),
        ("no final newline", CLEAN.trim_end().into()),
        ("decimal commas", CLEAN.replace(',', ";").replace('.', ",")),
        ("padding", CLEAN.replace(',', " ,\u{a0}")),
        ("header case", format!("{}\n{rows}", header.to_uppercase().replace('_', " "))),
        ("units in brackets", CLEAN.replace("energy_j", "Energy (J)")),
        ("titles", format!("sep=,\nRuns, \"May\n,,,\n{CLEAN}")),
        ("empty rows", CLEAN.replace('\n', "\n\n,,,\n")),
        ("a total and a note", format!("{CLEAN}Total,,,,,,,,,,,8950500000,9\nchecked in May\n")),
        ("joined files", CLEAN.replacen("\npythia", &format!("\n{header}\npythia"), 1)),
        ("an extra column", each_line(|line| format!("note,{line},\n"))),
        ("reversed", each_line(|line| Vec::from_iter(line.rsplit(',')).join(",") + "\n")),
        ("English thousands", with_thousands(",", ",", ".")),
        ("German thousands", with_thousands(";", ".", ",")),
        ("French thousands", with_thousands("\t", "\u{202f}", ",")),
        ("exponents", with_clocks(|hz| format!("{:.4}E+09", hz / 1e9))),
        ("rounded exponents", with_clocks(|hz| format!("{hz:.2E}"))),
        ("clocks with units", with_clocks(|hz| format!("{} MHz", hz / 1e6))),
        ("whole MHz", in_mhz(with_clocks(|hz| (hz / 1e6).floor().to_string()))),
        ("tegrastats' MHz", in_mhz(with_clocks(|hz| (hz / 1e6 - 1.0).floor().to_string()))),
        ("millions", CLEAN.replace("109483778", "109.483778M")),
        ("case of names", CLEAN.replacen("bert-base/qnli", "BERT-base/QNLI", 1)),
        ("order of rails", CLEAN.replacen("VDD_GPU_SOC+VDD_CPU_CV", "vdd_cpu_cv + vdd_gpu_soc", 5)),
    ];
    let expected = train(CLEAN);
    assert!(expected.is_ok());
    for (name, text) in spellings {
        assert_ne!(text, CLEAN, "{name}");
        assert_eq!(train(text), expected, "{name}");
    }
    let unicode_text = format!("\u{feff}{}", CLEAN.replace(',', "\t"));
    let utf16 = Vec::from_iter(unicode_text.encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(train(utf16), expected);
    let timed = rewritten(",", |cells| cells.push("4".into()));
    assert_eq!(
        train(power.replace("energy_j", "power_w,time_s")).unwrap(),
        train(timed.replace("energy_j", "energy_j,time_s")).unwrap()
    );
}

#[test]
fn a_faulty_cell_is_named_with_its_line_its_column_and_the_cause() {
    for (row, complaint) in [
        ("a;612;5;1", "line 5, column gpu_hz: \"612\" looks like MHz in a Hz column"),
        ("a;1300500;5;1", "line 5, column gpu_hz: \"1300500\" is not between"),
        ("a;;5;1", "line 5, column gpu_hz: no clock"),
        ("a;auto;NaN;1", "line 5, column energy_j: \"NaN\" is not a number"),
        ("a;auto;0;1", "line 5, column energy_j: \"0\" is not above zero"),
        ("a;auto;-3,5;1", "line 5, column energy_j: \"-3,5\" is not above zero"),
        ("a;auto;3 kJ;1", "line 5, column energy_j: \"3 kJ\" is not a number of J"),
        ("a;auto;1.234;1", "line 5, column energy_j: \"1.234\" could be 1.234 or 1234"),
        ("a;auto;5;2,5", "line 5, column layers: \"2,5\" is not a whole count"),
        (";auto;5;1", "line 5, column workload"),
        ("a;auto;5;1;7", "line 5 has 5 cells but the header has 4"),
        ("a;auto;5;\"1\nb;auto;5;1", "line 5, column 4: a quote opens"),
    ] {
        let text =
            format!("Title\r\nworkload;gpu_hz;energy_j;layers\r\na;306e6;7;1\r\n\r\n{row}\r\n");
        let error = train(text).unwrap_err();
        assert!(error.contains(&format!("data.csv: {complaint}")), "{error}");
    }
}

#[test]
fn a_file_that_is_no_dataset_or_past_a_limit_is_refused() {
    for (text, complaint) in [
        (String::new(), "no header"),
        ("bert,612000000,90\n".into(), "no header"),
        ("run,watts\n1,9\n".into(), "no column workload and no column gpu_hz"),
        ("run,watts\n1,9\n".into(), "rename one of \"run\", \"watts\""),
        ("PK\x03\x04\0\0".into(), "as CSV"),
        ("workload,gpu_hz,joules\n".into(), "no column energy_j"),
        ("workload,gpu_hz,energy_j,Energy (J)\n".into(), "columns 3 and 4 are both energy_j"),
        ("workload,gpu_hz,energy_j\n".into(), "no rows"),
        (format!("{}{CLEAN}", ",".repeat(1000)), "limit of 1000 columns"),
        (format!("{CLEAN}{}", "x".repeat(65_537)), "line 126 is longer than the limit"),
        (format!("{CLEAN}{}", "\n".repeat(2_000_000)), "limit of 2000000 lines"),
    ] {
        let error = train(text).unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
}
