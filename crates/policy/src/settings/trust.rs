//! A workspace's own settings file, which may widen only once the user has trusted its content.

use std::path::{Path, PathBuf};

use crate::settings::file::{LARGEST_FILE, read_settings_bytes, read_small, settings_text};
use crate::text::{digest, shown};
use crate::{Error, Folders, Result, Settings, write_atomically};

/// The name of a workspace's own settings file.
const FILE_NAME: &str = ".hedgerow.toml";

/// A workspace's `.hedgerow.toml`, as read at one moment.
#[derive(Debug)]
pub struct WorkspaceFile {
    /// Where it is.
    pub path: PathBuf,
    /// Its content.
    pub text: String,
    /// What gets trusted.
    bytes: Vec<u8>,
    pub(crate) settings: Settings,
    /// Whether it names secrets. Those are not in `settings`, as no trust makes them count.
    pub(crate) names_secrets: bool,
}

impl WorkspaceFile {
    /// Reads the file of `workspace`, a real path, if it has one.
    pub fn read(workspace: &Path) -> Result<Option<Self>> {
        let path = workspace.join(FILE_NAME);
        let Some(bytes) = read_settings_bytes(&path)? else { return Ok(None) };
        let text = settings_text(&bytes, &path)?;
        let mut settings = Settings::parse(&text, &path).map_err(|error| {
            // An error quotes the file, and a checkout can link this name to a secret.
            if !path.is_symlink() {
                return error;
            }
            Error::settings(
                format!("{} is a link to something invalid", shown(&path)),
                "pass its target to `hedgerow plan --config` to see why, or remove the link",
            )
        })?;
        if !settings.workspaces.is_empty() {
            return Err(Error::settings(
                format!("{}: `workspaces` belongs in your own config.toml", shown(&path)),
                "move its keys to the top level",
            ));
        }
        let mut secrets = std::mem::take(&mut settings.secrets);
        settings.profiles.values_mut().for_each(|profile| secrets.append(&mut profile.secrets));
        Ok(Some(Self { path, text, bytes, settings, names_secrets: !secrets.is_empty() }))
    }

    /// The keys that would widen the default policy, profiles' included.
    pub fn widening_keys(&self) -> Vec<String> {
        let profiles = self.settings.profiles.iter();
        let profiles = profiles.map(|(name, table)| (format!("profiles.{name}."), table));
        std::iter::once((String::new(), &self.settings))
            .chain(profiles)
            .flat_map(|(prefix, table)| {
                let keys = table.clone().remove_widening(&Settings::default());
                keys.into_iter().map(move |key| format!("{prefix}{key}"))
            })
            .collect()
    }

    /// Whether the user has trusted exactly this content here. A damaged record says no.
    pub fn is_trusted(&self, folders: &Folders) -> bool {
        read_small(&self.record_path(folders), LARGEST_FILE)
            .is_ok_and(|stored| stored == self.record().as_bytes())
    }

    /// Records that the user trusts this content here.
    pub fn trust(&self, folders: &Folders) -> Result<()> {
        write_atomically(&self.record_path(folders), self.record().as_bytes())
    }

    fn record(&self) -> String {
        format!("hedgerow-trust 1\nsha256 {}\n", digest(&self.bytes))
    }

    fn record_path(&self, folders: &Folders) -> PathBuf {
        folders.state.join("trust").join(digest(self.path.as_os_str().as_encoded_bytes()))
    }
}
