//! Denials, from what the kernel writes to the unified log:
//!
//! ```text
//! Sandbox: touch(4242) deny(1) file-write-create /private/etc/new
//! hedgerow-<tag>
//! ```

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use hedgerow_policy::text::shell_word;
use hedgerow_policy::{Action, Denial, DenialLog, PathRules, Use};
use serde::Deserialize;

use crate::RESOLVER_SOCKET;
use crate::sbpl::Tag;

/// How long a failed command's report waits for the stored log.
const LOOKING_BACK: Duration = Duration::from_secs(2);
/// Every program tries this at start-up, and does without it.
const SYSLOG_SOCKET: &str = "/private/var/run/syslog";

/// Turns one run's log entries into denials.
pub(super) struct Reader {
    program: PathBuf,
    tag: Tag,
    rules: PathRules,
    denials: DenialLog,
    started: Instant,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogEntry {
    event_message: String,
}

impl Reader {
    pub(super) fn new(program: &Path, tag: Tag, rules: PathRules, denials: DenialLog) -> Self {
        Self { program: program.into(), tag, rules, denials, started: Instant::now() }
    }

    pub(super) fn stream_command(&self) -> Vec<OsString> {
        let start = [self.program.clone().into(), "stream".into()];
        start.into_iter().chain(self.selection().map(OsString::from)).collect()
    }

    /// Records denials as `log stream` prints them, until it ends.
    pub(super) fn follow(&self, stream: impl BufRead) {
        self.denials_in(stream).for_each(|denial| self.denials.record(denial));
    }

    /// Records what the stream missed: it takes longer to start than many commands to fail.
    /// Searching is slow, so it is for commands that have failed.
    pub(super) fn look_back(&self) {
        let streamed = self.denials.snapshot().0;
        let streamed: HashSet<_> =
            streamed.iter().map(|seen| (seen.action, &seen.target)).collect();
        // Without the log a run only reports less, as its guarantees say it may.
        for denial in self.stored().unwrap_or_default() {
            if !streamed.contains(&(denial.action, &denial.target)) {
                self.denials.record(denial);
            }
        }
    }

    fn stored(&self) -> io::Result<Vec<Denial>> {
        let (output, its_end) = UnixStream::pair()?;
        output.set_read_timeout(Some(LOOKING_BACK))?;
        let deadline = Instant::now() + LOOKING_BACK;
        let period = self.started.elapsed() + LOOKING_BACK;
        let mut search = Command::new(&self.program)
            .args(["show", "--last", &format!("{}s", period.as_secs() + 1)])
            .args(self.selection())
            .stdin(Stdio::null())
            .stdout(OwnedFd::from(its_end))
            .stderr(Stdio::null())
            .spawn()?;
        let found = self.denials_in(BufReader::new(output));
        let found = found.take_while(|_| Instant::now() < deadline).collect();
        // These fail only if the search has ended and the caller has reaped it.
        let _ = search.kill().and_then(|()| search.wait());
        Ok(found)
    }

    /// Any process can write to the log, but only the kernel as process 0.
    fn selection(&self) -> [String; 4] {
        let predicate = format!("processID == 0 AND eventMessage ENDSWITH \"{}\"", self.tag);
        ["--style".to_owned(), "ndjson".to_owned(), "--predicate".to_owned(), predicate]
    }

    fn denials_in(&self, output: impl BufRead) -> impl Iterator<Item = Denial> {
        let ending = format!("\n{}", self.tag);
        // The first and last lines are not entries.
        output.split(b'\n').map_while(Result::ok).filter_map(move |line| {
            let entry: LogEntry = serde_json::from_slice(&line).ok()?;
            decode(entry.event_message.strip_suffix(&ending)?, &self.rules)
        })
    }
}

/// The denial in `message`, unless it is about something that no option could allow.
fn decode(message: &str, rules: &PathRules) -> Option<Denial> {
    let (preamble, report) = message.split_once("Sandbox: ")?;
    let (_, attempt) = report.split_once(") deny(")?.1.split_once(") ")?;
    let (operation, target) = attempt.split_once(' ')?;
    let mut denial = match operation {
        "network-outbound" => connection(target)?,
        // A hard link's entry names the source and then the link.
        _ if operation.starts_with("forbidden-link-priv") => {
            let source = target.split_once(" /").map_or(target, |(source, _)| source);
            file(Use::Modify, source, rules)?
        }
        "file-write-create" | "file-write-unlink" | "network-bind" => {
            file(Use::Replace, target, rules)?
        }
        _ if operation.starts_with("file-write") || operation == "file-link" => {
            file(Use::Modify, target, rules)?
        }
        _ if operation.starts_with("file-read") => file(Use::Read, target, rules)?,
        _ => return None,
    };
    // As in "3 duplicate reports for Sandbox: …".
    let repeats = preamble.split(' ').next().and_then(|count| count.parse::<u32>().ok());
    denial.count = repeats.unwrap_or(1).into();
    Some(denial)
}

fn file(usage: Use, target: &str, rules: &PathRules) -> Option<Denial> {
    target.starts_with('/').then(|| rules.denial(usage, target.as_ref()))?
}

fn connection(target: &str) -> Option<Denial> {
    let (rule, remedy) = match target {
        SYSLOG_SOCKET => return None,
        RESOLVER_SOCKET => ("only the proxy looks up names", "--net on".to_owned()),
        _ if target.starts_with('/') => {
            ("a socket of the host's", format!("--allow-socket {}", shell_word(target)))
        }
        _ => ("a direct connection, not through the proxy", "--net on".to_owned()),
    };
    // macOS withholds the address: "remote:*:443".
    Some(Denial::new(Action::Connect, target.trim_start_matches("remote:"), rule, remedy))
}
