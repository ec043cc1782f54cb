//! Starting a runner, and talking to it.
//!
//! Its pipes are its standard input and output. They have no name, so no other process can
//! open them, and their closing tells each side that the other has died.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::windows::io::AsHandle;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hedgerow_backend::budget::Spending;
use hedgerow_backend::checkup::Fallbacks;
use hedgerow_policy::{Error, ErrorKind, Result};

use super::protocol::{self, Order, Reply, SentHandle};
use crate::acl::Journal;
use crate::launch::program::helper_invocation;
use crate::plan::Principals;
use crate::plan::departures::{NESTED_JOB, NO_PROFILE, RUNNER_DESKTOP};
use crate::plan::token::runner_default_dacl;
use crate::plumbing::{failed, locked, random_number};
use crate::setup::enrolment::{Installation, RUNNER, Role, broken};
use crate::setup::logon::log_on;
use crate::win32::desktop::{self, Desktop, FAILED_TO_INITIALISE, NO_DESKTOP};
use crate::win32::job::Job;
use crate::win32::process::Process;
use crate::win32::startup::Logon;
use crate::win32::{Windows, hardening};

/// Generous, since a virus scanner may hold a program's first start up.
const TIME_TO_ANSWER: Duration = Duration::from_secs(120);
const TIME_TO_EXIT: Duration = Duration::from_secs(2);

pub(crate) struct Runner {
    process: Process,
    job: Job,
    _desktop: Option<Desktop>,
    orders: Mutex<PipeWriter>,
    answers: Mutex<Receiver<Result<()>>>,
    exits: Mutex<Receiver<u32>>,
    /// The programs that outlived the command, once that has ended.
    pub(crate) left_running: Arc<Mutex<Vec<String>>>,
    /// What it used, likewise.
    pub(crate) spending: Arc<Mutex<Spending>>,
}

impl Runner {
    /// Logs `account` on, and waits until its runner has closed itself to commands.
    pub(crate) fn start(
        journal: &Journal<Windows>,
        installation: &Installation,
        account: (Role, u32),
        (who, fallbacks): (&Principals, &Fallbacks),
    ) -> Result<Self> {
        hardening::shut_out(who.actor())
            .map_err(failed("close this process to the sandbox accounts"))?;
        let invocation = helper_invocation(&installation.folder.join(RUNNER), &[])?;
        let unprepared = failed("prepare the runner");
        let (their_orders, orders) = io::pipe().map_err(&unprepared)?;
        let (replies, their_replies) = io::pipe().map_err(&unprepared)?;
        let nowhere = File::options().write(true).open("NUL").map_err(&unprepared)?;
        let job = if fallbacks.has(&NESTED_JOB) { Job::leavable() } else { Job::new() };
        let job = job.map_err(&unprepared)?;
        desktop::guard_users_desktop(who, fallbacks)
            .map_err(failed("close your desktop to the sandbox accounts"))?;
        let name = format!("hedgerow-runner-{:032x}", random_number()?);
        let desktop = (!fallbacks.has(&RUNNER_DESKTOP)).then(|| {
            // Only away from the screen does it need this, for it holds the caller's logon SID.
            let _ = desktop::admit(who, fallbacks);
            Desktop::new(&name, &runner_default_dacl(who))
        });
        let desktop = desktop.transpose().map_err(&unprepared)?;
        let process = log_on(journal, installation, account, |name, password| {
            let logon = Logon {
                name,
                password,
                loads_profile: fallbacks.has(&NO_PROFILE),
                desktop: desktop.as_ref(),
                job: &job,
                streams: [their_orders.as_handle(), their_replies.as_handle(), nowhere.as_handle()],
            };
            logon.start(&invocation)
        })?;
        drop((their_orders, their_replies));

        let ((answered, answers), (exited, exits)) = (mpsc::channel(), mpsc::channel());
        let runner = Self {
            process,
            job,
            _desktop: desktop,
            orders: orders.into(),
            answers: answers.into(),
            exits: exits.into(),
            left_running: Arc::default(),
            spending: Arc::default(),
        };
        let left_running = Arc::clone(&runner.left_running);
        let spending = Arc::clone(&runner.spending);
        std::thread::Builder::new()
            .spawn(move || listen(replies, &answered, &exited, &left_running, &spending))
            .map_err(&unprepared)?;
        {
            // If it is gone or of another release, its answer says so better than these would.
            let orders = &*locked(&runner.orders);
            let _ =
                protocol::greet(orders).and_then(|()| protocol::send(orders, &(who, fallbacks)));
        }
        runner.answer(&locked(&runner.answers))?;
        Ok(runner)
    }

