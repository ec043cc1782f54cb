//! The two accounts and their group.

use std::io;

use hedgerow_policy::{Error, Result};
use zeroize::Zeroizing;

use super::departure::{Departure, Outcomes};
use super::enrolment::Role;
use super::logon;
use super::machine::{Login, Machine, Principal};
use super::provisioner::{PASSWORD_REJECTED, Provisioner, failed};
use crate::security::Sid;

/// Numbers tried for the accounts' names, from the end of the user's own SID onwards.
const CANDIDATES: u32 = 8;
/// With these, a command can leave no task or service behind, and a password opens nothing from
/// afar. The runner's logon is an interactive one.
pub(super) const OTHER_LOGONS: [&str; 4] = [
    "SeDenyNetworkLogonRight",
    "SeDenyBatchLogonRight",
    "SeDenyServiceLogonRight",
    "SeDenyRemoteInteractiveLogonRight",
];

pub(super) fn group_name(number: u32) -> String {
    format!("HedgerowUsers-{number}")
}

impl<M: Machine> Provisioner<'_, M> {
    /// The numbers that this user's accounts may have in their names, which fit four digits.
    pub(super) fn numbers(&self) -> impl Iterator<Item = u32> {
        let first = self.installation.user.relative_id();
        (0..CANDIDATES).map(move |offset| first.wrapping_add(offset) % 10_000)
    }

    /// The number of an earlier setup, or else one whose names nothing bears.
    pub(super) fn choose_number(&self) -> Result<u32> {
        let look_up = |number| -> io::Result<(u32, Vec<String>)> {
            let [offline, online] = Role::BOTH.map(|role| self.machine.account(&role.name(number)));
            let bearers = [self.machine.group(&group_name(number))?, offline?, online?];
            Ok((number, bearers.into_iter().flatten().map(|bearer| bearer.comment).collect()))
        };
        let found: io::Result<Vec<_>> = self.numbers().map(look_up).collect();
        let found = found.map_err(failed("look up the accounts"))?;
        let own = found.iter().find(|(_, comments)| comments.contains(&self.mark()));
        let chosen = own.or_else(|| found.iter().find(|(_, comments)| comments.is_empty()));
        chosen.map(|(number, _)| *number).ok_or_else(|| {
            Error::refused(
                "every name for the sandbox accounts is taken",
                "delete unused Hedgerow accounts",
            )
        })
    }

    pub(super) fn group(&self, number: u32) -> Result<Sid> {
        let (machine, name) = (self.machine, group_name(number));
        let exists = machine.group(&name).map(|group| group.is_some());
        self.step(&format!("create the group {name}"), exists, || {
            machine.add_group(&name, &self.mark())
        })?;
        self.sid_of(&name, machine.group(&name))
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

    pub(super) fn account(
        &self,
        role: Role,
        number: u32,
        group: &Sid,
        departures: &mut Outcomes,
    ) -> Result<Login> {
        let (machine, name) = (self.machine, role.name(number));
        let exists = machine.account(&name).map(|account| account.is_some());
        self.step(&format!("create the account {name}"), exists, || {
            self.with_new_password(role, |password| {
                machine.add_account(&name, &self.mark(), password)
            })
        })?;
        let sid = self.sid_of(&name, machine.account(&name))?;
        let what = format!("hide {name} from the sign-in screen");
        let hide = || machine.set_hidden_from_sign_in(&name, true);
        if let Err(error) = self.step(&what, machine.is_hidden_from_sign_in(&name), hide) {
            self.note(error.reason());
        }
        for (what, group, is_wanted) in [
            (format!("put {name} in its group"), group, true),
            (format!("put {name} in Users"), &Sid::USERS, true),
            (format!("keep {name} out of Administrators"), &Sid::ADMINISTRATORS, false),
        ] {
            let is_right = machine.is_member(group, &sid).map(|is_member| is_member == is_wanted);
            self.step(&what, is_right, || machine.set_member(group, &sid, is_wanted))?;
        }

        let what = format!("deny {name} network, batch, service and remote logon");
        let are_denied = machine
            .rights(&sid)
            .map(|held| OTHER_LOGONS.iter().all(|right| held.iter().any(|own| own == right)));
        let deny = || machine.set_rights(&sid, &OTHER_LOGONS, true);
        if let Err(error) = self.step(&what, are_denied, deny) {
            departures.give_up(Departure::DeniedLogons, error.reason());
        }
        let works = self.password_works(role, &name).or_else(|error| {
            // Policy is the likelier cause, and then the second attempt fails as well.
            machine.set_rights(&sid, &OTHER_LOGONS, false).map_err(|_| error.clone())?;
            departures.give_up(Departure::DeniedLogons, error.reason());
            self.password_works(role, &name)
        })?;
        self.step(&format!("give {name} a working password"), Ok(works), || {
            self.with_new_password(role, |password| machine.reset_account(&name, password))
        })?;
        let password = match self.dry_run {
            true => Zeroizing::default(),
            false => self.installation.password(machine, role)?,
        };
        Ok(Login { name, sid, password })
    }

    /// Fails only where the account has no right to log on.
    fn password_works(&self, role: Role, name: &str) -> Result<bool> {
        let account = self.machine.account(name);
        let password = self.installation.password(self.machine, role);
        let (Ok(Some(Principal { is_usable: true, .. })), Ok(password)) = (account, password)
        else {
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
