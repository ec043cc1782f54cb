//! The launch description: a policy, and all that one run adds to it.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hedgerow_policy::{Policy, Variables};

/// One command, finished: a back end plans and launches from this alone.
#[derive(Clone)]
pub struct Description {
    /// The limits.
    pub policy: Arc<Policy>,
    /// The program, to be looked up on the `PATH` in `environment`.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// The folder to start in.
    pub current_dir: PathBuf,
    /// The command's variables, those of its caches and its proxy included. A value may hold a
    /// [`Blank`]. A plan adds only what its own mechanism needs.
    pub environment: Variables,
    /// Words to add to variables, for clients that ignore the usual names for a proxy, unless the
    /// plan takes their connections there. Empty for a back end that never does.
    pub steering: Vec<(&'static str, String)>,
    /// Paths that the run needs in sight, besides those that the policy names.
    pub also_visible: Vec<PathBuf>,
    /// Files of root's, each with a copy of the user's that is to be shown in its place wherever
    /// the command would not see that root owns it.
    pub own_copies: Vec<(PathBuf, PathBuf)>,
    /// Tools' folders, by their real paths, that the command is to see copy-on-write. Empty unless
    /// the back end [can do that](crate::Backend::has_shadows).
    pub shadowed: Vec<PathBuf>,
    /// Shadowed folders in which the user's later changes are to win over commands' earlier ones,
    /// each with a time that changes whenever the user uses its tool, if there is one.
    pub to_catch_up: Vec<(PathBuf, Option<SystemTime>)>,
    /// How long the command may run.
    pub timeout: Option<Duration>,
}

impl Description {
    /// The policy with nothing added, and no program yet.
    pub fn new(policy: impl Into<Arc<Policy>>) -> Self {
        let policy = policy.into();
        Self {
            program: OsString::new(),
            arguments: Vec::new(),
            current_dir: policy.workspace.clone(),
            environment: policy.environment.clone(),
            steering: Vec::new(),
            also_visible: Vec::new(),
            own_copies: Vec::new(),
            shadowed: Vec::new(),
            to_catch_up: Vec::new(),
            timeout: policy.timeout,
            policy,
        }
    }

    /// Adds the [`steering`](Self::steering) to `variables`.
    pub fn steer(&self, variables: &mut Variables) {
        self.steering.iter().for_each(|(name, words)| append_words(variables, name, words));
    }
}

/// Adds `words` to a variable that holds options.
pub fn append_words(variables: &mut Variables, name: &str, words: &str) {
    let value = variables.entry(name.into()).or_default();
    if !value.is_empty() {
        value.push(" ");
    }
    value.push(words);
}

/// A part of a variable's value that is known only once the run is starting.
#[derive(Clone, Copy, Debug)]
pub enum Blank {
    /// The port of the run's proxy.
    ProxyPort,
    /// Its password.
    ProxyPassword,
    /// What tells the run's processes from all others.
    RunTag,
    /// What tells its certificate authority from all others.
    Authority,
}

impl Blank {
    /// What stands in its place. No real value can hold that, as it starts with a NUL.
    pub const fn mark(self) -> &'static str {
        match self {
            Self::ProxyPort => "\0<port>",
            Self::ProxyPassword => "\0<password>",
            Self::RunTag => "\0<tag>",
            Self::Authority => "\0<authority>",
        }
    }

    /// Puts `text` wherever `variables` have this blank.
    pub fn fill(self, variables: &mut Variables, text: impl ToString) {
        for value in variables.values_mut().filter(|value| value.as_encoded_bytes().contains(&0)) {
            *value = value.to_string_lossy().replace(self.mark(), &text.to_string()).into();
        }
    }

    /// `value` for a reader, with each blank named in angle brackets.
    pub fn spelled_out(value: &OsStr) -> String {
        value.to_string_lossy().replace('\0', "")
    }
}
