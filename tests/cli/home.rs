//! A fresh home folder with a workspace in it, and a shell that has `hedgerow` on its `PATH`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use hedgerow_testkit::Isolation;
use serde_json::Value;
use tempfile::TempDir;

/// Holds `~/ws`, where scripts start, and `~/outside`.
pub(crate) struct Home {
    top: TempDir,
    isolation: Option<Isolation>,
}

#[derive(Debug)]
pub(crate) struct Ran {
    /// As a shell gives it.
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Home {
    /// For an ordinary user, even when root runs the tests.
    pub(crate) fn new() -> Self {
        let home = Self { isolation: Some(Isolation::ORDINARY_USER), ..Self::of_this_user() };
        if Isolation::is_root() {
            for folder in ["", "ws", "outside"] {
                chown(home.path(folder), Some(Isolation::USER), Some(Isolation::USER)).unwrap();
            }
        }
        home
    }

    pub(crate) fn of_this_user() -> Self {
        // Not in /tmp, which a run may replace.
        let top = tempfile::tempdir_in("/var/tmp").unwrap();
        fs::set_permissions(&top, fs::Permissions::from_mode(0o755)).unwrap();
        for folder in ["bin", "home/ws", "home/outside"] {
            fs::create_dir_all(top.path().join(folder)).unwrap();
        }
        // The build may lie where only root can go.
        let (built, copy) = (env!("CARGO_BIN_EXE_hedgerow"), top.path().join("bin/hedgerow"));
        if fs::hard_link(built, &copy).is_err() {
            assert!(Command::new("cp").arg(built).arg(copy).status().unwrap().success());
        }
        Self { top, isolation: None }
    }

    pub(crate) fn path(&self, inside: &str) -> PathBuf {
        self.top.path().join("home").join(inside)
    }

    pub(crate) fn read(&self, inside: &str) -> String {
        fs::read_to_string(self.path(inside)).unwrap()
    }

    pub(crate) fn json(&self, inside: &str) -> Value {
        serde_json::from_str(&self.read(inside)).unwrap()
    }

    /// Runs `script` under `bash -e`. This home's path reads `~` in what it prints.
    pub(crate) fn sh(&self, script: &str) -> Ran {
        let home = self.top.path().join("home");
        let mut path = self.top.path().join("bin").into_os_string();
        path.extend([":".into(), std::env::var_os("PATH").unwrap()]);
        let mut command = Command::new("bash");
        command.args(["-e", "-c", script]).current_dir(self.path("ws")).stdin(Stdio::null());
        command.env_clear().env("HOME", &home).env("PATH", path);
        for name in ["RUSTUP_HOME", "RUSTUP_TOOLCHAIN"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        if let Some(isolation) = self.isolation {
            isolation.apply(&mut command);
        }
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).replace(home.to_str().unwrap(), "~");
        let code = output.status.code().or(output.status.signal().map(|signal| 128 + signal));
        Ran { code: code.unwrap(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// What `script` prints, which must succeed.
    #[track_caller]
    pub(crate) fn ok(&self, script: &str) -> String {
        let ran = self.sh(script);
        assert_eq!(ran.code, 0, "{script}\n{}{}", ran.stdout, ran.stderr);
        ran.stdout
    }

    /// Checks that Hedgerow itself stops `script`, with `words` in its message.
    #[track_caller]
    pub(crate) fn refuses(&self, script: &str, words: &str) {
        let ran = self.sh(script);
        assert!(ran.code == 125 && ran.stderr.contains(words), "{script}\n{ran:#?}");
    }
}
