//! Gathering settings from files, a profile and flags into layers, weakest first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::paths::expansion::expand_written;
use crate::paths::links::real_path;
use crate::settings::trust::remove_widening;
use crate::text::{printable, shown};
use crate::{
    Error, Folders, Mode, Origin, Result, Settings, Variables, WorkspaceFile, read_settings_text,
};

/// Everything that a policy is made from.
#[derive(Clone, Debug)]
pub struct Sources {
    /// The workspace, which may be relative to the current folder.
    pub workspace: PathBuf,
    /// A file to read in place of the user's `config.toml`.
    pub config_file: Option<PathBuf>,
    /// Whether to read the user's and the workspace's files.
    pub read_files: bool,
    /// The profile to apply.
    pub profile: Option<String>,
    /// Other tools' settings, each with its name. They follow the user's file, and their paths
    /// are taken as they are.
    pub imported: Vec<(String, Settings)>,
    /// What the user should hear about `imported`.
    pub notices: Vec<String>,
    /// Files to protect as Hedgerow's own, such as those that `imported` came from.
    pub own_files: Vec<PathBuf>,
    /// The strongest layer.
    pub flags: Settings,
    /// The caller's environment.
    pub environment: Variables,
}

/// Settings from one place.
pub(crate) struct Layer {
    pub(crate) origin: Origin,
    pub(crate) settings: Settings,
    /// A person typed these paths into a file, where no shell tidied them.
    pub(crate) is_from_file: bool,
}

/// All layers, and the value of each single-valued key after the last.
#[derive(Default)]
pub(crate) struct Layers {
    pub(crate) list: Vec<Layer>,
    pub(crate) latest: Settings,
    pub(crate) notices: Vec<String>,
}

impl Sources {
    /// The user's usual files and this process's environment, for `workspace`.
    pub fn new(workspace: impl Into<PathBuf>) -> Self {
        Self {
            workspace: workspace.into(),
            config_file: None,
            read_files: true,
            profile: None,
            imported: Vec::new(),
            notices: Vec::new(),
            own_files: Vec::new(),
            flags: Settings::default(),
            environment: std::env::vars_os().collect(),
        }
    }

    pub(crate) fn layers(&self, workspace: &Path, folders: &Folders) -> Result<Layers> {
        let mut layers = Layers { notices: self.notices.clone(), ..Layers::default() };
        let mut profile_tables = Vec::new();
        if let Some((path, mut settings)) = self.user_file(folders)? {
            let place = shown(&path);
            let workspaces = std::mem::take(&mut settings.workspaces);
            profile_tables.push((place.clone(), std::mem::take(&mut settings.profiles), true));
            layers.push(place.clone(), settings, true);
            for (written, settings) in workspaces {
                let path = expand_written(&written, true, folders)
                    .map_err(|error| error.within(&place))?;
                if real_path(&folders.home.join(path)) == workspace {
                    layers.push(format!("{place}, for this workspace"), settings, true);
                }
            }
        }
        for (name, settings) in &self.imported {
            layers.push(printable(name), settings.clone(), false);
        }
        if self.read_files
            && let Some(mut file) = WorkspaceFile::read(workspace)?
        {
            let (place, is_trusted) = (shown(&file.path), file.is_trusted(folders));
            let profiles = std::mem::take(&mut file.settings.profiles);
            profile_tables.push((place.clone(), profiles, is_trusted));
            layers.push_checked(place, file.settings, is_trusted);
        }
        if let Some(name) = &self.profile {
            layers.push_profile(name, profile_tables)?;
        }
        layers.push("flags".to_owned(), self.flags.clone(), false);
        Ok(layers)
    }

    fn user_file(&self, folders: &Folders) -> Result<Option<(PathBuf, Settings)>> {
        let path = match &self.config_file {
            Some(path) if path == Path::new(if cfg!(windows) { "NUL" } else { "/dev/null" }) => {
                return Ok(None);
            }
            Some(path) => path.clone(),
            None if self.read_files => folders.config_file(),
            None => return Ok(None),
        };
        match read_settings_text(&path)? {
            Some(text) => Settings::parse(&text, &path).map(|settings| Some((path, settings))),
            None if self.config_file.is_none() => Ok(None),
            None => Err(Error::settings(
                format!("{} does not exist", shown(&path)),
                "give --config the path of a settings file",
            )),
        }
    }
}

impl Layers {
    fn push(&mut self, place: String, settings: Settings, is_from_file: bool) {
        let latest = &mut self.latest;
        latest.mode = settings.mode.or(latest.mode);
        latest.git = settings.git.or(latest.git);
        latest.backend = settings.backend.or(latest.backend);
        latest.timeout = settings.timeout.or(latest.timeout);
        latest.gpu = settings.gpu.or(latest.gpu);
        latest.strict = settings.strict.or(latest.strict);
        latest.unsupervised = settings.unsupervised.or(latest.unsupervised);
        latest.network.access = settings.network.access.or(latest.network.access);
        self.list.push(Layer { origin: Origin::User(place), settings, is_from_file });
    }

    fn push_checked(&mut self, place: String, mut settings: Settings, is_trusted: bool) {
        if !is_trusted {
            let ignored = remove_widening(&mut settings, &self.latest);
            if !ignored.is_empty() {
                self.notices.push(format!(
                    "ignoring {} in {place}: read it, then run `hedgerow trust`",
                    ignored.join(", ")
                ));
            }
        }
        self.push(place, settings, true);
    }

    fn push_profile(
        &mut self,
        name: &str,
        tables: Vec<(String, BTreeMap<String, Settings>, bool)>,
    ) -> Result<()> {
        let known: Vec<&str> =
            tables.iter().flat_map(|(_, table, _)| table.keys()).map(String::as_str).collect();
        if !known.contains(&name) {
            let remedy = match known.as_slice() {
                [] => format!("add a [profiles.{name}] table to your config.toml"),
                _ => format!("use one of {}", known.join(", ")),
            };
            return Err(Error::settings(
                format!("there is no profile {name:?}"),
                printable(&remedy),
            ));
        }
        for (place, mut table, is_trusted) in tables {
            if let Some(settings) = table.remove(name) {
                let place = format!("{place}, profile {}", printable(name));
                self.push_checked(place, settings, is_trusted);
            }
        }
        Ok(())
    }

    /// The first layer whose writable roots count: `read-only` sets aside all that came before it,
    /// and those beside it in the same file.
    pub(crate) fn first_granting(&self) -> usize {
        if self.latest.mode != Some(Mode::ReadOnly) {
            return 0;
        }
        let setter = self.list.iter().rposition(|layer| layer.settings.mode.is_some()).unwrap_or(0);
        setter + usize::from(self.list[setter].is_from_file)
    }
}
