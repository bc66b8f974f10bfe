//! Reads the board at a steady pace, without holding it.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use jetgov_daemon::board::{Board, DeviceSelector};
use jetgov_daemon::linux::{RunDir, Signals, actuator, wait};
use jetgov_daemon::status::Status;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::{chosen_node, client, is_about, roster};

/// Hands `each` the time since the first reading and the board's status, until `duration` has
/// passed, a signal asks to stop, or nobody reads stdout any more.
pub fn observe(
    selector: &DeviceSelector,
    interval: Duration,
    duration: Option<Duration>,
    each: &mut dyn FnMut(Duration, &Status) -> Result<()>,
) -> Result<()> {
    let signals = Signals::catch()?;
    let run_dir = RunDir::new(&selector.root);
    let node = chosen_node(selector)?;
    let socket = run_dir.socket();
    let mut actuator = actuator(selector, run_dir);
    // One board throughout: it is discovered once, and it spaces its own reads of the load.
    let mut found = None;
    let started = Instant::now();
    let mut now = Duration::ZERO;
    loop {
        let status =
            match client::status(&socket).filter(|answer| is_about(node.as_deref(), answer)) {
                Some(answer) => answer?,
                None => {
                    let board = &mut actuator.board;
                    let device = match &found {
                        Some(device) => device,
                        None => found.insert(board.discover()?),
                    };
                    let status = Status::new(device, &board.read(now), device.gpu().full_range());
                    Status {
                        running: roster::jobs(&selector.root),
                        vitals: board.vitals(now),
                        ..status
                    }
                }
            };
        each(now, &status)?;
        // Readings that were missed are not made up for.
        let due = interval.mul_f64(started.elapsed().div_duration_f64(interval).floor() + 1.0);
        let until = duration.map_or(due, |duration| due.min(duration));
        loop {
            if std::iter::from_fn(|| signals.next()).any(|caught| caught.asks_to_stop()) {
                return Ok(());
            }
            let Some(left) = until.checked_sub(started.elapsed()) else { break };
            wait(&[signals.fd()], None, Some(left));
        }
        if duration == Some(until) || is_stdout_broken() {
            return Ok(());
        }
        now = started.elapsed();
    }
}

fn is_stdout_broken() -> bool {
    let stdout = std::io::stdout();
    let mut fds = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
    let _ = poll(&mut fds, PollTimeout::ZERO);
    fds[0].revents().is_some_and(|events| events.contains(PollFlags::POLLERR))
}
