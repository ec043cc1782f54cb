//! From the layers' `[secrets]` to the policy's secrets, placeholders and allowed hosts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::program::Program;
use super::{LONGEST_VALUE, Secret, Value, npmrc};
use crate::paths::expansion::expand_path;
use crate::settings::file::{LARGEST_FILE, read_small};
use crate::settings::layers::{Layer, Layers};
use crate::text::{decode_lossy, digest, printable, shown};
use crate::{
    BackendName, Error, ErrorKind, HostRule, Mode, Policy, RedactedFile, Result, SecretSettings,
    SecretSource, Variables, same_variable,
};

/// What all layers say of one name.
struct Declared<'a> {
    settings: SecretSettings,
    /// The layer that says where its value comes from, or else the first.
    layer: &'a Layer,
    /// Whether it was asked for in this very run, and not only in a file.
    is_required: bool,
}

/// Adds the secrets to `policy`, whose paths and variables are settled, but whose redacted files
/// are not. Returns the lines that the copy of `.npmrc` is to gain.
pub(crate) fn add(policy: &mut Policy, layers: &Layers, variables: &Variables) -> Result<String> {
    let mut npmrc_lines = String::new();
    for (name, declared) in declared(layers)? {
        let within = |error: Error| error.within(&format_args!("the secret {}", printable(name)));
        let is_npmrc = declared.settings.from == Some(SecretSource::Npmrc);
        if !is_npmrc {
            check(name, &declared.settings).map_err(within)?;
            withhold(name, policy);
        }
        let found = usable(name, policy).and_then(|()| match is_npmrc {
            true => from_npmrc(&declared.settings.hosts, policy, variables, &mut npmrc_lines),
            false => Ok(vec![from_source(name, &declared, policy, variables)?]),
        });
        let found = match found.map_err(within) {
            Ok(found) => found,
            Err(error) if declared.is_required || error.kind() == ErrorKind::Refused => {
                return Err(error);
            }
            // One token that is missing today must not stop every command.
            Err(error) => {
                policy.notices.push(format!("leaving out {}; {}", error.reason(), error.remedy()));
                continue;
            }
        };
        for secret in found {
            secret.conceal(&mut policy.environment);
            if !is_npmrc {
                policy.environment.retain(|other, _| !same_variable(other, name.as_ref()));
                policy.environment.insert(name.into(), secret.placeholder.clone().into());
                policy.dropped_variables.retain(|other| !same_variable(other, name.as_ref()));
                policy.dropped_secrets.retain(|other| other != name);
            }
            policy.network.allow.extend_from_slice(&secret.hosts);
            policy.secrets.push(Secret { allow: declared.settings.allow.clone(), ..secret });
        }
    }
    if !policy.secrets.is_empty() {
        let named = users_npmrc(policy).map(|file| decode_lossy(&file.content));
        let named = named.and_then(|text| npmrc::roots_file(&text, variables));
        policy.npm_roots =
            named.and_then(|it| expand_path(it.as_ref(), false, &policy.folders).ok());
    }
    rename_npmrc_copy(policy, &npmrc_lines);
    Ok(npmrc_lines)
}

/// Adds `lines` to the copy of `.npmrc`, now that the real logins are out of it.
pub(crate) fn complete_npmrc(policy: &mut Policy, lines: &str) {
    let copies = policy.redacted_files.iter_mut().filter(|file| file.is_users_npmrc());
    for file in copies.filter(|_| !lines.is_empty()) {
        file.content = format!("{}\n{lines}", decode_lossy(&file.content)).into_bytes();
    }
}

/// Runs overlap, and one without these logins must not overwrite the copy that has them.
fn rename_npmrc_copy(policy: &mut Policy, lines: &str) {
    let copies = policy.redacted_files.iter_mut().filter(|file| file.is_users_npmrc());
    for file in copies.filter(|_| !lines.is_empty()) {
        file.copy.set_file_name(format!("{}.npmrc", &digest(lines.as_bytes())[..8]));
    }
}

fn declared(layers: &Layers) -> Result<BTreeMap<&str, Declared<'_>>> {
    let mut all = BTreeMap::new();
    for (number, layer) in (1..).zip(&layers.list) {
        for (name, later) in &layer.settings.secrets {
            if let Some(rule) = later.hosts.iter().find(|rule| !rule.is_named()) {
                return Err(Error::settings(
                    format!(
                        "{}: {rule} is too wide for the secret {}",
                        layer.origin,
                        printable(name)
                    ),
                    "name each host, or use a wildcard such as *.example.com",
                ));
            }
            let first = || Declared { settings: Default::default(), layer, is_required: false };
            let merged = all.entry(name.as_str()).or_insert_with(first);
            if later.from.is_some() {
                (merged.settings.from, merged.layer) = (later.from.clone(), layer);
            }
            merged.settings.hosts.extend_from_slice(&later.hosts);
            if let Some(rules) = &later.allow {
                merged.settings.allow.get_or_insert_default().extend_from_slice(rules);
            }
            merged.is_required = number == layers.list.len();
        }
    }
    // Such a table only says where the value comes from, for `--secret` or a profile to use.
    all.retain(|_, Declared { settings, is_required, .. }| {
        *is_required || !settings.hosts.is_empty() || settings.from == Some(SecretSource::Npmrc)
    });
    Ok(all)
}

