//! Entering one run in its workspace's history.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hedgerow_backend::{Description, Ending};
use hedgerow_history::{Outcome, Recorder, Scope, Store, Summary};
use hedgerow_policy::history::{Notice, key};
use hedgerow_policy::text::{printable, shown};
use hedgerow_policy::{
    Access, DenialLog, Error, ErrorKind, HistoryMethod, Policy, Reason, SetAside, looks_secret,
};

/// How much of a command line, and how many of its denials, the log holds.
const MOST_CHARACTERS: usize = 4096;
const MOST_DENIALS: usize = 50;
/// A shorter value is likelier to be an ordinary word than a credential.
const SHORTEST_SECRET: usize = 8;

/// One run's part of the history. Beginning it touches no file, unless it takes a snapshot.
pub(crate) struct Recording(Mutex<State>);

#[derive(Default)]
struct State {
    recorder: Option<Recorder>,
    has_snapshot: bool,
    account: Account,
}

/// What the report says of the history.
#[derive(Clone, Default)]
pub(crate) struct Account {
    pub(crate) run_id: Option<String>,
    pub(crate) changes: Option<Summary>,
    pub(crate) problem: Option<String>,
}

impl Recording {
    pub(crate) fn begin(description: &Description, progress: &dyn Fn(&str)) -> Self {
        let policy = &*description.policy;
        let mut state = State::default();
        match store_for(policy) {
            Ok(None) => {}
            Ok(Some(store)) => {
                let shared = Arc::clone(&description.policy);
                let mut recorder = Recorder::new(
                    store,
                    move || scope(&shared),
                    policy.history,
                    words(description),
                );
                state.has_snapshot = !cfg!(target_os = "linux")
                    || policy.unsupervised
                    || policy.history.method == HistoryMethod::Snapshot;
                if state.has_snapshot {
                    recorder.take_snapshot(progress);
                }
                state.recorder = Some(recorder);
            }
            Err(why) => state.account.problem = Some(why),
        }
        Self(Mutex::new(state))
    }

    pub(crate) fn wants_notices(&self) -> bool {
        let state = self.state();
        state.recorder.is_some() && !state.has_snapshot
    }

    pub(crate) fn hear(&self, notices: &[Notice], progress: &dyn Fn(&str)) {
        let state = &mut *self.state();
        match (notices, &mut state.recorder) {
            (_, None) => {}
            ([Notice::Enclosed], recorder) => *recorder = None,
            ([Notice::Unwatched], Some(recorder)) => {
                state.has_snapshot = true;
                recorder.take_snapshot(progress);
            }
            (_, Some(recorder)) => recorder.hear(notices),
        }
    }

    /// See [`Recorder::look_during`].
    pub(crate) fn look_during(&self, other_work: impl FnOnce() -> bool + Send) {
        if let Some(recorder) = &mut self.state().recorder {
            recorder.look_during(other_work);
        }
    }

