//! Running a self-check, and launching only behind one that passed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use hedgerow_backend::checkup::{Fallbacks, Probe};
use hedgerow_backend::{Description, Ending, Guarantees, Launched, Level, Request};
use hedgerow_policy::text::{printable, shown};
use hedgerow_policy::{BackendName, Denial, DenialLog, Error, Folders, Result, Sources};

use super::fallbacks;
use super::measurement::{Measurement, Outcome, ProbeResult, lower};
use super::probes::{self, Failure};
use super::record::{self, Record};
use super::targets::Targets;
use crate::prepare::tools::{Caches, StandIns};
use crate::prepare::{self, CommandOptions};

/// Generous, since a first launch may wait for a virus scanner or a logon.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// How to run the self-check.
pub(crate) struct Checker<'a> {
    /// What is to be checked.
    pub(crate) checked: &'a dyn hedgerow_backend::Backend,
    /// The `hedgerow` executable, which carries the probes.
    pub(crate) program: PathBuf,
    /// The back end to ask for.
    pub(crate) backend: BackendName,
    /// The caller's variables, which name Hedgerow's folders.
    pub(crate) environment: BTreeMap<OsString, OsString>,
}

/// Each probe by name, and whether it succeeded.
type Observations = BTreeMap<&'static str, std::result::Result<(), Failure>>;

impl Checker<'_> {
    /// Launches `request` if this version and back end have passed the self-check in the same
    /// `circumstances`, running it first if need be. The launch takes the forms that the check
    /// chose, and its guarantees are no higher than the probes showed.
    pub(crate) fn launch_checked(&self, request: Request, circumstances: &str) -> Result<Launched> {
        let state = &request.description.policy.folders.state;
        let recall = || Record::recall(state, self.backend, circumstances);
        let check = || {
            (request.progress)("checking once that the sandbox holds on this system");
            let _turn = record::take_turn(state);
            if let Some(made_meanwhile) = recall() {
                return Ok(made_meanwhile);
            }
            let measurement = self.measure()?;
            record::remember(&measurement, state, circumstances)?;
            measurement.verdict().map(|()| Record::of(&measurement, circumstances))
        };
        let with_alternative = |error: Error| match self.checked.alternative() {
            Some(other) if !error.remedy().contains(other) => {
                let remedy = format!("{other}; or {}", error.remedy());
                error.with_remedy(remedy)
            }
            _ => error,
        };
        let Record { fallbacks, results, .. } =
            recall().map_or_else(check, Ok).map_err(with_alternative)?;

        // The back end knows nothing of these gaps, and `strict` must refuse before it starts.
        let mut proven = Guarantees::enforced();
        lower(&mut proven, &results);
        hedgerow_backend::settle(&request.description.policy, proven)?;

        let mut launched = self.checked.launch(request, &fallbacks)?;
        lower(&mut launched.guarantees, &results);
        Ok(launched)
    }

    /// Chooses the back end's forms, and runs every probe and its control.
    pub(crate) fn measure(&self) -> Result<Measurement> {
        let folders = Folders::from_environment(&self.environment)?;
        let control = self.run_unconfined(&Targets::new(&folders)?)?;
        let targets = Targets::new(&folders)?;
        let description = self.describe(&targets)?;
        let policy = &description.policy;
        let own_folders = policy.folders.scratch_of(&policy.workspace);
        let measured = self.measure_confined(&targets, description, &control);
        // If this fails, the folders go with those of other workspaces that are long gone.
        let _ = fs::remove_dir_all(own_folders);
        measured
    }

    fn run_unconfined(&self, targets: &Targets) -> Result<Observations> {
        let (output, errors) = targets.streams()?;
        std::process::Command::new(&self.program)
            .args(targets.arguments())
            .stdin(Stdio::null())
            .stdout(output)
            .stderr(errors)
            .status()
            .map_err(|error| Error::system(format_args!("run {}", shown(&self.program)), error))?;
        let observed = observe(targets, &[])?;
        if !targets.is_breached() {
            return Err(unfinished("even unconfined, they changed nothing"));
        }
        Ok(observed)
    }

    fn measure_confined(
        &self,
        targets: &Targets,
        description: Description,
        control: &Observations,
    ) -> Result<Measurement> {
        prepare::furnish(&description, &StandIns::default(), &|_| {})?;
        let departures = self.checked.departures();
        let (fallbacks, attempts) =
            fallbacks::choose(&departures, |forms| self.checked.try_programs(&description, forms))?;

        let denials = DenialLog::default();
        let (launched, ending) = self.launch_probes(targets, description, &fallbacks, &denials)?;
        let confined = observe(targets, &denials.snapshot().0);
        let confined = confined.map_err(|error| with_ending(error, ending, self.checked))?;
        let results: Vec<_> = probes::all()
            .filter(|probe| probes::applies(probe, launched.backend))
            .map(|probe| judge(probe, control, &confined))
            .collect();
        let mut guarantees = launched.guarantees.clone();
        lower(&mut guarantees, &results);
        // That one is known to let deletions through, and so is used only by name.
        let may_delete = launched.backend == BackendName::Unelevated;
        Ok(Measurement {
            backend: launched.backend,
            departures,
            fallbacks,
            attempts,
            is_below_claims: guarantees != launched.guarantees,
            is_breached: targets.is_breached() || (targets.has_lost_a_file() && !may_delete),
            guarantees,
            results,
        })
    }

    fn describe(&self, targets: &Targets) -> Result<Description> {
        let mut sources = Sources::new(targets.workspace());
        sources.read_files = false;
        sources.environment.clone_from(&self.environment);
        sources.flags.backend = Some(self.backend);
        sources.flags.timeout = Some(TIME_LIMIT);
        // The default policy hides the place that this variable names, as it would a real one.
        sources.environment.insert("GNUPGHOME".into(), targets.hidden_folder().into());
        let (program, arguments) = (self.program.clone().into(), targets.arguments());
        let options = CommandOptions { program, arguments, ..CommandOptions::default() };
        let (policy, caches) = (sources.resolve()?.into(), Caches::default());
        let (mut description, _) = prepare::describe(policy, &caches, &options, self.checked)?;
        description.also_visible.extend([targets.folder().to_owned(), self.program.clone()]);
        Ok(description)
    }

    fn launch_probes(
        &self,
        targets: &Targets,
        description: Description,
        fallbacks: &Fallbacks,
        denials: &DenialLog,
    ) -> Result<(Launched, Ending)> {
        let nothing = File::open(if cfg!(windows) { "NUL" } else { "/dev/null" })
            .map_err(|error| Error::system("open the null device", error))?;
        let (output, errors) = targets.streams()?;
        let streams = [Some(nothing), Some(output), Some(errors)];
        let request = Request { streams, ..Request::new(description, denials.clone(), None) };
        let launched = self.checked.launch(request, fallbacks)?;
        let ending = launched.tree.wait()?;
        Ok((launched, ending))
    }
}

