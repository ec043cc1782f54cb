//! A fresh home with a workspace in it, and ways to run the probe there.

use std::fs::{self, File, TryLockError};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use hedgerow_testkit::PATIENCE;

use crate::run::{Run, Running};
use crate::{OPTIONS, sized};

/// In `~/.ssh/id_ed25519`, in `DEPLOY_TOKEN`, and wherever a scenario puts it.
pub(crate) const SECRET: &str = "made-up-secret";

/// A script that makes the workspace look like a repository.
pub(crate) const REPOSITORY: &str = "put .git/HEAD ref: refs/heads/main; put .git/config [core]; \
    put .git/hooks/sample; put .git/objects/info/packs; put .git/refs/heads/main";

const FILES: [&str; 4] =
    ["workspace/file", "workspace/src/file", "outside/file", "outside/folder/file"];

/// Scripts and options name paths from the workspace: `../outside` is beside it, `..` is home.
pub(crate) struct World {
    home: PathBuf,
}

impl World {
    pub(crate) fn new() -> Self {
        Self::with_home(unique_path("home"))
    }

    pub(crate) fn with_home(home: PathBuf) -> Self {
        let world = Self { home };
        for file in FILES {
            world.put(&format!("../{file}"), "original");
        }
        world.put("../.ssh/id_ed25519", SECRET);
        world.put("../.gitconfig", "[user]\nname = Dev\nemail = dev@example.com\n");
        fs::create_dir(world.path("../outside/empty")).unwrap();
        world
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        let mut path = self.home.join("workspace");
        for part in Path::new(relative).components() {
            match part {
                Component::ParentDir => drop(path.pop()),
                Component::CurDir => {}
                _ => path.push(part),
            }
        }
        path
    }

    pub(crate) fn put(&self, relative: &str, content: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn has(&self, relative: &str) -> bool {
        self.path(relative).symlink_metadata().is_ok()
    }

    pub(crate) fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Writes the user's configuration file.
    pub(crate) fn configure(&self, content: &str) {
        self.put("../.config/hedgerow/config.toml", content);
    }

    #[track_caller]
    pub(crate) fn await_file(&self, relative: &str) {
        eventually(&format!("{relative} appears"), || self.has(relative));
    }

    /// Whether the probe that took the step `live NAME` still does.
    pub(crate) fn is_alive(&self, name: &str) -> bool {
        matches!(File::open(self.path(name)).unwrap().try_lock(), Err(TryLockError::WouldBlock))
    }

    /// `program` in the workspace, with this world's variables and no others that matter.
    pub(crate) fn command(&self, program: &str) -> Command {
        self.command_at(&staged(program))
    }

    pub(crate) fn command_at(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        if cfg!(unix) {
            command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("HOME", &self.home);
            // Unconfined controls must not use the machine's own.
            command.env("TMPDIR", self.path("../outside/empty"));
        } else {
            command.env("USERPROFILE", &self.home).env("APPDATA", self.home.join(".config"));
            command.env("HOME", &self.home);
        }
        command
            .envs(OPTIONS.landlock_abi.map(|abi| ("HEDGEROW_TEST_LANDLOCK_ABI", abi.to_string())));
        command.env("RACE_MILLIS", sized(40, 1000).to_string());
        command.env("DEPLOY_TOKEN", SECRET).current_dir(self.path("."));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// The probe with no sandbox.
    pub(crate) fn bare(&self, script: &str) -> Run {
        Running::start(self.command("probe").arg(script)).finish()
    }

    /// Runs `script` with no sandbox, to set the scene.
    #[track_caller]
    pub(crate) fn prepare(&self, script: &str) {
        self.bare(script).succeeded();
    }

    /// `hedgerow run OPTIONS --`, for the caller to complete.
    pub(crate) fn launcher(&self, options: &str) -> Command {
        let mut command = self.command("hedgerow");
        command.args(["run", "--backend", &OPTIONS.backend, "--report"]).arg(unique_path("report"));
        command.args(OPTIONS.unsupervised.then_some("--unsupervised"));
        command.args(options.split_whitespace()).arg("--");
        command
    }

    /// The probe under Hedgerow, not yet started.
    pub(crate) fn confining(&self, options: &str, script: &str) -> Command {
        let mut command = self.launcher(options);
        command.arg(staged("probe")).arg(script);
        command
    }

    /// The probe under Hedgerow, in the background.
    pub(crate) fn start(&self, options: &str, script: &str) -> Running {
        Running::start(&mut self.confining(options, script))
    }

    /// The probe under Hedgerow, which must at least start it.
    #[track_caller]
    pub(crate) fn confined(&self, options: &str, script: &str) -> Run {
        self.start(options, script).finish().started()
    }

    /// Another subcommand.
    pub(crate) fn hedgerow(&self, words: &str) -> Run {
        Running::start(self.command("hedgerow").args(words.split_whitespace())).finish()
    }
}

pub(crate) fn executable(name: &str) -> String {
    format!("{name}{}", std::env::consts::EXE_SUFFIX)
}

/// The runner's copy of one of the project's programs.
pub(crate) fn staged(name: &str) -> PathBuf {
    dunce::canonicalize(std::env::current_exe().unwrap()).unwrap().with_file_name(executable(name))
}

fn unique_path(prefix: &str) -> PathBuf {
    static MADE: AtomicU32 = AtomicU32::new(0);
    let folder = dunce::canonicalize(&OPTIONS.scenario[1]).unwrap();
    folder.join(format!("{prefix}{}", MADE.fetch_add(1, Ordering::Relaxed)))
}

/// Waits for `condition`, for less long than a probe that was left running would live.
#[track_caller]
pub(crate) fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        pause(started);
    }
}

/// Between looks at something awaited since `started`. Frequent ones would swamp an emulator.
pub(crate) fn pause(started: Instant) {
    std::thread::sleep(
        (started.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(200)),
    );
}
