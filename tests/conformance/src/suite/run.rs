//! One run of a program, and what can be said about it.

use std::fmt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use serde_json::Value;

use crate::scenario::Verdict;

/// How firmly a report says that a guarantee holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    None,
    Advisory,
    Partial,
    Enforced,
}

impl Level {
    pub(crate) fn named(name: &str) -> Self {
        let mut all = [Self::None, Self::Advisory, Self::Partial, Self::Enforced].into_iter();
        let found = all.find(|level| format!("{level:?}").to_lowercase() == name);
        found.unwrap_or_else(|| panic!("{name:?} is not a level"))
    }
}

/// A program that has started. It is killed if the scenario fails first.
pub(crate) struct Running {
    child: Option<Child>,
    arguments: String,
    report: Option<PathBuf>,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self {
            report: command
                .get_args()
                .skip_while(|word| *word != "--report")
                .nth(1)
                .map(Into::into),
            arguments: format!("{:?}", command.get_args().collect::<Vec<_>>()),
            child: Some(command.spawn().unwrap()),
        }
    }

    pub(crate) fn child(&mut self) -> &mut Child {
        self.child.as_mut().unwrap()
    }

    pub(crate) fn finish(mut self) -> Run {
        let output = self.child.take().unwrap().wait_with_output().unwrap();
        let report = self.report.take().and_then(|path| std::fs::read(path).ok());
        let run = Run {
            arguments: std::mem::take(&mut self.arguments),
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            report: report.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default(),
        };
        assert!(!run.stderr.contains("probe: cannot understand"), "a script is wrong: {run}");
        run
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let Some(mut child) = self.child.take() else { return };
        if !std::thread::panicking() {
            let _ = child.kill().and_then(|()| child.wait());
            return;
        }
        // Tells a program that had failed from one that hung, and at which step.
        let ended = child.try_wait().ok().flatten();
        let state = ended.map_or("still running".into(), |status| status.to_string());
        println!("  meanwhile ran {:.900}\n  {state}", self.arguments);
        #[cfg(target_os = "linux")]
        crate::sys::linux::describe_threads(child.id()).iter().for_each(|it| println!("  {it}"));
        if let Ok(output) = child.kill().and_then(|()| child.wait_with_output()) {
            let stdout = String::from_utf8_lossy(&output.stdout);
            let (count, last) = (stdout.lines().count(), stdout.lines().last());
            println!("  {count} lines of stdout, the last {:.600}", last.unwrap_or_default());
            println!("  stderr {:.900}", String::from_utf8_lossy(&output.stderr));
        }
    }
}

/// A program that has ended.
pub(crate) struct Run {
    arguments: String,
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    /// Null if none was written.
    pub(crate) report: Value,
}

impl Run {
    #[track_caller]
    pub(crate) fn started(self) -> Self {
        assert!(self.stdout.starts_with("started"), "the probe did not start: {self}");
        self
    }

    #[track_caller]
    pub(crate) fn succeeded(self) -> Self {
        self.exited(0)
    }

    #[track_caller]
    pub(crate) fn exited(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{self}");
        self
    }

    /// Hedgerow ran nothing, and its message has `word` in it.
    #[track_caller]
    pub(crate) fn refused(self, word: &str) {
        assert!(self.stdout.is_empty() && self.stderr.contains(word), "expected {word:?}: {self}");
        self.exited(125);
    }

    /// Ends the scenario if the back end said that it cannot enforce what was asked for.
    #[track_caller]
    pub(crate) fn unless_refused(self) -> Self {
        let is_refusal = self.status.code() == Some(125) && self.stdout.is_empty();
        let enforces_everything =
            crate::OPTIONS.backend == "namespaces" && !crate::OPTIONS.unsupervised;
        if is_refusal && self.stderr.contains("help:") && !enforces_everything {
            Verdict::Gap.because(&self.stderr);
        }
        self.started()
    }

    /// Ends the scenario unless the report has `guarantee` at `level` or above.
    pub(crate) fn claiming(self, guarantee: &str, level: Level) -> Self {
        if self.level(guarantee) < level
            && !crate::OPTIONS.hold.iter().any(|held| held == guarantee)
        {
            Verdict::Gap.because(&format!("{guarantee}: {}", self.report["guarantees"][guarantee]));
        }
        self
    }

    pub(crate) fn level(&self, guarantee: &str) -> Level {
        let level = self.report["guarantees"][guarantee]["level"].as_str();
        Level::named(level.unwrap_or_else(|| panic!("no level for {guarantee}: {self}")))
    }

    /// What the probe printed for its last step.
    pub(crate) fn last(&self) -> &str {
        self.stdout.lines().last().unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn ended_with(self, line: &str) -> Self {
        assert_eq!(self.last(), line, "{self}");
        self
    }

    pub(crate) fn denials(&self) -> &[Value] {
        self.report["denials"].as_array().unwrap_or_else(|| panic!("no report: {self}"))
    }

    /// The report's entry for `target`.
    #[track_caller]
    pub(crate) fn denial(&self, action: &str, target: impl fmt::Display) -> &Value {
        let target = target.to_string();
        let is_it = |denial: &&Value| denial["action"] == action && denial["target"] == *target;
        let found = self.denials().iter().find(is_it);
        found.unwrap_or_else(|| panic!("no denied {action} of {target}: {self}"))
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { arguments, status, stdout, stderr, report } = self;
        let denials = report["denials"].to_string();
        write!(
            f,
            "\n  ran {arguments:.900}\n  {status}\n  stdout {:.600?}",
            stdout.replace('\n', "; ")
        )?;
        write!(f, "\n  stderr {stderr:.900}\n  denials {denials:.900}")
    }
}
