//! Where one workspace's history lies.
//!
//! ```text
//! v1/WORKSPACE/log           a line of JSON for each run; a later line replaces one with its id
//!              contents/     a file for each version that is kept, named by its stamp
//!              changes/ID    what a run that has ended changed
//!              open/ID       the journal of a run that has not, with ID.alive and ID.snapshot
//!              baseline      the latest snapshot
//! ```

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use hedgerow_policy::Folders;
use hedgerow_policy::text::digest;

use crate::state::{Change, Time, time_of};

/// A later format gets a folder of its own, into which it must first bring this one.
const VERSION: &str = "v1";

/// One workspace's part of the store. Making this touches no file.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) folder: PathBuf,
    pub(crate) workspace: PathBuf,
}

impl Store {
    /// The history of the real path `workspace`.
    pub fn of(folders: &Folders, workspace: &Path) -> Self {
        let name = &digest(workspace.as_os_str().as_encoded_bytes())[..16];
        Self { folder: folders.history().join(VERSION).join(name), workspace: workspace.to_owned() }
    }

    /// The folder whose history this is.
    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// Whether this process may write only small files, and would be killed for a larger one.
    pub fn is_cramped() -> bool {
        #[cfg(unix)]
        return rustix::process::getrlimit(rustix::process::Resource::Fsize)
            .current
            .is_some_and(|most| most < crate::LARGEST_FILE);
        #[cfg(not(unix))]
        false
    }

    /// Where it lies.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Opens one of the store's files to add to it, making it and its folder if need be.
    pub(crate) fn append_to(&self, name: &str) -> io::Result<File> {
        let path = self.path(name);
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.create(true).read(true).append(true);
        let open = || options.open(&path);
        open()
            .or_else(|_| make_private_folder(path.parent().unwrap_or(&path)).and_then(|()| open()))
    }

    /// Keeps tidying away for as long as the result lives.
    pub(crate) fn hold(&self) -> io::Result<File> {
        let lock = self.append_to("lock")?;
        lock.lock_shared().map(|()| lock)
    }

    pub(crate) fn replace(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let path = self.path(name);
        make_private_folder(path.parent().unwrap_or(&path))?;
        let mut draft = self.draft()?;
        draft.write_all(content)?;
        draft.persist(path)?;
        Ok(())
    }

    /// A file to be renamed once it is whole. Tidying removes one that is left behind.
    pub(crate) fn draft(&self) -> io::Result<tempfile::NamedTempFile> {
        let folder = self.path("contents");
        let make = || tempfile::NamedTempFile::new_in(&folder);
        make().or_else(|_| make_private_folder(&folder).and_then(|()| make()))
    }

    /// `None` if there is no such file.
    pub(crate) fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        match fs::read(self.path(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }

    pub(crate) fn names_in(&self, folder: &str) -> io::Result<Vec<String>> {
        match fs::read_dir(self.path(folder)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|it| Ok(it?.file_name().to_string_lossy().into())).collect(),
        }
    }

    /// Returns the size of the record.
    pub(crate) fn write_changes(&self, id: &str, changes: &[Change]) -> io::Result<u64> {
        let record = postcard::to_stdvec(changes).map_err(io::Error::other)?;
        self.replace(&format!("changes/{id}"), &record).map(|()| record.len() as u64)
    }

    /// When the latest record was written, by the clock that stamps files.
    pub(crate) fn last_recorded(&self) -> Time {
        fs::metadata(self.path("changes")).and_then(|it| it.modified()).map_or(0, time_of)
    }

    pub(crate) fn changes(&self, id: &str) -> io::Result<Vec<Change>> {
        let Some(record) = self.read(&format!("changes/{id}"))? else { return Ok(Vec::new()) };
        let damaged = |_| io::Error::other(format!("the record of run {id} is damaged"));
        postcard::from_bytes(&record).map_err(damaged)
    }
}

/// Makes `path` and what is missing above it, for their owner alone.
fn make_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}
