//! Where this back end is stricter than Codex's use of the same API.

use hedgerow_backend::checkup::{Cost, Departure};
use hedgerow_backend::{GuaranteeKind, Level};

use crate::plan::departures::probe;

/// The self-check's trial of [`LISTED_PORTS`].
pub(super) const LOOPBACK_TRIAL: &str = "loopback";

/// Reports disagree on whether Windows applies port rules to loopback. The proven form is the
/// safer one, and so costs no guarantee.
pub(super) const LISTED_PORTS: Departure = Departure {
    name: "listed-ports",
    preferred: "loopback is open on the dynamic ports and on those that you name",
    reason: "a command reaches its own servers, and not the host's usual ports",
    probe: LOOPBACK_TRIAL,
    proven: "loopback is closed but for the proxy (mxc), and --publish opens all of it (Codex)",
    costs: &[],
};

pub(super) const PRIVATE_DESKTOP: Departure = Departure {
    name: "private-desktop",
    preferred: "the command has a desktop of its own",
    reason: "on yours it can read the screen",
    probe: probe::USER32,
    proven: "it is on your desktop, without input or the clipboard (Codex)",
    costs: &[Cost {
        guarantee: GuaranteeKind::HostServices,
        ceiling: Level::Partial,
        gap: "commands can read your screen",
    }],
};

/// Beginning with what is cheapest to give up.
pub(super) const ALL: [&Departure; 2] = [&LISTED_PORTS, &PRIVATE_DESKTOP];
