//! The library, and the cards that it finds.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fmt};

use anyhow::{Context, Result, anyhow, bail};
use jetgov_core::types::Hertz;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::{Device, Nvml};

use crate::board::Gpu;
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

    /// The UUID of the card meant. CUDA numbers cards in its own way, so there is no default of
    /// several.
    pub fn choose(&self, wish: Option<&Gpu>) -> Result<String> {
        let is_it = |(index, uuid): &(u32, &Result<String, String>)| match wish {
            None => self.uuids.len() == 1,
            Some(Gpu::Index(wanted)) => index == wanted,
            Some(Gpu::Uuid(wanted)) => {
                uuid.as_ref().is_ok_and(|uuid| uuid.eq_ignore_ascii_case(wanted))
            }
        };
        if let Some((_, uuid)) = (0..).zip(&self.uuids).find(is_it) {
            return uuid.clone().map_err(|why| anyhow!(why));
        }
        let name = |(index, uuid): (u32, &Result<String, String>)| {
            format!("{index} is {}", printable(uuid.as_deref().unwrap_or("not answering")))
        };
        let list = (0..).zip(&self.uuids).map(name).collect::<Vec<_>>().join(", ");
        match wish {
            _ if self.uuids.is_empty() => bail!("NVML finds no card; see `nvidia-smi -L`"),
            None => bail!("this machine has several cards; choose one with --gpu: {list}"),
            Some(wish) => bail!("this machine has no card {wish}; choose one with --gpu: {list}"),
        }
    }

    pub fn card(&self, uuid: &str) -> Result<Device<'_>> {
        let index = (0..).zip(&self.uuids).find(|(_, known)| known.as_deref() == Ok(uuid));
        let (index, _) = index.with_context(|| {
            format!("NVML does not find the card {}; see `nvidia-smi -L`", printable(uuid))
        })?;
        self.nvml.device_by_index(index).map_err(failed("open the card"))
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
                "no permission; use sudo, or the service with the nvml.conf drop-in".to_owned()
            }
            NvmlError::NotSupported | NvmlError::FailedToLoadSymbol(_) => {
                "this card or driver does not support it; locking the core clock takes a Volta or \
                 newer, and the memory clock an Ampere"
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
