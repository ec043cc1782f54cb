//! The descriptors that a command inherits.

use std::fs::File;
use std::os::fd::{AsFd, RawFd};
use std::path::PathBuf;

use hedgerow_policy::{Error, Result};
use rustix::fs::OFlags;

use super::starter::{self, Descriptors};
use crate::sys;

/// The standard streams and the kept descriptors.
pub(super) fn inherited(streams: [Option<File>; 3], kept: &[RawFd]) -> Result<Descriptors> {
    let chosen = (0..).zip(streams).filter_map(|(number, file)| Some((number, file?.into())));
    let mut descriptors: Descriptors = chosen.collect();
    let mut inherited = [&[0, 1, 2], kept].concat();
    // A copy must not take the number of one that is closed, and pass for it.
    let spare = starter::above(&inherited);
    inherited.retain(|number| !descriptors.contains_key(number));
    for number in inherited.into_iter().rev() {
        let copy = hedgerow_unix::duplicate(number, spare).map_err(|source| {
            Error::system(format_args!("pass on descriptor {number}"), source)
                .with_remedy("open it before Hedgerow starts")
        })?;
        descriptors.insert(number, copy);
    }
    Ok(descriptors)
}

/// The paths of those that are open for writing.
pub(super) fn outputs(descriptors: &Descriptors) -> Vec<PathBuf> {
    let writes = |flags: OFlags| flags.intersects(OFlags::WRONLY | OFlags::RDWR);
    descriptors
        .values()
        .filter(|descriptor| rustix::fs::fcntl_getfl(descriptor).is_ok_and(writes))
        .filter_map(|descriptor| sys::path_of(descriptor.as_fd()))
        .collect()
}
