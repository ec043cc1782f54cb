//! The one table of system calls, from which come both the seccomp filter and the decoder.

mod arguments;
mod files;
mod nesting;
mod network;
mod processes;
mod program;
mod refusals;
mod rows;
mod signals;
mod table;

pub(super) use self::arguments::Arguments;
pub(crate) use self::program::filter;
pub(super) use self::rows::rows;
pub(super) use self::table::{Row, decode};
