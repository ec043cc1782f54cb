//! Removing whatever part of a setup there is. A step that fails stops no other.

use std::io;

use hedgerow_policy::Result;

use super::accounts::{OTHER_LOGONS, group_name};
use super::enrolment::{Enrolment, Role};
use super::machine::Machine;
use super::network;
use super::provisioner::{Provisioner, failed};
use crate::acl::undo::first_of;
use crate::file_system::{cannot, if_present};
use crate::security::Sid;

impl<M: Machine> Provisioner<'_, M> {
    /// After a failure the folder stays, with the enrolment in it, so that the next removal
    /// knows what is left.
    pub(crate) fn remove(&self) -> Result<()> {
        let (machine, installation) = (self.machine, self.installation);
        // First, so that no run starts as an account whose filters are about to go.
        let mut outcomes =
            Vec::from(Role::BOTH.map(|role| self.remove_file(&installation.password_file(role))));
        let recorded = self.earlier().unwrap_or_else(|error| {
            outcomes.push(Err(error));
            None
        });
        for number in self.numbers() {
            for role in Role::BOTH {
                let recorded = recorded.as_ref().filter(|recorded| recorded.number == number);
                outcomes.extend(self.remove_account(role, number, recorded));
            }
            outcomes.push(self.remove_group(number));
        }
        let user = &installation.user;
        outcomes.push(self.step("remove the network filters", Ok(false), || {
            machine.replace_filters(network::sublayer_key(user), &network::filter_keys(user), &[])
        }));
        outcomes.push(self.remove_firewall_rule());
        let (folder, enrolment) = (&installation.folder, installation.enrolment_file());
        match if_present(machine.list(folder)) {
            Ok(names) => {
                let files = names.into_iter().flatten().map(|name| folder.join(name));
                outcomes
                    .extend(files.filter(|file| *file != enrolment).map(|f| self.remove_file(&f)));
            }
            Err(error) => outcomes.push(Err(cannot("list", folder)(error))),
        }
        first_of(outcomes, self.report)?;

        self.remove_file(&enrolment)?;
        self.remove_file(folder)?;
        let shared = folder.parent().unwrap_or(folder);
        match if_present(machine.list(shared)).map_err(cannot("list", shared))? {
            Some(users) if users.is_empty() => self.remove_file(shared),
            _ => Ok(()),
        }
    }

    /// The account may have been deleted by hand, and its other traces not.
    fn remove_account(
        &self,
        role: Role,
        number: u32,
        recorded: Option<&Enrolment>,
    ) -> Vec<Result<()>> {
        let (machine, name) = (self.machine, role.name(number));
        let found = match machine.account(&name) {
            Ok(Some(account)) if account.comment != self.mark() => return Vec::new(),
            Ok(found) => found.map(|account| account.sid),
            Err(error) => return vec![Err(failed(&format!("look up {name}"))(error))],
        };
        let mut outcomes = Vec::new();
        let is_shown = machine.is_hidden_from_sign_in(&name).map(|is_hidden| !is_hidden);
        if !matches!(is_shown, Ok(true)) {
            let what = format!("drop {name} from the sign-in screen's exceptions");
            outcomes
                .push(self.step(&what, is_shown, || machine.set_hidden_from_sign_in(&name, false)));
        }
        if let Some(sid) = found.as_ref().or(recorded.map(|recorded| role.sid(&recorded.accounts)))
        {
            outcomes.push(self.step(&format!("drop the logon rules of {name}"), Ok(false), || {
                machine.set_rights(sid, &OTHER_LOGONS, false)
            }));
            self.remove_profile(&name, sid);
        }
        if found.is_some() {
            let what = format!("delete the account {name}");
            outcomes.push(self.step(&what, Ok(false), || machine.remove_account(&name)));
        }
        outcomes
    }

    /// Windows may hold on to a profile until it restarts, and one without its account is inert.
    fn remove_profile(&self, name: &str, account: &Sid) {
        let what = format!("delete the profile of {name}");
        if let Err(error) = self.step(&what, Ok(false), || self.machine.remove_profile(account)) {
            self.note(&format!(
                "{}; after a restart, delete it under User Profiles in the advanced system settings",
                error.reason()
            ));
        }
    }

    fn remove_group(&self, number: u32) -> Result<()> {
        let name = group_name(number);
        match self.machine.group(&name).map_err(failed(&format!("look up {name}")))? {
            Some(group) if group.comment == self.mark() => {
                self.unguard_public(&group.sid);
                let what = format!("delete the group {name}");
                self.step(&what, Ok(false), || self.machine.remove_group(&name))
            }
            _ => Ok(()),
        }
    }

    fn remove_firewall_rule(&self) -> Result<()> {
        let rule = network::firewall_rule_name(&self.installation.user);
        match self.machine.firewall_rule(&rule, &Sid::NOBODY) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                self.note(&error.to_string());
                Ok(())
            }
            found => {
                self.step("remove the firewall rule", found.map(|rule| rule.is_none()), || {
                    self.machine.set_firewall_rule(&rule, None)
                })
            }
        }
    }
}
