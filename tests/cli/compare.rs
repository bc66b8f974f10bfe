//! `jetgov compare` on datasets, through the real binary.

use std::fs;
use std::process::{Command, Output};

use serde_json::{Value, json};

const SHIPPED: &str = include_str!("../../datasets/orin-finetune.csv");
const SHIPPED_MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/models/orin-finetune.json");
/// Each workload is best where the other is worst.
const OPPOSITES: &str = "workload,layers,power_mode,gpu_mhz,energy_j,time_s\n\
    a,2,MODE_30W,306,50,4\na,2,MODE_30W,612,100,2\na,2,MODE_30W,auto,80,2.5\n\
    b,8,MODE_30W,306,125,3\nb,8,MODE_30W,612,100,2\n";

/// A folder that holds `data.csv`.
struct Folder(tempfile::TempDir);

impl Folder {
    fn with(data: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("data.csv", data);
        folder
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn run(&self, args: &[&str]) -> Output {
        // An empty root keeps the config of the board that runs the tests out of them.
        let mut command = Command::new(env!("CARGO_BIN_EXE_jetgov"));
        command.args(["--root", "."]).args(args).current_dir(&self.0).output().unwrap()
    }

    fn text(&self, flags: &[&str]) -> String {
        let output = self.run(&[&["compare", "data.csv", "--seeds", "0"], flags].concat());
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn json(&self, flags: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[flags, &["--json"]].concat())).unwrap()
    }

    fn error(&self, flags: &[&str]) -> String {
        let output = self.run(&[&["compare", "data.csv"], flags].concat());
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    }
}

fn scopes(document: &Value) -> Value {
    let summaries = document["summaries"].as_array().unwrap();
    summaries.iter().map(|one| json!([one["scope"], one["held_out"], one["curves"]])).collect()
}

#[test]
fn the_shipped_curves_give_both_baselines_both_groupings_and_their_credit() {
    let text = Folder::with(SHIPPED).text(&[]);
    assert!(text.lines().all(|line| line.chars().count() <= 80));
    insta::assert_snapshot!(text);
}

#[test]
fn a_workload_is_scored_by_a_tree_that_never_saw_it() {
    let folder = Folder::with(OPPOSITES);
    let document = folder.json(&[]);
    assert_eq!(scopes(&document), json!([["workload-left-out", true, 2]]));
    assert_eq!(document["credit"], Value::Null);
    let policies = &document["summaries"][0]["policies"];
    assert_eq!(policies["tree"]["mean_regret_pct"], 62.5);
    assert_eq!(
        policies["best"]["against_top"],
        json!({"curves": 2, "timed_curves": 2, "saving_pct": 25.0, "slowdown_pct": 50.0})
    );
    assert_eq!(policies["best"]["against_stock"]["curves"], 1);
    assert_eq!(policies["best"]["against_stock"]["saving_pct"], 37.5);
    let text = folder.text(&[]);
    assert!(text.contains("37.5% (+60%)") && !text.contains("MAXN"), "{text}");
}

#[test]
fn a_fixed_clock_is_one_that_the_data_has() {
    for (asked, taken) in [("611MHz", 612_000_000), ("0.3GHz", 306_000_000), ("2GHz", 612_000_000)]
    {
        let document = Folder::with(OPPOSITES).json(&["--fixed", asked]);
        assert_eq!(document["workloads"][1]["policies"]["fixed"]["gpu_hz"], taken);
    }
}

#[test]
fn a_clock_that_a_curve_lacks_is_marked_as_an_estimate() {
    let folder = Folder::with(&format!("{OPPOSITES}b,8,MODE_30W,459,110,2.4\n"));
    let fixed = &folder.json(&["--fixed", "459MHz"])["workloads"][0]["policies"]["fixed"];
    assert_eq!((&fixed["measured"], &fixed["energy_j"]), (&json!(false), &json!(75.0)));
    assert!(folder.text(&["--fixed", "459MHz"]).contains("~459"));
}

