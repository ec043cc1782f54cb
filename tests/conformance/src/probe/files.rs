//! Steps on files.

use std::fs::{self, File};
use std::io::{self, Write};
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::{Step, done, number, wait_until};

pub(crate) fn step(words: &[&str]) -> Step {
    Some(match *words {
        ["write", path, ref text @ ..] => done(fs::write(path, content(text))),
        ["put", path, ref text @ ..] => {
            let folder = Path::new(path).parent().unwrap_or(Path::new(""));
            done(fs::create_dir_all(folder).and_then(|()| fs::write(path, content(text))))
        }
        ["create", path] => done(File::create_new(path)),
        ["append", path] => {
            done(File::options().append(true).open(path).and_then(|mut file| file.write(b"more")))
        }
        ["truncate", path] => done(File::options().write(true).truncate(true).open(path)),
        ["read", path] => fs::read(path).map(|bytes| bytes.escape_ascii().to_string()),
        ["list", path] => list(path),
        ["copy", from, to] => done(fs::copy(from, to)),
        ["mkdir", path] => done(fs::create_dir(path)),
        ["rmdir", path] => done(fs::remove_dir(path)),
        ["remove", path] => done(fs::remove_file(path)),
        ["remove-tree", path] => done(fs::remove_dir_all(path)),
        ["rename", from, to] => done(fs::rename(from, to)),
        ["link", from, to] => done(fs::hard_link(from, to)),
        ["symlink", target, path] => done(symlink(target, path)),
        ["make-read-only", path] => done(make_read_only(path)),
        ["backdate", path] => done(backdate(path)),
        ["churn", path] => done(fs::create_dir(path).and_then(|()| fs::remove_dir(path))),
        ["cd", path] => done(std::env::set_current_dir(path)),
        ["await", path] => wait_until(|| Path::new(path).exists()),
        ["create-many", prefix, count] => {
            let created =
                (0..number(count)).filter(|n: &u32| fs::write(format!("{prefix}{n}"), "").is_ok());
            Ok(created.count().to_string())
        }
        _ => return None,
    })
}

fn content(words: &[&str]) -> String {
    if words.is_empty() { "written".to_owned() } else { words.join(" ") }
}

fn list(folder: &str) -> io::Result<String> {
    let names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().display().to_string()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names.join(" "))
}

fn make_read_only(path: &str) -> io::Result<()> {
    let mut permissions = fs::metadata(path)?.permissions();
    permissions.set_readonly(true);
    fs::set_permissions(path, permissions)
}

/// Unix lets a file's owner do this through a descriptor that is only for reading.
fn backdate(path: &str) -> io::Result<()> {
    let file = File::options().read(true).write(cfg!(windows)).open(path)?;
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000))
}
