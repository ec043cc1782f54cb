//! The fixture under every suite.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// A fresh home folder that holds the workspace `ws` and the folder `outside`. It is removed when
/// this is dropped.
#[derive(Debug)]
pub struct ScratchHome {
    /// Free of links, as the paths in a policy are.
    home: PathBuf,
    #[cfg(target_os = "linux")]
    isolation: Option<crate::Isolation>,
    _parent: TempDir,
}

#[allow(clippy::new_without_default, reason = "making folders is no default value")]
impl ScratchHome {
    /// A home for whoever runs the tests.
    pub fn new() -> Self {
        let mut place = std::env::temp_dir();
        // On Linux a run may replace `/tmp`.
        if cfg!(target_os = "linux") && !place.starts_with("/var/tmp") {
            place = "/var/tmp".into();
        }
        let parent = tempfile::tempdir_in(place).expect("a temporary folder can be made");
        let scratch = Self {
            home: dunce::canonicalize(&parent).expect("it was just made").join("home"),
            #[cfg(target_os = "linux")]
            isolation: None,
            _parent: parent,
        };
        scratch.make(&["ws/", "outside/"]);
        scratch
    }

    /// A home for an ordinary user, even when root runs the tests. [`Self::command`] runs as that
    /// user, while [`Self::make`] and [`Self::write`] still act as the current one.
    #[cfg(target_os = "linux")]
    pub fn of_ordinary_user() -> Self {
        use std::os::unix::fs::{PermissionsExt, chown};

        use crate::Isolation;

        let scratch = Self { isolation: Some(Isolation::ORDINARY_USER), ..Self::new() };
        if Isolation::is_root() {
            fs::set_permissions(scratch.beside(""), fs::Permissions::from_mode(0o755))
                .expect("it was just made");
            for folder in ["", "ws", "outside"] {
                chown(scratch.path(folder), Some(Isolation::USER), Some(Isolation::USER))
                    .expect("root can give a folder away");
            }
        }
        scratch
    }

    /// The full path of `inside`, which is relative to the home. The empty path gives the home.
    pub fn path(&self, inside: &str) -> PathBuf {
        self.home.join(inside).components().collect()
    }

    /// A path next to the home, which is removed with it.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.home.with_file_name(name)
    }

    /// Makes empty files, and folders for names that end in a slash.
    pub fn make(&self, names: &[&str]) {
        for name in names {
            if name.ends_with('/') {
                fs::create_dir_all(self.path(name)).expect("the folder can be made");
            } else {
                self.write(name, "");
            }
        }
    }

    /// Writes a file, and makes the folders above it.
    pub fn write(&self, inside: &str, content: impl AsRef<[u8]>) {
        let path = self.path(inside);
        fs::create_dir_all(path.with_file_name("")).expect("the file's folder can be made");
        fs::write(path, content).expect("the file can be written");
    }

    /// The text of a file.
    #[track_caller]
    pub fn read(&self, inside: &str) -> String {
        fs::read_to_string(self.path(inside)).expect(inside)
    }

    /// An environment that leads to this home and the system's programs, and holds nothing else.
    pub fn variables(&self) -> BTreeMap<OsString, OsString> {
        let home = || self.home.clone().into();
        let of_this_system = if cfg!(windows) {
            ("USERPROFILE".into(), home())
        } else {
            ("PATH".into(), "/usr/bin:/bin".into())
        };
        [("HOME".into(), home()), of_this_system].into()
    }

    /// `program`, to be started in the workspace by this home's user with no input. It gets
    /// [`Self::variables`], but the tests' own `PATH`, so that it finds what [`crate::have`] found.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("ws")).stdin(Stdio::null()).env_clear();
        command.envs(self.variables()).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        #[cfg(target_os = "linux")]
        if let Some(isolation) = self.isolation {
            isolation.apply(&mut command);
        }
        command
    }
}
