//! Which name an address stands for.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr};

use hedgerow_policy::{Host, HostRule, STAND_IN_ADDRESSES};

use super::dns::Failure;
use crate::plan::number_for;

/// A quarter of the addresses, so that a free one is always near.
const MOST_NAMES: usize = 1 << 15;

/// No public name lies below these, and programs count on that. A private one may.
const RESERVED: [&str; 6] = ["test", "example", "onion", "alt", "in-addr.arpa", "ip6.arpa"];
const NEVER_VALID: &str = "invalid";

/// The names that one run has asked for. An address follows from its name, so it is the same in
/// every run unless two names collide. It gives no permission.
pub(super) struct Names {
    by_address: HashMap<Ipv4Addr, String>,
    /// A resolver asks for these again, with each domain that it searches.
    refused: HashSet<String>,
    /// The names in the allow rules.
    listed: Vec<String>,
    machine: String,
    /// The domains that a resolver appends, before anything else if a name has few dots.
    search: Vec<String>,
    fewest_dots: usize,
}

impl Names {
    /// `settings` is the text of `resolv.conf`, and `machine` this machine's name.
    pub(super) fn new(allowed: &[HostRule], settings: &str, machine: &str) -> Self {
        let machine = machine.to_ascii_lowercase();
        let mut search = Vec::from_iter(machine.split_once('.').map(|(_, domain)| domain.into()));
        let mut fewest_dots = 1;
        for mut words in settings.lines().map(str::split_whitespace) {
            match words.next() {
                Some("search" | "domain") => search = words.filter_map(name_in).collect(),
                Some("options") => {
                    let given = words.rev().find_map(|it| it.strip_prefix("ndots:")?.parse().ok());
                    fewest_dots = given.unwrap_or(fewest_dots);
                }
                _ => {}
            }
        }
        let listed =
            allowed.iter().filter_map(|rule| name_in(&Host::named_by(rule)?.to_string())).collect();
        let (by_address, refused) = Default::default();
        let mut names = Self { by_address, refused, listed, machine, search, fewest_dots };
        // So that an address which an earlier run was given works in this one.
        names.listed.clone().iter().for_each(|name| _ = names.address_for(name));
        names
    }

    pub(super) fn look_up(&mut self, name: &str) -> Result<Ipv4Addr, Failure> {
        let meanings = self.meanings(name);
        if meanings.iter().any(|meant| is_within(meant, "localhost")) {
            return Ok(Ipv4Addr::LOCALHOST);
        }
        let is_listed = |meant: &&str| self.listed.iter().any(|listed| is_within(meant, listed));
        let is_reserved = |meant: &&str| RESERVED.iter().any(|top| is_below(meant, top));
        // Servers look this machine up to bind to it, and cope only if that fails.
        let is_this_machine = self
            .search
            .iter()
            .filter_map(|domain| without(name, domain))
            .chain([name])
            .any(|it| it == self.machine);
        let was_refused =
            |domain: &String| without(name, domain).is_some_and(|it| self.refused.contains(it));
        let is_absent = meanings.iter().any(|meant| is_within(meant, NEVER_VALID))
            || self.search.iter().any(was_refused)
            || ((is_this_machine || meanings.iter().any(is_reserved))
                && !meanings.iter().any(is_listed));
        if !is_absent {
            return self.address_for(name);
        }
        if self.refused.len() < MOST_NAMES {
            self.refused.insert(meanings[0].to_owned());
        }
        Err(Failure::NoSuchName)
    }

    /// The hosts that a command may mean by a stand-in address, the likeliest first.
    pub(super) fn behind(&self, address: Ipv4Addr) -> Vec<Host> {
        let meanings = self.by_address.get(&address).into_iter().flat_map(|it| self.meanings(it));
        meanings.map(|name| Host::Name(name.into())).collect()
    }

    /// What the command may have written, for its resolver to ask for `name`. Never empty. Since
    /// nearly every name gets an address, a resolver's search ends at its first domain.
    fn meanings<'a>(&self, name: &'a str) -> Vec<&'a str> {
        let short = self.search.first().and_then(|domain| without(name, domain));
        match short.filter(|short| short.matches('.').count() < self.fewest_dots) {
            Some(short) if short.contains('.') => vec![short],
            Some(short) => vec![name, short],
            None => vec![name],
        }
    }

    fn address_for(&mut self, name: &str) -> Result<Ipv4Addr, Failure> {
        let (first, last) = (*STAND_IN_ADDRESSES.start(), *STAND_IN_ADDRESSES.end());
        let (count, start) = (last.to_bits() - first.to_bits() + 1, number_for(name) as u32);
        let free = (0..count)
            .map(|step| Ipv4Addr::from(first.to_bits() + start.wrapping_add(step) % count))
            // Some programs take these for a network and its broadcast.
            .filter(|address| !matches!(address.octets(), [.., 0 | 255]))
            .find(|address| self.by_address.get(address).is_none_or(|holder| holder == name));
        let address = free
            .filter(|it| self.by_address.len() < MOST_NAMES || self.by_address.contains_key(it))
            .ok_or(Failure::ServerFailed)?;
        self.by_address.entry(address).or_insert_with(|| name.into());
        Ok(address)
    }
}

