use std::fs;
use std::time::{Duration, SystemTime};

use jetgov_core::types::Watts;

use super::{error, json, read, report, totals};
use crate::dataset::{TraceReader, TraceRow};
use crate::monitor::TraceWriter;

const TRACE: &str = include_str!("../../../tests/fixtures/formats/trace-v1.csv");

#[test]
fn the_first_trace_format_still_reads() {
    let report = report(TRACE);
    let over = report.excursions.unwrap();
    // The failed reading neither splits the first excursion nor counts as no power.
    assert_eq!((over.count, over.peak_w), (2, Some(Watts(22.125))));
    assert_eq!((over.longest_s, over.total_s, over.share_pct), (1.5, 2.0, 200.0 / 3.5));
    assert_eq!((report.time_s, report.power_w.unwrap().min), (4.0, 10.25));
    assert_eq!((report.throttled_s, report.overcurrent_events), (Some(1.0), Some(3)));
    assert_eq!((report.rails, report.rail_w.len()), (vec!["VDD_IN".to_owned()], 3));
}

#[test]
fn a_trace_survives_a_spreadsheet() {
    let (header, rows) = TRACE.split_once('\n').unwrap();
    let reversed = Vec::from_iter(rows.lines().rev()).join("\n");
    for saved in [
        format!(
            "My run\r\n\r\n{}",
            TRACE.replace(',', ";").replace('.', ",").replace('\n', "\r\n")
        ),
        format!("{}\n{reversed}\ntotal,116.4\n", header.to_uppercase().replace('_', " ")),
        format!("{TRACE}4.000,9"),
    ] {
        assert_eq!(json(&saved), json(TRACE), "{saved}");
    }
}

#[test]
fn a_bad_cell_is_named() {
    for (cell, fault) in [("22125", "check its unit"), ("high", "not a number")] {
        let error = error(TRACE.replacen("22.125", cell, 1));
        assert!(error.contains("line 4, column power_w") && error.contains(fault), "{error}");
    }
}

#[test]
fn neither_a_gap_nor_a_second_recording_counts_as_time_or_events() {
    let report = report(
        "time_s,power_w,overcurrent_events\n0,20,1\n1,20,1\n2,20,2\n900,20,2\n0,20,50\n1,10,51\n",
    );
    let over = report.excursions.unwrap();
    assert_eq!((over.count, over.total_s, report.time_s), (3, 5.0, 6.0));
    assert_eq!(report.overcurrent_events, Some(2));
}

#[test]
fn the_recorder_writes_the_first_format_and_mends_a_torn_row() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let trace = TraceReader::find(TRACE).unwrap();
    let mut rows = Vec::new();
    let keep = |row| {
        rows.push(row);
        Ok(())
    };
    trace.read(std::io::empty(), keep).unwrap();
    let started = humantime::parse_rfc3339("2026-01-05T09:00:00Z").unwrap();
    let record = |moments: &[TraceRow]| {
        let mut recorder = TraceWriter::open(file.path(), &trace.rails).unwrap();
        let at =
            |moment: &TraceRow| -> SystemTime { started + Duration::from_secs_f64(moment.time_s) };
        moments.iter().for_each(|moment| recorder.add(moment, at(moment)).unwrap());
        fs::read_to_string(&file).unwrap()
    };
    let (first, rest) = rows.split_at(3);
    fs::write(&file, record(first) + "1.500,2").unwrap();
    assert_eq!(record(rest), TRACE);
    assert!(TraceWriter::open(file.path(), &[]).is_err());
    assert_eq!(fs::read_to_string(&file).unwrap(), TRACE);
}

#[test]
fn each_recording_of_a_trace_keeps_its_own_interval() {
    let quick = String::from_iter((0..50).map(|at| format!("{},10\n", f64::from(at) / 10.0)));
    let report = report(format!("time_s,power_w\n{quick}0,20\n5,20\n10,20\n"));
    assert_eq!(totals(&report), (2, 20.0, 350.0));
}

