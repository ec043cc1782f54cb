//! What macOS would tell, from Linux's `/proc`, for the stand-in.

use std::fs;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};

use rustix::process::Pid;

use super::Process;

pub(crate) fn processes() -> Vec<Process> {
    let process = |entry: fs::DirEntry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let status = fs::read_to_string(entry.path().join("stat")).ok()?;
        let mut fields = status.rsplit_once(") ")?.1.split(' ');
        let (state, parent) = (fields.next()?, Pid::from_raw(fields.next()?.parse().ok()?));
        (state != "Z").then_some(Process { id, parent, is_stopped: state == "T" })
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(process).collect()
}

pub(crate) fn environment(id: Pid) -> Vec<u8> {
    fs::read(format!("/proc/{}/environ", id.as_raw_pid())).unwrap_or_default()
}

pub(crate) fn path_of(descriptor: BorrowedFd) -> Option<PathBuf> {
    let link = Path::new("/proc/self/fd").join(descriptor.as_raw_fd().to_string());
    fs::read_link(link).ok().filter(|path| path.is_absolute())
}
