//! JavaScript's tools, and the browsers that they drive.

use crate::prepare::tools::lockfiles;
use crate::prepare::tools::mirror::Treatment::{Duplicate, Index, Link, LinkWhole, Skip};
use crate::prepare::tools::places::XDG_CACHE;
use crate::prepare::tools::tool::{BLANK, Moved, Sharing, Tool};

pub(super) const NPM: Tool = Tool {
    variable: "npm_config_cache",
    usual: |places| {
        if cfg!(windows) { places.caches().join("npm-cache") } else { places.home.join(".npm") }
    },
    stand_in: "npm",
    programs: &["npm", "npx"],
    markers: &["package-lock.json", "package.json"],
    // Every download passes through `tmp`.
    witnesses: &["_cacache/tmp", "_cacache/index-v5"],
    treatment: Some(|path| match path {
        ["_cacache", "content-v2", ..] => Link,
        ["_cacache", "index-v5"] => Index,
        ["_cacache"] | ["_cacache", "index-v5", ..] => Duplicate,
        _ => Skip,
    }),
    locked: Some(lockfiles::npm),
    ..BLANK
};

/// It follows `XDG_CACHE_HOME`. Its own variable would also move later versions' caches.
pub(super) const YARN_CLASSIC: Tool = Tool {
    usual: |places| match places.folder(XDG_CACHE) {
        None if cfg!(target_os = "macos") => places.caches().join("Yarn"),
        _ => places.xdg().join("yarn"),
    },
    stand_in: "yarn",
    programs: &["yarn", "yarnpkg"],
    markers: &["yarn.lock"],
    witnesses: &["v6"],
    treatment: Some(|path| match path {
        ["v6"] => Link,
        ["v6", package] if !package.starts_with('.') => LinkWhole,
        _ => Skip,
    }),
    locked: Some(lockfiles::yarn_classic),
    ..BLANK
};

/// Yarn 2 and later.
pub(super) const YARN: Tool = Tool {
    variable: "YARN_GLOBAL_FOLDER",
    usual: |places| match places.folder("XDG_DATA_HOME") {
        _ if cfg!(windows) => places.caches().join(r"Yarn\Berry"),
        Some(data) => data.join("yarn/berry"),
        None => places.home.join(".yarn/berry"),
    },
    sharing: Sharing::ByPath,
    stand_in: "yarn-global",
    programs: &["yarn"],
    markers: &["yarn.lock"],
    witnesses: &["cache"],
    treatment: Some(|path| match path {
        ["cache" | "metadata", ..] => Link,
        _ => Skip,
    }),
    locked: Some(lockfiles::yarn),
    ..BLANK
};

pub(super) const PNPM_HOME: Tool = Tool {
    variable: "PNPM_HOME",
    usual: |places| places.pnpm_home(),
    stand_in: "pnpm-home",
    ..BLANK
};

/// Left to itself, pnpm would make a store in the checkout, as it cannot hard-link from here.
/// It is not mirrored: pnpm would hard-link the links themselves into a project.
pub(super) const PNPM_STORE: Tool = Tool {
    variable: "pnpm_config_store_dir",
    usual: |places| {
        places.folder("npm_config_store_dir").unwrap_or_else(|| places.pnpm_home().join("store"))
    },
    is_pinned: true,
    stand_in: "pnpm-store",
    moved: Moved::IfUsed,
    aliases: &["npm_config_store_dir"],
    programs: &["pnpm"],
    markers: &["pnpm-lock.yaml", "pnpm-workspace.yaml"],
    ..BLANK
};

/// Where many users' yarn and pnpm themselves are kept.
pub(super) const COREPACK: Tool = Tool {
    variable: "COREPACK_HOME",
    usual: |places| places.portable().join("node").join("corepack"),
    stand_in: "corepack",
    programs: &["yarn", "pnpm", "corepack"],
    markers: &["yarn.lock", "pnpm-lock.yaml"],
    witnesses: &["v1/*", "lastKnownGood.json"],
    treatment: Some(|path| match path {
        ["v1", _, _] => LinkWhole,
        ["v1", ..] | ["lastKnownGood.json"] => Duplicate,
        _ => Skip,
    }),
    essentials: &["*"],
    ..BLANK
};

pub(super) const BUN: Tool = Tool {
    variable: "BUN_INSTALL_CACHE_DIR",
    usual: |places| {
        let moved = places.folder("BUN_INSTALL");
        let home = || places.folder_or(XDG_CACHE, "").join(".bun");
        moved.unwrap_or_else(home).join("install").join("cache")
    },
    // Finding `XDG_CACHE_HOME` set, it would look there.
    is_pinned: true,
    stand_in: "bun",
    programs: &["bun", "bunx"],
    markers: &["bun.lock", "bun.lockb"],
    witnesses: &["."],
    treatment: Some(|path| match path {
        [package] | [_, package] if package.contains("@@") => LinkWhole,
        [scope] if scope.starts_with('@') => Link,
        [manifest] if manifest.ends_with(".npm") => Link,
        _ => Skip,
    }),
    locked: Some(lockfiles::bun),
    ..BLANK
};

pub(super) const DENO: Tool = Tool {
    variable: "DENO_DIR",
    usual: |places| places.folder(XDG_CACHE).unwrap_or_else(|| places.caches()).join("deno"),
    stand_in: "deno",
    programs: &["deno"],
    markers: &["deno.lock", "deno.json", "deno.jsonc"],
    treatment: Some(|path| match path {
        ["npm", .., "registry.json"] | ["remote", ..] => Link,
        // It refuses to read through a link that leaves its cache.
        ["npm", ..] => Duplicate,
        _ => Skip,
    }),
    ..BLANK
};

pub(super) const PLAYWRIGHT: Tool = Tool {
    variable: "PLAYWRIGHT_BROWSERS_PATH",
    usual: |places| places.caches().join("ms-playwright"),
    stand_in: "ms-playwright",
    // Windows would have to copy the browsers.
    moved: if cfg!(windows) { Moved::IfAbsent } else { Moved::Always },
    // Its `.links` would have it remove the browsers that it takes for unused.
    treatment: Some(|path| if path[0].starts_with(['.', '_']) { Skip } else { LinkWhole }),
    essentials: &["*"],
    ..BLANK
};

/// It stops at once if it cannot keep crash reports among the user's profiles, which are hidden.
pub(super) const CHROMIUM: Tool = Tool {
    variable: "CHROME_CONFIG_HOME",
    usual: |places| places.folder_or("XDG_CONFIG_HOME", ".config").join("chromium"),
    sharing: Sharing::Secret,
    stand_in: "chrome",
    moved: if cfg!(target_os = "linux") { Moved::Always } else { Moved::Never },
    ..BLANK
};
