//! A command that a runner starts, as a sandbox account.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hedgerow_backend::budget::Spending;
use hedgerow_policy::Result;
use windows_sys::Win32::System::Threading::{
    BELOW_NORMAL_PRIORITY_CLASS, CREATE_BREAKAWAY_FROM_JOB, DETACHED_PROCESS,
};

use super::relay::Relay;
use super::session::{Session, system_folders};
use super::tree::{Audience, Command};
use super::{ports, program};
use crate::acl::{Granter, Journal, reading};
use crate::plan::{Plan, Restriction};
use crate::plumbing::{failed, locked};
use crate::runner::client::Runner;
use crate::runner::protocol::{Interrupt, Invocation, Order, Start};
use crate::setup::enrolment::SETUP;
use crate::setup::network::Ports;
use crate::win32::startup::Startup;
use crate::win32::{Windows, console};

struct Remote {
    runner: Arc<Runner>,
    relay: Option<Relay>,
}

/// With no `audience`, the command gets no pseudo-console. With `open_ports`, the runner first
/// proves that some other port is blocked.
pub(super) fn start(
    runner: Arc<Runner>,
    invocation: Invocation,
    (restriction, desktop): (Restriction, &str),
    (streams, audience): ([File; 3], Option<Audience>),
    open_ports: Option<&Ports>,
) -> Result<Box<dyn Command>> {
    // A console cannot be handed to another account, so something has to stand in for it.
    let unshared = failed("share the console");
    let (streams, copier) = match audience {
        Some(_) => (streams, None),
        None => Relay::through_pipe(streams).map_err(&unshared)?,
    };
    let mut given = [None; 3];
    // The self-check's terminal stands for all three, as the user's usually does.
    let is_terminal =
        |stream: &File| audience == Some(Audience::UnseenTerminal) || console::is_console(stream);
    for (stream, given) in
        streams.into_iter().zip(&mut given).filter(|(stream, _)| !is_terminal(stream))
    {
        *given = Some(runner.give(stream).map_err(failed("pass a stream to the runner"))?);
    }
    let relay = match audience {
        Some(Audience::UnseenTerminal) => Some(Relay::unseen(&runner)),
        _ => given.contains(&None).then(|| Relay::start(&runner, given[0].is_none())),
    };
    let (relay, terminal) = relay.transpose().map_err(&unshared)?.unzip();
    let relay = relay.or(copier);

    let listener = open_ports.and_then(ports::closed);
    let closed_port = listener.as_ref().map(|(port, _)| *port);
    let desktop = desktop.to_owned();
    let start = Start { invocation, restriction, desktop, streams: given, terminal, closed_port };
    let remote = Remote { runner, relay };
    match remote.runner.ask(&Order::Start(Box::new(start))) {
        Ok(()) => Ok(Box::new(remote)),
        Err(error) => {
            remote.runner.end();
            remote.relay.iter().for_each(Relay::finish);
            Err(error)
        }
    }
}

impl Command for Remote {
    fn wait(&self, limit: Option<Duration>) -> Result<Option<u32>> {
        let ended = self.runner.wait(limit);
        self.relay.iter().filter(|_| ended != Ok(None)).for_each(Relay::finish);
        ended
    }

    fn left_running(&self) -> Vec<String> {
        locked(&self.runner.left_running).clone()
    }

    fn spending(&self) -> Spending {
        *locked(&self.runner.spending)
    }

    fn kill(&self) {
        self.runner.tell(&Order::Kill);
    }

    fn set_paused(&self, is_paused: bool) -> bool {
        self.relay.iter().for_each(|relay| relay.set_paused(is_paused));
        self.runner.ask(&Order::Pause(is_paused)).is_ok()
    }

    fn forward(&self, interrupt: Interrupt) {
        self.runner.tell(&Order::Interrupt(interrupt));
    }
}

/// Lets the accounts read the user's tools, and has a detached process see to the rest of the
/// profile, unless that is done.
pub(super) fn grant_reading(session: &Session, plan: &Plan, progress: &dyn Fn(&str)) -> Result<()> {
    let state = &plan.policy.folders.state;
    let hour = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / 3600;
    let task = reading::Task::new(&Windows, plan, &system_folders(), hour);
    let journal = &Journal::new(&Windows, state);
    task.grant_tools(&Granter { journal, who: &session.principals(), progress });
    if !task.post(journal).map_err(failed("note what is to be readable"))? {
        return Ok(());
    }
    let worker = session.installation.folder.join(SETUP);
    let invocation =
        program::helper_invocation(&worker, &["--grant-reading".into(), state.into()])?;
    let start = |flags| -> io::Result<_> {
        let flags = flags | DETACHED_PROCESS | BELOW_NORMAL_PRIORITY_CLASS;
        Startup { flags, ..Startup::default() }.start(&invocation)
    };
    // Inside a job that it may not leave, it may be cut short, and then the next run resumes.
    let started = start(CREATE_BREAKAWAY_FROM_JOB).or_else(|_| start(0));
    started.map(drop).map_err(failed("start granting read access"))
}
