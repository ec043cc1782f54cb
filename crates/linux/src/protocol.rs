//! What the caller and its helper tell each other, over one socket.
//!
//! Both are the same executable, so the format needs no version.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::Shutdown;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hedgerow_backend::Ending;
use hedgerow_backend::budget::Spending;
use hedgerow_policy::history::Notice;
use hedgerow_policy::text::{os, os_list};
use hedgerow_policy::{Change, Denial, Error};
pub(crate) use hedgerow_unix::channel::{receive, send};
pub(crate) use hedgerow_unix::run::Control;
use serde::{Deserialize, Serialize};

use crate::plan::Plan;

/// The caller's first message is an `Option` of this: a forked helper has its own copy.
#[derive(Serialize, Deserialize)]
pub(crate) enum Orders {
    /// Only find out whether namespaces can be had.
    Probe,
    Run(Box<Job>),
}

/// One command. Its descriptors come with the message, in the order of `descriptors`.
#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) plan: Plan,
    pub(crate) program: OsString,
    pub(crate) arguments: Vec<OsString>,
    pub(crate) environment: BTreeMap<OsString, OsString>,
    pub(crate) current_dir: OsString,
    pub(crate) timeout: Option<Duration>,
    /// The cgroup that was made for the command.
    pub(crate) cgroup: Option<OsString>,
    /// The number that each descriptor has in the command.
    pub(crate) descriptors: Vec<i32>,
    pub(crate) ignores_sigpipe: bool,
    /// Absent unless the supervisor is to keep a journal.
    pub(crate) recorded: Option<Recorded>,
}

/// Where the changes lie that the caller wants notice of.
#[derive(Serialize, Deserialize)]
pub(crate) struct Recorded {
    #[serde(with = "os")]
    pub(crate) workspace: PathBuf,
    #[serde(with = "os_list")]
    pub(crate) other_roots: Vec<PathBuf>,
}

/// Why the helper did not start the command.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Failure {
    /// Another plan may work: one without namespaces.
    NoNamespaces(String),
    /// Another plan may work: one without a supervisor.
    NoSupervisor(String),
    /// Another plan may work: one that does not shadow these folders.
    NoShadows(Vec<OsString>),
    Fatal(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

/// The helper's messages.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Event {
    /// Carries the counter to give receipts on, if the supervisor keeps a journal.
    Started,
    Failed(Failure),
    Denied(Denial),
    /// For the check that follows the run.
    Changed(Change),
    /// For the history.
    Changing {
        notices: Vec<Notice>,
        awaits_receipt: bool,
    },
    /// Job control stopped the command with this signal.
    Stopped(i32),
    /// Answers [`Control::Pause`] with whether every process has stopped.
    Paused(bool),
    /// Carries a connection from the command to the proxy.
    ProxyClient,
    /// The command is connecting to this `HOST:PORT` itself. Carries an unconnected socket and a
    /// line. A message on the line has the socket connected to the command's, and the line closed.
    DirectClient(String),
    /// Carries a connection to the command's server, and its client's.
    Relay,
    /// Carries a connection from the command, meant for this port of the host's.
    HostClient(u16),
    /// The programs that were still running when the command ended.
    LeftRunning(Vec<String>),
    Ended(Ending, Spending),
}

/// The socket to the caller, on which several threads report.
#[derive(Clone)]
pub(crate) struct Caller(Arc<(UnixStream, Mutex<()>)>);

impl Caller {
    pub(crate) fn new(socket: UnixStream) -> Self {
        Self(Arc::new((socket, Mutex::default())))
    }

    pub(crate) fn tell(&self, event: &Event, descriptors: &[BorrowedFd]) {
        // If the caller has gone, the closed socket ends the run.
        let _ = self.send(event, descriptors);
    }

    /// For an event without which one side would wait for ever. Hanging up ends the run.
    pub(crate) fn tell_or_hang_up(&self, event: &Event, descriptors: &[BorrowedFd]) {
        if self.send(event, descriptors).is_err() {
            // Fails only if the caller has gone.
            let _ = self.socket().shutdown(Shutdown::Both);
        }
    }

    fn send(&self, event: &Event, descriptors: &[BorrowedFd]) -> std::io::Result<()> {
        let _alone = self.0.1.lock().unwrap_or_else(PoisonError::into_inner);
        send(self.socket(), event, descriptors)
    }

    pub(crate) fn socket(&self) -> &UnixStream {
        &self.0.0
    }
}