fn check(name: &str, settings: &SecretSettings) -> Result<()> {
    if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(Error::settings("that is not a variable's name", "use letters, digits and _"));
    }
    if settings.hosts.is_empty() {
        return Err(Error::settings("it has no host", "name the hosts that may get it"));
    }
    Ok(())
}

/// Drops the variable `name` even if the secret turns out to be unusable, unless the user chose it.
fn withhold(name: &str, policy: &mut Policy) {
    let is_it = |other: &OsString| same_variable(other, name.as_ref());
    if !policy.chosen_variables.iter().any(is_it) {
        let dropped = policy.environment.extract_if(.., |other, _| is_it(other));
        policy.dropped_variables.extend(dropped.map(|(name, _)| name));
    }
}

fn usable(name: &str, policy: &Policy) -> Result<()> {
    let mut own = Variables::from([(name.into(), OsString::new())]);
    policy.ceiling.iter().try_for_each(|ceiling| ceiling.drop_variables(&mut own))?;
    let unusable = |cause, remedy| Err(Error::settings(cause, remedy));
    if own.is_empty() {
        unusable("no command may have that variable", crate::ceiling::ASK_THE_ADMINISTRATOR)
    } else if policy.mode == Mode::DangerFullAccess {
        unusable("a command with full access could get at its value", "use another --mode")
    } else if policy.network.open {
        unusable(
            "it needs the proxy, which an open network does not use",
            "use `--net off --allow-host '*'`",
        )
    } else if policy.backend == BackendName::Unelevated {
        unusable(
            "the unelevated back end cannot keep a command from reading its value",
            "run `hedgerow setup`, and use the elevated one",
        )
    } else {
        Ok(())
    }
}

fn from_source(
    name: &str,
    declared: &Declared<'_>,
    policy: &Policy,
    variables: &Variables,
) -> Result<Secret> {
    let hosts = declared.settings.hosts.clone();
    let (source, secret) = match &declared.settings.from {
        Some(SecretSource::Command(words)) => {
            let program = Program::find(words, policy, variables)?;
            let source = format!("the program {}", shown(&program.file));
            (source, Secret::with(name, Value::PrintedBy(program), hosts))
        }
        Some(SecretSource::File(as_written)) => {
            let path = file_path(as_written, declared.layer, policy)?;
            let bytes = read_small(&path, LARGEST_FILE).map_err(|error| {
                let remedy = format!("store the token there, in at most {LONGEST_VALUE} bytes");
                Error::settings(format!("cannot read {}: {error}", shown(&path)), remedy)
            })?;
            let secret = Secret::new(name, &decode_lossy(&bytes), hosts);
            (format!("the file {}", shown(&path)), secret.map_err(|it| it.within(&shown(&path)))?)
        }
        _ => {
            let set = variables.iter().find(|(other, _)| same_variable(other, name.as_ref()));
            let (_, value) = set.ok_or_else(|| {
                let remedy = format!("export {name}, or set `from` in [secrets.{name}]");
                Error::settings("that variable is not set", remedy)
            })?;
            ("the variable".to_owned(), Secret::new(name, &value.to_string_lossy(), hosts)?)
        }
    };
    Ok(Secret { source, ..secret })
}

fn file_path(as_written: &Path, layer: &Layer, policy: &Policy) -> Result<PathBuf> {
    Ok(layer.base.join(expand_path(as_written, layer.is_from_file, &policy.folders)?))
}

/// The logins for the registries among `hosts`, or for all if there is none.
fn from_npmrc(
    hosts: &[HostRule],
    policy: &Policy,
    variables: &Variables,
    lines: &mut String,
) -> Result<Vec<Secret>> {
    let none = || Error::settings("your .npmrc has no login for it", "run `npm login`");
    let file = users_npmrc(policy).ok_or_else(none)?;
    let is_wanted = |login: &npmrc::Login| {
        let target = crate::Target::parse(&login.registry.to_string(), super::HTTPS_PORT);
        hosts.is_empty() || target.is_ok_and(|it| hosts.iter().any(|rule| it.is_covered_by(rule)))
    };
    let mut logins = npmrc::logins(&decode_lossy(&file.content), variables);
    logins.retain(is_wanted);
    let secret = |login: &npmrc::Login| {
        let secret = Secret::new(&login.key, &login.value, vec![login.registry.clone()]);
        let secret = secret.map_err(|error| error.within(&printable(&login.key)))?;
        Ok(Secret { source: format!("the file {}", shown(&file.original)), ..secret })
    };
    let secrets = logins.iter().map(secret).collect::<Result<Vec<_>>>()?;
    lines.extend(logins.into_iter().map(|login| login.line));
    if secrets.is_empty() { Err(none()) } else { Ok(secrets) }
}

fn users_npmrc(policy: &Policy) -> Option<&RedactedFile> {
    policy.redacted_files.iter().find(|file| file.is_users_npmrc())
}
