//! The access entries that each kind of rule comes to.

use std::path::{Path, PathBuf};

use hedgerow_policy::{Origin, Rule};
use serde::{Deserialize, Serialize};

use super::Plan;
use crate::file_system::{Identity, folded, is_within};
use crate::security::{Ace, Descriptor, Sid, inherit, rights};

/// One user's sandbox accounts, and the group that holds both.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Accounts {
    pub(crate) group: Sid,
    pub(crate) offline: Sid,
    pub(crate) online: Sid,
}

impl Accounts {
    pub(crate) fn own(&self, descriptor: &Descriptor) -> bool {
        descriptor
            .owner
            .as_ref()
            .is_some_and(|owner| [&self.offline, &self.online].contains(&owner))
    }

    pub(crate) fn hiding_entry(&self) -> Ace {
        Ace::deny(&self.group, rights::CONTENT, inherit::TREE)
    }

    /// Whether an account may read the object.
    pub(crate) fn can_read(&self, descriptor: &Descriptor) -> bool {
        let Self { group, offline, online } = self.clone();
        let sids = [&[group, offline, online], &Sid::OF_EVERY_LOGON[..]].concat();
        descriptor.granted(&sids, self.own(descriptor)) & rights::READ_DATA != 0
    }

    /// Whether an account may read the object once no run hides it.
    pub(crate) fn can_read_unhidden(&self, descriptor: &Descriptor) -> bool {
        let (mut unhidden, hiding) = (descriptor.clone(), self.hiding_entry());
        unhidden.remove(|entry| entry.is_like(&hiding));
        self.can_read(&unhidden)
    }

    /// Likewise, and also whatever is created in it: a folder on the way to somewhere else is
    /// readable, while its content is not.
    pub(crate) fn can_read_tree(&self, descriptor: &Descriptor, is_folder: bool) -> bool {
        let content = || descriptor.for_child(false, &Sid::NOBODY);
        self.can_read_unhidden(descriptor) && (!is_folder || self.can_read_unhidden(&content()))
    }
}

/// Whom entries are written for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Principals {
    pub(crate) user: Sid,
    /// Absent where commands run as the user.
    pub(crate) accounts: Option<Accounts>,
}

impl Principals {
    /// Without the accounts, unless `plan` uses them.
    pub(crate) fn under(&self, plan: &Plan) -> Self {
        Self {
            user: self.user.clone(),
            accounts: self.accounts.clone().filter(|_| plan.is_elevated),
        }
    }

    /// The ordinary SID by which a command passes the first of the two access checks.
    pub(crate) fn actor(&self) -> &Sid {
        self.accounts.as_ref().map_or(&self.user, |accounts| &accounts.group)
    }

    /// Restricting SIDs have no say in delete-child, so the actor must be denied it.
    pub(crate) fn denial_of_delete_child(&self, flags: u8) -> Ace {
        Ace::deny(self.actor(), rights::DELETE_CHILD, flags)
    }

    /// Tells whether an entry has the form of one that a grant of this user's writes.
    pub(crate) fn recognizer(&self) -> impl Fn(&Ace) -> bool + use<> {
        let unelevated = Self { user: self.user.clone(), accounts: None };
        let mut forms = vec![unelevated.denial_of_delete_child(inherit::NONE)];
        if self.accounts.is_some() {
            for kind in [Kind::Write, Kind::Protect, Kind::Read, Kind::Hide] {
                forms.extend(Grant::new(Path::new(""), kind).entries(self, &[], true));
            }
        }
        move |entry| {
            entry.sid.is_rule_of(&unelevated.user) || forms.iter().any(|form| form.is_like(entry))
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    /// A writable root.
    Write,
    /// Read-only, inside a root.
    Protect,
    /// A folder above a protected path: it cannot be moved, nor lend delete-child.
    Pin,
    /// A tree for the accounts to read, unless they can already.
    Read,
    /// One folder on the way to such a tree.
    Pass,
    /// Readable, inside a hidden path.
    Reveal,
    /// Unreadable. Only the group can carry this, as a restricting SID cannot deny reads.
    Hide,
}

impl Kind {
    pub(crate) fn is_denial(self) -> bool {
        matches!(self, Self::Protect | Self::Pin | Self::Hide)
    }
}

/// What one path needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Grant {
    #[serde(with = "hedgerow_policy::text::os")]
    pub(crate) path: PathBuf,
    pub(crate) kind: Kind,
    /// Whether the user asked for it, so that the run cannot go on without it.
    pub(crate) is_asked: bool,
    /// Whether it lasts only while some run needs it.
    pub(crate) is_leased: bool,
    /// Whether the user's own SIDs are restricting too, so that their entries can defeat it.
    #[serde(skip)]
    pub(crate) is_under_full_access: bool,
    /// For a root: whether it is one of Hedgerow's temp and cache folders.
    #[serde(skip)]
    pub(crate) is_scratch: bool,
    /// For a root: stands for what is protected inside it.
    #[serde(skip)]
    pub(crate) variant: String,
    /// For a denial: the top of the writable area that it lies in.
    #[serde(skip)]
    pub(crate) area: PathBuf,
}

impl Grant {
    pub(crate) fn new(path: &Path, kind: Kind) -> Self {
        Self {
            path: path.to_owned(),
            kind,
            is_asked: false,
            is_leased: false,
            is_under_full_access: false,
            is_scratch: false,
            variant: String::new(),
            area: PathBuf::new(),
        }
    }

