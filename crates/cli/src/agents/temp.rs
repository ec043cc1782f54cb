//! A temp folder inside the machine's `/tmp`, for agents that decide by a path whether to ask.
//!
//! Where commands have a `/tmp` of their own, the file tools are sent to the folder behind it.
//! Only if that is in `/tmp` too do the agent's rules about `/tmp` still apply.

use std::path::{Path, PathBuf};

use hedgerow::settings::Folders;
use hedgerow::text::{digest, shown};
use hedgerow::{Error, PolicyBuilder, Result};

/// Leaves the usual folder in place if this one cannot be had. The agent then asks more often.
pub(super) fn keep_inside_tmp(builder: &mut PolicyBuilder) -> Result<()> {
    if !cfg!(target_os = "linux") {
        return Ok(());
    }
    let holder = holder()?;
    let temp = holder.join(short_name(&builder.workspace()?));
    make(&holder);
    if is_ours_alone(&holder) {
        make(&temp);
        // Its mode is the commands' to change, and a run puts that right.
        if temp.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            builder.temp_folder(temp);
        }
    }
    Ok(())
}

/// Removes these folders for every workspace, and tells of it as `uninstall` does of the others.
pub(crate) fn remove_all(dry_run: bool, report: &dyn Fn(&str)) -> Result<()> {
    let holder = holder()?;
    if !is_ours_alone(&holder) {
        return Ok(());
    }
    if !dry_run {
        std::fs::remove_dir_all(&holder)
            .map_err(|error| Error::system(format_args!("remove {}", shown(&holder)), error))?;
    }
    report(&format!("{} {}", if dry_run { "Would remove" } else { "Removed" }, shown(&holder)));
    Ok(())
}

fn holder() -> Result<PathBuf> {
    Ok(format!("/tmp/hedgerow-{}", short_name(&Folders::of_this_process()?.scratch)).into())
}

/// Short, as the paths of sockets must be.
fn short_name(path: &Path) -> String {
    digest(path.as_os_str().as_encoded_bytes()).chars().take(16).collect()
}

fn make(folder: &Path) {
    let builder = &mut std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    // Usually it is there already.
    let _ = builder.create(folder);
}

/// Anyone may take a name in `/tmp` first, or put a link there.
#[cfg(target_os = "linux")]
fn is_ours_alone(folder: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;

    let (Ok(found), Ok(own)) = (folder.symlink_metadata(), Path::new("/proc/self").metadata())
    else {
        return false;
    };
    found.is_dir() && found.uid() == own.uid() && found.mode() & 0o077 == 0
}

#[cfg(not(target_os = "linux"))]
fn is_ours_alone(_folder: &Path) -> bool {
    false
}
