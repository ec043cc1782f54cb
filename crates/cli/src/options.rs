//! The options that describe a policy, shared by every subcommand that needs one.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use clap::ValueHint;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap_lex::OsStrExt;
use hedgerow::settings::{EnvSettings, HostRule, Settings, parse_duration, real_workspace};
use hedgerow::{
    Backend, Error, GitAccess, HistoryMethod, Mode, Policy, PolicyBuilder, Resource, Result,
};

use crate::import;

const FILES: &str = "Files (relative paths start at the workspace; the closest rule wins)";
const NETWORK: &str = "Network";
const PROCESS: &str = "Process";
const SETTINGS: &str = "Settings";

// Which folder is the workspace. A doc comment would head the help of each subcommand with it.
#[derive(Clone, clap::Args)]
pub(crate) struct Workspace {
    /// Use DIR as the workspace, in place of the current folder
    #[arg(short = 'C', long = "cd", value_name = "DIR", value_hint = ValueHint::DirPath)]
    folder: Option<PathBuf>,
}

impl Workspace {
    pub(crate) fn real_path(&self) -> Result<PathBuf> {
        real_workspace(self.as_written())
    }

    fn as_written(&self) -> &Path {
        self.folder.as_deref().unwrap_or(Path::new("."))
    }
}

#[derive(Clone, clap::Args)]
#[command(args_override_self = true)]
pub(crate) struct PolicyOptions {
    #[command(flatten)]
    workspace: Workspace,

    /// How much may change [default: workspace-write]
    #[arg(long, help_heading = FILES, value_parser = word::<Mode>(Mode::WORDS))]
    mode: Option<Mode>,

    /// Make PATH writable
    #[arg(long, help_heading = FILES, value_name = "PATH")]
    write: Vec<PathBuf>,

    /// Keep PATH read-only
    #[arg(long, help_heading = FILES, value_name = "PATH")]
    protect: Vec<PathBuf>,

    /// Make PATH neither readable nor writable
    #[arg(long, help_heading = FILES, value_name = "PATH")]
    hide: Vec<PathBuf>,

    /// Make a hidden PATH readable
    #[arg(long, help_heading = FILES, value_name = "PATH")]
    read: Vec<PathBuf>,

    /// How much of .git may change; `commit` keeps config and hooks protected [default: read]
    #[arg(long, help_heading = FILES, value_name = "ACCESS", value_parser = word::<GitAccess>(GitAccess::WORDS))]
    git: Option<GitAccess>,

    /// Open or close the whole network [default: off]
    #[arg(long, help_heading = NETWORK, value_name = "STATE", value_parser = off_or_on())]
    net: Option<bool>,

    /// Let a host through: example.com, '*.example.com:443', or an address range
    #[arg(long, help_heading = NETWORK, value_name = "HOST[:PORT]")]
    allow_host: Vec<HostRule>,

    /// Never let a host through, whatever allows it
    #[arg(long, help_heading = NETWORK, value_name = "HOST")]
    deny_host: Vec<HostRule>,

    /// Let the command use the variable NAME at HOST, over HTTPS, without seeing its value
    #[arg(long, help_heading = NETWORK, value_name = "NAME@HOST")]
    secret: Vec<String>,

    /// Let the command reach PORT on this machine's loopback, such as a database
    #[arg(long, help_heading = NETWORK, value_name = "PORT", value_parser = port())]
    host_port: Vec<u16>,

    /// Let this machine's loopback reach the command's PORT, such as a dev server
    #[arg(long, help_heading = NETWORK, value_name = "PORT", value_parser = port())]
    publish: Vec<u16>,

    /// Let the command connect to the socket at PATH
    #[arg(long, help_heading = NETWORK, value_name = "PATH")]
    allow_socket: Vec<PathBuf>,

    /// Pass on a variable that looks like a credential, or set one
    #[arg(long, help_heading = PROCESS, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,

    /// Pass on descriptor N besides the standard three
    #[arg(long, help_heading = PROCESS, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    keep_fd: Vec<i32>,

    /// End the command after DURATION, such as 500ms, 90s or 10m
    #[arg(long, help_heading = PROCESS, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,

    /// End the command if its processes hold more memory than SIZE, such as 512M or 4G
    #[arg(long, help_heading = PROCESS, value_name = "SIZE", value_parser = amount(Resource::Memory))]
    memory: Option<u64>,

    /// End the command if it wants more than N processes at once. On Linux each thread counts
    #[arg(long, help_heading = PROCESS, value_name = "N", value_parser = amount(Resource::Processes))]
    processes: Option<u64>,

    /// End the command if it takes more disk space than SIZE, such as 10G
    #[arg(long, help_heading = PROCESS, value_name = "SIZE", value_parser = amount(Resource::Disk))]
    disk: Option<u64>,

    /// Make graphics and compute devices usable
    #[arg(long, help_heading = PROCESS)]
    gpu: bool,

    /// How to record what changes, for `hedgerow undo` [default: auto]
    #[arg(long, help_heading = FILES, value_name = "METHOD", value_parser = word::<HistoryMethod>(HistoryMethod::WORDS))]
    history: Option<HistoryMethod>,

