//! A *holder* is a folder whose entries Landlock grants one by one, to leave a hidden path out.
//! What appears in one during a run has no grant.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use hedgerow_policy::{Entry, PathRules, Reason};

use crate::plan::Limits;

/// File times come from a clock that lags by up to this much.
pub(crate) const CLOCK_LAG: Duration = Duration::from_millis(10);
/// Programs write a file's next content, or keep its last, under its name with one of these added.
const DRAFT_MARKS: [&str; 11] =
    ["~", "tmp", "temp", "new", "lock", "swp", "bak", "backup", "old", "orig", "corrupt"];

/// Whether the file at `path` is named like a draft or a backup of a credential beside it. Had
/// it a grant, it would take that along when it is renamed into place.
pub(crate) fn is_draft_of_a_credential(rules: &PathRules, path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
    name.match_indices(['.', '~', '-']).filter(|(at, _)| *at > 0).any(|(at, _)| {
        let (stem, added) = name.split_at(at);
        let is_marked = DRAFT_MARKS.iter().any(|mark| added.contains(mark))
            || added.contains(|c: char| c.is_ascii_digit());
        is_marked && {
            let original = path.with_file_name(stem);
            rules.closest(&original).is_some_and(|rule| {
                rule.reason == Reason::Credentials && rule.entry != Entry::Folder
            })
        }
    })
}

pub(crate) fn change_time(found: &std::fs::Metadata) -> SystemTime {
    let seconds = u64::try_from(found.ctime()).unwrap_or_default();
    SystemTime::UNIX_EPOCH + Duration::new(seconds, found.ctime_nsec() as u32)
}

pub(crate) fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or_default()
}

/// Whether what last changed at `time` may have appeared after the grants were made.
pub(crate) fn may_be_since_launch(limits: &Limits, time: SystemTime) -> bool {
    time + CLOCK_LAG >= limits.planned_at
}
