//! The Windows executables and launch code, on Windows or under Wine.
//!
//! Wine enforces no limit, so these tests are about everything else, and most call beneath the
//! self-check. Those in `doubled` need Wine and the recording doubles: see the script `run`.

#![cfg(windows)]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

/// Runs each test, which takes a [`sandbox::Sandbox`], on both back ends.
macro_rules! on_both_back_ends {
    ($($test:ident),* $(,)?) => {
        on_both_back_ends!(unelevated, Unelevated: $($test)*);
        on_both_back_ends!(elevated, Elevated: $($test)*);
    };
    ($module:ident, $backend:ident: $($test:ident)*) => {
        mod $module {
            $(#[test]
            fn $test() {
                crate::sandbox::Sandbox::new(hedgerow::Backend::$backend).map(super::$test);
            })*
        }
    };
}

mod arguments;
mod console;
mod doubled;
mod ending;
mod executables;
mod finding;
mod machine;
mod puppet;
mod sandbox;
mod streams;
mod win32;
