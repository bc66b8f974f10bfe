//! Each released version of each stored file opens, and what it holds is used.

use serde_json::{Value, json};

use crate::events::{START, assert_describes_the_job};
use crate::frozen::stored;
use crate::rig::{self, JOURNAL, PHASED, STEP, desktop, orin_with};
use crate::support::{Board, FREE, eventually};

const CONFIG: &str = "etc/jetgov/config.toml";
const LEARNT: &str = "var/lib/jetgov/learnt.csv";

/// The values at these JSON pointers, which are parted by spaces.
fn picked(document: &Value, pointers: &str) -> Value {
    pointers.split(' ').map(|pointer| document.pointer(pointer).expect(pointer).clone()).collect()
}

#[test]
fn dataset() {
    let report = orin_with(&["dataset-v1.csv"]).json("compare dataset-v1.csv --seeds 0");
    assert_eq!(
        picked(&report, "/board /power_mode /rails"),
        json!(["agx-orin", "MAXN", ["VDD_CPU_CV", "VDD_GPU_SOC", "VIN_SYS_5V0"]])
    );
    let curve = &report["workloads"][0];
    assert_eq!(picked(curve, "/workload /per"), json!(["=invented", "token"]));
    let features = "/architecture /params /trainable_params /layers /hidden_size /batch_size \
        /seq_len /precision";
    assert_eq!(
        picked(&curve["features"], features),
        json!(["decoder", 135_000_000, 460_800, 30, 576, 8, 128, "bf16"])
    );
    // The top clock's other row is marked.
    assert_eq!(
        picked(curve, "/policies/top/energy_j /policies/top/time_s /stock/energy_j"),
        json!([112.0 / 4096.0, 2.0 / 4096.0, 105.0 / 4096.0])
    );
}

#[test]
fn dataset_with_work() {
    let report = orin_with(&["dataset-v2.csv"]).json("compare dataset-v2.csv --seeds 0");
    // The stock governor's row has 4,096 tokens, and other amounts of work for energy and time.
    let keys = "/policies/top/energy_j /stock/energy_j /stock/time_s /best_of_grid/cpu_hz";
    assert_eq!(
        picked(&report["workloads"][0], keys),
        json!([112.0 / 4096.0, 105.0 / 4100.0, 2.0 / 4500.0, 729_600_000])
    );
}

#[test]
fn model_with_a_goal() {
    let board = orin_with(&["model-v1-goal.json", "dataset-v2.csv"]);
    let report = board.json("compare dataset-v2.csv --seeds 0 --model model-v1-goal.json");
    let keys = "/objective /max_slowdown /base_power_w";
    assert_eq!(picked(&report, keys), json!(["edp", "150%", 4.0]));
}

#[test]
fn model() {
    let board = orin_with(&["model-v1.json"]);
    for (features, leaf) in [
        ("encoder", json!([816_000_000, 12, 9.26, 8.26])),
        ("decoder --params 30M", json!([306_000_000, 3, 26.31, 76.78])),
        ("decoder --params 200M", json!([510_000_000, 6, 20.32, 32.89])),
        ("decoder --params 300M", json!([612_000_000, 3, 16.94, 21.95])),
    ] {
        let answer =
            board.json(&format!("predict --model model-v1.json --architecture {features}"));
        assert_eq!(picked(&answer, "/gpu_hz /curves /saving_pct /slowdown_pct"), leaf);
        assert_eq!(
            picked(&answer, "/top_hz /rails /validated"),
            json!([1_020_000_000, ["VDD_IN"], true])
        );
    }
}

#[test]
fn config() {
    let board = desktop();
    let metrics = "var/lib/prometheus/node-exporter/jetgov.prom";
    board.write(metrics, "");
    board.write("etc/jetgov/model-v1.json", stored("model-v1.json"));
    board.write(CONFIG, stored("config-v1.toml"));
    let _service = board.service("");
    eventually("the metrics", || board.read(metrics).contains("jetgov_up 1").then_some(()));
    let (run, job) = board.start("--json run");
    rig::deliver(rig::connect(&job), &[rig::REQUEST]);
    eventually("the limit", || (board.read("cards/1/limit_mw") == "200000").then_some(()));
    let keys = "/serving/latency_target_s /serving/latency_percentile /power_budget/budget_w";
    assert_eq!(picked(&rig::end(run, &job), keys), json!([0.2, 99.5, 250.0]));

    let board = Board::orin();
    board.write(CONFIG, stored("config-v1-fixed.toml"));
    assert_eq!(board.json("run -- true")["gpu_hz"], 510_000_000);
}

