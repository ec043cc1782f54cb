//! The executables that setup runs or installs with an administrator's rights.

use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, Result};

use super::enrolment::Installation;
use crate::acl::Journal;
use crate::acl::helpers::{RUNNER, SETUP, is_vouched_for, open_part};
use crate::file_system::{FileSystem, cannot};

/// Reads a helper, provided that no confined command can have changed it or its folder.
pub(super) fn read_helper(fs: &impl FileSystem, folder: &Path, name: &str) -> Result<Vec<u8>> {
    let file = folder.join(name);
    let missing = |error| {
        cannot("read", &file)(error)
            .with_remedy("install Hedgerow's three executables in one folder")
    };
    if let Some(path) = open_part(fs, &file).map_err(missing)? {
        return Err(Error::refused(
            format!("a confined command could have changed {}", shown(path)),
            "unpack or install Hedgerow afresh outside every workspace, in a folder that \
             Everyone cannot write, and use that one",
        ));
    }
    fs.read(&file).map_err(missing)
}

/// Helpers that no confined command has changed.
pub(crate) enum Helpers {
    /// In a folder that none could write.
    InPlace(PathBuf),
    /// To be started from copies, since a command may have left a library beside them, or may
    /// replace them yet. Each has its name.
    Copied(Vec<(&'static str, Vec<u8>)>),
}

impl Helpers {
    pub(crate) fn for_setup<F: FileSystem>(journal: &Journal<F>) -> Result<Self> {
        Self::beside_this_program(journal, &[SETUP, RUNNER])
    }

    /// Failing all else, the installed setup program can remove its own work.
    pub(crate) fn for_removal<F: FileSystem>(
        journal: &Journal<F>,
        setup: &Installation,
    ) -> Result<Self> {
        Self::beside_this_program(journal, &[SETUP]).or_else(|error| {
            let installed = read_helper(journal.fs, &setup.folder, SETUP).map_err(|_| error)?;
            Ok(Self::Copied(vec![(SETUP, installed)]))
        })
    }

    fn beside_this_program<F: FileSystem>(
        journal: &Journal<F>,
        names: &[&'static str],
    ) -> Result<Self> {
        let fs = journal.fs;
        let folder = fs.own_folder().map_err(|error| Error::system("find this program", error))?;
        let Some(refusal) = names.iter().find_map(|name| read_helper(fs, &folder, name).err())
        else {
            return Ok(Self::InPlace(folder));
        };
        let unchanged = |&name| {
            let content = fs.read(&folder.join(name)).ok()?;
            is_vouched_for(journal, name, &content).then_some((name, content))
        };
        names.iter().map(unchanged).collect::<Option<_>>().map(Self::Copied).ok_or(refusal)
    }

    /// Calls `work` with a folder that holds them.
    pub(crate) fn lend<F: FileSystem>(
        &self,
        journal: &Journal<F>,
        work: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        let copies = match self {
            Self::InPlace(folder) => return work(folder),
            Self::Copied(copies) => copies,
        };
        let (fs, folder) = (journal.fs, journal.path("setup"));
        let write = |(name, content): &(&str, Vec<u8>)| fs.write(&folder.join(name), content);
        let written: io::Result<()> = copies.iter().try_for_each(write);
        let outcome =
            written.map_err(cannot("copy the helpers to", &folder)).and_then(|()| work(&folder));
        // What stays does no harm, and goes with the journal.
        copies.iter().for_each(|(name, _)| drop(fs.remove(&folder.join(name))));
        outcome
    }
}
