//! Setting up, and removing, one user's accounts, secrets, filters and runner. Each step
//! looks first and acts only if it must, so running it again finishes or repairs a setup.

pub(crate) mod enrolment;
mod helper;
pub(crate) mod logon;
mod machine;
pub(crate) mod network;

use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, Result};
use zeroize::Zeroizing;

use enrolment::{Enrolment, Installation, RUNNER, Role, SETUP};
pub(crate) use helper::read_helper;
pub(crate) use machine::{Machine, Principal};
use network::{PortRange, Ports};

use crate::file_system::{Intent, cannot, if_present};
use crate::plan::Accounts;
use crate::security::{Ace, Descriptor, Sid, inherit, rights};

/// Numbers tried for the accounts' names, from the end of the user's own SID onwards.
const CANDIDATES: u32 = 8;
const PASSWORD_REJECTED: i32 = 2245;

/// What to set up.
#[derive(Clone, Debug, Default)]
pub struct SetupOptions {
    /// Loopback ports to open, besides those that are open already.
    pub ports: Vec<PortRange>,
    /// Whether to close the ports that earlier setups opened.
    pub forget_ports: bool,
    /// Whether only to say what would change.
    pub dry_run: bool,
}

pub(crate) struct Provisioner<'a, M> {
    pub(crate) machine: &'a M,
    pub(crate) installation: &'a Installation,
    pub(crate) dry_run: bool,
    pub(crate) report: &'a dyn Fn(&str),
}

fn group_name(number: u32) -> String {
    format!("HedgerowUsers-{number}")
}

