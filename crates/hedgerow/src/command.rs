//! Describing a command and starting it.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hedgerow_policy::launch::{Answer, Ask, Request};
use hedgerow_policy::text::shown;
use hedgerow_policy::{
    Denial, DenialLog, Error, Report, Result, Withheld, real_path, same_variable,
};

use crate::inspection::Inspection;
use crate::{Child, Output, Policy, Stdio, backend, scratch, selfcheck};

type Listener<T> = Arc<dyn Fn(&T) + Send + Sync>;

/// A command to run under a [`Policy`], in the manner of [`std::process::Command`].
///
/// It starts in the policy's workspace, with the policy's environment.
///
/// ```
/// use std::io::Write;
/// use hedgerow::{Command, Policy, Stdio};
///
/// # #[cfg(target_os = "linux")] {
/// # let folder = tempfile::tempdir()?;
/// let policy = Policy::builder(folder.path()).build()?;
/// let mut child =
///     Command::new(&policy, "sort").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
/// if let Some(input) = &mut child.stdin {
///     input.write_all(b"b\na\n")?;
/// }
/// assert_eq!(child.wait_with_output()?.stdout, b"a\nb\n");
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Command {
    policy: Policy,
    program: OsString,
    arguments: Vec<OsString>,
    /// In order; no value removes the variable.
    variables: Vec<(OsString, Option<OsString>)>,
    current_dir: Option<PathBuf>,
    timeout: Option<Duration>,
    stdin: Option<Stdio>,
    stdout: Option<Stdio>,
    stderr: Option<Stdio>,
    on_denial: Option<Listener<Denial>>,
    ask: Option<Ask>,
    on_progress: Listener<str>,
    on_stop: Option<Arc<dyn Fn(i32) + Send + Sync>>,
}

impl Command {
    /// A command that runs `program`, which is looked up on the command's own `PATH`.
    pub fn new(policy: &Policy, program: impl AsRef<OsStr>) -> Self {
        Self {
            policy: policy.clone(),
            program: program.as_ref().to_owned(),
            arguments: Vec::new(),
            variables: Vec::new(),
            current_dir: None,
            timeout: None,
            stdin: None,
            stdout: None,
            stderr: None,
            on_denial: None,
            ask: None,
            on_progress: Arc::new(|_| {}),
            on_stop: None,
        }
    }

    /// Adds an argument.
    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.arguments.extend(arguments.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Sets a variable, even one that looks like a credential.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables.push((name.as_ref().to_owned(), Some(value.as_ref().to_owned())));
        self
    }

