//! What the command's token is made of.

use hedgerow_backend::checkup::Fallbacks;
use serde::{Deserialize, Serialize};

use super::departures::{NO_LOGON_SID, PRIVATE_OBJECTS};
use super::grant::Principals;
use crate::security::{Ace, Descriptor, Sid, inherit, rights};

/// The restricting SID that all of `user`'s commands carry. It admits them to the session's
/// window station and named objects, and to no file.
pub(crate) fn confined_sid(user: &Sid) -> Sid {
    Sid::synthetic(&[&user.to_bytes(), b"confined"])
}

/// For the runner and its threads. The entry for the owner takes the account's own rights away.
pub(crate) fn runner_dacl(who: &Principals) -> Descriptor {
    let owner = Ace::allow(&Sid::OWNER_RIGHTS, rights::READ_CONTROL, inherit::NONE);
    Descriptor::only([Ace::allow_all(&Sid::SYSTEM), Ace::allow_all(&who.user), owner])
}

/// For the runner's desktop and what it creates later, since it must open its own pipes. The
/// group is no restricting SID, so a command can only read these: no process may keep this list.
pub(crate) fn runner_default_dacl(who: &Principals) -> Descriptor {
    let mut descriptor = runner_dacl(who);
    descriptor.add(&[Ace::allow_all(who.actor())]);
    descriptor
}

/// How to derive a command's token from that of the process that starts it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Restriction {
    /// The SIDs that must allow a write as well, besides logon SIDs.
    pub(crate) sids: Vec<Sid>,
    /// Logon SIDs that would reach the user's processes, to be made deny-only.
    pub(crate) foreign_logons: Vec<Sid>,
    /// The list for objects that the command creates without one, and for its desktop.
    pub(crate) default_dacl: Vec<Ace>,
}

impl Restriction {
    /// `rules` are the policy's own SIDs, and `run` a fresh one.
    pub(crate) fn new(who: &Principals, rules: &[Sid], run: &Sid) -> Self {
        let system = Sid::SYSTEM;
        let mut admitted = vec![&who.user, who.actor(), run, &system];
        admitted.dedup();
        Self {
            sids: [&[Sid::EVERYONE, confined_sid(&who.user), run.clone()], rules].concat(),
            foreign_logons: Vec::new(),
            default_dacl: admitted.into_iter().map(Ace::allow_all).collect(),
        }
    }

    /// With all of the user's `own` SIDs restricting too, only the rules' denials are left.
    pub(crate) fn with_full_access(mut self, own: Vec<Sid>) -> Self {
        self.sids.extend(own);
        self
    }

    /// For a runner. Named pipes, MSYS2 and Python grant only the account, which must
    /// therefore pass both checks.
    pub(crate) fn for_account(mut self, account: &Sid, users_logons: &[Sid]) -> Self {
        self.sids.push(account.clone());
        self.foreign_logons = users_logons.to_vec();
        self
    }

    /// Completes it in the forms that this machine takes, for `account` or else for the user.
    pub(crate) fn in_forms(
        mut self,
        fallbacks: &Fallbacks,
        account: Option<&Sid>,
        users_logons: &[Sid],
    ) -> Self {
        if fallbacks.has(&PRIVATE_OBJECTS) {
            self.default_dacl.extend(users_logons.iter().chain(account).map(Ace::allow_all));
        }
        match account {
            Some(account) if fallbacks.has(&NO_LOGON_SID) => self.for_account(account, &[]),
            Some(account) => self.for_account(account, users_logons),
            None => self,
        }
    }

    /// The whole restricting list, for a token that holds `logons`.
    pub(crate) fn restricting(&self, logons: &[Sid]) -> Vec<Sid> {
        let own_logons = logons.iter().filter(|sid| !self.foreign_logons.contains(sid));
        self.sids.iter().chain(own_logons).cloned().collect()
    }

    pub(crate) fn descriptor(&self) -> Descriptor {
        Descriptor::only(self.default_dacl.clone())
    }
}
