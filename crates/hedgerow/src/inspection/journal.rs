//! A run's notes on disk, so that the next run can check after one that was killed.
//!
//! The file is lines of JSON: a heading, then notes. It is locked while its run lasts, and most
//! runs never make one.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::notes::{Heading, Note, Notes};

/// Starts each file's name, and changes with the format.
const VERSION: &str = "v1-";

pub(super) struct Journal {
    folder: PathBuf,
    file: Option<Held>,
}

/// A journal's file, and the lock on it.
pub(super) struct Held {
    path: PathBuf,
    file: File,
}

impl Journal {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder, file: None }
    }

    /// A failure is ignored: the check does not need the disk unless this process is killed.
    pub(super) fn append(&mut self, heading: &Heading, note: &Note) {
        if self.file.is_none() {
            // Another run may remove the empty folder at the wrong moment.
            self.file = (0..3).find_map(|_| self.create(heading).ok());
        }
        if let Some(held) = &self.file {
            let _ = write_line(&held.file, note);
        }
    }

    fn create(&self, heading: &Heading) -> io::Result<Held> {
        fs::create_dir_all(&self.folder)?;
        let new = tempfile::Builder::new().prefix(VERSION).tempfile_in(&self.folder)?;
        new.as_file().lock()?;
        write_line(new.as_file(), heading)?;
        let (file, path) = new.keep()?;
        Ok(Held { path, file })
    }

    pub(super) fn remove(&mut self) {
        if let Some(held) = self.file.take() {
            held.remove();
        }
    }
}

impl Held {
    pub(super) fn remove(self) {
        // Whoever has it open already, and gets the lock next, finds nothing to do.
        let _ = self.file.set_len(0);
        let _ = fs::remove_file(&self.path);
        drop(self.file);
        let _ = self.path.parent().map(fs::remove_dir);
    }
}

fn write_line(mut file: &File, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    file.write_all(&line)
}

/// The journals in `folder` whose runs are gone.
pub(super) fn abandoned(folder: &Path) -> impl Iterator<Item = (Held, Notes)> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let ours = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(VERSION));
    ours.filter_map(|entry| {
        let path = entry.path();
        let file = File::options().read(true).write(true).open(&path).ok()?;
        file.try_lock().ok()?;
        let mut lines = BufReader::new(&file).split(b'\n').map_while(io::Result::ok);
        // An empty one is about to be locked by the run that made it.
        let heading = serde_json::from_slice::<Heading>(&lines.next()?);
        let Ok(mut notes) = heading.map(Notes::from) else {
            Held { path, file }.remove();
            return None;
        };
        lines
            .filter_map(|line| serde_json::from_slice(&line).ok())
            .for_each(|note| notes.add(note));
        Some((Held { path, file }, notes))
    })
}
