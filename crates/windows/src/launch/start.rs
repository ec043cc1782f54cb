//! Starting a confined command, in either mode.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle};
use std::path::Path;
use std::sync::Arc;

use hedgerow_backend::checkup::Fallbacks;
use hedgerow_backend::{Guarantees, Launched, Request};
use hedgerow_policy::{Folders, Result};

use super::local::{Console, Limits, Local, unseen_console};
use super::session::{self, Session};
use super::tree::{Audience, Command, supervise};
use super::{elevated, ports, program};
use crate::acl::manager::Prepared;
use crate::file_system::{FileSystem, cannot};
use crate::plan::departures::{NO_LOGON_SID, PSEUDO_CONSOLE, departures};
use crate::plan::environment::stubs_folder;
use crate::plan::{Plan, Restriction};
use crate::plumbing::{failed, random_number};
use crate::runner::client::Runner;
use crate::runner::protocol::Invocation;
use crate::security::Sid;
use crate::setup::enrolment::Role;
use crate::win32::desktop::{self, Desktop};
use crate::win32::token::Token;
use crate::win32::watch::Watch;
use crate::win32::{Windows, console};

const STUB: &str =
    "@echo hedgerow: the network is off. Allow a host with --allow-host. 1>&2\r\n@exit /b 255\r\n";

/// Starts a confined command, with `fallbacks` in their proven forms.
pub(crate) fn launch(request: Request, fallbacks: &Fallbacks) -> Result<Launched> {
    launch_for(request, fallbacks, Audience::AsStreamsSay)
}

pub(crate) fn launch_for(
    mut request: Request,
    fallbacks: &Fallbacks,
    audience: Audience,
) -> Result<Launched> {
    let streams = streams(std::mem::take(&mut request.streams))?;
    let description = &request.description;
    let (policy, session) = (&*description.policy, Session::open()?);
    let backend = session.backend(policy.backend)?;
    let plan = session.plan(policy, &description.also_visible, backend)?;
    let settle = |mut guarantees: Guarantees| {
        fallbacks.lower(&departures(backend), &mut guarantees);
        hedgerow_backend::settle(policy, guarantees)
    };
    let guarantees = settle(plan.guarantees())?;
    if plan.is_elevated {
        session.enrolled()?.check_ports(&policy.network)?;
    }
    if plan.has_stubs() {
        write_stubs(&policy.folders)?;
    }
    let listener = || match &session.enrolment {
        Some(setup) if plan.is_elevated => ports::open_listener(&setup.ports),
        _ => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)),
    };
    let mut variables = description.environment.clone();
    request.listen(listener, &mut variables)?;
    let environment = session::environment(&plan, backend, &variables);
    let breaks_msys = (!plan.is_elevated && !plan.is_full_access()).then_some(backend);
    let invocation = program::described(description, environment, breaks_msys)?;
    let terms = (description.timeout, request.denials.clone(), request.meter.clone());
    if policy.is_unconfined() {
        let command = start_unconfined(&invocation, &streams)?;
        return Ok(Launched { backend, guarantees, tree: supervise(command, terms, || ())? });
    }

    let run = format!("{:032x}", random_number()?);
    let state = &policy.folders.state;
    let prepared = session
        .with_acls(state, None, &*request.progress, |manager| manager.prepare(&plan, &run))?;
    prepared.leftovers.iter().for_each(|denial| request.denials.record(denial.clone()));
    let guarantees = settle(prepared.guarantees.clone());
    let mut stage = Stage { session, prepared, watches: Vec::new(), desktop: None, runner: None };
    let started = guarantees.and_then(|kept| {
        if plan.is_elevated {
            // Best effort: `doctor` shows how far it has come.
            let _ = elevated::grant_reading(&stage.session, &plan, &*request.progress);
        }
        Ok((kept, stage.start((&plan, fallbacks), &run, invocation, (streams, audience))?))
    });
    match started {
        Ok((guarantees, command)) => {
            let tree = supervise(command, terms, move || {
                stage.clear(request);
            })?;
            Ok(Launched { backend, guarantees, tree })
        }
        Err(error) => {
            stage.clear(request);
            Err(error)
        }
    }
}

/// What lasts as long as a confined command does.
struct Stage {
    session: Session,
    prepared: Prepared<<Windows as FileSystem>::Lock>,
    watches: Vec<Watch>,
    desktop: Option<Desktop>,
    runner: Option<(Role, Arc<Runner>)>,
}

