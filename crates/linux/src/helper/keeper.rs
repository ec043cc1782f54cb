//! The keeper: makes the namespaces, and outlives init to clean up after it.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::{Mode, OFlags};
use rustix::process::{self, Pid, WaitOptions};
use rustix::thread::{CapabilitySet, LinkNameSpaceType, move_into_link_name_space};

use super::failure::{failed, withheld};
use super::inheritance::Inheritance;
use super::init::{self, Outside};
use super::overlays::Claim;
use super::sharing::Membership;
use super::{mounting, upkeep};
use crate::budget::cgroup;
use crate::plan::{Mount, Reach};
use crate::processors::fork_apart;
use crate::protocol::{self, Caller, Event, Failure, Job};
use crate::sys::namespaces::{Namespaces, unshare};
use crate::sys::{self, sockets};
use crate::tree::Processes;

/// Returns in both the keeper and init, when that process is done.
pub(super) fn run(job: Job, inheritance: Inheritance, caller: &Caller) -> Result<(), Failure> {
    let plan = &job.plan;
    let cgroup = job.cgroup.as_ref().map(|path| cgroup::open(path.as_ref())).transpose();
    let (cgroup, cgroup_remover) = cgroup.map_err(failed("open the run's cgroup"))?.unzip();
    let membership = Membership::open(plan);
    let mut claim = Claim::open(plan)?;
    let mut shared_network = None;
    if plan.has_namespaces() {
        let offered = membership.as_ref().filter(|_| plan.limits.reach == Reach::Private);
        let (user, network) = offered.and_then(Membership::namespaces).map(Into::into).unzip();
        let user = user.or_else(|| claim.as_ref()?.user_namespace());
        shared_network = enter_user_namespace(user)?.then_some(network).flatten();
        unshare(Namespaces::MountsProcessesAndIpc).map_err(withheld("create namespaces"))?;
    }
    let overlays = claim.as_mut().map_or(Ok(Vec::new()), Claim::overlays)?;
    process::set_child_subreaper(Some(process::getpid())).map_err(failed("adopt orphans"))?;
    let host_tables = format!("/proc/{}/net", Pid::as_raw(process::getppid()));
    let (link, inits_link) = UnixStream::pair().map_err(failed("create a socket"))?;
    let makes_network = plan.limits.reach == Reach::Private;
    let forked = if makes_network { fork_apart() } else { sys::process::fork() };
    let Some(init) = forked.map_err(failed("start a process"))? else {
        drop((link, cgroup_remover));
        claim.into_iter().for_each(Claim::leave_to_keeper);
        let outside = Outside {
            keeper: inits_link,
            cgroup,
            overlays,
            host_tables: rustix::fs::open(
                host_tables,
                OFlags::PATH | OFlags::CLOEXEC,
                Mode::empty(),
            )
            .ok(),
            published_by_others: membership
                .iter()
                .flat_map(Membership::published_by_others)
                .collect(),
            ledger: membership.and_then(Membership::into_ledger),
        };
        return init::run(job, inheritance, outside, caller);
    };
    drop((inits_link, overlays));
    // Out of the caller's process group, so that killing that leaves this process to clean up.
    let _ = process::setsid();
    if makes_network {
        // Meanwhile init makes the mounts, which take about as long.
        let network = enter_network(shared_network);
        if network.is_ok() && plan.connects_directly() && plan.limits.network.may_reach_hosts() {
            // An overlapping run may have added them, and IPv6 may be switched off.
            let _ = sockets::add_spare_addresses();
        }
        let files: Vec<_> = network.iter().map(AsFd::as_fd).collect();
        // If init has failed already, it has said why.
        let _ = protocol::send(&link, &network.as_ref().err(), &files);
    }
    let membership = membership.and_then(Membership::join);
    inheritance.release();
    claim.iter_mut().for_each(Claim::tidy);
    // Init speaks once, when its mounts are made.
    if protocol::receive::<()>(&link).is_ok() {
        claim.iter().for_each(Claim::settle);
        upkeep::until_the_end(plan, &link);
    }
    drop(membership);
    let _ = process::waitpid(Some(init), WaitOptions::empty());
    Processes::Descendants.end();
    cgroup_remover.into_iter().for_each(cgroup::Remover::remove);
    Ok(())
}

/// Tries what `run` would, as far as systems are known to refuse it.
pub(super) fn probe(caller: &Caller) -> Result<(), Failure> {
    enter_user_namespace(None)?;
    unshare(Namespaces::MountsProcessesAndIpc).map_err(withheld("create namespaces"))?;
    enter_network(None)?;
    if let Some(child) = sys::process::fork().map_err(failed("start a process"))? {
        return process::waitpid(Some(child), WaitOptions::empty())
            .map(drop)
            .map_err(failed("wait for a process"));
    }
    let root = Mount::Root { is_writable: false, has_devices: true };
    mounting::build(&[root, Mount::Processes { is_writable: false }], Vec::new())?;
    caller.tell(&Event::Started, &[]);
    Ok(())
}

/// Gains the right to make namespaces, in an overlapping run's user namespace if one is
/// `offered`. Says whether that run's other namespaces can now be joined.
fn enter_user_namespace(offered: Option<OwnedFd>) -> Result<bool, Failure> {
    // Root keeps the host's ids this way, and so can still work in other users' checkouts.
    if rustix::thread::capabilities(None)
        .is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN))
    {
        return Ok(true);
    }
    if let Some(user) = offered
        && move_into_link_name_space(user.as_fd(), Some(LinkNameSpaceType::User)).is_ok()
    {
        return Ok(true);
    }
    let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
    unshare(Namespaces::User).map_err(withheld("create a user namespace"))?;
    let maps = [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("{user} {user} 1")),
        ("gid_map", format!("{group} {group} 1")),
    ];
    for (file, content) in maps {
        std::fs::write(format!("/proc/self/{file}"), content)
            .map_err(withheld("map ids in a user namespace"))?;
    }
    Ok(false)
}

fn enter_network(shared: Option<OwnedFd>) -> Result<OwnedFd, Failure> {
    if let Some(network) = shared
        && move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).is_ok()
    {
        return Ok(network);
    }
    unshare(Namespaces::Network).map_err(withheld("create a network namespace"))?;
    sockets::raise_loopback().map_err(withheld("bring up a loopback"))?;
    std::fs::File::open("/proc/self/ns/net")
        .map(OwnedFd::from)
        .map_err(withheld("open the network namespace"))
}
