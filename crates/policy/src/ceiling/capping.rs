//! Bringing the layers' settings down to the ceiling. Paths are for the builder of rules.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use super::file::in_home;
use super::{ASK_THE_ADMINISTRATOR, Ceiling};
use crate::paths::expansion::tidied;
use crate::settings::keys::Merge;
use crate::settings::layers::{FLAGS, Layer, Layers};
use crate::text::{printable, shown};
use crate::{BackendName, Error, Mode, Origin, Result, Settings};

/// What `auto` may come to on this system, the stronger first.
const CHOICES_OF_AUTO: &[&str] = if cfg!(windows) {
    &["elevated", "container"]
} else if cfg!(target_os = "macos") {
    &["seatbelt"]
} else {
    &["namespaces", "landlock"]
};

/// Something that was asked for from `origin`, and lies above the ceiling.
pub(crate) struct Excess<'a> {
    pub(crate) ceiling: &'a Ceiling,
    pub(crate) origin: &'a Origin,
}

impl Excess<'_> {
    /// What was asked of this one run refuses it. What a file asks of every run is only left out,
    /// with this notice.
    pub(crate) fn settle(&self, what: impl Display) -> Result<String> {
        let (what, file) = (printable(&what.to_string()), shown(&self.ceiling.file));
        match self.origin {
            Origin::User(place) if place == FLAGS => {
                Err(Error::refused(format!("{file} does not allow {what}"), ASK_THE_ADMINISTRATOR))
            }
            Origin::User(place) => Ok(format!(
                "ignoring {what} in {place}, as {file} does not allow it: ask your administrator"
            )),
            _ => Ok(format!("{file} does not allow {what}: ask your administrator")),
        }
    }
}

impl Ceiling {
    pub(crate) fn cap(&self, layers: &mut Layers) -> Result<()> {
        let mut latest = Settings::default();
        for Layer { origin, settings, .. } in &mut layers.list {
            for what in self.remove_excess(settings) {
                layers.notices.push(Excess { ceiling: self, origin }.settle(what)?);
            }
            latest.merge(settings);
        }
        latest.mode = Some(latest.mode.unwrap_or_default().min(self.mode));
        if !self.allows_open_network {
            latest.network.access = Some(false);
        }
        if latest.backend.unwrap_or_default() == BackendName::Auto {
            latest.backend = Some(self.in_place_of_auto()?);
        }
        if self.strict {
            latest.strict = Some(true);
        }
        latest.timeout = latest.timeout.into_iter().chain(self.timeout).min();
        for (resource, most) in self.budget.iter() {
            let asked = latest.limits.of(resource).unwrap_or(most);
            latest.limits.set(resource, asked.min(most));
            layers.notices.extend((asked > most).then(|| {
                let (file, most) = (shown(&self.file), resource.spell(most));
                format!("{file} limits {resource} to {most}: ask your administrator for more")
            }));
        }
        layers.latest = latest;
        Ok(())
    }

    /// Lowers or takes out what one layer has above the ceiling, and names it.
    fn remove_excess(&self, settings: &mut Settings) -> Vec<String> {
        let Settings { mode, git, backend, gpu, unsupervised, network, .. } = settings;
        let mut removed = Vec::new();
        if let Some(mode) = mode.as_mut().filter(|mode| **mode > self.mode) {
            removed.push(format!("the mode {}", std::mem::replace(mode, self.mode)));
        }
        if let Some(git) = git.as_mut().filter(|git| **git > self.git) {
            removed.push(format!("the git access {}", std::mem::replace(git, self.git)));
        }
        let unlisted = backend.take_if(|name| *name != BackendName::Auto && !self.lists(*name));
        removed.extend(unlisted.map(|name| format!("the back end {name}")));
        for (switch, is_allowed, what) in [
            (gpu, self.allows_gpu, "graphics and compute devices"),
            (unsupervised, self.allows_unsupervised, "an unsupervised run"),
            (&mut network.access, self.allows_open_network, "the whole network"),
        ] {
            removed.extend(switch.take_if(|is_on| *is_on && !is_allowed).map(|_| what.to_owned()));
        }
        // A rule that is only partly admitted stays, since each connection is judged again.
        let hosts = network.allow.extract_if(.., |rule| !self.hosts.admits_some_of(rule));
        removed.extend(hosts.map(|rule| format!("the host {rule}")));
        let ports = network.host_ports.extract_if(.., |port| !self.hosts.admits_host_port(*port));
        removed.extend(ports.map(|port| format!("the host's port {port}")));
        removed
    }

    fn lists(&self, backend: BackendName) -> bool {
        self.backends.as_ref().is_none_or(|listed| listed.contains(&backend))
    }

    fn in_place_of_auto(&self) -> Result<BackendName> {
        let choices = || CHOICES_OF_AUTO.iter().filter_map(|word| word.parse().ok());
        if choices().all(|name| self.lists(name)) {
            return Ok(BackendName::Auto);
        }
        choices().find(|name| self.lists(*name)).ok_or_else(|| {
            let file = shown(&self.file);
            let cause = format!("{file} allows no back end that `auto` chooses on this system");
            Error::refused(
                cause,
                "name one of its `backends` with --backend, or ask your administrator",
            )
        })
    }

    /// Its `hide` and `protect` as a layer. There `~` stands for the account's home, and for
    /// wherever `HOME` leads as well.
    pub(crate) fn path_layer(&self, workspace: &Path, mode: Mode) -> Result<Layer> {
        let in_both_homes = |listed: &[PathBuf]| -> Result<Vec<PathBuf>> {
            let mut paths = Vec::new();
            for as_written in listed {
                let path = tidied(as_written, true)?;
                paths.extend(path.starts_with("~").then(|| in_home(&path, &self.account_home)));
                paths.push(path);
            }
            Ok(paths)
        };
        let (hide, mut protect) = (in_both_homes(&self.hide)?, in_both_homes(&self.protect)?);
        if mode != Mode::DangerFullAccess {
            protect.extend([self.file.clone()].into_iter().chain(self.log.clone()));
        }
        Ok(Layer {
            origin: Origin::Administrator,
            settings: Settings { hide, protect, ..Settings::default() },
            is_from_file: false,
            base: workspace.to_owned(),
        })
    }
}
