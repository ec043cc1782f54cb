//! The files in which tools keep secrets among settings that builds need.

use Format::{Ini, Properties, Secret, Toml, Words, Xml, Yaml};
use Pointer::{File, Folder, Option as Flag};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    /// `name = value`
    Ini,
    /// `name "value"`
    Words,
    /// Java's `name=value`, where a build fails if a name is missing.
    Properties,
    /// `name: value`, which covers JSON that has one member to a line.
    Yaml,
    Toml,
    Xml,
    /// All of it is secret, but its tool stops if it cannot read it. The copy is empty.
    Secret,
}

/// A variable that leads a tool to another file.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pointer {
    File(&'static str),
    /// It names the folder that holds the file.
    Folder(&'static str),
    /// It holds command-line options, to which this one is added with the file.
    Option(&'static str, &'static str),
}

/// When the file is hidden, and its copy shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hiding {
    /// Its pointer changes nothing else, and so is always set.
    Always,
    /// Always where the copy can take the file's place, as logging in writes a secret to it.
    /// Elsewhere the tool may fail, so only while the file holds a secret.
    WhereHarmless,
    /// Only while it holds a secret, and only where the copy can take its place, as the tool
    /// cannot do without the file.
    IfSecret,
}

#[derive(Debug)]
pub(crate) struct Row {
    /// The variable that moves the folder `usual`, if one does.
    pub(crate) variable: &'static str,
    /// Relative to the home folder.
    pub(crate) usual: &'static str,
    pub(crate) inside: &'static str,
    pub(crate) format: Format,
    pub(crate) hiding: Hiding,
    pub(crate) pointer: Option<Pointer>,
    /// Files of a project whose tool reads this one too, and knows nothing of the pointer.
    pub(crate) other_readers: &'static [&'static str],
}

const fn row(
    (variable, usual): (&'static str, &'static str),
    inside: &'static str,
    format: Format,
    pointer: Option<Pointer>,
) -> Row {
    Row {
        variable,
        usual,
        inside,
        format,
        hiding: Hiding::WhereHarmless,
        pointer,
        other_readers: &[],
    }
}

const fn essential(
    base: (&'static str, &'static str),
    inside: &'static str,
    format: Format,
) -> Row {
    Row { hiding: Hiding::IfSecret, ..row(base, inside, format, None) }
}

const HOME: (&str, &str) = ("", "");
const CONFIG: (&str, &str) = ("XDG_CONFIG_HOME", ".config");
/// Where tools that follow each system's custom keep their settings.
const SETTINGS: (&str, &str) = if cfg!(windows) { ("APPDATA", r"AppData\Roaming") } else { CONFIG };
const CARGO: (&str, &str) = ("CARGO_HOME", ".cargo");
const PIP: Option<Pointer> = Some(File("PIP_CONFIG_FILE"));

#[rustfmt::skip]
pub(crate) const TABLE: &[Row] = &[
    Row {
        hiding: Hiding::Always,
        other_readers: &["yarn.lock", "bun.lock", "bun.lockb", "deno.json", "deno.jsonc"],
        ..row(HOME, ".npmrc", Ini, Some(File("npm_config_userconfig")))
    },
    row(HOME, ".yarnrc.yml", Yaml, None),
    row(HOME, ".yarnrc", Words, None),
    row(HOME, ".bunfig.toml", Toml, None),
    row(CONFIG, ".bunfig.toml", Toml, None),
    row(CONFIG, "pnpm/rc", Ini, None),
    row(HOME, ".m2/settings.xml", Xml, Some(Flag("MAVEN_ARGS", "--settings"))),
    row(("GRADLE_USER_HOME", ".gradle"), "gradle.properties", Properties, Some(Folder("GRADLE_USER_HOME"))),
    row(HOME, if cfg!(windows) { "pip/pip.ini" } else { ".pip/pip.conf" }, Ini, PIP),
    row(SETTINGS, if cfg!(windows) { "pip/pip.ini" } else { "pip/pip.conf" }, Ini, PIP),
    #[cfg(target_os = "macos")]
    row(HOME, "Library/Application Support/pip/pip.conf", Ini, PIP),
    row(SETTINGS, "uv/uv.toml", Toml, None),
    row(HOME, ".condarc", Yaml, Some(File("CONDARC"))),
    row(HOME, ".nuget/NuGet/NuGet.Config", Xml, None),
    row(SETTINGS, "NuGet/NuGet.Config", Xml, None),
    row(HOME, ".bundle/config", Yaml, Some(File("BUNDLE_USER_CONFIG"))),
    row(HOME, ".gemrc", Yaml, Some(File("GEMRC"))),
    Row {
        hiding: Hiding::Always,
        ..row(SETTINGS, if cfg!(windows) { "GitHub CLI/hosts.yml" } else { "gh/hosts.yml" }, Secret, Some(Folder("GH_CONFIG_DIR")))
    },
    Row { hiding: Hiding::Always, ..row(("HF_HOME", ".cache/huggingface"), "token", Secret, Some(File("HF_TOKEN_PATH"))) },
    row(CONFIG, "pypoetry/auth.toml", Secret, None),
    row(CONFIG, "pnpm/auth.ini", Secret, None),
    essential(CONFIG, "go/env", Ini),
    essential(CARGO, "config.toml", Toml),
    essential(CARGO, "config", Toml),
    essential(HOME, ".gitconfig", Ini),
    essential(CONFIG, "git/config", Ini),
    essential(("CLAUDE_CONFIG_DIR", ".claude"), "settings.json", Yaml),
    essential(("CODEX_HOME", ".codex"), "config.toml", Toml),
    essential(("GEMINI_CLI_HOME", ""), ".gemini/settings.json", Yaml),
];
