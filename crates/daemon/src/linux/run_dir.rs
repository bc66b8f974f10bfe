//! /run/jetgov: the journal, and the locks that say who owns the clock. The kernel drops a lock
//! when its holder dies, and empties the folder at boot.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::guardian::Guardian;
use crate::actuator::{Journal, JournalStore};
use crate::files;

const JOURNAL_FORMAT: u32 = 1;
const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";

pub struct RunDir {
    root: PathBuf,
    path: PathBuf,
    clock_lock: Option<File>,
    guests: Option<File>,
    wants_guardian: bool,
    guardian: Option<Guardian>,
}

#[derive(Serialize, Deserialize)]
struct JournalFile {
    format: u32,
    boot_id: Option<String>,
    #[serde(flatten)]
    journal: Journal,
}

impl RunDir {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            path: root.join("run/jetgov"),
            clock_lock: None,
            guests: None,
            wants_guardian: false,
            guardian: None,
        }
    }

    /// A guardian process will put the clock back if this one is killed.
    pub fn guarded(root: &Path) -> Self {
        Self { wants_guardian: true, ..Self::new(root) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn socket(&self) -> PathBuf {
        self.path.join("jetgov.sock")
    }

    pub fn start_guardian(&mut self) -> Result<()> {
        if self.wants_guardian && !self.guardian.as_mut().is_some_and(Guardian::is_alive) {
            self.guardian = Some(Guardian::start(&self.root)?);
        }
        Ok(())
    }

    /// Takes the lock `name`, or gives the process id of its holder.
    pub fn lock(&self, name: &str) -> Result<Result<File, String>> {
        let path = self.path.join(name);
        // Whoever can open a file can lock it, so only its owner may.
        let opened = self.create().and_then(|()| {
            OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(&path)
        });
        let mut file = opened.map_err(|error| {
            anyhow::anyhow!(
                "cannot open {}: {error}; setting the clock needs the service (sudo systemctl \
                 enable --now jetgov) or sudo",
                path.display()
            )
        })?;
        // A guardian or `restore` holds the lock for an instant only.
        for _ in 0..10 {
            match file.try_lock() {
                Ok(()) => {
                    // The id is only for messages, so a full disk may lose it.
                    let _ = file.set_len(0).and_then(|()| write!(file, "{}", std::process::id()));
                    return Ok(Ok(file));
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
                Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", path.display()),
            }
        }
        Ok(Err(fs::read_to_string(&path).unwrap_or_default()))
    }

    /// For as long as the file is open, the clock's owner knows that it is not alone on the GPU.
    pub fn register_guest(&self) -> Option<File> {
        File::open(self.guest_list()).ok().filter(|file| file.try_lock_shared().is_ok())
    }

    pub fn owner_is_gone(&self) -> bool {
        File::open(self.path.join("clock.lock")).is_ok_and(|lock| lock.try_lock_shared().is_ok())
    }

    pub fn create(&self) -> std::io::Result<()> {
        if !self.path.is_dir() {
            fs::DirBuilder::new().recursive(true).mode(0o755).create(&self.path)?;
            fs::set_permissions(&self.path, fs::Permissions::from_mode(0o755))?;
        }
        Ok(())
    }

    fn guest_list(&self) -> PathBuf {
        self.path.join("guests.lock")
    }

    fn journal(&self) -> PathBuf {
        self.path.join("journal.json")
    }

    pub(super) fn boot_id(&self) -> Option<String> {
        let read = |root: &Path| fs::read_to_string(root.join(BOOT_ID)).ok();
        read(&self.root).or_else(|| read(Path::new("/"))).map(|id| id.trim().to_owned())
    }
}

impl JournalStore for RunDir {
    fn acquire(&mut self) -> Result<()> {
        match self.lock("clock.lock")? {
            Ok(lock) => self.clock_lock = Some(lock),
            Err(holder) => bail!(
                "another jetgov (process {holder}) owns the GPU clock; wait for it to end, or \
                 let the service govern both"
            ),
        }
        self.guests = File::create(self.guest_list()).ok();
        if let Some(list) = &self.guests {
            let _ = list.set_permissions(fs::Permissions::from_mode(0o644));
        }
        Ok(())
    }

    fn release(&mut self) {
        self.clock_lock = None;
        self.guests = None;
    }

    fn load(&self) -> Result<Option<Journal>> {
        let path = self.journal();
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.with_context(|| format!("cannot read {}; use sudo", path.display()))?,
        };
        let stored = serde_json::from_slice::<JournalFile>(&bytes).ok();
        let stored =
            stored.filter(|stored| stored.format == JOURNAL_FORMAT).with_context(|| {
                format!(
                    "the journal {} is damaged or from a newer jetgov; set the power mode again \
                 (sudo nvpmodel -m ID), which resets the limits, and delete the file",
                    path.display()
                )
            })?;
        // A reboot has reset the limits, so what the journal says of them is void.
        Ok((stored.boot_id == self.boot_id()).then_some(stored.journal))
    }

    fn save(&mut self, journal: &Journal) -> Result<()> {
        self.start_guardian()?;
        let stored = JournalFile {
            format: JOURNAL_FORMAT,
            boot_id: self.boot_id(),
            journal: journal.clone(),
        };
        files::write_volatile(&self.journal(), &serde_json::to_vec_pretty(&stored)?)
    }

    fn clear(&mut self) -> Result<()> {
        match fs::remove_file(self.journal()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other.with_context(|| format!("cannot remove {}", self.journal().display())),
        }
    }

    fn has_guests(&self) -> bool {
        self.guests.as_ref().is_some_and(|list| {
            matches!(list.try_lock().map(|()| list.unlock()), Err(TryLockError::WouldBlock))
        })
    }
}
