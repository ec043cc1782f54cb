//! A user's machine. Its files exist on disk too, so that policies come from the real resolver.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use hedgerow_policy::{BackendName, Denial, Policy, Reason, Result, Settings, Sources};

use super::access::logon;
use super::files::Lock;
use super::{Token, View, World};
use crate::acl::manager::{AclManager, Prepared};
use crate::acl::{Granter, Journal, ownership, reading};
use crate::file_system::{Intent, Shape};
use crate::plan::{Plan, Principals, Restriction, ssh};
use crate::security::{Ace, Descriptor, Sid, inherit, rights};
use crate::setup::enrolment::{Enrolment, Installation, RUNNER, Role, SETUP};
use crate::setup::{Provisioner, SetupOptions};

pub(super) const BOTH: [BackendName; 2] = [BackendName::Unelevated, BackendName::Elevated];
pub(super) const IN_PROFILE: &str = "Users/me/src/ws";
/// Where every signed-in user may make changes, as on a second drive.
pub(super) const ON_DRIVE: &str = "drive/ws";
const STATE: &str = "AppData/Local/state";
const ALWAYS: [&str; 9] = [
    "Program Files/Hedgerow/",
    "Users/me/AppData/Local/state/hedgerow/",
    "Users/me/AppData/Local/Browser/cookies",
    "Users/me/.ssh/id",
    "Users/me/.ssh/known_hosts",
    "Users/me/.gitconfig",
    "Users/me/Documents/note",
    "Users/other/Documents/note",
    "drive/",
];

#[derive(Clone)]
pub(super) struct Scene {
    pub(super) world: World,
    pub(super) user: Sid,
    pub(super) home: PathBuf,
    pub(super) workspace: PathBuf,
    /// What was reported as progress.
    pub(super) said: RefCell<Vec<String>>,
    pub(super) hour: Cell<u64>,
    runs: Cell<u32>,
    marks: Marks,
    top: PathBuf,
    _folder: Rc<tempfile::TempDir>,
}

/// A command that is running.
pub(super) struct Run<'a> {
    pub(super) plan: Plan<'a>,
    pub(super) restriction: Restriction,
    pub(super) token: Token,
    pub(super) prepared: Prepared<Lock>,
}

/// Whether inherited entries are marked as such. In a tree without the auto-inheritance bit,
/// Windows makes plain copies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Marks {
    Present,
    Absent,
}

impl Marks {
    pub(super) const BOTH: [Self; 2] = [Self::Present, Self::Absent];

    fn list(self, entries: &[(&Sid, u32)]) -> Option<Descriptor> {
        let trusted = [(&Sid::SYSTEM, rights::ALL), (&Sid::ADMINISTRATORS, rights::ALL)];
        let allow = |(sid, mask): &(&Sid, u32)| Ace::allow(sid, *mask, inherit::TREE);
        let entries: Vec<Ace> = trusted.iter().chain(entries).map(allow).collect();
        Some(Descriptor { auto_inherited: self == Self::Present, ..Descriptor::only(entries) })
    }
}

impl Scene {
    /// The workspace is in the profile, and holds `files`. Folders end with a slash.
    pub(super) fn new(backend: BackendName, files: &[&str]) -> Self {
        Self::with(backend, IN_PROFILE, Marks::Present, files)
    }

    pub(super) fn with(
        backend: BackendName,
        workspace: &str,
        marks: Marks,
        files: &[&str],
    ) -> Self {
        let folder = Rc::new(tempfile::TempDir::with_prefix("scene").unwrap());
        let top = folder.path().canonicalize().unwrap();
        let scene = Self {
            world: World::default(),
            user: Sid::example(1001),
            home: top.join("Users/me"),
            workspace: top.join(workspace),
            said: RefCell::default(),
            hour: Cell::default(),
            runs: Cell::default(),
            marks,
            top,
            _folder: folder,
        };
        for path in scene.top.ancestors().collect::<Vec<_>>().into_iter().rev() {
            let readable = Marks::Present.list(&[(&Sid::USERS, rights::READ_AND_EXECUTE)]);
            scene.world.disk.borrow_mut().put(path, Shape::Folder, &Sid::SYSTEM, readable);
        }
        ALWAYS.iter().for_each(|path| scene.add(&scene.at(path)));
        [RUNNER, SETUP]
            .iter()
            .for_each(|name| scene.add(&scene.at("Program Files/Hedgerow").join(name)));
        scene.world.disk.borrow_mut().programs = scene.at("Program Files/Hedgerow");
        scene.world.disk.borrow_mut().public = scene.at("Users/Public");
        scene.add(&scene.workspace.join(""));
        files.iter().for_each(|file| scene.add(&scene.workspace.join(file)));
        if backend == BackendName::Elevated {
            scene.set_up(&scene.user, &SetupOptions::default()).unwrap();
        }
        scene
    }

