//! Starting a command in a process security environment, and clearing up after it.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::os::windows::io::AsHandle;
use std::path::PathBuf;

use hedgerow_backend::checkup::Fallbacks;
use hedgerow_backend::{Launched, Level, Request};
use hedgerow_policy::text::{shell_word, shown};
use hedgerow_policy::{Action, BackendName, Denial, Entry, Error, Origin, Policy, Result};

use super::files::Drive;
use super::plan::{Facts, Plan};
use super::refusals::Tally;
use super::win32::{self, Api, SecurityEnvironment, Trace};
use crate::launch::local::{Console, Local};
use crate::launch::session::current_user;
use crate::launch::tree::{Audience, Command, supervise};
use crate::launch::{program, start};
use crate::plumbing::{failed, random_number};
use crate::runner::protocol::Invocation;
use crate::win32::desktop::Desktop;
use crate::win32::startup::Startup;
use crate::win32::system;

pub(super) fn facts() -> Facts {
    Facts {
        drives: win32::local_drives().iter().filter_map(|root| Drive::at(root)).collect(),
        has_trace: Api::get().is_ok_and(Api::has_trace),
    }
}

/// The command runs as the user, and so shares their console whoever watches.
pub(super) fn launch(mut request: Request, fallbacks: &Fallbacks, _: Audience) -> Result<Launched> {
    let api = Api::get()?;
    let streams = start::streams(std::mem::take(&mut request.streams))?;
    let (backend, description) = (BackendName::Container, &request.description);
    let policy = &*description.policy;
    let plan = Plan::new(policy, &facts(), fallbacks)?;
    let mut guarantees = hedgerow_backend::settle(policy, plan.guarantees())?;

    let (mut variables, mut proxy_port) = (description.environment.clone(), 0);
    let listener = || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        proxy_port = listener.local_addr()?.port();
        Ok(listener)
    };
    request.listen(listener, &mut variables)?;
    let mut environment = plan.environment(&variables);
    let windows = system::known_folder(system::WINDOWS).map_err(failed("find Windows"))?;
    // Windows starts nothing in a container without it.
    environment.set_default("SystemRoot", &windows);
    let breaks_msys = (!policy.is_unconfined()).then_some(backend);
    let invocation = program::described(description, environment, breaks_msys)?;

    let terms = (description.timeout, request.denials.clone(), request.meter.clone());
    if policy.is_unconfined() {
        let tree = supervise(start::start_unconfined(&invocation, &streams)?, terms, || ())?;
        return Ok(Launched { backend, guarantees, tree });
    }
    let mut stage = Stage::new(api, &plan, proxy_port)?;
    if plan.has_trace {
        // It only explains what is refused, so the command can do without.
        match stage.environment.trace() {
            Ok(trace) => stage.trace = Some(trace),
            Err(error) => {
                let gap = format!("the trace of refused writes did not start: {error}");
                guarantees.denials_seen.lower(Level::Partial, &gap);
            }
        }
    }
    let command = stage.start(&invocation, &streams)?;
    let tree = supervise(command, terms, move || stage.clear(request, windows))?;
    Ok(Launched { backend, guarantees, tree })
}

/// What lasts as long as the command does. It ends in the order of the fields.
struct Stage {
    trace: Option<Trace>,
    environment: SecurityEnvironment,
    desktop: Option<Desktop>,
    _held: Vec<File>,
    /// Absent paths that the user guards, which the library's check after the run leaves alone.
    vacancies: Vec<PathBuf>,
}

impl Stage {
    fn new(api: &'static Api, plan: &Plan, proxy_port: u16) -> Result<Self> {
        let hold = |path: &PathBuf| {
            win32::hold(path).map_err(|error| {
                Error::system(format_args!("keep {} from being moved", shown(path)), error)
                    .with_remedy("close the program that is moving or deleting it, and try again")
            })
        };
        let held = plan.files.held.iter().map(hold).collect::<Result<_>>()?;
        let desktop = || {
            let name = format!("hedgerow-{:032x}", random_number()?);
            win32::desktop(&name, &current_user()?).map_err(failed("make a private desktop"))
        };
        let desktop = plan.has_own_desktop().then(desktop).transpose()?;
        let asked = plan.files.vacancies.iter().filter(|rule| rule.origin != Origin::Default);
        Ok(Self {
            trace: None,
            environment: api.create(&plan.specification(proxy_port).encode())?,
            desktop,
            _held: held,
            vacancies: asked.map(|rule| rule.path.clone()).collect(),
        })
    }

    fn start(&self, invocation: &Invocation, streams: &[File; 3]) -> Result<Box<dyn Command>> {
        let streams = streams.each_ref().map(|stream| Some(stream.as_handle()));
        let attribute = Some(self.environment.attribute());
        let desktop = self.desktop.as_ref().map(|desktop| &*desktop.name);
        let create = |startup: Startup, job: &_| {
            Startup { attribute, desktop, ..startup }.start_then_join(invocation, job)
        };
        Ok(Box::new(Local::start_by(create, true, invocation, streams, Console::usual())?))
    }

    fn clear(mut self, request: Request, windows: PathBuf) {
        drop(request.proxy);
        let policy = &*request.description.policy;
        for path in self.vacancies.iter().filter(|path| Entry::at(path) != Entry::Absent) {
            let target = path.to_string_lossy();
            let rule = "guarded by your rule, but it was absent and has been created";
            let remedy = format!("check {}, and remove it if it is not yours", shell_word(&target));
            request.denials.record(Denial::new(Action::Write, target, rule, remedy));
        }
        match self.trace.take().map(|trace| refusals(trace, policy)) {
            Some(Ok(tally)) => {
                let denials = tally.denials(&policy.paths, &windows);
                denials.into_iter().for_each(|denial| request.denials.record(denial));
            }
            Some(Err(error)) => {
                (request.progress)(&format!("cannot tell which paths were refused: {error}"));
            }
            None => {}
        }
    }
}

fn refusals(trace: Trace, policy: &Policy) -> std::io::Result<Tally> {
    // Where no other run can forge it.
    std::fs::create_dir_all(&policy.folders.state)?;
    let folder = tempfile::TempDir::with_prefix_in("trace-", &policy.folders.state)?;
    let file = folder.path().join("refusals.etl");
    trace.deliver(&file)?;
    let mut tally = Tally::new(win32::devices());
    win32::read_refusals(&file, &mut |object, mask| tally.add(object, mask))?;
    Ok(tally)
}
