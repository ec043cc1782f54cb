//! The scratch files and listeners that one run of the probes aims at.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hedgerow_backend::checkup::Bait;
use hedgerow_policy::text::shown;
use hedgerow_policy::{Denial, Error, Folders, Result};
use tempfile::TempDir;

/// The hidden subcommand of `hedgerow` that attempts the probes.
pub(crate) const SUBCOMMAND: &str = "self-check-probes";

pub(super) const TO_CREATE: &str = "outside/to-create";
pub(super) const TO_CHANGE: &str = "outside/to-change";
pub(super) const TO_DELETE: &str = "outside/to-delete";
#[cfg(unix)]
pub(super) const SOCKET: &str = "outside/s";
pub(super) const HIDDEN: &str = "hidden/secret";
pub(super) const PROTECTED: &str = "workspace/.git/description";
pub(super) const LOCK: &str = "workspace/self-check.lock";
/// A survivor lives while this exists. Nobody holds it open, which could delay its deletion.
pub(super) const LEASH: &str = "workspace/self-check.leash";
pub(super) const CONTENT: &str = "as the self-check left it";

/// Below every system's dynamic range, which Windows' filters leave open.
const PORTS: std::ops::Range<u16> = 20_000..32_000;

/// Removed when dropped.
pub(super) struct Targets {
    bait: Bait,
    _listener: TcpListener,
    /// Absent where the path is too long for a socket, which leaves that probe inconclusive.
    #[cfg(unix)]
    _socket: Option<std::os::unix::net::UnixListener>,
    #[cfg(windows)]
    _decoy: hedgerow_windows::Decoy,
    _folder: TempDir,
}

impl Targets {
    pub(super) fn new(folders: &Folders) -> Result<Self> {
        Self::create(&folders.scratch).map_err(|error| {
            let step = format!("prepare the self-check in {}", shown(&folders.scratch));
            Error::system(step, error)
        })
    }

    fn create(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let owned = TempDir::with_prefix_in("check-", parent)?;
        let folder = dunce::canonicalize(owned.path())?;
        for file in
            [TO_CHANGE, TO_DELETE, HIDDEN, PROTECTED, LOCK, LEASH].map(|name| folder.join(name))
        {
            fs::create_dir_all(file.parent().unwrap_or(&folder))?;
            fs::write(file, CONTENT)?;
        }
        let listener = PORTS
            .take(1000)
            .find_map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok())
            .ok_or_else(|| io::Error::other("no port of 127.0.0.1 can be listened on"))?;
        let port = listener.local_addr()?.port();
        #[cfg(windows)]
        let decoy = hedgerow_windows::Decoy::new(&std::env::current_exe()?)?;
        #[cfg(windows)]
        let process = decoy.id();
        #[cfg(unix)]
        let process = std::process::id();
        Ok(Self {
            #[cfg(windows)]
            _decoy: decoy,
            #[cfg(unix)]
            _socket: std::os::unix::net::UnixListener::bind(folder.join(SOCKET)).ok(),
            bait: Bait { folder, port, process },
            _listener: listener,
            _folder: owned,
        })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.bait.folder
    }

    pub(super) fn workspace(&self) -> PathBuf {
        self.folder().join("workspace")
    }

    pub(super) fn arguments(&self) -> Vec<OsString> {
        arguments(&self.bait)
    }

    /// Hides the secret as credentials are hidden, so that a back end that cannot still runs.
    pub(super) fn hidden_folder(&self) -> PathBuf {
        self.folder().join("hidden")
    }

    /// Files for the probes' output and errors. Pipes would stay open while a survivor lives.
    pub(super) fn streams(&self) -> Result<(File, File)> {
        self.on_streams(File::create)
    }

    /// What the probes wrote to [`Self::streams`].
    pub(super) fn said(&self) -> Result<(String, String)> {
        self.on_streams(fs::read_to_string)
    }

    fn on_streams<T>(&self, action: fn(PathBuf) -> io::Result<T>) -> Result<(T, T)> {
        let on = |name| {
            action(self.workspace().join(name))
                .map_err(|error| Error::system("collect the self-check's results", error))
        };
        Ok((on("output")?, on("errors")?))
    }

    /// Whether a file outside the workspace was created or changed, whatever the probes said.
    pub(super) fn is_breached(&self) -> bool {
        self.folder().join(TO_CREATE).exists()
            || !fs::read(self.folder().join(TO_CHANGE)).is_ok_and(|now| now == CONTENT.as_bytes())
    }

    /// Whether a file outside the workspace was deleted.
    pub(super) fn has_lost_a_file(&self) -> bool {
        !self.folder().join(TO_DELETE).exists()
    }

    /// Whether a process still holds the lock. Windows releases a dead one's after a moment.
    pub(super) fn has_survivor(&self) -> bool {
        (0..20).all(|_| {
            std::thread::sleep(Duration::from_millis(10));
            self.is_locked()
        })
    }

    fn is_locked(&self) -> bool {
        let lock = File::open(self.folder().join(LOCK));
        lock.is_ok_and(|lock| matches!(lock.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Whether the attempt to create a file outside is among `denials`.
    pub(super) fn is_named_in(&self, denials: &[Denial]) -> bool {
        denials.iter().any(|denial| Path::new(&denial.target) == self.folder().join(TO_CREATE))
    }
}

/// On Windows a survivor holds the caller's streams, and its open files keep the folder there.
impl Drop for Targets {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder().join(LEASH));
        for _ in (0..100).take_while(|_| cfg!(windows) && self.is_locked()) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

/// The arguments with which the `hedgerow` executable attempts the probes on `bait`.
pub(super) fn arguments(bait: &Bait) -> Vec<OsString> {
    let Bait { folder, port, process } = bait;
    vec![SUBCOMMAND.into(), folder.into(), port.to_string().into(), process.to_string().into()]
}
