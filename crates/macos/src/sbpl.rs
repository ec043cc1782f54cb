//! The part of the sandbox profile language that Hedgerow writes.
//!
//! Only `&'static str` reaches the text. Whatever a user or a workspace chose travels as a
//! parameter, which Seatbelt never parses.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};

/// The compiler packs one rule's paths into at most 65,535 bytes, and a path has up to 1,024.
const MOST_FILTERS_IN_A_RULE: usize = 60;

/// A condition on an operation's target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Filter {
    /// A path and everything below it.
    Subpath(PathBuf),
    /// Exactly one path.
    Literal(PathBuf),
    /// `(kind "text")`.
    Text(&'static str, &'static str),
    /// `(kind symbol)`, or a number in the symbol's place.
    Symbol(&'static str, &'static str),
    /// `(kind (param …))`.
    Parameter(&'static str, String),
    /// All of these at once.
    All(Vec<Filter>),
}

/// Whether a rule permits or refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effect {
    Allow,
    Deny,
}

/// Names one run: in the log, on its processes and in their environment.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Tag(pub(crate) u128);

impl Tag {
    /// Holds the tag in the command's environment, to tell its processes where it has no profile.
    pub(crate) const VARIABLE: &str = "HEDGEROW_RUN";

    /// A service that exists nowhere, and that only this run's profile allows by name.
    pub(crate) fn allowed_service(self) -> String {
        format!("{self}.member")
    }

    /// Its opposite, which tells this run's processes from those that may look up anything.
    pub(crate) fn denied_service(self) -> String {
        format!("{self}.control")
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hedgerow-{:032x}", self.0)
    }
}

/// A profile being written.
///
/// Among the rules for one operation the last match wins. Only if none matches do the rules
/// for its family, such as `file-write*`, count, and then those for `default`.
pub(crate) struct Profile {
    tag: Tag,
    lines: Vec<String>,
    values: Vec<OsString>,
    positions: HashMap<OsString, usize>,
}

impl Profile {
    pub(crate) fn new(tag: Tag) -> Self {
        Self {
            tag,
            lines: vec!["(version 1)".to_owned()],
            values: Vec::new(),
            positions: HashMap::new(),
        }
    }

    /// Says why the rules that follow exist.
    pub(crate) fn because(&mut self, reason: &'static str) -> &mut Self {
        self.lines.push(format!("; {reason}"));
        self
    }

    /// A rule for every target. It must come before the filtered rules for `operations`.
    pub(crate) fn always(&mut self, effect: Effect, operations: &'static str) -> &mut Self {
        self.push(effect, operations, "");
        self
    }

    /// Rules for the targets that match any of `filters`: none at all if there are none,
    /// since a rule without a filter would match everything.
    pub(crate) fn when(
        &mut self,
        effect: Effect,
        operations: &'static str,
        filters: impl IntoIterator<Item = Filter>,
    ) -> &mut Self {
        let filters: Vec<String> = filters.into_iter().map(|filter| self.spell(&filter)).collect();
        for some in filters.chunks(MOST_FILTERS_IN_A_RULE) {
            self.push(effect, operations, &some.concat());
        }
        self
    }

    /// The text, one rule or comment to a line.
    pub(crate) fn lines(&self) -> &[String] {
        &self.lines
    }

    /// Each parameter as `sandbox-exec -D` takes it: `NAME=value`.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = OsString> {
        self.values.iter().enumerate().map(|(position, value)| {
            let mut definition = OsString::from(format!("P{position}="));
            definition.push(value);
            definition
        })
    }

    fn push(&mut self, effect: Effect, operations: &str, filters: &str) {
        self.lines.push(match effect {
            Effect::Allow => format!("(allow {operations}{filters})"),
            Effect::Deny => format!("(deny {operations}{filters} (with message \"{}\"))", self.tag),
        });
    }

    fn spell(&mut self, filter: &Filter) -> String {
        match filter {
            Filter::Subpath(path) => format!(" (subpath {})", self.path(path)),
            Filter::Literal(path) => format!(" (literal {})", self.path(path)),
            Filter::Text(kind, text) => format!(" ({kind} \"{text}\")"),
            Filter::Symbol(kind, symbol) => format!(" ({kind} {symbol})"),
            Filter::Parameter(kind, value) => format!(" ({kind} {})", self.value(value.as_ref())),
            Filter::All(filters) => {
                let parts: String = filters.iter().map(|filter| self.spell(filter)).collect();
                format!(" (require-all{parts})")
            }
        }
    }

    /// Parameters count towards the limit on arguments, so a folder is passed only once
    /// however many of its entries have rules.
    fn path(&mut self, path: &Path) -> String {
        match (path.parent().filter(|folder| folder.parent().is_some()), path.file_name()) {
            (Some(folder), Some(name)) => {
                format!(
                    "(string-append {} \"/\" {})",
                    self.value(folder.as_ref()),
                    self.value(name)
                )
            }
            _ => self.value(path.as_ref()),
        }
    }

    fn value(&mut self, value: &OsStr) -> String {
        let position = self.positions.entry(value.to_owned()).or_insert_with(|| {
            self.values.push(value.to_owned());
            self.values.len() - 1
        });
        format!("(param \"P{position}\")")
    }
}
