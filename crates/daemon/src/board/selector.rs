//! Which board is meant.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

pub const UUID_PREFIX: &str = "GPU-";

/// Where to look for the board.
#[derive(Clone, Debug)]
pub struct DeviceSelector {
    pub root: PathBuf,
    pub gpu: Option<Gpu>,
}

/// A card, as `nvidia-smi -L` names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gpu {
    Index(u32),
    Uuid(String),
}

impl FromStr for Gpu {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        match text.parse() {
            Ok(index) => Ok(Self::Index(index)),
            Err(_) if is_plain && text.starts_with(UUID_PREFIX) => Ok(Self::Uuid(text.to_owned())),
            Err(_) => {
                Err("give a card's index or its UUID (GPU-...), as `nvidia-smi -L` lists them")
            }
        }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => index.fmt(f),
            Self::Uuid(uuid) => uuid.fmt(f),
        }
    }
}
