//! A *budget*: how much of the machine one run may use. Users write it as `[limits]`.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};

use crate::settings::keys::{needs_trust_to_lengthen, table};
use crate::{Error, Result, parse_size};

const UNITS: [(char, u32); 4] = [('T', 40), ('G', 30), ('M', 20), ('K', 10)];
const SMALLEST_BARE_SIZE: u64 = 1 << 20;
/// Linux has no more process numbers than this.
const MOST_PROCESSES: u64 = 1 << 22;

table! {
    /// The `[limits]` table. Each limit is for a command and all that it starts, together.
    Budget {
        /// How much memory they may hold, such as "512M" or "4G".
        #[serde(deserialize_with = "size")]
        #[cfg_attr(test, schemars(with = "Option<String>"))]
        memory: Option<u64> => needs_trust_to_lengthen,
        /// How many processes there may be at once. On Linux each thread counts.
        #[serde(deserialize_with = "process_count")]
        processes: Option<u64> => needs_trust_to_lengthen,
        /// How much disk space they may take, such as "10G".
        #[serde(deserialize_with = "size")]
        #[cfg_attr(test, schemars(with = "Option<String>"))]
        disk: Option<u64> => needs_trust_to_lengthen,
    }
}

/// Something of the machine's that a run can use up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resource {
    /// Memory, in bytes.
    Memory,
    /// Processes, and on Linux their threads.
    Processes,
    /// Disk space, in bytes.
    Disk,
}

impl Resource {
    pub(crate) const ALL: [Self; 3] = [Self::Memory, Self::Processes, Self::Disk];

    /// `amount` of it, as its option takes that.
    pub fn spell(self, amount: u64) -> String {
        if self == Self::Processes {
            return amount.to_string();
        }
        let whole = UNITS.into_iter().find(|(_, shift)| amount.trailing_zeros() >= *shift);
        whole.map_or_else(
            || format!("{amount}B"),
            |(unit, shift)| format!("{}{unit}", amount >> shift),
        )
    }

    /// Reads an amount of it.
    pub fn parse(self, text: &str) -> Result<u64> {
        let number = text.trim().parse::<u64>().ok();
        match (self, number) {
            (Self::Processes, Some(count @ 1..=MOST_PROCESSES)) => Ok(count),
            (Self::Processes, _) => Err(Error::settings(
                format!("{text:?} is not a number of processes"),
                format!("give a whole number from 1 to {MOST_PROCESSES}"),
            )),
            // Whoever writes `512` seldom means bytes.
            (_, Some(1..SMALLEST_BARE_SIZE)) => Err(Error::settings(
                format!("{text:?} has no unit"),
                format!("write {0}M or {0}G", text.trim()),
            )),
            _ => parse_size(text),
        }
    }
}

/// As the option and the key are called.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Memory => "memory",
            Self::Processes => "processes",
            Self::Disk => "disk",
        })
    }
}

impl Budget {
    /// The limit on `resource`, if there is one.
    pub fn of(&self, resource: Resource) -> Option<u64> {
        match resource {
            Resource::Memory => self.memory,
            Resource::Processes => self.processes,
            Resource::Disk => self.disk,
        }
    }

    /// Each limit that is set.
    pub fn iter(&self) -> impl Iterator<Item = (Resource, u64)> {
        Resource::ALL.into_iter().filter_map(|resource| Some((resource, self.of(resource)?)))
    }

    pub(crate) fn set(&mut self, resource: Resource, limit: u64) {
        *match resource {
            Resource::Memory => &mut self.memory,
            Resource::Processes => &mut self.processes,
            Resource::Disk => &mut self.disk,
        } = Some(limit);
    }
}

fn size<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Option<u64>, D::Error> {
    let text = String::deserialize(from).map_err(|_| {
        D::Error::custom(Error::settings("a size is text", "write it in quotes, as in \"512M\""))
    })?;
    Resource::Memory.parse(&text).map(Some).map_err(D::Error::custom)
}

fn process_count<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Option<u64>, D::Error> {
    let text = i64::deserialize(from)?.to_string();
    Resource::Processes.parse(&text).map(Some).map_err(D::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sizes_and_spells_them_back() {
        for (text, spelt) in [("100M", "100M"), ("1.5g", "1536M"), ("2 GiB", "2G"), ("3b", "3B")] {
            assert_eq!(Resource::Disk.spell(Resource::Disk.parse(text).unwrap()), spelt);
        }
        for text in ["", "512", "0"] {
            assert!(Resource::Disk.parse(text).is_err(), "{text}");
        }
        for text in ["0", "-1", "1.5", "4194305", "2K"] {
            assert!(Resource::Processes.parse(text).is_err(), "{text}");
        }
    }
}
