//! Which workspace a request is for.
//!
//! Codex names it only where it would use its own sandbox. One server can also serve several
//! sessions, and is not started in the folder of any.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(super) struct Sessions {
    /// The folders in which the user has started sessions, the latest in use last.
    folders: Vec<PathBuf>,
    by_thread: HashMap<String, PathBuf>,
}

impl Sessions {
    /// Notes that a session works in `folder`.
    pub(super) fn note(&mut self, folder: &Path, thread: Option<&str>) {
        self.folders.retain(|known| known != folder);
        self.folders.push(folder.to_owned());
        self.by_thread.extend(thread.map(|thread| (thread.to_owned(), folder.to_owned())));
    }

    /// The workspace for a request about `path`. The model chooses that path, so it can only
    /// pick among the user's folders, and only until its thread has one.
    pub(super) fn workspace(&mut self, path: &Path, thread: Option<&str>) -> PathBuf {
        let holding = self.folders.iter().filter(|folder| path.starts_with(folder)).max();
        let known = thread.and_then(|thread| self.by_thread.get(thread));
        let folder =
            known.or(holding).or(self.folders.last()).cloned().unwrap_or_else(|| ".".into());
        if thread.is_some() {
            self.note(&folder, thread);
        }
        folder
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_keeps_its_workspace_wherever_its_commands_start() {
        let mut sessions = Sessions::default();
        sessions.note("/a".as_ref(), None);
        sessions.note("/b".as_ref(), None);
        assert_eq!(sessions.workspace("/a/sub".as_ref(), Some("one")), Path::new("/a"));
        assert_eq!(sessions.workspace("/b".as_ref(), Some("one")), Path::new("/a"));
        assert_eq!(sessions.workspace("/b".as_ref(), Some("two")), Path::new("/b"));
        assert_eq!(sessions.workspace("/elsewhere".as_ref(), Some("three")), Path::new("/b"));
    }
}
