//! Turning a plan's grants into Landlock rulesets, and giving up capabilities.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use hedgerow_policy::Access;
use rustix::fs::{self, CWD, OFlags};
use rustix::io::{Errno, Result};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::places::{entries, handle};
use super::readable;
use crate::plan::{Grant, Plan, Reach, Rights, Supervision, abi};
use crate::protocol;
use crate::supervisor::{self, Facts, Granted, Identity, Spares};
use crate::sys::descriptors;
use crate::sys::landlock::{self, Handled, Ruleset};

/// How many of the workspace's folders get a grant of their own, at about 4 µs each.
const MOST_SHORTCUTS: usize = 48;

const OPEN: u64 =
    landlock::READ_FILE | landlock::WRITE_FILE | landlock::TRUNCATE | landlock::CONTROL_DEVICE;
const WRITE: u64 = landlock::WRITE_FILE
    | landlock::TRUNCATE
    | landlock::CONTROL_DEVICE
    | landlock::CHANGE_ENTRIES
    | landlock::REFER;

/// The command's filter and ruleset, and what the supervisor must know of it.
#[derive(Default)]
pub(super) struct Confinement {
    /// Empty if the command is not confined.
    pub(super) filter: Vec<libc::sock_filter>,
    pub(super) ruleset: Option<Ruleset>,
    pub(super) supervisors: Option<Ruleset>,
    pub(super) granted: Granted,
    /// The files that the command inherits open for writing, and so may open again.
    pub(super) inherited: Vec<Identity>,
}

/// The caller's part, done while its helper is busy. Compiles the seccomp filter, makes the
/// command's ruleset and grants reading in the host's tree. Init gets both, with the places that
/// are left to grant.
pub(crate) fn begin_confining(plan: &Plan, helper: &UnixStream) -> io::Result<()> {
    if !plan.is_confined {
        return Ok(());
    }
    let ruleset = (plan.limits.landlock >= abi::FILES).then(|| Ruleset::new(handled(plan)));
    let (ruleset, mut put_off) = (ruleset.transpose()?, Vec::new());
    if let Some(ruleset) = &ruleset
        && plan.grants.iter().any(is_reading_from_the_top)
        && let Some(top) = handle(CWD, "/".as_ref())?
    {
        readable::grant(plan, ruleset, (&top, "/".as_ref()), Some(&mut put_off))?;
    }
    let put_off: Vec<OsString> = put_off.into_iter().map(Into::into).collect();
    let files = Vec::from_iter(ruleset.iter().map(AsFd::as_fd));
    // A helper that has failed already has also said why.
    let _ = protocol::send(helper, &(supervisor::filter(plan), put_off), &files);
    Ok(())
}

fn is_reading_from_the_top(grant: &Grant) -> bool {
    grant.rights == Rights::Read && grant.path == Path::new("/")
}

/// Takes over the ruleset that [`begin_confining`] made, and grants the places that it left.
fn continue_ruleset(plan: &Plan, sent: Option<OwnedFd>, put_off: &[OsString]) -> Result<Ruleset> {
    let ruleset = Ruleset::continued(sent.ok_or(Errno::MFILE)?, handled(plan));
    for path in put_off.iter().map(Path::new) {
        if let Some(place) = handle(CWD, path)? {
            readable::grant(plan, &ruleset, (&place, path), None)?;
        }
    }
    Ok(ruleset)
}

