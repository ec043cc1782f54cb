//! What Landlock lets the command do by itself. The supervisor does the rest for it.

use std::path::{Path, PathBuf};

use hedgerow_policy::text::{os, shown};
use hedgerow_policy::{Access, Entry, Error, Origin, Policy, Reason, Result, Rule};
use serde::{Deserialize, Serialize};

use super::reading::{hidden, is_holder};
use super::view::{PTS, SHM, TMP};
use super::{Machine, Plan, Reach, Supervision, WatchedReads, abi};

/// Rights on a path and everything below it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Grant {
    #[serde(with = "os")]
    pub(crate) path: PathBuf,
    pub(crate) rights: Rights,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Rights {
    /// Reading, but for the hidden paths that lie in no root.
    Read,
    /// Opening what exists for writing.
    Open,
    Write,
    /// `Write`, on those of the folder's folders that are empty at launch, or made in the run.
    WriteInFolders,
    MakeSockets,
    Connect,
}

impl Plan {
    pub(super) fn add_grants(&mut self, policy: &Policy, machine: &Machine) -> Result<()> {
        self.limits.watched_reads = if self.limits.shares_host {
            self.reads_to_watch(policy)?
        } else {
            self.reads_to_watch_beside_masks()
        };
        let rules = &self.limits.rules;
        let shuts_out_devices =
            self.limits.shares_host && rules.access("/dev".as_ref()) != Access::Write;
        self.limits_reading = self.limits.landlock >= abi::FILES
            && (shuts_out_devices || hidden(rules).any(|(_, is_in_root)| !is_in_root));
        if self.supervision == Supervision::None {
            self.refuse_what_needs_a_supervisor(policy)?;
        }
        let mut grants = Vec::new();
        let mut grant = |path: &Path, rights| grants.push(Grant { path: path.to_owned(), rights });
        let rules = &self.limits.rules;
        let is_supervised = self.supervision != Supervision::None;
        let performs_socket_calls = is_supervised && self.limits.takes_descriptors;
        // Grants follow inodes, so one on the temp folder would cover whatever is shown in `/tmp`.
        let is_tmp_guarded = !self.limits.shares_host && rules.guards_below(TMP.as_ref());
        for rule in
            rules.iter().filter(|rule| rule.access == Access::Write && rule.entry != Entry::Absent)
        {
            let holds_guards =
                rules.guards_below(&rule.path) || (is_tmp_guarded && rule.path == policy.temp);
            if !is_supervised || !holds_guards {
                grant(&rule.path, Rights::Write);
            } else if !performs_socket_calls {
                grant(&rule.path, Rights::MakeSockets);
            }
            if is_supervised && holds_guards && rule.path == policy.workspace {
                grant(&rule.path, Rights::WriteInFolders);
            }
        }
        self.limits.devices.iter().for_each(|device| grant(device, Rights::Open));
        if !performs_socket_calls {
            policy.network.sockets.iter().for_each(|socket| grant(socket, Rights::Connect));
        }
        if !is_supervised && !machine.is_root {
            // Debuggers write to `/proc/PID/mem`.
            grant("/proc".as_ref(), Rights::Open);
        }
        if !is_supervised && self.limits.shares_host {
            [PTS, "/dev/ptmx"].iter().for_each(|path| grant(path.as_ref(), Rights::Open));
            grant(SHM.as_ref(), Rights::Write);
        }
        if self.limits_reading {
            self.readable_places().for_each(|path| grant(path, Rights::Read));
        }
        self.grants = grants;
        // Whole roots only repeat what the mounts say, and Landlock's check slows each new file.
        self.leaves_names_to_mounts =
            self.has_namespaces() && !is_supervised && !may_be_sent_a_folder(policy, machine);
        Ok(())
    }

    /// Where granting reading starts: at the top, and wherever it does not get to from there.
    fn readable_places(&self) -> impl Iterator<Item = &Path> {
        let rules = &self.limits.rules;
        let is_opening = |rule: &&Rule| {
            rule.access != Access::Hidden
                && (rules.access_above(&rule.path) == Access::Hidden
                    || (rule.access == Access::Write && rule.path.starts_with("/dev")))
        };
        let shared = self.limits.shares_host.then_some(SHM);
        let tops = ["/"].into_iter().chain(shared).map(Path::new);
        // Where it is mounted, a copy is not below the cache folder.
        let mounted = self.limits.substitutes.iter().filter(|_| self.has_namespaces());
        tops.filter(|top| rules.access(top) != Access::Hidden)
            .chain(rules.iter().filter(is_opening).map(|rule| &*rule.path))
            .chain(mounted.map(|file| &*file.copy))
    }

