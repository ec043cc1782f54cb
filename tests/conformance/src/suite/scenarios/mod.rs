//! Every scenario. Those under `linux` need its system calls or its back ends' features.

mod denials;
mod guards;
mod lifetime;
#[cfg(target_os = "linux")]
mod linux;
mod options;
mod ports;
#[cfg(unix)]
mod terminal;
mod work;

use crate::OPTIONS;
use crate::scenario::{Scenario, Verdict};

/// What `docs/linux.md` says is lost without a supervisor, though no guarantee covers it.
const LOST_UNSUPERVISED: &[&str] = &["reaches a server", "shared loopback", "giving a file away"];
/// And on `landlock`, which then has no internet sockets and cannot keep names from a listing.
const LOST_UNSUPERVISED_ON_LANDLOCK: &[&str] = &[
    "ports: ",
    "datagrams to itself",
    "own loopback",
    "a refused host",
    "asked about a host",
    "nesting: sockets",
    "listing .ssh",
];
/// And by root, whose `/proc` is then read-only.
const LOST_UNSUPERVISED_BY_ROOT: &[&str] = &["its own entries in /proc"];

pub(crate) fn all() -> Vec<Scenario> {
    let groups = [
        ("work", work::all()),
        ("guards", guards::all()),
        ("options", options::all()),
        ("denials", denials::all()),
        ("lifetime", lifetime::all()),
        ("ports", ports::all()),
        #[cfg(unix)]
        ("terminal", terminal::all()),
        #[cfg(target_os = "linux")]
        ("early keys", linux::early_keys::all()),
        #[cfg(target_os = "linux")]
        ("calls", linux::calls::all()),
        #[cfg(target_os = "linux")]
        ("fidelity", linux::fidelity::all()),
        #[cfg(target_os = "linux")]
        ("differential", linux::differential::all()),
        #[cfg(target_os = "linux")]
        ("signals", linux::signals::all()),
        #[cfg(target_os = "linux")]
        ("busy ports", linux::busy_ports::all()),
        #[cfg(target_os = "linux")]
        ("indirect attacks", linux::indirect_attacks::all()),
        #[cfg(target_os = "linux")]
        ("sent folders", linux::sent_folders::all()),
        #[cfg(target_os = "linux")]
        ("races", linux::races::all()),
        #[cfg(target_os = "linux")]
        ("hard links", linux::hard_links::all()),
        #[cfg(target_os = "linux")]
        ("supervisor", linux::supervisor::all()),
        #[cfg(target_os = "linux")]
        ("nesting", linux::nesting::all()),
        #[cfg(target_os = "linux")]
        ("stress", linux::stress::all()),
    ];
    let named = groups.into_iter().flat_map(|(group, scenarios)| {
        scenarios
            .into_iter()
            .map(move |one| Scenario { name: format!("{group}: {}", one.name), ..one })
    });
    named.map(|one| if is_lost(&one.name) { declared_lost(one.name) } else { one }).collect()
}

fn is_lost(name: &str) -> bool {
    let is_among = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let is_landlock = OPTIONS.backend == "landlock" || OPTIONS.withhold.is_some();
    #[cfg(target_os = "linux")]
    let is_root = hedgerow_testkit::Isolation::is_root() && !OPTIONS.ordinary_user;
    #[cfg(not(target_os = "linux"))]
    let is_root = false;
    OPTIONS.unsupervised
        && (is_among(LOST_UNSUPERVISED)
            || (is_landlock && is_among(LOST_UNSUPERVISED_ON_LANDLOCK))
            || (is_root && is_among(LOST_UNSUPERVISED_BY_ROOT)))
}

fn declared_lost(name: String) -> Scenario {
    Scenario::new(name, |_| Verdict::Gap.because("it needs a supervisor"))
}
