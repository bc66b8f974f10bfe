//! What a tree's own figures were measured on, and so what they hold for.

use jetgov_core::model::Model;
use jetgov_core::types::{Hertz, Platform};
use jetgov_daemon::board::CARD_RAIL;
use jetgov_daemon::board::modules::{is_known, module_rails};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct Origin {
    #[serde(flatten)]
    pub platform: Platform,
    pub work: Option<&'static str>,
    /// The baseline of the tree's savings.
    pub top_hz: Hertz,
}

impl Origin {
    pub fn of(model: &Model) -> Self {
        Self { platform: model.platform(), work: model.work(), top_hz: model.top_hz }
    }
}

/// Whether `rails` hold all of a module's or a card's power. Gives None if they are not known ones.
pub fn covers_module(rails: &[String]) -> Option<bool> {
    let has = |label: &str| rails.iter().any(|rail| rail == label);
    let is_whole = has(CARD_RAIL) || has("VIN") || module_rails(has).is_some();
    (is_whole || !rails.is_empty() && rails.iter().all(|rail| is_known(rail))).then_some(is_whole)
}
