//! What the check after a run set aside, in a few lines.

use hedgerow::text::{printable, shell_word};
use hedgerow::{Report, SetAside};

const MOST_SHOWN: usize = 10;

/// One entry for each file, with a last one counting those that did not fit. Safe to print.
pub(crate) fn summary(report: &Report) -> Vec<String> {
    let (shown, rest) = report.set_aside.split_at(report.set_aside.len().min(MOST_SHOWN));
    let more = format!("{} more set aside; --report FILE lists them", rest.len());
    shown.iter().map(entry).chain((!rest.is_empty()).then_some(more)).collect()
}

fn entry(SetAside { path, kept_at, reason, .. }: &SetAside) -> String {
    let (what, advice) = match kept_at {
        Some(kept_at) => (
            format!("set aside {path}, which {reason}"),
            format!("to keep it: read {}, and move it back yourself", shell_word(kept_at)),
        ),
        None => (format!("{path} {reason}"), "read it before you use that folder".to_owned()),
    };
    format!("{}\n  {}", printable(&what), printable(&advice))
}
