//! A fresh home folder holding the workspace `ws` and the folder `outside`.

use std::fs;
use std::path::{Path, PathBuf};

use hedgerow_policy::{Access, Policy, Settings, Sources, Variables, WorkspaceFile, real_path};
use tempfile::TempDir;

pub(crate) struct Home {
    top: TempDir,
}

impl Home {
    pub(crate) fn new() -> Self {
        let home = Self { top: tempfile::tempdir().unwrap() };
        home.make(&["ws/", "outside/"]);
        home
    }

    pub(crate) fn path(&self, inside: &str) -> PathBuf {
        real_path(self.top.path()).join("home").join(inside).components().collect()
    }

    /// Makes empty files, and folders for names that end in a slash.
    pub(crate) fn make(&self, names: &[&str]) {
        for name in names {
            if name.ends_with('/') {
                fs::create_dir_all(self.path(name)).unwrap();
            } else {
                self.write(name, "");
            }
        }
    }

    pub(crate) fn write(&self, inside: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(inside).parent().unwrap()).unwrap();
        fs::write(self.path(inside), content).unwrap();
    }

    /// Writes the user's own file.
    pub(crate) fn configure(&self, content: impl AsRef<[u8]>) {
        self.write("config/hedgerow/config.toml", content);
    }

    /// Trusts the workspace's file as it is now.
    pub(crate) fn trust(&self) {
        let file = WorkspaceFile::read(&self.path("ws")).unwrap().unwrap();
        file.trust(&self.policy("").folders).unwrap();
    }

    /// Runs `script` in the workspace.
    #[cfg(unix)]
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.path("ws")).env_clear();
        shell.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.path(""));
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    }

    /// The sources for `ws`, with `flags` written as TOML.
    pub(crate) fn sources(&self, flags: &str) -> Sources {
        let variables = [
            ("HOME", ""),
            ("USERPROFILE", ""),
            ("XDG_CONFIG_HOME", "config"),
            ("APPDATA", "config"),
        ];
        let environment: Variables =
            variables.iter().map(|(name, path)| (name.into(), self.path(path).into())).collect();
        let flags = Settings::parse(flags, Path::new("flags")).unwrap();
        Sources { flags, environment, ..Sources::new(self.path("ws")) }
    }

    #[track_caller]
    pub(crate) fn policy(&self, flags: &str) -> Policy {
        self.sources(flags).resolve().unwrap()
    }

    /// The policy for another workspace.
    #[track_caller]
    pub(crate) fn policy_in(&self, workspace: &str, flags: &str) -> Policy {
        Sources { workspace: self.path(workspace), ..self.sources(flags) }.resolve().unwrap()
    }

    /// Checks that there is no policy, for a reason that holds `words`.
    #[track_caller]
    pub(crate) fn refuses(&self, flags: &str, words: &str) {
        let error = self.sources(flags).resolve().map(drop).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!(error.exit_code(), 125);
    }
}

/// Checks the access to each of `paths`, which are relative to the home and split by spaces.
#[track_caller]
pub(crate) fn expect(policy: &Policy, access: Access, paths: &str) {
    for path in paths.split_whitespace() {
        assert_eq!(policy.paths.access(&policy.folders.home.join(path)), access, "{path}");
    }
}

#[track_caller]
pub(crate) fn expect_notice(policy: &Policy, words: &str) {
    assert!(policy.notices.iter().any(|notice| notice.contains(words)), "{:?}", policy.notices);
}
