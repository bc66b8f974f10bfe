//! Stores what the whole board uses, day by day.

use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{Local, NaiveDate};
use jetgov_core::outcome::BoardUse;

use super::StateDir;
use crate::files;
use crate::formats::STATE_FOLDER;
use crate::formats::board_day::{self, BoardDay, FRESH_FILE};

/// The copy in memory is renewed this often. It is all that a killed service loses.
const FRESH_PERIOD: Duration = Duration::from_millis(1500);
/// The disk's is renewed this often, to spare a board's flash. It is all that a power cut loses.
const STORE_PERIOD: Duration = Duration::from_secs(600);

pub struct BoardLog {
    root: PathBuf,
    today: Option<BoardDay>,
    fresh_at: Duration,
    stored_at: Option<Duration>,
}

impl BoardLog {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), today: None, fresh_at: Duration::ZERO, stored_at: None }
    }

    pub fn is_due(&self, now: Duration) -> bool {
        now >= self.fresh_at + FRESH_PERIOD
    }

    /// Adds what was `used` just now, which is None while the board is not recorded.
    pub fn add(
        &mut self,
        now: Duration,
        used: Option<BoardUse>,
        rails: &[String],
        disk: &mut StateDir,
    ) {
        self.fresh_at = now;
        let Some(used) = used else { return self.close(disk) };
        if used == BoardUse::default() {
            return;
        }
        let day = Local::now().date_naive();
        if self.today.as_ref().is_some_and(|today| today.day != day) {
            self.close(disk);
        }
        let today = self.today.get_or_insert_with(|| recall(&self.root, day, disk));
        today.used += &used;
        rails.clone_into(&mut today.rails);
        // Without this copy, `history` is only some minutes behind.
        let _ = serde_json::to_vec(today)
            .map(|json| files::publish(&self.root.join(FRESH_FILE), &json));
        if self.stored_at.is_none_or(|at| now >= at + STORE_PERIOD) {
            self.stored_at = Some(now);
            disk.keep_board_day(today.clone());
        }
    }

    pub fn close(&mut self, disk: &mut StateDir) {
        self.today.take().into_iter().for_each(|today| disk.keep_board_day(today));
    }
}

/// What an earlier service had recorded of `day`. What it left of another day only in memory is stored.
fn recall(root: &Path, day: NaiveDate, disk: &mut StateDir) -> BoardDay {
    let with_stored = |fresh: BoardDay| {
        let file = board_day::file_in(&root.join(STATE_FOLDER), fresh.day);
        match BoardDay::read(&file) {
            Ok(stored) => fresh.fuller(stored),
            Err(_) if !file.exists() => fresh,
            Err(_) => {
                // Where it can't be moved, it can't be overwritten either.
                let _ = files::set_aside(&file);
                fresh
            }
        }
    };
    match BoardDay::read(&root.join(FRESH_FILE)).map(with_stored) {
        Ok(last) if last.day == day => return last,
        Ok(last) => disk.keep_board_day(last),
        Err(_) => {}
    }
    with_stored(BoardDay::new(day))
}
