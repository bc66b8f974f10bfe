//! What an inference loop achieved.

use jetgov_core::outcome::Inferred;

use super::Describe;
use crate::text::{counted, two_digits};

/// The remedy for work on the GPU that jetgov does not govern.
pub const HOW_TO_BRING_IN: &str = "start it with `jetgov run --`, or put a Python service on the hook's \
    PYTHONPATH, or an HTTP server behind `jetgov proxy`; /usr/share/doc/jetgov/cameras.md shows how";

impl Describe for Inferred {
    fn describe(&self) -> String {
        let pace = match self.is_paced {
            Some(true) => ", paced by their source",
            Some(false) => ", as fast as the loop runs",
            None => "",
        };
        let target = self.fps_target.map(|fps| {
            let side = if self.misses_target() { "under" } else { "keeping" };
            format!(", {side} the target of {}", fps.per_s())
        });
        let rate = self
            .per_second
            .map(|rate| format!(" at {rate:.1} a second{}", target.as_deref().unwrap_or(pace)));
        let energy = self.joules_per_frame.map(|joules| match joules < 10.0 {
            true => format!("; {:.0} mJ a frame", 1000.0 * joules),
            false => format!("; {} J a frame", two_digits(joules)),
        });
        let [rate, energy] = [rate, energy].map(Option::unwrap_or_default);
        format!("{}{rate}{energy}", counted(self.count as usize, "frame"))
    }
}
