//! Taking apart paths that are already resolved, and so hold no `..` and no doubled separator.
//!
//! Every start and every watched call does much of this, and on Unix the standard parser costs
//! several times as much.

use std::ffi::OsStr;
#[cfg(unix)]
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// What [`Path::iter`] gives.
pub(crate) fn names(path: &Path) -> impl DoubleEndedIterator<Item = &OsStr> {
    #[cfg(unix)]
    {
        let bytes = path.as_os_str().as_bytes();
        let below = bytes.split(|byte| *byte == b'/').filter(|name| !matches!(name, [] | [b'.']));
        bytes.get(..1).filter(|first| first == b"/").into_iter().chain(below).map(OsStr::from_bytes)
    }
    #[cfg(windows)]
    path.iter()
}

/// The folders above `path` that have a name, nearest first.
pub fn folders_above(path: &OsStr) -> impl Iterator<Item = &OsStr> {
    #[cfg(unix)]
    {
        let bytes = path.as_bytes();
        let ends = (1..bytes.len().saturating_sub(1)).rev().filter(|end| bytes[*end] == b'/');
        ends.map(|end| OsStr::from_bytes(&bytes[..end]))
    }
    #[cfg(windows)]
    Path::new(path).ancestors().skip(1).filter(|it| it.file_name().is_some()).map(Path::as_os_str)
}

/// What [`Path::strip_prefix`] gives.
pub(crate) fn inside<'a>(folder: &Path, path: &'a Path) -> Option<&'a Path> {
    #[cfg(unix)]
    if let Some([b'/', rest @ ..]) =
        path.as_os_str().as_bytes().strip_prefix(folder.as_os_str().as_bytes())
        && !rest.ends_with(b".")
    {
        return Some(OsStr::from_bytes(rest).as_ref());
    }
    path.strip_prefix(folder).ok()
}

/// What [`Path::join`] gives, in one allocation.
pub fn joined(folder: &Path, name: &Path) -> PathBuf {
    let mut path = PathBuf::with_capacity(folder.as_os_str().len() + 1 + name.as_os_str().len());
    path.as_mut_os_string().push(folder);
    path.push(name);
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_agree_with_the_standard_parser() {
        let paths = ["/", "/a", "/a/b", "/a/bc", "/a/b/.c/d", "a", "a/b/c", ""].map(Path::new);
        for path in paths {
            assert!(names(path).eq(path) && names(path).rev().eq(path.iter().rev()), "{path:?}");
            let named = path.ancestors().skip(1).filter(|above| above.file_name().is_some());
            assert!(folders_above(path.as_os_str()).eq(named), "{path:?}");
            for folder in paths.into_iter().filter(|folder| folder.has_root()) {
                for path in [path, &path.join(".")] {
                    let expected = path.strip_prefix(folder).ok().map(Path::as_os_str);
                    assert_eq!(inside(folder, path).map(Path::as_os_str), expected);
                }
            }
        }
    }
}