impl Confinement {
    pub(super) fn new(
        plan: &Plan,
        caller: &UnixStream,
        inherited: &[i32],
        spares: Option<&Spares>,
    ) -> io::Result<Self> {
        let mut confinement = Self::default();
        if !plan.is_confined {
            return Ok(confinement);
        }
        let ((filter, put_off), mut sent): ((Vec<_>, Vec<_>), _) = protocol::receive(caller)?;
        let instruction = |(code, jt, jf, k)| libc::sock_filter { code, jt, jf, k };
        confinement.filter = filter.into_iter().map(instruction).collect();
        let ruleset = (plan.limits.landlock >= abi::FILES)
            .then(|| continue_ruleset(plan, sent.pop(), &put_off))
            .transpose()?;
        confinement.supervisors = supervisors_ruleset(plan)?;
        for number in inherited {
            let file = descriptors::duplicate(*number, 3)?;
            let (facts, mode) = (Facts::of(&file)?, fs::fcntl_getfl(&file)? & OFlags::ACCMODE);
            confinement.inherited.extend((mode != OFlags::RDONLY).then_some(facts.identity));
            let rights = if mode == OFlags::RDONLY { landlock::READ_FILE } else { OPEN };
            let mut both = ruleset.iter().chain(&confinement.supervisors);
            match both.try_for_each(|ruleset| ruleset.allow(&file, rights, false)) {
                // Pipes and sockets are no business of Landlock's.
                Ok(()) | Err(Errno::BADFD) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        if let Some(ruleset) = &ruleset {
            let mut granting = Granting { plan, ruleset, granted: &mut confinement.granted };
            let mut rest = plan.grants.iter().filter(|grant| !is_reading_from_the_top(grant));
            rest.try_for_each(|grant| granting.apply(grant))?;
            if let Some((spares, supervisors)) = spares.zip(confinement.supervisors.as_ref()) {
                supervisors.allow(spares.shelf(), WRITE, true)?;
                spares.stock(|folder| ruleset.allow(folder, WRITE, true))?;
            }
        }
        confinement.ruleset = ruleset;
        Ok(confinement)
    }
}

/// Folders to grant ahead, if Landlock does not grant the workspace whole. Must come before mounting.
pub(super) fn reserve_spares(plan: &Plan) -> Option<Spares> {
    let workspace = plan.grants.iter().find(|grant| grant.rights == Rights::WriteInFolders)?;
    let can_use = plan.supervision == Supervision::Own && plan.limits.landlock >= abi::REFER;
    can_use.then(|| Spares::reserve(&plan.runs, &workspace.path))?
}

fn handled(plan: &Plan) -> Handled {
    let limits = &plan.limits;
    let since = |version, rights| if limits.landlock >= version { rights } else { 0 };
    let when = |condition: bool, rights| if condition { rights } else { 0 };
    // The supervisor connects for the command, to the ports that turn out to be its own.
    let connects_for_it = limits.reach == Reach::Loopback && limits.takes_descriptors;
    let left_to_mounts = when(plan.leaves_names_to_mounts, landlock::CHANGE_ENTRIES);
    Handled {
        files: (writing_rights(limits.landlock) & !left_to_mounts)
            | since(abi::DEVICE_CONTROL, landlock::CONTROL_DEVICE)
            | since(abi::UNIX_SOCKETS, landlock::RESOLVE_UNIX)
            | when(plan.limits_reading, landlock::READ_FILE),
        network: when(
            connects_for_it,
            since(abi::TCP, landlock::CONNECT_TCP) | since(abi::UDP, landlock::SEND_UDP),
        ),
        scopes: since(
            abi::SCOPES,
            landlock::SCOPE_SIGNALS
                | when(limits.reach != Reach::Private, landlock::SCOPE_ABSTRACT_SOCKETS),
        ),
    }
}

fn writing_rights(landlock_abi: u32) -> u64 {
    let since = |version, rights| if landlock_abi >= version { rights } else { 0 };
    landlock::WRITE_FILE
        | landlock::CHANGE_ENTRIES
        | since(abi::REFER, landlock::REFER)
        | since(abi::TRUNCATE, landlock::TRUNCATE)
}

struct Granting<'a> {
    plan: &'a Plan,
    ruleset: &'a Ruleset,
    granted: &'a mut Granted,
}

impl Granting<'_> {
    fn apply(&mut self, Grant { path, rights }: &Grant) -> Result<()> {
        let Some((place, facts)) = open(CWD, path)? else { return Ok(()) };
        let rights = match rights {
            Rights::Read => return readable::grant(self.plan, self.ruleset, (&place, path), None),
            Rights::WriteInFolders => return self.shortcuts(&place, path),
            Rights::Write => {
                self.granted.insert(path.clone().into(), facts.identity);
                WRITE
            }
            Rights::Open if path.starts_with("/proc") => landlock::WRITE_FILE | landlock::TRUNCATE,
            Rights::Open => OPEN,
            Rights::MakeSockets => landlock::MAKE_SOCKET,
            Rights::Connect => landlock::RESOLVE_UNIX,
        };
        self.ruleset.allow(place, rights, facts.kind.is_dir())
    }

