//! The command's environment.

pub(crate) mod secrets;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use self::secrets::looks_secret;
use crate::folders::same_variable;
use crate::settings::layers::Layer;
use crate::{EnvSettings, Error, Result};

/// An environment.
pub type Variables = BTreeMap<OsString, OsString>;

/// Filters `inherited`, applies each layer's `[env]` in turn, and adds what is `provided` unless
/// the user chose that variable by name.
pub(crate) fn build(
    inherited: &Variables,
    provided: &[(&str, PathBuf)],
    layers: &[Layer],
    drops_secrets: bool,
) -> Result<Variables> {
    let mut kept = inherited.clone();
    kept.retain(|name, value| !(drops_secrets && looks_secret(name, value)));
    // Git stops if a numbered setting is missing, so those go together.
    let is_lost_git_setting = |name: &OsString| {
        name.to_string_lossy().starts_with("GIT_CONFIG_") && !kept.contains_key(name)
    };
    if inherited.keys().any(is_lost_git_setting) {
        kept.remove(OsStr::new("GIT_CONFIG_COUNT"));
    }
    for layer in layers {
        let env = &layer.settings.env;
        kept.retain(|name, _| verdict(env, name) != Some(false));
        for (name, value) in inherited.iter().filter(|(name, _)| verdict(env, name) == Some(true)) {
            set(&mut kept, name, value);
        }
        for (name, value) in &env.set {
            check(name, value).map_err(|error| error.within(&layer.origin))?;
            set(&mut kept, name, value);
        }
    }
    for (name, value) in provided {
        let is_it = |other: &OsStr| same_variable(other, name.as_ref());
        let is_chosen = layers.iter().map(|layer| &layer.settings.env).any(|env| {
            env.set.keys().any(|set| is_it(set))
                || env.pass.iter().any(|passed| is_it(passed.as_ref()))
        });
        if !(is_chosen && kept.keys().any(|kept| is_it(kept))) {
            set(&mut kept, name.as_ref(), value.as_ref());
        }
    }
    Ok(kept)
}

fn set(variables: &mut Variables, name: &OsStr, value: &OsStr) {
    let spelt = variables.keys().find(|known| same_variable(known, name)).cloned();
    variables.insert(spelt.unwrap_or_else(|| name.to_owned()), value.to_owned());
}

fn check(name: &OsStr, value: &OsStr) -> Result<()> {
    let (name_bytes, value_bytes) = (name.as_encoded_bytes(), value.as_encoded_bytes());
    if name.is_empty()
        || name_bytes.contains(&b'=')
        || name_bytes.contains(&0)
        || value_bytes.contains(&0)
    {
        return Err(Error::settings(
            format!("the variable {name:?} cannot be set"),
            "give it a name without `=`, and no NUL character",
        ));
    }
    Ok(())
}

/// Whether `env` passes or drops `name`: the longest pattern decides, and a tie drops.
fn verdict(env: &EnvSettings, name: &OsStr) -> Option<bool> {
    let longest = |patterns: &[String]| {
        let matching = patterns.iter().filter(|pattern| matches(pattern, &name.to_string_lossy()));
        matching.map(|pattern| pattern.replace('*', "").len()).max()
    };
    let (pass, drop) = (longest(&env.pass), longest(&env.drop));
    pass.or(drop).map(|_| pass > drop)
}

fn matches(pattern: &str, name: &str) -> bool {
    let fold = |text: &str| if cfg!(windows) { text.to_ascii_uppercase() } else { text.to_owned() };
    let (pattern, name) = (fold(pattern), fold(name));
    let mut parts = pattern.split('*');
    let Some(mut rest) = name.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    for part in parts {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}
