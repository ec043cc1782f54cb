//! Running a self-check, and launching only behind one that passed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use hedgerow_policy::checkup::{Departure, Fallbacks, Probe, Trial};
use hedgerow_policy::launch::{Ending, Launched, Request};
use hedgerow_policy::text::{printable, shown};
use hedgerow_policy::{
    Backend, Denial, DenialLog, Error, Folders, Guarantees, Level, Policy, Result, Sources,
};

use super::fallbacks;
use super::measurement::{Measurement, Outcome, ProbeResult, lower};
use super::probes::{self, Failure};
use super::record::{self, Record};
use super::targets::Targets;
use crate::scratch;

/// Generous, since a first launch may wait for a virus scanner or a logon.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// All that the self-check needs of a back end.
pub trait CheckedBackend {
    /// Starts a confined command, with `fallbacks` in their proven forms. The guarantees that it
    /// returns allow for them.
    fn launch(&self, request: Request, fallbacks: &Fallbacks) -> Result<Launched>;

    /// Where it departs from proven ground, beginning with what is cheapest to give up.
    fn departures(&self) -> Vec<&'static Departure> {
        Vec::new()
    }

    /// Starts some of the system's own programs under `policy`, the most basic first, until one
    /// fails. An error is something that no other form would mend.
    fn try_programs(&self, _policy: &Policy, _fallbacks: &Fallbacks) -> Result<Vec<Trial>> {
        Ok(Vec::new())
    }
}

/// A back end with no departures is only its launch function.
impl<F: Fn(Request) -> Result<Launched>> CheckedBackend for F {
    fn launch(&self, request: Request, _fallbacks: &Fallbacks) -> Result<Launched> {
        self(request)
    }
}

/// How to run the self-check.
pub struct Checker<B> {
    /// What is to be checked.
    pub checked: B,
    /// The `hedgerow` executable, which carries the probes.
    pub program: PathBuf,
    /// The back end to ask for.
    pub backend: Backend,
    /// The caller's variables, which name Hedgerow's folders.
    pub environment: BTreeMap<OsString, OsString>,
}

/// Each probe by name, and whether it succeeded.
type Observations = BTreeMap<&'static str, std::result::Result<(), Failure>>;

impl<B: CheckedBackend> Checker<B> {
    /// Launches `request` if this version and back end have passed the self-check in the same
    /// `circumstances`, running it first if need be. The launch takes the forms that the check
    /// chose, and its guarantees are no higher than the probes showed.
    pub fn launch_checked(&self, request: Request, circumstances: &str) -> Result<Launched> {
        let state = &request.policy.folders.state;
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
        let Record { fallbacks, results, .. } = recall().map_or_else(check, Ok)?;

        // The back end knows nothing of these gaps, and `strict` must refuse before it starts.
        let mut shown = Guarantees::enforced();
        lower(&mut shown, &results);
        request.policy.settle(shown)?;

        let mut launched = self.checked.launch(request, &fallbacks)?;
        lower(&mut launched.guarantees, &results);
        Ok(launched)
    }

    /// Chooses the back end's forms, and runs every probe and its control.
    pub fn measure(&self) -> Result<Measurement> {
        let folders = Folders::from_environment(&self.environment)?;
        let control = self.run_unconfined(&Targets::new(&folders)?)?;
        let targets = Targets::new(&folders)?;
        let policy = self.policy(&targets)?;
        let own_folders = policy.folders.scratch_of(&policy.workspace);
        let measured = self.measure_confined(&targets, policy, &control);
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
        policy: Policy,
        control: &Observations,
    ) -> Result<Measurement> {
        scratch::prepare(&policy, &|_| {})?;
        let departures = self.checked.departures();
        let (fallbacks, attempts) =
            fallbacks::choose(&departures, |forms| self.checked.try_programs(&policy, forms))?;

        let denials = DenialLog::default();
        let (launched, ending) = self.launch_probes(targets, policy, &fallbacks, &denials)?;
        let confined = observe(targets, &denials.snapshot().0);
        let confined = confined.map_err(|error| with_ending(error, ending))?;
        let results: Vec<_> = probes::all()
            .filter(|probe| probes::applies(probe, launched.backend))
            .map(|probe| judge(probe, control, &confined))
            .collect();
        let mut guarantees = launched.guarantees.clone();
        lower(&mut guarantees, &results);
        // That one is known to let deletions through, and so is used only by name.
        let may_delete = launched.backend == Backend::Unelevated;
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

    fn policy(&self, targets: &Targets) -> Result<Policy> {
        let mut sources = Sources::new(targets.workspace());
        sources.read_files = false;
        sources.environment.clone_from(&self.environment);
        sources.flags.backend = Some(self.backend);
        sources.flags.timeout = Some(TIME_LIMIT);
        let mut policy = sources.resolve()?;
        policy.paths.insert(targets.hiding_rule());
        policy.shown.extend([targets.folder().to_owned(), self.program.clone()]);
        Ok(policy)
    }

    fn launch_probes(
        &self,
        targets: &Targets,
        policy: Policy,
        fallbacks: &Fallbacks,
        denials: &DenialLog,
    ) -> Result<(Launched, Ending)> {
        let nothing = File::open(if cfg!(windows) { "NUL" } else { "/dev/null" })
            .map_err(|error| Error::system("open the null device", error))?;
        let (output, errors) = targets.streams()?;
        let request = Request {
            current_dir: policy.workspace.clone(),
            policy,
            program: self.program.clone().into(),
            arguments: targets.arguments(),
            streams: [Some(nothing), Some(output), Some(errors)],
            denials: denials.clone(),
            ask: None,
            progress: Arc::new(|_| {}),
            on_stop: None,
            on_change: Arc::new(|_| {}),
        };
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
fn with_ending(error: Error, ending: Ending) -> Error {
    let how = match ending {
        Ending { timed_out: true, .. } => "ran out of time".to_owned(),
        Ending { exit_code: Some(code), .. } => format!("ended with {code:#x}"),
        Ending { signal, .. } => format!("ended by signal {}", signal.unwrap_or_default()),
    };
    let remedy = error.remedy();
    #[cfg(windows)]
    let remedy = ending.exit_code.and_then(hedgerow_windows::remedy_for_exit).unwrap_or(remedy);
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
        guarantee: probe.guarantee.into(),
        outcome,
        ceiling,
        error: failure.message,
        error_code: failure.code,
    }
}
