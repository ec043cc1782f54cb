//! What `init` remembers of a file, so that `--remove` can give back its very bytes.

use std::path::{Path, PathBuf};

use hedgerow::settings::{Folders, write_atomically};
use hedgerow::text::digest;
use hedgerow::{Error, Result};
use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag, capture_diff_slices};

pub(super) struct Undo {
    edited: PathBuf,
    record: PathBuf,
}

/// Only the differences, since the rest of an agent's settings may hold keys.
#[derive(Serialize, Deserialize)]
struct Record {
    /// The digest of what `init` wrote.
    written: String,
    /// The original, or `None` if there was no file.
    original: Option<Vec<Piece>>,
    /// How many folders `init` made to hold the file.
    new_folders: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Piece {
    /// A range of what `init` wrote.
    Kept(usize, usize),
    Replaced(Vec<u8>),
}

impl Undo {
    pub(super) fn of(edited: &Path) -> Result<Self> {
        let name = digest(edited.as_os_str().as_encoded_bytes());
        let record = Folders::of_this_process()?.state.join("init-v1").join(name);
        Ok(Self { edited: edited.to_owned(), record })
    }

    /// Call it before `written` takes the place of `original`.
    pub(super) fn record(&self, original: Option<&[u8]>, written: &[u8]) -> Result<()> {
        let pieces = |original: &[u8]| {
            let steps = capture_diff_slices(Algorithm::Myers, written, original);
            let pieces = steps.iter().map(|step| match step.as_tag_tuple() {
                (DiffTag::Equal, kept, _) => Piece::Kept(kept.start, kept.end),
                (_, _, lost) => Piece::Replaced(original[lost].to_vec()),
            });
            pieces.collect()
        };
        let absent = self.edited.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
        let record = Record {
            written: digest(written),
            original: original.map(pieces),
            new_folders: absent.max(self.read().map_or(0, |earlier| earlier.new_folders)),
        };
        let json = serde_json::to_vec(&record).map_err(|e| Error::system("produce JSON", e))?;
        write_atomically(&self.record, &json)
    }

    /// What the file was before `init`, if `current` is still what that wrote. The inner `None`
    /// means that there was no file.
    pub(super) fn original(&self, current: &[u8]) -> Option<Option<Vec<u8>>> {
        let record = self.read().filter(|record| record.written == digest(current))?;
        let Some(pieces) = record.original else { return Some(None) };
        let parts = pieces.iter().map(|piece| match piece {
            Piece::Kept(start, end) => current.get(*start..*end),
            Piece::Replaced(bytes) => Some(bytes.as_slice()),
        });
        Some(Some(parts.collect::<Option<Vec<_>>>()?.concat()))
    }

    /// Clears away the record, and the folders that `init` made if they are empty.
    pub(super) fn finish(self) {
        let made = self.read().map_or(0, |record| record.new_folders);
        for folder in self.edited.ancestors().skip(1).take(made) {
            let _ = std::fs::remove_dir(folder);
        }
        let _ = std::fs::remove_file(&self.record);
    }

    /// A damaged record counts as none: the edit can also be undone by its meaning.
    fn read(&self) -> Option<Record> {
        serde_json::from_slice(&std::fs::read(&self.record).ok()?).ok()
    }
}
