//! Describing a command and starting it.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hedgerow_backend::{Description, Ending, Request};
use hedgerow_policy::{Answer, Ask, Denial, DenialLog, Error, Mode, Result, Withheld};

use crate::ceiling::log::LogEntry;
use crate::foreground::Foreground;
use crate::foreground::ask::{Asker, Save};
use crate::inspection::Inspection;
use crate::prepare::tools::StandIns;
use crate::prepare::{self, CommandOptions};
use crate::recording::Recording;
use crate::report_file::ReportFile;
use crate::{Child, Output, Plan, Policy, Report, Stdio, selfcheck};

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
    options: CommandOptions,
    stdin: Option<Stdio>,
    stdout: Option<Stdio>,
    stderr: Option<Stdio>,
    on_denial: Option<Listener<Denial>>,
    ask: Option<Ask>,
    on_progress: Listener<str>,
    save_from_terminal: Option<Save>,
    report_path: Option<PathBuf>,
}

impl Command {
    /// A command that runs `program`, which is looked up on the command's own `PATH`.
    pub fn new(policy: &Policy, program: impl AsRef<OsStr>) -> Self {
        Self {
            policy: policy.clone(),
            options: CommandOptions {
                program: program.as_ref().into(),
                ..CommandOptions::default()
            },
            stdin: None,
            stdout: None,
            stderr: None,
            on_denial: None,
            ask: None,
            on_progress: Arc::new(|_| {}),
            save_from_terminal: None,
            report_path: None,
        }
    }

    /// Adds an argument.
    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
        self.options.arguments.extend(arguments.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Sets a variable, even one that looks like a credential.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.options.variables.push((name.as_ref().to_owned(), Some(value.as_ref().to_owned())));
        self
    }

