//! Files that mix secrets with settings. Each is hidden, and a copy without the secrets stands in.
//!
//! Linux shows the copy at the file's own path. Elsewhere a variable leads the tool to it.

mod lines;
mod markup;
mod table;
mod values;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

use self::table::{Format, Hiding, Pointer, Row, TABLE};
use self::values::Redaction;
use crate::folders::absolute_variable;
use crate::paths::links::Followed;
use crate::paths::listing::Listing;
use crate::settings::file::{LARGEST_FILE, read_small};
use crate::text::{decode_lossy, digest};
use crate::{Access, Entry, Policy, Reason, Rule, Variables};

/// A copy of a hidden file of settings, without its secrets.
#[derive(Clone)]
pub struct RedactedFile {
    /// The real path of the hidden file.
    pub original: PathBuf,
    /// Where the copy is to be written, inside the workspace's cache folder.
    pub copy: PathBuf,
    /// What it is to hold.
    pub content: Vec<u8>,
    /// Whether a variable leads every tool to the copy, so that none looks at the original.
    pub has_pointer: bool,
    row: &'static Row,
    /// Whether the tool would read it, and not another that a variable names.
    is_in_use: bool,
}

impl RedactedFile {
    /// Whether this is the file that npm takes the user's logins from.
    pub(crate) fn is_users_npmrc(&self) -> bool {
        self.is_in_use && self.row.inside == ".npmrc"
    }
}

impl fmt::Debug for RedactedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedactedFile").field("original", &self.original).finish_non_exhaustive()
    }
}

/// The files of the table to hide under `policy`, whose roots are settled. Those that can be read
/// are noted in it, for [`finish`].
pub(crate) fn find(policy: &mut Policy, home: &Listing, variables: &Variables) -> Vec<Followed> {
    let in_place = can_show_in_place(policy, variables);
    let mut hidden = Vec::new();
    for row in TABLE.iter().filter(|row| in_place || row.hiding != Hiding::IfSecret) {
        for (written, is_in_use) in places(row, variables) {
            let path = home.follow(&written);
            let is_writable = policy.paths.access(&path.real) == Access::Write;
            // A run inside a run is given the enclosing run's copy. A project's file is its own.
            let is_passed_over = path.real.starts_with(&policy.folders.scratch)
                || (is_writable && path.real.starts_with(&policy.workspace));
            let content = match path.entry {
                _ if is_passed_over || path.real.starts_with("/dev") => continue,
                Entry::File => read_small(&path.real, LARGEST_FILE).ok(),
                Entry::Absent => None,
                Entry::Folder | Entry::Link => continue,
            };
            let is_hidden = match row.hiding {
                Hiding::Always => true,
                Hiding::WhereHarmless if in_place && !is_writable => true,
                _ => content.as_ref().is_some_and(|bytes| holds_a_secret(bytes, row.format)),
            };
            let is_new = policy.redacted_files.iter().all(|other| other.original != path.real);
            if let Some(content) = content.filter(|_| is_hidden && is_new) {
                let folder = &digest(path.real.as_os_str().as_encoded_bytes())[..8];
                let name = Path::new(row.inside).file_name().unwrap_or_default();
                let copy = policy.cache.join("settings").join(folder).join(name);
                let original = path.real.clone();
                policy.redacted_files.push(RedactedFile {
                    original,
                    copy,
                    content,
                    has_pointer: false,
                    row,
                    is_in_use,
                });
            }
            hidden.extend(is_hidden.then_some(path));
        }
    }
    hidden
}

