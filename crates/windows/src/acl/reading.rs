//! Letting the accounts read the user's tools and settings: the tools before a command starts,
//! and the rest of the profile slowly, in another process.

use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::{digest, os_list};
use hedgerow_policy::{Access, Reason, real_path};
use serde::{Deserialize, Serialize};

use super::credentials::Credentials;
use super::journal::VERSION;
use super::{Granter, Journal, Stored};
use crate::file_system::{
    FileSystem, Intent, PathList, Places, Shape, Volume, folded, if_present, is_within,
};
use crate::plan::environment::Environment;
use crate::plan::way::Way;
use crate::plan::{Grant, Kind, Plan};
use crate::security::Ace;

const TASK: &str = "reading.json";
const PROGRESS: &str = "reading-progress.json";
const LOCK: &str = "reading";
/// Held by whoever waits for the worker to stop.
const STOP: &str = "stop-reading";

/// Where installers put per-user toolchains, whose `PATH` entry is often a mere shim.
const TOOLCHAINS_IN_APP_DATA: [&str; 12] = [
    "Local/Programs",
    "Local/Microsoft/WinGet/Packages",
    "Local/mise/installs",
    "Local/nvm",
    "Local/pnpm",
    "Local/uv/cache",
    "Local/Volta",
    "Roaming/fnm",
    "Roaming/npm",
    "Roaming/nvm",
    "Roaming/Python",
    "Roaming/uv",
];

/// What the shims on `PATH` start and what git and cargo read, elsewhere in the profile.
const TOOLS_IN_PROFILE: [&str; 5] =
    [".cargo/config.toml", ".config/git", ".pyenv", ".rustup", "scoop"];

/// What the background process is to do.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Task {
    version: u32,
    /// Counts hours, so that files which were replaced get their entry back in time.
    round: u64,
    grants: Vec<Grant>,
    /// How many of them, from the first, a command does not start without.
    #[serde(default, skip_serializing_if = "is_zero")]
    urgent: usize,
    /// Credentials, which must stay without an entry.
    #[serde(with = "os_list", rename = "spared")]
    credentials: Vec<PathBuf>,
    /// Those of them that are searched for files which were moved in with one.
    #[serde(with = "os_list")]
    swept: Vec<PathBuf>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// How far it has come.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    task: String,
    pub(crate) done: usize,
    pub(crate) total: usize,
    /// Paths that it had to pass over.
    pub(crate) skipped: Vec<String>,
}

