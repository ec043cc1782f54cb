//! What a plan keeps, and where it falls short.

use hedgerow_backend::Guarantees;
use hedgerow_backend::Level::{None as Nothing, Partial};
use hedgerow_policy::{Policy, Result, Rule};

use super::{Plan, Reach, Supervision, WatchedReads, abi};

impl Plan {
    pub(crate) fn guarantees(&self, policy: &Policy) -> Result<Guarantees> {
        let mut kept = Guarantees::enforced();
        match &self.no_supervisor {
            _ if !self.is_confined => kept.denials_seen.lower(Nothing, "nothing is refused"),
            Some(why) => self.lower_without_supervisor(&mut kept, why),
            None => self.lower_with_supervisor(&mut kept),
        }
        if self.is_confined && self.limits.landlock < abi::FILES {
            kept.writes.lower(
                Partial,
                "without Landlock, a racing command can write to a file that it inherits for reading",
            );
            kept.hidden.lower(
                Partial,
                "without Landlock, a credential that is saved during the run shows for an instant",
            );
            kept.protected.lower(
                Partial,
                "without Landlock, a racing command can create an absent protected name",
            );
            kept.host_services.lower(
                Partial,
                "without Landlock, a racing command can open the host's named pipes",
            );
        }
        hedgerow_backend::settle(policy, kept)
    }

    /// The hidden paths that neither a mount nor Landlock keeps from the command.
    fn unmasked(&self) -> impl Iterator<Item = &Rule> {
        let is_watching = self.limits.shares_host && self.limits.watched_reads >= WatchedReads::All;
        is_watching.then(|| self.hidden_in_roots()).into_iter().flatten()
    }

    fn lower_with_supervisor(&self, kept: &mut Guarantees) {
        let limits = &self.limits;
        let is_performed =
            limits.watched_reads == WatchedReads::Performed && self.supervision == Supervision::Own;
        let gap = "Landlock cannot hide what lies in a writable root, so";
        if self.unmasked().next().is_some() && !is_performed {
            kept.hidden.lower(Partial, &format!("{gap} a racing command can read it"));
        } else if self.unmasked().any(may_hold_a_program) {
            kept.hidden.lower(Partial, &format!("{gap} a program that is hidden there can be run"));
        }
        if limits.landlock < abi::SCOPES && limits.shares_host {
            kept.host_services.lower(
                Partial,
                "before Landlock ABI 6, a racing command can signal a process that takes over an id of its own",
            );
        }
        if !limits.takes_descriptors {
            let why = "without pidfd_getfd, a racing command can";
            kept.protected
                .lower(Partial, &format!("{why} bind a socket to an absent protected name"));
            if limits.reach == Reach::Loopback {
                kept.network.lower(Partial, &format!("{why} send a UDP datagram"));
            }
            if limits.reach == Reach::Loopback || limits.landlock < abi::UNIX_SOCKETS {
                kept.host_services
                    .lower(Partial, &format!("{why} reach the host's ports or sockets"));
            }
        }
        if self.supervision == Supervision::Enclosing {
            kept.host_services.lower(
                Partial,
                "the enclosing run's IPC objects and process settings stay within reach",
            );
            if limits.landlock < abi::SCOPES {
                kept.host_services
                    .lower(Partial, "before Landlock ABI 6, its processes can be signalled");
            }
        }
    }

    fn lower_without_supervisor(&self, kept: &mut Guarantees, why: &str) {
        let limits = &self.limits;
        kept.denials_seen.lower(Partial, &format!("{why}, so only the proxy's refusals are seen"));
        if limits.shares_host {
            let truncation =
                if limits.landlock < abi::TRUNCATE { ", files can be truncated" } else { "" };
            kept.writes.lower(
                Partial,
                &format!(
                    "{why}, so metadata can change anywhere{truncation} and /dev/shm is shared"
                ),
            );
            kept.protected
                .lower(Nothing, &format!("{why}, so the writable roots are granted whole"));
            kept.host_services.lower(
                Partial,
                &format!("{why}, so the host's terminals and IPC objects are within reach"),
            );
            if self.unmasked().next().is_some() {
                kept.hidden
                    .lower(Partial, &format!("{why}, so nothing in a writable root is hidden"));
            }
        } else {
            kept.writes
                .lower(Partial, &format!("{why}, so the metadata of an inherited file can change"));
            kept.protected
                .lower(Partial, &format!("{why}, so absent protected names can be created"));
            if self.hidden_in_roots().next().is_some() {
                let gap = "a hidden file that you save in a writable root shows for an instant";
                kept.hidden.lower(Partial, &format!("{why}, so {gap}"));
            }
        }
        if limits.landlock < abi::UNIX_SOCKETS {
            kept.host_services
                .lower(Nothing, "before Landlock ABI 9, the host's sockets are within reach");
        }
    }
}

/// The kernel opens a program without asking the supervisor.
fn may_hold_a_program(rule: &Rule) -> bool {
    #[cfg(unix)]
    use std::os::unix::fs::PermissionsExt;
    #[cfg(unix)]
    return rule.path.metadata().is_ok_and(|found| found.permissions().mode() & 0o111 != 0);
    #[cfg(not(unix))]
    return rule.path.is_dir();
}
