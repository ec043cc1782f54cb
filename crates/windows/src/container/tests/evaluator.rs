//! What a specification allows, by Microsoft's documentation and by others' measurements.
//!
//! This is our reading of those rules, and not Windows.

use std::collections::HashSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use hedgerow_policy::{Entry, Use};

use crate::container::specification::{Capability, Paths, Route, Specification};

#[derive(Clone, Copy, PartialEq)]
enum List {
    ReadWrite,
    ReadOnly,
    Deny,
    Enumerate,
}

pub(super) struct Evaluator<'a> {
    pub(super) specification: &'a Specification,
    pub(super) drive: &'a Path,
    /// The documentation says that it does not, and a measurement that it does.
    pub(super) drive_grant_recurses: bool,
    /// What the launcher holds open without sharing deletion.
    pub(super) held: Vec<PathBuf>,
}

impl Evaluator<'_> {
    fn entries(&self) -> impl Iterator<Item = (&Path, List)> {
        let Paths { read_write, read_only, deny, enumerate } = &self.specification.paths;
        let lists = [
            (read_write, List::ReadWrite),
            (read_only, List::ReadOnly),
            (deny, List::Deny),
            (enumerate, List::Enumerate),
        ];
        lists
            .into_iter()
            .flat_map(|(paths, list)| paths.iter().map(move |it| (Path::new(it), list)))
    }

    /// Windows fails a request that lists a path with no folder, and follows a listed link. What
    /// it makes of a path that is listed twice is not documented.
    pub(super) fn is_sound(&self) -> bool {
        let mut seen = HashSet::new();
        self.entries().all(|(path, _)| {
            seen.insert(path) && path.parent().is_none_or(Path::is_dir) && !path.is_symlink()
        })
    }

    /// The deepest entry decides. A read-only one that was absent does nothing.
    fn list_for(&self, path: &Path) -> Option<List> {
        let applies = |&(listed, list): &(&Path, List)| {
            let goes_deeper = self.drive_grant_recurses || !self.drive.starts_with(listed);
            (path == listed || (goes_deeper && path.starts_with(listed)))
                && (list != List::ReadOnly || Entry::at(listed) != Entry::Absent)
        };
        let deepest =
            self.entries().filter(applies).max_by_key(|(listed, _)| listed.iter().count());
        deepest.map(|(_, list)| list)
    }

    pub(super) fn allows(&self, usage: Use, path: &Path) -> bool {
        let is_writable = |path: &Path| self.list_for(path) == Some(List::ReadWrite);
        match usage {
            Use::Read => matches!(self.list_for(path), Some(List::ReadWrite | List::ReadOnly)),
            Use::Modify => is_writable(path),
            Use::Replace | Use::MakeOrRemoveFolder => {
                is_writable(path)
                    && path.parent().is_some_and(is_writable)
                    && !self.held.iter().any(|held| held == path)
            }
        }
    }

    /// A capability opens a class of addresses, and the route narrows that.
    pub(super) fn connects(&self, address: IpAddr, port: u16) -> bool {
        let needed = match address {
            _ if address.is_loopback() => Capability::Loopback,
            IpAddr::V4(address) if address.is_private() => Capability::PrivateNetwork,
            _ => Capability::Internet,
        };
        let is_routed = match &self.specification.route {
            Route::Nowhere => false,
            Route::Anywhere => true,
            Route::Proxy(url) => *url == format!("http://{address}:{port}"),
            Route::Only { subnets, ports } => {
                subnets.iter().any(|&subnet| is_in(address, subnet))
                    && (ports.is_empty() || ports.iter().any(|range| range.contains(&port)))
            }
        };
        is_routed && self.specification.capabilities.contains(&needed)
    }
}

fn is_in(address: IpAddr, (network, prefix): (IpAddr, u8)) -> bool {
    let common = match (address, network) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    common >= prefix.into()
}
