//! Codex's `[shell_environment_policy]`.

use std::collections::BTreeMap;

use globset::{GlobBuilder, GlobSet};
use hedgerow::Result;
use hedgerow::settings::looks_secret;
use serde::Deserialize;

use super::{Import, UnknownKeys};

const DEFAULT_EXCLUDES: [&str; 3] = ["*KEY*", "*SECRET*", "*TOKEN*"];

/// What `inherit = "core"` keeps.
const CORE: &str = if cfg!(windows) {
    "APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATH PATHEXT POWERSHELL PROGRAMDATA \
     PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432 PWSH SHELL SYSTEMDRIVE SYSTEMROOT TEMP TMP TMPDIR \
     USERDOMAIN USERNAME USERPROFILE"
} else {
    "HOME LANG LC_ALL LC_CTYPE LOGNAME PATH SHELL TEMP TMP TMPDIR USER"
};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct EnvironmentPolicy {
    inherit: Inherit,
    ignore_default_excludes: Option<bool>,
    exclude: Vec<String>,
    include_only: Vec<String>,
    filters: BTreeMap<String, Filter>,
    set: BTreeMap<String, String>,
    experimental_use_profile: bool,
    #[serde(flatten)]
    unknown: UnknownKeys,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Inherit {
    #[default]
    All,
    Core,
    None,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Filter {
    Include,
    Exclude,
}

impl EnvironmentPolicy {
    /// Decides about each of this process's variables by name, as the patterns differ from
    /// Hedgerow's.
    pub(super) fn apply(mut self, import: &mut Import) -> Result<()> {
        import.set_aside("shell_environment_policy", &self.unknown)?;
        for (pattern, filter) in self.filters {
            match filter {
                Filter::Include => self.include_only.push(pattern),
                Filter::Exclude => self.exclude.push(pattern),
            }
        }
        if self.ignore_default_excludes == Some(false) {
            self.exclude.extend(DEFAULT_EXCLUDES.map(String::from));
        }
        let (excluded, included) =
            (names(&self.exclude, import)?, names(&self.include_only, import)?);
        let is_included = |name: &str| included.is_empty() || included.is_match(name);

        let env = &mut import.settings.env;
        for (name, value) in std::env::vars_os() {
            let is_secret = looks_secret(&name, &value);
            let name = name.to_string_lossy().into_owned();
            let is_inherited = match self.inherit {
                Inherit::All => true,
                Inherit::Core => CORE.split(' ').any(|core| core.eq_ignore_ascii_case(&name)),
                Inherit::None => false,
            };
            if !is_inherited || excluded.is_match(&name) || !is_included(&name) {
                env.drop.push(name);
            } else if is_secret
                && (self.ignore_default_excludes == Some(true)
                    || self.include_only.iter().any(|named| named.eq_ignore_ascii_case(&name)))
            {
                // Credentials pass only where the file asks, not by Codex's default.
                env.pass.push(name);
            }
        }
        let set = self.set.iter().filter(|(name, _)| is_included(name));
        env.set.extend(set.map(|(name, value)| (name.into(), value.into())));
        let secrets = env.set.iter().filter(|(name, value)| looks_secret(name, value));
        let mut passed = env.pass.clone();
        passed.extend(secrets.map(|(name, _)| name.to_string_lossy().into_owned()));
        if !passed.is_empty() {
            let names = passed.join(", ");
            import.tell(format_args!("passing on what looks like a credential: {names}"));
        }
        if self.experimental_use_profile {
            import.cannot_give("experimental_use_profile", "run the command in a login shell");
        }
        Ok(())
    }
}

/// Matches names in any case. Only `*` and `?` are special in Codex's patterns.
fn names(patterns: &[String], import: &Import) -> Result<GlobSet> {
    let globs = patterns.iter().map(|pattern| {
        let text = globset::escape(pattern).replace("[*]", "*").replace("[?]", "?");
        GlobBuilder::new(&text).case_insensitive(true).backslash_escape(false).build()
    });
    let set = globs.collect::<std::result::Result<Vec<_>, _>>().and_then(GlobSet::new);
    set.map_err(|error| import.invalid(error, "correct that pattern of variables"))
}
