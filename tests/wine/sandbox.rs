//! A workspace, and the real launch code beneath the self-check.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::windows::io::OwnedHandle;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use hedgerow::{Backend, Result};
use hedgerow_backend::{Backend as _, Blank, Description, Launched, Request};
use hedgerow_policy::{DenialLog, Sources};
use hedgerow_testkit::{PATIENCE, skip};
use hedgerow_windows::RestrictedToken;
use tempfile::TempDir;

use crate::machine::{self, Machine};
use crate::puppet;
use crate::win32::Process;

pub(crate) struct Sandbox {
    pub(crate) sources: Sources,
    pub(crate) denials: DenialLog,
    _home: Option<Home>,
}

/// A scratch folder with a workspace in it.
pub(crate) struct Home {
    pub(crate) path: PathBuf,
    _folder: TempDir,
}

impl Home {
    pub(crate) fn new() -> Self {
        // Wine sets TEMP itself, and the script that runs these tests clears up after them.
        let parent =
            std::env::var_os("HEDGEROW_TEST_TEMP").map_or_else(std::env::temp_dir, PathBuf::from);
        let folder = tempfile::tempdir_in(parent).unwrap();
        let home = Self { path: dunce::canonicalize(folder.path()).unwrap(), _folder: folder };
        fs::create_dir(home.workspace()).unwrap();
        home
    }

    pub(crate) fn workspace(&self) -> PathBuf {
        self.path.join("workspace")
    }

    /// Make it the user's profile.
    pub(crate) fn variables(&self) -> [(&'static str, PathBuf); 3] {
        let app_data = self.path.join("AppData");
        [
            ("USERPROFILE", self.path.clone()),
            ("APPDATA", app_data.join("Roaming")),
            ("LOCALAPPDATA", app_data.join("Local")),
        ]
    }
}

impl Sandbox {
    /// `None`, and a skip, where the back end has not been set up.
    pub(crate) fn new(backend: Backend) -> Option<Self> {
        let is_doubled = machine::doubles().is_some();
        if is_doubled {
            Machine::adopt_shared();
        }
        if let Err(error) = RestrictedToken::new(backend).usable() {
            skip(error.reason());
            return None;
        }
        let home = Home::new();
        let (variables, mut sandbox) = (home.variables(), Self::at(&home.workspace(), backend));
        // On a real machine the real journal must hear of each entry, for uninstall to remove.
        for (name, value) in variables.into_iter().filter(|_| is_doubled) {
            sandbox.set_variable(name, value);
        }
        Some(Self { _home: Some(home), ..sandbox })
    }

    /// For a puppet that [`Self::embedder`] or [`Machine::embedder`] started.
    pub(crate) fn here(backend: &str) -> Self {
        Machine::adopt_inherited();
        let backend = serde_json::from_value(backend.into()).unwrap();
        Self::at(&std::env::current_dir().unwrap(), backend)
    }

    fn at(workspace: &Path, backend: Backend) -> Self {
        let mut sources = Sources::new(workspace);
        sources.flags.backend = Some(backend);
        sources.flags.timeout = Some(2 * PATIENCE);
        Self { sources, denials: DenialLog::default(), _home: None }
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.sources.workspace.join(name)
    }

    pub(crate) fn set_variable(&mut self, name: &str, value: impl Into<OsString>) {
        self.sources.environment.retain(|other, _| !other.eq_ignore_ascii_case(name));
        self.sources.environment.insert(name.into(), value.into());
    }

    /// Another process that does `act` with this sandbox.
    pub(crate) fn embedder(&self, act: &str, words: &[&str]) -> Command {
        let backend = self.sources.flags.backend.unwrap().to_string();
        let mut command = Command::new(puppet::program());
        command.args(puppet::arguments(&[act, &backend])).args(words);
        command.envs(&self.sources.environment).current_dir(&self.sources.workspace);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn start(
        &self,
        program: impl AsRef<OsStr>,
        arguments: Vec<OsString>,
        streams: [Option<File>; 3],
    ) -> Result<Launched> {
        let policy = self.sources.resolve()?;
        let backend = RestrictedToken::new(policy.backend);
        let fallbacks =
            hedgerow_windows::remembered_fallbacks(&policy.folders.state, backend.usable()?);
        [&policy.temp, &policy.cache].into_iter().try_for_each(fs::create_dir_all).unwrap();
        let mut description = Description {
            program: program.as_ref().into(),
            arguments,
            also_visible: vec![puppet::program()],
            ..Description::new(policy)
        };
        // As the library names the proxy, for the back end to fill in.
        let [password, port] = [Blank::ProxyPassword, Blank::ProxyPort].map(Blank::mark);
        if !description.policy.network.open {
            let address = format!("http://hedgerow:{password}@127.0.0.1:{port}");
            description.environment.insert("HTTP_PROXY".into(), address.into());
        }
        let request = Request { streams, ..Request::new(description, self.denials.clone(), None) };
        backend.launch(request, &fallbacks)
    }

    pub(crate) fn start_puppet(
        &self,
        words: &[&str],
        streams: [Option<File>; 3],
    ) -> Result<Launched> {
        self.start(puppet::program(), puppet::arguments(words), streams)
    }

    /// The exit code, and all that it wrote.
    pub(crate) fn run(
        &self,
        program: impl AsRef<OsStr>,
        arguments: Vec<OsString>,
    ) -> Result<(u32, String)> {
        let (mut reader, writer) = pipe();
        let streams = [File::open("NUL").ok(), writer.try_clone().ok(), Some(writer)];
        let (launched, mut said) = (self.start(program, arguments, streams)?, Vec::new());
        reader.read_to_end(&mut said).unwrap();
        let code = launched.tree.wait()?.exit_code.unwrap().cast_unsigned();
        Ok((code, String::from_utf8_lossy(&said).into_owned()))
    }

    /// What `program`, a puppet by any name, says on succeeding.
    #[track_caller]
    pub(crate) fn ask(&self, program: impl AsRef<OsStr>, words: &[&str]) -> String {
        let (code, said) = self.run(program, puppet::arguments(words)).unwrap();
        assert_eq!(code, 0, "{said}");
        said
    }
}

pub(crate) fn pipe() -> (File, File) {
    let (reader, writer) = io::pipe().unwrap();
    (OwnedHandle::from(reader).into(), OwnedHandle::from(writer).into())
}

/// The two live processes that the puppet `family` names on its `output`.
pub(crate) fn family(output: impl Read) -> Vec<Process> {
    let line = BufReader::new(output).lines().next().unwrap().unwrap();
    let family: Vec<Process> = line.split(' ').map(Process::open).collect();
    assert!(family.len() == 2 && !family.iter().any(|member| member.ends_within(Duration::ZERO)));
    family
}

#[track_caller]
pub(crate) fn eventually(is_so: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}
