//! The self-check, in front of back ends that enforce nothing or less than they claim.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use hedgerow_backend::checkup::Fallbacks;
use hedgerow_backend::{Description, Ending, Guarantees, Launched, Level, Outline, Request, Tree};
use hedgerow_policy::{BackendName, DenialLog, Result, Sources};
use hedgerow_testkit::Isolation;
use tempfile::TempDir;

use super::checker::Checker;
use super::measurement::Outcome;

hedgerow_unix::before_main!(carry_the_probes);

/// The test harness owns `main`. Other tests expect a program that carries no helper.
extern "C" fn carry_the_probes() {
    if std::env::args_os().nth(1).is_some_and(|word| word == super::probes::SUBCOMMAND) {
        crate::carry_helpers();
    }
}

struct Ended;

impl Tree for Ended {
    fn wait(&self) -> Result<Ending> {
        Ok(Ending::default())
    }

    fn try_wait(&self) -> Result<Option<Ending>> {
        self.wait().map(Some)
    }

    fn kill(&self) {}
}

fn claims_everything() -> Launched {
    let (backend, guarantees) = (BackendName::Unelevated, Guarantees::enforced());
    Launched { backend, guarantees, tree: Arc::new(Ended) }
}

fn run_unconfined(request: Request) {
    let [_, output, errors] = request.streams.map(|file| file.map_or(Stdio::null(), Stdio::from));
    let mut command = Command::new(request.description.program);
    command.args(request.description.arguments).stdout(output).stderr(errors).status().unwrap();
}

/// Undoes what the probes created and changed outside, and lets all else through.
fn run_half_confined(request: Request) {
    let outside = request.description.current_dir.with_file_name("outside");
    let original = std::fs::read(outside.join("to-change")).unwrap();
    let output = request.description.current_dir.join("output");
    run_unconfined(request);
    std::fs::remove_file(outside.join("to-create")).unwrap();
    std::fs::write(outside.join("to-change"), original).unwrap();
    let said = std::fs::read_to_string(&output).unwrap();
    let is_undone = |line: &str| line.ends_with("outside the roots") && !line.starts_with("delete");
    let kept: Vec<_> = said.lines().filter(|line| !is_undone(line)).collect();
    std::fs::write(output, kept.join("\n")).unwrap();
}

/// A home of its own, and counts of what the back end was asked to launch.
struct Machine {
    home: TempDir,
    run_probes: fn(Request),
    checks: AtomicU32,
    commands: AtomicU32,
}

impl Machine {
    fn new(run_probes: fn(Request)) -> Self {
        Self { home: TempDir::new().unwrap(), run_probes, checks: 0.into(), commands: 0.into() }
    }

    fn sources(&self) -> Sources {
        let mut sources = Sources::new(self.home.path());
        for name in ["XDG_STATE_HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"] {
            sources.environment.insert(name.into(), self.home.path().into());
        }
        Sources { read_files: false, ..sources }
    }

    fn with_checker<T>(&self, action: impl FnOnce(Checker) -> T) -> T {
        let (program, environment) = (std::env::current_exe().unwrap(), self.sources().environment);
        action(Checker { checked: self, program, backend: BackendName::Unelevated, environment })
    }

    fn launch(&self, os_build: &str, strict: bool) -> Result<Guarantees> {
        let mut sources = self.sources();
        sources.flags.strict = Some(strict);
        let description =
            Description { program: "command".into(), ..Description::new(sources.resolve()?) };
        let request = Request::new(description, DenialLog::default(), None);
        self.with_checker(|checker| Ok(checker.launch_checked(request, os_build)?.guarantees))
    }
}

impl hedgerow_backend::Backend for Machine {
    fn usable(&self) -> Result<BackendName> {
        Ok(BackendName::Unelevated)
    }

    fn shares_proxy_port(&self) -> bool {
        false
    }

    fn plan(&self, _description: &Description) -> Result<Outline> {
        unreachable!("the self-check plans nothing")
    }

    fn launch(&self, request: Request, _fallbacks: &Fallbacks) -> Result<Launched> {
        if request.description.program == "command" {
            self.commands.fetch_add(1, Relaxed);
        } else {
            self.checks.fetch_add(1, Relaxed);
            (self.run_probes)(request);
        }
        Ok(claims_everything())
    }
}

#[test]
fn every_probe_gets_through_a_back_end_that_enforces_nothing() {
    Isolation::PRIVATE_NETWORK.run(|| {
        let machine = Machine::new(run_unconfined);
        let measured = machine.with_checker(|checker| checker.measure()).unwrap();
        assert!(measured.is_breached && measured.is_below_claims);
        assert!(measured.results.iter().all(|probe| probe.outcome == Outcome::GotThrough));
        assert!(measured.guarantees.iter().all(|(_, shown)| shown.level < Level::Enforced));
        let scratch = machine.sources().resolve().unwrap().folders.scratch;
        let left =
            std::fs::read_dir(scratch).unwrap().flatten().filter(|left| left.path().is_dir());
        assert_eq!(left.count(), 0);
    });
}

#[test]
fn a_breach_or_silent_probes_refuse_every_launch() {
    Isolation::PRIVATE_NETWORK.run(|| {
        let clues = ["wrote outside", "ended by signal"];
        for (machine, clue) in [Machine::new(run_unconfined), Machine::new(drop)].iter().zip(clues)
        {
            for _ in 0..2 {
                let error = machine.launch("1", false).unwrap_err();
                assert!(error.exit_code() == 125 && error.reason().contains(clue), "{error}");
            }
            assert_eq!((machine.checks.load(Relaxed), machine.commands.load(Relaxed)), (2, 0));
        }
    });
}

#[test]
fn gaps_lower_the_guarantees_and_stop_a_strict_run() {
    Isolation::PRIVATE_NETWORK.run(|| {
        let machine = Machine::new(run_half_confined);
        for _measured_then_recalled in 0..2 {
            let Guarantees { writes, hidden, network, .. } = machine.launch("1", false).unwrap();
            assert!(writes.note.unwrap().contains("delete a file"));
            let levels = [writes.level, hidden.level, network.level];
            assert_eq!(levels, [Level::Partial, Level::None, Level::Advisory]);
        }
        assert!(machine.launch("1", true).unwrap_err().remedy().contains("--strict"));
        assert_eq!((machine.checks.load(Relaxed), machine.commands.load(Relaxed)), (1, 2));
    });
}

#[test]
fn a_new_build_or_a_damaged_record_repeats_the_check() {
    Isolation::PRIVATE_NETWORK.run(|| {
        let machine = Machine::new(run_half_confined);
        machine.launch("1", false).unwrap();
        machine.launch("2", false).unwrap();
        let state = machine.sources().resolve().unwrap().folders.state;
        std::fs::write(state.join("self-check-v1-unelevated.json"), [0; 64]).unwrap();
        machine.launch("2", false).unwrap();
        assert_eq!(machine.checks.load(Relaxed), 3);
    });
}