#[test]
fn nvidia_smi_gives_a_cards_power_clock_and_heat() {
    let header = "timestamp, index, temperature.gpu, temperature.memory, power.limit [W], \
        power.draw [W], clocks.current.sm [MHz], clocks.max.sm [MHz]\n";
    let row = |time: &str, card: u8, power: &str| {
        format!("2026/{time}, {card}, 50, 70, 300.00 W, {power}, 1410 MHz, 1980 MHz\n")
    };
    let first = header.to_owned() + &row("01/31 23:59:59.750", 0, "20.00 W");
    let text = first.clone()
        + &row("02/01 00:00:00.250", 0, "24.00 W")
        + &row("02/01 00:00:00.750", 0, "[N/A]");
    let summary = read(text);
    let report = summary.report;
    assert_eq!((totals(&report), summary.warnings), ((1, 1.5, 22.0), vec![]));
    assert_eq!((report.power_w.unwrap().mean, report.rail_w["CARD"].mean), (22.0, 22.0));
    assert_eq!((report.temp_c.unwrap().max, report.gpu_hz.unwrap().max), (50.0, 1.41e9));
    let error = error(first + &row("01/31 23:59:59.752", 1, "90.00 W"));
    assert!(error.contains("several cards") && error.contains("nvidia-smi -i"), "{error}");
}

#[test]
fn any_header_with_a_time_and_a_power_is_read_in_its_units() {
    for text in [
        "Index,Time (mS),Power (mW)\n0,0,4000\n1,500,6000\n",
        "Time (m s),Power (milli-watts)\n0,4000\n500,6000\n",
        "t [s];P [W]\n0;4\n0,5;6\n",
        "elapsed_us,total_power_uw,cpu_power_uw\n0,4e6,1\n500000,6e6,1\n",
        "timeMs,powerW\n1773050400000,4\n1773050400500,6\n",
        "Time in seconds,Power in kW\n0,0.004\n0.5,0.006\n",
        "timestamp,watts\n1773050400.25,4\n1773050400.75,6\n",
        "Date,Time,Avg power (W),Power (W)\n03/09/26,23:59:59.75,1,4\n03/10/26,00:00:00.25,1,6\n",
        "utc,step_time_s,power_w\n2026-03-09T10:00:00Z,9,4\n2026-03-09T10:00:00.5Z,9,6\n",
        "time,power_w\n10:00:00,4\n10:00:00,6\n",
        "time_ms,Average VDD_IN Power (mW),Current VDD_IN Power (mW)\n0,1,4000\n500,1,6000\n",
        "time_s,VDD_GPU_SOC_mW,VDD_CPU_CV_mW,VIN_SYS_5V0_mW,VDDQ_VDD2_1V8AO_mW\n\
         0,1000,1000,2000,700\n0.5,3000,1000,2000,700\n",
    ] {
        let summary = read(text);
        assert_eq!((totals(&summary.report), summary.warnings), ((1, 1.0, 5.0), vec![]), "{text}");
    }
    let summary = read("time_s,VDD_GPU_SOC (mW)\n0,4000\n0.5,6000\n");
    assert_eq!(totals(&summary.report), (1, 1.0, 5.0));
    assert!(summary.warnings[0].contains("may not be the whole module's"));
}

/// The totals of two readings, half a second apart, that a trace with no warning gives.
fn two_readings(header: &str, first: &str, second: &str) -> (u64, f64, f64) {
    let summary = read(format!("{header}\n{first}\n{second}\n"));
    assert_eq!(summary.warnings, [""; 0], "{header}");
    totals(&summary.report)
}

#[test]
fn a_reading_outranks_its_average_and_its_extremes_in_any_spelling() {
    for powers in [
        "tot avg power (mW),tot max power (mW),tot inst power (mW)",
        "power_mw_mean,power_mw_min,power_mw_cur",
        "AvgPower(mW),PeakPower(mW),InstPower(mW)",
        "rolling_power_mw,frames_per_w,power_now_mw",
        "VDD_IN_avg_mW,VDD_IN_maximum_mW,VDD_IN_curr_mW",
        "Average total (mW),VDD_SOC (mW),VDD_IN (mW)",
        "w,h,power_mw",
    ] {
        let read = two_readings(&format!("time_s,{powers}"), "0,1,1,4000", "0.5,1,1,6000");
        assert_eq!(read, (1, 1.0, 5.0), "{powers}");
    }
    let summary = read("time_s,gpu avg power (W),gpu inst power (W)\n0,1,4\n0.5,1,6\n");
    assert_eq!(totals(&summary.report), (1, 1.0, 5.0));
    for heading in ["avg_power_w", "Average VDD_IN (W)"] {
        assert!(read(format!("time_s,{heading}\n0,4\n1,6\n")).warnings[0].contains("an average"));
    }
}

