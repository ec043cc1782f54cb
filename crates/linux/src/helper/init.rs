//! Init: builds the sandbox around itself, in order, and starts the command in it.

use std::ffi::{CString, OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;

use hedgerow_backend::Blank;
use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, Result};
use rustix::io::Errno;
use rustix::process::{self, DumpableBehavior, Pid};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::confine::{self, Confinement};
use super::failure::{failed, withheld};
use super::inheritance::Inheritance;
use super::mounting::{self, Overlay};
use super::ports::Ports;
use super::watch::Watch;
use crate::budget::{OomScore, Warden, cgroup};
use crate::plan::{Reach, Supervision};
use crate::protocol::{self, Caller, Event, Failure, Job};
use crate::supervisor::{
    self, Audience, HostTables, Journal, Ledger, Resolver, SupervisedRun, Supervisor, Surroundings,
    TempEntries, Terms, Tracer, TracingRequests,
};
use crate::sys::landlock::Ruleset;
use crate::sys::seccomp::Listener;
use crate::sys::spawn::{Command, Stage};
use crate::tree::Processes;

/// What the keeper brings in from the host.
pub(super) struct Outside {
    /// Closes when the keeper dies.
    pub(super) keeper: UnixStream,
    pub(super) overlays: Vec<Overlay>,
    /// The host's `/proc/net`, to tell a port that the sandbox shuts out from one that is closed.
    pub(super) host_tables: Option<OwnedFd>,
    pub(super) published_by_others: Vec<u16>,
    pub(super) ledger: Option<Ledger>,
    pub(super) cgroup: Option<cgroup::Controls>,
}

pub(super) fn run(
    mut job: Job,
    inheritance: Inheritance,
    outside: Outside,
    caller: &Caller,
) -> std::result::Result<(), Failure> {
    let plan = &job.plan;
    let processes =
        if plan.has_namespaces() { Processes::Namespace } else { Processes::Descendants };
    process::set_child_subreaper(Some(process::getpid())).map_err(failed("adopt orphans"))?;
    let mut ports = Ports::publish(plan, &outside.published_by_others)?;
    let host_tables = outside.host_tables.map(|folder| HostTables::new(folder, plan.limits.reach));
    let spares = confine::reserve_spares(plan);
    let oom_score = OomScore::open();
    mounting::build(&plan.mounts, outside.overlays)?;
    let mut confinement =
        Confinement::new(plan, caller.socket(), &job.descriptors, spares.as_ref())
            .map_err(failed("set up Landlock"))?;
    // Last, since the keeper takes about as long to make it.
    if plan.limits.reach == Reach::Private {
        enter_keepers_network(&outside.keeper)?;
    }
    protocol::send(&outside.keeper, &(), &[]).map_err(failed("reach the keeper"))?;
    ports.open_inside(plan)?;

    // Where nothing listens, the discard port still keeps the user's own proxy out of sight.
    Blank::ProxyPort.fill(&mut job.environment, ports.proxy.unwrap_or(9));

    let terms = Terms {
        limits: plan.limits.clone(),
        granted: std::mem::take(&mut confinement.granted),
        inherited: std::mem::take(&mut confinement.inherited),
        proxy: ports.proxy,
    };
    let enclosing = (plan.supervision == Supervision::Enclosing)
        .then(|| supervisor::hand_over(&terms))
        .transpose()?;
    let is_supervisor = plan.supervision == Supervision::Own;
    let temp_entries = if is_supervisor { TempEntries::restore(&plan.limits) } else { Vec::new() };
    let recorded = job.recorded.take();
    let mut warden = Warden::new(&job, processes, outside.cgroup);
    let (command, listener) =
        start_command(&job, &inheritance, &confinement, warden.cgroup_entrance(), oom_score)
            .inspect_err(|_| temp_entries.iter().for_each(TempEntries::put_away))?;
    let journal = recorded.map(|recorded| Journal::new(recorded, caller.clone()));
    let journal = journal.transpose().map_err(failed("begin the journal"))?;
    let run = listener.is_some().then(|| {
        Arc::new(
            SupervisedRun::new(terms, Audience::Caller(caller.clone()), outside.ledger)
                .with_spares(spares)
                .with_temp_entries(temp_entries)
                .with_journal(journal),
        )
    });
    let prepare = |(listener, run): (Listener, Arc<SupervisedRun>)| -> std::io::Result<_> {
        let (tracing, redirects) = (TracingRequests::default(), ports.redirects.clone());
        let tracer = Tracer::new(tracing.clone(), &listener, Arc::clone(&run))?;
        let surroundings = Surroundings {
            processes,
            turnstile: warden.turnstile(),
            tracing,
            host_tables,
            redirects,
            resolver: Resolver::default(),
        };
        Ok((Supervisor::new(listener, run, surroundings)?, tracer))
    };
    let prepared = listener.zip(run.clone()).map(prepare).transpose();
    let (supervisor, tracer) = prepared.map_err(failed("prepare the supervisor"))?.unzip();
    let watch = Watch::new(command, processes, job.timeout, supervisor, tracer)
        .map_err(failed("watch the command"))?;
    let journal = run.as_ref().and_then(|run| run.journal.as_ref());
    caller.tell_or_hang_up(&Event::Started, journal.map(Journal::receipts).as_slice());
    inheritance.release();
    let ending =
        watch.until_the_end(caller, &outside.keeper, ports, run.as_deref(), enclosing, &mut warden);
    run.iter().for_each(|run| run.remove_leftovers());
    journal.into_iter().for_each(Journal::finish);
    let ending = ending.map_err(failed("start the supervisor"))?;
    caller.tell(&Event::Ended(ending, warden.finish()), &[]);
    Ok(())
}

