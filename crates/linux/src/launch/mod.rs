//! The caller's side: plan, and hand the plan to a helper.

mod helper_process;
pub(crate) mod probe;
mod running;
mod takeover;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use hedgerow_backend::budget::settle_budget;
use hedgerow_backend::{Launched, Request};
use hedgerow_policy::history::Notice;
use hedgerow_policy::{Error, Result};
use hedgerow_unix::channel::MOST_DESCRIPTORS;
use rustix::fs::FileType;

use self::helper_process::Helper;
use crate::budget::cgroup::{Cgroup, CgroupParent};
use crate::plan::{Machine, Plan, Supervision, budget};
use crate::protocol::{Failure, Job, Orders, Recorded};
use crate::sys::descriptors;

/// Starts a confined command. `on_no_namespaces` hears why, if they turn out to be withheld.
pub(crate) fn launch(
    mut request: Request,
    machine: Machine,
    on_no_namespaces: impl Fn(&str),
) -> Result<Launched> {
    require_room_for_descriptors(request.description.policy.keep_fds.len())?;
    let passed = passed_descriptors(&mut request)?;
    let (numbers, files): (Vec<i32>, Vec<BorrowedFd>) =
        passed.iter().map(|(number, file)| (*number, file.as_fd())).unzip();
    let mut machine = probe::with_streams(machine, &files[..3]);
    let mut unshadowed: Vec<PathBuf> = Vec::new();
    loop {
        let description = &request.description;
        let policy = &*description.policy;
        let cgroup =
            CgroupParent::find(&policy.budget).and_then(|parent| parent.make(&policy.budget).ok());
        machine.has_cgroup = cgroup.is_some();
        // A cgroup that seemed to be within reach may not have been.
        request.meter.account().limits =
            settle_budget(policy, |resource| budget::gap(policy, resource, machine.has_cgroup))?;
        let plan = Plan::new(description, &machine)?;
        let (backend, guarantees) = (plan.backend, plan.guarantees(policy)?);
        // The caller knows of the case that the user asked for.
        if plan.is_confined && plan.supervision != Supervision::Own && !policy.unsupervised {
            (request.on_change)(hedgerow_policy::Change::Unwatched);
        }
        let is_supervised = plan.supervision == Supervision::Own;
        if let Some(on_notices) = request.on_notices.as_ref().filter(|_| !is_supervised) {
            on_notices(&[if machine.is_enclosed { Notice::Enclosed } else { Notice::Unwatched }]);
        }
        let job = Job {
            recorded: (is_supervised && request.on_notices.is_some()).then(|| Recorded {
                workspace: policy.workspace.clone(),
                other_roots: policy.other_recorded_roots(),
            }),
            environment: plan.environment(description),
            plan,
            program: description.program.clone(),
            arguments: description.arguments.clone(),
            current_dir: description.current_dir.clone().into(),
            timeout: description.timeout,
            cgroup: cgroup.as_ref().map(|cgroup| cgroup.path().into()),
            descriptors: numbers.clone(),
            ignores_sigpipe: takeover::began_ignoring_sigpipe(),
        };
        // A copy of this process would have the secrets in its memory and its environment.
        let may_fork = request.is_foreground && policy.secrets.is_empty();
        match Helper::start(policy, Orders::Run(Box::new(job)), &files, may_fork)? {
            Ok(helper) => {
                cgroup.into_iter().for_each(Cgroup::leave_to_the_keeper);
                return Ok(Launched {
                    backend,
                    guarantees,
                    tree: running::watch(helper, request)?,
                });
            }
            Err(Failure::Fatal(error)) => return Err(error),
            Err(Failure::NoNamespaces(why)) => {
                on_no_namespaces(&why);
                machine.no_namespaces = Some(why);
                unshadowed.extend_from_slice(&request.description.shadowed);
                do_without(&unshadowed, &mut request)?;
            }
            Err(Failure::NoShadows(folders)) => {
                unshadowed.extend(folders.into_iter().map(PathBuf::from));
                do_without(&unshadowed, &mut request)?;
            }
            Err(Failure::NoSupervisor(why)) => machine.no_supervisor = Some(why),
        }
    }
}

fn do_without(unshadowed: &[PathBuf], request: &mut Request) -> Result<()> {
    request.description.shadowed.clear();
    request.description.to_catch_up.clear();
    let rearrange = request.without_shadows.as_ref();
    rearrange.map_or(Ok(()), |rearrange| rearrange(&mut request.description, unshadowed))
}

/// The supervisor opens its own after the command has started, when it is too late to refuse.
fn require_room_for_descriptors(kept: usize) -> Result<()> {
    let needed = 32 + 2 * kept as u64;
    match rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum {
        Some(most) if most < needed => Err(Error::refused(
            format!("a process may have only {most} open files here, and a run needs {needed}"),
            "raise the hard limit, which `ulimit -Hn` shows",
        )),
        _ => Ok(()),
    }
}

/// The command's descriptors with their numbers, the standard streams first.
fn passed_descriptors(request: &mut Request) -> Result<Vec<(i32, OwnedFd)>> {
    let mut kept: Vec<i32> = request
        .description
        .policy
        .keep_fds
        .iter()
        .copied()
        .filter(|number| !(0..3).contains(number))
        .collect();
    kept.sort_unstable();
    kept.dedup();
    if kept.len() + 3 > MOST_DESCRIPTORS {
        return Err(Error::settings(
            "too many descriptors to keep",
            format!("keep at most {}", MOST_DESCRIPTORS - 3),
        ));
    }
    // Before any copy is made, which could take the number of one that is not open.
    hedgerow_unix::require_open(&kept)?;
    let streams = request.streams.iter_mut().map(|stream| stream.take().map(OwnedFd::from));
    let chosen = (0..).zip(streams).chain(kept.into_iter().map(|number| (number, None)));
    let pass = |(number, file): (i32, Option<OwnedFd>)| {
        let file = file
            .map_or_else(|| descriptors::duplicate(number, 3), Ok)
            .map_err(|errno| Error::system(format_args!("pass on descriptor {number}"), errno))?;
        // Paths from such a descriptor would lead through the host's tree, past every mask.
        if rustix::fs::fstat(&file).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir())
        {
            return Err(Error::refused(
                format!("descriptor {number} is a folder"),
                "pass its path to the command instead",
            ));
        }
        Ok((number, file))
    };
    chosen.map(pass).collect()
}
