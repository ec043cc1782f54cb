//! The command's environment.

pub(crate) mod secrets;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use globset::{GlobBuilder, GlobSet};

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
        pass_and_drop(env, inherited, &mut kept).map_err(|error| error.within(&layer.origin))?;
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

/// The longest pattern decides, and a tie drops.
fn pass_and_drop(env: &EnvSettings, inherited: &Variables, kept: &mut Variables) -> Result<()> {
    if env.pass.is_empty() && env.drop.is_empty() {
        return Ok(());
    }
    let (passed, dropped) = (Patterns::new(&env.pass)?, Patterns::new(&env.drop)?);
    let is_passed = |name: &OsStr| {
        let (pass, drop) = (passed.longest_match(name), dropped.longest_match(name));
        pass.or(drop).map(|_| pass > drop)
    };
    kept.retain(|name, _| is_passed(name) != Some(false));
    for (name, value) in inherited.iter().filter(|(name, _)| is_passed(name) == Some(true)) {
        set(kept, name, value);
    }
    Ok(())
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

/// Patterns of names, in which only `*` is special.
pub(crate) struct Patterns<'a> {
    list: &'a [String],
    set: GlobSet,
}

impl<'a> Patterns<'a> {
    pub(crate) fn new(list: &'a [String]) -> Result<Self> {
        let glob = |pattern: &String| {
            let pieces = Vec::from_iter(pattern.split('*').map(globset::escape));
            let mut characters = Vec::from_iter(pieces.join("*").chars());
            // Two stars would stand for folders.
            characters.dedup_by(|a, b| *a == '*' && *b == '*');
            let text = String::from_iter(characters);
            GlobBuilder::new(&text).case_insensitive(cfg!(windows)).backslash_escape(false).build()
        };
        let globs = list.iter().map(glob).collect::<std::result::Result<Vec<_>, _>>();
        let set = globs.and_then(GlobSet::new).map_err(|error| {
            let cause = format!("cannot use the patterns of variables: {}", error.kind());
            Error::settings(cause, "list fewer or shorter ones")
        })?;
        Ok(Self { list, set })
    }

    /// How much of `name` the most specific pattern that matches it spells out.
    pub(crate) fn longest_match(&self, name: &OsStr) -> Option<usize> {
        let matching = self.set.matches(name).into_iter();
        matching.map(|index| self.list[index].replace('*', "").len()).max()
    }
}