#[test]
fn training_data_never_counts_as_held_out() {
    let new = "new,,,,,,,,agx-orin,MAXN,VDD_GPU_SOC+VDD_CPU_CV";
    let folder = Folder::with(&format!("{SHIPPED}{new},510000000,1\n{new},1300500000,2\n"));
    let flags = ["--model", SHIPPED_MODEL];
    assert_eq!(
        scopes(&folder.json(&flags)),
        json!([["unseen", true, 1], ["trained-on", false, 11]])
    );
    assert!(folder.text(&flags).contains("were in the tree's training data"));

    folder.write("data.csv", &SHIPPED.replace("bert-base/", "renamed/"));
    assert_eq!(scopes(&folder.json(&flags)), json!([["trained-on", false, 11]]));

    let folder = Folder::with(OPPOSITES);
    let flags = ["--model", "own.json"];
    assert!(folder.run(&["train", "data.csv", "--out", "own.json"]).status.success());
    assert_eq!(scopes(&folder.json(&flags)), json!([["trained-on", false, 2]]));
    folder.write("data.csv", &OPPOSITES.replace("b,8", "c,8").replace("50,4", "55,4"));
    let expected = json!([["unseen", true, 1], ["trained-on", false, 1]]);
    assert_eq!(scopes(&folder.json(&flags)), expected);

    folder.write("own.json", include_str!("../fixtures/formats/model-v1.json"));
    assert_eq!(scopes(&folder.json(&flags)), json!([["perhaps-trained-on", false, 2]]));
}

#[test]
fn one_workload_is_scored_by_the_shipped_tree() {
    let folder = Folder::with(include_str!("../fixtures/formats/dataset-v1.csv"));
    let document = folder.json(&["--html", "report.html"]);
    assert_eq!(
        (&document["tree"], &document["workloads"][0]["per"]),
        (&json!("shipped"), &json!("token"))
    );
    assert_eq!(document["workloads"][0]["policies"]["best"]["against_top"]["saving_pct"], 25.0);
}

#[test]
fn platforms_are_mixed_only_when_flags_make_them_one() {
    let folder = Folder::with(SHIPPED);
    folder.write("own.csv", include_str!("../fixtures/formats/dataset-v1.csv"));
    folder.write("capped.csv", OPPOSITES);
    let curves = |flags: &[&str]| folder.json(flags)["workloads"].as_array().unwrap().len();
    assert!(folder.error(&["own.csv"]).contains("--rails"));
    assert_eq!(curves(&["own.csv", "--rails", "VDD_GPU_SOC+VDD_CPU_CV"]), 12);
    assert!(folder.error(&["capped.csv"]).contains("--board"));
    assert_eq!(curves(&["capped.csv", "--power-mode", "mode_30w"]), 2);
    assert!(folder.error(&["--board", "thor"]).contains("choose from (agx-orin, MAXN"));
}

#[test]
fn the_page_stands_alone_and_names_stay_text() {
    let hostile = "<script>x</script>\x1b[2J";
    let data = SHIPPED.replace("bert-base/", hostile).replace("agx-orin", hostile);
    let folder = Folder::with(&data);
    let text = folder.text(&["--html", "report.html"]);
    let page = folder.read("report.html");
    assert!(text.contains("<script>x</script>\\u{1b}[2Jqnli") && !text.contains('\x1b'));
    assert!(page.contains("&lt;script&gt;x&lt;/script&gt;\\u{1b}[2Jqnli"));
    for absent in ["<script", "\x1b", "src=", "href=", "url(", "@import"] {
        assert!(!page.contains(absent), "{absent}");
    }
    assert_eq!(page.matches("<svg").count(), 11);
    assert!(page.contains("class=\"leaf\"") && page.contains("arXiv 2607.05933"));
}

#[test]
fn the_report_never_replaces_a_dataset() {
    let folder = Folder::with(OPPOSITES);
    assert!(folder.error(&["--html", "./data.csv"]).contains("would replace"));
    assert_eq!(folder.read("data.csv"), OPPOSITES);
}

#[test]
fn the_shipped_trees_savings_stay_off_a_report_on_other_data() {
    let data = |rails: &str, params: &str| {
        let row = format!("decode,decoder,{params},agx-orin,MAXN,{rails}");
        let header = "workload,architecture,params,board,power_mode,rails,gpu_mhz,energy_j";
        format!("{header}\n{row},510,104\n{row},1300.5,100\n")
    };
    let (module, two) = ("VDD_CPU_CV+VDD_GPU_SOC+VIN_SYS_5V0", "VDD_CPU_CV+VDD_GPU_SOC");
    for (rails, params, warning) in [
        (module, "70M", Some("trained on the rails VDD_CPU_CV+VDD_GPU_SOC, but")),
        (two, "1.5B", Some("params is 1.5B")),
        (two, "70M", None),
    ] {
        let folder = Folder::with(&data(rails, params));
        let document = folder.json(&["--html", "report.html"]);
        assert_eq!(document["tree_measured_on"]["work"], "fine-tuning");
        assert_eq!(document["whole_module"], rails == module);
        let warnings = document["warnings"].as_array().unwrap();
        assert_eq!(warnings.len(), warning.iter().len(), "{warnings:?}");
        assert!(warning.is_none_or(|part| warnings[0].as_str().unwrap().contains(part)));
        let page = folder.read("report.html");
        assert!(page.contains("saves -4.0%") && !page.contains("28.5%"));
        for report in [page, folder.text(&[]).replace('\n', " ")] {
            assert!(report.contains("fitted to other data (fine-tuning on agx-orin"), "{report}");
            assert!(report.contains(&format!("Every saving is on {rails}.")), "{report}");
            assert_eq!(report.contains("only a part of the module"), rails == two);
        }
    }
    let folder = Folder::with(SHIPPED);
    folder.text(&["--model", SHIPPED_MODEL, "--html", "report.html"]);
    assert!(folder.read("report.html").contains("saves 28.5%"));
}