    /// Removes a variable.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.variables.push((name.as_ref().to_owned(), None));
        self
    }

    /// Starts in `folder`, which is relative to the workspace. The limits stay the same.
    pub fn current_dir(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.current_dir = Some(folder.as_ref().to_owned());
        self
    }

    /// Ends the run after `limit`, or after the policy's own limit if that is shorter.
    pub fn timeout(&mut self, limit: Duration) -> &mut Self {
        self.timeout = Some(limit);
        self
    }

    /// Sets the input. It is inherited by default, and null for [`output`](Self::output).
    pub fn stdin(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.stdin = Some(stream.into());
        self
    }

    /// Sets the output. It is inherited by default, and piped for [`output`](Self::output).
    pub fn stdout(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.stdout = Some(stream.into());
        self
    }

    /// Sets the error output, with the same defaults as [`stdout`](Self::stdout).
    pub fn stderr(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.stderr = Some(stream.into());
        self
    }

    /// Calls `listener` for each denial as it happens, on a thread of Hedgerow's. Repeats
    /// are included. A slow listener slows the command, and it must not wait for the command.
    pub fn on_denial(&mut self, listener: impl Fn(&Denial) + Send + Sync + 'static) -> &mut Self {
        self.on_denial = Some(Arc::new(listener));
        self
    }

    /// Lets `decide` answer for each host and port that no rule lists. The connection waits
    /// meanwhile. The command chose the host's name: escape it before showing it.
    pub fn on_unlisted_host(
        &mut self,
        decide: impl Fn(&str, u16) -> Answer + Send + Sync + 'static,
    ) -> &mut Self {
        self.ask = Some(Arc::new(decide));
        self
    }

    /// Calls `listener` with a line of text when preparing the run is slow.
    pub fn on_progress(&mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> &mut Self {
        self.on_progress = Arc::new(listener);
        self
    }

    #[doc(hidden)]
    pub fn on_stop(&mut self, listener: impl Fn(i32) + Send + Sync + 'static) -> &mut Self {
        self.on_stop = Some(Arc::new(listener));
        self
    }

    /// Starts the command. Nothing has run if this fails.
    pub fn spawn(&mut self) -> Result<Child> {
        self.prepare()?()
    }

    /// The part of `spawn` that may be slow. It returns the rest.
    #[doc(hidden)]
    pub fn prepare(&self) -> Result<impl FnOnce() -> Result<Child> + use<>> {
        self.prepare_with(Stdio::inherit(), Stdio::inherit())
    }

    /// Runs the command to its end.
    pub fn status(&mut self) -> Result<Report> {
        self.spawn()?.wait()
    }

    /// Runs the command to its end, and collects all that it writes.
    pub fn output(&mut self) -> Result<Output> {
        self.prepare_with(Stdio::null(), Stdio::piped())?()?.wait_with_output()
    }

    fn prepare_with(
        &self,
        default_input: Stdio,
        default_output: Stdio,
    ) -> Result<impl FnOnce() -> Result<Child> + use<>> {
        let current_dir = self.starting_folder()?;
        let mut policy = self.effective_policy(&current_dir)?;
        backend::require_native(policy.backend)?;
        scratch::prepare(&policy, &*self.on_progress)?;
        hedgerow_proxy::prepare(&mut policy)?;

        let failed = |error| Error::system("open the command's streams", error);
        let output = |stream: &Option<Stdio>| {
            stream.as_ref().unwrap_or(&default_output).open_output().map_err(failed)
        };
        let input = self.stdin.as_ref().unwrap_or(&default_input);
        let (their_stdin, stdin) = input.open_input().map_err(failed)?;
        let (their_stdout, stdout) = output(&self.stdout)?;
        let (their_stderr, stderr) = output(&self.stderr)?;

        let denials = self.on_denial.clone().map(DenialLog::with_listener).unwrap_or_default();
        let inspection = Arc::new(Inspection::begin(&policy));
        // Weak, so that the check comes when the child goes, whatever the back end still holds.
        let listener = Arc::downgrade(&inspection);
        let withheld = self.withheld(&policy);
        let mut request = Request {
            policy,
            program: self.program.clone(),
            arguments: self.arguments.clone(),
            current_dir,
            streams: [their_stdin, their_stdout, their_stderr],
            denials: denials.clone(),
            ask: self.ask.clone(),
            progress: Arc::clone(&self.on_progress),
            on_stop: self.on_stop.clone(),
            on_change: Arc::new(move |change| {
                if let Some(inspection) = listener.upgrade() {
                    inspection.record(change);
                }
            }),
        };
        self.policy.caches.refresh(&mut request);
        Ok(move || {
            let launched = selfcheck::launch(request)?;
            Ok(Child { stdin, stdout, stderr, launched, denials, withheld, inspection })
        })
    }

    fn withheld(&self, policy: &hedgerow_policy::Policy) -> Withheld {
        let words = [&self.program].into_iter().chain(&self.arguments);
        let line = Vec::from_iter(words.map(|word| word.to_string_lossy())).join(" ");
        let is_absent = |name: &&String| !policy.environment.contains_key(OsStr::new(name));
        let dropped = policy.dropped_secrets.iter().filter(is_absent).cloned().collect();
        Withheld::new(&line, dropped, !policy.gpu && policy.mode != crate::Mode::DangerFullAccess)
    }

    /// The policy with this command's variables and time limit.
    fn effective_policy(&self, current_dir: &Path) -> Result<hedgerow_policy::Policy> {
        let mut policy = self.policy.resolved().clone();
        policy.timeout = policy.timeout.into_iter().chain(self.timeout).min();
        policy.network.asks = self.ask.is_some();
        // Programs trust it, and it may rightly name the same folder through a link.
        if let Some(named) = policy.environment.get_mut(OsStr::new("PWD"))
            && named != current_dir
            && real_path(named.as_ref()) != current_dir
        {
            *named = current_dir.into();
        }
        for (name, value) in &self.variables {
            if name.is_empty() || name.as_encoded_bytes().contains(&b'=') {
                return Err(Error::settings(
                    format!("{name:?} is not a variable's name"),
                    "use a name that is not empty and has no `=`",
                ));
            }
            policy.environment.retain(|other, _| !same_variable(other, name));
            policy.environment.extend(value.clone().map(|value| (name.clone(), value)));
        }
        let variables = policy.environment.iter().flat_map(|(name, value)| [name, value]);
        let words = self.arguments.iter().chain([&self.program]).chain(variables);
        if words.map(|word| word.as_encoded_bytes()).any(|bytes| bytes.contains(&0)) {
            return Err(Error::settings(
                "the program, an argument or a variable contains a NUL byte",
                "no system can pass one on: send such data through the command's input",
            ));
        }
        Ok(policy)
    }

    fn starting_folder(&self) -> Result<PathBuf> {
        let workspace = self.policy.workspace();
        let Some(folder) = &self.current_dir else { return Ok(workspace.to_owned()) };
        let folder = workspace.join(folder);
        dunce::canonicalize(&folder)
            .map_err(|error| Error::system(format_args!("start in {}", shown(&folder)), error))
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("program", &self.program)
            .field("arguments", &self.arguments)
            .finish_non_exhaustive()
    }
}