#[test]
fn config_of_a_server() {
    let board = Board::orin();
    board.write(CONFIG, stored("config-v1-serving.toml"));
    let _service = board.service("");
    let keys = "/power_budget/budget_w /power_budget/always";
    assert_eq!(picked(&board.json("status"), keys), json!([40.0, true]));
    let keys = "/serving/first_token_target_s /serving/tokens_per_second_target /base_power_w";
    assert_eq!(picked(&rig::run(&board, "", &rig::STREAMED), keys), json!([1.5, 20.0, 4.0]));
}

/// Each file has its value while the journal is there, and the other one after `restore`.
#[track_caller]
fn assert_restored(board: &Board, journal: &str, files: &[(&str, u64, u64)]) {
    rig::leave_journal(board, journal);
    files.iter().for_each(|(file, left, _)| board.write(file, left));
    board.json("restore");
    for (file, _, found) in files {
        assert_eq!(board.read(file).trim(), found.to_string(), "{file}");
    }
    assert!(!board.path(JOURNAL).exists());
}

#[test]
fn journals() {
    let gpu = [
        ("sys/class/devfreq/17000000.gpu/min_freq", 612_000_000, 306_000_000),
        ("sys/class/devfreq/17000000.gpu/max_freq", 612_000_000, 1_300_500_000),
    ];
    assert_restored(&Board::orin(), "journal-v1.json", &gpu);
    let cap = [("sys/class/devfreq/17000000.gpu/max_freq", 306_000_000, 1_300_500_000)];
    assert_restored(&Board::orin(), "journal-v1-cap.json", &cap);
    let knobs = [
        ("sys/devices/system/cpu/cpufreq/policy0/scaling_min_freq", 1_113_600, 729_600),
        ("sys/devices/system/cpu/cpufreq/policy0/scaling_max_freq", 1_113_600, 1_497_600),
        ("sys/kernel/debug/bpmp/debug/bwmgr/bwmgr_halt", 1, 0),
        ("sys/kernel/debug/bpmp/debug/clk/emc/mrq_rate_locked", 1, 0),
        ("sys/kernel/debug/bpmp/debug/clk/emc/rate", 3_199_000_000, 2_133_000_000),
    ];
    assert_restored(&Board::orin(), "journal-v1-knobs.json", &knobs);
    let card = [
        ("cards/0/lock", 1200, 0),
        ("cards/0/limit_mw", 200_000, 300_000),
        ("cards/0/persistence", 1, 0),
    ];
    assert_restored(&desktop(), "journal-v1-card.json", &card);
}

#[test]
fn settled_jobs() {
    for file in ["settled-v1.json", "settled-v2.json"] {
        let board = Board::orin();
        board.write("var/lib/jetgov/settled.json", stored(file));
        let _service = board.service("");
        let lease = board.lease(json!({"architecture": "encoder", "params": 109_483_778}));
        // One step is too few for a search to get there.
        rig::send(&lease, &[STEP]);
        board.await_pin(918.0);
    }
}

#[test]
fn learnt_rows_are_trained_on_and_outlast_a_later_search() {
    let board = Board::orin();
    board.write(LEARNT, stored("learnt-v1.csv"));
    let trained_on =
        || board.json(&format!("train {LEARNT} --out m.json"))["model"]["workloads"].take();
    assert_eq!(trained_on(), json!(["bert-tiny"]));
    let released = board.rows(LEARNT);

    // Two clocks make the search short.
    board.set_limits((306.0, 408.0));
    let _service = board.service("");
    let lease = board.connect();
    rig::send(&lease, &[START]);
    rig::repeat(&lease, &[STEP], "the search adds its rows", || {
        board.read(LEARNT).contains("pythia")
    });

    let (old, new): (Vec<_>, Vec<_>) =
        board.rows(LEARNT).into_iter().partition(|row| row["workload"] == "bert-tiny");
    assert_eq!(old.len(), released.len());
    for row in &released {
        // Columns may be added.
        let is_kept =
            old.iter().any(|now| row.iter().all(|(key, cell)| now.get(key) == Some(cell)));
        assert!(is_kept, "{row:?} is not among {old:?}");
    }
    // Here alone the service shows what it made of a job's own features and tokens.
    new.iter().for_each(assert_describes_the_job);
    assert_eq!(trained_on().as_array().unwrap().len(), 2);
}

