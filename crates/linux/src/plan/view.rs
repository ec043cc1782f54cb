//! The tree as the command sees it, which under namespaces has its own `/tmp` and `/dev`.

use std::path::{Path, PathBuf};

use hedgerow_backend::Description;
use hedgerow_policy::{
    Access, Entry, Origin, PathRules, Policy, Reason, Rule, is_gpu_device, real_path,
};

use super::shadows::Shadows;

pub(super) const TMP: &str = "/tmp";
pub(super) const VAR_TMP: &str = "/var/tmp";
pub(super) const SHM: &str = "/dev/shm";
pub(super) const PTS: &str = "/dev/pts";

pub(super) struct View {
    pub(super) rules: PathRules,
    /// Writable folders that stand in for the host's.
    pub(super) replaced: Vec<&'static Path>,
    pub(super) has_own_dev: bool,
    pub(super) shadows: Shadows,
    /// The shadows' folders, and the tools' folders inside those.
    shadowed: Vec<PathBuf>,
}

impl View {
    pub(super) fn new(description: &Description, has_namespaces: bool) -> Self {
        let Description { policy, also_visible, .. } = description;
        // No limit may bring one of the host's into view. A hidden one is masked instead.
        let is_hosts = |folder: &Path| {
            let is_opened = |rule: &Rule| rule.path == folder && rule.reason != Reason::Protect;
            [policy.paths.access(folder), policy.paths.access_above(folder)]
                .contains(&Access::Write)
                || policy.paths.closest(folder).is_some_and(is_opened)
                || policy.visible.iter().any(|visible| visible == folder)
        };
        // Nor may one that changes nothing get a mount.
        let is_idle = |rule: &Rule| {
            rule.reason == Reason::Protect
                && (rule.path.starts_with("/dev") || rule.path == Path::new(TMP))
                && policy.paths.access_above(&rule.path) == Access::Read
        };
        let has_own_dev = has_namespaces && policy.paths.access("/dev".as_ref()) != Access::Write;
        let replaced: Vec<&Path> = [
            (TMP, has_namespaces && Entry::at(TMP.as_ref()) == Entry::Folder),
            (VAR_TMP, has_namespaces && policy.open_temp_folders().any(|it| it == VAR_TMP)),
            (SHM, has_own_dev),
            (PTS, has_own_dev),
        ]
        .into_iter()
        .map(|(folder, is_possible)| (Path::new(folder), is_possible))
        .filter(|(folder, is_possible)| *is_possible && !is_hosts(folder))
        .map(|(folder, _)| folder)
        .collect();
        let covers_rules =
            replaced.iter().any(|folder| policy.paths.below(folder).next().is_some())
                || policy.paths.iter().any(is_idle);
        let rules = if covers_rules { PathRules::default() } else { policy.paths.clone() };
        let mut view = Self {
            rules,
            replaced,
            has_own_dev,
            shadows: Shadows::default(),
            shadowed: Vec::new(),
        };
        for folder in view.replaced.clone() {
            view.add(folder, Access::Write, Entry::Folder, Reason::Temp);
        }
        // A whole top entry comes through, so that no writable folder lies above a mount.
        let needed =
            policy.paths.iter().filter(|rule| rule.access == Access::Write).map(|rule| &rule.path);
        let needed = needed.chain(&description.shadowed);
        for path in needed.chain(&policy.visible).chain(also_visible).chain(&policy.network.sockets)
        {
            if let Some(top) = view.top_entry(path).filter(|top| !view.has_rule(top)) {
                match Entry::at(top) {
                    Entry::Absent | Entry::Link => {}
                    entry => view.add(top, Access::Read, entry, Reason::Shown),
                }
            }
        }
        for rule in policy.paths.iter().filter(|rule| covers_rules && !is_idle(rule)) {
            if view.top_entry(&rule.path).is_none_or(|top| view.has_rule(top)) {
                view.rules.insert(rule.clone());
            }
        }
        if has_namespaces && !description.shadowed.is_empty() {
            view.add_shadows(description);
        }
        view
    }

    fn add_shadows(&mut self, description: &Description) {
        let Description { policy, shadowed, .. } = description;
        self.shadows = Shadows::new(description);
        self.shadowed.clone_from(shadowed);
        let (scratch, state) = (&policy.folders.scratch, real_path(&policy.folders.state));
        if self.shadows.hold(scratch) {
            // The real one is veiled, and a run inside this one needs a folder there.
            let is_moot = |rule: &&Rule| {
                rule.reason == Reason::Hedgerow
                    && (rule.path == *scratch || rule.path == policy.folders.runs())
            };
            self.rules =
                Vec::from_iter(self.rules.iter().filter(|it| !is_moot(it)).cloned()).into();
        }
        // Those inside another get a rule too, as Landlock can then grant them whole.
        for folder in shadowed {
            self.add(folder, Access::Write, Entry::Folder, Reason::Cache);
        }
        for own in [&state, &policy.folders.config] {
            if self.is_shadowed(own) {
                self.add(own, Access::Read, Entry::at(own), Reason::Hedgerow);
            }
        }
        // A read-only workspace stays so, and no socket can be reached through an overlay.
        for path in [&policy.workspace].into_iter().chain(&policy.network.sockets) {
            if self.is_shadowed(path)
                && let entry @ (Entry::File | Entry::Folder) = Entry::at(path)
            {
                self.add(path, Access::Read, entry, Reason::Shown);
            }
        }
    }

    /// Whether what is written to `path` goes to a shadow.
    pub(super) fn is_shadowed(&self, path: &Path) -> bool {
        self.rules.closest(path).is_some_and(|rule| self.shadowed.contains(&rule.path))
    }

    /// The entry directly inside a replaced folder that `path` is, or lies below.
    pub(super) fn top_entry<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let folder = self.replaced.iter().find(|folder| path.starts_with(folder))?;
        path.ancestors().find(|top| top.parent() == Some(folder))
    }

    fn has_rule(&self, path: &Path) -> bool {
        self.rules.closest(path).is_some_and(|rule| rule.path == path)
    }

    fn add(&mut self, path: &Path, access: Access, entry: Entry, reason: Reason) {
        self.rules.insert(Rule {
            path: path.to_owned(),
            access,
            entry,
            reason,
            origin: Origin::Default,
        });
    }
}

/// The devices that the command may open.
pub(super) fn devices(policy: &Policy) -> Vec<PathBuf> {
    let dev = Path::new("/dev");
    let mut devices: Vec<_> =
        ["null", "zero", "full", "random", "urandom", "tty"].map(|name| dev.join(name)).into();
    if policy.gpu {
        let entries = dev.read_dir().into_iter().flatten().flatten();
        devices.extend(
            entries
                .filter(|entry| entry.file_name().to_str().is_some_and(is_gpu_device))
                .map(|entry| entry.path()),
        );
    }
    devices
}
