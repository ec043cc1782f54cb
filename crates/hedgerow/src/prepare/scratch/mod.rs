//! Each workspace's temp and cache folders: making them, and clearing away abandoned ones.

pub(crate) mod removal;

use std::fs::{self, DirBuilder, File};
use std::io;
#[cfg(unix)]
use std::os::unix::{
    ffi::OsStringExt,
    fs::{DirBuilderExt, PermissionsExt},
};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, Folders, Policy, Result, TempStore, real_path, write_atomically};

/// Beside the two folders, where no command can write. It holds the workspace's path, and
/// its time is that of the last run, to within a day.
const RECORD: &str = "workspace-v1";
/// Its time is that of the last complete sweep.
const SWEPT: &str = "swept";

#[cfg(unix)]
const PRIVATE: u32 = 0o700;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How long folders outlast their workspace, which may be on a disk that is unplugged.
const GRACE: Duration = DAY.saturating_mul(7);
/// After this long, a sweep leaves the remaining folders to a later run.
const SWEEP_BUDGET: Duration = Duration::from_millis(250);

/// Makes sure that the policy's temp and cache folders, and its roots, exist. Usually a few `stat` calls.
pub(crate) fn prepare(policy: &Policy, progress: &dyn Fn(&str)) -> Result<()> {
    for folder in [&policy.temp, &policy.cache] {
        create_private(folder)?;
    }
    if cfg!(target_os = "linux") {
        create_private(&policy.var_tmp())?;
    }
    // A link that has taken a root's place since is the back end's to refuse.
    for root in policy.roots_to_create.iter().filter(|root| real_path(root) == **root) {
        fs::create_dir_all(root).map_err(|cause| {
            Error::system(format_args!("create the writable root {}", shown(root)), cause)
        })?;
    }
    let record = policy.folders.scratch_of(&policy.workspace).join(RECORD);
    if !is_newer_than(&record, DAY) {
        // Housekeeping never stops a run: on a full disk, the command may be the cure.
        let _ = fs::write(&record, policy.workspace.as_os_str().as_encoded_bytes());
        let _ = sweep(&policy.folders, progress);
    }
    Ok(())
}

/// Makes `file` hold `content`, whatever a command may have left there.
pub(super) fn write_if_changed(file: &Path, content: &[u8]) -> Result<()> {
    let is_intact = fs::symlink_metadata(file)
        .is_ok_and(|found| found.is_file() && found.len() == content.len() as u64)
        && fs::read(file).is_ok_and(|found| found == content);
    if is_intact { Ok(()) } else { write_atomically(file, content) }
}

fn create_private(folder: &Path) -> Result<()> {
    let create = || {
        match folder.symlink_metadata() {
            // A command may have changed the mode of a folder that it can write to.
            #[cfg(unix)]
            Ok(found) if found.is_dir() && found.permissions().mode() & 0o777 != PRIVATE => {
                return fs::set_permissions(folder, fs::Permissions::from_mode(PRIVATE));
            }
            Ok(found) if found.is_dir() => return Ok(()),
            Ok(_) => fs::remove_file(folder)?,
            Err(_) => {}
        }
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        builder.mode(PRIVATE);
        builder.recursive(true).create(folder)
    };
    create().map_err(|cause| {
        let is_full =
            matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
        let variable = if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" };
        let error = Error::system(
            format_args!("create {}, for the command's own files", shown(folder)),
            cause,
        );
        if is_full {
            return error;
        }
        error.with_remedy(format!("set {variable} to a folder that you can write to"))
    })
}

fn is_newer_than(path: &Path, age: Duration) -> bool {
    let modified = path.metadata().and_then(|found| found.modified());
    modified.is_ok_and(|time| time.elapsed().unwrap_or_default() < age)
}

/// Removes the folders of workspaces that are long gone, at most once a day.
fn sweep(folders: &Folders, progress: &dyn Fn(&str)) -> io::Result<()> {
    let scratch = &folders.scratch;
    let swept = scratch.join(SWEPT);
    if is_newer_than(&swept, DAY) {
        return Ok(());
    }
    let started = Instant::now();
    let parent = Dir::open_ambient_dir(scratch, ambient_authority())?;
    for entry in parent.entries()? {
        let name = entry?.file_name();
        let Some(workspace) = abandoned_workspace(folders, &scratch.join(&name)) else { continue };
        progress(&format!("removing the temp and cache folders of {}", shown(&workspace)));
        // One that resists must not shelter the rest.
        TempStore::left_by(&scratch.join(&name)).for_each(|it| _ = removal::remove_path(&it.path));
        if removal::remove(&parent, name.as_ref()).is_ok() && started.elapsed() > SWEEP_BUDGET {
            return Ok(());
        }
    }
    File::create(swept)?.set_modified(SystemTime::now())
}

/// The workspace that `folder` served, if it is gone and has not been used lately.
fn abandoned_workspace(folders: &Folders, folder: &Path) -> Option<PathBuf> {
    let record = folder.join(RECORD);
    if is_newer_than(&record, GRACE) {
        return None;
    }
    #[cfg(unix)]
    let workspace = PathBuf::from(std::ffi::OsString::from_vec(fs::read(record).ok()?));
    #[cfg(windows)]
    let workspace = PathBuf::from(fs::read_to_string(record).ok()?);
    // A record that does not lead back here is no evidence that anything is gone.
    let is_gone =
        folders.scratch_of(&workspace) == folder && matches!(workspace.try_exists(), Ok(false));
    is_gone.then_some(workspace)
}
