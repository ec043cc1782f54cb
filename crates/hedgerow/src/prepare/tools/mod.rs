//! Package managers' caches.
//!
//! A command that could write to the user's real cache could poison every other project, so
//! each tool is pointed at a folder in the workspace's cache. Before a command that uses the
//! tool, that folder gets a mirror of what the user has downloaded already.

mod mirror;
mod redacted;
mod table;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use hedgerow_backend::Description;
use hedgerow_policy::text::{digest, shown};
use hedgerow_policy::{Access, Mode, Policy, Variables, real_path};

use crate::prepare::scratch::removal::remove;
use mirror::Mirror;
use table::{Places, TOOLS, Tool};

/// In each mirror, it holds an empty file named for the state of the real cache.
const STAMPS: &str = ".hedgerow-mirror-v1";

/// The caches that one policy stands in for.
#[derive(Default)]
pub(crate) struct Caches {
    redirected: Vec<Cache>,
}

struct Cache {
    tool: &'static Tool,
    /// Where the tool would keep it outside a run.
    real: PathBuf,
    /// The tool's defaults that the user's variables leave open.
    defaults: Vec<(&'static str, &'static str)>,
}

impl Caches {
    /// Those of all tools, but where the user chose the variable or made the real cache writable.
    pub(crate) fn new(policy: &Policy, inherited: &Variables) -> Self {
        if policy.mode == Mode::DangerFullAccess {
            return Self::default();
        }
        let places = Places { home: policy.folders.home.clone(), variables: inherited };
        let mut caches = Self::default();
        for tool in TOOLS {
            let real = policy.workspace.join(tool.real_cache(&places));
            if policy.paths.access(&real) != Access::Write && !is_chosen(policy, tool.variable) {
                let defaults = tool.defaults.iter().copied();
                let defaults = defaults.filter(|(name, _)| places.variable(name).is_none());
                caches.redirected.push(Cache { tool, real, defaults: defaults.collect() });
            }
        }
        caches
    }

    /// Points each tool into the workspace's cache folder. Changes no file.
    pub(super) fn point(&self, description: &mut Description) {
        let policy = Arc::clone(&description.policy);
        for Cache { tool, real, defaults } in &self.redirected {
            provide(description, tool.variable, policy.cache.join(tool.folder));
            defaults.iter().for_each(|(name, value)| provide(description, name, value));
            if !real.starts_with(&policy.folders.home) {
                description.also_visible.push(real_path(real));
            }
            // Where it cannot hard-link from its home, pnpm would make a store in the checkout.
            // npm warns of the variable, so it is set only where it helps.
            if tool.folder == table::PNPM.folder && Signs::new(description).is_used(tool) {
                for name in ["npm_config_store_dir", "pnpm_config_store_dir"] {
                    provide(description, name, policy.cache.join(tool.folder).join("store"));
                }
            }
        }
    }

    /// Brings up to date the mirrors of the tools that the command may use. Where that fails the
    /// tool can still download, so the run goes on.
    pub(super) fn refresh(&self, description: &Description, progress: &dyn Fn(&str)) {
        let signs = Signs::new(description);
        for cache in &self.redirected {
            if let Err(error) = cache.refresh(description, &signs, progress) {
                progress(&format!("cannot mirror {}: {error}", shown(&cache.real)));
            }
        }
        for file in &description.policy.redacted_files {
            if let Err(error) = redacted::write(file, &description.policy) {
                let original = shown(&file.original);
                progress(&format!("cannot pass on the settings in {original}: {error}"));
            }
        }
    }
}

/// npm reads a variable in any case.
fn is_chosen(policy: &Policy, name: &str) -> bool {
    policy.chosen_variables.iter().any(|chosen| chosen.eq_ignore_ascii_case(name))
}

/// Sets `name` unless the user chose it.
fn provide(description: &mut Description, name: &str, value: impl Into<OsString>) {
    if !is_chosen(&description.policy, name) {
        description.environment.retain(|other, _| !other.eq_ignore_ascii_case(name));
        description.environment.insert(name.into(), value.into());
    }
}

/// What shows that a command may use a tool.
struct Signs<'a> {
    description: &'a Description,
    /// Of the whole command line, so that a tool is found inside `sh -c '…'` too.
    words: BTreeSet<&'a [u8]>,
}

impl<'a> Signs<'a> {
    fn new(description: &'a Description) -> Self {
        let line = description.arguments.iter().chain([&description.program]);
        let words =
            line.flat_map(|text| text.as_encoded_bytes().split(|c| !c.is_ascii_alphabetic()));
        Self { description, words: words.collect() }
    }

    fn names(&self, tool: &Tool) -> bool {
        tool.programs.iter().any(|program| self.words.contains(program.as_bytes()))
    }

    fn is_used(&self, tool: &Tool) -> bool {
        self.names(tool)
            || self.markers(tool).any(|marker| marker.exists())
            // An earlier command used it, perhaps through a script.
            || self.description.policy.cache.join(tool.folder).symlink_metadata().is_ok()
    }

    fn markers(&self, tool: &Tool) -> impl Iterator<Item = PathBuf> {
        let folders =
            BTreeSet::from([&self.description.policy.workspace, &self.description.current_dir]);
        folders.into_iter().flat_map(|folder| tool.markers.iter().map(|name| folder.join(name)))
    }
}

impl Cache {
    fn refresh(
        &self,
        description: &Description,
        signs: &Signs,
        progress: &dyn Fn(&str),
    ) -> io::Result<()> {
        let (tool, policy) = (self.tool, &description.policy);
        let Some(treatment) = tool.treatment.filter(|_| signs.is_used(tool)) else { return Ok(()) };
        let own = policy.cache.join(tool.folder);
        let stamp = self.stamp(signs);
        let is_current = own.join(STAMPS).join(&stamp).symlink_metadata().is_ok()
            && !(tool.witnesses.is_empty() && signs.names(tool));
        if is_current || !(self.real.exists() || own.exists()) {
            return Ok(());
        }

        // From here on everything goes through this handle, which no link can lead out of.
        let cache = Dir::open_ambient_dir(&policy.cache, ambient_authority())?;
        let own = mirror::folder(&cache, tool.folder)?;
        let real = real_path(&self.real);
        Mirror::new(&real, treatment, policy, progress).update(&own)?;
        remove(&own, STAMPS.as_ref())?;
        mirror::replace(&mirror::folder(&own, STAMPS)?, &stamp, &mut io::empty())
    }

    /// Changes whenever the user is likely to have downloaded something.
    fn stamp(&self, signs: &Signs) -> String {
        let mut paths = vec![self.real.clone()];
        for witness in self.tool.witnesses {
            match witness.strip_suffix("/*") {
                Some(parent) => paths.extend(entries(&self.real.join(parent))),
                None => paths.push(self.real.join(witness)),
            }
        }
        if self.tool.witnesses.is_empty() {
            paths.extend(signs.markers(self.tool).filter(|marker| marker.exists()));
        }
        let state: Vec<_> = paths.iter().map(|path| (path, modified(path))).collect();
        digest(format!("{state:?}").as_bytes())
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|found| found.modified()).ok()
}
