//! The model's accounts, secrets and network rules.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use zeroize::Zeroizing;

use super::filters::{Caller, Quirk, Traffic};
use super::{Token, View, World};
use crate::security::Sid;
use crate::setup::machine::{Connection, Login, Party};
use crate::setup::network::{Filter, FilterLayer};
use crate::setup::{Machine, Principal};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Directory {
    pub(super) groups: BTreeMap<String, Principal>,
    /// Each with its password.
    pub(super) accounts: BTreeMap<String, (Principal, String)>,
    /// Pairs of a group and an account.
    pub(super) members: BTreeSet<(Sid, Sid)>,
    pub(super) profiles: BTreeSet<Sid>,
    pub(super) hidden: BTreeSet<String>,
    /// Each with its sublayer.
    pub(super) filters: BTreeMap<u128, (u128, Filter)>,
    /// Likewise, in a dynamic session.
    pub(super) on_trial: Vec<(u128, Filter)>,
    pub(super) quirk: Option<Quirk>,
    /// Pairs of an account and a right.
    pub(super) rights: BTreeSet<(Sid, String)>,
    /// Whether any rule against some kind of logon stops them all.
    pub(super) confuses_logons: bool,
    pub(super) holds_profiles: bool,
    pub(super) rules: BTreeMap<String, Sid>,
    pub(super) is_domain_controller: bool,
    pub(super) has_no_firewall: bool,
    /// What policy makes every logon, and every new password, fail with.
    pub(super) logon_error: Option<i32>,
    pub(super) password_error: Option<i32>,
}

impl Directory {
    pub(super) fn permits(&self, caller: &Caller, traffic: Traffic) -> bool {
        let all: Vec<_> = self.filters.values().chain(&self.on_trial).collect();
        super::filters::permit(&all, self.quirk, caller, traffic)
    }

    fn admit(&self, filters: &[Filter]) -> io::Result<()> {
        const MATCH_TYPE_MISMATCH: u32 = 0x8032_0026;
        match filters.iter().any(|filter| self.quirk.is_some_and(|quirk| quirk.rejects(filter))) {
            true => Err(io::Error::from_raw_os_error(MATCH_TYPE_MISMATCH.cast_signed())),
            false => Ok(()),
        }
    }

    /// No SID is ever given out twice, as long as its bearer exists.
    fn new_principal(&self, name: &str, comment: &str) -> io::Result<Principal> {
        if self.groups.contains_key(name) || self.accounts.contains_key(name) || name.len() > 20 {
            return Err(io::Error::from_raw_os_error(2224));
        }
        let all = self.groups.values().chain(self.accounts.values().map(|(account, _)| account));
        let last = all.map(|principal| principal.sid.relative_id()).max().unwrap_or(2000);
        Ok(Principal { sid: Sid::example(last + 1), comment: comment.to_owned(), is_usable: true })
    }

    fn accept(&self, password: &str) -> io::Result<String> {
        let classes = [
            char::is_ascii_uppercase,
            char::is_ascii_lowercase,
            char::is_ascii_digit,
            char::is_ascii_punctuation,
        ];
        assert!(password.len() >= 32 && classes.iter().all(|is| password.chars().any(|c| is(&c))));
        self.password_error
            .map_or(Ok(password.to_owned()), |code| Err(io::Error::from_raw_os_error(code)))
    }

    fn firewall(&self) -> io::Result<()> {
        if self.has_no_firewall { Err(io::ErrorKind::Unsupported.into()) } else { Ok(()) }
    }
}

impl World {
    pub(super) fn token_of(&self, account: &Sid) -> Token {
        let directory = self.directory.borrow();
        let own = directory.members.iter().filter(|(_, member)| member == account);
        Token::of(account, &own.map(|(group, _)| group.clone()).collect::<Vec<_>>())
    }
}

