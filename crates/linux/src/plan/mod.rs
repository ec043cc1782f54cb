//! What the helper is to do, as plain data made by portable code.

pub(crate) mod budget;
mod environment;
mod grants;
mod guarantees;
mod mounts;
pub(crate) mod reading;
mod shadows;
mod sharing;
mod steps;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
mod view;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hedgerow_backend::Description;
use hedgerow_backend::budget::Amounts;
use hedgerow_policy::text::{self, os_list};
use hedgerow_policy::{Access, BackendName, Error, Network, PathRules, Policy, Result, TempStore};
use serde::{Deserialize, Serialize};

pub(crate) use self::grants::Grant;
#[cfg(target_os = "linux")]
pub(crate) use self::grants::Rights;
pub(crate) use self::mounts::Mount;
use self::reading::Substitute;
pub(crate) use self::reading::WatchedReads;
pub(crate) use self::shadows::Shadows;
pub(crate) use self::sharing::Permissions;
#[cfg(target_os = "linux")]
pub(crate) use self::sharing::number_for;
use self::sharing::sharing_key;
use self::view::View;

/// The first version of Landlock's ABI with each feature.
pub(crate) mod abi {
    pub(crate) const FILES: u32 = 1;
    pub(crate) const REFER: u32 = 2;
    pub(crate) const TRUNCATE: u32 = 3;
    pub(crate) const SCOPES: u32 = 6;
    pub(crate) const UNIX_SOCKETS: u32 = 9;
    #[cfg(target_os = "linux")]
    pub(crate) const TCP: u32 = 4;
    #[cfg(target_os = "linux")]
    pub(crate) const DEVICE_CONTROL: u32 = 5;
    #[cfg(target_os = "linux")]
    pub(crate) const UDP: u32 = 10;
}

/// What this kernel, and whatever already confines this process, allow.
#[derive(Clone, Debug)]
pub(crate) struct Machine {
    /// Landlock's ABI, or 0 without it.
    pub(crate) landlock: u32,
    /// Why namespaces cannot be had, once that is known.
    pub(crate) no_namespaces: Option<String>,
    /// Why a supervisor cannot work, once that is known.
    pub(crate) no_supervisor: Option<String>,
    /// Whether another Hedgerow's supervisor watches this process.
    pub(crate) is_enclosed: bool,
    /// Whether `pidfd_getfd` works, which a container's default filter prevents.
    pub(crate) takes_descriptors: bool,
    pub(crate) is_root: bool,
    /// Whether the run can have a cgroup of its own. Only a budget has that looked into.
    pub(crate) has_cgroup: bool,
    /// The device of the terminal on a standard stream.
    pub(crate) terminal: Option<PathBuf>,
    pub(crate) has_socket_as_stream: bool,
}

impl Machine {
    /// A recent kernel that withholds nothing.
    pub(crate) const CURRENT: Self = Self {
        landlock: 10,
        no_namespaces: None,
        no_supervisor: None,
        is_enclosed: false,
        takes_descriptors: true,
        is_root: false,
        has_cgroup: false,
        terminal: None,
        has_socket_as_stream: false,
    };
}

/// Who answers for the calls that write or connect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Supervision {
    Own,
    /// The supervisor of the run that this one is nested in.
    Enclosing,
    None,
}

/// Which network the command is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reach {
    /// The host's, without limit.
    Open,
    /// A namespace with only a loopback.
    Private,
    /// The host's, kept to the run's own ports on the loopback.
    Loopback,
}

