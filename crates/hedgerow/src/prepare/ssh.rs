//! Copies of ssh's system settings, for a back end in which root's files seem to be nobody's.
//!
//! ssh stops at an included file that belongs neither to root nor to its user.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hedgerow_backend::Description;
use hedgerow_policy::text::{digest, shown};
use hedgerow_policy::{Access, PatternSearch, real_path};

use super::scratch::write_if_changed;

const FOLDER: &str = "/etc/ssh";
/// Far more than any system includes, and an end to any loop.
const MOST_FILES: usize = 64;

/// Changes no file. Each copy costs a mount, so a run that has no use for ssh gets none.
pub(super) fn point(description: &mut Description) {
    if !may_use_ssh(description) {
        return;
    }
    let Description { policy, own_copies, .. } = description;
    let folder = policy.folders.scratch_of(&policy.workspace);
    let mut pending = vec![Path::new(FOLDER).join("ssh_config")];
    while let Some(file) = pending.pop().filter(|_| own_copies.len() < MOST_FILES) {
        let file = real_path(&file);
        // What ssh would refuse outside stays refused.
        let is_roots = |found: std::fs::Metadata| {
            found.is_file() && found.uid() == 0 && found.mode() & 0o026 == 0o004
        };
        if file.metadata().is_ok_and(is_roots)
            && policy.paths.access(&file) == Access::Read
            && own_copies.iter().all(|(original, _)| *original != file)
        {
            pending.extend(included_by(&file));
            let key = digest(file.as_os_str().as_encoded_bytes());
            own_copies.push((file, folder.join(format!("ssh-{}", &key[..8]))));
        }
    }
}

/// Where this fails, the command sees the original.
pub(super) fn furnish(description: &Description, progress: &dyn Fn(&str)) {
    for (original, copy) in &description.own_copies {
        if let Ok(content) = std::fs::read(original)
            && let Err(error) = write_if_changed(copy, &content)
        {
            progress(&format!("cannot pass on {}: {error}", shown(original)));
        }
    }
}

fn may_use_ssh(Description { policy, program, arguments, .. }: &Description) -> bool {
    let network = &policy.network;
    let line = arguments.iter().chain([program]);
    let mut words =
        line.flat_map(|text| text.as_encoded_bytes().split(|c| !c.is_ascii_alphabetic()));
    network.open
        || network.may_reach_hosts()
        || !network.host_ports.is_empty()
        || !network.sockets.is_empty()
        || words.any(|word| {
            matches!(
                word,
                b"ssh" | b"scp" | b"sftp" | b"rsync" | b"push" | b"pull" | b"fetch" | b"clone"
            )
        })
}

fn included_by(file: &Path) -> Vec<PathBuf> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let (mut search, mut found) = (PatternSearch::default(), Vec::new());
    for line in text.lines() {
        let mut words = line.split([' ', '\t', '=', '"']).filter(|word| !word.is_empty());
        if words.next().is_some_and(|key| key.eq_ignore_ascii_case("include")) {
            let matches = words.filter_map(|word| search.find(FOLDER.as_ref(), word.as_ref()).ok());
            found.extend(matches.flat_map(|matches| matches.paths));
        }
    }
    found
}