impl<M: Machine> Provisioner<'_, M> {
    /// Installs the helpers that are in the folder `source`.
    pub(crate) fn install(&self, source: &Path, options: &SetupOptions) -> Result<()> {
        let (machine, installation) = (self.machine, self.installation);
        if machine.is_domain_controller().map_err(failed("ask what kind of machine this is"))? {
            return Err(Error::refused(
                "this is a domain controller, where new accounts would belong to the whole domain",
                "use --backend unelevated here, or work on another machine",
            ));
        }
        let helpers = [read_helper(machine, source, RUNNER)?, read_helper(machine, source, SETUP)?];
        let number = self.own_number()?.map_or_else(|| self.free_number(), Ok)?;

        let folder = &installation.folder;
        let exists = Ok(installation.exists(machine));
        self.step(&format!("create {}", shown(folder)), exists, || machine.make_folder(folder))?;
        let name = group_name(number);
        let exists = machine.group(&name).map(|group| group.is_some());
        self.step(&format!("create the group {name}"), exists, || {
            machine.add_group(&name, &self.mark())
        })?;
        let group = self.sid_of(&name, machine.group(&name))?;
        // Before any password is in it.
        self.secure(folder, &group, inherit::TREE)?;

        let accounts = Accounts {
            offline: self.account(Role::Offline, number, &group)?,
            online: self.account(Role::Online, number, &group)?,
            group,
        };
        for (name, content) in [RUNNER, SETUP].into_iter().zip(helpers) {
            self.file(&folder.join(name), &content)?;
        }
        self.secure(&folder.join(RUNNER), &accounts.group, inherit::NONE)?;

        let earlier = installation.stored(machine).filter(|_| !options.forget_ports);
        let ports =
            earlier.map_or_else(Ports::default, |earlier| earlier.ports).with(&options.ports);
        self.block_network(&accounts.offline, &ports)?;

        let release = env!("CARGO_PKG_VERSION").to_owned();
        let enrolment = Enrolment { version: enrolment::VERSION, release, number, accounts, ports };
        let content = serde_json::to_vec_pretty(&enrolment)
            .map_err(|e| Error::system("record the setup", e))?;
        self.file(&installation.enrolment_file(), &content)
    }

    /// Removes whatever part of a setup there is. The folder goes last, so that an
    /// interrupted removal still shows.
    pub(crate) fn remove(&self) -> Result<()> {
        let (machine, Installation { user, folder }) = (self.machine, self.installation);
        // The accounts may have been deleted by hand, and their other traces not.
        let recorded = self.installation.stored(machine).map(|enrolment| enrolment.number);
        self.remove_file(&self.installation.enrolment_file())?;
        if let Some(number) = self.own_number()?.or(recorded) {
            for name in Role::BOTH.map(|role| role.name(number)) {
                let account = machine.account(&name).map_err(failed("look up the accounts"))?;
                if account.as_ref().is_some_and(|account| account.comment != self.mark()) {
                    continue;
                }
                let is_shown = machine.is_hidden_from_sign_in(&name).map(|is_hidden| !is_hidden);
                self.step(
                    &format!("drop {name} from the sign-in screen's exceptions"),
                    is_shown,
                    || machine.set_hidden_from_sign_in(&name, false),
                )?;
                let Some(account) = account else { continue };
                self.step(&format!("delete the profile of {name}"), Ok(false), || {
                    machine.remove_profile(&account.sid)
                })
                .map_err(|error| {
                    error.with_remedy("end its commands or restart Windows, and uninstall again")
                })?;
                self.step(&format!("delete the account {name}"), Ok(false), || {
                    machine.remove_account(&name)
                })?;
            }
            let name = group_name(number);
            let is_gone = machine
                .group(&name)
                .map(|group| group.is_none_or(|group| group.comment != self.mark()));
            self.step(&format!("delete the group {name}"), is_gone, || {
                machine.remove_group(&name)
            })?;
        }

        // Only now, so that the offline account is never without its filters.
        let filters = network::filters(user, &Sid::NOBODY, &Ports::default());
        let keys: Vec<u128> = filters.iter().map(|filter| filter.key).collect();
        self.step("remove the network filters", Ok(false), || {
            machine.replace_filters(network::sublayer_key(user), &keys, &[])
        })?;
        let rule = network::firewall_rule_name(user);
        match machine.firewall_rule(&rule, &Sid::NOBODY) {
            Ok(found) => self.step("remove the firewall rule", Ok(found.is_none()), || {
                machine.set_firewall_rule(&rule, None)
            })?,
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                (self.report)(&format!("note: {error}"))
            }
            Err(error) => return Err(failed("look up the firewall rule")(error)),
        }

        for name in
            if_present(machine.list(folder)).map_err(cannot("list", folder))?.unwrap_or_default()
        {
            self.remove_file(&folder.join(name))?;
        }
        self.remove_file(folder)?;
        let shared = folder.parent().unwrap_or(folder);
        match if_present(machine.list(shared)).map_err(cannot("list", shared))? {
            Some(users) if users.is_empty() => self.remove_file(shared),
            _ => Ok(()),
        }
    }

    /// `what` is an order, such as "create the group".
    fn step(
        &self,
        what: &str,
        is_done: io::Result<bool>,
        act: impl FnOnce() -> io::Result<()>,
    ) -> Result<()> {
        match is_done {
            Ok(true) => (self.report)(&format!("already done: {what}")),
            // A dry run needs no administrator, and so cannot see everything.
            _ if self.dry_run => (self.report)(&format!("would {what}")),
            is_done => {
                is_done.and_then(|_| act()).map_err(failed(what))?;
                (self.report)(&format!("done: {what}"));
            }
        }
        Ok(())
    }

    fn mark(&self) -> String {
        format!("Hedgerow's sandbox for {}", self.installation.user)
    }

    /// Each candidate number, with the comments of whatever bears its names.
    fn candidates(&self) -> Result<Vec<(u32, Vec<String>)>> {
        let first = self.installation.user.relative_id();
        let look_up = |number| -> io::Result<_> {
            let [offline, online] = Role::BOTH.map(|role| self.machine.account(&role.name(number)));
            let bearers = [self.machine.group(&group_name(number))?, offline?, online?];
            Ok((number, bearers.into_iter().flatten().map(|bearer| bearer.comment).collect()))
        };
        // An account's name has room for four digits.
        let numbers = (0..CANDIDATES).map(|offset| first.wrapping_add(offset) % 10_000);
        numbers.map(look_up).collect::<io::Result<_>>().map_err(failed("look up the accounts"))
    }

    fn own_number(&self) -> Result<Option<u32>> {
        let own =
            self.candidates()?.into_iter().find(|(_, comments)| comments.contains(&self.mark()));
        Ok(own.map(|(number, _)| number))
    }

    fn free_number(&self) -> Result<u32> {
        let free = self.candidates()?.into_iter().find(|(_, comments)| comments.is_empty());
        free.map(|(number, _)| number).ok_or_else(|| {
            Error::refused(
                "every name for the sandbox accounts is taken",
                "delete unused Hedgerow accounts",
            )
        })
    }

    fn sid_of(&self, name: &str, found: io::Result<Option<Principal>>) -> Result<Sid> {
        match found.map_err(failed(&format!("look up {name}")))? {
            Some(principal) if principal.comment == self.mark() => Ok(principal.sid),
            None if self.dry_run => Ok(Sid::NOBODY),
            _ => Err(Error::refused(
                format!("{name} is not Hedgerow's"),
                "rename or delete it, and run setup again",
            )),
        }
    }

    fn account(&self, role: Role, number: u32, group: &Sid) -> Result<Sid> {
        let (machine, name) = (self.machine, role.name(number));
        let exists = machine.account(&name).map(|account| account.is_some());
        self.step(&format!("create the account {name}"), exists, || {
            self.with_new_password(role, |password| {
                machine.add_account(&name, &self.mark(), password)
            })
        })?;
        let sid = self.sid_of(&name, machine.account(&name))?;
        self.step(
            &format!("hide {name} from the sign-in screen"),
            machine.is_hidden_from_sign_in(&name),
            || machine.set_hidden_from_sign_in(&name, true),
        )?;
        for (what, group, is_wanted) in [
            (format!("put {name} in its group"), group, true),
            (format!("put {name} in Users"), &Sid::USERS, true),
            (format!("keep {name} out of Administrators"), &Sid::ADMINISTRATORS, false),
        ] {
            let is_right = machine.is_member(group, &sid).map(|is_member| is_member == is_wanted);
            self.step(&what, is_right, || machine.set_member(group, &sid, is_wanted))?;
        }
        let works = self.password_works(role, &name)?;
        self.step(&format!("give {name} a working password"), Ok(works), || {
            self.with_new_password(role, |password| machine.reset_account(&name, password))
        })?;
        Ok(sid)
    }

    fn password_works(&self, role: Role, name: &str) -> Result<bool> {
        let account = self.machine.account(name).map_err(failed("look up the accounts"))?;
        let password = self.installation.password(self.machine, role);
        let (Some(Principal { is_usable: true, .. }), Ok(password)) = (account, password) else {
            return Ok(false);
        };
        // A failed logon counts towards a lock-out, which a dry run must not bring nearer.
        match if self.dry_run { Ok(()) } else { self.machine.try_logon(name, &password) } {
            Err(error) if error.raw_os_error() == Some(logon::RIGHT_WITHHELD) => {
                Err(logon::explain(name, error))
            }
            outcome => Ok(outcome.is_ok()),
        }
    }

    /// Stores a new password, and then has `apply` give it to the account.
    fn with_new_password(
        &self,
        role: Role,
        apply: impl Fn(&str) -> io::Result<()>,
    ) -> io::Result<()> {
        let attempt = || {
            let password = random_password()?;
            let sealed = self.machine.seal(password.as_bytes())?;
            self.machine.write(&self.installation.password_file(role), &sealed)?;
            apply(&password)
        };
        // A password filter may dislike one by chance.
        let is_rejected = |outcome: &io::Result<()>| {
            outcome.as_ref().is_err_and(|error| error.raw_os_error() == Some(PASSWORD_REJECTED))
        };
        (0..2).map(|_| attempt()).find(|outcome| !is_rejected(outcome)).unwrap_or_else(attempt)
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

    fn file(&self, path: &Path, content: &[u8]) -> Result<()> {
        let is_current =
            if_present(self.machine.read(path)).map(|found| found.as_deref() == Some(content));
        self.step(&format!("install {}", shown(path)), is_current, || {
            self.machine.write(path, content)
        })
    }

    fn remove_file(&self, path: &Path) -> Result<()> {
        let is_gone = if_present(self.machine.inspect(path)).map(|found| found.is_none());
        self.step(&format!("delete {}", shown(path)), is_gone, || self.machine.remove(path))
    }

    fn block_network(&self, offline: &Sid, ports: &Ports) -> Result<()> {
        let (machine, user) = (self.machine, &self.installation.user);
        let filters = network::filters(user, offline, ports);
        let keys: Vec<u128> = filters.iter().map(|filter| filter.key).collect();
        let are_current = filters.iter().try_fold(true, |all, filter| {
            Ok(all && machine.filter(filter.key)? == Some(filter.to_string()))
        });
        let what = format!("block the offline account's network, but for loopback ports {ports}");
        self.step(&what, are_current, || {
            machine.replace_filters(network::sublayer_key(user), &keys, &filters)
        })?;

        // The filters do the same without the firewall, so its absence stops nothing.
        let name = network::firewall_rule_name(user);
        let is_current = || machine.firewall_rule(&name, offline).map(|found| found == Some(true));
        let added = self.step("add the firewall rule", is_current(), || {
            machine.set_firewall_rule(&name, Some(offline))?;
            if is_current()? { Ok(()) } else { Err(io::Error::other("it reads back differently")) }
        });
        if let Err(error) = added {
            let cause = error.to_string();
            (self.report)(&format!(
                "note: {}; the filters block alone",
                cause.lines().next().unwrap_or_default()
            ));
        } else if !machine.firewall_obeys_local_rules().unwrap_or(true) {
            (self.report)(
                "note: the firewall is off or ruled by group policy; the filters block alone",
            );
        }
        Ok(())
    }
}