#[test]
fn a_time_is_known_by_other_loggers_names_which_never_outrank_a_plain_one() {
    for (time, first, second) in [
        ("epoch_s", "1773050400.0", "1773050400.5"),
        ("epoch_ms", "1773050400000", "1773050400500"),
        ("epoch", "1773050400.0", "1773050400.5"),
        ("t_mono_ns", "7000000000", "7500000000"),
        ("seconds_since_start", "0", "0.5"),
        ("System-Time", "10:00:00.0", "10:00:00.5"),
        ("date", "2026-03-09 10:00:00.0", "2026-03-09 10:00:00.5"),
        ("epoch,system_time_s,epoch_s,time", "1,3,9,10:00:00.0", "1,4,9,10:00:00.5"),
        ("uptime,time", "9:00:00.0,10:00:00.0", "0:00:07.0,10:00:00.5"),
    ] {
        let (first, second) = (format!("{first},4"), format!("{second},6"));
        assert_eq!(
            two_readings(&format!("{time},power_w"), &first, &second),
            (1, 1.0, 5.0),
            "{time}"
        );
    }
    assert!(error("epoch,power_w\n1,4\n2,6\n").contains("no time in column epoch"));
}

#[test]
fn jtop_and_the_power_gui_give_milliwatts_and_vddq_is_never_added() {
    let orin = ["VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0", "VDDQ_VDD2_1V8AO"];
    let jtop = orin.map(|rail| format!("Power {rail}")).join(",") + ",Power TOT";
    let gui = orin.map(|rail| format!("{rail}-AVG_POWER,{rail}-IN_POWER")).join(",");
    for (powers, first, second) in [
        (&*jtop, "1000,1000,2000,700,4700", "3000,1000,2000,700,6700"),
        ("Power VDD_SOC,Power TOT", "900,4000", "900,6000"),
        ("power avg,power cur", "900,4000", "900,6000"),
        (&gui, "9,1000,9,1000,9,2000,9,700", "9,3000,9,1000,9,2000,9,700"),
        ("VDD_IN-IN_CURRENT,VDD_IN-AVG_POWER,VDD_IN-IN_POWER", "800,9,4000", "1200,9,6000"),
        ("gpu_soc_mw,cpu_cv_mw,sys_5v0_mw,vddq_mw", "1000,1000,2000,700", "3000,1000,2000,700"),
    ] {
        let (first, second) = (format!("10:00:00.0,{first}"), format!("10:00:00.5,{second}"));
        assert_eq!(
            two_readings(&format!("time,{powers}"), &first, &second),
            (1, 1.0, 5.0),
            "{powers}"
        );
    }
    for heading in ["power_tot", "VDD_IN power", "Power GPU"] {
        assert!(error(format!("time_s,{heading}\n0,9\n")).contains("none of power with its unit"));
    }
}

#[test]
fn a_rail_of_no_known_module_is_reported_and_not_added() {
    let report =
        report("time_s,VDD_IN (mW),Current VDD_3V3_SYS Power (mW)\n0,5000,250\n1,5000,250\n");
    assert_eq!((report.power_w.unwrap().mean, report.rail_w["VDD_3V3_SYS"].mean), (5.0, 0.25));
}

#[test]
fn a_header_that_falls_short_is_named_with_what_it_lacks() {
    for (text, complaint) in [
        ("Index,Time (mS),RAM (MB)\n0,0,9\n", "\"Time (mS)\", \"RAM (MB)\", but none of power"),
        ("My run, May\nstep,Power (W)\n0,9\n", "line 2: the header has the columns \"step\""),
        ("a,b\n1,2\n", "\"a\", \"b\", but none of time"),
        ("time_s,power\n0,9\n", "none of power with its unit"),
        ("time_s,power limit (W)\n0,9\n", "none of power with its unit"),
        ("time_s,fan_w,gpu_mean_w\n0,1,9\n", "none that is clearly all of the power"),
        ("time_s,gpu_w,cpu_w\n0,9,9\n", "none that is clearly all of the power"),
        ("time,power_w\n0.5,9\n1,9\n", "such as time_s or time_ms"),
        ("time_s,power_w,Power (W)\n0,9,9\n", "are both power_w"),
    ] {
        let error = error(text);
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn a_long_trace_is_read_to_its_end_and_its_faults_keep_their_lines() {
    let rows = (0..60_000).map(|at| format!("{:.3},10.000,a remark\n", f64::from(at) / 4.0));
    let text = format!("time_s,power_w,note\n{}", String::from_iter(rows));
    assert_eq!(totals(&report(&text)), (1, 15_000.0, 150_000.0));
    assert!(error(format!("{text}\n15000,high\n")).contains("line 60003, column power_w"));
    let error = error(text.replacen("a remark", "\"a remark", 1));
    assert!(error.contains("line 2") && error.contains("quote"), "{error}");
}
