//! What a run changed, in a few words.

use hedgerow::Report;
use hedgerow::history::{Run, RunKind, Summary};
use hedgerow::text::{printable, shell_word, shown};

/// Such as `2 created, 1 deleted`.
pub(crate) fn counts(summary: &Summary) -> String {
    let Summary { created, modified, deleted, not_kept, .. } = summary;
    let all = [
        (created, "created"),
        (modified, "modified"),
        (deleted, "deleted"),
        (not_kept, "not kept"),
    ];
    let parts =
        all.iter().filter(|(count, _)| **count > 0).map(|(count, word)| format!("{count} {word}"));
    Vec::from_iter(parts).join(", ")
}

/// What `run` was, on one line that is safe to print.
pub(crate) fn title(run: &Run) -> String {
    let words = Vec::from_iter(run.words.iter().map(|word| shell_word(word))).join(" ");
    printable(&match run.kind {
        RunKind::Edit => format!("an agent's edit of {words}"),
        RunKind::Undo => format!("undo of {words}"),
        RunKind::Redo => format!("redo, taking back {words}"),
        _ => words,
    })
}

/// Says which files the command deleted that git cannot bring back, if there are any.
pub(crate) fn losses(report: &Report) -> Option<String> {
    let (id, changes) = report.run_id.as_ref().zip(report.changes.as_ref())?;
    let count = Some(changes.deleted_beyond_git).filter(|count| *count > 0)?;
    let mut names = Vec::from_iter(changes.examples_beyond_git.iter().map(|path| shown(path)));
    let more = count.saturating_sub(names.len() as u64);
    names.extend((more > 0).then(|| format!("and {more} more")));
    Some(format!(
        "the command deleted {count} {} that git cannot bring back: {}\n  \
         if that was a mistake: `hedgerow undo {id}`, in the user's own terminal",
        if count == 1 { "file" } else { "files" },
        names.join(", "),
    ))
}
