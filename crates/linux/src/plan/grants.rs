//! What Landlock lets the command do by itself. The supervisor does the rest for it.

use std::path::{Path, PathBuf};

use hedgerow_policy::text::{os, shown};
use hedgerow_policy::{Access, Entry, Error, Origin, Policy, Reason, Result, Rule};
use serde::{Deserialize, Serialize};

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
    /// Reading, but for the plan's unreadable paths.
    Read,
    /// Opening what exists for writing.
    Open,
    Write,
    /// `Write`, on those of the folder's existing folders that hold nothing guarded.
    WriteInFolders,
    MakeSockets,
    Connect,
}

impl Plan {
    pub(super) fn add_grants(&mut self, policy: &Policy, machine: &Machine) -> Result<()> {
        if self.limits.shares_host {
            self.hide_without_mounts()?;
        }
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
        if !self.unreadable.is_empty() {
            let is_opening = |rule: &&Rule| {
                rule.access != Access::Hidden
                    && (rules.access_above(&rule.path) == Access::Hidden
                        || rule.path.starts_with("/dev"))
            };
            let openings = rules.iter().filter(is_opening).map(|rule| rule.path.as_path());
            openings.chain(["/", SHM].map(Path::new)).for_each(|path| grant(path, Rights::Read));
        }
        self.grants = grants;
        // Whole roots only repeat what the mounts say, and Landlock's check slows each new file.
        self.leaves_names_to_mounts =
            self.has_namespaces() && !is_supervised && !may_be_sent_a_folder(policy, machine);
        Ok(())
    }

    /// Landlock hides a path by granting all around it, which cannot cover files yet to come.
    fn hide_without_mounts(&mut self) -> Result<()> {
        let rules = &self.limits.rules;
        if rules.access("/dev".as_ref()) != Access::Write {
            self.unreadable.push("/dev".into());
        }
        // What `runs` holds matters only to a run with a network namespace to share.
        let hidden = rules
            .iter()
            .filter(|rule| rule.access == Access::Hidden && rule.reason != Reason::Hedgerow);
        for rule in hidden.filter(|rule| matches!(rule.entry, Entry::File | Entry::Folder)) {
            let is_in_root =
                rule.path.ancestors().any(|above| rules.access(above) == Access::Write);
            let watched = match is_in_root {
                true if is_hidden_already(&rule.path) => WatchedReads::None,
                true if rule.origin != Origin::Default => return Err(cannot_hide(rule)),
                true => WatchedReads::All,
                false if rule.entry == Entry::Folder => WatchedReads::Listings,
                false => WatchedReads::None,
            };
            self.limits.watched_reads = self.limits.watched_reads.max(watched);
            self.unreadable.extend((!is_in_root).then(|| rule.path.clone()));
        }
        Ok(())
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

/// Whether an enclosing run has masked `path`, so that nothing is left to hide.
fn is_hidden_already(path: &Path) -> bool {
    #[cfg(target_os = "linux")]
    return crate::helper::is_masked(path);
    #[cfg(not(target_os = "linux"))]
    return path.symlink_metadata().is_err();
}

fn cannot_hide(rule: &Rule) -> Error {
    Error::refused(
        format!(
            "the landlock back end cannot hide {} ({}), as Landlock cannot deny reading inside a writable root",
            shown(&rule.path),
            rule.origin
        ),
        "move it out of the writable roots, or run where user namespaces are allowed",
    )
}
