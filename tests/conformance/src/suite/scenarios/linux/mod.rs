//! Scenarios in Linux's own system calls. The probe's `sys` step explains their arguments.

pub(super) mod busy_ports;
pub(super) mod calls;
pub(super) mod differential;
pub(super) mod early_keys;
pub(super) mod fidelity;
pub(super) mod hard_links;
pub(super) mod indirect_attacks;
pub(super) mod nesting;
pub(super) mod races;
pub(super) mod sent_folders;
pub(super) mod signals;
pub(super) mod stress;
pub(super) mod supervisor;
