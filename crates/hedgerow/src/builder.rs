//! Describing a policy.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hedgerow_policy::{
    BackendName, GitAccess, HistoryMethod, HostRule, Mode, Result, Settings, Sources, real_path,
    real_workspace,
};

use crate::Policy;

/// Changes to the default policy. Each method matches an option of `hedgerow run`.
///
/// Relative paths resolve against the workspace, and the closest path rule wins.
///
/// ```
/// use hedgerow::{GitAccess, Policy};
///
/// # let folder = tempfile::tempdir()?;
/// # let workspace = folder.path();
/// let policy = Policy::builder(workspace)
///     .git(GitAccess::Commit)
///     .protect("deploy")
///     .allow_host("example.com:443")
///     .build()?;
///
/// assert!(policy.check_write("src/main.rs").is_allowed());
/// assert!(!policy.check_write("deploy/run.sh").is_allowed());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct PolicyBuilder {
    sources: Sources,
    /// Parsed by `build`, so that no other method can fail.
    allowed_hosts: Vec<String>,
    denied_hosts: Vec<String>,
    secrets: Vec<(String, String)>,
}

impl Policy {
    /// Starts from the default policy for `workspace`: commands can write only there and to
    /// their own temp and cache folders, cannot change `.git`, cannot read credentials, and
    /// have no network.
    pub fn builder(workspace: impl AsRef<Path>) -> PolicyBuilder {
        let sources = Sources { read_files: false, ..Sources::new(workspace.as_ref()) };
        PolicyBuilder {
            sources,
            allowed_hosts: Vec::new(),
            denied_hosts: Vec::new(),
            secrets: Vec::new(),
        }
    }
}

impl PolicyBuilder {
    /// Reads the files, follows the links and settles every rule. Changes nothing.
    ///
    /// The machine's administrator may have a policy too, which always applies. Asking this builder
    /// for more than that allows is an error.
    pub fn build(&self) -> Result<Policy> {
        let parsed = |hosts: &[String]| -> Result<Vec<HostRule>> {
            hosts.iter().map(|host| host.parse()).collect()
        };
        let mut sources = self.sources.clone();
        sources.flags.network.allow.extend(parsed(&self.allowed_hosts)?);
        sources.flags.network.deny.extend(parsed(&self.denied_hosts)?);
        for (name, host) in &self.secrets {
            sources.flags.secrets.entry(name.clone()).or_default().hosts.push(host.parse()?);
        }
        Policy::from_sources(sources)
    }

    /// The real path that the policy's workspace will have.
    pub fn workspace(&self) -> Result<PathBuf> {
        real_workspace(&self.sources.workspace)
    }

    /// Whether to start from the user's `config.toml` and the workspace's `.hedgerow.toml`,
    /// as the command line does. Off by default.
    pub fn read_config_files(&mut self, read: bool) -> &mut Self {
        self.sources.read_files = read;
        self
    }

    /// Starts from this file, in place of the user's `config.toml`.
    pub fn config_file(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.sources.config_file = Some(path.as_ref().to_owned());
        self
    }

    /// Applies a profile from the files.
    pub fn profile(&mut self, name: impl Into<String>) -> &mut Self {
        self.sources.profile = Some(name.into());
        self
    }

    /// Adds another tool's `settings`, as a layer above the user's file and below the
    /// workspace's. Plans and errors call the layer `origin`.
    pub fn import(&mut self, origin: impl Into<String>, settings: Settings) -> &mut Self {
        self.sources.imported.push((origin.into(), settings));
        self
    }

    /// Protects the file that imported settings came from, as Hedgerow's own files are protected.
    pub fn imported_from(&mut self, file: impl AsRef<Path>) -> &mut Self {
        self.sources.own_files.push(file.as_ref().to_owned());
        self
    }

    /// Adds a line to the policy's [`notices`](Policy::notices).
    pub fn notice(&mut self, text: impl Into<String>) -> &mut Self {
        self.sources.notices.push(text.into());
        self
    }

    /// The strongest layer of settings, which methods such as [`write`](Self::write) add to.
    pub fn overrides(&mut self) -> &mut Settings {
        &mut self.sources.flags
    }

    /// Gives commands `path` as their temp folder, in place of the workspace's. The folder that
    /// holds it must be yours alone, and removing it is up to you.
    pub fn temp_folder(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.sources.temp = Some(real_path(&self.sources.workspace.join(path)));
        self
    }