    /// The same machine and workspace, as its other user has them.
    pub(super) fn into_other_users(self) -> Self {
        Self { user: Sid::example(1002), home: self.at("Users/other"), ..self }
    }

    pub(super) fn at(&self, path: &str) -> PathBuf {
        self.top.join(path)
    }

    /// Makes a file or, if `path` ends with a slash, a folder.
    pub(super) fn add(&self, path: &Path) {
        let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        fs::create_dir_all(if is_folder { path } else { path.parent().unwrap() }).unwrap();
        if !is_folder {
            fs::write(path, "").unwrap();
        }
        self.mirror(&path.components().collect::<PathBuf>());
    }

    pub(super) fn link(&self, path: &Path, target: &Path) {
        std::os::unix::fs::symlink(target, path).unwrap();
        self.mirror(path);
    }

    fn mirror(&self, path: &Path) {
        if self.world.disk.borrow().node(path).is_ok() {
            return;
        }
        self.mirror(path.parent().unwrap());
        let kind = path.symlink_metadata().unwrap().file_type();
        let shape = if kind.is_symlink() {
            Shape::Link
        } else if kind.is_dir() {
            Shape::Folder
        } else {
            Shape::File
        };
        let other = Sid::example(1002);
        let (owner, own) = match path.strip_prefix(&self.top).unwrap().to_str().unwrap() {
            "Users/me" => (&Sid::SYSTEM, self.marks.list(&[(&self.user, rights::ALL)])),
            "Users/other" => (&Sid::SYSTEM, self.marks.list(&[(&other, rights::ALL)])),
            "drive" => {
                (&Sid::SYSTEM, self.marks.list(&[(&Sid::AUTHENTICATED_USERS, rights::MODIFY)]))
            }
            inside if inside.starts_with("Users/me/") || inside.starts_with("drive/") => {
                (&self.user, None)
            }
            inside if inside.starts_with("Users/other/") => (&other, None),
            _ => (&Sid::ADMINISTRATORS, None),
        };
        self.world.disk.borrow_mut().put(path, shape, owner, own);
    }

