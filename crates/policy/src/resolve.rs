//! From sources to a policy.

use std::path::{Path, PathBuf};

use crate::folders::absolute_variable;
use crate::paths::builder::RuleBuilder;
use crate::paths::links::{follow_from, real_path};
use crate::settings::layers::Layers;
use crate::text::shown;
use crate::{
    Error, Folders, Mode, Network, PathRules, Policy, Reason, Result, Sources, environment, secrets,
};

const RUNTIME_FOLDER: &str = "XDG_RUNTIME_DIR";
const SSH_AGENT: &str = "SSH_AUTH_SOCK";

impl Sources {
    /// Reads the files, follows the links and settles every tie. Changes nothing.
    pub fn resolve(&self) -> Result<Policy> {
        let workspace = real_workspace(&self.workspace)?;
        let named_folders = Folders::from_environment(&self.environment)?;
        let home = real_path(&named_folders.home);
        let scratch = follow_from(&home, &named_folders.scratch).real;
        let mut own_files = self.own_files(&named_folders);
        let folders = Folders { home, scratch, ..named_folders };
        let layers = self.layers(&workspace, &folders)?;
        own_files.extend_from_slice(&layers.project_files);
        let latest = &layers.latest;
        let mode = latest.mode.unwrap_or_default();
        let scratch = folders.scratch_of(&workspace);
        let mut policy = Policy {
            mode,
            git: latest.git.unwrap_or_default(),
            paths: PathRules::default(),
            visible: vec![folders.home.clone(), workspace.clone()],
            network: network(&layers, mode)?,
            secrets: Vec::new(),
            npm_roots: None,
            environment: Default::default(),
            dropped_variables: Vec::new(),
            dropped_secrets: Vec::new(),
            chosen_variables: Vec::new(),
            temp: self.temp.clone().unwrap_or_else(|| scratch.join("tmp")),
            cache: scratch.join("cache"),
            backend: latest.backend.unwrap_or_default(),
            timeout: latest.timeout,
            budget: latest.limits.clone(),
            ceiling: self.ceiling.clone().map(Into::into),
            gpu: latest.gpu.unwrap_or_default(),
            keep_fds: self.flags.keep_fds.clone(),
            strict: latest.strict.unwrap_or_default(),
            unsupervised: latest.unsupervised.unwrap_or_default(),
            history: (&latest.history).into(),
            git_template: None,
            vetted_configs: Vec::new(),
            lfs_repositories: Vec::new(),
            protected_in_tmp: Vec::new(),
            crowded_roots: Vec::new(),
            redacted_files: Vec::new(),
            roots_to_create: Vec::new(),
            notices: layers.notices.clone(),
            workspace,
            folders,
        };
        if let Some(ceiling) = &self.ceiling {
            policy.network.ceiling = ceiling.hosts.clone();
        }
        RuleBuilder::new(&mut policy, &layers).build(&self.environment, &own_files)?;
        self.add_environment(&mut policy, &layers)?;
        let logins = secrets::resolve::add(&mut policy, &layers, &self.environment)?;
        crate::redaction::finish(&mut policy, &self.environment);
        secrets::resolve::complete_npmrc(&mut policy, &logins);
        Ok(policy)
    }

    fn own_files(&self, folders: &Folders) -> Vec<PathBuf> {
        let mut files = vec![
            folders.config.clone(),
            folders.config_file(),
            folders.state.clone(),
            folders.scratch.clone(),
        ];
        let named = self.own_files.iter().chain(&self.config_file);
        files.extend(named.filter_map(|path| std::path::absolute(path).ok()));
        if let Ok(program) = std::env::current_exe() {
            if cfg!(windows) {
                let helpers = ["hedgerow.exe", "hedgerow-setup.exe", "hedgerow-runner.exe"];
                files.extend(helpers.map(|name| program.with_file_name(name)));
            }
            files.push(program);
        }
        files
    }

    /// Whether the user has a runtime folder, in which the command may neither write nor connect.
    fn has_closed_runtime_folder(&self, policy: &Policy) -> bool {
        absolute_variable(&self.environment, RUNTIME_FOLDER).is_some_and(|folder| {
            let is_near = |path: &PathBuf| path.starts_with(&folder) || folder.starts_with(path);
            let mut roots = policy.paths.iter().filter(|rule| rule.reason == Reason::Root);
            // The ssh agent is found through a variable of its own.
            let agent = || absolute_variable(&self.environment, SSH_AGENT).map(|it| real_path(&it));
            let leads_there =
                |socket: &PathBuf| is_near(socket) && agent().as_ref() != Some(socket);
            !policy.network.sockets.iter().any(leads_there)
                && !roots.any(|root| is_near(&root.path))
        })
    }

