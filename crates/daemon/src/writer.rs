//! Writes files on a thread of its own, so that a slow disk never holds up the loop that sets clocks.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

/// Beyond these, the disk is stuck, and memory must not grow for it.
const MOST_WAITING: usize = 16;
/// How long a process that is ending waits for the disk.
const LAST_WAIT: Duration = Duration::from_secs(3);

pub struct Writer<T> {
    queue: Option<SyncSender<T>>,
    /// Closes when the thread has ended.
    ended: Receiver<()>,
}

impl<T: Send + 'static> Writer<T> {
    /// The thread inherits the signal mask, so signals are to be caught first.
    pub fn start(write: impl FnMut(T) + Send + 'static) -> Self {
        let (queue, waiting) = mpsc::sync_channel(MOST_WAITING);
        let (running, ended) = mpsc::channel();
        let spawned = thread::Builder::new().name("writer".to_owned()).spawn(move || {
            let _running = running;
            waiting.into_iter().for_each(write);
        });
        if let Err(error) = spawned {
            log::warn!(
                "cannot start a thread to write files: {error}; raise the limit on processes"
            );
        }
        Self { queue: Some(queue), ended }
    }

    /// Queues `item` without waiting. Gives false if it will not be written.
    #[must_use]
    pub fn submit(&self, item: T) -> bool {
        self.queue.as_ref().is_some_and(|queue| queue.try_send(item).is_ok())
    }
}

impl<T> Drop for Writer<T> {
    fn drop(&mut self) {
        self.queue = None;
        if self.ended.recv_timeout(LAST_WAIT) == Err(mpsc::RecvTimeoutError::Timeout) {
            log::warn!("gave up waiting for the disk, so the last write is lost");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_disk_refuses_more_and_what_was_taken_is_written_by_the_end() {
        let (unstick, stuck) = mpsc::channel::<()>();
        let (disk, written) = mpsc::channel();
        let writer = Writer::start(move |item| {
            let _ = stuck.recv();
            disk.send(item).unwrap();
        });
        let taken = Vec::from_iter((0..100).filter(|item| writer.submit(*item)));
        assert!((MOST_WAITING..=MOST_WAITING + 1).contains(&taken.len()));
        drop((unstick, writer));
        assert_eq!(Vec::from_iter(written.try_iter()), taken);
    }
}
