//! The executables that setup runs or installs with an administrator's rights.

use std::io;
use std::path::Path;

use hedgerow_policy::text::shown;
use hedgerow_policy::{Error, Result};

use crate::acl::audit::{is_in_a_root, is_open_to_commands};
use crate::file_system::{FileSystem, Shape, cannot};

/// Reads a helper, provided that no confined command can have changed it or its folder.
pub(crate) fn read_helper(fs: &impl FileSystem, folder: &Path, name: &str) -> Result<Vec<u8>> {
    let file = folder.join(name);
    let missing = |error| {
        cannot("read", &file)(error)
            .with_remedy("install Hedgerow's three executables in one folder")
    };
    for (height, path) in file.ancestors().enumerate() {
        let is_doubtful = match fs.inspect(path) {
            Ok((facts, descriptor)) if height < 2 => {
                facts.shape == Shape::Link || is_open_to_commands(&descriptor)
            }
            // In a root, a command can make a folder whose list shows nothing of that.
            Ok((_, descriptor)) => is_in_a_root(&descriptor),
            Err(error) if height >= 2 && error.kind() == io::ErrorKind::PermissionDenied => false,
            Err(error) => return Err(missing(error)),
        };
        if is_doubtful {
            return Err(Error::refused(
                format!("a confined command could have changed {}", shown(path)),
                "install Hedgerow outside every workspace, in a folder that Everyone cannot write",
            ));
        }
    }
    fs.read(&file).map_err(missing)
}