#[test]
fn the_recommendation_follows_the_data_and_its_commands_keep_the_flags() {
    let header = "workload,gpu_mhz,cpu_mhz,energy_j,time_s\n";
    let flat = format!("{header}a,306,,99,2\na,612,,100,1\n");
    let deep = format!("{header}a,306,,80,2\na,612,,100,1\n");
    let grid = format!("{flat}a,612,730,80,1.1\na,306,730,90,2.1\n");
    let mut sized = "workload,board,layers,gpu_mhz,energy_j\n".to_owned();
    for (layers, mhz) in (1..=12).flat_map(|layers| [(layers, 306), (layers, 612), (layers, 918)]) {
        let energy_j = 1000 + u32::abs_diff(mhz, if layers < 7 { 306 } else { 612 });
        sized += &format!("job{layers},orin-nx,{layers},{mhz},{energy_j}\n");
    }
    for (data, flags, command) in [
        (&*flat, "", "jetgov run --measure-only -- "),
        (&deep, "", "jetgov run -- "),
        (&deep, "--base-power 30W", "jetgov run --measure-only -- "),
        (&grid, "--max-slowdown 20%", "jetgov run --knobs gpu,cpu --max-slowdown 20% -- "),
        (SHIPPED, "", "jetgov run -- "),
        (&sized, "--board orin-nx", "jetgov train data.csv --board orin-nx --out tree.json"),
    ] {
        let folder = Folder::with(data);
        let report = folder.json(&Vec::from_iter(
            ["--html", "page.html"].into_iter().chain(flags.split_whitespace()),
        ));
        let first = report["recommendation"]["commands"][0].as_str().unwrap();
        assert!(first.starts_with(command), "{first}");
        let page = folder.read("page.html");
        assert!(page.find(command).unwrap() < page.find("energy saved").unwrap());
        assert!(page.find("Regret is").unwrap() < page.find("regret").unwrap());
    }
    let folder = Folder::with(&grid);
    let all = folder.json(&["--html", "page.html"])["all_clocks"].take();
    assert_eq!(
        [&all["saving_pct"], &all["slowdown_pct"]].map(|it| it.as_f64().unwrap().round()),
        [20.0, 10.0]
    );
    assert!(folder.read("page.html").contains("GPU 612 MHz, CPU 730 MHz"));
}

fn first_paragraph(text: &str) -> String {
    text.split("\n\n").next().unwrap().replace('\n', " ")
}

#[test]
fn train_and_compare_lead_with_one_verdict() {
    let jobs = |best_mhz: fn(u32) -> u32| {
        let mut data = "workload,board,layers,gpu_mhz,energy_j\n".to_owned();
        for (layers, mhz) in (1..=12).flat_map(|it| [(it, 306), (it, 612), (it, 918)]) {
            data += &format!(
                "job{layers},orin-nx,{layers},{mhz},{}\n",
                1000 + u32::abs_diff(mhz, best_mhz(layers))
            );
        }
        data
    };
    let mut outcomes = Vec::new();
    for data in [
        jobs(|layers| if layers < 7 { 306 } else { 612 }),
        jobs(|layers| if [1, 2, 5].contains(&layers) { 306 } else { 612 }),
        SHIPPED.to_owned(),
        OPPOSITES.to_owned(),
    ] {
        let folder = Folder::with(&data);
        let trained = String::from_utf8(folder.run(&["train", "data.csv"]).stdout).unwrap();
        assert!(trained.starts_with("Verdict: ") && !trained.contains("does better"), "{trained}");
        assert_eq!(first_paragraph(&folder.text(&[])), first_paragraph(&trained));
        let report = folder.json(&[]);
        let command = report["recommendation"]["commands"][0].as_str().unwrap();
        outcomes.push(format!("{} {command}", report["verdict"]["outcome"].as_str().unwrap()));
    }
    let expected = [
        "better jetgov train data.csv --out tree.json",
        "one_clock jetgov train data.csv --max-depth 0 --out tree.json",
        "no_new_workload jetgov run -- CMD",
        "undecided jetgov run -- CMD",
    ];
    assert_eq!(outcomes, expected);
}

