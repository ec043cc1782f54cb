//! Having the kernel end the command before any other program, when memory runs out.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::reread;
use crate::sys::process::has_supervisor;

/// Init's own score, which the command inherits.
pub(crate) struct OomScore(Option<File>);

impl OomScore {
    /// Must come before the mounts, which may make `/proc` read-only. Where a container has done
    /// so already, the run is no worse for that.
    pub(crate) fn open() -> Self {
        let open = || File::options().read(true).write(true).open("/proc/self/oom_score_adj").ok();
        // An enclosing run has raised it, and would report the attempt.
        Self((!has_supervisor()).then(open).flatten())
    }

    /// Raises it only while `start` runs, since init must outlive the command to say what became
    /// of it. Call it without capabilities, with which the score could never come down again.
    pub(crate) fn raised_for<T>(self, start: impl FnOnce() -> T) -> T {
        let before = self.0.as_ref().and_then(reread);
        let set =
            |score: &str| self.0.iter().for_each(|file| _ = file.write_at(score.as_bytes(), 0));
        set("1000");
        let started = start();
        before.inspect(|score| set(score));
        started
    }
}
