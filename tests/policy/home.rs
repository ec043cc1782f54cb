//! Policies for the workspace of a scratch home.

use std::ops::Deref;
use std::path::Path;

use hedgerow_policy::{Access, Policy, Settings, Sources, WorkspaceFile};
use hedgerow_testkit::ScratchHome;

pub(crate) struct Home(ScratchHome);

impl Deref for Home {
    type Target = ScratchHome;

    fn deref(&self) -> &ScratchHome {
        &self.0
    }
}

impl Home {
    pub(crate) fn new() -> Self {
        Self(ScratchHome::new())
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
        let output = self.command("sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    }

    /// The sources for `ws`, with `flags` written as TOML.
    pub(crate) fn sources(&self, flags: &str) -> Sources {
        let mut environment = self.variables();
        for name in ["XDG_CONFIG_HOME", "APPDATA"] {
            environment.insert(name.into(), self.path("config").into());
        }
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
