//! Tools' folders: a command sees what the user has, can add to it, and never changes the real thing.
//!
//! A back end that can shows each folder copy-on-write, at its own path, through a *shadow*.
//! Otherwise a variable leads the tool to a *stand-in* in the workspace's cache folder, which
//! mirrors what the command needs.

mod arrangement;
mod lockfiles;
mod mirror;
mod own_files;
mod places;
mod pnpm;
mod redacted;
mod signs;
mod stand_in;
mod table;
mod tool;

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use hedgerow_backend::Description;
use hedgerow_policy::text::shown;
use hedgerow_policy::{Mode, Policy, Variables};

pub(super) use arrangement::Shadowing;
use signs::Signs;
use stand_in::StandIn;

/// The caller's variables, which say where the tools' folders are.
#[derive(Default)]
pub(crate) struct Caches {
    /// `None` where tools are left alone.
    inherited: Option<Variables>,
}

/// The stand-ins that one command is led to.
#[derive(Default)]
pub(crate) struct StandIns {
    list: Mutex<Vec<StandIn>>,
    pnpm_label: OnceLock<pnpm::Label>,
}

impl Caches {
    pub(crate) fn new(policy: &Policy, inherited: &Variables) -> Self {
        let is_confined = policy.mode != Mode::DangerFullAccess;
        Self { inherited: is_confined.then(|| inherited.clone()) }
    }

    /// Gives each tool that has none of the `stand_ins` yet a shadow or a new one. Changes no file.
    pub(super) fn arrange(
        &self,
        description: &mut Description,
        shadowing: Shadowing,
        stand_ins: &StandIns,
    ) {
        if let Some(inherited) = &self.inherited {
            arrangement::arrange(description, inherited, shadowing, &mut stand_ins.list());
        }
    }
}

impl StandIns {
    /// Brings up to date those that the command may use. Where that fails the tool can still
    /// download, so the run goes on.
    pub(super) fn refresh(&self, description: &Description, progress: &dyn Fn(&str)) {
        let (signs, policy) = (Signs::new(description), &description.policy);
        for stand_in in self.list().iter_mut() {
            if std::mem::take(&mut stand_in.is_due)
                && let Err(error) = stand_in.refresh(&signs, policy, progress)
            {
                progress(&format!("cannot mirror {}: {error}", shown(&stand_in.real)));
            }
            #[cfg(unix)]
            if let Err(error) = stand_in.link_hedgerows_state(policy) {
                progress(&format!("cannot mirror {}: {error}", shown(&stand_in.real)));
            }
            if stand_in.tool.variable == table::PNPM_STORE_VARIABLE {
                self.pnpm_label.get_or_init(|| pnpm::Label::new(description, stand_in, &signs));
            }
        }
        for file in &policy.redacted_files {
            if let Err(error) = redacted::write(file, policy) {
                let original = shown(&file.original);
                progress(&format!("cannot pass on the settings in {original}: {error}"));
            }
        }
    }

    /// Leaves the project fit for the user's own tools, once the command has ended.
    pub(crate) fn finish(&self) {
        self.pnpm_label.get().into_iter().for_each(pnpm::Label::restore);
    }

    fn list(&self) -> MutexGuard<'_, Vec<StandIn>> {
        self.list.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
