//! What is known of each tool's folders. A folder comes before those that may lie in it.

mod javascript;
mod other_languages;
mod python;

use self::javascript::{
    BUN, CHROMIUM, COREPACK, DENO, NPM, PLAYWRIGHT, PNPM_HOME, PNPM_STORE, YARN, YARN_CLASSIC,
};
use self::other_languages::{
    BUNDLER, CARGO, CCACHE, DOTNET, GEMS, GO_BUILD, GO_MODULES, GO_PATH, GRADLE, MAVEN, NUGET,
};
use self::python::{PIP, POETRY, PRE_COMMIT, UV, UV_TOOLS};
use super::mirror::Treatment::{Borrow, Duplicate, Link, LinkWhole, Skip};
use super::places::XDG_CACHE;
use super::tool::{BLANK, Moved, Sharing, Tool};

pub(super) const PNPM_STORE_VARIABLE: &str = PNPM_STORE.variable;

#[rustfmt::skip]
pub(super) static TOOLS: &[Tool] = &[
    XDG_CACHES, XDG_DATA, XDG_STATE,
    NPM, YARN_CLASSIC, YARN, PNPM_HOME, PNPM_STORE, COREPACK, BUN, DENO, PLAYWRIGHT, CHROMIUM,
    PIP, UV, UV_TOOLS, POETRY, PRE_COMMIT,
    CARGO, GO_PATH, GO_MODULES, GO_BUILD, CCACHE,
    GRADLE, MAVEN, DOTNET, NUGET, BUNDLER, GEMS,
    Tool { usual: |places| places.folder_or("PYENV_ROOT", ".pyenv"), ..VERSIONS },
    Tool { usual: |places| places.folder_or("RBENV_ROOT", ".rbenv"), ..VERSIONS },
    Tool { usual: |places| places.home.join(".fnm"), ..VERSIONS },
    Tool { usual: |places| places.folder_or("NVM_DIR", ".nvm"), ..VERSIONS },
    Tool { usual: |places| places.folder_or("RUSTUP_HOME", ".rustup"), ..VERSIONS },
    FNM, MISE,
];

/// A folder inside one of XDG's that no row knows, and that the command line names.
pub(super) static UNLISTED: Tool = Tool { treatment: Some(|_| Borrow), ..BLANK };

/// Its stand-in is the workspace's cache folder itself.
const XDG_CACHES: Tool = Tool {
    variable: XDG_CACHE,
    usual: |places| places.xdg(),
    sharing: Sharing::ManyTools,
    is_pinned: true,
    ..BLANK
};

/// A version manager's installations, whose paths are written into their shims.
const VERSIONS: Tool = Tool { moved: Moved::Never, ..BLANK };

const FNM: Tool = Tool {
    variable: "FNM_DIR",
    usual: |places| places.xdg_data().join("fnm"),
    stand_in: "fnm",
    // Windows would have to copy every version.
    moved: if cfg!(windows) { Moved::Never } else { Moved::IfPresentAndUsed },
    programs: &["fnm"],
    witnesses: &["node-versions", "aliases"],
    treatment: Some(|path| match path {
        [_] => Link,
        [_, name] if name.starts_with('.') => Skip,
        _ => LinkWhole,
    }),
    essentials: &["*"],
    ..BLANK
};

const MISE: Tool = Tool {
    variable: "MISE_DATA_DIR",
    usual: |places| places.xdg_data().join("mise"),
    stand_in: "mise",
    programs: &["mise"],
    witnesses: &["installs", "installs/*", "plugins"],
    treatment: Some(|path| match path {
        ["downloads" | "shims"] => Skip,
        ["installs", .., name] if name.starts_with(".mise") => Duplicate,
        [_] | ["installs", _] => Link,
        _ => LinkWhole,
    }),
    ..FNM
};

const XDG_DATA: Tool = Tool {
    variable: "XDG_DATA_HOME",
    usual: |places| places.xdg_data(),
    sharing: Sharing::ManyTools,
    stand_in: "xdg-data",
    // Elsewhere, tools that find the variable set would stop looking in the system's usual place.
    moved: if cfg!(target_os = "linux") { Moved::UnlessItHoldsARoot } else { Moved::Never },
    treatment: Some(|_| LinkWhole),
    essentials: &["*"],
    ..BLANK
};

const XDG_STATE: Tool = Tool {
    variable: "XDG_STATE_HOME",
    usual: |places| places.home.join(".local/state"),
    stand_in: "xdg-state",
    moved: if cfg!(unix) { Moved::UnlessItHoldsARoot } else { Moved::Never },
    witnesses: &["mise/trusted-configs"],
    // These write there whenever they run.
    treatment: Some(|path| match path {
        ["fnm_multishells" | "pnpm"] | ["mise", "tracked-configs"] => Skip,
        ["mise", ..] | ["gh", ..] => Link,
        _ => LinkWhole,
    }),
    ..XDG_DATA
};