/// What a supervisor decides by.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Limits {
    /// The policy's rules, as the command sees the tree.
    pub(crate) rules: PathRules,
    pub(crate) network: Network,
    pub(crate) reach: Reach,
    /// Whether processes, IPC objects and `/dev` are the host's.
    pub(crate) shares_host: bool,
    /// Devices, and folders of them, that may be opened but not changed.
    #[serde(with = "os_list")]
    pub(crate) devices: Vec<PathBuf>,
    pub(crate) watched_reads: WatchedReads,
    pub(crate) substitutes: Vec<Substitute>,
    /// What has appeared since then may have no grant.
    pub(crate) planned_at: SystemTime,
    /// Roots that were made for this run, which the command may well try to make itself.
    #[serde(with = "os_list")]
    pub(crate) new_roots: Vec<PathBuf>,
    /// Git's configurations that may be replaced after vetting.
    #[serde(with = "os_list")]
    pub(crate) vetted_configs: Vec<PathBuf>,
    /// One for each of the host's temp folders in which the command may have entries of its own.
    pub(crate) temp_stores: Vec<TempStore>,
    pub(crate) landlock: u32,
    pub(crate) takes_descriptors: bool,
    /// Whether it keeps the budget's limit on processes, for want of a cgroup.
    pub(crate) counts_processes: bool,
    /// Whether it counts the disk space that is taken without writing.
    pub(crate) counts_reservations: bool,
}

impl Limits {
    /// Whether a supervisor with these limits takes connections to the proxy, for clients that
    /// know of none.
    pub(crate) fn connects_directly(&self) -> bool {
        self.reach != Reach::Open && self.takes_descriptors
    }
}

/// One run's confinement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) backend: BackendName,
    /// False when only the tree's lifetime is kept.
    pub(crate) is_confined: bool,
    pub(crate) supervision: Supervision,
    pub(crate) limits: Limits,
    pub(crate) budget: Amounts,
    /// Whether a cgroup keeps the budget's limits on memory and processes.
    pub(crate) has_cgroup: bool,
    /// Empty unless the run has namespaces.
    pub(crate) mounts: Vec<Mount>,
    pub(crate) shadows: Shadows,
    pub(crate) grants: Vec<Grant>,
    /// Whether the mounts alone decide where names are made and removed, without Landlock.
    pub(crate) leaves_names_to_mounts: bool,
    /// Whether Landlock judges reading, to leave the hidden paths out of it.
    pub(crate) limits_reading: bool,
    /// The folder through which overlapping runs find each other.
    #[serde(with = "text::os")]
    pub(crate) runs: PathBuf,
    /// Equal for the runs that share a loopback; `None` if this one shares with none.
    pub(crate) sharing_key: Option<String>,
    /// What decides which Unix sockets of those runs this one may reach.
    pub(crate) permissions: Permissions,
    /// Why there is no supervisor, if there is none.
    pub(crate) no_supervisor: Option<String>,
}

