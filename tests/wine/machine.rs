//! A machine that the recording doubles keep in a folder, and one user's programs on it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use hedgerow_testkit::skip;

use crate::sandbox::Home;
use crate::{puppet, win32};

pub(crate) const DOUBLES: &str = "HEDGEROW_TEST_DOUBLES";
const VARIABLE: &str = "HEDGEROW_TEST_MACHINE";
/// By this name, a program in the same folder loads them.
const LIBRARY: &str = "fwpuclnt.dll";

/// The folder that holds the doubles and the three executables.
pub(crate) fn doubles() -> Option<PathBuf> {
    std::env::var_os(DOUBLES).map(|folder| dunce::canonicalize(folder).unwrap())
}

pub(crate) struct Machine {
    records: Home,
    pub(crate) home: Home,
    pub(crate) programs: PathBuf,
}

/// How one of the executables ended, and what it wrote to both streams.
#[derive(Debug)]
pub(crate) struct Said {
    pub(crate) code: i32,
    pub(crate) text: String,
}

impl Said {
    pub(crate) fn by(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        Self { code: output.status.code().unwrap(), text }
    }

    #[track_caller]
    pub(crate) fn ends(self, code: i32, phrases: &[&str]) -> Self {
        let has_all = phrases.iter().all(|phrase| self.text.contains(phrase));
        assert!(self.code == code && has_all, "{}: {}", self.code, self.text);
        self
    }
}

impl Machine {
    /// `None`, and a skip, without the doubles.
    pub(crate) fn new() -> Option<Self> {
        let Some(programs) = doubles() else {
            skip("it needs Wine and the recording doubles");
            return None;
        };
        win32::start_desktop_shell();
        let machine = Self { records: Home::new(), home: Home::new(), programs };
        for name in ["Program Files", "fail"] {
            fs::create_dir(machine.path(name)).unwrap();
        }
        Some(machine)
    }

    /// One on which the real setup program has run, with no call recorded since.
    pub(crate) fn set_up() -> Option<Self> {
        let machine = Self::new()?;
        machine.administer("").ends(0, &[]);
        machine.take_calls();
        Some(machine)
    }

    /// Puts this process on a machine that is set up, for good.
    pub(crate) fn adopt_shared() {
        static SHARED: LazyLock<Machine> = LazyLock::new(|| {
            let machine = Machine::set_up().unwrap();
            win32::set_variable(VARIABLE, &machine.records.path);
            Machine::adopt_inherited();
            machine
        });
        LazyLock::force(&SHARED);
    }

    /// Puts this process on the machine that its variables name, if any.
    pub(crate) fn adopt_inherited() {
        doubles().inspect(|folder| win32::load_library(&folder.join(LIBRARY)));
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.records.path.join(name)
    }

    /// The one user's folder under Program Files.
    pub(crate) fn installation(&self) -> PathBuf {
        let shared = self.path(r"Program Files\Hedgerow Sandbox");
        shared.join(&names_in(&shared)[0])
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env(VARIABLE, &self.records.path).envs(self.home.variables());
        command.current_dir(self.home.workspace());
        command
    }

    pub(crate) fn hedgerow(&self, words: &str) -> Said {
        Said::by(self.command(&self.programs.join("hedgerow.exe")).args(words.split_whitespace()))
    }

    pub(crate) fn administer(&self, words: &str) -> Said {
        let program = self.programs.join("hedgerow-setup.exe");
        Said::by(self.command(&program).args(words.split_whitespace()))
    }

    /// A process that launches a puppet beneath the self-check, with the user's settings.
    pub(crate) fn embedder(&self, words: &[&str]) -> Command {
        let mut command = self.command(&puppet::program());
        command.args(puppet::arguments(words));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a command that succeeds, on whichever back end `auto` picks.
    pub(crate) fn run(&self) -> Said {
        Said::by(&mut self.embedder(&["embed", "auto", "exit", "0"]))
    }

    pub(crate) fn configure(&self, settings: &str) {
        let folder = self.home.path.join(r"AppData\Roaming\hedgerow");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("config.toml"), settings).unwrap();
    }

    /// Has `function` give `error` from now on. Zero mends it.
    pub(crate) fn fail(&self, function: &str, error: u32) {
        fs::write(self.path("fail").join(function), error.to_string()).unwrap();
    }

    pub(crate) fn names(&self, kind: &str) -> Vec<String> {
        names_in(&self.path(kind))
    }

    /// Each item of `kind`, with its fields.
    pub(crate) fn items(&self, kind: &str) -> BTreeMap<String, BTreeMap<String, String>> {
        let item = |name: String| {
            let folder = self.path(kind).join(&name);
            let field =
                |field: String| (field.clone(), fs::read_to_string(folder.join(field)).unwrap());
            (name, names_in(&folder).into_iter().map(field).collect())
        };
        self.names(kind).into_iter().map(item).collect()
    }

    pub(crate) fn calls(&self) -> Calls {
        Calls(fs::read_to_string(self.path("calls")).unwrap_or_default())
    }

    pub(crate) fn take_calls(&self) -> Calls {
        let calls = self.calls();
        fs::write(self.path("calls"), "").unwrap();
        calls
    }
}

#[derive(Debug)]
pub(crate) struct Calls(pub(crate) String);

impl Calls {
    /// The rest of each line that begins with `start`.
    pub(crate) fn to(&self, start: &str) -> Vec<&str> {
        self.0.lines().filter_map(|line| line.strip_prefix(start)).map(str::trim).collect()
    }
}

pub(crate) fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut names: Vec<_> =
        entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
