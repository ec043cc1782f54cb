//! Makes every executable that links this crate its own helper.

use std::io::{self, Write};

use super::{helper, parent, starter, sweeper};
use crate::sys;

hedgerow_unix::before_main!(take_over);

/// Plays the role that the environment names and exits, or else returns at once.
extern "C" fn take_over() {
    let role = hedgerow_unix::reexecution::role().unwrap_or_default();
    let play: fn() -> io::Result<()> = match role.to_str() {
        Some(helper::PARENT) => parent::run,
        Some(helper::SWEEPER) => sweeper::run,
        Some(helper::STARTER) => starter::run,
        _ => return,
    };
    let outcome = sys::close_inherited_descriptors().and_then(|()| play());
    if let Err(error) = &outcome {
        let _ = writeln!(io::stderr(), "{error}");
    }
    std::process::exit(outcome.is_err().into());
}
