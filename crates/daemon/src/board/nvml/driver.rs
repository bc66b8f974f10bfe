//! The library, and the cards that it finds.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::{env, fmt};

use anyhow::{Context, Result, anyhow, bail, ensure};
use jetgov_core::types::Hertz;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::{Device, Nvml};

use crate::board::{Gpu, Gpus};
use crate::text::printable;

const LIBRARY: &str = "libnvidia-ml.so.1";
/// Far more than any card lists.
const MOST_CLOCKS: u32 = 4096;

/// What to load. Under another root the system's own library would reach a card outside it, and one
/// from inside it would run a stranger's code, so only one that the user points to counts.
pub fn library(root: &Path) -> Option<OsString> {
    if root == Path::new("/") {
        return Some(LIBRARY.into());
    }
    let folders = env::var_os("LD_LIBRARY_PATH")?;
    let paths = env::split_paths(&folders).map(|folder| folder.join(LIBRARY));
    paths.filter(|path| path.is_absolute()).find(|path| path.is_file()).map(OsString::from)
}

pub struct Driver {
    nvml: Box<Nvml>,
    /// Each card's UUID or error, by index. One card that has fallen off the bus must not hide the
    /// others.
    uuids: Vec<Result<String, String>>,
}

impl Driver {
    pub fn load(library: &OsString) -> Result<Self> {
        let nvml = Box::new(Nvml::builder().lib_path(library).init().map_err(failed("start"))?);
        let count = nvml.device_count().map_err(failed("count the cards"))?;
        let uuid = |index| {
            let uuid = nvml.device_by_index(index).and_then(|card| card.uuid());
            uuid.map_err(|error| failed(&format!("open card {index}"))(error).to_string())
        };
        let uuids = (0..count).map(uuid).collect();
        Ok(Self { nvml, uuids })
    }

    /// The UUID of each card meant, or why it does not answer. CUDA numbers cards in its own way, so
    /// there is no default of several.
    pub fn choose(&self, wish: Option<&Gpus>) -> Result<BTreeSet<Result<String, String>>> {
        ensure!(!self.uuids.is_empty(), "NVML finds no card; see `nvidia-smi -L`");
        let silent = self.uuids.iter().find_map(|uuid| uuid.as_ref().err());
        let find = |card: &Gpu| match (self.index_of(card), card, silent) {
            (Some(index), ..) => Ok(self.uuids[index].clone()),
            // A card that does not answer tells no UUID either.
            (None, Gpu::Uuid(_), Some(why)) => {
                Ok(Err(format!("no card that answers is {card}: {why}")))
            }
            (None, ..) => bail!("this machine has no card {card}; {}", self.advice()),
        };
        match wish {
            None if self.uuids.len() > 1 => {
                bail!("this machine has several cards; {}", self.advice())
            }
            // A card that is dead, or hidden from this process, does no work for a job either.
            Some(Gpus::All) if self.uuids.iter().any(Result::is_ok) => {
                for why in self.uuids.iter().filter_map(|uuid| uuid.as_ref().err()) {
                    log::warn!("a card is left out: {why}");
                }
                Ok(self.uuids.iter().filter(|uuid| uuid.is_ok()).cloned().collect())
            }
            None | Some(Gpus::All) => Ok(self.uuids.iter().cloned().collect()),
            Some(Gpus::Listed(cards)) => cards.iter().map(find).collect(),
        }
    }

    fn index_of(&self, card: &Gpu) -> Option<usize> {
        match card {
            Gpu::Index(index) => Some(*index as usize).filter(|index| *index < self.uuids.len()),
            Gpu::Uuid(wanted) => (self.uuids.iter())
                .position(|uuid| uuid.as_ref().is_ok_and(|uuid| uuid.eq_ignore_ascii_case(wanted))),
        }
    }

