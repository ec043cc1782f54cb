//! What a row of the table says.

use std::path::PathBuf;

use super::mirror::Treatment;
use super::places::Places;

/// One folder that a tool writes to outside the project.
pub(super) struct Tool {
    /// The variable that moves it, if one does.
    pub(super) variable: &'static str,
    /// Other names of that variable.
    pub(super) aliases: &'static [&'static str],
    /// Where it is without that variable.
    pub(super) usual: fn(&Places) -> PathBuf,
    /// What the tool writes to in it, if that is not all of it.
    pub(super) written: &'static [&'static str],
    /// Variables that suit a shadow and a stand-in alike, set unless the caller has them.
    pub(super) defaults: &'static [(&'static str, &'static str)],
    /// The option that names another folder. A command that has it gets none of the `defaults`.
    pub(super) option: Option<&'static str>,
    pub(super) sharing: Sharing,
    /// Whether the variable is set even for a shadow.
    pub(super) is_pinned: bool,
    /// The name of its stand-in in the workspace's cache folder.
    pub(super) stand_in: &'static str,
    pub(super) moved: Moved,
    /// More variables that go with the stand-in. A value may hold `{own}` for the stand-in,
    /// `{real}` for the user's folder and `{earlier}` for what the variable held.
    pub(super) companions: &'static [(&'static str, &'static str)],
    /// Words of a command line that show the tool in use.
    pub(super) programs: &'static [&'static str],
    /// Files of a project that show it.
    pub(super) markers: &'static [&'static str],
    /// Paths in it whose times change with each download; `/*` means each entry. Where there
    /// are none, the mirror is renewed when a marker changes or a command names the tool.
    pub(super) witnesses: &'static [&'static str],
    /// How to mirror the entry at a path inside it. Without this, the stand-in starts empty.
    pub(super) treatment: Option<fn(&[&str]) -> Treatment>,
    /// The paths to mirror even from a large folder. A name that ends in `*` is a prefix.
    pub(super) essentials: &'static [&'static str],
    /// More such paths, from the text of the first marker, which is the lock file.
    pub(super) locked: Option<fn(&str) -> Vec<String>>,
}

/// Who else uses the folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sharing {
    Nobody,
    /// Each has a folder in it.
    ManyTools,
    /// It gets no shadow: a project names files in it, which the user's own runs must find too.
    ByPath,
    /// It gets no shadow, as no command is to see it.
    Secret,
}

/// When a tool that has no shadow is led to its stand-in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Moved {
    /// It works from the real folder, which is read-only.
    Never,
    Always,
    IfPresent,
    IfAbsent,
    /// The variable would disturb other tools.
    IfUsed,
    IfPresentAndUsed,
    /// What the user has opened for writing must stay where tools look for it.
    UnlessItHoldsARoot,
    /// Once a command can download. Until then the real folder does, and spares a rebuild.
    ToDownload,
}

pub(super) const BLANK: Tool = Tool {
    variable: "",
    usual: |_| PathBuf::new(),
    aliases: &[],
    sharing: Sharing::Nobody,
    written: &[],
    defaults: &[],
    option: None,
    is_pinned: false,
    stand_in: "",
    moved: Moved::Always,
    companions: &[],
    programs: &[],
    markers: &[],
    witnesses: &[],
    treatment: None,
    essentials: &[],
    locked: None,
};

impl Tool {
    /// The folder that the tool would use outside a run.
    pub(super) fn real_folder(&self, places: &Places) -> PathBuf {
        places.folder(self.variable).unwrap_or_else(|| (self.usual)(places))
    }
}

/// Tools open these for writing, so a link to the user's would stop them.
pub(super) fn is_lock(path: &[&str]) -> bool {
    path.last().is_some_and(|name| name.ends_with(".lock") || *name == ".git")
}
