//! Small things that both the launcher and the runner need.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hedgerow_policy::{Error, Result};

/// Turns a failed `step` into an error for the user.
pub(crate) fn failed(step: &str) -> impl Fn(io::Error) -> Error {
    move |error| Error::system(step, error)
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn random_number() -> Result<u128> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(io::Error::other)
        .map_err(failed("draw a random number"))?;
    Ok(u128::from_ne_bytes(bytes))
}
