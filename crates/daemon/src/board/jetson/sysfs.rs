//! sysfs-class, with a root folder, truncating writes and errors that name the file.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result};
use jetgov_core::types::Hertz;
use sysfs_class::SysClass;

/// Declares a device class that sysfs-class lacks.
macro_rules! device_class {
    ($name:ident, $base:literal, $class:literal) => {
        #[derive(Clone, Debug)]
        pub struct $name(PathBuf);

        impl SysClass for $name {
            fn base() -> &'static str {
                $base
            }

            fn class() -> &'static str {
                $class
            }

            #[allow(unsafe_code)]
            unsafe fn from_path_unchecked(path: PathBuf) -> Self {
                Self(path)
            }

            fn path(&self) -> &Path {
                &self.0
            }
        }
    };
}

device_class!(Devfreq, "class", "devfreq");
device_class!(Thermal, "class", "thermal");
device_class!(Ina3221x, "bus/i2c/drivers", "ina3221x");
device_class!(CpuPolicy, "devices/system/cpu", "cpufreq");
device_class!(Bpmp, "kernel/debug", "bpmp/debug");

pub trait Device: SysClass {
    fn folder(root: &Path) -> PathBuf {
        root.join("sys").join(Self::base()).join(Self::class())
    }

    /// Every device of the class, by name.
    fn all_under(root: &Path) -> Vec<Self> {
        Self::all_in(&Self::folder(root))
    }

    fn all_in(folder: &Path) -> Vec<Self> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries
            .filter(|entry| entry.file_name().to_str().is_some())
            .map(|entry| entry.path())
            .filter(|path| path.is_dir())
            .collect();
        paths.sort();
        paths.into_iter().map(Self::at).collect()
    }

    #[allow(unsafe_code)]
    fn at(path: PathBuf) -> Self {
        // SAFETY: the function only wraps a path; "unchecked" means that it may lie outside /sys.
        unsafe { Self::from_path_unchecked(path) }
    }

    fn text(&self, file: &str) -> Result<String> {
        self.trim_file(file).map_err(|error| explain(error, "read", &self.path().join(file)))
    }

    /// These are read all the time, so with one read call where `trim_file` makes four calls.
    fn number<N: FromStr>(&self, file: &str) -> Result<N> {
        let (path, mut bytes) = (self.path().join(file), [0; 64]);
        let read = fs::File::open(&path).and_then(|mut opened| opened.read(&mut bytes));
        let count = read.map_err(|error| explain(error, "read", &path))?;
        let text = String::from_utf8_lossy(&bytes[..count]);
        text.trim().parse().ok().with_context(|| self.unexpected(file, text.trim(), "a number"))
    }

    /// A list of clocks in units of `unit_hz`, as an ascending table.
    fn table(&self, file: &str, unit_hz: u64) -> Result<Vec<Hertz>> {
        let text = self.text(file)?;
        parse_table(text.trim_end_matches("(kHz)"), unit_hz)
            .with_context(|| self.unexpected(file, &text, "a table of clocks"))
    }

    fn unexpected(&self, file: &str, text: &str, expected: &str) -> String {
        let path = self.path().join(file);
        format!(
            "{} holds {:?} instead of {expected}; check the driver's messages with dmesg",
            path.display(),
            text.chars().take(80).collect::<String>()
        )
    }

    /// A plain file is cut only after the write, so that a kill never leaves it empty.
    fn store(&self, file: &str, value: u64) -> Result<()> {
        let (path, line) = (self.path().join(file), format!("{value}\n"));
        let write = |mut file: fs::File| {
            file.write_all(line.as_bytes())?;
            // A kernel's attribute has no length to set.
            let _ = file.set_len(line.len() as u64);
            Ok(())
        };
        let opened = fs::OpenOptions::new().write(true).open(&path);
        opened.and_then(write).map_err(|error| explain(error, "write", &path))
    }
}

impl<T: SysClass> Device for T {}

fn parse_table(text: &str, unit_hz: u64) -> Option<Vec<Hertz>> {
    let clock = |word: &str| {
        let clock = Hertz(word.parse::<u64>().ok()?.checked_mul(unit_hz)?);
        Hertz::PLAUSIBLE.contains(&clock).then_some(clock)
    };
    let mut clocks = text.split_whitespace().map(clock).collect::<Option<Vec<_>>>()?;
    clocks.sort();
    clocks.dedup();
    (!clocks.is_empty()).then_some(clocks)
}

fn explain(error: io::Error, verb: &str, path: &Path) -> anyhow::Error {
    let remedy = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "start the service (sudo systemctl enable --now jetgov) or use sudo"
        }
        io::ErrorKind::ReadOnlyFilesystem => "run jetgov on the host, outside the container",
        io::ErrorKind::ResourceBusy => "if these are CPU cores, bring them online and try again",
        _ => "check the driver's messages with dmesg",
    };
    anyhow::anyhow!("cannot {verb} {}: {error}; {remedy}", path.display())
}
