//! Keeping a run within its budget: by a cgroup where one can be had, and else by the supervisor
//! and a watchdog in init.

pub(crate) mod cgroup;
mod gauge;
mod oom_score;
mod pools;
mod turnstile;
mod warden;

pub(crate) use self::oom_score::OomScore;
pub(crate) use self::turnstile::Turnstile;
pub(crate) use self::warden::Warden;

/// The number after `key` in a file of lines such as `MemTotal:  12 kB` or `oom 1`.
fn number_after(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let rest = line.strip_prefix(key)?.strip_prefix([':', ' '])?;
        rest.split_whitespace().next()?.parse().ok()
    })
}

/// The kernel's files are text, but for the names that processes give themselves.
fn text_of(file: impl AsRef<std::path::Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(file).ok()?).into_owned())
}

/// The number that `file` holds, which `max` is not.
fn number_in(file: impl AsRef<std::path::Path>) -> Option<u64> {
    text_of(file)?.trim().parse().ok()
}

/// What a file of the kernel's that is held open says now.
fn reread(file: &std::fs::File) -> Option<String> {
    let mut buffer = [0; 512];
    let length = std::os::unix::fs::FileExt::read_at(file, &mut buffer, 0).ok()?;
    Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
}