    /// Stands `variables` in for this process's environment. Commands inherit from them, and
    /// they say where the home folder and Hedgerow's own folders are.
    pub fn base_environment(
        &mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> &mut Self {
        let variables = variables.into_iter();
        self.sources.environment =
            variables.map(|(name, value)| (name.as_ref().into(), value.as_ref().into())).collect();
        self
    }

    /// How much a command may change.
    pub fn mode(&mut self, mode: Mode) -> &mut Self {
        self.change(|flags| flags.mode = Some(mode))
    }

    /// Makes `path` writable.
    pub fn write(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.change(|flags| flags.writable_roots.push(path.as_ref().into()))
    }

    /// Keeps `path` read-only.
    pub fn protect(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.change(|flags| flags.protect.push(path.as_ref().into()))
    }

    /// Makes `path` neither readable nor writable.
    pub fn hide(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.change(|flags| flags.hide.push(path.as_ref().into()))
    }

    /// Makes a hidden `path` readable.
    pub fn read(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.change(|flags| flags.read.push(path.as_ref().into()))
    }

    /// How much of `.git` a command may change.
    pub fn git(&mut self, access: GitAccess) -> &mut Self {
        self.change(|flags| flags.git = Some(access))
    }

    /// Whether the whole network is open.
    pub fn network(&mut self, open: bool) -> &mut Self {
        self.change(|flags| flags.network.access = Some(open))
    }

    /// Lets a host through the proxy: a name, `*.name`, an address or a range, with or
    /// without `:PORT`.
    pub fn allow_host(&mut self, host: impl Into<String>) -> &mut Self {
        self.allowed_hosts.push(host.into());
        self
    }

    /// Never lets a host through, whatever allows it.
    pub fn deny_host(&mut self, host: impl Into<String>) -> &mut Self {
        self.denied_hosts.push(host.into());
        self
    }

    /// Lets commands use the value of the variable `name` at `host`, without seeing it. They get
    /// a placeholder, which the proxy exchanges in the headers that authenticate HTTPS requests.
    pub fn secret(&mut self, name: impl Into<String>, host: impl Into<String>) -> &mut Self {
        self.secrets.push((name.into(), host.into()));
        self
    }

    /// Lets commands reach a port of the host's loopback.
    pub fn host_port(&mut self, port: u16) -> &mut Self {
        self.change(|flags| flags.network.host_ports.push(port))
    }

    /// Lets the host's loopback reach a port of the command's.
    pub fn publish(&mut self, port: u16) -> &mut Self {
        self.change(|flags| flags.network.publish.push(port))
    }

    /// Lets commands connect to a socket of the host's.
    pub fn allow_socket(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.change(|flags| flags.network.sockets.push(path.as_ref().into()))
    }

    /// Whether graphics and compute devices are usable.
    pub fn gpu(&mut self, usable: bool) -> &mut Self {
        self.change(|flags| flags.gpu = Some(usable))
    }

    /// Sets a variable for every command.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.sources.flags.env.set.insert(name.as_ref().into(), value.as_ref().into());
        self
    }

    /// Passes on variables although they look like credentials. `*` stands for any text.
    pub fn pass_env(&mut self, pattern: impl Into<String>) -> &mut Self {
        self.change(|flags| flags.env.pass.push(pattern.into()))
    }

    /// Leaves variables out. `*` stands for any text.
    pub fn drop_env(&mut self, pattern: impl Into<String>) -> &mut Self {
        self.change(|flags| flags.env.drop.push(pattern.into()))
    }

    /// Passes this process's descriptor `number` on to every command. Unix only.
    pub fn keep_fd(&mut self, number: i32) -> &mut Self {
        self.change(|flags| flags.keep_fds.push(number))
    }

    /// How long each command may run.
    pub fn timeout(&mut self, limit: Duration) -> &mut Self {
        self.change(|flags| flags.timeout = Some(limit))
    }

    /// How many bytes of memory a command and all that it starts may hold.
    pub fn memory(&mut self, bytes: u64) -> &mut Self {
        self.change(|flags| flags.limits.memory = Some(bytes))
    }

    /// How many processes a command may be at once. On Linux each thread counts.
    pub fn processes(&mut self, count: u64) -> &mut Self {
        self.change(|flags| flags.limits.processes = Some(count))
    }

    /// How many bytes of disk space a command and all that it starts may take.
    pub fn disk(&mut self, bytes: u64) -> &mut Self {
        self.change(|flags| flags.limits.disk = Some(bytes))
    }

    /// The way of enforcing the policy.
    pub fn backend(&mut self, backend: BackendName) -> &mut Self {
        self.change(|flags| flags.backend = Some(backend))
    }

    /// Whether a default rule that cannot be fully enforced stops a command from starting.
    pub fn strict(&mut self, strict: bool) -> &mut Self {
        self.change(|flags| flags.strict = Some(strict))
    }

    /// Linux: whether to give up some guarantees, and reports of denials, for faster writing.
    pub fn unsupervised(&mut self, unsupervised: bool) -> &mut Self {
        self.change(|flags| flags.unsupervised = Some(unsupervised))
    }

    /// How the changes of each run are found, so that they can be [undone](crate::history).
    pub fn history(&mut self, method: HistoryMethod) -> &mut Self {
        self.change(|flags| flags.history.method = Some(method))
    }

    fn change(&mut self, change: impl FnOnce(&mut Settings)) -> &mut Self {
        change(&mut self.sources.flags);
        self
    }
}

// By hand, since the environment holds credentials.
impl std::fmt::Debug for PolicyBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PolicyBuilder")
            .field("workspace", &self.sources.workspace)
            .finish_non_exhaustive()
    }
}