impl View<'_> {
    fn log_on(&self, login: &Login) -> io::Result<Caller> {
        self.try_logon(&login.name, &login.password)?;
        Ok(Caller::of(&self.world.token_of(&login.sid)))
    }

    fn ask<T>(&self, question: impl FnOnce(&Directory) -> T) -> io::Result<T> {
        self.world.call().map(|()| question(&self.world.directory.borrow()))
    }

    #[track_caller]
    fn administer<T>(
        &self,
        change: impl FnOnce(&mut Directory) -> io::Result<T>,
    ) -> io::Result<()> {
        self.world.change(std::panic::Location::caller())?;
        if !self.token.sids.contains(&Sid::ADMINISTRATORS) {
            return Err(io::Error::from_raw_os_error(5));
        }
        change(&mut self.world.directory.borrow_mut()).map(drop)
    }
}

fn found<T>(value: Option<T>) -> io::Result<T> {
    value.ok_or(io::ErrorKind::NotFound.into())
}

fn set<T: Ord>(set: &mut BTreeSet<T>, value: T, is_in: bool) -> io::Result<bool> {
    Ok(if is_in { set.insert(value) } else { set.remove(&value) })
}

pub(super) struct Trial<'a>(&'a World);

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        self.0.directory.borrow_mut().on_trial.clear();
    }
}

impl<'a> Machine for View<'a> {
    type Trial = Trial<'a>;

    fn is_domain_controller(&self) -> io::Result<bool> {
        self.ask(|directory| directory.is_domain_controller)
    }

    fn public_folder(&self) -> io::Result<std::path::PathBuf> {
        self.world.call().map(|()| self.world.disk.borrow().public.clone())
    }

    fn group(&self, name: &str) -> io::Result<Option<Principal>> {
        self.ask(|directory| directory.groups.get(name).cloned())
    }

    fn add_group(&self, name: &str, comment: &str) -> io::Result<()> {
        self.administer(|directory| {
            Ok(directory.groups.insert(name.into(), directory.new_principal(name, comment)?))
        })
    }

    fn remove_group(&self, name: &str) -> io::Result<()> {
        self.administer(|directory| {
            let removed = found(directory.groups.remove(name))?;
            directory.members.retain(|(group, _)| *group != removed.sid);
            Ok(())
        })
    }

    fn is_member(&self, group: &Sid, account: &Sid) -> io::Result<bool> {
        self.ask(|directory| directory.members.contains(&(group.clone(), account.clone())))
    }

    fn set_member(&self, group: &Sid, account: &Sid, is_member: bool) -> io::Result<()> {
        self.administer(|directory| {
            set(&mut directory.members, (group.clone(), account.clone()), is_member)
        })
    }

    fn account(&self, name: &str) -> io::Result<Option<Principal>> {
        self.ask(|directory| directory.accounts.get(name).map(|(account, _)| account.clone()))
    }

    fn add_account(&self, name: &str, comment: &str, password: &str) -> io::Result<()> {
        self.administer(|directory| {
            let account = (directory.new_principal(name, comment)?, directory.accept(password)?);
            Ok(directory.accounts.insert(name.into(), account))
        })
    }

    fn reset_account(&self, name: &str, password: &str) -> io::Result<()> {
        self.administer(|directory| {
            let password = directory.accept(password)?;
            let account = found(directory.accounts.get_mut(name))?;
            (account.0.is_usable, account.1) = (true, password);
            Ok(())
        })
    }

    fn remove_account(&self, name: &str) -> io::Result<()> {
        self.administer(|directory| {
            let (removed, _) = found(directory.accounts.remove(name))?;
            directory.members.retain(|(_, member)| *member != removed.sid);
            Ok(())
        })
    }

    fn remove_profile(&self, account: &Sid) -> io::Result<()> {
        self.administer(|directory| match directory.holds_profiles {
            true => Err(io::Error::from_raw_os_error(32)),
            false => set(&mut directory.profiles, account.clone(), false),
        })
    }

    fn rights(&self, account: &Sid) -> io::Result<Vec<String>> {
        self.ask(|directory| {
            let own = directory.rights.iter().filter(|(holder, _)| holder == account);
            own.map(|(_, right)| right.clone()).collect()
        })
    }

    fn set_rights(&self, account: &Sid, rights: &[&str], are_held: bool) -> io::Result<()> {
        self.administer(|directory| {
            rights.iter().try_for_each(|&right| {
                set(&mut directory.rights, (account.clone(), right.to_owned()), are_held).map(drop)
            })
        })
    }

