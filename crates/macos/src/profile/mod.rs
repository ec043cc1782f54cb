//! From a policy to a Seatbelt profile.

mod files;
mod network;
mod spellings;
mod system;
#[cfg(test)]
#[cfg(unix)]
mod tests;

use std::path::{Path, PathBuf};

use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, Mode, PathRules, Policy, Result};

use crate::sbpl::Effect::{Allow, Deny};
use crate::sbpl::{Filter, Profile, Tag};

/// macOS allows 1 MiB of arguments. The command's own do not count: they travel apart.
const MOST_PARAMETER_BYTES: usize = 1_000_000;
/// What an argument costs besides its text: `-D`, a terminator and a pointer.
const BYTES_AROUND_A_PARAMETER: usize = 11;

/// `rules` take the place of the policy's own paths.
/// `outputs` are the terminals and files that the command inherits open for writing.
pub(crate) fn build(
    policy: &Policy,
    rules: &PathRules,
    tag: Tag,
    outputs: &[PathBuf],
) -> Result<Profile> {
    rules.iter().try_for_each(|rule| refuse_firmlinked(&rule.path))?;
    let mut profile = Profile::new(tag);
    if policy.mode == Mode::DangerFullAccess {
        profile.because("Full access: only the limits that were named apply.");
        profile.always(Allow, "default");
        files::add(&mut profile, rules);
        network::close(&mut profile, &policy.network);
    } else {
        profile.because("Whatever is not allowed below is refused.").always(Deny, "default");
        system::add(&mut profile, policy.gpu);
        files::add(&mut profile, rules);
        system::add_devices(&mut profile, outputs);
        network::open(&mut profile, &policy.network);
    }
    profile
        .because("Two names that no service has, by which this run's processes are found.")
        .when(Allow, "mach-lookup", [Filter::Parameter("global-name", tag.allowed_service())])
        .when(Deny, "mach-lookup", [Filter::Parameter("global-name", tag.denied_service())]);
    check_size(&profile)?;
    Ok(profile)
}

/// Seatbelt sees these folders by their short paths, so a rule on the long one matches nothing.
/// They are not links, and `realpath` leaves them as they are.
fn refuse_firmlinked(path: &Path) -> Result<()> {
    const FIRMLINKS: [&str; 7] =
        ["Applications", "Library", "Users", "Volumes", "opt", "private", "usr/local"];
    match path.strip_prefix("/System/Volumes/Data") {
        Ok(short) if FIRMLINKS.iter().any(|folder| short.starts_with(folder)) => {
            Err(Error::refused(
                format!("Seatbelt knows {} by another name", shown(path)),
                format!("call it /{}", shown(short)),
            ))
        }
        _ => Ok(()),
    }
}

fn check_size(profile: &Profile) -> Result<()> {
    let bytes: usize = profile.parameters().map(|p| p.len() + BYTES_AROUND_A_PARAMETER).sum();
    if bytes > MOST_PARAMETER_BYTES {
        return Err(Error::refused(
            format!("the rules' paths take {bytes} bytes; macOS allows {MOST_PARAMETER_BYTES}"),
            "name a folder in place of its many entries",
        ));
    }
    Ok(())
}
