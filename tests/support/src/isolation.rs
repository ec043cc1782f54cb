//! Running a test or a command apart from the machine's network and privileges.

/// How to set a test apart. It takes effect on Linux only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isolation {
    /// New network, IPC and mount namespaces, with loopback up and nothing else.
    pub private_network: bool,
    /// Root becomes [`Isolation::USER`]; anyone else stays who they are.
    pub ordinary_user: bool,
}

impl Isolation {
    /// A private network, as the current user.
    pub const PRIVATE_NETWORK: Self = Self { private_network: true, ordinary_user: false };
    /// An ordinary user, on the machine's network.
    pub const ORDINARY_USER: Self = Self { private_network: false, ordinary_user: true };
    /// An ordinary user in a private network.
    pub const BOTH: Self = Self { private_network: true, ordinary_user: true };
    /// The user and group that root becomes: `nobody`.
    pub const USER: u32 = 65534;

    /// Runs `test`, as the current user on the machine's loopback.
    #[cfg(not(target_os = "linux"))]
    pub fn run(self, test: impl FnOnce()) {
        test();
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, chown};
    use std::process::Command;

    use super::Isolation;
    use crate::{skip, sys, test_name};

    const INSIDE: &str = "HEDGEROW_TEST_ISOLATION";

    impl Isolation {
        /// Whether this process is root's.
        pub fn is_root() -> bool {
            sys::is_root()
        }

        /// Makes `command` start set apart. Its program must be within the user's reach.
        pub fn apply(self, command: &mut Command) -> &mut Command {
            sys::isolate(command, self.private_network, self.drops_root().then_some(Self::USER));
            command
        }

        /// Whether this machine lets the current user do it.
        pub fn is_possible(self) -> bool {
            self.apply(&mut Command::new("/bin/true")).status().is_ok()
        }

        /// Runs `test` set apart, by starting the current test again in a new process, or else
        /// [`skip`]s. What the test does outside `test` happens in both processes. In place of
        /// root, the ordinary user gets an empty `HOME` outside `/tmp`, and starts there.
        pub fn run(self, test: impl FnOnce()) {
            let label = format!("{self:?}");
            if let Ok(wanted) = std::env::var(INSIDE) {
                if wanted == label {
                    test();
                }
                return;
            }
            if !self.is_possible() {
                return skip("it needs root or user namespaces");
            }
            let folder = tempfile::tempdir_in("/var/tmp").expect("/var/tmp is writable");
            let mut command = self.this_program(folder.path()).expect("the test can be copied");
            command.args(["--exact", "--include-ignored", &test_name()]).env(INSIDE, label);
            let output = self.apply(&mut command).stderr(std::io::stderr()).output();
            let output = output.expect("the test starts again");
            let said = String::from_utf8_lossy(&output.stdout);
            assert!(output.status.success() && said.contains(" 1 passed"), "{self:?}:\n{said}");
        }

        fn drops_root(self) -> bool {
            self.ordinary_user && sys::is_root()
        }

        fn this_program(self, folder: &std::path::Path) -> std::io::Result<Command> {
            let program = std::env::current_exe()?;
            if !self.drops_root() {
                return Ok(Command::new(program));
            }
            // The build may lie where only root can go. `cp` writes the copy, since a file that
            // another thread's child briefly holds open for writing cannot be executed.
            let (copy, home) = (folder.join("test"), folder.join("home"));
            Command::new("cp").args([&program, &copy]).status()?;
            fs::set_permissions(folder, fs::Permissions::from_mode(0o755))?;
            fs::create_dir(&home)?;
            chown(&home, Some(Self::USER), Some(Self::USER))?;
            let mut command = Command::new(copy);
            command.current_dir(&home).env("HOME", home);
            for name in ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "TMPDIR"] {
                command.env_remove(name);
            }
            Ok(command)
        }
    }

    #[cfg(test)]
    mod tests {
        use std::net::{TcpListener, TcpStream};

        use super::*;

        #[test]
        fn an_ordinary_user_gets_a_working_loopback_and_nothing_else() {
            Isolation::BOTH.run(|| {
                assert!(!Isolation::is_root());
                let listener = TcpListener::bind("127.0.0.1:0").unwrap();
                TcpStream::connect(listener.local_addr().unwrap()).unwrap();
                let routes = fs::read_to_string("/proc/net/route").unwrap();
                assert!(routes.lines().count() <= 1, "{routes}");
            });
        }

        #[test]
        fn a_failure_inside_fails_the_test() {
            let attempt = || Isolation::ORDINARY_USER.run(|| panic!("inside"));
            if std::env::var_os(INSIDE).is_some() {
                return attempt();
            }
            assert!(std::panic::catch_unwind(attempt).is_err());
        }
    }
}