    fn try_logon(&self, name: &str, password: &str) -> io::Result<()> {
        let error = self.ask(|directory| match directory.accounts.get(name) {
            Some((account, right)) if right == password => {
                let is_denied = directory.confuses_logons
                    && directory.rights.iter().any(|(holder, _)| *holder == account.sid);
                let error = directory.logon_error.or(is_denied.then_some(1385));
                error.or((!account.is_usable).then_some(1909))
            }
            _ => Some(1326),
        })?;
        error.map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code)))
    }

    fn is_hidden_from_sign_in(&self, name: &str) -> io::Result<bool> {
        self.ask(|directory| directory.hidden.contains(name))
    }

    fn set_hidden_from_sign_in(&self, name: &str, is_hidden: bool) -> io::Result<()> {
        self.administer(|directory| set(&mut directory.hidden, name.to_owned(), is_hidden))
    }

    /// As with the machine's own key, anyone can undo this.
    fn seal(&self, secret: &[u8]) -> io::Result<Vec<u8>> {
        self.ask(|_| secret.iter().map(|byte| !byte).collect())
    }

    fn unseal(&self, sealed: &[u8]) -> io::Result<Zeroizing<Vec<u8>>> {
        self.seal(sealed).map(Zeroizing::new)
    }

    fn filter(&self, key: u128) -> io::Result<Option<String>> {
        self.ask(|directory| directory.filters.get(&key).map(|(_, filter)| filter.to_string()))
    }

    fn replace_filters(&self, sublayer: u128, old: &[u128], new: &[Filter]) -> io::Result<()> {
        self.administer(|directory| {
            directory.admit(new)?;
            directory.filters.retain(|key, _| !old.contains(key));
            assert!(
                directory.filters.values().all(|(used, _)| *used != sublayer),
                "the sublayer is in use"
            );
            directory
                .filters
                .extend(new.iter().map(|filter| (filter.key, (sublayer, filter.clone()))));
            Ok(())
        })
    }

    fn try_filters(&self, sublayer: u128, filters: &[Filter]) -> io::Result<Trial<'a>> {
        self.administer(|directory| {
            directory.admit(filters)?;
            found(directory.filters.values().find(|(used, _)| *used == sublayer))?;
            directory.on_trial.extend(filters.iter().map(|filter| (sublayer, filter.clone())));
            Ok(())
        })?;
        Ok(Trial(self.world))
    }

    fn is_free(&self, _port: u16) -> bool {
        true
    }

    fn connects(&self, Connection { client, server, is_v6, port }: Connection) -> io::Result<bool> {
        let mut connects = true;
        for (party, layer) in [(client, FilterLayer::Connect), (server, FilterLayer::Accept)] {
            let caller = match party {
                Party::Setup => Caller::of(&self.token),
                Party::Whole(login) => self.log_on(login)?,
                Party::Restricted(login) => {
                    self.log_on(login)?.restricted_to(&[Sid::EVERYONE, login.sid.clone()])
                }
                Party::Disabled(login) => self.log_on(login)?.disabling(&login.sid),
            };
            let traffic = Traffic { layer, is_v6, is_loopback: true, protocol: 6, port };
            connects &= self.ask(|directory| directory.permits(&caller, traffic))?;
        }
        Ok(connects)
    }

    fn firewall_rule(&self, name: &str, account: &Sid) -> io::Result<Option<bool>> {
        self.ask(|directory| {
            directory
                .firewall()
                .map(|()| directory.rules.get(name).map(|blocked| blocked == account))
        })?
    }

    fn set_firewall_rule(&self, name: &str, account: Option<&Sid>) -> io::Result<()> {
        self.administer(|directory| {
            directory.firewall()?;
            directory.rules.remove(name);
            directory.rules.extend(account.map(|account| (name.to_owned(), account.clone())));
            Ok(())
        })
    }

    fn firewall_obeys_local_rules(&self) -> io::Result<bool> {
        self.ask(|directory| directory.firewall().map(|()| true))?
    }
}
