//! What a launch uses of the system, and tests replace.

use std::path::PathBuf;

use hedgerow_policy::Reason;

#[cfg_attr(not(target_os = "macos"), allow(dead_code, reason = "only plans are made there"))]
pub(crate) struct System {
    /// Whether these programs are there to be started.
    pub(crate) is_at_hand: bool,
    pub(crate) sandbox_exec: PathBuf,
    pub(crate) log: PathBuf,
    /// The temp and cache folders that all the user's programs share.
    pub(crate) shared_folders: Vec<(PathBuf, Reason)>,
    /// The real path of this executable, which is also the helpers'.
    pub(crate) executable: Option<PathBuf>,
}

impl System {
    /// Never from `PATH`, which a workspace may have a say in.
    pub(crate) fn real() -> Self {
        Self {
            is_at_hand: cfg!(target_os = "macos"),
            sandbox_exec: "/usr/bin/sandbox-exec".into(),
            log: "/usr/bin/log".into(),
            #[cfg(target_os = "macos")]
            shared_folders: crate::sys::darwin_folders(),
            #[cfg(not(target_os = "macos"))]
            shared_folders: Vec::new(),
            executable: std::env::current_exe().and_then(std::fs::canonicalize).ok(),
        }
    }
}