    fn advice(&self) -> String {
        let name = |(index, uuid): (usize, &Result<String, String>)| {
            format!("{index} is {}", printable(uuid.as_deref().unwrap_or("not answering")))
        };
        let list = Vec::from_iter(self.uuids.iter().enumerate().map(name)).join(", ");
        format!("give --gpu all, or choose one with --gpu: {list}")
    }

    pub fn card(&self, uuid: &str) -> Result<Device<'_>> {
        let index = self.index_of(&Gpu::Uuid(uuid.to_owned())).with_context(|| {
            format!("NVML does not find the card {}; see `nvidia-smi -L`", printable(uuid))
        })?;
        let action = format!("open the card {}", printable(uuid));
        self.nvml.device_by_index(index as u32).map_err(failed(&action))
    }
}

pub fn memory_clocks(card: &Device) -> Result<Vec<Hertz>> {
    table(card.supported_memory_clocks().map_err(failed("list the memory clocks"))?)
}

/// The core clocks that go with the top memory clock, which is the one used under load.
pub fn core_clocks(card: &Device) -> Result<Vec<Hertz>> {
    let memory_mhz = memory_clocks(card)?.into_iter().map(whole_mhz).max().unwrap_or_default();
    table(graphics_clocks(card, memory_mhz).map_err(failed("list the core clocks"))?)
}

/// nvml-wrapper 0.13 has room for 128 clocks, and takes the error for a longer table as success.
#[allow(unsafe_code)]
fn graphics_clocks(card: &Device, memory_mhz: u32) -> Result<Vec<u32>, NvmlError> {
    let list = nvml_sym(card.nvml().lib().nvmlDeviceGetSupportedGraphicsClocks.as_ref())?;
    let (mut count, mut clocks) = (MOST_CLOCKS, vec![0; MOST_CLOCKS as usize]);
    // SAFETY: the handle lives as long as `card`, and NVML writes at most `count` entries.
    nvml_try(unsafe { list(card.handle(), memory_mhz, &mut count, clocks.as_mut_ptr()) })?;
    clocks.truncate(count as usize);
    Ok(clocks)
}

fn table(mhz: Vec<u32>) -> Result<Vec<Hertz>> {
    let mut clocks: Vec<_> = mhz.into_iter().map(|mhz| Hertz::from_mhz(mhz.into())).collect();
    clocks.retain(|clock| Hertz::PLAUSIBLE.contains(clock));
    clocks.sort();
    clocks.dedup();
    if clocks.is_empty() {
        Err(failed("list any clock")(NvmlError::NotSupported))
    } else {
        Ok(clocks)
    }
}

pub fn whole_mhz(clock: Hertz) -> u32 {
    clock.mhz().round() as u32
}

/// Words the failure of `action` as its cause and its remedy.
pub fn failed(action: &str) -> impl Fn(NvmlError) -> anyhow::Error {
    move |error| {
        let why = match error {
            NvmlError::LibloadingError(_) => return NoLibrary.into(),
            NvmlError::NoPermission => {
                "no permission; use sudo, or the service with the nvml.conf drop-in, or give its \
                 container CAP_SYS_ADMIN"
                    .to_owned()
            }
            NvmlError::NotSupported | NvmlError::FailedToLoadSymbol(_) => {
                "this card or driver does not support it; locking the core clock takes a Volta or \
                 newer, and the memory clock an Ampere or newer, but no Hopper"
                    .to_owned()
            }
            NvmlError::GpuLost => "the card is lost; see dmesg, and reset it or reboot".to_owned(),
            other => format!("{other}; see whether `nvidia-smi` works"),
        };
        anyhow!("NVML cannot {action}: {why}")
    }
}

/// No NVIDIA driver is installed, which on most machines is not worth a word.
#[derive(Debug)]
pub struct NoLibrary;

impl fmt::Display for NoLibrary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot load {LIBRARY}; install NVIDIA's driver")
    }
}

impl std::error::Error for NoLibrary {}
