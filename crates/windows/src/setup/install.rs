//! A setup's steps, in their order.

use std::path::{Path, PathBuf};

use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, Result};

use super::blocking::Blocker;
use super::departure::{Departure, Outcomes};
use super::enrolment::{self, Enrolment, RUNNER, Role, SETUP};
use super::helper::read_helper;
use super::machine::Machine;
use super::network::{Form, PortRange, Ports};
use super::provisioner::{Provisioner, failed};
use crate::file_system::{Intent, cannot};
use crate::plan::Accounts;
use crate::security::{Ace, Descriptor, Sid, inherit, rights};

/// What to set up.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SetupOptions {
    /// Loopback ports to open, besides those that are open already.
    pub ports: Vec<PortRange>,
    /// Whether to close the ports that earlier setups opened.
    pub forget_ports: bool,
    /// Whether to do without the filters that are weighed against every token of the machine.
    pub account_filters_only: bool,
    /// Whether only to say what would change.
    pub dry_run: bool,
}

impl<M: Machine> Provisioner<'_, M> {
    /// Installs the helpers that are in the folder `source`.
    pub(crate) fn install(&self, source: &Path, options: &SetupOptions) -> Result<()> {
        let (machine, installation) = (self.machine, self.installation);
        if machine.is_domain_controller().map_err(failed("ask what kind of machine this is"))? {
            return Err(Error::refused(
                "this is a domain controller, where new accounts would belong to the whole domain",
                "work on another machine",
            ));
        }
        // A dry run is not started from the checked copies that a real one may be.
        let read = |name| match self.dry_run {
            true => machine.read(&source.join(name)).map_err(cannot("read", &source.join(name))),
            false => read_helper(machine, source, name),
        };
        let helpers = [read(RUNNER)?, read(SETUP)?];
        let number = self.choose_number()?;

        let folder = &installation.folder;
        let exists = Ok(installation.exists(machine));
        self.step(&format!("create {}", shown(folder)), exists, || machine.make_folder(folder))?;
        let group = self.group(number)?;
        // Before any password is in it.
        self.secure(folder, &group, inherit::TREE)?;

        let mut departures = Outcomes::default();
        let offline = &self.account(Role::Offline, number, &group, &mut departures)?;
        let online = &self.account(Role::Online, number, &group, &mut departures)?;
        departures.keep(Departure::DeniedLogons);
        for (name, content) in [RUNNER, SETUP].into_iter().zip(helpers) {
            self.file(&folder.join(name), &content)?;
        }
        self.secure(&folder.join(RUNNER), &group, inherit::NONE)?;

        self.guard_public(&group);

        let earlier = self.earlier()?.filter(|_| !options.forget_ports);
        let ports =
            earlier.map_or_else(Ports::default, |earlier| earlier.ports).with(&options.ports);
        let most = if options.account_filters_only { Form::BothWays } else { Form::Negated };
        Blocker { setup: self, offline, online, ports: &ports }.block(most, &mut departures)?;
        for standing in departures.standings().filter(|standing| !standing.is_in_use) {
            self.note(&standing.detail);
        }

        self.record(&Enrolment {
            version: enrolment::VERSION,
            release: env!("CARGO_PKG_VERSION").to_owned(),
            number,
            accounts: Accounts { group, offline: offline.sid.clone(), online: online.sid.clone() },
            ports,
            departures,
        })
    }

    /// Only the user, SYSTEM and Administrators pass rights on to the files of the folder.
    fn secure(&self, path: &Path, group: &Sid, flags: u8) -> Result<()> {
        let wanted = Descriptor::only([
            Ace::allow(&Sid::SYSTEM, rights::ALL, flags),
            Ace::allow(&Sid::ADMINISTRATORS, rights::ALL, flags),
            Ace::allow(&self.installation.user, rights::READ_AND_EXECUTE, flags),
            Ace::allow(group, rights::READ_AND_EXECUTE, inherit::NONE),
        ]);
        self.set_dacl(path, &wanted)?;
        if flags == inherit::NONE {
            return Ok(());
        }
        let private = wanted.for_child(false, &Sid::ADMINISTRATORS);
        let mut files = vec![path.join(SETUP), self.installation.enrolment_file()];
        files.extend(Role::BOTH.map(|role| self.installation.password_file(role)));
        let is_exposed = |file: &&PathBuf| {
            self.machine.inspect(file).is_ok_and(|(_, found)| {
                found.dacl.is_none() || !found.entries().iter().all(|own| private.has_like(own))
            })
        };
        // What others could read or change is replaced, not just locked away again.
        files.iter().filter(is_exposed).try_for_each(|file| self.remove_file(file))
    }

    fn set_dacl(&self, path: &Path, wanted: &Descriptor) -> Result<()> {
        let is_set = self
            .machine
            .inspect(path)
            .map(|(_, found)| found.protected && found.dacl == wanted.dacl);
        self.step(&format!("restrict access to {}", shown(path)), is_set, || {
            self.machine.set_dacl(&self.machine.open(path, Intent::Edit)?, wanted)
        })
    }
}