    /// Once the command and all that it started are gone. Later calls give the same account.
    pub(crate) fn finish(
        &self,
        ending: Ending,
        log: &DenialLog,
        set_aside: &[SetAside],
    ) -> Account {
        let state = &mut *self.state();
        if let Some(mut recorder) = state.recorder.take() {
            let store = recorder.store().clone();
            // What has been set aside is the run's work under another name.
            let kept = set_aside.iter().filter_map(|it| it.kept_at.as_deref().map(Path::new));
            for path in kept.filter(|_| !state.has_snapshot) {
                recorder.hear(&[Notice::New(key(store.workspace(), path).into())]);
            }
            let (mut denials, omitted) = log.snapshot();
            let rest = denials.split_off(denials.len().min(MOST_DENIALS));
            let denials_omitted = omitted + rest.iter().map(|denial| denial.count).sum::<u64>();
            let Ending { exit_code, signal, timed_out, .. } = ending;
            let recorded =
                recorder.finish(Outcome { exit_code, signal, timed_out, denials, denials_omitted });
            state.account = Account {
                changes: recorded.id.is_some().then_some(recorded.summary),
                run_id: recorded.id,
                problem: recorded.problem.map(|error| failure(&store, &error).to_string()),
            };
        }
        state.account.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Where runs under `policy` are recorded, if they are, or why they cannot be.
pub(crate) fn store_for(policy: &Policy) -> Result<Option<Store>, String> {
    // Inside a run the history is out of reach, and the outer run records all changes.
    if policy.history.method == HistoryMethod::Off || std::env::var_os("HEDGEROW").is_some() {
        return Ok(None);
    }
    let real = policy.paths.real_path(policy.folders.history());
    if real.starts_with(&policy.workspace) {
        return Err(format!(
            "no history is kept, since it would lie in the workspace, at {}. Use a project's folder \
             as the workspace, or `--history off`",
            shown(&real)
        ));
    }
    if Store::is_cramped() {
        return Err(
            "no history is kept, since `ulimit -f` allows only small files. Raise it, or use \
                    `--history off`"
                .to_owned(),
        );
    }
    Ok(Some(Store::of(&policy.folders, &policy.workspace)))
}

/// What commands may change, less their temp and cache folders. A hidden file is never read.
pub(crate) fn scope(policy: &Policy) -> Scope {
    let mut roots = policy.other_recorded_roots();
    roots.push(policy.workspace.clone());
    let inside = roots.iter().flat_map(|root| {
        let own = policy.paths.closest(root).filter(|rule| rule.path == *root);
        own.into_iter().chain(policy.paths.below(root))
    });
    let rules = inside.map(|rule| {
        let is_work = !matches!(rule.reason, Reason::Temp | Reason::Cache);
        (key(&policy.workspace, &rule.path).into(), rule.access == Access::Write && is_work)
    });
    // Protected, but a supervisor lets git replace them.
    let vetted =
        policy.vetted_configs.iter().filter(|path| policy.paths.access(path) != Access::Hidden);
    let rules = rules.chain(vetted.map(|path| (key(&policy.workspace, path).into(), true)));
    let top = ("".into(), policy.paths.access(&policy.workspace) == Access::Write);
    Scope::new([top].into_iter().chain(rules))
}

pub(crate) fn failure(store: &Store, error: &io::Error) -> Error {
    let remedy = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "make room there",
        io::ErrorKind::FileTooLarge => "raise it in your config.toml",
        _ => "make that folder writable",
    };
    let (folder, cause) = (shown(store.folder()), printable(&error.to_string()));
    Error::new(
        ErrorKind::System,
        format!(
            "undo may not bring everything back: cannot write the history in {folder}: {cause}"
        ),
        format!("{remedy}, or use `--history off`"),
    )
}

/// The command line, with a variable's name in place of each credential that a shell put there.
fn words(description: &Description) -> Vec<String> {
    let Description { policy, program, arguments, environment, .. } = description;
    let dropped = policy.dropped_secrets.iter();
    let dropped = dropped.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
    let passed = environment.iter().filter(|(name, value)| {
        let is_in = |word: &std::ffi::OsString| {
            value.len() >= SHORTEST_SECRET
                && word.to_string_lossy().contains(&*value.to_string_lossy())
        };
        arguments.iter().any(is_in) && looks_secret(name, value)
    });
    let passed =
        passed.map(|(name, value)| (name.display().to_string(), value.display().to_string()));
    let secrets: Vec<_> =
        dropped.chain(passed).filter(|(_, it)| it.len() >= SHORTEST_SECRET).collect();
    let (mut words, mut room) = (Vec::new(), MOST_CHARACTERS);
    for word in [program].into_iter().chain(arguments) {
        let mut word = word.to_string_lossy().into_owned();
        for (name, value) in &secrets {
            word = word.replace(value, &format!("${name}"));
        }
        let Some(left) = room.checked_sub(word.chars().count() + 1) else {
            words.push(word.chars().take(room).chain(['…']).collect());
            break;
        };
        room = left;
        words.push(word);
    }
    words
}
