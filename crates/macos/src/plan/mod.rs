//! What a launch would do, and how well it would hold.

pub(crate) mod shared_folders;

use std::ffi::OsString;
use std::path::PathBuf;

use hedgerow_backend::{Blank, Description, Guarantees, Level, Outline, Step, settle};
use hedgerow_policy::text::printable;
use hedgerow_policy::{
    Access, BackendName, Entry, Mode, Origin, PathRules, Policy, Reason, Result, Rule, Variables,
};

use crate::profile;
use crate::sbpl::Tag;
use crate::system::System;

/// Where zsh, the default shell, keeps here-documents. Without this it uses `/tmp`.
const ZSH_TEMP: &str = "TMPPREFIX";

pub(crate) struct Plan {
    /// The policy's, and those for the helper and for the workspace's own shared folders.
    pub(crate) rules: PathRules,
    pub(crate) environment: Variables,
    /// The workspace's subfolders in `/var/folders`, which are made before the run.
    pub(crate) own_folders: Vec<PathBuf>,
    pub(crate) guarantees: Guarantees,
}

impl Plan {
    pub(crate) fn new(description: &Description, system: &System) -> Result<Self> {
        let policy = &*description.policy;
        let mut plan = Self {
            rules: policy.paths.clone(),
            environment: description.environment.clone(),
            own_folders: Vec::new(),
            guarantees: settle(policy, guarantees(policy))?,
        };
        plan.add_variables(policy);
        // The starter runs inside the sandbox.
        for executable in system.executable.iter() {
            if policy.paths.access(executable) == Access::Hidden {
                plan.add_rule(executable.clone(), Access::Read, Entry::File, Reason::Hedgerow);
            }
        }
        if policy.mode != Mode::DangerFullAccess {
            plan.add_own_folders(policy, &system.shared_folders);
        }
        Ok(plan)
    }

    fn add_variables(&mut self, policy: &Policy) {
        let variables = &mut self.environment;
        variables.insert("HEDGEROW".into(), BackendName::Seatbelt.to_string().into());
        variables.insert(Tag::VARIABLE.into(), Blank::RunTag.mark().into());
        if !policy.network.open {
            // Java would reach the proxy, and Gradle its daemon, as ::ffff:127.0.0.1, which is not
            // Seatbelt's `localhost`. The user's options come later, and so win.
            let options = variables.entry("JAVA_TOOL_OPTIONS".into()).or_default();
            *options =
                OsString::from_iter(["-Djava.net.preferIPv4Stack=true ".as_ref(), &**options]);
        }
        if policy.mode != Mode::DangerFullAccess
            && !policy.chosen_variables.contains(&ZSH_TEMP.into())
        {
            variables.insert(ZSH_TEMP.into(), policy.temp.join("zsh").into());
        }
    }

    fn add_own_folders(&mut self, policy: &Policy, shared: &[(PathBuf, Reason)]) {
        let suffix = shared_folders::suffix(policy);
        for (folder, reason) in shared {
            let own = folder.join(&suffix);
            // A rule of the user's about this place stands.
            if policy.paths.closest(&own).is_none() {
                self.add_rule(own.clone(), Access::Write, Entry::Folder, *reason);
                self.own_folders.push(own);
            }
        }
        self.environment.insert("DIRHELPER_USER_DIR_SUFFIX".into(), suffix.into());
    }

    fn add_rule(&mut self, path: PathBuf, access: Access, entry: Entry, reason: Reason) {
        self.rules.insert(Rule { path, access, entry, reason, origin: Origin::Default });
    }

    pub(crate) fn outline(self, policy: &Policy) -> Result<Outline> {
        let mut steps = Vec::new();
        let mut step = |kind, detail: &str| steps.push(Step { kind, detail: printable(detail) });
        if policy.is_unconfined() {
            step("launch", "run the command with no profile, as nothing is limited");
        } else {
            let profile = profile::build(policy, &self.rules, Tag(0), &[])?;
            profile.lines().iter().for_each(|line| step("profile", line));
            profile.parameters().for_each(|value| step("parameter", &value.to_string_lossy()));
            for folder in &self.own_folders {
                step("folders", &format!("make {} for Apple's tools", folder.display()));
            }
            if !policy.network.open {
                step("proxy", "listen on localhost, for clients that know this run's secret");
                for port in policy.network.host_ports.iter().chain(&policy.network.publish) {
                    step(
                        "port",
                        &format!("localhost:{port} needs no relay: the loopback is shared"),
                    );
                }
            }
            step(
                "log",
                "read this run's denials from the unified log, by a tag in place of the zeros",
            );
            step("launch", "run the command through /usr/bin/sandbox-exec");
        }
        step("clean-up", "end the run's processes when the command or Hedgerow ends");
        let Self { guarantees, environment, .. } = self;
        Ok(Outline { backend: BackendName::Seatbelt, guarantees, environment, steps })
    }
}

/// What Seatbelt keeps of `policy`, before [`settle`].
fn guarantees(policy: &Policy) -> Guarantees {
    let mut kept = Guarantees::enforced();
    if policy.is_unconfined() {
        let why = "with no profile, a process that leaves its parent may be missed";
        kept.process_tree.lower(Level::Partial, why);
        kept.denials_seen.lower(Level::None, "nothing is refused");
        return kept;
    }
    kept.process_tree.lower(Level::Partial, "a process that outruns the search lives on, confined");
    kept.denials_seen
        .lower(Level::Partial, "the unified log drops some, and only administrators can read it");
    if !policy.network.open {
        kept.network.lower(Level::Partial, "other machines can reach a server bound to 0.0.0.0");
        if policy.network.may_reach_hosts() {
            kept.network.lower(Level::Partial, "the certificate service fetches on its own");
        }
    }
    if policy.mode == Mode::DangerFullAccess {
        for guarantee in [&mut kept.protected, &mut kept.hidden, &mut kept.network] {
            guarantee.lower(Level::Partial, "the host's services can act for the command");
        }
    } else {
        let why = "the loopback, named shared memory and sockets in writable roots are the host's";
        kept.host_services.lower(Level::Partial, why);
    }
    kept
}
