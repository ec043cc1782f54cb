//! The supervisor: threads of init's that answer the command's calls that write or connect.
//!
//! Each call is decoded into an operation, resolved to handles, decided by the policy's own
//! code, and then refused and reported, performed, or let through. It is let through only
//! where Landlock then decides, since the caller can change its arguments once they are read.

mod call;
mod census;
mod crew;
mod delivery;
mod dispatch;
mod files;
mod filter;
mod handles;
mod journal;
mod ledger;
mod links;
mod nesting;
mod network;
mod operation;
mod processes;
mod reply;
mod run;
mod serving;
mod signals;
mod spares;
mod temp_entries;
mod thread;
mod turns;
mod umask;
mod unsettled_binds;

pub(crate) use self::call::Surroundings;
pub(crate) use self::filter::filter;
pub(crate) use self::handles::{Facts, Identity};
pub(crate) use self::journal::Journal;
pub(crate) use self::ledger::Ledger;
pub(crate) use self::nesting::{hand_over, handed_back_denials};
pub(crate) use self::network::resolver::Resolver;
pub(crate) use self::network::socket_tables::HostTables;
pub(crate) use self::run::{Audience, Granted, SupervisedRun, Terms};
pub(crate) use self::serving::Supervisor;
pub(crate) use self::signals::{Tracer, TracingRequests};
pub(crate) use self::spares::Spares;
pub(crate) use self::temp_entries::TempEntries;
