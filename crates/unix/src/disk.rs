//! How full a disk is.

use std::os::fd::AsFd;

use hedgerow_backend::budget::Pool;

/// The space that ordinary users have on the file system that holds `file`.
pub fn disk_space(file: impl AsFd) -> Pool {
    match rustix::fs::fstatvfs(file) {
        Ok(found) if found.f_blocks > 0 => Pool {
            total: found.f_blocks.saturating_mul(found.f_frsize),
            free: found.f_bavail.saturating_mul(found.f_frsize),
        },
        _ => Pool::UNKNOWN,
    }
}
