//! What setup needs beyond files: accounts, secrets and the network's rules.

use std::io;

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

pub(crate) trait Machine: FileSystem {
    fn is_domain_controller(&self) -> io::Result<bool>;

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
    fn is_hidden_from_sign_in(&self, name: &str) -> io::Result<bool>;
    fn set_hidden_from_sign_in(&self, name: &str, is_hidden: bool) -> io::Result<()>;

    /// Encrypts for this machine: an administrator seals what the user has to open.
    fn seal(&self, secret: &[u8]) -> io::Result<Vec<u8>>;
    fn unseal(&self, sealed: &[u8]) -> io::Result<zeroize::Zeroizing<Vec<u8>>>;

    /// The description of the filter with this key, if there is one.
    fn filter(&self, key: u128) -> io::Result<Option<String>>;
    /// In one transaction, removes the sublayer and the filters with the `old` keys, and adds
    /// `new`, with the sublayer unless there are none.
    fn replace_filters(&self, sublayer: u128, old: &[u128], new: &[Filter]) -> io::Result<()>;

    /// If there is a rule `name`, whether it blocks `account`'s outbound traffic.
    fn firewall_rule(&self, name: &str, account: &Sid) -> io::Result<Option<bool>>;
    /// Replaces the rule `name` by one that blocks `account`, or by none.
    fn set_firewall_rule(&self, name: &str, account: Option<&Sid>) -> io::Result<()>;
    /// Whether the firewall is on in every profile, and group policy lets local rules count.
    fn firewall_obeys_local_rules(&self) -> io::Result<bool>;
}