    /// A mask goes when the user replaces its file, and in a root nothing else hides the new one.
    fn reads_to_watch_beside_masks(&self) -> WatchedReads {
        if self.supervision == Supervision::Own && self.hidden_in_roots().next().is_some() {
            WatchedReads::Performed
        } else {
            WatchedReads::None
        }
    }

    /// The hidden paths that neither Landlock nor a shadow's veil can keep from the command.
    pub(super) fn hidden_in_roots(&self) -> impl Iterator<Item = &Rule> {
        let rules = &self.limits.rules;
        let in_roots = hidden(rules).filter_map(|(rule, is_in_root)| is_in_root.then_some(rule));
        in_roots.filter(|rule| !self.shadows.veil(rules, &rule.path))
    }

    /// Without mounts, the supervisor hides what lies in a root, and shows what has no grant.
    fn reads_to_watch(&self, policy: &Policy) -> Result<WatchedReads> {
        let mut watched = WatchedReads::None;
        for (rule, is_in_root) in hidden(&self.limits.rules) {
            let exists = matches!(rule.entry, Entry::File | Entry::Folder);
            let is_users = rule.origin != Origin::Default;
            watched = watched.max(match is_in_root {
                true if exists && self.is_hidden_already(&rule.path) => WatchedReads::None,
                true if is_users && self.supervision == Supervision::Own => WatchedReads::Performed,
                true if is_users && exists => return Err(self.cannot_hide(rule)),
                true if exists => WatchedReads::Performed,
                true if self.supervision == Supervision::Own => WatchedReads::All,
                true => WatchedReads::None,
                false if rule.entry == Entry::Folder => WatchedReads::Listings,
                false => WatchedReads::Plain,
            });
        }
        let is_found_by_name = policy.redacted_files.iter().any(|file| !file.has_pointer);
        // What the command makes beside a hidden path has no grant.
        let mut stores = self.limits.temp_stores.iter();
        let has_ungranted = stores.any(|store| is_holder(&self.limits.rules, &store.folder));
        Ok(if is_found_by_name || has_ungranted { watched.max(WatchedReads::All) } else { watched })
    }

    /// Whether an enclosing run hides `path`, so that nothing is left to do.
    fn is_hidden_already(&self, path: &Path) -> bool {
        let is_refused =
            |error: std::io::Error| error.kind() == std::io::ErrorKind::PermissionDenied;
        #[cfg(target_os = "linux")]
        if crate::helper::is_masked(path) {
            return true;
        }
        self.supervision == Supervision::Enclosing
            && (path.is_file() || path.is_dir())
            && std::fs::File::open(path).is_err_and(is_refused)
    }

    fn cannot_hide(&self, rule: &Rule) -> Error {
        let why = self.no_supervisor.as_deref().unwrap_or("this run is inside another");
        Error::refused(
            format!(
                "the landlock back end cannot hide {} ({}) inside a writable root, since {why}",
                shown(&rule.path),
                rule.origin
            ),
            "move it out of the writable roots, or hide it in a run with a supervisor of its own",
        )
    }

    fn refuse_what_needs_a_supervisor(&self, policy: &Policy) -> Result<()> {
        let rules = &self.limits.rules;
        let is_unenforceable = |rule: &&Rule| {
            rule.reason == Reason::Protect
                && rules.access_above(&rule.path) == Access::Write
                && (self.limits.shares_host || rule.entry == Entry::Absent)
        };
        let network = &policy.network;
        let uses_ports = network.may_reach_hosts()
            || !network.host_ports.is_empty()
            || !network.publish.is_empty();
        let what = match rules.iter().find(is_unenforceable) {
            Some(rule) => format!("protect {}", shown(&rule.path)),
            None if self.limits.reach == Reach::Loopback && uses_ports => {
                "allow only some hosts and ports".to_owned()
            }
            None if self.limits.landlock < abi::UNIX_SOCKETS && !network.sockets.is_empty() => {
                "allow only some sockets".to_owned()
            }
            None => return Ok(()),
        };
        let why = self.no_supervisor.as_deref().unwrap_or_default();
        Err(Error::refused(
            format!("cannot {what} here, since {why}"),
            "run with a supervisor, or remove that rule",
        ))
    }
}

/// Whether a process outside could pass the command a folder's descriptor, which would lead into
/// the host's own, writable mounts.
fn may_be_sent_a_folder(policy: &Policy, machine: &Machine) -> bool {
    machine.has_socket_as_stream
        || !policy.keep_fds.is_empty()
        || !policy.network.sockets.is_empty()
        || machine.landlock < abi::UNIX_SOCKETS
}
