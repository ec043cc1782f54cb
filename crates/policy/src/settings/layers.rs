//! Gathering settings from files, a profile and flags into layers, weakest first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::paths::expansion::expand_path;
use crate::paths::links::real_path;
use crate::paths::wide::is_too_wide;
use crate::settings::keys::Merge;
use crate::text::{printable, shell_word, shown};
use crate::{
    Ceiling, Entry, Error, Folders, Mode, Origin, Result, Settings, Variables, WorkspaceFile,
    read_settings_text,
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
    /// A real path for the commands' temp folder, in place of the workspace's.
    pub temp: Option<PathBuf>,
    /// The strongest layer.
    pub flags: Settings,
    /// The caller's environment.
    pub environment: Variables,
    /// The administrator's policy.
    pub ceiling: Option<Ceiling>,
}

/// What the strongest layer is called.
pub(crate) const FLAGS: &str = "flags";

/// Settings from one place.
pub(crate) struct Layer {
    pub(crate) origin: Origin,
    pub(crate) settings: Settings,
    /// A person typed these paths into a file, where no shell tidied them.
    pub(crate) is_from_file: bool,
    /// Where its relative paths start: the workspace, or a project that the workspace lies in.
    pub(crate) base: PathBuf,
}

/// A place that settings come from, and how far they count.
#[derive(Clone)]
struct Source {
    place: String,
    base: PathBuf,
    is_from_file: bool,
    trust: Trust,
}

#[derive(Clone, PartialEq)]
enum Trust {
    Full,
    /// Only limits count, until the user runs this command.
    Awaiting(String),
    /// Only limits count, as the settings are another repository's.
    LimitsOnly,
}

type Profiles = BTreeMap<String, Settings>;

/// Anyone may put a file in these.
const SHARED_FOLDERS: [&str; 5] =
    ["/tmp", "/var/tmp", "/private/tmp", "/private/var/tmp", "/dev/shm"];

/// All layers, and the value of each single-valued key after the last.
#[derive(Default)]
pub(crate) struct Layers {
    pub(crate) list: Vec<Layer>,
    pub(crate) latest: Settings,
    pub(crate) notices: Vec<String>,
    /// Those of the layers that hold another tool's settings.
    pub(crate) imported: Vec<Origin>,
    /// The projects' own files that were read.
    pub(crate) project_files: Vec<PathBuf>,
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
            temp: None,
            flags: Settings::default(),
            environment: std::env::vars_os().collect(),
            ceiling: None,
        }
    }

    /// `workspace` and the home in `folders` are real paths.
    pub(crate) fn layers(&self, workspace: &Path, folders: &Folders) -> Result<Layers> {
        let mut layers = Layers { notices: self.notices.clone(), ..Layers::default() };
        let mut profile_tables = Vec::new();
        let projects = projects_around(workspace, &folders.home);
        let source = |place, base: &Path, is_from_file| Source {
            place,
            base: base.to_owned(),
            is_from_file,
            trust: trust_from(base, workspace),
        };
        if let Some((path, mut settings)) = self.user_file(folders)? {
            let file = source(shown(&path), workspace, true);
            let mut saved = Vec::new();
            for (as_written, settings) in std::mem::take(&mut settings.workspaces) {
                let path = expand_path(&as_written, true, folders)
                    .map_err(|error| error.within(&file.place))?;
                let project = real_path(&folders.home.join(path));
                saved.extend(projects.contains(&&*project).then_some((project, settings)));
            }
            profile_tables.push((file.clone(), std::mem::take(&mut settings.profiles)));
            layers.push(file.clone(), settings);
            saved.sort_by(|(a, _), (b, _)| a.cmp(b));
            for (project, settings) in saved {
                let name =
                    if project == workspace { "this workspace".into() } else { shown(&project) };
                layers
                    .push(source(format!("{}, for {name}", file.place), &project, true), settings);
            }
        }
        for (name, settings) in &self.imported {
            layers.push(source(printable(name), workspace, false), settings.clone());
            layers.imported.push(Origin::User(printable(name)));
        }
        for project in projects.into_iter().filter(|_| self.read_files) {
            let Some(mut file) = WorkspaceFile::read(project)? else { continue };
            let mut source = source(shown(&file.path), project, true);
            if file.names_secrets {
                let place = &source.place;
                layers.notices.push(format!(
                    "ignoring secrets in {place}: they belong in your own config.toml"
                ));
            }
            if source.trust == Trust::Full && !file.is_trusted(folders) {
                let option = format!(" -C {}", printable(&shell_word(&project.to_string_lossy())));
                let option = if project == workspace { "" } else { &option };
                source.trust = Trust::Awaiting(format!("hedgerow trust{option}"));
            }
            profile_tables.push((source.clone(), std::mem::take(&mut file.settings.profiles)));
            layers.push(source, file.settings);
            layers.project_files.push(file.path);
        }
        if let Some(name) = &self.profile {
            layers.push_profile(name, profile_tables)?;
        }
        layers.push(source(FLAGS.to_owned(), workspace, false), self.flags.clone());
        self.ceiling.iter().try_for_each(|ceiling| ceiling.cap(&mut layers))?;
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

/// The workspace and the folders above it that may be projects, outermost first.
fn projects_around<'a>(workspace: &'a Path, home: &Path) -> Vec<&'a Path> {
    let is_shared = |folder: &Path| SHARED_FOLDERS.iter().any(|shared| folder == Path::new(shared));
    let is_project = |folder: &&Path| !is_too_wide(folder, home) && !is_shared(folder);
    let mut projects: Vec<_> = workspace.ancestors().skip(1).filter(is_project).collect();
    projects.reverse();
    projects.push(workspace);
    projects
}

/// A project's permissions stop at a repository of its own inside it, such as a stranger's clone.
/// Its limits never stop, or a command could shed them with `git init`.
fn trust_from(project: &Path, workspace: &Path) -> Trust {
    let mut between = workspace.ancestors().take_while(|folder| *folder != project);
    let is_apart = between.any(|folder| Entry::at(&folder.join(".git")) == Entry::Folder);
    if is_apart { Trust::LimitsOnly } else { Trust::Full }
}

impl Layers {
    fn push(&mut self, source: Source, mut settings: Settings) {
        let Source { place, base, is_from_file, trust } = source;
        if trust != Trust::Full {
            let ignored = settings.remove_widening(&self.latest).join(", ");
            if let (Trust::Awaiting(command), false) = (trust, ignored.is_empty()) {
                self.notices
                    .push(format!("ignoring {ignored} in {place}: read it, then run `{command}`"));
            }
        }
        self.latest.merge(&settings);
        self.list.push(Layer { origin: Origin::User(place), settings, is_from_file, base });
    }

    fn push_profile(&mut self, name: &str, tables: Vec<(Source, Profiles)>) -> Result<()> {
        let known: Vec<&str> =
            tables.iter().flat_map(|(_, table)| table.keys()).map(String::as_str).collect();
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
        for (source, mut table) in tables {
            if let Some(settings) = table.remove(name) {
                let place = format!("{}, profile {}", source.place, printable(name));
                self.push(Source { place, ..source }, settings);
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
