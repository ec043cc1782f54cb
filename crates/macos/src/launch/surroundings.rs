//! What a command gets besides what its policy says: descriptors and variables.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsFd, RawFd};
use std::path::{Path, PathBuf};

use hedgerow_policy::{Access, Backend, Entry, Error, Mode, Origin, Policy, Reason, Result, Rule};
use rustix::fs::OFlags;

use super::starter::{self, Descriptors};
use crate::sbpl::Tag;
use crate::sys;

/// Where zsh, the default shell, keeps here-documents. Without this it uses `/tmp`.
const ZSH_TEMP: &str = "TMPPREFIX";

/// The standard streams and the kept descriptors.
pub(super) fn descriptors(streams: [Option<File>; 3], kept: &[RawFd]) -> Result<Descriptors> {
    let chosen = (0..).zip(streams).filter_map(|(number, file)| Some((number, file?.into())));
    let mut descriptors: Descriptors = chosen.collect();
    let mut inherited = [&[0, 1, 2], kept].concat();
    // A copy must not take the number of one that is closed, and pass for it.
    let spare = starter::above(&inherited);
    inherited.retain(|number| !descriptors.contains_key(number));
    for number in inherited.into_iter().rev() {
        let copy = hedgerow_unix::duplicate(number, spare).map_err(|source| {
            Error::system(format_args!("pass on descriptor {number}"), source)
                .with_remedy("open it before Hedgerow starts")
        })?;
        descriptors.insert(number, copy);
    }
    Ok(descriptors)
}

/// The paths of those that are open for writing.
pub(super) fn outputs(descriptors: &Descriptors) -> Vec<PathBuf> {
    let writes = |flags: OFlags| flags.intersects(OFlags::WRONLY | OFlags::RDWR);
    descriptors
        .values()
        .filter(|descriptor| rustix::fs::fcntl_getfl(descriptor).is_ok_and(writes))
        .filter_map(|descriptor| sys::path_of(descriptor.as_fd()))
        .collect()
}

/// Adds the variables and the rule that only this back end needs.
pub(super) fn complete(policy: &mut Policy, executable: &Path, tag: Tag) {
    policy.environment.insert("HEDGEROW".into(), Backend::Seatbelt.to_string().into());
    policy.environment.insert(Tag::VARIABLE.into(), tag.to_string().into());
    if !policy.network.open {
        // Java would reach the proxy, and Gradle its daemon, as ::ffff:127.0.0.1, which is not
        // Seatbelt's `localhost`. The user's options come later, and so win.
        let options = policy.environment.entry("JAVA_TOOL_OPTIONS".into()).or_default();
        *options = OsString::from_iter(["-Djava.net.preferIPv4Stack=true ".as_ref(), &**options]);
    }
    if policy.mode != Mode::DangerFullAccess && !policy.chosen_variables.contains(&ZSH_TEMP.into())
    {
        policy.environment.insert(ZSH_TEMP.into(), policy.temp.join("zsh").into());
    }
    // The starter runs inside the sandbox.
    if policy.paths.access(executable) == Access::Hidden {
        policy.paths.insert(rule(executable.to_owned(), Access::Read, Reason::Hedgerow));
    }
}

/// A rule that nobody asked for.
pub(super) fn rule(path: PathBuf, access: Access, reason: Reason) -> Rule {
    Rule { entry: Entry::at(&path), path, access, reason, origin: Origin::Default }
}