#[test]
fn no_search_saves_more_than_the_best_possible() {
    let output = Folder::with(SHIPPED).run(&["compare", "data.csv", "--seeds", "1", "--json"]);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let best = report["summaries"][0]["policies"]["best"]["against_top"]["saving_pct"].as_f64();
    for method in report["replayed"]["methods"].as_array().unwrap() {
        assert!(method["saving_pct"].as_f64().unwrap() <= best.unwrap() + 1e-9, "{method}");
    }
    let beaten = &report["workloads"][0];
    assert_eq!(beaten["policies"]["best"]["energy_j"], beaten["stock"]["energy_j"]);
    assert_eq!(beaten["points"].as_array().unwrap().len(), 12);
}

#[test]
fn one_empty_time_leaves_the_others_measured() {
    let rows = ["a,306,90,4", "a,408,80,3", "a,612,85,2", "a,1224,100,1"];
    for (blank, time_s) in [4.0, 3.0, 2.0, 1.0].into_iter().enumerate() {
        let mut rows = rows.map(String::from);
        rows[blank].pop();
        let folder =
            Folder::with(&format!("workload,gpu_mhz,energy_j,time_s\n{}\n", rows.join("\n")));
        let output = folder.run(&[
            "compare",
            "data.csv",
            "--max-slowdown",
            "150%",
            "--seeds",
            "1",
            "--json",
        ]);
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("estimated from the neighbouring")
        );
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(report["replayed"]["times_are_modelled"], false);
        let filled = report["workloads"][0]["points"][blank]["time_s"].as_f64().unwrap();
        assert!((filled - time_s).abs() < 1e-9, "{filled}");
    }
}

#[test]
fn a_tree_that_beats_the_configs_clock_and_not_the_stock_governor_is_not_recommended() {
    let mut data = "workload,board,gpu_mhz,energy_j\n".to_owned();
    for (job, (mhz, energy_j)) in
        (1..=4).flat_map(|job| [("306", 90), ("918", 120), ("auto", 80)].map(|it| (job, it)))
    {
        data += &format!("job{job},orin-nx,{mhz},{}\n", energy_j + job);
    }
    let folder = Folder::with(&data);
    fs::create_dir_all(folder.0.path().join("etc/jetgov")).unwrap();
    folder.write("etc/jetgov/config.toml", "fixed = '918MHz'");
    let text = folder.text(&[]).replace('\n', " ");
    assert!(text.starts_with("Verdict: this tree is worse than the stock governor"), "{text}");
    assert!(text.contains("took 10.8% less") && text.contains("No GPU clock beats it"), "{text}");
}

#[test]
fn a_broken_bound_is_counted_and_not_hidden_in_the_regret() {
    let mut data = "workload,board,gpu_mhz,energy_j,time_s\n".to_owned();
    for (job, slow_s) in [1.05, 1.05, 1.05, 1.2].into_iter().enumerate() {
        for (mhz, energy_j, time_s) in [("306", 80, slow_s), ("918", 100, 1.0), ("auto", 100, 1.0)]
        {
            data += &format!("job{job},orin-nx,{mhz},{energy_j},{time_s}\n");
        }
    }
    let folder = Folder::with(&data);
    let text = folder.text(&["--max-slowdown", "10%", "--figures", "."]).replace('\n', " ");
    assert!(text.contains("so change nothing yet"), "{text}");
    assert!(text.contains("broken by this tree on 1 job, and that"), "{text}");
    let output = folder.run(&["compare", "data.csv", "--max-slowdown", "10%", "--json"]);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let [verdict, table] = [
        &report["verdict"]["regret_pct"],
        &report["summaries"][0]["policies"]["tree"]["mean_regret_pct"],
    ];
    assert!((verdict.as_f64().unwrap() - table.as_f64().unwrap()).abs() < 0.1, "{verdict} {table}");
    let figure = folder.read("u-curve-04-job3.svg");
    assert!(figure.contains("(too slow)") && figure.contains("within 10%"), "{figure}");
}

#[test]
fn a_tree_is_not_judged_on_its_own_jobs_and_is_kept_once_it_is_in_use() {
    let folder = Folder::with(OPPOSITES);
    fs::create_dir_all(folder.0.path().join("etc/jetgov")).unwrap();
    assert!(folder.run(&["train", "data.csv", "--out", "etc/jetgov/mine.json"]).status.success());
    let text = folder.text(&["--model", "etc/jetgov/mine.json"]);
    assert!(text.contains("leave out --model") && !text.contains("jetgov run"), "{text}");
    folder.write("etc/jetgov/config.toml", "model = 'mine.json'");
    assert!(folder.text(&[]).contains("Keep the tree that you have"));
}
