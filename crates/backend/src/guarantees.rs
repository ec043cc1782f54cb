//! What a run promises, and how firmly.

use std::fmt;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// How firmly something holds, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Level {
    /// Nothing is done.
    None,
    /// Well-behaved programs comply; others need not.
    Advisory,
    /// The system enforces it, but for the gaps in the note.
    Partial,
    /// The system enforces it on the whole process tree.
    Enforced,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Advisory => "advisory",
            Self::Partial => "partial",
            Self::Enforced => "enforced",
        })
    }
}

/// A level, and why it is not higher.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Guarantee {
    /// How firmly it holds.
    pub level: Level,
    /// The gaps, in words.
    pub note: Option<String>,
}

impl Guarantee {
    /// Lowers the level to at most `level`, and adds `why` to the note.
    pub fn lower(&mut self, level: Level, why: &str) {
        self.level = self.level.min(level);
        self.note = Some(match self.note.take() {
            Some(note) if note.contains(why) => note,
            Some(note) => format!("{note}; {why}"),
            None => why.to_owned(),
        });
    }
}

// By hand, since JSON leaves an absent note out while binary formats need every field.
impl Serialize for Guarantee {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;
        let with_note = self.note.is_some() || !to.is_human_readable();
        let mut fields = to.serialize_struct("Guarantee", 1 + usize::from(with_note))?;
        fields.serialize_field("level", &self.level)?;
        if with_note {
            fields.serialize_field("note", &self.note)?;
        }
        fields.end()
    }
}

/// Declares each guarantee once, as a field and as the kind that names that field.
macro_rules! guarantees {
    ($($(#[$meta:meta])* $field:ident = $kind:ident,)*) => {
        /// How well a back end keeps each part of a policy.
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct Guarantees {
            $($(#[$meta])* pub $field: Guarantee,)*
        }

        /// One of the [`Guarantees`], which can be indexed by it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum GuaranteeKind {
            $($(#[$meta])* $kind,)*
        }

        impl GuaranteeKind {
            /// In the report's order.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// What the report calls it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => stringify!($field),)* }
            }
        }

        impl Guarantees {
            /// The starting point from which a back end lowers what it cannot keep.
            pub fn enforced() -> Self {
                Self { $($field: Guarantee { level: Level::Enforced, note: None },)* }
            }
        }

        impl Index<GuaranteeKind> for Guarantees {
            type Output = Guarantee;

            fn index(&self, kind: GuaranteeKind) -> &Guarantee {
                match kind { $(GuaranteeKind::$kind => &self.$field,)* }
            }
        }

        impl IndexMut<GuaranteeKind> for Guarantees {
            fn index_mut(&mut self, kind: GuaranteeKind) -> &mut Guarantee {
                match kind { $(GuaranteeKind::$kind => &mut self.$field,)* }
            }
        }
    };
}

guarantees! {
    /// Nothing changes outside the writable roots.
    writes = Writes,
    /// Protected paths inside those roots do not change.
    protected = Protected,
    /// Hidden paths cannot be read.
    hidden = Hidden,
    /// No other machine is reached, except as allowed.
    network = Network,
    /// The host's ports, sockets, pipes and processes are out of reach, except as allowed.
    host_services = HostServices,
    /// Every process ends with the run.
    process_tree = ProcessTree,
    /// Refused writes and connections are reported.
    denials_seen = DenialsSeen,
}

impl Guarantees {
    /// Each guarantee with its name in the report.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Guarantee)> {
        GuaranteeKind::ALL.iter().map(|&kind| (kind.name(), &self[kind]))
    }
}
