use jetgov_core::types::Joules;
use jetgov_daemon::formats::{Column, Row};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{FROZEN, rows};
use crate::dataset::layout::Layout;
use crate::dataset::{FileKind, curves, read};

fn energy(text: &str) -> f64 {
    rows(text)[0].energy_j.0
}

#[test]
fn other_numbers_settle_what_three_digits_mean() {
    assert_eq!(energy("workload;gpu_hz;energy_j\na;auto;1.234\nb;auto;2,5\n"), 1234.0);
    assert_eq!(energy("workload;gpu_hz;energy_j\na;auto;1.234\nb;auto;2.5\n"), 1.234);
    assert_eq!(energy("workload;gpu_hz;energy_j\na;612.000.000;1,234\n"), 1.234);
    assert_eq!(energy("workload,gpu_hz,energy_j\na,auto,1.234\n"), 1.234);
}

#[test]
fn a_count_or_a_clock_takes_the_only_reading_that_it_can_have() {
    let row = &rows("workload;gpu_mhz;energy_j;tokens;params\na;1.224;1;4,096;1,5B\n")[0];
    assert_eq!(row.setting.gpu_hz.unwrap().mhz(), 1224.0);
    assert_eq!((row.tokens, row.features.params), (Some(4096), Some(1_500_000_000)));
}

#[test]
fn whatever_is_skipped_or_ignored_is_named() {
    let text =
        "workload,gpu_mhz,energy_j,hiden_size\n\na,306,1,\n#a,408,2,\na,510,,\nTotal,,3,\na,61";
    let parsed = read::parse(text, FileKind::Dataset).unwrap();
    assert_eq!(parsed.rows.len(), 1);
    let warnings = parsed.warnings.join("\n");
    for part in
        ["hidden_size", "4: commented", "5: no energy", "6: a note, units or a total", "7: cut"]
    {
        assert!(warnings.contains(part), "{part}: {warnings}");
    }
}

#[test]
fn collected_rows_read_back_under_any_name_and_a_total_under_them_is_skipped() {
    let frozen = rows(FROZEN);
    let columns = Vec::from_iter(FROZEN.lines().next().unwrap().split(','));
    let total = |clock: &str| {
        let cells = columns.iter().map(|column| match *column {
            "workload" => "Total",
            "gpu_hz" => clock,
            "energy_j" => "999",
            _ => "",
        });
        Vec::from_iter(cells).join(",") + "\n"
    };
    for name in ["Total", "TOTALS", "sub-total", "Grand total", "sum", "mean", "workload", "NA"] {
        let named =
            Vec::from_iter(frozen.iter().map(|row| Row { workload: name.into(), ..row.clone() }));
        let (layout, _) = Layout::of(FROZEN, FileKind::Dataset).unwrap();
        let lines = String::from_iter(named.iter().map(|row| layout.line(None, row)));
        let text = format!("{}\n{lines}", columns.join(","));
        let parsed = read::parse(&text, FileKind::Dataset).unwrap();
        assert_eq!((&parsed.rows, parsed.warnings), (&named, vec![]), "{name}");
        // A sum of clocks can pass for a clock.
        for clock in ["", "918000000"] {
            let parsed = read::parse(&(text.clone() + &total(clock)), FileKind::Dataset).unwrap();
            assert_eq!(parsed.rows, named, "{name}");
            assert!(parsed.warnings[0].contains("a total"), "{name}");
        }
    }
}

fn seeded() -> Config {
    Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_damage_makes_the_reader_panic_or_learn_nonsense(
        edits in prop::collection::vec(
            (0..FROZEN.len(), 0..12usize, "[,;\t\"'\r\n#.eE+0-9 é−\u{a0}\u{feff}-]{0,4}|NaN|inf|1e308|MHz"),
            1..4,
        ),
    ) {
        let mut text: Vec<char> = FROZEN.chars().collect();
        for (at, length, new) in edits {
            text.splice(at.min(text.len())..(at + length).min(text.len()), new.chars());
        }
        if let Ok(parsed) = read::parse(&String::from_iter(text), FileKind::Dataset) {
            for curve in curves(parsed.rows).curves {
                prop_assert!(curve.points.values().all(|point| point.energy_j.0.is_normal()));
                prop_assert!(curve.best().1.energy_j.0 > 0.0);
                crate::report::curve::draw(&curve);
            }
        }
    }

    #[test]
    fn any_name_and_energy_read_back_as_written(
        workload in "[=+@#'\", ;\ta-cé-]{0,6}[=#'\",a-cé]",
        energy_j in 1e-9..1e9f64,
    ) {
        let row = Row { workload, energy_j: Joules(energy_j), ..Row::default() };
        let (layout, header) = Layout::prepare(&Layout::header(&Column::standard(&[])), FileKind::Dataset, &[]).unwrap();
        prop_assert_eq!(rows(&(header + &layout.line(None, &row))), [row]);
    }
}
