//! The model's accounts, secrets and network rules.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use zeroize::Zeroizing;

use super::{Token, View, World};
use crate::security::Sid;
use crate::setup::network::{Filter, Layer, Verdict};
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
    pub(super) rules: BTreeMap<String, Sid>,
    pub(super) is_domain_controller: bool,
    pub(super) has_no_firewall: bool,
    /// What policy makes every logon, and every new password, fail with.
    pub(super) logon_error: Option<i32>,
    pub(super) password_error: Option<i32>,
}

/// One attempt to use the network.
#[derive(Clone, Copy, Debug)]
pub(super) struct Traffic {
    pub(super) layer: Layer,
    pub(super) is_v6: bool,
    pub(super) is_loopback: bool,
    pub(super) protocol: u8,
    pub(super) port: u16,
}

impl Directory {
    /// Within a sublayer the permit is the heavier; a block in any sublayer stands.
    pub(super) fn permits(&self, account: &Sid, traffic: Traffic) -> bool {
        let matching = || {
            self.filters.values().filter(|(_, filter)| {
                (&filter.account, filter.layer, filter.is_v6)
                    == (account, traffic.layer, traffic.is_v6)
                    && match &filter.verdict {
                        Verdict::Block => true,
                        Verdict::BlockProtocol(protocol) => *protocol == traffic.protocol,
                        Verdict::PermitLoopback(ports) => {
                            traffic.is_loopback && ports.contains(traffic.port)
                        }
                    }
            })
        };
        let is_permit = |filter: &Filter| matches!(filter.verdict, Verdict::PermitLoopback(_));
        matching().all(|(sublayer, _)| {
            matching().any(|(other, filter)| other == sublayer && is_permit(filter))
        })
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

impl Machine for View<'_> {
    fn is_domain_controller(&self) -> io::Result<bool> {
        self.ask(|directory| directory.is_domain_controller)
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
        self.administer(|directory| set(&mut directory.profiles, account.clone(), false))
    }

    fn try_logon(&self, name: &str, password: &str) -> io::Result<()> {
        let error = self.ask(|directory| match directory.accounts.get(name) {
            Some((account, right)) if right == password => {
                directory.logon_error.or((!account.is_usable).then_some(1909))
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
