//! A shell that has `hedgerow` on its `PATH`, in a scratch home.

use std::fs;
use std::ops::Deref;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use hedgerow_testkit::ScratchHome;
use serde_json::Value;

pub(crate) struct Home(ScratchHome);

impl Deref for Home {
    type Target = ScratchHome;

    fn deref(&self) -> &ScratchHome {
        &self.0
    }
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
        Self::with_hedgerow(ScratchHome::of_ordinary_user())
    }

    pub(crate) fn of_this_user() -> Self {
        Self::with_hedgerow(ScratchHome::new())
    }

    fn with_hedgerow(home: ScratchHome) -> Self {
        fs::create_dir(home.beside("bin")).unwrap();
        // The build may lie where only root can go.
        let (built, copy) = (env!("CARGO_BIN_EXE_hedgerow"), home.beside("bin/hedgerow"));
        if fs::hard_link(built, &copy).is_err() {
            assert!(Command::new("cp").arg(built).arg(copy).status().unwrap().success());
        }
        Self(home)
    }

    pub(crate) fn json(&self, inside: &str) -> Value {
        serde_json::from_str(&self.read(inside)).unwrap()
    }

    /// Runs `script` under `bash -e`. This home's path reads `~` in what it prints.
    pub(crate) fn sh(&self, script: &str) -> Ran {
        let home = self.path("");
        let mut path = self.beside("bin").into_os_string();
        path.extend([":".into(), std::env::var_os("PATH").unwrap()]);
        let mut command = self.command("bash");
        command.args(["-e", "-c", script]).env("PATH", path);
        for name in ["RUSTUP_HOME", "RUSTUP_TOOLCHAIN"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).replace(home.to_str().unwrap(), "~");
        let code = output.status.code().or(output.status.signal().map(|signal| 128 + signal));
        Ran { code: code.unwrap(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Runs `script` in a fresh home for each Linux back end, with `run` for `hedgerow run` there.
    /// `fails` runs a command that must fail, and leaves its standard error in `$said`.
    #[track_caller]
    pub(crate) fn on_both_back_ends(script: &str) {
        for backend in ["namespaces", "landlock"] {
            Self::new().ok(&format!(
                r#"backend={backend}; said=~/said; run() {{ hedgerow run --backend $backend "$@"; }}
                fails() {{ if "$@" 2>$said; then exit 1; fi; }}; is() {{ [ "$1" = "$2" ]; }}
                exec 9>&2; BASH_XTRACEFD=9; set -x; {script}"#
            ));
        }
    }

    /// Like [`Self::sh`], as root of a mount and a network namespace of its own.
    pub(crate) fn sh_apart(&self, script: &str) -> Ran {
        self.write("apart", script);
        self.sh("exec unshare --mount --net $([ $UID = 0 ] || echo -r) bash -e ~/apart")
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