/// Takes the secrets out of the noted files that only the default rule hides, and forgets the
/// others. The policy's rules and environment are settled by now.
pub(crate) fn finish(policy: &mut Policy, variables: &Variables) {
    let in_place = can_show_in_place(policy, variables);
    for mut file in std::mem::take(&mut policy.redacted_files) {
        let is_default =
            |rule: &Rule| rule.reason == Reason::Credentials && rule.path == file.original;
        if !policy.paths.closest(&file.original).is_some_and(is_default)
            || policy.paths.access_above(&file.original) == Access::Hidden
        {
            continue;
        }
        let mut redaction = Redaction::new(&policy.environment, !policy.network.open);
        let redacted =
            without_secrets(&decode_lossy(&file.content), file.row.format, &mut redaction);
        if redaction.has_changed {
            file.content = redacted.into_bytes();
        }
        let needs_pointer = file.is_in_use && (file.row.hiding == Hiding::Always || !in_place);
        let pointer = file.row.pointer.filter(|_| needs_pointer);
        file.has_pointer = pointer.is_some_and(|pointer| point(policy, pointer, &file.copy))
            && !file.row.other_readers.iter().any(|name| policy.workspace.join(name).exists());
        policy.redacted_files.push(file);
    }
}

/// That takes a mount or a supervisor of the run's own, and so only Linux can.
fn can_show_in_place(policy: &Policy, variables: &Variables) -> bool {
    use crate::BackendName::{Auto, Landlock, Namespaces};
    cfg!(target_os = "linux")
        && matches!(policy.backend, Auto | Namespaces | Landlock)
        && !policy.unsupervised
        && !variables.contains_key(OsStr::new("HEDGEROW"))
}

/// Where the file of `row` may be, and whether the tool reads it there.
fn places(row: &Row, variables: &Variables) -> Vec<(PathBuf, bool)> {
    let value = |name| {
        let mut spellings = variables.iter().filter(|(other, _)| other.eq_ignore_ascii_case(name));
        spellings.next().map(|(_, value)| PathBuf::from(value))
    };
    let named = match row.pointer {
        Some(Pointer::File(name)) => value(name),
        Some(Pointer::Folder(name)) => {
            value(name).zip(Path::new(row.inside).file_name()).map(|(above, it)| above.join(it))
        }
        _ => None,
    };
    let moved = absolute_variable(variables, row.variable).map(|base| base.join(row.inside));
    let is_moved = named.is_some() || moved.is_some();
    let in_use = named.or(moved).filter(|path| path.is_absolute()).map(|path| (path, true));
    in_use.into_iter().chain([(Path::new(row.usual).join(row.inside), !is_moved)]).collect()
}

fn holds_a_secret(bytes: &[u8], format: Format) -> bool {
    let no_variables = Variables::new();
    let mut redaction = Redaction::new(&no_variables, false);
    without_secrets(&decode_lossy(bytes), format, &mut redaction);
    redaction.had_secret
}

fn without_secrets(text: &str, format: Format, redaction: &mut Redaction) -> String {
    match format {
        Format::Secret => {
            (redaction.has_changed, redaction.had_secret) = (true, true);
            String::new()
        }
        Format::Xml => markup::xml(text, redaction),
        Format::Toml => {
            // Looking at the lines is much quicker than parsing, and most files hold no secret.
            let by_lines = lines::redact(text, format, redaction);
            let spans_lines = text.contains("\"\"\"") || text.contains("'''");
            (redaction.has_changed || spans_lines)
                .then(|| markup::toml(text, redaction))
                .flatten()
                .unwrap_or(by_lines)
        }
        _ => lines::redact(text, format, redaction),
    }
}

/// Sets the variable unless the user chose it, and says whether it did. npm reads any case.
fn point(policy: &mut Policy, pointer: Pointer, copy: &Path) -> bool {
    let (name, value): (_, OsString) = match pointer {
        Pointer::File(name) => (name, copy.into()),
        Pointer::Folder(name) => (name, copy.parent().unwrap_or(copy).into()),
        Pointer::Option(name, option) => {
            let mut options = policy.environment.get(OsStr::new(name)).cloned().unwrap_or_default();
            let quote = if cfg!(windows) { "\"" } else { "" };
            options.push(format!(" {option} {quote}{}{quote}", copy.display()));
            (name, options)
        }
    };
    if policy.chosen_variables.iter().any(|chosen| chosen.eq_ignore_ascii_case(name)) {
        return false;
    }
    policy.environment.retain(|other, _| !other.eq_ignore_ascii_case(name));
    policy.environment.insert(name.into(), value);
    true
}

#[cfg(test)]
mod tests;
