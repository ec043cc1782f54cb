//! The variables that depend on the back end: its name, where the temp folder is, and whether
//! clients must be steered to the proxy.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use hedgerow_backend::Description;
use hedgerow_policy::{Access, Variables};

use super::{Mount, Plan};

const TMP: &str = "/tmp";

impl Plan {
    /// All of the command's variables. Init fills in the proxy's port.
    pub(crate) fn environment(&self, description: &Description) -> Variables {
        let mut variables = description.environment.clone();
        variables.insert("HEDGEROW".into(), self.backend.to_string().into());
        if !self.connects_directly() {
            description.steer(&mut variables);
        }
        point_at_temp(self, &mut variables);
        variables
    }
}

fn point_at_temp(plan: &Plan, variables: &mut Variables) {
    let shown_as_tmp = plan.mounts.iter().find_map(|step| match step {
        Mount::Bind { source, target, .. } if target == Path::new(TMP) => Some(source.as_path()),
        _ => None,
    });
    for value in variables.values_mut().filter(|value| Some(Path::new(value)) == shown_as_tmp) {
        *value = TMP.into();
    }
    if plan.limits.rules.access(TMP.as_ref()) != Access::Write
        && let Some(temp) = variables.get(OsStr::new("TMPDIR")).cloned()
    {
        steer_from_tmp(temp, variables);
    }
}

/// These tools ignore `TMPDIR`, and their folders in the host's `/tmp` are the user's.
fn steer_from_tmp(temp: OsString, variables: &mut Variables) {
    // Java joins quoted pieces as a shell does, but has no escapes.
    let quoted = temp.to_string_lossy().replace('\'', r#"'"'"'"#);
    let mut options = OsString::from(format!("-Djava.io.tmpdir='{quoted}' -XX:-UsePerfData"));
    let users = variables.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    if !users.is_empty() {
        options.extend([" ".as_ref(), users.as_os_str()]);
    }
    *users = options;
    // For zsh's here-documents.
    variables.entry("TMPPREFIX".into()).or_insert(Path::new(&temp).join("zsh").into());
    variables.entry("TMUX_TMPDIR".into()).or_insert(temp);
}