fn failed(what: &str) -> impl Fn(io::Error) -> Error {
    move |error| {
        let remedy = match error.raw_os_error() {
            Some(5) => {
                "run it as an administrator; if you did, policy forbids it: use --backend unelevated"
            }
            Some(PASSWORD_REJECTED) => {
                "ask your administrator to let the password policy accept 32 random characters"
            }
            Some(1260) => {
                "ask your administrator, as group policy forbids it, or use --backend unelevated"
            }
            _ => "fix that and run the same command again, which goes on from here",
        };
        Error::system(what, error).with_remedy(remedy)
    }
}

/// 32 characters, eight from each class that a password policy may demand.
fn random_password() -> io::Result<Zeroizing<String>> {
    const CLASSES: [&[u8]; 4] =
        [b"ABCDEFGHJKLMNPQR", b"abcdefghijkmnpqr", b"23456789", b"!#$%&*+-=?@^_~.:"];
    let mut random = Zeroizing::new([0; 32]);
    getrandom::fill(&mut *random).map_err(io::Error::other)?;
    let mut password = Zeroizing::new(String::with_capacity(random.len()));
    let pick = |(&byte, class): (&u8, &&[u8])| char::from(class[usize::from(byte) % class.len()]);
    password.extend(random.iter().zip(CLASSES.iter().cycle()).map(pick));
    Ok(password)
}
