//! Showing a model what its commands changed.

use std::path::PathBuf;

use hedgerow::history::Selection;
use hedgerow::{Policy, Result};
use serde_json::{Value, json};

use crate::commands::diff::as_json;

/// More would crowd out a model's context.
const MOST_PATHS: usize = 200;
const MOST_PATCH_BYTES: usize = 30_000;

/// What the run `id` changed at or below `paths`, less what `policy` hides.
pub(super) fn of_run(policy: &Policy, id: String, paths: &[PathBuf]) -> Result<Value> {
    let diff = policy.history().diff(&Selection::Run(id.clone()), paths)?;
    let mut visible = diff.filter(|difference| policy.check_read(&difference.path).is_allowed());
    let (mut changes, mut room) = (Vec::new(), MOST_PATCH_BYTES);
    for difference in visible.by_ref().take(MOST_PATHS) {
        let mut change = as_json(&difference);
        match room.checked_sub(change["patch"].as_str().map_or(0, str::len)) {
            Some(left) => room = left,
            None => change["patch"] = "(too long to show with the others)".into(),
        }
        changes.push(change);
    }
    Ok(json!({ "run_id": id, "changes": changes, "changes_omitted": visible.count() }))
}
