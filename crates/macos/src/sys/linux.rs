//! What macOS would tell, from Linux's `/proc`, for the stand-in.

use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hedgerow_backend::budget::Pool;
use rustix::process::Pid;

use super::{Process, ProcessUse};

pub(crate) fn processes() -> Vec<Process> {
    let process = |entry: fs::DirEntry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let status = fs::read_to_string(entry.path().join("stat")).ok()?;
        let mut fields = status.rsplit_once(") ")?.1.split(' ');
        let (state, parent) = (fields.next()?, Pid::from_raw(fields.next()?.parse().ok()?));
        let is_users = entry.metadata().ok()?.uid() == rustix::process::getuid().as_raw();
        (state != "Z").then_some(Process { id, parent, is_stopped: state == "T", is_users })
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(process).collect()
}

pub(crate) fn use_of(id: Pid) -> Option<ProcessUse> {
    let number = |file, key| number_in(&format!("/proc/{}/{file}", id.as_raw_pid()), key);
    let written = number("io", "wchar:").unwrap_or(0);
    Some(ProcessUse { footprint: number("status", "RssAnon:")? << 10, written })
}

pub(crate) fn memory() -> Option<Pool> {
    let bytes = |key| number_in("/proc/meminfo", key).map(|kibibytes| kibibytes << 10);
    Some(Pool { total: bytes("MemTotal:")?, free: bytes("MemAvailable:")? })
}

fn number_in(file: &str, key: &str) -> Option<u64> {
    fs::read_to_string(file).ok()?.split_once(key)?.1.split_whitespace().next()?.parse().ok()
}

pub(crate) fn environment(id: Pid) -> Vec<u8> {
    fs::read(format!("/proc/{}/environ", id.as_raw_pid())).unwrap_or_default()
}

pub(crate) fn path_of(descriptor: BorrowedFd) -> Option<PathBuf> {
    let link = Path::new("/proc/self/fd").join(descriptor.as_raw_fd().to_string());
    fs::read_link(link).ok().filter(|path| path.is_absolute())
}