/// The names that `hosts`, the text of `/etc/hosts`, gives to `address`.
pub(super) fn in_hosts_file(hosts: &str, address: IpAddr) -> Vec<Host> {
    let entries = hosts.lines().filter_map(|line| {
        let mut words = line.split('#').next()?.split_whitespace();
        (words.next()?.parse::<IpAddr>().ok()?.to_canonical() == address).then_some(words)
    });
    entries.flatten().filter_map(name_in).map(Host::Name).filter(|it| !it.is_localhost()).collect()
}

fn name_in(word: &str) -> Option<String> {
    match word.parse() {
        Ok(Host::Name(name)) => Some(name),
        _ => None,
    }
}

fn without<'a>(name: &'a str, domain: &str) -> Option<&'a str> {
    name.strip_suffix(domain)?.strip_suffix('.')
}

fn is_below(name: &str, domain: &str) -> bool {
    without(name, domain).is_some()
}

fn is_within(name: &str, domain: &str) -> bool {
    name == domain || is_below(name, domain)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLUSTER: &str = "search apps.svc.cluster.local cluster.local\noptions edns0 ndots:5\n";

    fn names(allowed: &[&str], settings: &str) -> Names {
        Names::new(&Vec::from_iter(allowed.iter().map(|it| it.parse().unwrap())), settings, "Desk")
    }

    fn meant(names: &mut Names, name: &str) -> String {
        let hosts = names.look_up(name).map(|address| names.behind(address)).unwrap_or_default();
        Vec::from_iter(hosts.iter().map(Host::to_string)).join(" ")
    }

    #[test]
    fn each_name_keeps_an_address_of_its_own_up_to_the_limit() {
        let mut names = names(&[], "");
        let all = || (0..MOST_NAMES).map(|number| format!("n{number}.example.com"));
        let given: Vec<_> = all().map(|name| names.look_up(&name).unwrap()).collect();
        assert_eq!(HashSet::<_>::from_iter(&given).len(), MOST_NAMES);
        assert!(given.iter().all(|address| STAND_IN_ADDRESSES.contains(address)));
        assert_eq!(names.look_up("more.example.com"), Err(Failure::ServerFailed));
        assert!(all().map(|name| names.look_up(&name).unwrap()).eq(given));
    }

    #[test]
    fn another_run_knows_the_address_only_of_a_name_in_its_rules() {
        let address = names(&[], "").look_up("db.example.com").unwrap();
        assert_eq!(names(&["db.example.com:5432"], "").behind(address).len(), 1);
        assert_eq!(names(&["*"], "").behind(address), []);
    }

    #[test]
    fn a_reserved_name_resolves_only_where_a_rule_names_it() {
        let mut names = names(&["*", "db.test", "*.lab.example", "db.invalid"], "");
        for name in ["a.invalid", "db.invalid", "a.test", "a.example", "a.onion", "desk"] {
            assert_eq!(names.look_up(name), Err(Failure::NoSuchName), "{name}");
        }
        for name in ["db.test", "a.lab.example", "contest", "db"] {
            assert_eq!(meant(&mut names, name), name);
        }
        assert_eq!(names.look_up("app.localhost"), Ok(Ipv4Addr::LOCALHOST));
    }

    #[test]
    fn a_searched_domain_does_not_hide_what_was_written() {
        let mut office = names(&[], "domain example.org\nsearch Example.com. example.net\n");
        assert_eq!(meant(&mut office, "db.example.com"), "db.example.com db");
        assert_eq!(meant(&mut office, "db.test.example.com"), "db.test.example.com");
        let mut cluster = names(&[], CLUSTER);
        assert_eq!(meant(&mut cluster, "example.com.apps.svc.cluster.local"), "example.com");
    }

    #[test]
    fn a_searched_domain_does_not_revive_a_reserved_name() {
        let mut office = names(&[], "search example.com example.net");
        for name in ["a.test", "a.test.example.com", "a.test.example.net", "desk.example.com"] {
            assert_eq!(office.look_up(name), Err(Failure::NoSuchName), "{name}");
        }
        let mut cluster = names(&[], CLUSTER);
        for name in ["a.invalid.apps.svc.cluster.local", "a.invalid.cluster.local", "a.invalid"] {
            assert_eq!(cluster.look_up(name), Err(Failure::NoSuchName), "{name}");
        }
    }

    #[test]
    fn the_hosts_file_is_read_as_resolvers_read_it() {
        let hosts = "# 10.0.0.9 old\r\n10.0.0.9\tDb db.example.com # main\r\n10.0.0.90 other\n?\n";
        let found = in_hosts_file(hosts, [10, 0, 0, 9].into());
        assert_eq!(found, ["db", "db.example.com"].map(|name| Host::Name(name.into())));
    }
}