impl Stage {
    fn start(
        &mut self,
        (plan, fallbacks): (&Plan, &Fallbacks),
        run: &str,
        invocation: Invocation,
        (streams, audience): ([File; 3], Audience),
    ) -> Result<Box<dyn Command>> {
        let who = self.session.principals().under(plan);
        let mut restriction =
            Restriction::new(&who, &self.prepared.rules, &Sid::synthetic(&[run.as_bytes()]));
        let token = Token::own().map_err(failed("open this process's token"))?;
        if plan.is_full_access() {
            let groups = token.enabled_groups().map_err(failed("list your groups"))?;
            restriction = restriction.with_full_access([vec![who.user.clone()], groups].concat());
        }
        let role = Role::of(&plan.policy.network);
        let account = who.accounts.as_ref().map(|accounts| role.sid(accounts));
        let logons = token.logons().map_err(failed("find your logon SID"))?;
        let restriction = restriction.in_forms(fallbacks, account, &logons);
        if plan.is_elevated || !desktop::is_interactive() {
            let admitted = desktop::admit(&who, fallbacks);
            // A command that keeps the logon SID has these rights without an entry.
            if plan.is_elevated && !fallbacks.has(&NO_LOGON_SID) {
                admitted?;
            }
        }
        let desktop = Desktop::new(&format!("hedgerow-{run}"), &restriction.descriptor());
        let desktop = &self.desktop.insert(desktop.map_err(failed("make a private desktop"))?).name;
        if account.is_none() {
            let console = match console::is_attached() && audience == Audience::AsStreamsSay {
                true => Console::Shared,
                false if fallbacks.has(&PSEUDO_CONSOLE) => Console::Own,
                false => Console::Pseudo(unseen_console().map_err(failed("make a console"))?),
            };
            let limits = Limits { restriction: &restriction, desktop, leaves_outer_jobs: false };
            return start_here(&invocation, Some(limits), &streams, console);
        }

        for root in self.prepared.shared_roots() {
            self.watches.push(Watch::start(root).map_err(cannot("watch", root))?);
        }
        let state = &plan.policy.folders.state;
        let runner = Arc::new(self.session.start_runner(state, role, fallbacks)?);
        self.runner = Some((role, Arc::clone(&runner)));
        let open_ports = (role == Role::Offline).then_some(&self.session.enrolled()?.ports);
        let audience = (!fallbacks.has(&PSEUDO_CONSOLE)).then_some(audience);
        elevated::start(runner, invocation, (restriction, desktop), (streams, audience), open_ports)
    }

    fn clear(self, request: Request) {
        drop(request.proxy);
        let Self { session, prepared, watches, runner, .. } = self;
        let changed: BTreeSet<_> = watches.into_iter().flat_map(Watch::finish).collect();
        let (policy, progress) = (&request.description.policy, &*request.progress);
        let mut found = Vec::new();
        let cleared =
            session.with_acls(&policy.folders.state, runner.clone(), progress, |manager| {
                manager.clear_up(prepared, changed, &policy.paths, &mut found)
            });
        runner.iter().for_each(|(_, runner)| runner.end());
        found.into_iter().for_each(|denial| request.denials.record(denial));
        if let Err(error) = cleared {
            progress(&format!("cannot clear up, which the next run will retry: {error}"));
        }
    }
}

pub(crate) fn start_unconfined(
    invocation: &Invocation,
    streams: &[File; 3],
) -> Result<Box<dyn Command>> {
    start_here(invocation, None, streams, Console::usual())
}

fn start_here(
    invocation: &Invocation,
    limits: Option<Limits>,
    streams: &[File; 3],
    console: Console,
) -> Result<Box<dyn Command>> {
    let streams = streams.each_ref().map(|stream| Some(stream.as_handle()));
    Ok(Box::new(Local::start(invocation, limits, streams, console)?))
}

/// Fills in the caller's own streams. A program with no console may have none.
pub(crate) fn streams([input, output, errors]: [Option<File>; 3]) -> Result<[File; 3]> {
    let or_own = |given: Option<File>, own: BorrowedHandle| {
        let stream = match given {
            Some(file) => Ok(file),
            None if own.as_raw_handle().is_null() => {
                File::options().read(true).write(true).open("NUL")
            }
            None => own.try_clone_to_owned().map(File::from),
        };
        stream.map_err(failed("open the command's streams"))
    };
    Ok([
        or_own(input, io::stdin().as_handle())?,
        or_own(output, io::stdout().as_handle())?,
        or_own(errors, io::stderr().as_handle())?,
    ])
}

fn write_stubs(folders: &Folders) -> Result<()> {
    let write = |stub: &Path| match Windows.read(stub) {
        Ok(found) if found == STUB.as_bytes() => Ok(()),
        _ => Windows.write(stub, STUB.as_bytes()).map_err(cannot("write", stub)),
    };
    ["ssh.cmd", "scp.cmd"].iter().try_for_each(|name| write(&stubs_folder(folders).join(name)))
}
