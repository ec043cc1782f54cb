//! The real machine, as setup sees it.

use std::io;
use std::path::PathBuf;

use hedgerow_policy::real_path;
use windows_sys::Win32::System::SystemServices::VER_NT_DOMAIN_CONTROLLER;
use zeroize::Zeroizing;

use super::wfp::Engine;
use super::{Windows, accounts, firewall, rights, secrets, system, trial};
use crate::security::Sid;
use crate::setup::machine::Connection;
use crate::setup::network::Filter;
use crate::setup::{Machine, Principal};

const SIGN_IN_EXCEPTIONS: &str =
    r"SOFTWARE\Microsoft\Windows NT\CurrentVersion\Winlogon\SpecialAccounts\UserList";

impl Machine for Windows {
    type Trial = Engine;

    fn is_domain_controller(&self) -> io::Result<bool> {
        Ok(u32::from(system::version()?.wProductType) == VER_NT_DOMAIN_CONTROLLER)
    }

    fn public_folder(&self) -> io::Result<PathBuf> {
        system::known_folder(system::PUBLIC).map(|folder| real_path(&folder))
    }

    fn group(&self, name: &str) -> io::Result<Option<Principal>> {
        accounts::group(name)
    }

    fn add_group(&self, name: &str, comment: &str) -> io::Result<()> {
        accounts::add_group(name, comment)
    }

    fn remove_group(&self, name: &str) -> io::Result<()> {
        accounts::remove_group(name)
    }

    fn is_member(&self, group: &Sid, account: &Sid) -> io::Result<bool> {
        Ok(accounts::members(group)?.contains(account))
    }

    fn set_member(&self, group: &Sid, account: &Sid, is_member: bool) -> io::Result<()> {
        accounts::set_member(group, account, is_member)
    }

    fn account(&self, name: &str) -> io::Result<Option<Principal>> {
        accounts::account(name)
    }

    fn add_account(&self, name: &str, comment: &str, password: &str) -> io::Result<()> {
        accounts::add_account(name, comment, password)
    }

    fn reset_account(&self, name: &str, password: &str) -> io::Result<()> {
        accounts::reset_account(name, password)
    }

    fn remove_account(&self, name: &str) -> io::Result<()> {
        accounts::remove_account(name)
    }

    fn remove_profile(&self, account: &Sid) -> io::Result<()> {
        accounts::remove_profile(account)
    }

    fn try_logon(&self, name: &str, password: &str) -> io::Result<()> {
        accounts::log_on(name, password).map(drop)
    }

    fn rights(&self, account: &Sid) -> io::Result<Vec<String>> {
        rights::held_by(account)
    }

    fn set_rights(&self, account: &Sid, names: &[&str], are_held: bool) -> io::Result<()> {
        rights::set(account, names, are_held)
    }

    fn is_hidden_from_sign_in(&self, name: &str) -> io::Result<bool> {
        Ok(system::machine_number(SIGN_IN_EXCEPTIONS, name)? == Some(0))
    }

    fn set_hidden_from_sign_in(&self, name: &str, is_hidden: bool) -> io::Result<()> {
        system::set_machine_number(SIGN_IN_EXCEPTIONS, name, is_hidden.then_some(0))
    }

    fn seal(&self, secret: &[u8]) -> io::Result<Vec<u8>> {
        secrets::seal(secret)
    }

    fn unseal(&self, sealed: &[u8]) -> io::Result<Zeroizing<Vec<u8>>> {
        secrets::unseal(sealed)
    }

    fn filter(&self, key: u128) -> io::Result<Option<String>> {
        Engine::open()?.description(key)
    }

    fn replace_filters(&self, sublayer: u128, old: &[u128], new: &[Filter]) -> io::Result<()> {
        Engine::open()?.replace(sublayer, old, new)
    }

    fn try_filters(&self, sublayer: u128, filters: &[Filter]) -> io::Result<Engine> {
        Engine::with_trial(sublayer, filters)
    }

    fn is_free(&self, port: u16) -> bool {
        trial::is_free(port)
    }

    fn connects(&self, connection: Connection) -> io::Result<bool> {
        trial::connects(connection)
    }

    fn firewall_rule(&self, name: &str, account: &Sid) -> io::Result<Option<bool>> {
        firewall::rule(name, account)
    }

    fn set_firewall_rule(&self, name: &str, account: Option<&Sid>) -> io::Result<()> {
        firewall::set_rule(name, account)
    }

    fn firewall_obeys_local_rules(&self) -> io::Result<bool> {
        firewall::obeys_local_rules()
    }
}