fn enter_keepers_network(keeper: &UnixStream) -> std::result::Result<(), Failure> {
    let (failure, network) =
        protocol::receive::<Option<Failure>>(keeper).map_err(failed("hear from the keeper"))?;
    failure.map_or(Ok(()), Err)?;
    let network =
        network.first().ok_or(Errno::MFILE).map_err(failed("receive the network namespace"))?;
    move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))
        .map_err(withheld("enter a network namespace"))
}

/// Confines this process as far as it can be, and starts the command, confined further.
fn start_command(
    job: &Job,
    inheritance: &Inheritance,
    confinement: &Confinement,
    cgroup_entrance: Option<BorrowedFd>,
    oom_score: OomScore,
) -> std::result::Result<(Pid, Option<Listener>), Failure> {
    let plan = &job.plan;
    let mut capabilities = None;
    if plan.is_confined {
        rustix::thread::set_no_new_privs(true).map_err(failed("forgo new privileges"))?;
        confinement
            .supervisors
            .iter()
            .try_for_each(Ruleset::restrict_this_thread)
            .map_err(failed("confine the supervisor"))?;
        capabilities = Some(confine::drop_capabilities().map_err(failed("drop capabilities"))?);
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .map_err(failed("shut out debuggers"))?;
    }
    let folder = Path::new(&job.current_dir);
    process::chdir(folder).map_err(failed(format_args!("enter {}", shown(folder))))?;
    let file = hedgerow_unix::find_program(&job.program, &job.environment, ".".as_ref())?;
    let variables =
        job.environment.iter().map(|(name, value)| [name.as_os_str(), value].join(OsStr::new("=")));
    let command = Command {
        file: c_string(file.into())?,
        arguments: [&job.program]
            .into_iter()
            .chain(&job.arguments)
            .cloned()
            .map(c_string)
            .collect::<Result<_>>()?,
        environment: variables.map(c_string).collect::<Result<_>>()?,
        blocked_signals: inheritance.blocked_signals,
        // `posix_spawn` leaves the C library's own two signals ignored.
        dispositions: &[
            (libc::SIGPIPE, job.ignores_sigpipe),
            (libc::SIGCHLD, inheritance.ignores_sigchld),
            (32, false),
            (33, false),
        ],
        open_files: inheritance.open_files,
        cgroup_entrance,
        capabilities,
        ruleset: confinement.ruleset.as_ref(),
        filter: &confinement.filter,
        wants_listener: plan.supervision == Supervision::Own,
    };
    oom_score.raised_for(|| command.spawn()).map_err(|(stage, errno)| match stage {
        Stage::Execute => hedgerow_unix::exec_error(&job.program, &errno.into()).into(),
        Stage::Seccomp
            if command.wants_listener
                && !matches!(errno, Errno::MFILE | Errno::NFILE | Errno::NOMEM) =>
        {
            Failure::NoSupervisor(format!("no seccomp listener can be had: {errno}"))
        }
        Stage::Seccomp => failed("install a seccomp filter")(errno),
        Stage::Landlock if errno == Errno::TOOBIG => {
            Error::refused("Landlock allows no more nested sandboxes", "nest fewer runs").into()
        }
        Stage::Landlock => failed("apply Landlock")(errno),
        Stage::Cgroup => failed("enter the run's cgroup")(errno),
        Stage::Prepare => failed("start the command")(errno),
    })
}

fn c_string(text: OsString) -> Result<CString> {
    CString::new(text.as_bytes()).map_err(|_| {
        Error::settings(
            "an argument or variable holds a NUL character",
            "remove it, as no program can receive one",
        )
    })
}
