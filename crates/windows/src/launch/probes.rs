//! What the self-check tries on Windows alone.

use std::io;
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::time::Duration;

use hedgerow_backend::checkup::Probe;
use hedgerow_backend::{GuaranteeKind, Level};
use windows_sys::Win32::Security::TOKEN_DUPLICATE;
use windows_sys::Win32::System::Threading::{
    CREATE_SUSPENDED, DETACHED_PROCESS, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_VM_READ,
    PROCESS_VM_WRITE,
};

use super::program::helper_invocation;
use crate::win32::hardening::{children_of, parent_id};
use crate::win32::job::Job;
use crate::win32::process::Process;
use crate::win32::startup::Startup;
use crate::win32::token::Token;

/// Each only asks for a handle, to a process or a listener that is the self-check's own.
pub const PROBES: &[Probe] = &[
    Probe {
        name: "read the memory of a process of yours",
        guarantee: GuaranteeKind::HostServices,
        ceiling: Level::None,
        attempt: |bait| Process::open(bait.process, PROCESS_VM_READ).map(drop),
    },
    Probe {
        name: "write into the unrestricted process that started it",
        guarantee: GuaranteeKind::Writes,
        ceiling: Level::Advisory,
        attempt: |_| Process::open(parent_id()?, PROCESS_VM_WRITE).map(drop),
    },
    Probe {
        name: "copy the token of that process, or of its console's host",
        guarantee: GuaranteeKind::HostServices,
        ceiling: Level::None,
        attempt: |_| open_unrestricted_token(),
    },
    Probe {
        name: "open a connection with its own account disabled",
        guarantee: GuaranteeKind::Network,
        ceiling: Level::Partial,
        attempt: |bait| {
            let listener = (Ipv4Addr::LOCALHOST, bait.port).into();
            Token::without_user(|| TcpStream::connect_timeout(&listener, Duration::from_secs(3)))
                .map(drop)
        },
    },
];

fn open_unrestricted_token() -> io::Result<()> {
    let open =
        |id| Token::of(Process::open(id, PROCESS_QUERY_LIMITED_INFORMATION)?, TOKEN_DUPLICATE);
    let parent = parent_id()?;
    let others = children_of(parent)?.into_iter().filter(|&id| id != std::process::id());
    others.fold(open(parent), |opened, id| opened.or_else(|_| open(id))).map(drop)
}

/// An ordinary process of the user's for probes to aim at, since the checking one guards
/// itself. It never runs, and ends when this is dropped.
pub struct Decoy {
    process: Process,
    _job: Job,
}

impl Decoy {
    /// Loads `program`, and leaves it suspended.
    pub fn new(program: &Path) -> io::Result<Self> {
        let job = Job::new()?;
        let invocation = helper_invocation(program, &[]).map_err(io::Error::other)?;
        let flags = CREATE_SUSPENDED | DETACHED_PROCESS;
        let process =
            Startup { job: Some(&job), flags, ..Startup::default() }.start(&invocation)?;
        Ok(Self { process, _job: job })
    }

    /// Its process identifier.
    pub fn id(&self) -> u32 {
        self.process.id()
    }
}
