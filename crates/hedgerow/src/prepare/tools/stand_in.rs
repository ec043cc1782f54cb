//! Deciding when to mirror a tool's folder, and how much of it.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use hedgerow_policy::Policy;
use hedgerow_policy::text::digest;

use super::mirror::{self, Mirror};
use super::own_files::{folder, read_limited, replace};
use super::signs::{Signs, modified, witnesses};
use super::table::UNLISTED;
use super::tool::Tool;
use crate::prepare::scratch::removal::remove;

/// In each mirror, it holds empty files named for the states that have been mirrored.
const STAMPS: &str = ".hedgerow-mirror-v1";
/// A folder with no more entries than this is mirrored whole. Of a larger one, only what the
/// project's lock file names is, so that no launch pays for a cache's size.
const SMALL: usize = 200;
/// The same, for a command that names the tool and so may ask for anything.
const SMALL_IF_NAMED: usize = 10_000;
/// The same, for an unlisted tool's folder, whose files have to be copied.
const SMALL_IF_UNLISTED: usize = 2000;

/// A folder of the workspace's that a tool uses in place of the user's.
pub(super) struct StandIn {
    pub(super) tool: &'static Tool,
    /// The user's folder, free of links.
    pub(super) real: PathBuf,
    /// The same folder, as the tool spells it.
    pub(super) named: PathBuf,
    /// Its path inside the workspace's cache folder.
    pub(super) own: PathBuf,
    /// Whether it has yet to be compared with the user's.
    pub(super) is_due: bool,
}

impl StandIn {
    pub(super) fn refresh(
        &self,
        signs: &Signs,
        policy: &Policy,
        progress: &dyn Fn(&str),
    ) -> io::Result<()> {
        let Self { tool, real, .. } = self;
        let Some(treatment) = tool.treatment else { return Ok(()) };
        let mirror = Mirror::new(real, treatment, policy, progress);
        if std::ptr::eq(*tool, &UNLISTED) {
            // Nobody knows which part of it would make sense alone.
            let is_small = mirror::has_at_most(SMALL_IF_UNLISTED, real, treatment);
            return if is_small {
                mirror.update(&self.open(policy)?, everything())
            } else {
                Ok(())
            };
        }
        let (is_named, state) = (signs.names(tool), state(tool, real, signs));
        let stamp = policy.cache.join(&self.own).join(STAMPS).join(format!("{state}-{is_named}"));
        if stamp.symlink_metadata().is_ok() && !(tool.witnesses.is_empty() && is_named) {
            return Ok(());
        }

        let own = self.open(policy)?;
        let most = if is_named { SMALL_IF_NAMED } else { SMALL };
        let is_small = mirror::has_at_most(most, real, treatment);
        mirror.update(&own, if is_small { everything() } else { wanted(tool, signs) })?;
        remove(&own, STAMPS.as_ref())?;
        let stamps = folder(&own, STAMPS)?;
        // What does for a command that names the tool does for any other.
        [false, is_named || is_small].iter().try_for_each(|is_named| {
            replace(&stamps, &format!("{state}-{is_named}"), &mut io::empty())
        })
    }

    /// Has Hedgerow inside a run find the user's own state, which it cannot change.
    #[cfg(unix)]
    pub(super) fn link_hedgerows_state(&self, policy: &Policy) -> io::Result<()> {
        let link = policy.cache.join(&self.own).join("hedgerow");
        if self.tool.variable != "XDG_STATE_HOME" || link.symlink_metadata().is_ok() {
            return Ok(());
        }
        match self.open(policy)?.symlink_contents(self.real.join("hedgerow"), "hedgerow") {
            // An overlapping run may have been quicker.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            result => result,
        }
    }

    /// From here on everything goes through a handle, which no link can lead out of.
    fn open(&self, policy: &Policy) -> io::Result<Dir> {
        let cache = Dir::open_ambient_dir(&policy.cache, ambient_authority())?;
        self.own.iter().try_fold(cache, |parent, name| folder(&parent, &name.to_string_lossy()))
    }
}

fn everything() -> Vec<String> {
    vec![String::new()]
}

fn wanted(tool: &Tool, signs: &Signs) -> Vec<String> {
    let mut wanted: Vec<String> = tool.essentials.iter().map(|path| (*path).to_owned()).collect();
    if let Some(locked) = tool.locked {
        let texts = signs.in_projects(&tool.markers[..1]).filter_map(|path| {
            let project = Dir::open_ambient_dir(path.parent()?, ambient_authority()).ok()?;
            read_limited(&project, tool.markers[0]).ok()
        });
        texts.for_each(|text| wanted.extend(locked(&text)));
    }
    wanted
}

/// Changes whenever the user is likely to have downloaded something, or the project to need it.
fn state(tool: &Tool, real: &Path, signs: &Signs) -> String {
    let mut paths = witnesses(tool, real);
    paths.extend(signs.in_projects(tool.markers));
    let state: Vec<_> = paths.iter().filter_map(|path| Some((path, modified(path)?))).collect();
    digest(format!("{state:?}").as_bytes())
}
