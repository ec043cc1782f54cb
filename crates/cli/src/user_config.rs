//! Changing one workspace's table in the user's `config.toml`, and nothing else in the file.

use std::fmt;
use std::fs::{self, File};
use std::path::Path;

use hedgerow::settings::{Folders, Settings, read_settings_text, real_path};
use hedgerow::text::{printable, shown};
use hedgerow::{Error, Result};
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use crate::user_file;

/// A change to one dotted key.
pub(crate) enum Change {
    Set(&'static str, Value),
    /// Adds to a list.
    Add(&'static str, Value),
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Set(key, value) => write!(f, "{key} = {value}"),
            Self::Add(key, value) => write!(f, "{key} += {value}"),
        }
    }
}

/// `path` as text that a settings file gives back unchanged.
pub(crate) fn path_text(path: &Path) -> Result<&str> {
    let is_altered = |c: char| c.is_control() || (cfg!(unix) && c == '\\');
    let text = path.to_str().filter(|text| text.trim() == *text && !text.contains(is_altered));
    text.ok_or_else(|| {
        Error::settings(
            format!("a settings file cannot hold the path {}", shown(path)),
            "rename it to UTF-8 with no backslash, control character or last space, or use a flag",
        )
    })
}

/// Makes `change` for `workspace` in `file`, and says whether that was new.
pub(crate) fn apply(
    file: &Path,
    workspace: &Path,
    change: &Change,
    folders: &Folders,
) -> Result<bool> {
    let _only_editor = lock(folders)?;
    let old = read_settings_text(file)?.unwrap_or_default();
    Settings::parse(&old, file)?;
    let Some(new) = edited(&old, workspace, change, &folders.home)? else { return Ok(false) };
    Settings::parse(&new, file)?;
    user_file::replace(file, &new).map(|()| true)
}

fn lock(folders: &Folders) -> Result<File> {
    let path = folders.state.join("config.lock");
    let held = fs::create_dir_all(&folders.state)
        .and_then(|()| File::create(&path))
        .and_then(|file| file.lock().map(|()| file));
    held.map_err(|error| Error::system(format_args!("lock {}", shown(&path)), error))
}

/// `text`, which holds valid settings, after `change`; or `None` if it already says so.
fn edited(text: &str, workspace: &Path, change: &Change, home: &Path) -> Result<Option<String>> {
    let unexpected = |what: &dyn fmt::Display| {
        Error::settings(
            printable(&format!("cannot edit the settings: {what}")),
            "add the key by hand",
        )
    };
    let mut document: DocumentMut = text.parse().map_err(|error| unexpected(&error))?;

    let is_this_workspace = |key: &&str| {
        let key = Path::new(key);
        real_path(&home.join(key.strip_prefix("~").unwrap_or(key))) == workspace
    };
    let tables = document.get("workspaces").and_then(Item::as_table_like);
    let known = tables.and_then(|tables| tables.iter().map(|(key, _)| key).find(is_this_workspace));
    let name = known.map_or_else(|| path_text(workspace), Ok)?.to_owned();
    if known.is_none() && tables.is_none_or(|_| document["workspaces"].is_table()) {
        // As text, so that comments at the end of the file stay above the new table.
        let gap = if text.is_empty() {
            ""
        } else if text.ends_with('\n') {
            "\n"
        } else {
            "\n\n"
        };
        let header = format!("{text}{gap}[workspaces.{}]\n", toml_edit::Key::new(&name));
        document = header.parse().map_err(|error| unexpected(&error))?;
    }

    let table = inner(document.as_table_mut(), "workspaces").and_then(|all| inner(all, &name));
    let is_new = table.and_then(|table| make(change, table));
    if !is_new.ok_or_else(|| unexpected(&"a key has an unusual shape"))? {
        return Ok(None);
    }
    let mut new = document.to_string();
    if text.contains("\r\n") {
        new = new.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Ok(Some(new))
}

/// The table under `key`. A new one is written with dots, which suits any kind of parent.
fn inner<'a>(parent: &'a mut dyn TableLike, key: &str) -> Option<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_dotted(true);
        parent.insert(key, Item::Table(table));
    }
    parent.get_mut(key)?.as_table_like_mut()
}

