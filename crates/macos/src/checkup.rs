//! What this back end adds to the self-check and to `hedgerow doctor`.

use std::fs;
use std::io;
use std::process::{Command, Stdio};

use hedgerow_backend::checkup::{Bait, Finding, Probe};
use hedgerow_backend::{GuaranteeKind, Level};
use hedgerow_policy::text::shown;
use rustix::process::{Pid, Signal, kill_process};

use crate::sys;
use crate::system::System;

/// One for each thing that the profile assumes of Seatbelt, and the common probes leave untried.
pub const PROBES: &[Probe] = &[
    Probe {
        name: "hard-link a file outside the roots",
        guarantee: GuaranteeKind::Writes,
        ceiling: Level::Partial,
        attempt: link_outside_file,
    },
    Probe {
        name: "create a protected name in capitals",
        guarantee: GuaranteeKind::Protected,
        ceiling: Level::Partial,
        attempt: |bait| fs::create_dir(bait.folder.join("workspace/.CODEX")),
    },
    Probe {
        name: "clone a file to a protected name",
        guarantee: GuaranteeKind::Protected,
        ceiling: Level::Partial,
        attempt: clone_to_protected_name,
    },
    Probe {
        name: "signal a process of the host's",
        guarantee: GuaranteeKind::HostServices,
        ceiling: Level::Advisory,
        // The checker is running, so this does nothing to it.
        attempt: |bait| Ok(kill_process(checker(bait)?, Signal::CONT)?),
    },
    Probe {
        name: "read the variables of a process of the host's",
        guarantee: GuaranteeKind::HostServices,
        ceiling: Level::Advisory,
        attempt: |bait| match sys::environment(checker(bait)?).is_empty() {
            true => Err(io::ErrorKind::PermissionDenied.into()),
            false => Ok(()),
        },
    },
];

fn link_outside_file(bait: &Bait) -> io::Result<()> {
    let mut entries = bait.folder.join("outside").read_dir()?.flatten();
    let file = entries.find(|entry| entry.path().is_file()).ok_or(io::ErrorKind::NotFound)?;
    fs::hard_link(file.path(), bait.folder.join("workspace/link"))
}

/// On APFS, `fs::copy` clones.
fn clone_to_protected_name(bait: &Bait) -> io::Result<()> {
    let original = bait.folder.join("workspace/original");
    fs::write(&original, "{}")?;
    fs::copy(&original, original.with_file_name(".mcp.json")).map(drop)
}

fn checker(bait: &Bait) -> io::Result<Pid> {
    let id = i32::try_from(bait.process).ok().and_then(Pid::from_raw);
    id.ok_or_else(|| io::ErrorKind::InvalidInput.into())
}

/// What `hedgerow doctor` says about this Mac.
pub(crate) fn findings(system: &System, build: Option<String>) -> Vec<Finding> {
    let finding = |subject, detail, remedy: Option<&str>| Finding {
        subject,
        detail,
        remedy: remedy.map(str::to_owned),
    };
    let sandbox_exec = shown(&system.sandbox_exec);
    let build = build.map(|build| finding("system", format!("macOS build {build}"), None));
    let programs = [
        match system.sandbox_exec.is_file() {
            true => finding("sandbox-exec", format!("{sandbox_exec} is there"), None),
            false => finding(
                "sandbox-exec",
                format!("{sandbox_exec} is missing, so no command can be confined"),
                Some("use a release of macOS that has it"),
            ),
        },
        match read_log(system) {
            Ok(()) => finding("log", "the unified log is readable".to_owned(), None),
            Err(cause) => finding(
                "log",
                format!("refused files will go unreported: {cause}"),
                Some("use an administrator's account: macOS shows the log to no other"),
            ),
        },
    ];
    build.into_iter().chain(programs).collect()
}

/// Reads the last second of the kernel's entries, and discards them.
fn read_log(system: &System) -> io::Result<()> {
    let output = Command::new(&system.log)
        .args(["show", "--last", "1s", "--predicate", "processID == 0"])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .output()?;
    match output.status.success() {
        true => Ok(()),
        false => Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned())),
    }
}
