//! Security identifiers.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Follows `S-1-5-21` in every SID that Hedgerow makes up: "hedg" in ASCII.
const SYNTHETIC_MARK: u32 = 0x6865_6467;
const MOST_PARTS: usize = 15;

/// Names a user, a group or a rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Sid {
    authority: u64,
    parts: Cow<'static, [u32]>,
}

impl Sid {
    pub(crate) const NOBODY: Self = Self::known(0, &[0]);
    pub(crate) const EVERYONE: Self = Self::known(1, &[0]);
    pub(crate) const CREATOR_OWNER: Self = Self::known(3, &[0]);
    pub(crate) const OWNER_RIGHTS: Self = Self::known(3, &[4]);
    pub(crate) const INTERACTIVE: Self = Self::known(5, &[4]);
    pub(crate) const AUTHENTICATED_USERS: Self = Self::known(5, &[11]);
    pub(crate) const RESTRICTED: Self = Self::known(5, &[12]);
    pub(crate) const SYSTEM: Self = Self::known(5, &[18]);
    pub(crate) const ADMINISTRATORS: Self = Self::known(5, &[32, 544]);
    pub(crate) const USERS: Self = Self::known(5, &[32, 545]);
    pub(crate) const TRUSTED_INSTALLER: Self =
        Self::known(5, &[80, 956008885, 3418522649, 1831038044, 1853292631, 2271478464]);
    pub(crate) const ALL_PACKAGES: Self = Self::known(15, &[2, 1]);
    pub(crate) const ALL_RESTRICTED_PACKAGES: Self = Self::known(15, &[2, 2]);

    /// The groups that everyone who logs on at this machine is in.
    pub(crate) const OF_EVERY_LOGON: [Self; 4] =
        [Self::EVERYONE, Self::AUTHENTICATED_USERS, Self::INTERACTIVE, Self::USERS];

    const fn known(authority: u64, parts: &'static [u32]) -> Self {
        Self { authority, parts: Cow::Borrowed(parts) }
    }

    /// An account of a machine that does not exist.
    pub(crate) fn example(relative_id: u32) -> Self {
        Self { authority: 5, parts: vec![21, 1, 2, 3, relative_id].into() }
    }

    /// A SID that belongs to no account, always the same for the same `seeds`.
    pub(crate) fn synthetic(seeds: &[&[u8]]) -> Self {
        let mut hash = Sha256::new();
        for seed in seeds {
            hash.update((seed.len() as u64).to_le_bytes());
            hash.update(seed);
        }
        let hash = hash.finalize();
        let words = hash.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        Self {
            authority: 5,
            parts: [21, SYNTHETIC_MARK].into_iter().chain(words.take(3)).collect(),
        }
    }

    /// A synthetic SID that also shows whose it is, so that uninstall knows its entries even
    /// where their record is lost.
    pub(crate) fn of_rule(user: &Self, seeds: &[&[u8]]) -> Self {
        let mut sid = Self::synthetic(&[&[&*user.to_bytes()], seeds].concat());
        sid.parts.to_mut().insert(2, user.tag());
        sid
    }

    pub(crate) fn is_synthetic(&self) -> bool {
        self.authority == 5 && matches!(*self.parts, [21, SYNTHETIC_MARK, _, _, _, ..])
    }

    pub(crate) fn is_rule_of(&self, user: &Self) -> bool {
        self.is_synthetic() && matches!(*self.parts, [_, _, tag, _, _, _] if tag == user.tag())
    }

    /// Differs between the accounts of a machine, and almost surely between machines.
    fn tag(&self) -> u32 {
        self.parts.iter().fold(0, |tag, part| tag.rotate_left(5) ^ part)
    }

    /// The last number, which tells the accounts of one machine apart.
    pub(crate) fn relative_id(&self) -> u32 {
        self.parts.last().copied().unwrap_or_default()
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![1, self.parts.len() as u8];
        bytes.extend(&self.authority.to_be_bytes()[2..]);
        bytes.extend(self.parts.iter().flat_map(|part| part.to_le_bytes()));
        bytes
    }

    /// The SID at the start of `bytes`.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&[1, count, ref authority @ ..], rest) = bytes.split_first_chunk::<8>()? else {
            return None;
        };
        let parts = rest.as_chunks().0.get(..count.into())?;
        (parts.len() <= MOST_PARTS).then(|| Self {
            authority: authority.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
            parts: parts.iter().map(|&part| u32::from_le_bytes(part)).collect(),
        })
    }

    /// How SDDL writes it.
    pub(super) fn sddl(&self) -> String {
        let aliases = [
            (Self::EVERYONE, "WD"),
            (Self::CREATOR_OWNER, "CO"),
            (Self::OWNER_RIGHTS, "OW"),
            (Self::AUTHENTICATED_USERS, "AU"),
            (Self::SYSTEM, "SY"),
            (Self::ADMINISTRATORS, "BA"),
            (Self::USERS, "BU"),
        ];
        let alias = aliases.iter().find(|(sid, _)| sid == self);
        alias.map_or_else(|| self.to_string(), |(_, alias)| (*alias).to_owned())
    }
}

impl fmt::Display for Sid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "S-1-{}", self.authority)?;
        self.parts.iter().try_for_each(|part| write!(f, "-{part}"))
    }
}

impl FromStr for Sid {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let mut numbers = text.strip_prefix("S-1-")?.split('-');
            let authority = numbers.next()?.parse().ok().filter(|&number| number < 1 << 48)?;
            let parts: Vec<u32> = numbers.map(|part| part.parse().ok()).collect::<Option<_>>()?;
            (parts.len() <= MOST_PARTS).then(|| Self { authority, parts: parts.into() })
        };
        parse().ok_or_else(|| format!("{text:?} is not a SID"))
    }
}

impl TryFrom<String> for Sid {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Sid> for String {
    fn from(sid: Sid) -> Self {
        sid.to_string()
    }
}