    fn add_environment(&self, policy: &mut Policy, layers: &Layers) -> Result<()> {
        let has_defaults = policy.mode != Mode::DangerFullAccess;
        let mut provided = Vec::new();
        if has_defaults {
            provided.extend(["TMPDIR", "TEMP", "TMP"].map(|name| (name, policy.temp.clone())));
            provided.push(("XDG_CACHE_HOME", policy.cache.clone()));
        }
        if has_defaults && self.has_closed_runtime_folder(policy) {
            provided.push((RUNTIME_FOLDER, policy.temp.clone()));
        }
        // Allowing the ssh agent's socket is of no use without its address.
        if let Some(agent) = absolute_variable(&self.environment, SSH_AGENT)
            .filter(|_| !policy.network.sockets.is_empty())
            .map(|path| real_path(&path))
            .filter(|agent| policy.network.sockets.iter().any(|allowed| agent.starts_with(allowed)))
        {
            provided.push((SSH_AGENT, agent));
        }
        policy.environment =
            environment::build(&self.environment, &provided, &layers.list, has_defaults)?;
        self.ceiling.iter().try_for_each(|it| it.drop_variables(&mut policy.environment))?;
        let dropped =
            self.environment.keys().filter(|name| !policy.environment.contains_key(*name));
        policy.dropped_variables = dropped.cloned().collect();
        let is_secret =
            |name: &&std::ffi::OsString| crate::looks_secret(name, &self.environment[*name]);
        let secrets = policy.dropped_variables.iter().filter(is_secret);
        // A hint about one that the administrator drops would name an option that does nothing.
        let mut passable: crate::Variables =
            secrets.map(|name| (name.clone(), Default::default())).collect();
        self.ceiling.iter().try_for_each(|ceiling| ceiling.drop_variables(&mut passable))?;
        policy.dropped_secrets =
            passable.keys().map(|name| name.to_string_lossy().into()).collect();
        for env in layers.list.iter().map(|layer| &layer.settings.env) {
            let passed = env.pass.iter().map(Into::into);
            policy.chosen_variables.extend(env.set.keys().cloned().chain(passed));
        }
        Ok(())
    }
}

/// The real path of the workspace that the user named.
pub fn real_workspace(as_written: &Path) -> Result<PathBuf> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::settings(
            format!("cannot use {} as the workspace: {cause}", shown(as_written)),
            "change to a folder that exists, or name one with -C",
        )
    };
    let workspace = dunce::canonicalize(as_written).map_err(|error| unusable(&error))?;
    if workspace.is_dir() { Ok(workspace) } else { Err(unusable(&"it is not a folder")) }
}

fn network(layers: &Layers, mode: Mode) -> Result<Network> {
    let open = layers.latest.network.access.unwrap_or(mode == Mode::DangerFullAccess);
    let mut network = Network { open, ..Network::default() };
    for layer in &layers.list {
        let listed = &layer.settings.network;
        if open && let Some(denied) = listed.deny.first() {
            return Err(Error::refused(
                format!("{}: cannot deny {denied} while the whole network is on", layer.origin),
                "use `--net off --allow-host '*'`, which sends everything through the proxy",
            ));
        }
        if listed.host_ports.contains(&0) || listed.publish.contains(&0) {
            return Err(Error::settings(
                format!("{}: 0 is not a port", layer.origin),
                "use 1 to 65535",
            ));
        }
        network.allow.extend_from_slice(&listed.allow);
        network.deny.extend_from_slice(&listed.deny);
        network.host_ports.extend_from_slice(&listed.host_ports);
        network.publish.extend_from_slice(&listed.publish);
    }
    for ports in [&mut network.host_ports, &mut network.publish] {
        ports.sort_unstable();
        ports.dedup();
    }
    match network.publish.iter().find(|port| network.host_ports.contains(port)) {
        Some(port) => Err(Error::settings(
            format!("port {port} is both the host's and published"),
            "keep it in only one of --host-port and --publish",
        )),
        None => Ok(network),
    }
}
