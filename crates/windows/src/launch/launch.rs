//! Starting a confined command, in either mode.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle};
use std::path::Path;
use std::sync::Arc;

use hedgerow_policy::launch::{Launched, Request};
use hedgerow_policy::{Folders, Result};
use hedgerow_proxy::Proxy;

use super::local::{Local, unseen_console};
use super::session::Session;
use super::tree::{Command, supervise};
use super::{elevated, failed, plan_for, ports, program, random_number};
use crate::acl::manager::Prepared;
use crate::file_system::{FileSystem, cannot};
use crate::plan::environment::stubs_folder;
use crate::plan::{Plan, Restriction};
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

/// Starts a confined command.
pub fn launch(mut request: Request) -> Result<Launched> {
    let streams = streams(std::mem::take(&mut request.streams));
    let streams = streams.map_err(failed("open the command's streams"))?;
    let (policy, session) = (&request.policy, Session::open()?);
    let backend = session.backend(policy.backend)?;
    let plan = plan_for(policy, backend)?;
    let guarantees = policy.settle(plan.guarantees())?;
    if plan.is_elevated {
        session.enrolled()?.check_ports(&policy.network)?;
    }
    if plan.has_stubs() {
        write_stubs(&policy.folders)?;
    }
    let proxy = (!policy.network.open).then(|| {
        let variables = std::env::vars_os().collect();
        Proxy::new(&policy.network, &variables, request.denials.clone(), request.ask.clone())
    });
    let endpoint = proxy.as_ref().map(|proxy| match &session.enrolment {
        Some(setup) if plan.is_elevated => proxy.listen_on(ports::open_listener(&setup.ports)?),
        _ => proxy.listen(),
    });
    let endpoint = endpoint.transpose().map_err(failed("start the proxy"))?;
    let environment = plan.environment(backend, endpoint);
    let found = program::find(&request.program, &environment, &request.current_dir)?;
    let invocation =
        program::invocation(&found, &request.arguments, &environment, &request.current_dir)?;
    if policy.is_unconfined() {
        let command = start_here(&invocation, None, &streams)?;
        return Ok(Launched {
            backend,
            guarantees,
            tree: supervise(command, policy.timeout, || ())?,
        });
    }

    let run = format!("{:032x}", random_number()?);
    let state = &policy.folders.state;
    let prepared = session
        .with_acls(state, None, &*request.progress, |manager| manager.prepare(&plan, &run))?;
    prepared.leftovers.iter().for_each(|denial| request.denials.record(denial.clone()));
    let guarantees = policy.settle(prepared.guarantees.clone());
    let mut stage = Stage { session, prepared, watches: Vec::new(), desktop: None, runner: None };
    let started =
        guarantees.and_then(|kept| Ok((kept, stage.start(&plan, &run, invocation, streams)?)));
    if started.is_ok() && plan.is_elevated {
        // Best effort: `doctor` shows how far it has come.
        let _ = elevated::grant_reading_later(&stage.session, &plan);
    }
    let limit = policy.timeout;
    match started {
        Ok((guarantees, command)) => {
            let tree = supervise(command, limit, move || {
                drop(proxy);
                stage.clear(&request);
            })?;
            Ok(Launched { backend, guarantees, tree })
        }
        Err(error) => {
            stage.clear(&request);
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
        plan: &Plan,
        run: &str,
        invocation: Invocation,
        streams: [File; 3],
    ) -> Result<Box<dyn Command>> {
        let who = self.session.principals().under(plan);
        let mut restriction =
            Restriction::new(&who, &self.prepared.rules, &Sid::synthetic(&[run.as_bytes()]));
        let token = Token::own().map_err(failed("open this process's token"))?;
        if plan.is_full_access() {
            let groups = token.enabled_groups().map_err(failed("list your groups"))?;
            restriction = restriction.with_full_access([vec![who.user.clone()], groups].concat());
        }
        if !plan.is_elevated && !desktop::is_interactive() {
            desktop::set_admitted(&who, true);
        }
        let desktop = Desktop::new(&format!("hedgerow-{run}"), &restriction.descriptor());
        let desktop = &self.desktop.insert(desktop.map_err(failed("make a private desktop"))?).name;
        let Some(accounts) = &who.accounts else {
            return start_here(&invocation, Some((&restriction, desktop)), &streams);
        };

        for root in self.prepared.shared_roots() {
            self.watches.push(Watch::start(root).map_err(cannot("watch", root))?);
        }
        let role = Role::of(&plan.policy.network);
        let runner = Arc::new(self.session.start_runner(&plan.policy.folders.state, role)?);
        self.runner = Some((role, Arc::clone(&runner)));
        let logons = token.logons().map_err(failed("find your logon SID"))?;
        let restriction = restriction.for_account(role.sid(accounts), &logons);
        let open_ports = (role == Role::Offline).then_some(&self.session.enrolled()?.ports);
        elevated::start(runner, invocation, (restriction, desktop), streams, open_ports)
    }

    fn clear(self, request: &Request) {
        let Self { session, prepared, watches, runner, .. } = self;
        let changed: BTreeSet<_> = watches.into_iter().flat_map(Watch::finish).collect();
        let (policy, progress) = (&request.policy, &*request.progress);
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

fn start_here(
    invocation: &Invocation,
    limits: Option<(&Restriction, &str)>,
    streams: &[File; 3],
) -> Result<Box<dyn Command>> {
    let console = (!console::is_attached()).then(unseen_console).transpose();
    let console = console.map_err(failed("make a console"))?;
    let streams = streams.each_ref().map(|stream| Some(stream.as_handle()));
    Ok(Box::new(Local::start(invocation, limits, streams, console)?))
}

/// Fills in the caller's own streams. A program with no console may have none.
fn streams([input, output, errors]: [Option<File>; 3]) -> io::Result<[File; 3]> {
    let or_own = |given: Option<File>, own: BorrowedHandle| match given {
        Some(file) => Ok(file),
        None if own.as_raw_handle().is_null() => File::options().read(true).write(true).open("NUL"),
        None => own.try_clone_to_owned().map(File::from),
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
