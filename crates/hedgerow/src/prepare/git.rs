//! What git needs for reading a repository: room for Git LFS, and gpg's public keys.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, DirBuilder, OpenOptions};
use hedgerow_backend::Description;
use hedgerow_policy::text::{digest, shown};
use hedgerow_policy::{Entry, LfsRepository, Policy, Reason, real_path};

use super::scratch::write_if_changed;

const KEYRING_VARIABLE: &str = "GNUPGHOME";
/// In the workspace's cache folder.
const KEYRING_COPY: &str = "gnupg";
/// What gpg needs to verify a signature. None of them holds a private key.
const PUBLIC_FILES: [&str; 5] =
    ["pubring.kbx", "pubring.gpg", "public-keys.d/pubring.db", "trustdb.gpg", "common.conf"];

/// Changes no file.
pub(super) fn point(description: &mut Description) {
    let Description { policy, environment, .. } = description;
    if hidden_keyring(policy).is_some() {
        environment.insert(KEYRING_VARIABLE.into(), policy.cache.join(KEYRING_COPY).into());
    }
    for repository in &policy.lfs_repositories {
        let count = environment.get(OsStr::new("GIT_CONFIG_COUNT"));
        let count: usize = count.and_then(|count| count.to_str()?.parse().ok()).unwrap_or(0);
        let pattern = escaped(&with_slashes(&repository.git_folder), &['\\', '*', '?', '[']);
        let added: [(String, OsString); 3] = [
            (format!("KEY_{count}"), format!("includeIf.gitdir:{pattern}.path").into()),
            (format!("VALUE_{count}"), lfs_settings_file(policy, repository).into()),
            ("COUNT".to_owned(), count.saturating_add(1).to_string().into()),
        ];
        environment.extend(added.map(|(name, value)| (format!("GIT_CONFIG_{name}").into(), value)));
    }
}

/// Most commands need neither, so the run goes on where this fails.
pub(super) fn furnish(policy: &Policy, progress: &dyn Fn(&str)) {
    for repository in &policy.lfs_repositories {
        let settings = lfs_settings(policy, repository);
        if let Err(error) =
            write_if_changed(&lfs_settings_file(policy, repository), settings.as_bytes())
        {
            progress(&format!("cannot prepare for Git LFS: {error}"));
        }
    }
    if let Some(keyring) = hidden_keyring(policy)
        && let Err(error) = copy_public_keys(&keyring, policy)
    {
        progress(&format!("cannot pass on the public keys in {}: {error}", shown(&keyring)));
    }
}

fn lfs_settings_file(policy: &Policy, repository: &LfsRepository) -> PathBuf {
    let key = digest(repository.common_folder.as_os_str().as_encoded_bytes());
    policy.cache.join(format!("lfs-{}.gitconfig", &key[..8]))
}

/// Has the filter store files in the cache folder, and find the user's through the alternate.
fn lfs_settings(policy: &Policy, repository: &LfsRepository) -> String {
    // Git runs a filter with `sh` on every system.
    let word = |path: PathBuf| format!("'{}'", with_slashes(&path).replace('\'', r"'\''"));
    let command = format!(
        "GIT_ALTERNATE_OBJECT_DIRECTORIES={} git -c lfs.storage={} lfs {}",
        word(repository.common_folder.join("objects")),
        word(policy.cache.join("lfs")),
        repository.filter_arguments,
    );
    let value = escaped(&command, &['\\', '"']).replace('\n', r"\n");
    format!("[filter \"lfs\"]\n\tprocess = \"{value}\"\n")
}

fn with_slashes(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

fn escaped(text: &str, special: &[char]) -> String {
    text.chars().flat_map(|c| special.contains(&c).then_some('\\').into_iter().chain([c])).collect()
}

/// The user's folder for gpg, if it exists and only the default hides it.
fn hidden_keyring(policy: &Policy) -> Option<PathBuf> {
    let variable = |name: &str| policy.environment.get(OsStr::new(name)).map(PathBuf::from);
    let usual = || match variable("APPDATA").filter(|_| cfg!(windows)) {
        Some(settings) => settings.join("gnupg"),
        None => policy.folders.home.join(".gnupg"),
    };
    let folder = variable(KEYRING_VARIABLE).unwrap_or_else(usual);
    let is_chosen = policy.chosen_variables.iter().any(|name| name == KEYRING_VARIABLE);
    let folder = (!is_chosen && folder.is_dir()).then(|| policy.paths.real_path(folder))?;
    let rule = policy.paths.closest(&folder)?;
    (rule.reason == Reason::Credentials && rule.entry == Entry::Folder).then_some(folder)
}

/// Copies each file that is newer than its copy. Every write goes through a handle on the cache
/// folder, out of which no link that a command left there can lead.
fn copy_public_keys(keyring: &Path, policy: &Policy) -> io::Result<()> {
    let mut private = DirBuilder::new();
    private.recursive(true);
    #[cfg(unix)]
    cap_std::fs::DirBuilderExt::mode(&mut private, 0o700);
    let open_cache = || Dir::open_ambient_dir(&policy.cache, ambient_authority());
    if Entry::at(&policy.cache.join(KEYRING_COPY)) != Entry::Folder {
        open_cache()?.create_dir_with(KEYRING_COPY, &private)?;
    }
    for name in PUBLIC_FILES {
        let (original, copy) = (keyring.join(name), Path::new(KEYRING_COPY).join(name));
        let Ok(changed) = original.metadata().and_then(|found| found.modified()) else { continue };
        let copied = policy.cache.join(&copy).symlink_metadata().and_then(|found| found.modified());
        if copied.is_ok_and(|copied| copied > changed)
            || is_hidden_by_user(policy, &real_path(&original))
        {
            continue;
        }
        let cache = open_cache()?;
        cache.create_dir_with(copy.parent().unwrap_or(&copy), &private)?;
        let draft = copy.with_added_extension(std::process::id().to_string());
        // Only a killed run leaves one.
        let _ = cache.remove_file(&draft);
        let mut file = cache.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
        io::copy(&mut File::open(&original)?, &mut file)?;
        drop(file);
        cache.rename(&draft, &cache, &copy)?;
    }
    Ok(())
}

fn is_hidden_by_user(policy: &Policy, path: &Path) -> bool {
    policy.paths.closest(path).is_some_and(|rule| rule.reason == Reason::Hide)
}
