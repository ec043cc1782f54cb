//! The options that say which runs and paths are meant, shared by `diff` and `undo`.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use hedgerow::history::{History, Selection};
use hedgerow::settings::parse_duration;
use hedgerow::{Error, Result};

use crate::options::Workspace;

/// Fewer digits are too easily a file's name.
const SHORTEST_ID: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Chosen {
    #[command(flatten)]
    workspace: Workspace,

    /// Take every run from WHEN on: a run's id, or a duration such as 30m or 2h
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,

    /// A run's id [default: the latest run that changed something], and paths to keep to
    #[arg(value_name = "RUN|PATH")]
    words: Vec<PathBuf>,

    /// Paths, even if one looks like a run's id
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Chosen {
    pub(crate) fn resolve(&self) -> Result<(History, Selection, Vec<PathBuf>)> {
        let here = self.workspace.real_path()?;
        let history = History::around(&here)?;
        let first =
            self.words.first().and_then(|word| word.to_str()).filter(|it| looks_like_id(it));
        let id = match first {
            // A short one, such as `face`, is a path unless some run's id starts so.
            Some(word) if word.len() < 8 || here.join(word).exists() => {
                history.runs()?.iter().any(|run| run.id.starts_with(word)).then_some(word)
            }
            other => other,
        };
        let selection = match (id, &self.since) {
            (None, None) => Selection::Latest,
            (Some(id), None) => Selection::Run(id.to_owned()),
            (None, Some(when)) => since(when)?,
            (Some(_), Some(_)) => {
                return Err(Error::settings("a run and --since are both given", "give only one"));
            }
        };
        let paths = self.words.iter().skip(usize::from(id.is_some())).chain(&self.paths);
        Ok((history, selection, paths.map(|path| here.join(path)).collect()))
    }
}

fn looks_like_id(word: &str) -> bool {
    (SHORTEST_ID..=8).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn since(when: &str) -> Result<Selection> {
    match parse_duration(when) {
        Ok(age) => Ok(Selection::Since(SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH))),
        Err(_) if looks_like_id(when) => Ok(Selection::SinceRun(when.to_owned())),
        Err(_) => Err(Error::settings(
            format!("{when:?} is neither a run nor a duration"),
            "give --since an id from `hedgerow log`, or a duration such as 90s, 30m, 2h or 1d",
        )),
    }
}
