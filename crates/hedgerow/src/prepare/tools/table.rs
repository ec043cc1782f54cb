//! What is known of each tool's folders. A folder comes before those that may lie in it.

use super::lockfiles;
use super::mirror::Treatment::{
    Borrow, CargoConfig, Duplicate, GitObjects, Index, Link, LinkEach, LinkWhole, Skip,
};
use super::tool::{BLANK, Moved, Sharing, Tool};

pub(super) const XDG_CACHE: &str = "XDG_CACHE_HOME";

#[rustfmt::skip]
pub(super) static TOOLS: &[Tool] = &[
    XDG_CACHES, XDG_DATA, XDG_STATE,
    NPM, YARN_CLASSIC, YARN, PNPM_HOME, PNPM_STORE, COREPACK, BUN, DENO, PLAYWRIGHT, CHROMIUM,
    PIP, UV, UV_TOOLS, POETRY, PRE_COMMIT,
    CARGO, GO_PATH, GO_MODULES, GO_BUILD, CCACHE,
    GRADLE, MAVEN, DOTNET, NUGET, BUNDLER, GEMS,
    Tool { usual: |places| places.folder_or("PYENV_ROOT", ".pyenv"), ..VERSIONS },
    Tool { usual: |places| places.folder_or("RBENV_ROOT", ".rbenv"), ..VERSIONS },
    Tool { usual: |places| places.folder_or("FNM_DIR", ".fnm"), ..VERSIONS },
    Tool { usual: |places| places.folder_or("NVM_DIR", ".nvm"), ..VERSIONS },
    Tool { usual: |places| places.folder_or("RUSTUP_HOME", ".rustup"), ..VERSIONS },
    Tool { usual: |places| places.folder("MISE_DATA_DIR").unwrap_or_else(|| places.xdg_data().join("mise")), programs: &["mise"], ..VERSIONS },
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

const XDG_DATA: Tool = Tool {
    variable: "XDG_DATA_HOME",
    usual: |places| places.xdg_data(),
    sharing: Sharing::ManyTools,
    stand_in: "xdg-data",
    // Elsewhere, tools that find the variable set would stop looking in the system's usual place.
    moved: if cfg!(target_os = "linux") { Moved::UnlessItHoldsARoot } else { Moved::Never },
    treatment: Some(|path| match path {
        ["mise"] | ["mise", "installs" | "downloads"] => Link,
        _ => LinkWhole,
    }),
    essentials: &["*"],
    ..BLANK
};

const XDG_STATE: Tool = Tool {
    variable: "XDG_STATE_HOME",
    usual: |places| places.home.join(".local/state"),
    stand_in: "xdg-state",
    moved: if cfg!(unix) { Moved::UnlessItHoldsARoot } else { Moved::Never },
    // These write there whenever they run.
    treatment: Some(|path| match path {
        ["fnm_multishells" | "pnpm"] => Skip,
        ["mise", ..] | ["gh", ..] => Link,
        _ => LinkWhole,
    }),
    ..XDG_DATA
};

const NPM: Tool = Tool {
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
const YARN_CLASSIC: Tool = Tool {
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
const YARN: Tool = Tool {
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

const PNPM_HOME: Tool = Tool {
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
const COREPACK: Tool = Tool {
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

const BUN: Tool = Tool {
    variable: "BUN_INSTALL_CACHE_DIR",
    usual: |places| {
        let moved = places.folder("BUN_INSTALL");
        let home = || places.folder_or("XDG_CACHE_HOME", "").join(".bun");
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

const DENO: Tool = Tool {
    variable: "DENO_DIR",
    usual: |places| places.folder("XDG_CACHE_HOME").unwrap_or_else(|| places.caches()).join("deno"),
    stand_in: "deno",
    programs: &["deno"],
    markers: &["deno.lock", "deno.json", "deno.jsonc"],
    treatment: Some(|path| match path {
        ["npm", .., "registry.json"] | ["remote", ..] => Link,
        ["npm", _, _, .., version] if version.starts_with(|c: char| c.is_ascii_digit()) => LinkEach,
        ["npm", ..] => Link,
        _ => Skip,
    }),
    ..BLANK
};

const PLAYWRIGHT: Tool = Tool {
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
const CHROMIUM: Tool = Tool {
    variable: "CHROME_CONFIG_HOME",
    usual: |places| places.folder_or("XDG_CONFIG_HOME", ".config").join("chromium"),
    sharing: Sharing::Secret,
    stand_in: "chrome",
    moved: if cfg!(target_os = "linux") { Moved::Always } else { Moved::Never },
    ..BLANK
};

const PIP: Tool = Tool {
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

const UV: Tool = Tool {
    variable: "UV_CACHE_DIR",
    usual: |places| places.portable().join(if cfg!(windows) { r"uv\cache" } else { "uv" }),
    // A hard link to a file of the real cache would be a way to change it, so it is refused.
    defaults: &[("UV_LINK_MODE", "copy")],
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
const UV_TOOLS: Tool = Tool {
    variable: "UV_TOOL_DIR",
    usual: |places| match cfg!(windows) {
        true => places.folder_or("APPDATA", r"AppData\Roaming").join(r"uv\tools"),
        false => places.xdg_data().join("uv/tools"),
    },
    stand_in: "uv-tools",
    ..BLANK
};

const POETRY: Tool = Tool {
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
const PRE_COMMIT: Tool = Tool {
    variable: "PRE_COMMIT_HOME",
    usual: |places| places.xdg().join("pre-commit"),
    stand_in: "pre-commit",
    programs: &["commit"],
    markers: &[".pre-commit-config.yaml"],
    witnesses: &["db.db"],
    treatment: Some(|path| if path == ["db.db"] { Duplicate } else { Skip }),
    ..BLANK
};

const CARGO: Tool = Tool {
    variable: "CARGO_HOME",
    usual: |places| places.home.join(".cargo"),
    stand_in: "cargo",
    moved: Moved::ToDownload,
    programs: &["cargo", "maturin"],
    markers: &["Cargo.lock", "Cargo.toml"],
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
    essentials: &["config*", "bin", "registry/index/*/config.json"],
    locked: Some(lockfiles::cargo),
    ..BLANK
};

const GO_MODULES: Tool = Tool {
    variable: "GOMODCACHE",
    usual: |places| places.folder_or("GOPATH", "go").join("pkg").join("mod"),
    // Otherwise it would follow `GOPATH`, which may have a stand-in.
    is_pinned: true,
    stand_in: "go-mod",
    programs: &["go"],
    markers: &["go.sum", "go.mod", "go.work"],
    treatment: Some(|path| match path {
        ["cache", "download", .., "@v", "list"] => Duplicate,
        ["cache"] | ["cache", "download", ..] if !is_lock(path) => Link,
        _ => Skip,
    }),
    locked: Some(lockfiles::go),
    ..BLANK
};

const GO_PATH: Tool = Tool {
    variable: "GOPATH",
    usual: |places| places.home.join("go"),
    stand_in: "go",
    witnesses: &["bin"],
    treatment: Some(|path| match path {
        ["bin", ..] => Link,
        ["pkg"] | ["pkg", "sumdb", ..] => Duplicate,
        _ => Skip,
    }),
    // Its `src` holds the user's projects.
    written: &["pkg", "bin"],
    essentials: &["*"],
    is_pinned: false,
    locked: None,
    ..GO_MODULES
};

const GO_BUILD: Tool = Tool {
    variable: "GOCACHE",
    usual: |places| places.caches().join("go-build"),
    stand_in: "go-build",
    ..BLANK
};

/// On Linux it follows `XDG_CACHE_HOME`, unless it finds its old folder.
const CCACHE: Tool = Tool {
    variable: "CCACHE_DIR",
    usual: |places| match places.home.join(".ccache") {
        old if cfg!(target_os = "linux") || old.exists() => old,
        _ => places.caches().join("ccache"),
    },
    stand_in: "ccache",
    moved: if cfg!(target_os = "linux") { Moved::IfPresent } else { Moved::Always },
    treatment: Some(|path| if path == ["ccache.conf"] { Link } else { Skip }),
    ..BLANK
};

const GRADLE: Tool = Tool {
    variable: "GRADLE_USER_HOME",
    usual: |places| places.home.join(".gradle"),
    stand_in: "gradle",
    companions: &[("GRADLE_RO_DEP_CACHE", "{real}/caches")],
    programs: &["gradle", "gradlew"],
    markers: &["gradlew", "build.gradle", "build.gradle.kts"],
    treatment: Some(|path| match path {
        ["wrapper", "dists", _, _, name] | ["jdks", name] if !name.ends_with(".lck") => {
            if is_lock(path) { Skip } else { LinkWhole }
        }
        ["wrapper", "dists", _, _, _] => Skip,
        ["wrapper" | "init.d" | "jdks", ..] => Link,
        ["gradle.properties" | "init.gradle" | "init.gradle.kts"] => Link,
        _ => Skip,
    }),
    essentials: &["*"],
    ..BLANK
};

/// The variable is the wrapper's. Maven reads a second repository from version 3.9 on.
const MAVEN: Tool = Tool {
    variable: "MAVEN_USER_HOME",
    usual: |places| places.home.join(".m2"),
    stand_in: "m2",
    companions: if cfg!(windows) {
        &[
            ("MAVEN_OPTS", r#"{earlier} "-Dmaven.repo.local={own}\repository""#),
            ("MAVEN_OPTS", r#"{earlier} "-Dmaven.repo.local.tail={real}\repository""#),
        ]
    } else {
        &[
            ("MAVEN_OPTS", "{earlier} -Dmaven.repo.local={own}/repository"),
            ("MAVEN_OPTS", "{earlier} -Dmaven.repo.local.tail={real}/repository"),
        ]
    },
    programs: &["mvn", "mvnw"],
    markers: &["pom.xml"],
    treatment: Some(|path| match path {
        ["wrapper", "dists", _, _] => LinkWhole,
        ["wrapper", ..] => Link,
        // Maven writes into its records, and into what `install` installs again.
        ["repository", .., version, name]
            if version.ends_with("-SNAPSHOT")
                || ![".jar", ".pom", ".sha1"].iter().any(|kind| name.ends_with(kind)) =>
        {
            Duplicate
        }
        ["repository", ..] => Link,
        _ => Skip,
    }),
    essentials: &["wrapper"],
    ..BLANK
};

/// The variable stands for the home folder, and moves NuGet's settings too.
const DOTNET: Tool = Tool {
    variable: "DOTNET_CLI_HOME",
    usual: |places| places.home.to_owned(),
    written: &[".dotnet", ".nuget"],
    stand_in: "dotnet",
    programs: &["dotnet"],
    markers: &["global.json", "Directory.Build.props"],
    treatment: Some(|path| match path {
        [".dotnet", "tools"] => LinkWhole,
        [".dotnet" | ".nuget"] | [".nuget", "NuGet", ..] => Link,
        _ => Skip,
    }),
    ..BLANK
};

const NUGET: Tool = Tool {
    variable: "NUGET_PACKAGES",
    usual: |places| places.home.join(".nuget").join("packages"),
    // Otherwise it would follow `DOTNET_CLI_HOME`.
    is_pinned: true,
    stand_in: "nuget",
    companions: &[("NUGET_FALLBACK_PACKAGES", "{real}"), ("NUGET_HTTP_CACHE_PATH", "{own}-http")],
    ..BLANK
};

const BUNDLER: Tool = Tool {
    variable: "BUNDLE_USER_HOME",
    usual: |places| places.home.join(".bundle"),
    stand_in: "bundle",
    programs: &["bundle", "bundler"],
    markers: &["Gemfile"],
    treatment: Some(|path| if path == ["config"] { Link } else { Skip }),
    ..BLANK
};

/// RubyGems adds its usual places to a list that ends in a separator.
const GEMS: Tool = Tool {
    variable: "GEM_HOME",
    usual: |places| places.home.join(".gem"),
    stand_in: "gems",
    moved: Moved::IfUsed,
    companions: &[(
        "GEM_PATH",
        if cfg!(windows) { "{real};{earlier};" } else { "{real}:{earlier}:" },
    )],
    programs: &["bundle", "bundler", "gem"],
    markers: &["Gemfile"],
    ..BLANK
};

/// Tools open these for writing, so a link to the user's would stop them.
fn is_lock(path: &[&str]) -> bool {
    path.last().is_some_and(|name| name.ends_with(".lock") || *name == ".git")
}
