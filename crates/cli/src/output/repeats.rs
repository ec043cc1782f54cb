//! Sparing a reader the same guess after every failure.

use std::path::Path;
use std::time::Duration;

use hedgerow::settings::Folders;

const QUIET_FOR: Duration = Duration::from_secs(60 * 60);

/// Whether `message` was given for `workspace` lately. If not, it counts as given now.
pub(crate) fn was_said_lately(workspace: &Path, message: &str) -> bool {
    let Ok(folders) = Folders::of_this_process() else { return false };
    let record = folders.scratch_of(workspace).join("said-v1");
    let age = record.metadata().ok().and_then(|found| found.modified().ok()?.elapsed().ok());
    let was_said = age.is_some_and(|age| age < QUIET_FOR)
        && std::fs::read(&record).is_ok_and(|said| said == message.as_bytes());
    if !was_said {
        // Without the record it is only said again.
        let _ = std::fs::write(&record, message);
    }
    was_said
}