/// Makes `change` in `table`, and says whether that was new.
fn make(change: &Change, table: &mut dyn TableLike) -> Option<bool> {
    let (Change::Set(key, value) | Change::Add(key, value)) = change;
    let (table, key) = match key.split_once('.') {
        Some((group, key)) => (inner(table, group)?, key),
        None => (table, *key),
    };
    let meaning =
        |value: &Value| (value.as_str().map(str::to_owned), value.as_integer(), value.as_bool());
    let is_same = |old: &Value| meaning(old) == meaning(value);
    match (change, table.get_mut(key).and_then(Item::as_value_mut)) {
        (Change::Set(..), None) => drop(table.insert(key, value.into())),
        (Change::Add(..), None) => drop(table.insert(key, Array::from_iter([value]).into())),
        (Change::Set(..), Some(old)) if is_same(old) => return Some(false),
        (Change::Set(..), Some(old)) => {
            let decor = old.decor().clone();
            *old = value.clone();
            *old.decor_mut() = decor;
        }
        (Change::Add(..), Some(old)) if old.as_array()?.iter().any(is_same) => return Some(false),
        (Change::Add(..), Some(old)) => push(old.as_array_mut()?, value.clone()),
    }
    Some(true)
}

/// Adds `value` in the list's own layout. A comment after the last item stays on its line.
fn push(list: &mut Array, value: Value) {
    let raw = |text: Option<&toml_edit::RawString>| {
        text.and_then(toml_edit::RawString::as_str).unwrap_or_default().to_owned()
    };
    let mut after = raw(Some(list.trailing()));
    let mut indent = "    ".to_owned();
    if let Some(last) = list.iter_mut().last() {
        after.insert_str(0, &raw(last.decor().suffix()));
        last.decor_mut().set_suffix("");
        if let Some((_, own)) = raw(last.decor().prefix()).rsplit_once('\n') {
            indent = own.to_owned();
        }
    }
    match after.rsplit_once('\n') {
        Some((comments, closing)) => {
            list.push_formatted(value.decorated(format!("{comments}\n{indent}"), ""));
            list.set_trailing(format!("\n{closing}"));
        }
        None => list.push(value),
    }
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    fn with_host(text: &str) -> Option<String> {
        let change = Change::Add("network.allow", "example.com".into());
        let new = edited(text, "/no/home/app".as_ref(), &change, "/no/home".as_ref()).unwrap()?;
        Settings::parse(&new, "test".as_ref()).unwrap();
        Some(new)
    }

    const TABLE: &str = "[workspaces.\"/no/home/app\"]\nnetwork.allow = [\"example.com\"]\n";

    #[test]
    fn a_new_table_follows_all_that_was_there() {
        assert_eq!(with_host("").unwrap(), TABLE);
        for old in ["# only a comment\n", "git = 'commit'  # why\n\n[env]\n# drop = []\n"] {
            assert_eq!(with_host(old).unwrap(), format!("{old}\n{TABLE}"));
        }
        assert_eq!(with_host("gpu = true").unwrap(), format!("gpu = true\n\n{TABLE}"));
    }

    #[test]
    fn keeps_the_line_ends() {
        let expected = format!("# mine\n\n{TABLE}").replace('\n', "\r\n");
        assert_eq!(with_host("# mine\r\n").unwrap(), expected);
    }

    #[test]
    fn joins_a_list_in_its_own_layout() {
        let header = "[workspaces.'~/app/'.network]\nallow = ";
        for (old, new) in [
            ("['a.example'] # end\n", "['a.example', \"example.com\"] # end\n"),
            ("[\n  'a.example', # a\n]\n", "[\n  'a.example', # a\n  \"example.com\",\n]\n"),
            ("[\n\t'a.example' # a\n]\n", "[\n\t'a.example', # a\n\t\"example.com\"\n]\n"),
        ] {
            assert_eq!(with_host(&format!("{header}{old}")).unwrap(), format!("{header}{new}"));
        }
    }

    #[test]
    fn any_shape_of_table_takes_the_change_once() {
        for old in [
            "workspaces = {}\n",
            "workspaces = { '/other' = { gpu = true } }\n",
            "workspaces.'/other'.gpu = true\n",
            "workspaces.'/no/home/app'.gpu = true\n",
            "[workspaces]\n'/no/home/app' = { network = { publish = [1] } }\n",
            "[workspaces.'/no/home/app'.env]\npass = ['A']\n",
        ] {
            assert_eq!(with_host(&with_host(old).unwrap()), None, "{old}");
        }
    }
}
