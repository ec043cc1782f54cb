//! What is known of each package manager's cache.

use std::ffi::OsStr;
use std::path::PathBuf;

use hedgerow_policy::Variables;

use super::mirror::Treatment::{
    self, CargoConfig, Duplicate, GitObjects, Index, Link, LinkEach, LinkWhole, Skip,
};

/// One folder that a tool writes to outside the project.
pub(super) struct Tool {
    /// Its name in the workspace's cache folder.
    pub(super) folder: &'static str,
    /// The variable that moves it.
    pub(super) variable: &'static str,
    /// Where it is without that variable.
    usual: fn(&Places) -> PathBuf,
    /// More variables to set, unless the caller has them.
    pub(super) defaults: &'static [(&'static str, &'static str)],
    /// Words of a command line that show the tool in use.
    pub(super) programs: &'static [&'static str],
    /// Files of a project that show it.
    pub(super) markers: &'static [&'static str],
    /// Paths in it whose times change with each download; `/*` means each entry. Where there
    /// are none, the mirror is renewed when a marker changes or a command names the tool.
    pub(super) witnesses: &'static [&'static str],
    /// How to mirror the entry at a path inside it. Without this, it starts empty.
    pub(super) treatment: Option<fn(&[&str]) -> Treatment>,
}

impl Tool {
    /// The folder that the tool would use outside a run.
    pub(super) fn real_cache(&self, places: &Places) -> PathBuf {
        places.folder(self.variable).unwrap_or_else(|| (self.usual)(places))
    }
}

pub(super) const TOOLS: &[Tool] =
    &[CARGO, NPM, YARN, PNPM, COREPACK, PIP, UV, UV_TOOLS, GO_MODULES, GO_PATH, GO_BUILD];

const BLANK: Tool = Tool {
    folder: "",
    variable: "",
    usual: |_| PathBuf::new(),
    defaults: &[],
    programs: &[],
    markers: &[],
    witnesses: &[],
    treatment: None,
};

const CARGO: Tool = Tool {
    folder: "cargo",
    variable: "CARGO_HOME",
    usual: |places| places.home.join(".cargo"),
    programs: &["cargo", "maturin"],
    markers: &["Cargo.toml"],
    witnesses: &[".global-cache", "bin", "registry/cache/*", "git/db/*", "git/checkouts/*"],
    treatment: Some(|path| match path {
        ["config" | "config.toml"] => CargoConfig,
        ["bin"] | ["registry", "cache", ..] => Link,
        ["bin", program] if program.starts_with("cargo-") => Link,
        ["registry", "index", _, ".git"] => Skip,
        ["git", "db", _, "objects"] => GitObjects,
        ["git", "checkouts", _, _] => LinkWhole,
        ["registry"] | ["registry", "index", ..] | ["git", ..] => Duplicate,
        _ => Skip,
    }),
    ..BLANK
};

const NPM: Tool = Tool {
    folder: "npm",
    variable: "npm_config_cache",
    usual: |places| {
        if cfg!(windows) { places.caches().join("npm-cache") } else { places.home.join(".npm") }
    },
    programs: &["npm", "npx", "pnpm", "yarn"],
    markers: &["package.json"],
    // Every download passes through `tmp`.
    witnesses: &["_cacache/tmp", "_cacache/index-v5"],
    treatment: Some(|path| match path {
        ["_cacache", "content-v2", ..] => Link,
        ["_cacache", "index-v5"] => Index,
        ["_cacache"] | ["_cacache", "index-v5", ..] => Duplicate,
        _ => Skip,
    }),
    ..BLANK
};

/// Yarn 2 and later. Yarn 1 follows `XDG_CACHE_HOME`.
const YARN: Tool = Tool {
    folder: "yarn-global",
    variable: "YARN_GLOBAL_FOLDER",
    usual: |places| {
        if cfg!(windows) {
            places.caches().join(r"Yarn\Berry")
        } else {
            let moved = places.folder("XDG_DATA_HOME").map(|data| data.join("yarn/berry"));
            moved.unwrap_or_else(|| places.home.join(".yarn/berry"))
        }
    },
    programs: &["yarn"],
    markers: &["yarn.lock"],
    witnesses: &["cache"],
    treatment: Some(|path| match path {
        ["cache" | "metadata", ..] => Link,
        _ => Skip,
    }),
    ..BLANK
};

/// Not mirrored: pnpm would hard-link the links themselves into a project.
pub(super) const PNPM: Tool = Tool {
    folder: "pnpm-home",
    variable: "PNPM_HOME",
    usual: |places| places.home.join(".local/share/pnpm"),
    programs: &["pnpm"],
    markers: &["pnpm-lock.yaml", "pnpm-workspace.yaml"],
    ..BLANK
};