    /// Read FILE in place of your config.toml
    #[arg(long, help_heading = SETTINGS, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,

    /// Apply a profile from the settings files
    #[arg(long, help_heading = SETTINGS, value_name = "NAME")]
    profile: Option<String>,

    /// Apply the sandbox settings in Codex's config.toml
    #[arg(long, help_heading = SETTINGS, value_name = "FILE")]
    codex_config: Option<PathBuf>,

    /// Apply sandbox-runtime's JSON settings, or Claude Code's `sandbox` block
    #[arg(long, help_heading = SETTINGS, value_name = "FILE")]
    srt_settings: Option<PathBuf>,

    /// How to enforce the policy [default: auto]
    #[arg(long, help_heading = SETTINGS, value_parser = word::<Backend>(Backend::WORDS))]
    backend: Option<Backend>,

    /// Refuse to run unless every rule can be fully enforced
    #[arg(long, help_heading = SETTINGS)]
    strict: bool,

    /// Linux: nearly bare file speed, with fewer guarantees and no reports of denied writes
    #[arg(long, help_heading = SETTINGS)]
    unsupervised: bool,
}

impl PolicyOptions {
    /// The policy that these options make, on top of the user's files.
    pub(crate) fn resolve(&self) -> Result<Policy> {
        self.builder()?.build()
    }

    pub(crate) fn builder(&self) -> Result<PolicyBuilder> {
        let mut builder = users_builder(self.workspace.as_written());
        if let Some(file) = &self.config {
            builder.config_file(file);
        }
        if let Some(name) = &self.profile {
            builder.profile(name);
        }
        *builder.overrides() = self.clone().into_settings()?;
        if let Some(file) = &self.codex_config {
            import::codex(file, &mut builder)?;
        }
        if let Some(file) = &self.srt_settings {
            import::srt(file, &mut builder)?;
        }
        Ok(builder)
    }

    fn into_settings(self) -> Result<Settings> {
        let mut settings = Settings::default();
        settings.mode = self.mode;
        settings.writable_roots = self.write;
        settings.protect = self.protect;
        settings.hide = self.hide;
        settings.read = self.read;
        settings.git = self.git;
        settings.network.access = self.net;
        settings.network.allow = self.allow_host;
        settings.network.deny = self.deny_host;
        settings.network.host_ports = self.host_port;
        settings.network.publish = self.publish;
        settings.network.sockets = self.allow_socket;
        for option in &self.secret {
            let (name, host) = secret(option)?;
            settings.secrets.entry(name.to_owned()).or_default().hosts.push(host);
        }
        settings.env = variables(&self.env)?;
        settings.history.method = self.history;
        settings.backend = self.backend;
        settings.timeout = self.timeout;
        settings.limits.memory = self.memory;
        settings.limits.processes = self.processes;
        settings.limits.disk = self.disk;
        settings.gpu = self.gpu.then_some(true);
        settings.strict = self.strict.then_some(true);
        settings.unsupervised = self.unsupervised.then_some(true);
        settings.keep_fds = self.keep_fd;
        Ok(settings)
    }
}

/// A builder that starts from the user's and the workspace's files.
pub(crate) fn users_builder(workspace: &Path) -> PolicyBuilder {
    let mut builder = Policy::builder(workspace);
    builder.read_config_files(true);
    builder
}

/// No error quotes `option`, in case it is the value itself.
fn secret(option: &str) -> Result<(&str, HostRule)> {
    let remedy = "give a variable's name and a host, as in --secret API_TOKEN@api.example.com";
    let parts = option.rsplit_once('@').filter(|(name, _)| !name.contains('='));
    let (name, host) = parts.ok_or_else(|| Error::settings("--secret takes NAME@HOST", remedy))?;
    Ok((name, host.parse()?))
}

fn variables(options: &[OsString]) -> Result<EnvSettings> {
    let mut settings = EnvSettings::default();
    for option in options {
        match (OsStr::split_once(option, "="), option.to_str()) {
            (Some((name, value)), _) => drop(settings.set.insert(name.into(), value.into())),
            (None, Some(name)) if !name.is_empty() => settings.pass.push(name.to_owned()),
            (None, _) => {
                return Err(Error::settings(
                    format!("{option:?} is not a variable's name"),
                    "give --env a NAME, or NAME=VALUE",
                ));
            }
        }
    }
    Ok(settings)
}

/// Parses one of `words`, which help and completions then list.
pub(crate) fn word<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.parse())
}

pub(crate) fn port() -> impl TypedValueParser<Value = u16> {
    clap::value_parser!(u16).range(1..)
}

pub(crate) fn amount(resource: Resource) -> impl TypedValueParser<Value = u64> {
    move |text: &str| resource.parse(text)
}

fn off_or_on() -> impl TypedValueParser<Value = bool> {
    PossibleValuesParser::new(["off", "on"]).map(|word| word == "on")
}

/// `real`, with the last slash of `as_written` if it is absent. That slash has the folder created.
pub(crate) fn keeping_last_slash(real: PathBuf, as_written: &std::path::Path) -> PathBuf {
    let is_folder = as_written.to_string_lossy().ends_with(std::path::is_separator);
    if is_folder && !real.exists() { real.join("") } else { real }
}
