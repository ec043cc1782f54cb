//! `~/.npmrc` is hidden, as it holds tokens. Yet npm needs some of its settings: without the
//! registry's address it would not even find what it has cached. So it gets a copy of those.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use hedgerow_policy::{Policy, Reason, read_settings_text, real_path};

use super::tools::{NPM, Places};
use super::{mirror, modified, provide};

const VARIABLE: &str = "npm_config_userconfig";
const COPY: &str = "npmrc";

/// With each `@scope:registry`, all that is passed on.
const HARMLESS_KEYS: [&str; 14] = [
    "audit",
    "before",
    "cafile",
    "engine-strict",
    "fund",
    "ignore-scripts",
    "legacy-peer-deps",
    "min-release-age",
    "prefer-offline",
    "registry",
    "save-exact",
    "save-prefix",
    "strict-ssl",
    "update-notifier",
];

/// Points npm at the copy if only the default rule hides the original, and returns the original.
pub(super) fn redirect(policy: &mut Policy, places: &Places) -> Option<PathBuf> {
    let written = places.home.join(".npmrc");
    let real = written.exists().then(|| real_path(&written))?;
    let copy = policy.cache.join(NPM.folder).join(COPY);
    let is_hidden = policy
        .paths
        .closest(&real)
        .is_some_and(|rule| rule.reason == Reason::Credentials && rule.path == real);
    (is_hidden
        && places.variable(VARIABLE).is_none()
        && provide(policy, VARIABLE, copy.as_os_str()))
    .then_some(real)
}

pub(super) fn refresh(real: &Path, policy: &Policy) -> io::Result<()> {
    let copy = policy.cache.join(NPM.folder).join(COPY);
    if modified(&copy) > modified(real) {
        return Ok(());
    }
    let text = read_settings_text(real).map_err(io::Error::other)?.unwrap_or_default();
    let cache = Dir::open_ambient_dir(&policy.cache, ambient_authority())?;
    mirror::replace(&mirror::folder(&cache, NPM.folder)?, COPY, &mut harmless(&text).as_bytes())
}

fn harmless(text: &str) -> String {
    let lines = text.split(['\r', '\n']);
    let kept = lines.filter_map(|line| {
        // A comment may be an old token.
        let (key, value) = line.split([';', '#']).next()?.split_once('=')?;
        let (key, value) = (key.trim(), value.trim());
        let is_known =
            HARMLESS_KEYS.contains(&key) || (key.starts_with('@') && key.ends_with(":registry"));
        // An address may hold a password, or a token as its query.
        (is_known && !value.contains(['@', '?'])).then(|| format!("{key}={value}\n"))
    });
    kept.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_registries_and_no_credential() {
        let text = "registry = https://example.com/npm/ ; was made-up\r\n\
            //example.com/npm/:_authToken=made-up\n\
            _auth=made-up\n\
            @a:registry=https://example.org/\n\
            @b:registry=https://user:made-up@example.org/\n\
            @c:registry=https://example.org/?token=made-up\n\
            # registry=https://made-up.example.org/\n\
            ignore-scripts=true\n";
        assert_eq!(
            harmless(text),
            "registry=https://example.com/npm/\n@a:registry=https://example.org/\nignore-scripts=true\n"
        );
    }
}
