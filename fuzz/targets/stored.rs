//! Files, each read as the product reads it: from a folder.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jetgov::dataset::{self, Appender};
use jetgov::report::rules;
use jetgov_core::model::Model;
use jetgov_core::types::Features;
use jetgov_daemon::board::jetson::Jetson;
use jetgov_daemon::board::{Board, DeviceInfo};
use jetgov_daemon::linux::guardian;
use jetgov_daemon::{config, formats};

use super::FuzzTarget;

macro_rules! contents {
    ($path:literal) => {
        include_bytes!(concat!("../../", $path)).to_vec()
    };
}

const CONF: &str = "etc/nvpmodel.conf";
const TABLE: &str = "sys/class/devfreq/17000000.gpu/available_frequencies";
const CLOCKS: &str = "306000000 408000000 510000000 612000000 714000000 816000000 1300500000\n";

pub const NVPMODEL: FuzzTarget = FuzzTarget {
    name: "nvpmodel",
    seeds: || vec![contents!("tests/fixtures/boards/agx-orin-jp6/etc/nvpmodel.conf")],
    feed: |bytes| survey_with(CONF, bytes).expect("no power mode is needed").power_mode.is_some(),
};

pub const CLOCK_TABLE: FuzzTarget = FuzzTarget {
    name: "clock_table",
    seeds: || vec![CLOCKS.into()],
    feed: |bytes| survey_with(TABLE, bytes).is_ok(),
};

pub const JOURNAL: FuzzTarget = FuzzTarget {
    name: "journal",
    seeds: || vec![contents!("tests/fixtures/formats/journal-v1.json")],
    feed: |bytes| {
        let tree = BoardTree::fresh();
        tree.write("proc/sys/kernel/random/boot_id", "frozen-boot");
        let journal = tree.write("run/jetgov/journal.json", bytes);
        let restored = guardian::restore(&tree.0, Duration::ZERO);
        assert!(restored.is_ok() || journal.exists(), "a journal that was not undone is kept");
        restored.is_ok_and(|repairs| !repairs.is_empty())
    },
};

pub const MODEL: FuzzTarget = FuzzTarget {
    name: "model",
    seeds: || {
        vec![
            contents!("models/orin-finetune.json"),
            contents!("tests/fixtures/formats/model-v1.json"),
        ]
    },
    feed: |bytes| {
        let path = BoardTree::fresh().write("model.json", bytes);
        let Ok(model) = formats::model::load(&path) else { return false };
        let features =
            Features { params: Some(1 << 27), seq_len: Some(128), ..Features::default() };
        assert!(!rules::tree(&model).is_empty());
        assert!(!rules::path(&model, &features, &model.predict(&features)).is_empty());
        // `run` passes the model on to the service so.
        let passed_on: Model =
            serde_json::from_slice(&serde_json::to_vec(&model).unwrap()).unwrap();
        assert_eq!(passed_on, model);
        true
    },
};

pub const CONFIG: FuzzTarget = FuzzTarget {
    name: "config",
    seeds: || {
        // Each example of the shipped config that needs no other file.
        let shipped = String::from_utf8(contents!("deploy/config.toml")).unwrap();
        let settings =
            shipped.lines().filter(|line| line.contains(" = ") && !line.contains(".json"));
        settings.map(|line| line.trim_start_matches(['#', ' ']).into()).collect()
    },
    feed: |bytes| {
        let tree = BoardTree::fresh();
        tree.write("etc/jetgov/config.toml", bytes);
        config::load(&tree.0).is_ok()
    },
};

pub const DATASET: FuzzTarget = FuzzTarget {
    name: "dataset",
    seeds: || {
        let typed = "My runs\r\nWorkload;GPU (MHz);Time (s);Power (W);Params\r\n\
            a;612;1.204,5;12,5;110M\r\n\r\na;1300;601;\"30,25\";110M\r\n";
        vec![contents!("tests/fixtures/formats/dataset-v1.csv"), typed.into()]
    },
    feed: |bytes| {
        let path = BoardTree::fresh().write("data.csv", bytes);
        let Ok(rows) = dataset::read_rows(&path) else { return false };
        for curve in dataset::curves(rows.clone()).curves {
            let gain = curve.best().1.against(&curve.top().1);
            assert!(gain.saving_pct.is_finite(), "{curve:?}");
        }
        if let (Some(row), Ok((mut appender, _))) = (rows.first(), Appender::open(&path, &[]))
            && appender.append(row).is_ok()
        {
            let after = dataset::read_rows(&path).expect("adding a row keeps the file readable");
            assert_eq!(after[..after.len() - 1], rows, "adding a row changes no other");
        }
        true
    },
};

fn survey_with(file: &str, bytes: &[u8]) -> Result<DeviceInfo> {
    let tree = BoardTree::fresh();
    tree.write(file, bytes);
    let device = tree.discover()?;
    let gpu = device.gpu();
    assert!(!gpu.clocks.is_empty() && gpu.clocks.is_sorted_by(|a, b| a < b), "{gpu:?}");
    if let Some(limits) = gpu.mode_limits {
        let in_table = gpu.clocks.contains(&limits.min) && gpu.clocks.contains(&limits.max);
        assert!(in_table && limits.min <= limits.max, "{gpu:?}");
    }
    Ok(device)
}

/// This thread's board, as a folder.
pub struct BoardTree(PathBuf);

impl BoardTree {
    /// An Orin in a capped power mode, pinned at 612 MHz.
    pub fn fresh() -> Self {
        thread_local!(static ROOT: tempfile::TempDir = tempfile::tempdir().unwrap());
        let tree = Self(ROOT.with(|root| root.path().to_owned()));
        tree.write(CONF, &(NVPMODEL.seeds)()[0]);
        for (file, text) in [
            (TABLE, CLOCKS),
            ("sys/class/devfreq/17000000.gpu/min_freq", "612000000"),
            ("sys/class/devfreq/17000000.gpu/max_freq", "612000000"),
            ("sys/class/hwmon/hwmon0/name", "ina3221"),
            ("sys/class/hwmon/hwmon0/in1_label", "VDD_IN"),
            ("var/lib/nvpmodel/status", "pmode:0003"),
        ] {
            tree.write(file, text);
        }
        tree
    }

    pub fn discover(&self) -> Result<DeviceInfo> {
        Jetson::new(&self.0).discover()
    }

    fn write(&self, file: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.join(file);
        if !fs::read(&path).is_ok_and(|old| old == bytes.as_ref()) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, bytes).unwrap();
        }
        path
    }
}