    pub(super) fn of(rule: &Rule, kind: Kind) -> Self {
        Self { is_asked: rule.origin != Origin::Default, ..Self::new(&rule.path, kind) }
    }

    /// Whether the run must stop if anything in the tree is out of reach.
    pub(crate) fn is_strict(&self) -> bool {
        self.is_asked && matches!(self.kind, Kind::Protect | Kind::Hide)
    }

    /// Whether the token needs a SID for this grant alone. With full access there is no root to deny.
    pub(crate) fn has_own_sid(&self) -> bool {
        self.kind == Kind::Write || self.is_under_full_access
    }

    /// A root's follows from its `identity`, so it survives being renamed.
    pub(crate) fn own_sid(&self, user: &Sid, identity: Identity) -> Option<Sid> {
        let Identity { volume, file: [low, high] } = identity;
        let identity = [volume, low, high].map(u64::to_le_bytes);
        let path = || folded(&self.path).to_string_lossy().into_owned();
        self.has_own_sid().then(|| match self.kind {
            Kind::Write => Sid::of_rule(user, &[identity.as_flattened(), self.variant.as_bytes()]),
            Kind::Pin => Sid::of_rule(user, &[b"pin", path().as_bytes()]),
            _ => Sid::of_rule(user, &[b"protect", path().as_bytes()]),
        })
    }

    /// The SIDs that its entries name: its `own`, and for a denial those of the `roots` around it.
    ///
    /// A process can narrow its own list of restricting SIDs. So a denial must be on the very
    /// SID that has the right, or the command would simply drop it.
    pub(crate) fn sids(&self, own: Option<&Sid>, roots: &[(&Path, Sid)]) -> Vec<Sid> {
        let is_denied = |root: &Path| {
            matches!(self.kind, Kind::Protect | Kind::Pin)
                && is_within(&self.path, root)
                && is_within(root, &self.area)
        };
        let around = roots.iter().filter(|(root, _)| is_denied(root)).map(|(_, sid)| sid);
        own.into_iter().chain(around).cloned().collect()
    }

    /// The explicit entries for the path itself. `rules` is what [`Grant::sids`] gave.
    pub(crate) fn entries(&self, who: &Principals, rules: &[Sid], is_folder: bool) -> Vec<Ace> {
        use inherit::{FOLDERS, NONE, ONLY, TREE};
        let actor = who.actor();
        let for_rule = |rule| match self.kind {
            Kind::Write => vec![
                Ace::allow(rule, rights::MODIFY_IN_PLACE, NONE),
                Ace::allow(rule, rights::MODIFY, TREE | ONLY),
            ],
            Kind::Pin => vec![Ace::deny(rule, rights::DELETE, NONE)],
            _ => vec![Ace::deny(rule, rights::CHANGE, TREE)],
        };
        let mut entries: Vec<Ace> = rules.iter().flat_map(for_rule).collect();
        entries.extend(match self.kind {
            Kind::Write => None,
            Kind::Protect => Some(who.denial_of_delete_child(FOLDERS)),
            Kind::Pin => Some(who.denial_of_delete_child(NONE)),
            Kind::Read | Kind::Reveal => Some(Ace::allow(actor, rights::READ_AND_EXECUTE, TREE)),
            Kind::Pass => Some(Ace::allow(actor, rights::READ_AND_EXECUTE, NONE)),
            Kind::Hide => who.accounts.as_ref().map(Accounts::hiding_entry),
        });
        if self.kind == Kind::Write && who.accounts.is_some() {
            entries.extend([
                Ace::allow(actor, rights::MODIFY, TREE),
                // Otherwise an account could rewrite the list of whatever it has created.
                Ace::allow(&Sid::OWNER_RIGHTS, rights::INSPECT, TREE),
                Ace::allow(&who.user, rights::TAKE_OVER, TREE),
            ]);
        }
        if !is_folder {
            entries.retain(|entry| entry.flags & ONLY == 0 && entry.mask != rights::DELETE_CHILD);
            entries.iter_mut().for_each(|entry| entry.flags = NONE);
        }
        entries
    }
}