    /// Removes a variable.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.options.variables.push((name.as_ref().to_owned(), None));
        self
    }

    /// Starts in `folder`, which is relative to the workspace. The limits stay the same.
    pub fn current_dir(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.options.current_dir = Some(folder.as_ref().to_owned());
        self
    }

    /// Ends the run after `limit`, or after the policy's own limit if that is shorter.
    pub fn timeout(&mut self, limit: Duration) -> &mut Self {
        self.options.timeout = Some(limit);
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

    /// Asks on this process's terminal about each host that no rule lists, with the command
    /// paused meanwhile. With no terminal, such hosts are refused.
    ///
    /// When the user allows one for good, `save` gets its `HOST:PORT`, and returns a line that
    /// tells the user what became of that.
    pub fn ask_on_terminal(
        &mut self,
        save: impl Fn(&str) -> String + Send + Sync + 'static,
    ) -> &mut Self {
        self.save_from_terminal = Some(Arc::new(save));
        self
    }

    /// Writes the run's [`Report`] to `path` as JSON, once the run has ended. The path is relative
    /// to this process's current folder, and may lie where the command can write: the command can
    /// neither forge the file nor redirect it.
    ///
    /// The file is emptied when the command starts. If the report cannot be written,
    /// [`Child::wait`] fails once, and gives the report when it is called again.
    pub fn report_to(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.report_path = Some(path.as_ref().to_owned());
        self
    }

    /// All that starting the command would do. Changes nothing, though on Linux it starts a
    /// process to find out whether namespaces can be had.
    pub fn plan(&self) -> Result<Plan> {
        let backend = self.policy.backend();
        backend.rehearse(&self.policy.resolved);
        let (description, _) =
            self.describe(self.ask.is_some() || self.save_from_terminal.is_some())?;
        Ok(Plan::new(&description, backend.plan(&description)?, self.policy.settle_budget()?))
    }

    /// Starts the command. Nothing has run if this fails.
    pub fn spawn(&mut self) -> Result<Child> {
        self.start([Stdio::inherit(), Stdio::inherit()], false)
    }

    /// Like [`spawn`](Self::spawn), for a program that exists to run this one command, as
    /// `hedgerow run` does, and that exits after it.
    ///
    /// Until the child is dropped, this process's signals go to the command, and this process
    /// stops when job control stops the command. See also [`Report::exit_likewise`].
    pub fn spawn_in_foreground(&mut self) -> Result<Child> {
        self.start([Stdio::inherit(), Stdio::inherit()], true)
    }

    /// Runs the command to its end.
    pub fn status(&mut self) -> Result<Report> {
        self.spawn()?.wait()
    }

    /// Runs the command to its end, and collects all that it writes.
    pub fn output(&mut self) -> Result<Output> {
        self.start([Stdio::null(), Stdio::piped()], false)?.wait_with_output()
    }

    fn describe(&self, asks: bool) -> Result<(Description, Arc<StandIns>)> {
        let Policy { resolved, caches, .. } = &self.policy;
        let policy = if asks { resolved.asking().into() } else { Arc::clone(resolved) };
        prepare::describe(policy, caches, &self.options, self.policy.backend())
    }

    fn start(
        &self,
        [default_input, default_output]: [Stdio; 2],
        is_foreground: bool,
    ) -> Result<Child> {
        // Before any file is opened here, which would take such a number.
        #[cfg(unix)]
        hedgerow_unix::require_open(&self.policy.resolved.keep_fds)?;
        let create = |path| ReportFile::create(path, &self.policy.resolved);
        let report_file = self.report_path.as_deref().map(create).transpose()?;
        let asker = self.save_from_terminal.clone().and_then(Asker::new);
        let ask_there =
            |asker: Arc<Asker>| Arc::new(move |host: &str, port| asker.decide(host, port)) as Ask;
        let ask = asker.clone().map(ask_there).or_else(|| self.ask.clone());
        let (mut description, stand_ins) = self.describe(ask.is_some())?;
        let backend = self.policy.backend();
        backend.usable()?;
        let limits = self.policy.settle_budget()?;
        let log_entry = LogEntry::begin(&description)?;
        prepare::furnish(&description, &stand_ins, &*self.on_progress)?;
        let (interception, trust_files) = prepare::secrets::furnish(&mut description)?.unzip();
        let maven_settings = prepare::maven::MavenSettings::of(&description).map(Arc::new);

        let failed = |error| Error::system("open the command's streams", error);
        let output = |stream: &Option<Stdio>| {
            stream.as_ref().unwrap_or(&default_output).open_output().map_err(failed)
        };
        let input = self.stdin.as_ref().unwrap_or(&default_input);
        let (their_stdin, stdin) = input.open_input().map_err(failed)?;
        let (their_stdout, stdout) = output(&self.stdout)?;
        let (their_stderr, stderr) = output(&self.stderr)?;

        let denials = self.on_denial.clone().map(DenialLog::with_listener).unwrap_or_default();
        let denials = denials.under(description.policy.ceiling.clone());
        let inspection = Arc::new(Inspection::begin(&description.policy));
        // Weak, so that the check comes when the child goes, whatever the back end still holds.
        let listener = Arc::downgrade(&inspection);
        let withheld = withheld(&description);
        let recording = Arc::new(Recording::begin(&description, &*self.on_progress));
        let (recorder, progress) = (Arc::clone(&recording), Arc::clone(&self.on_progress));
        let request = Request {
            streams: [their_stdin, their_stdout, their_stderr],
            progress: Arc::clone(&self.on_progress),
            #[cfg(unix)]
            on_stop: is_foreground.then(|| Arc::new(hedgerow_unix::stop_by) as _),
            on_listening: maven_settings
                .clone()
                .map(|it| Box::new(move |port| it.write(port)) as _),
            on_change: Arc::new(move |change| {
                if let Some(inspection) = listener.upgrade() {
                    inspection.record(change);
                }
            }),
            on_notices: recording
                .wants_notices()
                .then(|| Arc::new(move |notices: &[_]| recorder.hear(notices, &*progress)) as _),
            without_shadows: (!description.shadowed.is_empty()).then(|| {
                prepare::without_shadows(
                    &self.policy.caches,
                    &stand_ins,
                    &self.options,
                    &self.on_progress,
                )
            }),
            is_foreground,
            ..Request::new(description, denials.clone(), ask)
        };
        let meter = request.meter.clone();
        meter.account().limits = limits;
        interception.into_iter().for_each(|interception| request.proxy.intercept(interception));

        // Only now, so that Ctrl-C still ends a slow preparation.
        let mut foreground = is_foreground.then(Foreground::begin);
        let launched = selfcheck::launch(backend, request).inspect_err(|error| {
            let exit_code = Some(error.exit_code().into());
            recording.finish(Ending { exit_code, ..Ending::default() }, &denials, &[]);
        })?;
        asker.iter().for_each(|asker| asker.watch(Arc::clone(&launched.tree)));
        foreground.iter_mut().for_each(|foreground| foreground.hand_to(&launched.tree));
        Ok(Child {
            stdin,
            stdout,
            stderr,
            launched,
            denials,
            asker,
            foreground,
            withheld,
            inspection,
            recording,
            report_file,
            meter,
            log_entry,
            stand_ins,
            _trust_files: trust_files,
            _maven_settings: maven_settings,
        })
    }
}

fn withheld(description: &Description) -> Withheld {
    let Description { policy, program, arguments, environment, .. } = description;
    let words = [program].into_iter().chain(arguments);
    let line = Vec::from_iter(words.map(|word| word.to_string_lossy())).join(" ");
    let is_absent = |name: &&String| !environment.contains_key(OsStr::new(name));
    let dropped = policy.dropped_secrets.iter().filter(is_absent).cloned().collect();
    Withheld::new(&line, dropped, !policy.gpu && policy.mode != Mode::DangerFullAccess)
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Command")
            .field("program", &self.options.program)
            .field("arguments", &self.options.arguments)
            .finish_non_exhaustive()
    }
}