impl Task {
    /// `system` are Windows' own folders, of which only the top is checked.
    pub(crate) fn new(fs: &impl FileSystem, plan: &Plan, system: &[PathBuf], round: u64) -> Self {
        let policy = plan.policy;
        let (home, app_data) = (&policy.folders.home, policy.folders.home.join("AppData"));
        let mut avoided = plan.credentials.places.clone();
        let is_avoided = |rule: &&hedgerow_policy::Rule| {
            (rule.access == Access::Hidden || rule.reason == Reason::Reveal)
                && policy.paths.access_above(&rule.path) != Access::Write
        };
        avoided.extend(policy.paths.iter().filter(is_avoided).map(|rule| &rule.path));
        let folders = &policy.folders;
        avoided.extend([&folders.state, &folders.scratch, &app_data.join("Local").join("Temp")]);

        let environment: Environment = policy.environment.iter().collect();
        let mut tools = environment.search_path();
        tools.extend(
            TOOLCHAINS_IN_APP_DATA.map(|path| app_data.iter().chain(Path::new(path)).collect()),
        );
        let is_avoided = |path: &Path| avoided.cover(path);
        // A command can have made such a link, to whatever it would like to read.
        let is_in_a_root = |link: &PathBuf| {
            let folder = fs.inspect(link.parent().unwrap_or(link));
            folder.is_ok_and(|(_, list)| list.entries().iter().any(Ace::is_rules_right))
        };

        let mut grants: Vec<Grant> = system.iter().map(|top| Grant::new(top, Kind::Pass)).collect();
        for written in &tools {
            let folder = &real_path(written);
            let is_top_of_app_data =
                folder.parent().is_some_and(|parent| folded(parent) == folded(&app_data));
            let is_wide =
                is_within(&app_data, folder) || is_top_of_app_data || folder.parent().is_none();
            let is_systems = system.iter().any(|top| is_within(folder, top));
            if is_wide
                || is_avoided(folder)
                || (is_systems && folded(folder) == folded(written))
                || fs.inspect(folder).is_err()
            {
                continue;
            }
            let Way { stops, links } = Way::to(written);
            if !links.iter().any(is_in_a_root) {
                let stops = stops.iter().map(|stop| &**stop).chain(folder.ancestors());
                let passed =
                    stops.filter(|stop| !is_avoided(stop) && folded(stop) != folded(folder));
                grants.extend(passed.map(|stop| Grant::new(stop, Kind::Pass)));
                if !is_systems {
                    split(fs, folder, &avoided, &mut grants);
                }
            }
        }
        // Being above AppData, the profile is split like any folder that holds a hidden path.
        avoided.extend([&app_data]);
        let (mut in_profile, mut needed) = (Vec::new(), Places::default());
        split(fs, home, &avoided, &mut in_profile);
        needed.extend(TOOLS_IN_PROFILE.map(|path| home.join(path)));
        let is_dot_file = |path: &Path| {
            path.parent() == Some(home)
                && path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
                && fs.inspect(path).is_ok_and(|(facts, _)| facts.shape == Shape::File)
        };
        let is_urgent = |grant: &mut Grant| needed.cover(&grant.path) || is_dot_file(&grant.path);
        grants.extend(in_profile.extract_if(.., is_urgent));
        let mut seen = std::collections::HashSet::new();
        let mut is_new =
            |grant: &Grant| seen.insert((folded(&grant.path), grant.kind == Kind::Pass));
        grants.retain(&mut is_new);
        let urgent = grants.len();
        grants.extend(in_profile.into_iter().filter(is_new));
        let credentials = plan.credentials.paths.clone();
        // Browsers' profiles are large, and nobody moves a key into one.
        let swept =
            credentials.iter().filter(|path| !is_within(path, &app_data)).cloned().collect();
        Self { version: VERSION, round, grants, urgent, credentials, swept }
    }

    fn name(&self) -> io::Result<String> {
        Ok(digest(&serde_json::to_vec(self)?))
    }

    fn is_done<F: FileSystem>(&self, journal: &Journal<F>) -> io::Result<bool> {
        let name = self.name()?;
        Ok(progress(journal).is_some_and(|last| last.task == name && last.done == last.total))
    }

    /// Grants the tools here and now, whether or not a worker is at them too. What fails is left
    /// to the worker, which notes it for `doctor`.
    pub(crate) fn grant_tools<F: FileSystem>(&self, granter: &Granter<F>) {
        if self.is_done(granter.journal).unwrap_or(false) {
            return;
        }
        let credentials = self.credentials.clone().into();
        for grant in self.grants.iter().take(self.urgent) {
            let _ = granter.grant_reading(grant, &credentials);
        }
    }

    /// Leaves the task for [`work`], and says whether a worker has to be started for it.
    pub(crate) fn post<F: FileSystem>(&self, journal: &Journal<F>) -> io::Result<bool> {
        if self.is_done(journal)? {
            return Ok(false);
        }
        if !matches!(journal.load::<Self>(&journal.path(TASK)), Stored::Sound(posted) if posted == *self)
        {
            journal.store(&journal.path(TASK), self)?;
        }
        Ok(!is_working(journal)?)
    }
}

/// Grants all of `path`, or where an inheritable entry would reach something to be avoided,
/// the folder alone and then each child.
fn split(fs: &impl FileSystem, path: &Path, avoided: &Places, grants: &mut Vec<Grant>) {
    if avoided.cover(path) {
        return;
    }
    if !avoided.reach_into(path) {
        return grants.push(Grant::new(path, Kind::Read));
    }
    if fs.inspect(path).is_ok_and(|(facts, _)| facts.shape == Shape::Folder) {
        grants.push(Grant::new(path, Kind::Pass));
        let mut names = fs.list(path).unwrap_or_default();
        // The registry's files are the user's settings and secrets, not any tool's.
        names.retain(|name| !name.to_string_lossy().to_lowercase().starts_with("ntuser."));
        names.sort();
        names.iter().for_each(|name| split(fs, &path.join(name), avoided, grants));
    }
}

