//! What setup leaves for one user, and how a run reads it.

use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, Network, Result};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::departure::{Outcomes, Standing};
use super::machine::Machine;
use super::network::Ports;
pub(crate) use crate::acl::helpers::{RUNNER, SETUP};
use crate::file_system::{FileSystem, cannot, if_present};
use crate::plan::Accounts;
use crate::security::Sid;

/// Raised whenever setup has to run again for a new release to work.
pub(super) const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Offline,
    Online,
}

impl Role {
    pub(crate) const BOTH: [Self; 2] = [Self::Offline, Self::Online];

    pub(crate) fn of(network: &Network) -> Self {
        if network.open { Self::Online } else { Self::Offline }
    }

    pub(crate) fn name(self, number: u32) -> String {
        format!("Hedgerow{self:?}-{number}")
    }

    pub(crate) fn sid(self, accounts: &Accounts) -> &Sid {
        match self {
            Self::Offline => &accounts.offline,
            Self::Online => &accounts.online,
        }
    }
}

/// One user's folder. It is under Program Files, where only an administrator can create or
/// redirect anything; any user can get ahead of setup in ProgramData.
#[derive(Clone, Debug)]
pub(crate) struct Installation {
    pub(crate) user: Sid,
    pub(crate) folder: PathBuf,
}

/// Written last, so that it stands for a finished setup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Enrolment {
    pub(super) version: u32,
    /// The release that ran setup.
    pub(crate) release: String,
    /// The N in the accounts' names.
    pub(crate) number: u32,
    pub(crate) accounts: Accounts,
    pub(crate) ports: Ports,
    #[serde(default, skip_serializing_if = "Outcomes::is_empty")]
    pub(crate) departures: Outcomes,
}

impl Installation {
    pub(crate) fn new(program_files: &Path, user: Sid) -> Self {
        Self { folder: program_files.join("Hedgerow Sandbox").join(user.to_string()), user }
    }

    pub(crate) fn enrolment_file(&self) -> PathBuf {
        self.folder.join("enrolment.json")
    }

    pub(crate) fn password_file(&self, role: Role) -> PathBuf {
        self.folder.join(format!("{role:?}.password").to_lowercase())
    }

    /// Whether setup has at least begun.
    pub(crate) fn exists(&self, fs: &impl FileSystem) -> bool {
        !matches!(if_present(fs.inspect(&self.folder)), Ok(None))
    }

    /// `None` where setup never ran. A broken setup is an error, never a weaker sandbox.
    pub(crate) fn enrolment(&self, fs: &impl FileSystem) -> Result<Option<Enrolment>> {
        if !self.exists(fs) {
            return Ok(None);
        }
        let enrolment = self.stored(fs).ok_or_else(|| {
            broken(format!(
                "{} is missing, damaged or another release's",
                shown(&self.enrolment_file())
            ))
        })?;
        let needed = Role::BOTH.map(|role| self.password_file(role));
        for file in needed.into_iter().chain([RUNNER, SETUP].map(|name| self.folder.join(name))) {
            fs.inspect(&file).map_err(|error| broken(format!("{}: {error}", shown(&file))))?;
        }
        Ok(Some(enrolment))
    }

    pub(crate) fn stored(&self, fs: &impl FileSystem) -> Option<Enrolment> {
        Enrolment::parse(&fs.read(&self.enrolment_file()).ok()?)
    }

    pub(crate) fn password(&self, machine: &impl Machine, role: Role) -> Result<Zeroizing<String>> {
        let file = self.password_file(role);
        let open = || -> io::Result<_> {
            let bytes = machine.unseal(&machine.read(&file)?)?;
            Ok(Zeroizing::new(str::from_utf8(&bytes).map_err(io::Error::other)?.to_owned()))
        };
        open().map_err(|error| cannot("decrypt", &file)(error).with_remedy(REPAIR))
    }
}

impl Enrolment {
    pub(super) fn parse(stored: &[u8]) -> Option<Self> {
        serde_json::from_slice(stored).ok().filter(|found: &Self| found.version == VERSION)
    }

    /// How each of setup's departures from the shipped sandboxes stands.
    pub(crate) fn departures(&self) -> impl Iterator<Item = Standing> {
        self.departures.standings()
    }

    /// Refuses ports that the filters block, since only an administrator can open them.
    pub(crate) fn check_ports(&self, network: &Network) -> Result<()> {
        let mut wanted = network.host_ports.iter().chain(&network.publish);
        match wanted.find(|&&port| !network.open && !self.ports.contains(port)) {
            Some(port) => Err(Error::refused(
                format!("loopback port {port} is closed to the sandbox, which has {}", self.ports),
                format!("run `hedgerow setup --port {port}`"),
            )),
            None => Ok(()),
        }
    }
}

pub(crate) const REPAIR: &str = "run `hedgerow setup` to repair it";

pub(crate) fn broken(cause: impl std::fmt::Display) -> Error {
    Error::refused(format!("the elevated back end's setup is broken: {cause}"), REPAIR)
}
