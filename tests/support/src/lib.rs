//! What Hedgerow's tests share: a scratch home, visible skips, an ordinary user and a private
//! network.
//!
//! ```no_run
//! use hedgerow_testkit::{Isolation, have};
//!
//! if have("curl") {
//!     Isolation::PRIVATE_NETWORK.run(|| { /* bind any port of 127.0.0.1 */ });
//! }
//! ```

#![allow(clippy::expect_used, reason = "a test fails by panicking")]

mod isolation;
mod scratch_home;
#[cfg(target_os = "linux")]
mod sys;

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

pub use isolation::Isolation;
pub use scratch_home::ScratchHome;

/// How long anything that should be prompt may take on a busy machine, whose disk can stall.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Whether a test that cannot run must fail, as `.ci/run` asks.
pub fn skips_fail() -> bool {
    std::env::var_os("HEDGEROW_TEST_NO_SKIPS").is_some()
}

/// Says that the current test cannot run here, and counts it. The caller then returns.
///
/// # Panics
/// If [`skips_fail`].
pub fn skip(reason: &str) {
    static SKIPPED: AtomicUsize = AtomicUsize::new(0);
    assert!(!skips_fail(), "this test may not be skipped, but {reason}");
    let count = SKIPPED.fetch_add(1, Ordering::Relaxed) + 1;
    // Not `eprintln!`, which the harness swallows when a test passes.
    writeln!(std::io::stderr(), "SKIPPED ({count} so far) {}: {reason}", test_name())
        .expect("standard error is open");
}

/// Whether `program` is on `PATH`, or is the path of an executable. If not, [`skip`]s.
#[must_use]
pub fn have(program: &str) -> bool {
    let found = which::which(program).is_ok();
    if !found {
        skip(&format!("{program} is not installed"));
    }
    found
}

/// The harness names each test's thread after it.
fn test_name() -> String {
    std::thread::current().name().unwrap_or_default().to_owned()
}

/// `base` with some fields replaced, for a non-exhaustive type, which has no struct syntax.
#[macro_export]
macro_rules! with {
    ($base:expr, $($field:ident = $value:expr),+ $(,)?) => {{
        let mut changed = $base;
        $(changed.$field = $value;)+
        changed
    }};
}
