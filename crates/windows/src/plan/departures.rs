//! Where launching departs from what shipped sandboxes have proven on real machines.
//!
//! Whatever is not listed here is as Codex's sandbox, sandbox-runtime or Chromium's has it. No
//! proven form changes a command's rights to the user's files, or opens an unrestricted token to it.

use hedgerow_backend::checkup::{Cost, Departure};
use hedgerow_backend::{GuaranteeKind, Level};
use hedgerow_policy::BackendName;

/// The programs that the self-check starts, as its results name them.
pub(crate) mod probe {
    pub(crate) const USER32: &str = "user32";
    pub(crate) const TERMINAL: &str = "terminal";
    pub(crate) const POWERSHELL: &str = "powershell";
    pub(crate) const GIT_BASH: &str = "git-bash";
    pub(crate) const SCRIPT: &str = "script";
}

pub(crate) const NESTED_JOB: Departure = Departure {
    name: "nested-job",
    preferred: "the command is created inside its job, which nests in the runner's",
    reason: "no process can be left behind half started",
    probe: probe::USER32,
    proven: "it leaves the runner's jobs, and joins its own before it runs (sandbox-runtime)",
    costs: &[],
};

pub(crate) const RUNNER_DESKTOP: Departure = Departure {
    name: "runner-desktop",
    preferred: "the runner has a desktop of its own, apart from the command's",
    reason: "no process of a sandbox account is on your desktop",
    probe: probe::USER32,
    proven: "the runner is on your desktop, and the command still has its own (Codex)",
    costs: &[writes(
        "a program that sets out to may reach your desktop and type into your windows",
    )],
};

pub(crate) const NARROW_STATION: Departure = Departure {
    name: "narrow-station",
    preferred: "the window station grants neither its clipboard nor its settings",
    reason: "what you copy is often a password",
    probe: probe::USER32,
    proven: "it grants every right but editing its permissions (sandbox-runtime)",
    costs: &[host_services(Level::Partial, "commands can use your clipboard")],
};

pub(crate) const PRIVATE_OBJECTS: Departure = Departure {
    name: "private-objects",
    preferred: "a command's processes, pipes and desktop admit a SID of that run's own",
    reason: "runs that overlap stay out of each other's objects",
    probe: probe::POWERSHELL,
    proven: "they also admit the logon SID (Codex) and the account (sandbox-runtime)",
    costs: &[host_services(Level::Partial, "overlapping runs can open each other's processes")],
};

pub(crate) const PSEUDO_CONSOLE: Departure = Departure {
    name: "pseudo-console",
    preferred: "a command that cannot share your console gets a pseudo-console, whose host is closed to it",
    reason: "interactive programs work, and cannot borrow the host's token",
    probe: probe::TERMINAL,
    proven: "its output is copied through a pipe, and it gets no keys (sandbox-runtime)",
    costs: &[],
};

pub(crate) const RUNNER_CONSOLE: Departure = Departure {
    name: "runner-console",
    preferred: "with no terminal, the command shares the runner's console, whose host is closed to it",
    reason: "making a console under a restricted token is reported to fail",
    probe: probe::USER32,
    proven: "the runner gives its console up, and the command makes its own (sandbox-runtime)",
    costs: &[],
};

pub(crate) const NO_PROFILE: Departure = Departure {
    name: "no-profile",
    preferred: "the account's profile is not loaded",
    reason: "loading it can stall or leak profiles, and lets one run steer the next",
    probe: probe::SCRIPT,
    proven: "it is loaded for each run (sandbox-runtime)",
    costs: &[writes(
        "the sandbox account's own profile and registry stay writable, and later runs see them",
    )],
};

pub(crate) const NO_LOGON_SID: Departure = Departure {
    name: "no-logon-sid",
    preferred: "your logon SID is deny-only in the command's write-restricted token",
    reason: "it opens your processes and your clipboard",
    probe: probe::GIT_BASH,
    proven: "it stays enabled and is a restricting SID (Codex), and your desktop denies the accounts",
    costs: &[host_services(
        Level::None,
        "commands can read and end your processes, and use your clipboard",
    )],
};

const fn writes(gap: &'static str) -> Cost {
    Cost { guarantee: GuaranteeKind::Writes, ceiling: Level::Partial, gap }
}

const fn host_services(ceiling: Level, gap: &'static str) -> Cost {
    Cost { guarantee: GuaranteeKind::HostServices, ceiling, gap }
}

/// The departures of `backend`, beginning with what is cheapest to give up.
pub fn departures(backend: BackendName) -> Vec<&'static Departure> {
    let shared = [&NARROW_STATION, &PRIVATE_OBJECTS, &PSEUDO_CONSOLE];
    if backend == BackendName::Unelevated {
        return shared.to_vec();
    }
    [&[&NESTED_JOB][..], &shared, &[&RUNNER_CONSOLE, &NO_PROFILE, &NO_LOGON_SID, &RUNNER_DESKTOP]]
        .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_in_the_manual() {
        let manual = include_str!("../../../../docs/windows.md");
        for Departure { name, .. } in departures(BackendName::Elevated) {
            assert!(manual.contains(&format!("\n| `{name}` |")), "{name}");
        }
    }
}