pub(crate) fn progress<F: FileSystem>(journal: &Journal<F>) -> Option<Progress> {
    match journal.load(&journal.path(PROGRESS)) {
        Stored::Sound(progress) => Some(progress),
        _ => None,
    }
}

pub(crate) fn is_working<F: FileSystem>(journal: &Journal<F>) -> io::Result<bool> {
    Ok(journal.lock_if_free(LOCK)?.is_none())
}

/// Withdraws the task, and has the worker stop within a few hundred files. `report` hears of any
/// wait.
pub(crate) fn stop<F: FileSystem>(
    journal: &Journal<F>,
    report: &dyn Fn(&str),
) -> io::Result<F::Lock> {
    let announce = || report("waiting for the background grants, or another setup, to stop");
    let _stopping = journal.lock_aloud(STOP, announce)?;
    if_present(journal.fs.remove(&journal.path(TASK)))?;
    let lock = journal.lock_aloud(LOCK, announce)?;
    if_present(journal.fs.remove(&journal.path(PROGRESS)))?;
    Ok(lock)
}

/// Does the posted task. What an earlier worker finished costs one descriptor to confirm.
pub(crate) fn work<F: FileSystem>(granter: &Granter<F>) -> io::Result<()> {
    let journal = &granter.journal.stoppable_by(STOP);
    let granter = Granter { journal, ..*granter };
    let Some(_lock) = journal.lock_if_free(LOCK)? else { return Ok(()) };
    let Stored::Sound(task @ Task { version: VERSION, .. }) = journal.load(&journal.path(TASK))
    else {
        return Ok(());
    };
    let mut progress =
        Progress { task: task.name()?, total: task.grants.len(), ..Progress::default() };
    journal.store(&journal.path(PROGRESS), &progress)?;
    for path in &task.swept {
        if granter.sweep(path, Intent::Edit).is_err() {
            progress.skipped.push(path.to_string_lossy().into_owned());
        }
    }
    let credentials = task.credentials.clone().into();
    for grant in &task.grants {
        match journal.heed_stop().and_then(|()| granter.grant_reading(grant, &credentials)) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            Ok(missed) if !missed.contains(&grant.path) => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            _ => progress.skipped.push(grant.path.to_string_lossy().into_owned()),
        }
        progress.done += 1;
        journal.store(&journal.path(PROGRESS), &progress)?;
    }
    Ok(())
}

impl<F: FileSystem> Granter<'_, F> {
    fn grant_reading(&self, grant: &Grant, credentials: &PathList) -> io::Result<Vec<PathBuf>> {
        let fs = self.journal.fs;
        if fs.volume(&grant.path)? != Volume::Suitable {
            return Ok(vec![grant.path.clone()]);
        }
        let (facts, descriptor) = fs.inspect(&grant.path)?;
        let record = self.record(grant, &[], facts);
        let credentials = Credentials::below(fs, &grant.path, credentials);
        // A file that stopped inheriting was locked down on purpose, as keys are.
        let is_private = facts.shape == Shape::File && descriptor.protected;
        let is_tree = grant.kind == Kind::Read && facts.is_folder();
        let is_readable =
            self.who.accounts.iter().any(|them| them.can_read_tree(&descriptor, is_tree));
        // Where the entry is ours, its record and the tree below still have to be checked.
        let is_needed = descriptor.holds(&record.entries) || !is_readable;
        if is_private
            || (facts.shape == Shape::Link && grant.kind != Kind::Pass)
            || !is_needed
            || credentials.holds(&grant.path, facts)?
        {
            return Ok(Vec::new());
        }
        self.ensure(grant, record, &descriptor, &credentials, &mut Vec::new())
    }
}
