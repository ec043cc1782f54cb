//! pnpm notes its store in `node_modules`, and refuses to go on with another.
//!
//! The packages there are whole files that need no store. So the note names the stand-in while a
//! confined pnpm runs, and the real store again afterwards.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use hedgerow_backend::Description;
use hedgerow_policy::Access;

use super::own_files::{read_limited, replace};
use super::signs::Signs;
use super::stand_in::StandIn;

const NOTE: &str = ".modules.yaml";

/// Where the note may be, and the two stores. Dropping it names the real one.
pub(super) struct Label {
    workspace: PathBuf,
    /// The folders that may hold one, relative to the workspace.
    holders: Vec<PathBuf>,
    real: PathBuf,
    own: PathBuf,
}

impl Drop for Label {
    fn drop(&mut self) {
        self.restore();
    }
}

impl Label {
    /// Names the stand-in now if the command line names pnpm.
    pub(super) fn new(run: &Description, store: &StandIn, signs: &Signs) -> Self {
        let (workspace, rules) = (&run.policy.workspace, &run.policy.paths);
        let holders = run.current_dir.ancestors().map(|project| project.join("node_modules"));
        let holders = holders.filter(|holder| rules.access(&holder.join(NOTE)) == Access::Write);
        let holders = holders.filter_map(|it| it.strip_prefix(workspace).ok().map(Path::to_owned));
        let (workspace, real) = (workspace.clone(), store.named.components().collect());
        let own = run.policy.cache.join(&store.own);
        let label = Self { holders: holders.collect(), workspace, real, own };
        if signs.names(store.tool) {
            label.change(&label.real, &label.own);
        }
        label
    }

    /// Names the real store again.
    pub(super) fn restore(&self) {
        self.change(&self.own, &self.real);
    }

    fn change(&self, from: &Path, to: &Path) {
        for holder in &self.holders {
            // Without it, pnpm itself says what to do.
            let _ = self.change_in(holder, &from.to_string_lossy(), &to.to_string_lossy());
        }
    }

    fn change_in(&self, holder: &Path, from: &str, to: &str) -> io::Result<()> {
        // A link could lead to a place that the command may not write to.
        let mut folder = Dir::open_ambient_dir(&self.workspace, ambient_authority())?;
        for name in holder {
            if !folder.symlink_metadata(name)?.is_dir() {
                return Ok(());
            }
            folder = folder.open_dir(name)?;
        }
        let text = read_limited(&folder, NOTE)?;
        let relabel = |line: &str| match line.trim_start() {
            key if key.starts_with("storeDir:") => line.replacen(from, to, 1),
            // Newer versions write JSON.
            key if key.starts_with("\"storeDir\":") => {
                line.replacen(&from.replace('\\', r"\\"), &to.replace('\\', r"\\"), 1)
            }
            _ => line.to_owned(),
        };
        let changed: String = text.split_inclusive('\n').map(relabel).collect();
        if changed == text { Ok(()) } else { replace(&folder, NOTE, &mut changed.as_bytes()) }
    }
}
