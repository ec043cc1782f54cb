//! Linux in the place of macOS, so that the launch code runs in tests. It confines nothing,
//! and exists only under the `stand-in` feature.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use hedgerow_policy::Reason;

use crate::backend::Seatbelt;
use crate::system::System;

/// Keeps its arguments and profile beside itself, and runs its last argument unconfined.
const SANDBOX_EXEC: &str = r#"
printf '%s\0' "$@" >"$0.arguments"
cp "$2" "$0.profile"
for argument; do :; done
exec "$argument"
"#;

/// A folder of scripts that stand in for Apple's programs.
pub struct StandIn {
    folder: tempfile::TempDir,
}

impl StandIn {
    /// A `sandbox-exec` that enforces nothing, and no `log`.
    pub fn new() -> io::Result<Self> {
        let stand_in = Self { folder: tempfile::tempdir()? };
        stand_in.script("sandbox-exec", SANDBOX_EXEC)?;
        Ok(stand_in)
    }

    /// Makes the shell script `body` stand in for the program `name`.
    pub fn script(&self, name: &str, body: &str) -> io::Result<()> {
        // A child writes it: a file that another thread's fork holds open cannot be executed.
        let write = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0""#;
        Command::new("sh").args(["-c", write]).arg(self.path(name)).arg(body).status()?;
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755))
    }

    /// The file `name` in the scripts' folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The back end as on macOS, but with the scripts. Its shared folders are `T` and `C` here.
    pub fn backend(&self) -> Seatbelt {
        Seatbelt(System {
            is_at_hand: true,
            sandbox_exec: self.path("sandbox-exec"),
            log: self.path("log"),
            shared_folders: vec![(self.path("T"), Reason::Temp), (self.path("C"), Reason::Cache)],
            ..System::real()
        })
    }
}
