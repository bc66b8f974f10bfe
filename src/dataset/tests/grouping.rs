use jetgov_core::types::Hertz;

use super::{FROZEN, rows};
use crate::dataset::platform::narrow_to_rails;
use crate::dataset::{Curve, WorkUnit, curves, rail_labels, shipped, single_platform};

fn energies(curve: &Curve) -> Vec<(f64, f64)> {
    curve.points.iter().map(|(clock, point)| (clock.mhz(), point.energy_j.0)).collect()
}

#[test]
fn the_frozen_format_gives_energy_per_token_without_marked_rows_or_other_slices() {
    let loaded = curves(rows(FROZEN));
    let [curve] = loaded.curves.as_slice() else { panic!("{loaded:?}") };
    let expected = [(306.0, 128.0), (612.0, 84.0), (1300.5, 112.0)];
    assert_eq!(energies(curve), expected.map(|(mhz, energy_j)| (mhz, energy_j / 4096.0)));
    assert_eq!((curve.basis, curve.best().1.repeats), (WorkUnit::Token, 2));
    assert_eq!(curve.stock.unwrap().time_s, Some(2.0 / 4096.0));
    assert!(loaded.warnings[0].contains("1 row marked heat, over-current"));
    assert!(loaded.warnings[1].contains("CPU or memory clock varies"));
}

#[test]
fn the_order_of_rows_changes_no_bit() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = String::from("workload,gpu_mhz,energy_j,time_s\n");
    for _ in 0..200 {
        let (name, mhz) = (random.char('a'..='c'), 306 + 102 * random.u32(0..3));
        text += &format!("{name},{mhz},{},{}\n", 1.0 + random.f64(), random.f64());
    }
    let mut rows = rows(&text);
    let first = curves(rows.clone()).curves;
    for _ in 0..5 {
        random.shuffle(&mut rows);
        assert_eq!(curves(rows.clone()).curves, first);
    }
}

#[test]
fn totals_of_unknown_work_are_not_compared_with_counted_ones() {
    let header = "workload,gpu_mhz,energy_j,steps,tokens\n";
    let by_step = curves(rows(&format!("{header}a,306,8,2,100\na,612,9,3,0\n")));
    assert_eq!(energies(&by_step.curves[0]), [(306.0, 4.0), (612.0, 3.0)]);
    let partly = curves(rows(&format!("{header}a,306,8,2,\na,408,9,,\na,612,9,3,\n")));
    assert_eq!(partly.curves, by_step.curves);
    assert!(partly.warnings[0].contains("left out rows"));
}

#[test]
fn a_full_grid_is_cut_at_its_top_cpu_and_memory_clock() {
    let text = "workload,gpu_mhz,cpu_mhz,mem_mhz,energy_j\n\
                a,306,2000,800,1\na,306,1000,1600,2\na,306,2000,1600,3\na,612,2000,1600,4\n";
    assert_eq!(energies(&curves(rows(text)).curves[0]), [(306.0, 3.0), (612.0, 4.0)]);
}

#[test]
fn a_rounded_clock_becomes_a_step_only_of_its_own_board() {
    let clocks = |board: &str, mhz: &[f64]| {
        let lines: Vec<_> = mhz.iter().map(|mhz| format!("a,{board},{mhz},1")).collect();
        let text = format!("workload,board,gpu_mhz,energy_j\n{}", lines.join("\n"));
        Vec::from_iter(curves(rows(&text)).curves[0].points.keys().copied().map(Hertz::mhz))
    };
    assert_eq!(clocks("", &[611.0, 1300.0]), [612.0, 1300.5]);
    assert_eq!(clocks("AGX Orin", &[611.0, 612.0, 1173.0]), [612.0, 1173.0]);
    assert_eq!(clocks("thor", &[711.0, 1017.0]), [711.0, 1017.0]);
    assert_eq!(clocks("", &[711.0, 1575.0]), [711.0, 1575.0]);
    assert_eq!(clocks("tx2", &[114.75, 115.0, 216.0]), [114.75, 216.0]);
}

#[test]
fn a_slipped_digit_is_pointed_out() {
    let loaded = curves(rows("workload,gpu_mhz,energy_j\na,306,2656\na,408,23590\n"));
    assert!(loaded.warnings[0].contains("slipped digit"));
}

#[test]
fn other_rails_pool_with_the_shipped_curves_only_once_summed_alike() {
    let mut own = rows(FROZEN);
    let pooled = |own: &[_]| [shipped(), curves(own.to_vec()).curves].concat();
    let error = single_platform(&pooled(&own)).unwrap_err().to_string();
    assert!(error.contains("mixes rails") && error.contains("--rails"), "{error}");
    assert!(narrow_to_rails(&mut own, &rail_labels("VDD_IN")).is_err());
    narrow_to_rails(&mut own, &rail_labels("vdd_gpu_soc + VDD_CPU_CV")).unwrap();
    assert_eq!(own[0].energy_j.0, 80.0);
    assert_eq!(single_platform(&pooled(&own)).unwrap(), shipped()[0].platform);
}

#[test]
fn figures_in_the_wrong_unit_or_rounded_off_the_table_are_named() {
    let text =
        "workload,board,params,gpu_hz,energy_j\na,agx-orin,110,3E+08,2\na,agx-orin,110,6E+08,1\n";
    let warnings = curves(rows(text)).warnings.join("\n");
    assert!(warnings.contains("not a step of its board") && warnings.contains("write it as 110M"));
    let milliwatts = curves(rows("workload,gpu_mhz,time_s,power_w\na,306,2,6509\na,612,1,14090\n"));
    assert!(milliwatts.warnings[0].contains("milliwatts"));
    let text = "workload,gpu_hz,energy_j\na,6120000000,9\n";
    let error = crate::dataset::read::parse(text, crate::dataset::FileKind::Dataset).err().unwrap();
    assert!(format!("{error:#}").contains("a zero too many"), "{error:#}");
}

#[test]
fn rows_compare_by_work_then_by_tokens_then_by_steps() {
    let best = |cells: [&str; 3]| {
        let [slow, middle, fast] = cells;
        let text = format!(
            "workload,gpu_mhz,energy_j,steps,tokens,work\na,306,9,{slow}\na,612,9,{middle}\na,918,9,{fast}"
        );
        let curve = curves(rows(&text)).curves.remove(0);
        (curve.best().0.mhz(), curve.basis)
    };
    assert_eq!(best(["9,100,1", "1,900,1", "1,100,2.5"]), (918.0, WorkUnit::Work));
    assert_eq!(best(["9,100,300", "1,900,300", "1,100,400"]), (918.0, WorkUnit::Token));
    assert_eq!(best(["9,100,1", "1,900,", "1,100,2.5"]), (612.0, WorkUnit::Token));
    assert_eq!(best(["9,,", "1,,", "1,,0"]), (306.0, WorkUnit::Step));
}

#[test]
fn a_points_margin_comes_from_the_repeats_of_the_whole_curve() {
    let text = "workload,gpu_mhz,energy_j\na,306,99\na,306,101\na,612,49.5\na,612,50.5\na,918,70";
    let points = curves(rows(text)).curves.remove(0).points;
    // The repeats differ by 1.41%, and t is 4.30 for 2 degrees of freedom.
    let margins = points.values().map(|point| format!("{:.1}", point.margin_pct.unwrap()));
    assert_eq!(Vec::from_iter(margins), ["4.3", "4.3", "6.1"]);
}
