//! What git takes from its user and its installation, in every repository.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::config::{Setting, settings_in};
use super::programs::names_a_program;
use crate::folders::absolute_variable;
use crate::obeyed::user_table::path_in_word;
use crate::paths::links::{Followed, follow_from};
use crate::paths::listing::Listing;
use crate::{Entry, Variables};

/// Far more than anyone includes, and an end to any loop.
const MOST_FILES: usize = 1000;

/// Where the usual builds of git keep the system's configuration.
const SYSTEM_FILES: &[&str] = if cfg!(windows) {
    &[r"C:\Program Files\Git\etc\gitconfig"]
} else if cfg!(target_os = "macos") {
    &["/etc/gitconfig", "/opt/homebrew/etc/gitconfig", "/usr/local/etc/gitconfig"]
} else {
    &["/etc/gitconfig"]
};

/// The system's and the user's configuration, with all that they include under any condition.
pub(crate) struct GitUser {
    pub(crate) home: PathBuf,
    /// The files themselves, and what they name by an absolute path.
    pub(crate) controls: Vec<Followed>,
    /// What they name relative to each work tree.
    pub(crate) relative: Named,
    /// The folder that new repositories are copied from, if they name one.
    pub(crate) template: Option<PathBuf>,
    /// The settings that are [of note](Setting::is_of_note), the system's first.
    pub(crate) noted: Vec<Setting>,
}

/// The hooks and scripts that some settings name.
#[derive(Clone, Default)]
pub(crate) struct Named {
    pub(crate) hook_folders: Vec<PathBuf>,
    /// The words of commands that could be files, and whether each is the program.
    words: Vec<(PathBuf, bool)>,
}

impl GitUser {
    pub(crate) fn read(home: &Listing, variables: &Variables) -> Self {
        let named = |name| absolute_variable(variables, name);
        // The usual files count too, as the user's other shells may lack these variables.
        let mut pending: Vec<PathBuf> =
            [".gitconfig", ".config/git/config"].map(|name| home.path().join(name)).into();
        pending.extend(named("XDG_CONFIG_HOME").map(|folder| folder.join("git/config")));
        pending.extend(["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"].into_iter().filter_map(named));
        pending.extend(SYSTEM_FILES.iter().map(PathBuf::from));

        let (mut controls, mut all, mut seen) = (Vec::new(), Named::default(), HashSet::new());
        let mut template = named("GIT_TEMPLATE_DIR");
        let mut noted = Vec::new();
        while let Some(path) = pending.pop().filter(|_| seen.len() < MOST_FILES) {
            if !seen.insert(path.clone()) {
                continue;
            }
            let file = home.follow(path.strip_prefix(home.path()).unwrap_or(&path));
            let settings = (file.entry == Entry::File).then(|| settings_in(&file.real).ok());
            for setting in settings.flatten().unwrap_or_default() {
                let value = || expanded(&setting.value, home.path());
                if setting.is_include() {
                    pending.push(path.with_file_name("").join(value()));
                } else if setting.is("init", "templatedir") {
                    template = template.or(Some(value()).filter(|folder| folder.is_absolute()));
                } else {
                    all.add(&setting, home.path());
                    noted.extend(setting.is_of_note().then_some(setting));
                }
            }
            controls.push(file);
        }
        all.hook_folders.extend(template.as_ref().map(|folder| folder.join("hooks")));
        controls.extend(template.iter().map(|folder| home.follow(&folder.join("config"))));

        let mut relative = Named::default();
        relative.hook_folders.extend(all.hook_folders.extract_if(.., |path| path.is_relative()));
        relative.words.extend(all.words.extract_if(.., |(path, _)| path.is_relative()));
        controls.extend(all.follow(home.path()));
        Self { home: home.path().to_owned(), controls, relative, template, noted }
    }
}

impl Named {
    pub(crate) fn add(&mut self, setting: &Setting, home: &Path) {
        if !names_a_program(setting) {
            return;
        }
        if setting.is("core", "hookspath") {
            self.hook_folders.push(expanded(&setting.value, home));
        } else if setting.section != "alias" {
            let command = setting.value.to_string_lossy();
            let words = command.trim_start_matches('!').split_ascii_whitespace().enumerate();
            let paths = words.filter(|(position, word)| {
                !word.starts_with(['-', '%'])
                    && (word.contains('/') || (*position > 0 && word.contains('.')))
            });
            let path = |(position, word)| Some((path_in_word(word, home)?, position == 0));
            self.words.extend(paths.filter_map(path));
        }
    }

    /// The folders of hooks, the targets of their links, and the scripts, for git at work in `top`.
    pub(crate) fn follow(&self, top: &Path) -> Vec<Followed> {
        let mut controls = Vec::new();
        for folder in &self.hook_folders {
            let folder = follow_from(top, folder);
            controls.extend(Listing::new(folder.clone(), usize::MAX).links());
            controls.push(folder);
        }
        for (word, is_program) in &self.words {
            let script = follow_from(top, word);
            let counts =
                script.entry == Entry::File || (*is_program && script.entry == Entry::Absent);
            controls.extend(counts.then_some(script));
        }
        controls
    }
}

pub(crate) fn expanded(path: &Path, home: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.to_owned(), |inside| home.join(inside))
}
