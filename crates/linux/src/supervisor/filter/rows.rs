//! Which rows a run gets.

use super::table::{Row, Table};
use crate::plan::{Limits, Supervision};
use crate::sys::seccomp;

pub(crate) fn rows(limits: &Limits, supervision: Supervision) -> Vec<Row> {
    let mut table = Table::default();
    table.refuse_bypasses(limits);
    table.socket_kinds(limits, supervision);
    if supervision == Supervision::Own {
        table.opening(limits);
        table.entries();
        table.metadata();
        #[cfg(target_arch = "x86_64")]
        table.older_calls();
        table.sockets(limits);
        table.nesting();
        table.processes(limits);
        table.budget(limits);
        if !seccomp::restarts_unreceived_calls() {
            table.signals();
        }
        if limits.shares_host {
            table.ipc();
        }
        // Elsewhere the mounts give the true answer.
        if limits.shares_host || !limits.vetted_configs.is_empty() {
            table.questions();
        }
    }
    table.0
}