    pub(crate) fn give(&self, handle: impl AsHandle) -> io::Result<SentHandle> {
        self.process.give(handle)
    }

    /// For an order that has no answer. A runner that is gone needs none.
    pub(crate) fn tell(&self, order: &Order) {
        let _ = protocol::send(&*locked(&self.orders), order);
    }

    pub(crate) fn ask(&self, order: &Order) -> Result<()> {
        let answers = locked(&self.answers);
        match protocol::send(&*locked(&self.orders), order) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(Error::system("pass the command to the runner", error)
                    .with_remedy("shorten its environment"))
            }
            _ => self.answer(&answers),
        }
    }

    fn answer(&self, answers: &Receiver<Result<()>>) -> Result<()> {
        self.receive(answers, TIME_TO_ANSWER)?.unwrap_or_else(|| Err(self.lost()))
    }

    /// The command's exit code, if it ends within `limit`.
    pub(crate) fn wait(&self, limit: Option<Duration>) -> Result<Option<u32>> {
        self.receive(&locked(&self.exits), limit.unwrap_or(Duration::MAX))
    }

    /// A process that an embedder started during the logon may have inherited the runner's end
    /// of the pipe, which then outlives the runner. So this watches the process too.
    fn receive<T>(&self, messages: &Receiver<T>, limit: Duration) -> Result<Option<T>> {
        let started = Instant::now();
        loop {
            let had_ended =
                self.process.wait(Some(Duration::ZERO)).is_ok_and(|code| code.is_some());
            let left = limit.saturating_sub(started.elapsed());
            match messages.recv_timeout(left.min(TIME_TO_EXIT)) {
                Ok(message) => return Ok(Some(message)),
                Err(RecvTimeoutError::Timeout) if left <= TIME_TO_EXIT => return Ok(None),
                Err(RecvTimeoutError::Timeout) if !had_ended => {}
                Err(_) => return Err(self.lost()),
            }
        }
    }

    fn lost(&self) -> Error {
        let code = self.process.wait(Some(TIME_TO_EXIT)).ok().flatten();
        self.end();
        let how =
            code.map_or("stopped answering".to_owned(), |code| format!("ended with {code:#x}"));
        let remedy = match code {
            Some(FAILED_TO_INITIALISE) => NO_DESKTOP,
            _ => "unless it was ended on purpose, check antivirus rules and run `hedgerow setup`",
        };
        Error::new(
            ErrorKind::System,
            format!("{RUNNER} {how}, and any command went with it"),
            remedy,
        )
    }

    /// Ends the runner and any command, and waits until they are gone.
    pub(crate) fn end(&self) {
        self.process.kill();
        let _ = self.job.end();
        let _ = self.process.wait(Some(TIME_TO_EXIT));
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.end();
    }
}

/// Returns when the runner has gone, which hangs up on both channels.
fn listen(
    replies: PipeReader,
    answered: &Sender<Result<()>>,
    exited: &Sender<u32>,
    left_running: &Mutex<Vec<String>>,
    spending: &Mutex<Spending>,
) {
    let relay = || -> io::Result<()> {
        protocol::expect_greeting(&replies)?;
        loop {
            // Nobody listens only once the runner has been dropped, and so ended.
            let _ = match protocol::receive(&replies)? {
                Reply::Done => answered.send(Ok(())).ok(),
                Reply::Failed(error) => answered.send(Err(error)).ok(),
                Reply::Exited(code) => exited.send(code).ok(),
                Reply::Spent(spent) => {
                    *locked(spending) = spent;
                    continue;
                }
                Reply::LeftRunning(programs) => {
                    *locked(left_running) = programs;
                    continue;
                }
            };
        }
    };
    if let Some(error) = relay().err().filter(|error| error.kind() == io::ErrorKind::InvalidData) {
        let _ = answered.send(Err(broken(format!("{RUNNER} does not match: {error}"))));
    }
}
