//! Package managers' caches.
//!
//! A command that could write to the user's real cache could poison every other project, so
//! each tool is pointed at a folder in the workspace's cache. Before a command that uses the
//! tool, that folder gets a mirror of what the user has downloaded already.

mod mirror;
mod redacted;
mod tools;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use hedgerow_policy::launch::Request;
use hedgerow_policy::text::{digest, shown};
use hedgerow_policy::{Access, Mode, Policy, Variables, real_path};

use crate::scratch::removal::remove;
use mirror::Mirror;
use tools::{Places, TOOLS, Tool};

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
}

impl Caches {
    /// Points each tool into the workspace's cache folder, unless the user chose its variable
    /// or made its real cache writable. Changes no file.
    pub(crate) fn redirect(policy: &mut Policy, inherited: &Variables) -> Self {
        if policy.mode == Mode::DangerFullAccess {
            return Self::default();
        }
        let places = Places { home: policy.folders.home.clone(), variables: inherited };
        let mut caches = Self::default();
        for tool in TOOLS {
            let real = policy.workspace.join(tool.real_cache(&places));
            let own = policy.cache.join(tool.folder);
            if policy.paths.access(&real) == Access::Write
                || !provide(policy, tool.variable, own.as_os_str())
            {
                continue;
            }
            for (name, value) in tool.defaults {
                if places.variable(name).is_none() {
                    provide(policy, name, value.as_ref());
                }
            }
            if !real.starts_with(&policy.folders.home) {
                policy.shown.push(real_path(&real));
            }
            caches.redirected.push(Cache { tool, real });
        }
        caches
    }

    /// Where it cannot hard-link from its home, pnpm would make a store in the checkout. npm
    /// warns of the variable, so it is set only where it helps.
    fn name_pnpms_store(&self, request: &mut Request) {
        let pnpm = &tools::PNPM;
        if self.redirected.iter().any(|cache| cache.tool.folder == pnpm.folder)
            && Signs::new(request).is_used(pnpm)
        {
            let store = request.policy.cache.join(pnpm.folder).join("store");
            for name in ["npm_config_store_dir", "pnpm_config_store_dir"] {
                provide(&mut request.policy, name, store.as_os_str());
            }
        }
    }

    /// Brings up to date the mirrors of the tools that `request` may use. Where that fails the
    /// tool can still download, so the run goes on.
    pub(crate) fn refresh(&self, request: &mut Request) {
        self.name_pnpms_store(request);
        let signs = Signs::new(request);
        for cache in &self.redirected {
            if let Err(error) = cache.refresh(request, &signs) {
                (request.progress)(&format!("cannot mirror {}: {error}", shown(&cache.real)));
            }
        }
        for file in &request.policy.redacted_files {
            if let Err(error) = redacted::write(file, &request.policy) {
                let original = shown(&file.original);
                (request.progress)(&format!("cannot pass on the settings in {original}: {error}"));
            }
        }
    }
}

/// Sets `name` unless the user chose it, and says whether it did. npm reads any case.
fn provide(policy: &mut Policy, name: &str, value: &OsStr) -> bool {
    if policy.chosen_variables.iter().any(|chosen| chosen.eq_ignore_ascii_case(name)) {
        return false;
    }
    policy.environment.retain(|other, _| !other.eq_ignore_ascii_case(name));
    policy.environment.insert(name.into(), value.to_owned());
    true
}

/// What shows that a command may use a tool.
struct Signs<'a> {
    request: &'a Request,
    /// Of the whole command line, so that a tool is found inside `sh -c '…'` too.
    words: BTreeSet<&'a [u8]>,
}

impl<'a> Signs<'a> {
    fn new(request: &'a Request) -> Self {
        let line = request.arguments.iter().chain([&request.program]);
        let words =
            line.flat_map(|text| text.as_encoded_bytes().split(|c| !c.is_ascii_alphabetic()));
        Self { request, words: words.collect() }
    }

    fn names(&self, tool: &Tool) -> bool {
        tool.programs.iter().any(|program| self.words.contains(program.as_bytes()))
    }

    fn is_used(&self, tool: &Tool) -> bool {
        self.names(tool)
            || self.markers(tool).any(|marker| marker.exists())
            // An earlier command used it, perhaps through a script.
            || self.request.policy.cache.join(tool.folder).symlink_metadata().is_ok()
    }

    fn markers(&self, tool: &Tool) -> impl Iterator<Item = PathBuf> {
        let folders = BTreeSet::from([&self.request.policy.workspace, &self.request.current_dir]);
        folders.into_iter().flat_map(|folder| tool.markers.iter().map(|name| folder.join(name)))
    }
}

impl Cache {
    fn refresh(&self, request: &Request, signs: &Signs) -> io::Result<()> {
        let (tool, policy) = (self.tool, &request.policy);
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
        Mirror::new(&real, treatment, request).update(&own)?;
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
