//! A scenario, and the ways in which it can end.

use crate::world::World;

/// Runs in a process of its own, and fails by panicking.
pub(crate) struct Scenario {
    pub(crate) name: String,
    pub(crate) run: Box<dyn Fn() + Sync>,
    #[cfg(target_os = "linux")]
    pub(crate) equipment: Option<Equipment>,
}

/// What only the runner can arrange, as it makes a scenario's own namespaces.
#[cfg(target_os = "linux")]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Equipment {
    /// The address that stands for another machine is on an interface other than the loopback.
    Interface,
    /// The scenario's folder has a small disk at `small`, and an empty read-only one at `frozen`.
    Disks,
    /// Other users' ids exist. The scenario gets no private network, since an ordinary user's
    /// comes with a user namespace that knows no other id.
    OtherUsers,
}

impl Scenario {
    pub(crate) fn new(name: impl Into<String>, run: impl Fn(&World) + Sync + 'static) -> Self {
        Self {
            name: name.into(),
            run: Box::new(move || run(&World::new())),
            #[cfg(target_os = "linux")]
            equipment: None,
        }
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn needing(self, equipment: Equipment) -> Self {
        Self { equipment: Some(equipment), ..self }
    }
}

/// Scenarios named after their functions.
macro_rules! functions {
    ($($(#[$condition:meta])* $function:ident $(needs $equipment:ident)?),* $(,)?) => {
        vec![$(
            $(#[$condition])*
            $crate::scenario::Scenario::new(stringify!($function).replace('_', " "), $function)
                $(.needing($crate::scenario::Equipment::$equipment))?
        ),*]
    };
}
pub(crate) use functions;

/// How a scenario ended. The number is its process's exit code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Passed = 0,
    /// The report declares that this does not hold, or the run was refused with the reason.
    Gap = 70,
    /// Even an unconfined command cannot do this here, so there is nothing to stop.
    Impossible = 71,
    /// This machine lacks a tool.
    Skipped = 72,
    Failed = 101,
}

impl Verdict {
    pub(crate) const ALL: [Self; 5] =
        [Self::Passed, Self::Gap, Self::Impossible, Self::Skipped, Self::Failed];

    /// Ends the current scenario.
    pub(crate) fn because(self, reason: &str) -> ! {
        print!("{reason}");
        std::process::exit(self as i32)
    }

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Gap => "in declared gaps",
            Self::Impossible => "impossible even unconfined",
            Self::Skipped => "skipped",
            Self::Failed => "FAILED",
        }
    }
}

/// Skips the current scenario unless `program` is installed.
pub(crate) fn require_tool(program: &str) {
    if std::process::Command::new(program).arg("--version").output().is_err() {
        Verdict::Skipped.because(&format!("{program} is not installed"));
    }
}
