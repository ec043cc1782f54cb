//! What setup needs beyond files: accounts, secrets and the network's rules.

use std::path::PathBuf;
use std::{fmt, io};

use zeroize::Zeroizing;

use super::network::Filter;
use crate::file_system::FileSystem;
use crate::security::Sid;

/// A local account or group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Principal {
    pub(crate) sid: Sid,
    /// Setup marks its own by this, and touches no others.
    pub(crate) comment: String,
    /// For an account: enabled, not locked out, and with a password that never expires.
    pub(crate) is_usable: bool,
}

/// A sandbox account, and what it takes to log it on.
pub(crate) struct Login {
    pub(crate) name: String,
    pub(crate) sid: Sid,
    pub(crate) password: Zeroizing<String>,
}

/// Whose token one end of a connection has.
#[derive(Clone, Copy)]
pub(crate) enum Party<'a> {
    /// The setup program's own.
    Setup,
    /// An account's, as its logon gives it.
    Whole(&'a Login),
    /// That, write-restricted as a command's is.
    Restricted(&'a Login),
    /// That, with the account itself deny-only.
    Disabled(&'a Login),
}

impl fmt::Display for Party<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setup => f.write_str("an administrator"),
            Self::Whole(login) => f.write_str(&login.name),
            Self::Restricted(login) => write!(f, "a command of {}", login.name),
            Self::Disabled(login) => write!(f, "{} with its SID disabled", login.name),
        }
    }
}

/// By TCP on loopback, to a listener that is made for the purpose.
#[derive(Clone, Copy)]
pub(crate) struct Connection<'a> {
    pub(crate) client: Party<'a>,
    pub(crate) server: Party<'a>,
    pub(crate) is_v6: bool,
    pub(crate) port: u16,
}

pub(crate) trait Machine: FileSystem {
    /// Filters that last until this is dropped, or its process dies.
    type Trial;

    fn is_domain_controller(&self) -> io::Result<bool>;
    /// The profile that all users share.
    fn public_folder(&self) -> io::Result<PathBuf>;

    fn group(&self, name: &str) -> io::Result<Option<Principal>>;
    fn add_group(&self, name: &str, comment: &str) -> io::Result<()>;
    fn remove_group(&self, name: &str) -> io::Result<()>;
    fn is_member(&self, group: &Sid, account: &Sid) -> io::Result<bool>;
    fn set_member(&self, group: &Sid, account: &Sid, is_member: bool) -> io::Result<()>;

    fn account(&self, name: &str) -> io::Result<Option<Principal>>;
    fn add_account(&self, name: &str, comment: &str, password: &str) -> io::Result<()>;
    /// Sets the password, and makes the account usable.
    fn reset_account(&self, name: &str, password: &str) -> io::Result<()>;
    fn remove_account(&self, name: &str) -> io::Result<()>;
    /// Succeeds where the account has no profile.
    fn remove_profile(&self, account: &Sid) -> io::Result<()>;
    fn try_logon(&self, name: &str, password: &str) -> io::Result<()>;
    /// The rights and logon rules that the account has in its own name.
    fn rights(&self, account: &Sid) -> io::Result<Vec<String>>;
    fn set_rights(&self, account: &Sid, rights: &[&str], are_held: bool) -> io::Result<()>;
    fn is_hidden_from_sign_in(&self, name: &str) -> io::Result<bool>;
    fn set_hidden_from_sign_in(&self, name: &str, is_hidden: bool) -> io::Result<()>;

    /// Encrypts for this machine: an administrator seals what the user has to open.
    fn seal(&self, secret: &[u8]) -> io::Result<Vec<u8>>;
    fn unseal(&self, sealed: &[u8]) -> io::Result<Zeroizing<Vec<u8>>>;

    /// The description of the filter with this key, if there is one.
    fn filter(&self, key: u128) -> io::Result<Option<String>>;
    /// In one transaction, removes the sublayer and the filters with the `old` keys, and adds
    /// `new`, with the sublayer unless there are none.
    fn replace_filters(&self, sublayer: u128, old: &[u128], new: &[Filter]) -> io::Result<()>;
    /// Adds `filters` to a sublayer that exists.
    fn try_filters(&self, sublayer: u128, filters: &[Filter]) -> io::Result<Self::Trial>;
    /// Whether a listener could have this loopback port.
    fn is_free(&self, port: u16) -> bool;
    /// False if it is blocked. A machine without IPv6 gives [`io::ErrorKind::Unsupported`].
    fn connects(&self, connection: Connection) -> io::Result<bool>;

    /// If there is a rule `name`, whether it blocks `account`'s outbound traffic.
    fn firewall_rule(&self, name: &str, account: &Sid) -> io::Result<Option<bool>>;
    /// Replaces the rule `name` by one that blocks `account`, or by none.
    fn set_firewall_rule(&self, name: &str, account: Option<&Sid>) -> io::Result<()>;
    /// Whether the firewall is on in every profile, and group policy lets local rules count.
    fn firewall_obeys_local_rules(&self) -> io::Result<bool>;
}