    /// Lets the kernel decide in the root's empty folders, which is quicker than performing. Any
    /// other could hold a hard link to a file outside, which Landlock would let the command change.
    fn shortcuts(&mut self, root: &OwnedFd, path: &Path) -> Result<()> {
        let rules = &self.plan.limits.rules;
        let folders = entries(root, 256)?
            .into_iter()
            .filter(|(_, kind)| kind.is_dir())
            .map(|(name, _)| (path.join(&name), name));
        let unguarded = folders.filter(|(child, _)| {
            rules.access(child) == Access::Write && !rules.guards_below(child)
        });
        for (child, name) in unguarded.take(MOST_SHORTCUTS) {
            if let Some((folder, facts)) =
                open(root, &name)?.filter(|(_, facts)| facts.may_be_empty_folder())
                && is_empty(&folder)
            {
                self.ruleset.allow(folder, WRITE, true)?;
                self.granted.insert(child.into(), facts.identity);
            }
        }
        Ok(())
    }
}

fn is_empty(folder: &OwnedFd) -> bool {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let Ok(listing) = fs::openat(folder, ".", flags, fs::Mode::empty()) else { return false };
    // Room for `.`, `..` and the longest name: reading more of a large folder would take time.
    let mut buffer = [std::mem::MaybeUninit::uninit(); 352];
    let mut reader = fs::RawDir::new(listing, &mut buffer);
    while let Some(entry) = reader.next() {
        if !entry.is_ok_and(|entry| [c".", c".."].contains(&entry.file_name())) {
            return false;
        }
    }
    true
}

/// The ruleset that keeps the supervisor to where it writes for the command. The command
/// inherits it, so it also covers what only the command opens.
fn supervisors_ruleset(plan: &Plan) -> Result<Option<Ruleset>> {
    // Under ABI 1, no confined process can move a file between folders, so the supervisor must.
    if plan.supervision != Supervision::Own || plan.limits.landlock < abi::REFER {
        return Ok(None);
    }
    let ruleset = Ruleset::new(Handled {
        files: writing_rights(plan.limits.landlock),
        ..Handled::default()
    })?;
    let roots = plan
        .limits
        .rules
        .iter()
        .filter(|rule| rule.access == Access::Write)
        .map(|rule| rule.path.as_path());
    let shared = plan.limits.temp_stores.iter().map(|store| store.folder.as_path());
    for path in roots.chain(shared).chain(["/proc", "/dev"].map(Path::new)) {
        if let Some((place, facts)) = open(CWD, path)? {
            ruleset.allow(place, WRITE, facts.kind.is_dir())?;
        }
    }
    Ok(Some(ruleset))
}

/// Gives up all capabilities that the command is not to have, but for reading its memory.
/// Returns the command's: for root, those that ordinary work on files and ports needs.
pub(super) fn drop_capabilities() -> Result<CapabilitySets> {
    let ordinary = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID
        | CapabilitySet::NET_BIND_SERVICE;
    let held = rustix::thread::capabilities(None)?.permitted;
    let commands =
        if rustix::process::geteuid().is_root() { held & ordinary } else { CapabilitySet::empty() };
    let only = |set| CapabilitySets {
        effective: set,
        permitted: set,
        inheritable: CapabilitySet::empty(),
    };
    rustix::thread::set_capabilities(None, only(commands | (held & CapabilitySet::SYS_PTRACE)))?;
    Ok(only(commands))
}

/// `None` for what has gone, is out of reach or has become a link: it then gets no grant.
fn open(folder: impl AsFd, path: &Path) -> Result<Option<(OwnedFd, Facts)>> {
    Ok(handle(folder, path)?.and_then(|place| Facts::of(&place).ok().map(|facts| (place, facts))))
}