    /// Everything but the journal, parents first.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        let mut paths = self.world.disk.borrow().tree(&self.top);
        let journal = self.journal_folder();
        paths.retain(|path| !path.starts_with(&journal));
        paths
    }

    pub(super) fn journal_folder(&self) -> PathBuf {
        self.home.join(STATE).join("hedgerow/journal")
    }

    pub(super) fn descriptors(&self) -> BTreeMap<PathBuf, Descriptor> {
        self.world.disk.borrow().descriptors(&self.journal_folder())
    }

    pub(super) fn policy(&self, change: impl FnOnce(&mut Settings)) -> Policy {
        self.try_policy(change).unwrap()
    }

    pub(super) fn try_policy(&self, change: impl FnOnce(&mut Settings)) -> Result<Policy> {
        let mut sources = Sources::new(&self.workspace);
        let variables = [
            ("HOME", self.home.clone()),
            ("XDG_STATE_HOME", self.home.join(STATE)),
            ("XDG_CACHE_HOME", self.home.join("AppData/Local/scratch")),
            ("PATH", self.home.join("AppData/Local/Tool/bin")),
        ];
        sources.environment =
            variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        sources.read_files = false;
        change(&mut sources.flags);
        let mut policy = sources.resolve()?;
        // The real temp folder may lie in a repository, which is no part of the scene.
        let rules = policy.paths.iter().filter(|rule| {
            rule.path.starts_with(&self.top)
                || rule.reason == Reason::FullAccess
                || rule.reason == Reason::Root
        });
        policy.paths = rules.cloned().collect::<Vec<_>>().into();
        policy.visible.retain(|path| path.starts_with(&self.top));
        [&policy.temp, &policy.cache].iter().for_each(|folder| self.add(&folder.join("")));
        Ok(policy)
    }

    pub(super) fn as_user(&self) -> View<'_> {
        self.world.seen_by(Token::of(&self.user, &[]))
    }

    pub(super) fn as_command(&self, run: &Run) -> View<'_> {
        self.world.seen_by(run.token.clone())
    }

    pub(super) fn installation(&self, user: &Sid) -> Installation {
        Installation::new(&self.at("Program Files"), user.clone())
    }

    /// Lends `work` the setup program for `user`, as some other administrator runs it.
    pub(super) fn administer<T>(
        &self,
        user: &Sid,
        dry_run: bool,
        work: impl FnOnce(Provisioner<View>) -> T,
    ) -> T {
        let machine = &self.world.seen_by(Token::of(&Sid::example(500), &[Sid::ADMINISTRATORS]));
        let report = &|line: &str| self.said.borrow_mut().push(line.to_owned());
        work(Provisioner { machine, installation: &self.installation(user), dry_run, report })
    }

    pub(super) fn set_up(&self, user: &Sid, options: &SetupOptions) -> Result<()> {
        self.administer(user, options.dry_run, |setup| {
            setup.install(&self.at("Program Files/Hedgerow"), options)
        })
    }

    /// Read behind the host's back, so that it takes no call and meets no fault.
    fn recorded(&self) -> Option<Enrolment> {
        let (file, disk) =
            (self.installation(&self.user).enrolment_file(), self.world.disk.borrow());
        disk.node(&file).ok().map(|node| serde_json::from_slice(&node.content).unwrap())
    }

    pub(super) fn principals(&self) -> Principals {
        Principals { user: self.user.clone(), accounts: self.recorded().map(|own| own.accounts) }
    }

    pub(super) fn with_acls<T>(&self, work: impl FnOnce(&mut AclManager<View>) -> T) -> T {
        let (fs, enrolled) = (self.as_user(), &self.principals());
        let ask_owner = &mut |path: &Path| {
            for account in
                enrolled.accounts.iter().flat_map(|them| Role::BOTH.map(|role| role.sid(them)))
            {
                let _ = ownership::reset(
                    &self.world.seen_by(self.world.token_of(account)),
                    path,
                    account,
                );
            }
        };
        let progress = &|line: &str| self.said.borrow_mut().push(line.to_owned());
        let journal = &Journal::new(&fs, self.journal_folder().parent().unwrap());
        work(&mut AclManager { journal, enrolled, ask_owner, progress })
    }

    pub(super) fn plan<'a>(&self, policy: &'a Policy, backend: BackendName) -> Result<Plan<'a>> {
        let plan = Plan::new(policy, &[], backend, &ssh::paths(&self.home))?;
        Ok(Plan {
            filters: self.recorded().map_or(plan.filters, |own| own.departures.form()),
            ..plan
        })
    }

    pub(super) fn start<'a>(&self, policy: &'a Policy, backend: BackendName) -> Result<Run<'a>> {
        self.launch(self.plan(policy, backend)?)
    }

    pub(super) fn launch<'a>(&self, plan: Plan<'a>) -> Result<Run<'a>> {
        let (policy, name) = (plan.policy, self.runs.replace(self.runs.get() + 1).to_string());
        let prepared = self.with_acls(|manager| manager.prepare(&plan, &name))?;
        let who = self.principals().under(&plan);
        let restriction =
            Restriction::new(&who, &prepared.rules, &Sid::synthetic(&[name.as_bytes()]));
        let users = Token::of(&self.user, &[]);
        let (starter, restriction) = match &who.accounts {
            Some(accounts) => {
                let account = Role::of(&policy.network).sid(accounts);
                (self.world.token_of(account), restriction.for_account(account, &[logon()]))
            }
            None if plan.is_full_access() => {
                (users.clone(), restriction.with_full_access(users.sids))
            }
            None => (users, restriction),
        };
        Ok(Run { plan, token: starter.restricted(&restriction), restriction, prepared })
    }

    /// Returns what the run left at protected paths.
    pub(super) fn finish(&self, run: Run, changed: &[PathBuf]) -> std::io::Result<Vec<Denial>> {
        let (changed, mut found) = (BTreeSet::from_iter(changed.iter().cloned()), Vec::new());
        let rules = &run.plan.policy.paths;
        let cleared =
            self.with_acls(|manager| manager.clear_up(run.prepared, changed, rules, &mut found));
        self.said.borrow_mut().extend(found.iter().map(|denial| denial.target.clone()));
        cleared.map(|()| found)
    }

    /// A command that changes nothing.
    pub(super) fn run(&self, policy: &Policy, backend: BackendName) {
        self.finish(self.start(policy, backend).unwrap(), &[]).unwrap();
    }

    /// What `doctor` finds, or with [`Intent::Edit`] what `doctor --fix` repairs.
    pub(super) fn audit(&self, plan: &Plan, intent: Intent) -> Vec<PathBuf> {
        self.with_acls(|AclManager { journal, enrolled, progress, .. }| {
            let granter = Granter { journal, who: &enrolled.under(plan), progress };
            granter.audit(plan, intent).unwrap().into_iter().collect()
        })
    }

    pub(super) fn has_said(&self, words: &str) -> bool {
        self.said.borrow().iter().any(|line| line.contains(words))
    }

    /// Posts the background task, and does it if that asks for a worker.
    pub(super) fn grant_reading(&self, plan: &Plan) -> std::io::Result<()> {
        self.with_acls(|AclManager { journal, enrolled, progress, .. }| {
            let task =
                reading::Task::new(journal.fs, plan, &[self.at("Program Files")], self.hour.get());
            if task.post(journal)? {
                reading::work(&Granter { journal, who: enrolled, progress })
            } else {
                Ok(())
            }
        })
    }

    /// The user's half of `hedgerow uninstall`.
    pub(super) fn undo(&self) -> Result<()> {
        self.with_acls(|manager| manager.undo_all(false, || Ok(())))
    }
}
