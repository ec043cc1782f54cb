//! A script that an agent takes for its shell, and that runs the real one confined.
//!
//! The agent's own rules then see each command as the model wrote it.

use std::path::PathBuf;

use hedgerow::Result;

use crate::agents::edit::Edit;
use crate::agents::shell::{posix_word, this_program};

pub(super) struct StandInShell<'a> {
    pub(super) agent: &'static str,
    /// The name of the real shell.
    pub(super) shell: &'a str,
    /// The shell test that holds only when the user, and not the model, is behind a call.
    pub(super) is_users: &'a str,
    /// The shell word for the workspace.
    pub(super) workspace: &'a str,
}

impl StandInShell<'_> {
    pub(super) fn edit(&self, path: PathBuf) -> Result<Edit> {
        let Self { agent, shell, is_users, workspace } = *self;
        let hedgerow = posix_word(&this_program()?);
        // The user's own calls prefer the system's shell to `PATH`, where a command could have put one.
        let script = format!(
            "#!/bin/sh\n\
             # Written by `hedgerow init {agent}`.\n\
             if {is_users}; then\n  \
               exec \"$(command -pv {shell} || command -v {shell})\" \"$@\"\n\
             fi\n\
             exec {hedgerow} run --agent {agent} --cd {workspace} -- {shell} \"$@\"\n"
        );
        Ok(Edit::whole(path, script).executable())
    }
}