#[test]
fn schedule() {
    let board = orin_with(&["schedule-v1.json"]);
    let memory = "sys/kernel/debug/bpmp/debug/clk/emc/rate";
    board.write(memory, 3_199_000_000_u64);
    let (_run, job) = board.start("run --schedule schedule-v1.json --knobs gpu,mem");
    let stream = rig::connect(&job);
    let is_at = |mhz| board.limits() == (mhz, mhz);
    rig::repeat(&stream, &PHASED, "the single clock", || is_at(1224.0));
    rig::repeat(&stream, &PHASED, "the clock of load", || is_at(306.0));
    rig::repeat(&stream, &PHASED, "the clocks of forward", || {
        is_at(FREE.1) && board.read(memory).trim() == "2133000000"
    });
}

#[test]
fn profile() {
    let line = "plan profile-v1.csv --max-slowdown 0% --switch-cost 0";
    let plan = orin_with(&["profile-v1.csv"]).json(line);
    let keys = "/phase /count /gpu_hz /time_s /energy_j";
    assert_eq!(picked(&plan["schedule"][0], keys), json!(["load", 1, 306_000_000, 0.125, 1.5]));
    // Four runs of the mean of the two repeats that have no mark.
    assert_eq!(
        picked(&plan["schedule"][1], &format!("{keys} /mem_hz")),
        json!(["forward", 4, 612_000_000, 0.75, 14.0, 3_199_000_000_u64])
    );
}

#[test]
fn trace() {
    let report = orin_with(&["trace-v1.csv"]).json("monitor trace-v1.csv");
    let keys = "/readings /time_s /power_w/max /rail_w/VDD_CPU_GPU_CV/max /gpu_hz/min /temp_c/max \
        /throttled_s /overcurrent_events";
    assert_eq!(picked(&report, keys), json!([8, 4.0, 22.125, 16.125, 612e6, 67.5, 1.0, 3]));
}

#[test]
fn collect_plan() {
    let board = orin_with(&["collect-plan-v1.toml"]);
    board.json("collect --plan collect-plan-v1.toml --out mine.csv --whole-runs --cool-down 0s");
    let rows = board.rows("mine.csv");
    let columns = ["workload", "model", "task", "architecture", "params", "layers"];
    assert_eq!(
        [&rows[0], &rows[rows.len() - 1]].map(|row| columns.map(|key| &*row[key]).join(",")),
        ["plain,,,,,", "described,bert-base,sst2,encoder,110000000,12"]
    );
    assert!(board.read("started").ends_with("\n--rank 8\n"));
}

#[test]
fn history() {
    let history = orin_with(&["history-v1.jsonl"]).json("history history-v1.jsonl");
    let keys = "/total/runs /total/energy_j /total/saved_j /total/extra_s";
    assert_eq!(picked(&history, keys), json!([5, 126_360.0, 21_240.0, 720.0]));
    let keys = "/started /command /model /features/params /gpu_hz /time_s /energy_j /saved_j";
    assert_eq!(
        picked(&history["runs"][0], keys).to_string(),
        r#"["2026-03-01T10:00:00.000Z","python train.py","invented-135m",135000000,612000000,3600.0,72000.0,18000.0]"#
    );
}

#[test]
fn totals() {
    let board = Board::orin();
    board.write("var/lib/jetgov/totals.json", stored("totals-v1.json"));
    let _service = board.service("--metrics jetgov.prom");
    let lines = ["joules_total 126360", "saved_joules_total 21600", "lost_joules_total 360"];
    let has = |line: &&str| board.read("jetgov.prom").contains(&format!("jetgov_energy_{line}\n"));
    eventually("the counters", || lines.iter().all(has).then_some(()));
}
