//! The files that OpenSSH rejects once they carry an entry for anyone else.

use std::fs;
use std::path::{Path, PathBuf};

use hedgerow_policy::PatternSearch;
use hedgerow_policy::text::decode_lossy;

use crate::file_system::is_within;

/// Configuration files read at most, which also ends a circle of includes.
const MOST_SETTINGS_FILES: usize = 64;

/// The real paths of `.ssh`, of what it links to, and of what its configuration names.
pub(crate) fn paths(home: &Path) -> Vec<PathBuf> {
    let folder = home.join(".ssh");
    let mut named = [vec![folder.clone()], children(&folder)].concat();
    let mut unread = vec![folder.join("config")];
    for _ in 0..MOST_SETTINGS_FILES {
        let Some(file) = unread.pop() else { break };
        let settings = if file.is_file() { fs::read(file).unwrap_or_default() } else { continue };
        let settings = decode_lossy(&settings);
        let included: Vec<PathBuf> =
            values("Include", &settings, home).flat_map(|pattern| matching(&pattern)).collect();
        named.extend(values("IdentityFile", &settings, home).chain(included.clone()));
        unread.extend(included);
    }
    let mut paths = vec![folder];
    for real in named.into_iter().filter_map(|path| dunce::canonicalize(path).ok()) {
        if !is_within(home, &real) && !paths.iter().any(|known| is_within(&real, known)) {
            paths.push(real);
        }
    }
    paths
}

fn children(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The paths that `keyword` is given in `settings`.
fn values(keyword: &str, settings: &str, home: &Path) -> impl Iterator<Item = PathBuf> {
    let is_separator = |c: char| c.is_whitespace() || c == '=';
    let lines = settings.lines();
    let lines = lines.filter_map(move |line| line.trim().split_once(is_separator));
    let lists = lines.filter(move |(first, _)| first.eq_ignore_ascii_case(keyword));
    let words = lists.flat_map(move |(_, list)| {
        let pieces = list.trim_start_matches(is_separator).split('"').enumerate();
        pieces.flat_map(|(index, piece)| {
            piece.split(move |c: char| index % 2 == 0 && c.is_whitespace())
        })
    });
    words.filter(|word| !word.is_empty()).map(move |word| {
        match ["~", "%d"].iter().find_map(|start| word.strip_prefix(start)) {
            Some(inside) => home.join(inside.trim_start_matches(['/', '\\'])),
            None => home.join(".ssh").join(word),
        }
    })
}

/// The files that the wildcards in `pattern`'s last part match.
fn matching(pattern: &Path) -> Vec<PathBuf> {
    let Some((folder, name)) = pattern.parent().zip(pattern.file_name()) else { return Vec::new() };
    let found = PatternSearch::default().find(folder, name.as_ref()).unwrap_or_default();
    let is_named_outright = |path: &Path| path == pattern;
    found.paths.into_iter().filter(|path| is_named_outright(path) || path.is_file()).collect()
}

/// Whether OpenSSH lets others read this file.
pub(super) fn is_public(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == "known_hosts" || name == "config")
        || path.extension().is_some_and(|extension| extension == "pub")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_files_that_the_configuration_names() {
        let folder = tempfile::tempdir().unwrap();
        let home = dunce::canonicalize(folder.path()).unwrap();
        let settings = "\u{feff}Include ~/src/*.conf \"%d/more settings\"\r\nHost example.com\r\n  \
            identityfile = \"~/my keys/id\"\r\n  IdentityFile ..\r\n#IdentityFile ~/src/readme";
        for (name, content) in [
            (".ssh/config", settings),
            ("src/a.conf", "Include config ~/src/a.conf\nIdentityFile %d/key"),
            ("src/readme", ""),
            ("more settings", ""),
            ("my keys/id", ""),
            ("key", ""),
        ] {
            fs::create_dir_all(home.join(name).parent().unwrap()).unwrap();
            fs::write(home.join(name), content).unwrap();
        }
        let mut found = paths(&home);
        found.sort();
        let expected = [".ssh", "key", "more settings", "my keys/id", "src/a.conf"];
        assert_eq!(found, expected.map(|path| home.join(path)));
    }
}
