//! A permission, and saving it in the user's settings.

use std::path::{Path, PathBuf};

use hedgerow::settings::{Folders, HostRule, Settings, expand_path, real_path};
use hedgerow::text::{printable, shown};
use hedgerow::{Error, GitAccess, Resource, Result};
use toml_edit::Value;

use crate::options::{amount, keeping_last_slash, port, users_builder, word};
use crate::user_config::{self, Change};
use crate::{output, refuse_inside_a_run};

// What an option of `run` allows for one command. A doc comment would head the help.
#[derive(clap::Subcommand)]
pub(crate) enum Permission {
    /// Make a path writable, as --write does
    Write { path: PathBuf },
    /// Make a hidden path readable, as --read does
    Read { path: PathBuf },
    /// Open .git, as --git does
    Git {
        #[arg(value_parser = word::<GitAccess>(&["commit", "full"]))]
        access: GitAccess,
    },
    /// Let a host through, as --allow-host does
    Host {
        #[arg(value_name = "HOST[:PORT]")]
        host: HostRule,
    },
    /// Reach a port of this machine's loopback, as --host-port does
    HostPort {
        #[arg(value_parser = port())]
        port: u16,
    },
    /// Show a port of the command's on this machine's loopback, as --publish does
    Publish {
        #[arg(value_parser = port())]
        port: u16,
    },
    /// Connect to a socket, as --allow-socket does
    Socket { path: PathBuf },
    /// Open the whole network, as --net on does
    Net,
    /// Pass on a variable that looks like a credential, as --env does
    Env {
        #[arg(value_parser = variable_name)]
        name: String,
    },
    /// Use graphics and compute devices, as --gpu does
    Gpu,
    /// Set the limit on memory, as --memory does
    Memory {
        #[arg(value_parser = amount(Resource::Memory))]
        size: u64,
    },
    /// Set the limit on processes, as --processes does
    Processes {
        #[arg(value_parser = amount(Resource::Processes))]
        count: u64,
    },
    /// Set the limit on disk space, as --disk does
    Disk {
        #[arg(value_parser = amount(Resource::Disk))]
        size: u64,
    },
}

impl Permission {
    /// Saves this for `workspace`, in `config` or else the user's file, and says what it did.
    pub(crate) fn save(&self, workspace: &Path, config: Option<&Path>) -> Result<String> {
        refuse_inside_a_run("allow")?;
        let folders = Folders::of_this_process()?;
        let mut builder = users_builder(workspace);
        let change = self.express(builder.overrides(), workspace, &folders)?;
        // What a run would refuse, such as a planted link, must not be saved.
        if let Some(file) = config.filter(|file| file.exists()) {
            builder.config_file(file);
        }
        builder.build()?.notices().for_each(output::say);

        let file = config.map_or_else(|| folders.config_file(), Path::to_owned);
        let is_new = user_config::apply(&file, workspace, &change, &folders)?;
        Ok(format!(
            "{} {} for {} in {}",
            if is_new { "Saved" } else { "Already saved:" },
            printable(&change.to_string()),
            shown(workspace),
            shown(&file)
        ))
    }

    /// Adds this to `flags`, and returns the same as a change to a file.
    fn express(&self, flags: &mut Settings, workspace: &Path, folders: &Folders) -> Result<Change> {
        let add_path = |list: &mut Vec<PathBuf>, path: &Path| -> Result<Value> {
            list.push(path.to_owned());
            let real = real_path(&workspace.join(expand_path(path, false, folders)?));
            user_config::path_text(&keeping_last_slash(real, path)).map(Value::from)
        };
        let network = &mut flags.network;
        Ok(match self {
            Self::Write { path } => {
                Change::Add("writable_roots", add_path(&mut flags.writable_roots, path)?)
            }
            Self::Read { path } => Change::Add("read", add_path(&mut flags.read, path)?),
            Self::Socket { path } => {
                Change::Add("network.sockets", add_path(&mut network.sockets, path)?)
            }
            Self::Git { access } => {
                flags.git = Some(*access);
                Change::Set("git", access.to_string().into())
            }
            Self::Host { host } => {
                network.allow.push(host.clone());
                Change::Add("network.allow", host.to_string().into())
            }
            Self::HostPort { port } => {
                network.host_ports.push(*port);
                Change::Add("network.host_ports", i64::from(*port).into())
            }
            Self::Publish { port } => {
                network.publish.push(*port);
                Change::Add("network.publish", i64::from(*port).into())
            }
            Self::Net => {
                network.access = Some(true);
                Change::Set("network.access", true.into())
            }
            Self::Env { name } => Change::Add("env.pass", name.into()),
            Self::Memory { size } => {
                flags.limits.memory = Some(*size);
                Change::Set("limits.memory", Resource::Memory.spell(*size).into())
            }
            Self::Processes { count } => {
                flags.limits.processes = Some(*count);
                Change::Set("limits.processes", count.cast_signed().into())
            }
            Self::Disk { size } => {
                flags.limits.disk = Some(*size);
                Change::Set("limits.disk", Resource::Disk.spell(*size).into())
            }
            Self::Gpu => {
                flags.gpu = Some(true);
                Change::Set("gpu", true.into())
            }
        })
    }
}

fn variable_name(text: &str) -> Result<String> {
    if text.is_empty() || text.contains('=') {
        return Err(Error::settings(
            "it is not a variable's name",
            "give the name alone; to set a value, add it to `env.set` in the file",
        ));
    }
    Ok(text.to_owned())
}
