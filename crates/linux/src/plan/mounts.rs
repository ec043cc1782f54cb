//! The steps that build the command's tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::os;
use hedgerow_policy::{Access, Entry, Policy, Reason, Rule};
use serde::{Deserialize, Serialize};

use super::reading::Substitute;
use super::view::{PTS, SHM, TMP, VAR_TMP, View};
use super::{Machine, Plan, Supervision, abi};

/// One step. Sources are the host's paths, targets the command's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Mount {
    /// A copy of the host's tree, on which the other steps build.
    Root { is_writable: bool, has_devices: bool },
    Bind {
        #[serde(with = "os")]
        source: PathBuf,
        #[serde(with = "os")]
        target: PathBuf,
        is_writable: bool,
        /// Whether the target lies in a folder of the run's, and has to be made.
        needs_place: bool,
    },
    /// A tool's folder, whose changes go to the workspace's shadow.
    Shadow(#[serde(with = "os")] PathBuf),
    /// An empty file system in memory.
    Memory {
        #[serde(with = "os")]
        target: PathBuf,
        mode: u32,
    },
    /// Makes a `Memory` read-only once the steps inside it are done.
    Seal(#[serde(with = "os")] PathBuf),
    /// Covers a path with something that cannot be opened.
    Mask(#[serde(with = "os")] PathBuf),
    /// Covers a hidden file with its copy.
    Substitute(Substitute),
    /// The run's own terminals, and the usual links in `/dev`.
    Terminals,
    /// The run's own `/proc`.
    Processes { is_writable: bool },
    /// Keeps a path from being renamed or removed. It is mounted out of sight, in the host's
    /// tree, since a mount in the command's would break renames across it.
    Pin(#[serde(with = "os")] PathBuf),
}

impl Plan {
    pub(super) fn mounts_for(&self, view: &View, policy: &Policy, machine: &Machine) -> Vec<Mount> {
        let top = Path::new("/");
        let mut mounts = vec![Mount::Root {
            is_writable: view.rules.access(top) == Access::Write,
            has_devices: !view.has_own_dev,
        }];
        let mut seals = Vec::new();
        if view.has_own_dev {
            mounts.push(Mount::Memory { target: "/dev".into(), mode: 0o755 });
            let devices =
                self.limits.devices.iter().map(|device| (device.as_path(), device.as_path()));
            // `ttyname` searches `/dev` for the terminal that it holds.
            let terminal =
                machine.terminal.as_deref().map(|terminal| (terminal, Path::new("/dev/console")));
            mounts.extend(
                devices.chain(terminal).map(|(source, target)| bind(source, target, false, true)),
            );
            seals.push(Mount::Seal("/dev".into()));
        }
        for folder in &view.replaced {
            mounts.push(match folder.to_str() {
                Some(TMP) => bind(&policy.temp, folder, true, false),
                Some(VAR_TMP) => bind(&policy.var_tmp(), folder, true, false),
                Some(PTS) => Mount::Terminals,
                _ => Mount::Memory { target: SHM.into(), mode: 0o1777 },
            });
        }
        // Landlock keeps a supervised command out; for root, `/proc` holds the kernel's settings.
        mounts.push(Mount::Processes { is_writable: self.guards_names() || !machine.is_root });
        // What is absent needs no mount. If it is hidden, the keeper masks it when it appears.
        let has_step = |rule: &&Rule| {
            matches!(rule.entry, Entry::File | Entry::Folder)
                && rule.path != top
                // Nothing can be renamed onto a mount.
                && !self.limits.vetted_configs.contains(&rule.path)
                && !view.replaced.contains(&&*rule.path)
        };
        for rule in view.rules.iter().filter(has_step) {
            let above = view.rules.access_above(&rule.path);
            let is_in_replacement = view.top_entry(&rule.path) == Some(&rule.path)
                || (view.has_own_dev && above == Access::Read && is_in_dev(&rule.path));
            let target = rule.path.clone();
            let is_on_shadow = rule.path.parent().is_some_and(|parent| view.is_shadowed(parent));
            match rule.access {
                _ if view.shadows.folders.contains(&target) => mounts.push(Mount::Shadow(target)),
                _ if view.is_shadowed(&target) => {}
                // The real one would have no veil, and every read would have to be supervised.
                Access::Read if is_on_shadow && rule.reason == Reason::Hedgerow => {
                    mounts.push(bind(&target, &target, false, false));
                }
                // The real thing, or what is written to a root would end up in the shadow.
                Access::Write | Access::Read if is_on_shadow => {
                    mounts.push(bind(&target, &target, rule.access == Access::Write, true));
                }
                access if access == above && !is_in_replacement => {}
                Access::Hidden if has_openings(view, rule) => {
                    mounts.push(Mount::Memory { target: target.clone(), mode: 0o111 });
                    seals.push(Mount::Seal(target));
                }
                Access::Hidden => {
                    let substitute =
                        self.limits.substitutes.iter().find(|it| it.original == target);
                    mounts.push(substitute.cloned().map_or(Mount::Mask(target), Mount::Substitute));
                }
                access => {
                    let needs_place = is_in_replacement || above == Access::Hidden;
                    mounts.push(bind(&target, &target, access == Access::Write, needs_place));
                }
            }
        }
        mounts.extend(seals);
        if !self.guards_names() {
            mounts.extend(pins(view).into_iter().map(Mount::Pin));
        }
        mounts
    }

    /// Whether Landlock and the supervisor together control which names appear and go.
    pub(super) fn guards_names(&self) -> bool {
        self.supervision != Supervision::None && self.limits.landlock >= abi::FILES
    }
}

pub(super) fn bind(source: &Path, target: &Path, is_writable: bool, needs_place: bool) -> Mount {
    Mount::Bind { source: source.to_owned(), target: target.to_owned(), is_writable, needs_place }
}

fn is_in_dev(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with(SHM)
}

/// Whether something below the hidden `folder` is to be seen.
fn has_openings(view: &View, folder: &Rule) -> bool {
    folder.entry == Entry::Folder
        && view.rules.below(&folder.path).any(|rule| rule.access != Access::Hidden)
}

/// The guarded links, and the folders that could be renamed to carry a guarded path off.
fn pins(view: &View) -> BTreeSet<PathBuf> {
    let guarded = view
        .rules
        .iter()
        .filter(|rule| rule.access != Access::Write && rule.entry != Entry::Absent);
    guarded
        .flat_map(|rule| rule.path.ancestors().skip(usize::from(rule.entry != Entry::Link)))
        .filter(|path| {
            view.rules.access_above(path) == Access::Write
                // An overlay cannot rename a folder that lies beneath it.
                && !view.is_shadowed(path)
                && view.top_entry(path) != Some(path)
        })
        .map(Path::to_owned)
        .collect()
}