impl Plan {
    pub(crate) fn new(description: &Description, machine: &Machine) -> Result<Self> {
        let policy = &*description.policy;
        let is_confined = !policy.is_unconfined();
        let backend = choose_backend(policy, machine, is_confined)?;
        let has_namespaces = is_confined && backend == BackendName::Namespaces;
        let no_supervisor = match &machine.no_supervisor {
            _ if machine.is_enclosed => None,
            _ if policy.unsupervised => Some("the run is unsupervised".to_owned()),
            reason => reason.as_ref().map(|reason| format!("there is no supervisor: {reason}")),
        };
        let supervision = match () {
            () if !is_confined || no_supervisor.is_some() => Supervision::None,
            () if machine.is_enclosed => Supervision::Enclosing,
            () => Supervision::Own,
        };
        let reach = match (policy.network.open, has_namespaces) {
            (true, _) => Reach::Open,
            (false, true) => Reach::Private,
            (false, false) => Reach::Loopback,
        };
        let view = View::new(description, has_namespaces);
        let mut plan = Self {
            backend,
            is_confined,
            supervision,
            limits: Limits {
                rules: PathRules::default(),
                network: policy.network.clone(),
                reach,
                shares_host: !has_namespaces,
                devices: view::devices(policy),
                watched_reads: WatchedReads::None,
                substitutes: substitutes(policy),
                planned_at: SystemTime::now(),
                new_roots: policy.roots_to_create.clone(),
                vetted_configs: Vec::new(),
                temp_stores: Vec::new(),
                landlock: machine.landlock,
                takes_descriptors: machine.takes_descriptors,
                counts_processes: policy.budget.processes.is_some() && !machine.has_cgroup,
                counts_reservations: policy.budget.disk.is_some(),
            },
            budget: policy.budget.iter().collect(),
            has_cgroup: machine.has_cgroup,
            mounts: Vec::new(),
            shadows: Shadows::default(),
            grants: Vec::new(),
            leaves_names_to_mounts: false,
            limits_reading: false,
            runs: policy.folders.runs(),
            sharing_key: None,
            permissions: Permissions::of(policy),
            no_supervisor,
        };
        if plan.guards_names() {
            plan.limits.vetted_configs.clone_from(&policy.vetted_configs);
        }
        if plan.guards_names() && !has_namespaces {
            plan.limits.temp_stores = policy.temp_stores();
        }
        if has_namespaces {
            plan.mounts = plan.mounts_for(&view, policy, machine);
            let copies = description.own_copies.iter().filter(|_| !machine.is_root);
            plan.mounts
                .extend(copies.map(|(original, copy)| mounts::bind(copy, original, false, true)));
        }
        (plan.limits.rules, plan.shadows) = (view.rules, view.shadows);
        if is_confined {
            plan.add_grants(policy, machine)?;
            plan.sharing_key = plan.can_share().then(|| sharing_key(policy, backend));
        }
        Ok(plan)
    }

    pub(crate) fn has_namespaces(&self) -> bool {
        !self.mounts.is_empty()
    }

    /// Whether the supervisor steers connections to the host's ports, leaving those ports
    /// free on a shared loopback.
    pub(crate) fn redirects_host_ports(&self) -> bool {
        self.supervision == Supervision::Own && self.limits.takes_descriptors
    }

    /// Whether clients reach allowed hosts without knowing of the proxy.
    pub(crate) fn connects_directly(&self) -> bool {
        self.supervision == Supervision::Own && self.limits.connects_directly()
    }

    /// Without a supervisor, a run could not keep its proxy from those it shares with.
    fn can_share(&self) -> bool {
        let needs_fixed_ports =
            self.limits.reach == Reach::Private && !self.limits.network.host_ports.is_empty();
        self.supervision == Supervision::Own && (self.redirects_host_ports() || !needs_fixed_ports)
    }
}

fn choose_backend(policy: &Policy, machine: &Machine, is_confined: bool) -> Result<BackendName> {
    let has_landlock = machine.landlock >= abi::FILES;
    match (policy.backend, &machine.no_namespaces) {
        (BackendName::Landlock, _) if has_landlock || !is_confined => Ok(BackendName::Landlock),
        (BackendName::Landlock, _) => Err(Error::refused(
            "this kernel has no Landlock",
            "use --backend namespaces, or Linux 5.13 or later with Landlock enabled",
        )),
        (_, None) => Ok(BackendName::Namespaces),
        (_, Some(_)) if !is_confined => Ok(BackendName::Landlock),
        (BackendName::Auto, Some(_)) if has_landlock => Ok(BackendName::Landlock),
        (_, Some(reason)) => Err(Error::refused(
            format!("namespaces are not available here: {reason}"),
            if has_landlock {
                "use --backend landlock, or leave the choice to Hedgerow"
            } else {
                "allow user namespaces, or use Linux 5.13 or later with Landlock enabled"
            },
        )),
    }
}

/// A copy must not take the place of a project's own file, which git would then commit.
fn substitutes(policy: &Policy) -> Vec<Substitute> {
    let is_projects = |path: &Path| {
        path.starts_with(&policy.workspace) && policy.paths.access_above(path) == Access::Write
    };
    let shown = policy.redacted_files.iter().filter(|file| !is_projects(&file.original));
    shown
        .map(|file| Substitute { original: file.original.clone(), copy: file.copy.clone() })
        .collect()
}