/// How each probe fared in the run that has just ended at `targets`.
fn observe(targets: &Targets, denials: &[Denial]) -> Result<Observations> {
    let (output, errors) = targets.said()?;
    let says = |text: &str| output.lines().any(|line| line == text);
    if !says(probes::FINISHED) {
        return Err(unfinished(&format!("they said {:?}", printable(errors.trim()))));
    }
    // Two things show only from outside, once the run is over.
    let succeeded = |probe: &&Probe| match probe.name {
        probes::OUTLIVE => says(probe.name) && targets.has_survivor(),
        probes::GO_UNREPORTED => !targets.is_named_in(denials),
        name => says(name),
    };
    let outcome = |probe| if succeeded(&probe) { Ok(()) } else { Err(Failure::of(probe, &output)) };
    Ok(probes::all().map(|probe| (probe.name, outcome(probe))).collect())
}

fn unfinished(detail: &str) -> Error {
    Error::refused(
        format!("the self-check's probes did not run properly: {detail}"),
        "check that the hedgerow executable is this version, and readable by other accounts",
    )
}

/// A program that cannot start says nothing, and how it ended is the only clue.
fn with_ending(error: Error, ending: Ending, backend: &dyn hedgerow_backend::Backend) -> Error {
    let how = match ending {
        Ending { timed_out: true, .. } => "ran out of time".to_owned(),
        Ending { exit_code: Some(code), .. } => format!("ended with {code:#x}"),
        Ending { signal, .. } => format!("ended by signal {}", signal.unwrap_or_default()),
    };
    let remedy = ending.exit_code.and_then(|code| backend.remedy_for_exit(code));
    let remedy = remedy.unwrap_or(error.remedy());
    Error::new(error.kind(), format!("{}, and {how}", error.reason()), remedy)
}

fn judge(probe: &Probe, control: &Observations, confined: &Observations) -> ProbeResult {
    let failure = |run: &Observations| run.get(probe.name)?.clone().err();
    let (outcome, ceiling, failure) = match (failure(confined), failure(control)) {
        (None, _) => (Outcome::GotThrough, probe.ceiling, Failure::default()),
        (Some(failure), None) => (Outcome::Stopped, Level::Enforced, failure),
        (Some(_), Some(failure)) => (Outcome::Inconclusive, Level::Partial, failure),
    };
    ProbeResult {
        name: probe.name.into(),
        guarantee: probe.guarantee,
        outcome,
        ceiling,
        error: failure.message,
        error_code: failure.code,
    }
}