/// Where many users' yarn and pnpm themselves are kept.
const COREPACK: Tool = Tool {
    folder: "corepack",
    variable: "COREPACK_HOME",
    usual: |places| {
        let caches = if cfg!(windows) { places.caches() } else { places.xdg_caches() };
        caches.join("node").join("corepack")
    },
    programs: &["yarn", "pnpm", "corepack"],
    markers: &["yarn.lock", "pnpm-lock.yaml"],
    witnesses: &["v1/*", "lastKnownGood.json"],
    treatment: Some(|path| match path {
        ["v1", _, _] => LinkWhole,
        ["v1", ..] | ["lastKnownGood.json"] => Duplicate,
        _ => Skip,
    }),
    ..BLANK
};

const PIP: Tool = Tool {
    folder: "pip",
    variable: "PIP_CACHE_DIR",
    usual: |places| places.caches().join(if cfg!(windows) { r"pip\Cache" } else { "pip" }),
    programs: &["pip", "pipx", "tox", "nox"],
    markers: &["requirements.txt", "pyproject.toml"],
    treatment: Some(|path| match path {
        ["http" | "http-v2" | "wheels", ..] if !is_lock(path) => Link,
        _ => Skip,
    }),
    ..BLANK
};

const UV: Tool = Tool {
    folder: "uv",
    variable: "UV_CACHE_DIR",
    usual: |places| {
        if cfg!(windows) {
            places.caches().join(r"uv\cache")
        } else {
            places.xdg_caches().join("uv")
        }
    },
    // A hard link to a file of the real cache would be a way to change it, so it is refused.
    defaults: &[("UV_LINK_MODE", "copy")],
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
};

/// `uvx` locks this folder even when it installs nothing.
const UV_TOOLS: Tool = Tool {
    folder: "uv-tools",
    variable: "UV_TOOL_DIR",
    usual: |places| places.home.join(".local/share/uv/tools"),
    ..BLANK
};

const GO_MODULES: Tool = Tool {
    folder: "go-mod",
    variable: "GOMODCACHE",
    usual: |places| GO_PATH.real_cache(places).join("pkg").join("mod"),
    programs: &["go"],
    markers: &["go.mod", "go.sum", "go.work"],
    treatment: Some(|path| match path {
        ["cache", "download", .., "@v", "list"] => Duplicate,
        ["cache"] | ["cache", "download", ..] if !is_lock(path) => Link,
        _ => Skip,
    }),
    ..BLANK
};

const GO_PATH: Tool = Tool {
    folder: "go",
    variable: "GOPATH",
    usual: |places| places.home.join("go"),
    witnesses: &["bin"],
    treatment: Some(|path| match path {
        ["bin", ..] => Link,
        ["pkg"] | ["pkg", "sumdb", ..] => Duplicate,
        _ => Skip,
    }),
    ..GO_MODULES
};

const GO_BUILD: Tool = Tool {
    folder: "go-build",
    variable: "GOCACHE",
    usual: |places| places.caches().join("go-build"),
    ..BLANK
};

/// Tools open these for writing, so a link to the user's would stop them.
fn is_lock(path: &[&str]) -> bool {
    path.last().is_some_and(|name| name.ends_with(".lock") || *name == ".git")
}

/// The caller's home and variables, which say where tools keep their files.
pub(super) struct Places<'a> {
    pub(super) home: PathBuf,
    pub(super) variables: &'a Variables,
}

impl Places<'_> {
    pub(super) fn variable(&self, name: &str) -> Option<&OsStr> {
        let mut named = self.variables.iter().filter(|(other, _)| other.eq_ignore_ascii_case(name));
        named.find(|(_, value)| !value.is_empty()).map(|(_, value)| value.as_os_str())
    }

    /// The folder that `name` gives. `GOPATH` is a list, of which go writes to the first.
    fn folder(&self, name: &str) -> Option<PathBuf> {
        let value = self.variable(name)?;
        if name == GO_PATH.variable {
            std::env::split_paths(value).next()
        } else {
            Some(value.into())
        }
    }

    /// Where this system's programs keep caches.
    fn caches(&self) -> PathBuf {
        if cfg!(windows) {
            self.folder("LOCALAPPDATA").unwrap_or_else(|| self.home.join(r"AppData\Local"))
        } else if cfg!(target_os = "macos") {
            self.home.join("Library/Caches")
        } else {
            self.xdg_caches()
        }
    }

    fn xdg_caches(&self) -> PathBuf {
        self.folder("XDG_CACHE_HOME").unwrap_or_else(|| self.home.join(".cache"))
    }
}
