//! A plan in words, for `hedgerow plan`.

use hedgerow_backend::Step;
use hedgerow_policy::Resource;
use hedgerow_policy::text::shown;

use super::grants::Rights;
use super::{Grant, Mount, Plan, Reach, Supervision, abi};

impl Plan {
    pub(crate) fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut add = |kind, detail: String| steps.push(Step { kind, detail });
        if self.has_namespaces() {
            let network = if self.limits.reach == Reach::Private { ", network" } else { "" };
            add("namespaces", format!("user, mount, PID, IPC{network}"));
        }
        self.mounts.iter().map(describe_mount).for_each(|detail| add("mount", detail));
        if self.is_confined && self.limits.landlock >= abi::FILES {
            add(
                "landlock",
                format!("ABI {}: nothing is writable but what follows", self.limits.landlock),
            );
            self.grants.iter().for_each(|grant| add("landlock", describe_grant(grant)));
            if self.leaves_names_to_mounts {
                add("landlock", "leave making and removing names to the mounts".into());
            }
        }
        if self.limits.reach != Reach::Open {
            let shared = if self.sharing_key.is_some() {
                ", shared with overlapping runs of this workspace"
            } else {
                ""
            };
            add("network", format!("only the run's own loopback ports{shared}, and the proxy"));
        }
        if self.connects_directly() {
            add("network", "answer name queries here, and take direct TCP to the proxy".into());
        }
        if self.is_confined {
            add(
                "seccomp",
                "refuse other ABIs, io_uring, new namespaces, key rings and typing into terminals"
                    .into(),
            );
        }
        for (&resource, &most) in &self.budget {
            let keeper = match resource {
                Resource::Memory | Resource::Processes if self.has_cgroup => "cgroup",
                Resource::Processes if self.supervision == Supervision::Own => "supervisor",
                _ => "watchdog",
            };
            add(keeper, format!("limit {resource} to {}", resource.spell(most)));
        }
        match self.supervision {
            Supervision::Own => add(
                "supervisor",
                "decide, perform and report the calls that write or connect".into(),
            ),
            Supervision::Enclosing => {
                add("supervisor", "hand these rules to the enclosing run's supervisor".into())
            }
            Supervision::None => {}
        }
        if self.is_confined
            && self.limits.landlock == abi::REFER - 1
            && self.supervision == Supervision::None
        {
            add("landlock", "ABI 1 refuses every rename and link between folders".into());
        }
        add("lifetime", "end the whole tree when the command or Hedgerow ends".into());
        steps
    }
}

fn describe_mount(mount: &Mount) -> String {
    let access = |is_writable: &bool| if *is_writable { "writable" } else { "read-only" };
    match mount {
        Mount::Root { is_writable, .. } => format!("/ {}", access(is_writable)),
        Mount::Bind { source, target, is_writable, .. } if source == target => {
            format!("{} {}", shown(target), access(is_writable))
        }
        Mount::Bind { source, target, is_writable, .. } => {
            format!("{} {}, from {}", shown(target), access(is_writable), shown(source))
        }
        Mount::Shadow(folder) => format!("{} copy-on-write", shown(folder)),
        Mount::Memory { target, .. } => format!("{} empty, in memory", shown(target)),
        Mount::Seal(target) => format!("{} read-only", shown(target)),
        Mount::Mask(target) => format!("{} masked", shown(target)),
        Mount::Substitute(file) => format!("{} without its secrets", shown(&file.original)),
        Mount::Terminals => "/dev/pts, the run's own".to_owned(),
        Mount::Processes { .. } => "/proc, the run's own".to_owned(),
        Mount::Pin(path) => format!("{} pinned against renaming", shown(path)),
    }
}

fn describe_grant(Grant { path, rights }: &Grant) -> String {
    let rights = match rights {
        Rights::Read => "read what is not hidden in",
        Rights::Open => "open for writing",
        Rights::Write => "write",
        Rights::WriteInFolders => "write in the empty and the new folders of",
        Rights::MakeSockets => "make sockets in",
        Rights::Connect => "connect to",
    };
    format!("{rights} {}", shown(path))
}
