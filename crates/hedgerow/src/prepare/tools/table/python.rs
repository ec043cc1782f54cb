//! Python's tools.

use crate::prepare::tools::lockfiles;
use crate::prepare::tools::mirror::Treatment::{Duplicate, Link, LinkEach, LinkWhole, Skip};
use crate::prepare::tools::tool::{BLANK, Tool, is_lock};

pub(super) const PIP: Tool = Tool {
    variable: "PIP_CACHE_DIR",
    usual: |places| places.caches().join(if cfg!(windows) { r"pip\Cache" } else { "pip" }),
    stand_in: "pip",
    programs: &["pip", "pipx", "tox", "nox"],
    markers: &["requirements.txt", "pyproject.toml"],
    treatment: Some(|path| match path {
        ["http" | "http-v2" | "wheels", ..] if !is_lock(path) => Link,
        _ => Skip,
    }),
    ..BLANK
};

pub(super) const UV: Tool = Tool {
    variable: "UV_CACHE_DIR",
    usual: |places| places.portable().join(if cfg!(windows) { r"uv\cache" } else { "uv" }),
    // A hard link to a file of the real cache would be a way to change it, so it is refused.
    defaults: &[("UV_LINK_MODE", "copy")],
    option: Some("--cache-dir"),
    stand_in: "uv",
    programs: &["uv", "uvx"],
    markers: &["uv.lock"],
    witnesses: &["./*"],
    treatment: Some(|path| {
        let Some((bucket, rest)) = path.split_first() else { return Skip };
        match (bucket.rsplit_once("-v").map(|(kind, _version)| kind), rest) {
            (Some("archive"), [_]) => LinkEach,
            _ if is_lock(path) => Skip,
            (Some("sdists"), [.., "src"]) => Skip,
            (Some("archive" | "wheels" | "sdists" | "simple" | "flat-index"), _) => Link,
            _ => Skip,
        }
    }),
    locked: Some(lockfiles::uv),
    ..BLANK
};

/// `uvx` locks this folder even when it installs nothing.
pub(super) const UV_TOOLS: Tool = Tool {
    variable: "UV_TOOL_DIR",
    usual: |places| match cfg!(windows) {
        true => places.folder_or("APPDATA", r"AppData\Roaming").join(r"uv\tools"),
        false => places.xdg_data().join("uv/tools"),
    },
    stand_in: "uv-tools",
    ..BLANK
};

pub(super) const POETRY: Tool = Tool {
    variable: "POETRY_CACHE_DIR",
    usual: |places| {
        places.caches().join(if cfg!(windows) { r"pypoetry\Cache" } else { "pypoetry" })
    },
    stand_in: "pypoetry",
    programs: &["poetry"],
    markers: &["poetry.lock"],
    treatment: Some(|path| match path {
        ["virtualenvs", "envs.toml"] => Duplicate,
        ["virtualenvs", _] => LinkWhole,
        ["virtualenvs"] | ["artifacts", ..] => Link,
        _ => Skip,
    }),
    // Windows would have to copy every project's.
    essentials: if cfg!(windows) { &[] } else { &["virtualenvs"] },
    ..BLANK
};

/// Its database leads to the installed hooks by their real paths.
pub(super) const PRE_COMMIT: Tool = Tool {
    variable: "PRE_COMMIT_HOME",
    usual: |places| places.xdg().join("pre-commit"),
    stand_in: "pre-commit",
    programs: &["commit"],
    markers: &[".pre-commit-config.yaml"],
    witnesses: &["db.db"],
    treatment: Some(|path| if path == ["db.db"] { Duplicate } else { Skip }),
    ..BLANK
};
