//! The command's environment. Windows ignores the case of its names.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use hedgerow_policy::{BackendName, Folders, Variables};

use super::Plan;

pub(crate) const DEFAULT_EXTENSIONS: &str = ".COM;.EXE;.BAT;.CMD";

/// Variables, in the order that Windows expects of an environment block.
#[derive(Clone, Debug, Default)]
pub(crate) struct Environment(BTreeMap<OsString, (OsString, OsString)>);

impl Environment {
    pub(crate) fn get(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.0.get(&name.as_ref().to_ascii_uppercase()).map(|(_, value)| &**value)
    }

    /// A name that is there already keeps its spelling.
    pub(crate) fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        let name = name.into();
        self.0.entry(name.to_ascii_uppercase()).or_insert((name, OsString::new())).1 = value.into();
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.values().map(|(name, value)| (name, value))
    }

    /// The absolute folders of `PATH`. A relative one would search the workspace.
    pub(crate) fn search_path(&self) -> Vec<PathBuf> {
        let folders = std::env::split_paths(self.get("PATH").unwrap_or_default());
        folders.filter(|folder| folder.is_absolute()).collect()
    }

    fn add_git_setting(&mut self, key: &str, value: impl Into<OsString>) {
        let count = self.get("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse().ok());
        let count = u32::from(count.unwrap_or(0_u16));
        self.set(format!("GIT_CONFIG_KEY_{count}"), key);
        self.set(format!("GIT_CONFIG_VALUE_{count}"), value);
        self.set("GIT_CONFIG_COUNT", (count + 1).to_string());
    }

    /// PowerShell runs no script by default, not even `npm`, and the exception that the user has
    /// made lies in their own registry. A setting that forbids is left behind, since the variable
    /// would also bind PowerShell 7, which has settings of its own.
    pub(crate) fn carry_execution_policy(&mut self, users_own: Option<&str>) {
        let runs_scripts = |policy: &&str| {
            ["RemoteSigned", "Unrestricted", "Bypass"]
                .iter()
                .any(|it| it.eq_ignore_ascii_case(policy))
        };
        if let Some(policy) = users_own.filter(runs_scripts) {
            self.set_default("PSExecutionPolicyPreference", policy);
        }
    }

    /// Windows PowerShell cannot load the modules of PowerShell 7, which takes them off the path
    /// when it starts the older one itself. With Hedgerow in between it does not know to.
    pub(crate) fn leave_out_newer_modules(&mut self) {
        let Some(folders) = self.get("PSModulePath").and_then(OsStr::to_str) else { return };
        let is_newer =
            |name: &str| name == "powershell" || name.starts_with("microsoft.powershell_");
        let older =
            folders.split(';').filter(|folder| !folder.to_lowercase().split('\\').any(is_newer));
        self.set("PSModulePath", older.collect::<Vec<_>>().join(";"));
    }

    pub(crate) fn set_default(&mut self, name: &str, value: impl Into<OsString>) {
        if self.get(name).is_none() {
            self.set(name, value);
        }
    }

    /// Makes the failing `ssh` and `scp` in `stubs` the ones that are found.
    fn lead_with(&mut self, stubs: &Path) {
        let mut path = stubs.as_os_str().to_owned();
        path.extend([";".as_ref(), self.get("PATH").unwrap_or_default()]);
        self.set("PATH", path);
        let extensions =
            self.get("PATHEXT").map_or(DEFAULT_EXTENSIONS.into(), OsStr::to_string_lossy);
        let mut extensions: Vec<&str> = extensions.split(';').collect();
        extensions.retain(|known| !known.eq_ignore_ascii_case(".CMD"));
        self.set("PATHEXT", format!(".CMD;{}", extensions.join(";")));
        self.set("GIT_SSH_COMMAND", "cmd /c exit 1");
    }
}

impl<N: Into<OsString>, V: Into<OsString>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        let mut environment = Self::default();
        variables.into_iter().for_each(|(name, value)| environment.set(name, value));
        environment
    }
}

pub(crate) fn stubs_folder(folders: &Folders) -> PathBuf {
    folders.state.join("denybin")
}

impl Plan<'_> {
    /// Whether `ssh` and `scp` are replaced by stubs that fail.
    pub(crate) fn has_stubs(&self) -> bool {
        let network = &self.policy.network;
        !self.is_elevated && !network.open && !network.may_reach_hosts()
    }

    /// The `described` variables, and those that this back end needs.
    pub(crate) fn environment(&self, backend: BackendName, described: &Variables) -> Environment {
        let policy = self.policy;
        let mut environment: Environment = described.iter().collect();
        environment.set("HEDGEROW", backend.to_string());
        if policy.is_unconfined() {
            return environment;
        }
        if let Some(address) = environment.get("HTTPS_PROXY").filter(|_| !policy.network.open) {
            environment.set("GIT_HTTPS_PROXY", address.to_owned());
        }
        if self.has_stubs() {
            environment.lead_with(&stubs_folder(&policy.folders));
        }
        // Schannel finds no credentials under a restricted token.
        environment.add_git_setting("http.sslBackend", "openssl");
        // Where it cannot find a profile to keep this in, PowerShell uses the current folder.
        environment
            .set_default("PSModuleAnalysisCachePath", policy.cache.join("powershell-modules"));
        if self.is_elevated {
            let mut owned: Vec<&PathBuf> = self.roots().map(|root| &root.path).collect();
            let is_work_tree =
                |path: &&PathBuf| **path != policy.folders.home && !path.ends_with(".git");
            owned.extend(policy.visible.iter().filter(is_work_tree));
            owned.sort();
            owned.dedup();
            for path in owned {
                let path = path.to_string_lossy().replace('\\', "/");
                environment.add_git_setting("safe.directory", format!("{path}/*"));
                environment.add_git_setting("safe.directory", path);
            }
        }
        environment
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_powershell_gets_only_its_own_modules() {
        let older = r"C:\Program Files\WindowsPowerShell\Modules;D:\mine";
        let all = format!(
            r"C:\Users\me\Documents\PowerShell\Modules;c:\program files\powershell\7\Modules;{older}"
        );
        let mut environment: Environment = [("PSModulePath", all)].into_iter().collect();
        environment.leave_out_newer_modules();
        assert_eq!(environment.get("PSModulePath").unwrap(), older);
    }

    #[test]
    fn an_execution_policy_is_carried_only_where_it_lets_scripts_run() {
        let carried = |inherited: &[(&str, &str)], users_own| {
            let mut environment: Environment = inherited.iter().copied().collect();
            environment.carry_execution_policy(users_own);
            environment.get("PSExecutionPolicyPreference").map(OsStr::to_owned)
        };
        assert_eq!(carried(&[], Some("remotesigned")).unwrap(), "remotesigned");
        let of_the_process = [("PSEXECUTIONPOLICYPREFERENCE", "AllSigned")];
        assert_eq!(carried(&of_the_process, Some("Bypass")).unwrap(), "AllSigned");
        for users_own in [None, Some("Restricted"), Some("AllSigned"), Some("Undefined")] {
            assert_eq!(carried(&[], users_own), None);
        }
    }
}
