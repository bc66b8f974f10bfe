//! The record from which any later process can put the limits back.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::claim::Claim;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Journal {
    /// The power mode that the claims were made under.
    pub mode_id: Option<u32>,
    pub claims: Vec<Claim>,
}

/// Who owns the board's clocks, and where the journal is kept.
pub trait Custody {
    /// Becomes the one owner, or says who is.
    fn acquire(&mut self) -> Result<()>;
    fn surrender(&mut self);
    /// The journal of this boot, if there is one.
    fn load(&self) -> Result<Option<Journal>>;
    fn save(&mut self, journal: &Journal) -> Result<()>;
    fn clear(&mut self) -> Result<()>;
    /// Whether another jetgov runs a job that it could not govern.
    fn has_guests(&self) -> bool;
}

/// Custody of a board that no other process can see.
#[derive(Clone, Debug, Default)]
pub struct Private(pub Option<Journal>);

impl Custody for Private {
    fn acquire(&mut self) -> Result<()> {
        Ok(())
    }

    fn surrender(&mut self) {}

    fn load(&self) -> Result<Option<Journal>> {
        Ok(self.0.clone())
    }

    fn save(&mut self, journal: &Journal) -> Result<()> {
        self.0 = Some(journal.clone());
        Ok(())
    }

    fn clear(&mut self) -> Result<()> {
        self.0 = None;
        Ok(())
    }

    fn has_guests(&self) -> bool {
        false
    }
}
