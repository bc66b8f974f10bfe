//! Which board is meant.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

pub const UUID_PREFIX: &str = "GPU-";

/// Where to look for the board.
#[derive(Clone, Debug)]
pub struct DeviceSelector {
    pub root: PathBuf,
    pub gpu: Option<Gpus>,
}

/// The cards that are governed as one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gpus {
    All,
    Listed(Vec<Gpu>),
}

impl FromStr for Gpus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("all") {
            return Ok(Self::All);
        }
        text.split(',').map(|card| card.trim().parse()).collect::<Result<_, _>>().map(Self::Listed)
    }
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
            Err(_) => Err(
                "give `all`, or each card's index or UUID (GPU-...) as `nvidia-smi -L` lists it, \
                 such as 0,2",
            ),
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
