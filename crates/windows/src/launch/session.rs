//! Who the user is, and what setup has left for them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hedgerow_backend::checkup::{Fallbacks, record_file};
use hedgerow_policy::{BackendName, Error, Policy, Result, Variables};

use crate::acl::Journal;
use crate::acl::manager::AclManager;
use crate::plan::environment::Environment;
use crate::plan::{Plan, Principals, ssh};
use crate::plumbing::failed;
use crate::runner::client::Runner;
use crate::runner::protocol::Order;
use crate::security::Sid;
use crate::setup::enrolment::{Enrolment, Installation, Role};
use crate::win32::token::Token;
use crate::win32::{Windows, system, units};

pub(super) struct Session {
    pub(super) installation: Installation,
    /// As stored, whether or not the rest of the setup is sound.
    pub(super) enrolment: Option<Enrolment>,
}

pub(super) fn installation_of(user: Sid) -> Result<Installation> {
    let program_files = system::known_folder(system::PROGRAM_FILES).and_then(dunce::canonicalize);
    Ok(Installation::new(&program_files.map_err(failed("find Program Files"))?, user))
}

pub(crate) fn current_user() -> Result<Sid> {
    Token::own().and_then(|token| token.user()).map_err(failed("find out who you are"))
}

/// Where Windows keeps itself and the programs that are for everyone.
pub(super) fn system_folders() -> Vec<PathBuf> {
    let ids =
        [system::WINDOWS, system::PROGRAM_FILES, system::PROGRAM_FILES_X86, system::PROGRAM_DATA];
    ids.into_iter().filter_map(|id| system::known_folder(id).ok()).collect()
}

/// The proven forms that the last self-check of `backend` chose, if there has been one.
pub fn remembered_fallbacks(state: &Path, backend: BackendName) -> Fallbacks {
    #[derive(serde::Deserialize)]
    struct Record {
        fallbacks: Fallbacks,
    }
    let json = std::fs::read(record_file(state, backend)).unwrap_or_default();
    serde_json::from_slice(&json).map(|record: Record| record.fallbacks).unwrap_or_default()
}

impl Session {
    pub(super) fn open() -> Result<Self> {
        let installation = installation_of(current_user()?)?;
        Ok(Self { enrolment: installation.stored(&Windows), installation })
    }

    /// The unelevated back end lets commands delete the user's files, so it is used only by name.
    pub(super) fn backend(&self, requested: BackendName) -> Result<BackendName> {
        if requested == BackendName::Unelevated {
            return Ok(requested);
        }
        self.installation.enrolment(&Windows)?.map(|_| BackendName::Elevated).ok_or_else(not_set_up)
    }

    /// Its guarantees are those of the filters that setup left.
    pub(super) fn plan<'a>(
        &self,
        policy: &'a Policy,
        also_visible: &[PathBuf],
        backend: BackendName,
    ) -> Result<Plan<'a>> {
        let plan = Plan::new(policy, also_visible, backend, &ssh::paths(&policy.folders.home))?;
        let filters = self.enrolment.as_ref().map_or(plan.filters, |own| own.departures.form());
        Ok(Plan { filters, ..plan })
    }

    pub(super) fn enrolled(&self) -> Result<&Enrolment> {
        self.enrolment.as_ref().ok_or_else(not_set_up)
    }

    pub(super) fn principals(&self) -> Principals {
        let accounts = self.enrolment.as_ref().map(|enrolment| enrolment.accounts.clone());
        Principals { user: self.installation.user.clone(), accounts }
    }

    pub(super) fn start_runner(
        &self,
        state: &Path,
        role: Role,
        fallbacks: &Fallbacks,
    ) -> Result<Runner> {
        let account = (role, self.enrolled()?.number);
        Runner::start(
            &Journal::new(&Windows, state),
            &self.installation,
            account,
            (&self.principals(), fallbacks),
        )
    }

    /// Lends `work` a manager of the journal in `state`. Where a file needs its owner's help,
    /// `running` is asked first, and the other accounts are logged on only then.
    pub(super) fn with_acls<T>(
        &self,
        state: &Path,
        running: Option<(Role, Arc<Runner>)>,
        progress: &dyn Fn(&str),
        work: impl FnOnce(&mut AclManager<Windows>) -> T,
    ) -> T {
        let mut idle = Role::BOTH.to_vec();
        idle.retain(|role| running.as_ref().is_none_or(|(busy, _)| busy != role));
        let mut runners: Vec<Arc<Runner>> = running.into_iter().map(|(_, runner)| runner).collect();
        let mut ask_owner = |path: &Path| {
            let unlocks = |runner: &Arc<Runner>| runner.ask(&Order::Unlock(units(path))).is_ok();
            let mut is_unlocked = runners.iter().any(unlocks);
            while !is_unlocked && let Some(role) = idle.pop() {
                let fallbacks = remembered_fallbacks(state, BackendName::Elevated);
                if let Ok(runner) = self.start_runner(state, role, &fallbacks).map(Arc::new) {
                    is_unlocked = unlocks(&runner);
                    runners.push(runner);
                }
            }
        };
        let (journal, enrolled) = (Journal::new(&Windows, state), self.principals());
        work(&mut AclManager {
            journal: &journal,
            enrolled: &enrolled,
            ask_owner: &mut ask_owner,
            progress,
        })
    }
}

fn not_set_up() -> Error {
    Error::refused(
        "Hedgerow is not set up on this machine, and without that a command could delete your files",
        "run `hedgerow setup` once, which asks for an administrator's consent",
    )
}

/// The plan's variables, with what only this machine's registry can add.
pub(super) fn environment(plan: &Plan, backend: BackendName, described: &Variables) -> Environment {
    let mut environment = plan.environment(backend, described);
    if plan.is_elevated {
        environment.carry_execution_policy(system::execution_policy().as_deref());
    }
    environment
}
