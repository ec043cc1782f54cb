//! What keeps each limit of a budget, and how firmly.

use hedgerow_backend::Level;
use hedgerow_backend::budget::{Gap, POLLED};
use hedgerow_policy::{Mode, Policy, Resource};

pub(crate) fn gap(policy: &Policy, resource: Resource, has_cgroup: bool) -> Gap {
    match resource {
        Resource::Disk => POLLED,
        _ if has_cgroup && policy.mode == Mode::DangerFullAccess => {
            Some((Level::Partial, "with full access, a command can leave its cgroup"))
        }
        _ if has_cgroup => None,
        Resource::Memory => Some((
            Level::Partial,
            "with no delegated cgroup it is measured many times a second, so a burst can pass it \
             briefly, and files in memory count only while they are mapped",
        )),
        _ => Some((
            Level::Partial,
            "with no delegated cgroup, processes that start at once can pass it briefly",
        )),
    }
}
