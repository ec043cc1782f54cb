//! The tools of Rust, Go, C, Java, .NET and Ruby.

use crate::prepare::tools::lockfiles;
use crate::prepare::tools::mirror::Treatment::{
    CargoConfig, Duplicate, GitObjects, Link, LinkWhole, MavenArtifact, Skip,
};
use crate::prepare::tools::tool::{BLANK, Moved, Tool, is_lock};

pub(super) const CARGO: Tool = Tool {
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

pub(super) const GO_MODULES: Tool = Tool {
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

pub(super) const GO_PATH: Tool = Tool {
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

pub(super) const GO_BUILD: Tool = Tool {
    variable: "GOCACHE",
    usual: |places| places.caches().join("go-build"),
    stand_in: "go-build",
    ..BLANK
};

/// On Linux it follows `XDG_CACHE_HOME`, unless it finds its old folder.
pub(super) const CCACHE: Tool = Tool {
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

pub(super) const GRADLE: Tool = Tool {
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
pub(super) const MAVEN: Tool = Tool {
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
        ["repository", _, _, _, ..] => MavenArtifact,
        ["repository", ..] => Link,
        _ => Skip,
    }),
    essentials: &["wrapper"],
    ..BLANK
};

/// The variable stands for the home folder, and moves NuGet's settings too.
pub(super) const DOTNET: Tool = Tool {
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

pub(super) const NUGET: Tool = Tool {
    variable: "NUGET_PACKAGES",
    usual: |places| places.home.join(".nuget").join("packages"),
    // Otherwise it would follow `DOTNET_CLI_HOME`.
    is_pinned: true,
    stand_in: "nuget",
    companions: &[("NUGET_FALLBACK_PACKAGES", "{real}"), ("NUGET_HTTP_CACHE_PATH", "{own}-http")],
    ..BLANK
};

pub(super) const BUNDLER: Tool = Tool {
    variable: "BUNDLE_USER_HOME",
    usual: |places| places.home.join(".bundle"),
    stand_in: "bundle",
    programs: &["bundle", "bundler"],
    markers: &["Gemfile"],
    treatment: Some(|path| if path == ["config"] { Link } else { Skip }),
    ..BLANK
};

/// RubyGems adds its usual places to a list that ends in a separator.
pub(super) const GEMS: Tool = Tool {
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
