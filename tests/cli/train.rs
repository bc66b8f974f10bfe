//! `jetgov train`, run as a user runs it.

use std::fmt::Write;
use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const SHIPPED_CSV: &str = include_str!("../../datasets/orin-finetune.csv");

/// A folder that holds data.csv.
struct Folder(TempDir);

impl Folder {
    fn with(csv: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("data.csv", csv);
        folder
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn run(&self, args: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_jetgov"));
        command.args(args.split_whitespace()).current_dir(&self.0).output().unwrap()
    }

    fn stdout(&self, args: &str) -> String {
        let output = self.run(args);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn refusal(&self, args: &str) -> String {
        let output = self.run(args);
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    }

    fn train_text(&self, flags: &str) -> String {
        self.stdout(&format!("train data.csv --out model.json {flags}"))
    }

    fn train(&self, flags: &str) -> Value {
        serde_json::from_str(&self.train_text(&format!("--json {flags}"))).unwrap()
    }

    fn predict_mhz(&self, flags: &str) -> u64 {
        let answer = self.stdout(&format!("predict --model model.json --json {flags}"));
        serde_json::from_str::<Value>(&answer).unwrap()["gpu_hz"].as_u64().unwrap() / 1_000_000
    }
}

/// A V-shaped curve for each workload, given as its cells under `columns` and its best clock.
fn curves(columns: &str, workloads: impl IntoIterator<Item = (String, u64)>) -> String {
    let mut csv = format!("workload,{columns},gpu_hz,time_s,energy_j\n");
    for (index, (cells, best_mhz)) in workloads.into_iter().enumerate() {
        for mhz in [400_u64, 600, 800, 1000] {
            let (time_s, energy_j) = (12_000 / mhz, 1000 + mhz.abs_diff(best_mhz));
            writeln!(csv, "job-{index},{cells},{mhz}000000,{time_s},{energy_j}").unwrap();
        }
    }
    csv
}

fn mean_regret_pct(trained: &Value, method: &str, grouping: &str) -> f64 {
    let candidates = trained["candidates"].as_array().unwrap();
    let candidate = candidates.iter().find(|candidate| candidate["method"] == method).unwrap();
    candidate[grouping]["mean_regret_pct"].as_f64().unwrap()
}

#[test]
fn the_shipped_curves_train_to_the_shipped_tree() {
    let folder = Folder::with(SHIPPED_CSV);
    insta::assert_snapshot!(folder.train_text(""));
    assert_eq!(folder.read("model.json"), include_str!("../../models/orin-finetune.json"));
}

#[test]
fn the_tree_meets_its_targets_on_the_shipped_curves() {
    let trained = Folder::with(SHIPPED_CSV).train("");
    let regret = |method, grouping| mean_regret_pct(&trained, method, grouping);
    assert!(regret("selected_tree", "by_workload") <= 1.5);
    assert!(regret("selected_tree", "by_model") < regret("fixed_clock", "by_model"));
}

#[test]
fn the_order_of_rows_changes_no_byte() {
    let mut random = fastrand::Rng::with_seed(1);
    // Noise on few values makes for many ties.
    let noise = (0..30).map(|_| {
        let cells = format!("m{},{},{}", random.u8(..4), random.u8(1..4), random.u8(1..4));
        (cells, 200 * random.u64(2..6))
    });
    let tied = curves("model,layers,seq_len", noise);
    for (csv, flags) in [(SHIPPED_CSV, ""), (&tied, "--max-depth 4 --min-leaf 1")] {
        let mut lines: Vec<_> = csv.lines().collect();
        let results = [(); 3].map(|()| {
            random.shuffle(&mut lines[1..]);
            let folder = Folder::with(&lines.join("\n"));
            (folder.train(flags), folder.read("model.json"))
        });
        assert!(results.iter().all(|result| *result == results[0]));
    }
}

#[test]
fn a_rule_is_recovered_and_reads_well() {
    let workloads = (0..72).map(|index| {
        let (params, batch_size) = (14_067_712_u64 << (index % 4), 4 << (index / 4 % 3));
        let best_mhz = match (params > 40_000_000, batch_size > 8) {
            (false, _) => 400,
            (true, false) => 600,
            (true, true) => 800,
        };
        (format!("{params},{batch_size},{}", 64 + index / 12), best_mhz)
    });
    let folder = Folder::with(&curves("params,batch_size,seq_len", workloads));
    insta::assert_snapshot!(folder.train_text(""));
    assert_eq!(folder.predict_mhz("--params 100M --batch-size 32"), 800);
}

#[test]
fn labels_that_no_feature_explains_score_badly_however_well_they_are_fitted() {
    let mut random = fastrand::Rng::with_seed(1);
    let workloads = (1..=80).map(|layers| (layers.to_string(), 200 * random.u64(2..6)));
    let trained = Folder::with(&curves("layers", workloads)).train("--max-depth 99 --min-leaf 1");
    for method in ["selected_tree", "gini_tree", "neighbours", "forest"] {
        assert!(mean_regret_pct(&trained, method, "by_workload") > 10.0, "{method}");
    }
}

#[test]
fn an_unlimited_tree_fits_a_chessboard() {
    let cells = || (0..12).map(|index| (1 + index % 4, 1 + index / 4));
    let best_mhz = |(a, b): (u64, u64)| 400 + 400 * ((a + b) % 2);
    let workloads = cells().map(|(a, b)| (format!("{a},{b}"), best_mhz((a, b))));
    let folder = Folder::with(&curves("layers,batch_size", workloads));
    folder.train("--max-depth 1000 --min-leaf 1");
    for (a, b) in cells() {
        assert_eq!(folder.predict_mhz(&format!("--layers {a} --batch-size {b}")), best_mhz((a, b)));
    }
    assert!(folder.train("--max-depth 9 --min-leaf 7")["model"]["tree"]["split"].is_null());
}

#[test]
fn one_curve_gives_one_leaf_that_is_not_validated() {
    let folder = Folder::with(&curves("layers", [("6".to_owned(), 600)]));
    assert!(folder.train_text("").contains("Not validated"));
    let trained = folder.train("");
    assert_eq!(trained["validated"], false);
    assert_eq!(trained["model"]["tree"]["slowdown_pct"], 66.67);
    assert_eq!(folder.predict_mhz("--layers 30"), 600);
    assert!(folder.stdout("predict --model model.json").contains("not validated"));
}

#[test]
fn curves_with_gaps_in_features_and_clocks_are_learnt_from() {
    let workloads = [("2", 400), ("24", 800), ("", 600)].repeat(4);
    let csv = curves("layers", workloads.into_iter().map(|(cells, mhz)| (cells.to_owned(), mhz)));
    let folder = Folder::with(&(csv + "cut-short,24,1000000000,12,5\ncut-short,24,900000000,13,4"));
    let warnings = String::from_utf8(folder.run("train data.csv --out model.json").stderr).unwrap();
    assert!(warnings.contains("1 curve (such as \"cut-short\") did not cover"), "{warnings}");
    let picks = ["--layers 2", "--layers 24", ""].map(|flags| folder.predict_mhz(flags));
    assert_eq!(picks, [400, 800, 600]);
}

#[test]
fn other_rails_pool_with_the_shipped_curves_only_when_summed_anew() {
    let folder = Folder::with(SHIPPED_CSV);
    folder.write(
        "mine.csv",
        "workload,board,power_mode,rails,gpu_hz,energy_j,rail_VDD_GPU_SOC_j,rail_VDD_CPU_CV_j\n\
         mine,agx-orin,MAXN,VDD_GPU_SOC+VDD_CPU_CV+VIN_SYS_5V0,510000000,20,7,3\n\
         mine,agx-orin,MAXN,VDD_GPU_SOC+VDD_CPU_CV+VIN_SYS_5V0,1300500000,19,11,2\n",
    );
    assert!(folder.refusal("train data.csv mine.csv --out model.json").contains("--rails"));
    let trained = folder.train("mine.csv --rails VDD_GPU_SOC+VDD_CPU_CV");
    assert_eq!(trained["model"]["tree"]["curves"], 12);
}

#[test]
fn a_dataset_is_never_overwritten() {
    let folder = Folder::with(SHIPPED_CSV);
    folder.write("other.txt", SHIPPED_CSV);
    for out in ["./data.csv", "other.txt"] {
        assert!(folder.refusal(&format!("train data.csv --out {out}")).contains("overwrite"));
        assert_eq!(folder.read(out), SHIPPED_CSV);
    }
}

#[test]
fn three_curves_with_three_best_clocks_say_why_there_is_no_rule_and_what_to_collect() {
    let jobs = [("14M", 400), ("135M", 1000), ("410M", 600)];
    let folder = Folder::with(&curves("params", jobs.map(|(size, mhz)| (size.to_owned(), mhz))));
    let text = folder.stdout("train data.csv");
    insta::assert_snapshot!(text.split("Learnt from").next().unwrap());
    assert!(text.ends_with("add --out mine.json.\n"), "{text}");

    for (jobs, why) in
        [([("1M", 600), ("2M", 600)], "needs none"), ([("", 400), ("", 800)], "no feature")]
    {
        let folder =
            Folder::with(&curves("params", jobs.map(|(size, mhz)| (size.to_owned(), mhz))));
        assert!(folder.train("")["single_leaf"].as_str().unwrap().contains(why));
    }
}

#[test]
fn the_verdict_is_against_the_tree_in_use_on_jobs_that_neither_has_seen() {
    let sized =
        |count: u64| (1..=count).map(|it| (it.to_string(), if it % 12 < 6 { 400 } else { 1000 }));
    let folder = Folder::with(&curves("layers", sized(11)));
    let verdict = |flags: &str| {
        let verdict = folder.train(&format!("--root . {flags}"))["verdict"].take();
        format!("{} {} {}", verdict["outcome"], verdict["in_use"], verdict["workloads"])
            .replace('"', "")
    };
    assert_eq!(verdict(""), "better built_in_tree 11");

    let on_nx = Folder::with(&curves("board", [400, 600].map(|mhz| ("orin-nx".to_owned(), mhz))));
    assert_eq!(on_nx.train("--root .")["verdict"]["in_use"], "top_clock");

    fs::create_dir_all(folder.0.path().join("etc/jetgov")).unwrap();
    folder.write("etc/jetgov/mine.json", &folder.read("model.json"));
    folder.write("etc/jetgov/config.toml", "model = \"mine.json\"");
    assert_eq!(verdict(""), "no_new_workload configured_tree null");
    folder.write("data.csv", &curves("layers", sized(11)).replace("job-", "new-"));
    assert_eq!(verdict("--max-depth 0"), "worse configured_tree 11");
    assert_eq!(verdict(""), "undecided configured_tree 11");
}

#[test]
fn a_base_power_raises_the_clock_and_needs_times() {
    let folder = Folder::with(&curves("layers", [("2".to_owned(), 400)]));
    assert_eq!(folder.train("")["model"]["tree"]["gpu_hz"], 400_000_000);
    // At 600 MHz it takes 200 J more, and 10 s less.
    let model = folder.train("--base-power 25W")["model"].take();
    assert_eq!(model["tree"]["gpu_hz"], 600_000_000);
    assert_eq!(model["goal"]["base_power_w"], 25.0);
    let refusal = Folder::with(SHIPPED_CSV).refusal("train data.csv --base-power 4W");
    assert!(refusal.contains("needs times") && refusal.contains("--base-power"), "{refusal}");
}
