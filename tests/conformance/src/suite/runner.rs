//! Giving each scenario a process and a folder of its own, and counting the results.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::time::Instant;

use hedgerow_testkit::PATIENCE;

use crate::scenario::{Scenario, Verdict};
use crate::world::executable;
use crate::{OPTIONS, sized};

pub(crate) fn run(all: &[Scenario]) -> ExitCode {
    let stage = stage();
    let is_chosen = |name: &str| {
        OPTIONS.filters.is_empty() || OPTIONS.filters.iter().any(|filter| name.contains(filter))
    };
    let (part, parts) = (OPTIONS.part[0].get(), OPTIONS.part[1].get());
    // What the others expect rests on the pins.
    let is_in_part =
        |position: usize, name: &str| position % parts == part - 1 || name.contains("pinned");
    let queue = Mutex::new(all.iter().enumerate().filter(|(position, Scenario { name, .. })| {
        is_chosen(name) && is_in_part(*position, name)
    }));
    let verdicts = Mutex::new(Vec::new());
    let work = || {
        while let Some((position, scenario)) = { queue.lock().unwrap().next() } {
            let (verdict, said) = run_one(stage.path(), position, scenario);
            let is_notable =
                OPTIONS.verbose || matches!(verdict, Verdict::Skipped | Verdict::Failed);
            if verdict != Verdict::Passed && is_notable {
                println!("{}: {}: {}", verdict.label(), scenario.name, said.trim());
            }
            verdicts.lock().unwrap().push(verdict);
        }
    };
    std::thread::scope(|scope| {
        // Scenarios spend about half of their time waiting.
        for _ in 0..2 * std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });

    let verdicts = verdicts.into_inner().unwrap();
    let count = |wanted| verdicts.iter().filter(|&&verdict| verdict == wanted).count();
    let counts = Verdict::ALL.map(|verdict| format!("{} {}", count(verdict), verdict.label()));
    let setup = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    println!("conformance {setup}: {}", counts.join(", ").to_lowercase());
    let has_forbidden_skips = hedgerow_testkit::skips_fail() && count(Verdict::Skipped) > 0;
    ExitCode::from(u8::from(
        verdicts.is_empty() || count(Verdict::Failed) > 0 || has_forbidden_skips,
    ))
}

/// A folder with copies of the executables, where any user can reach them. It is not in `/tmp`,
/// which a back end may replace, nor in the profile, which Windows' sandbox accounts cannot read.
fn stage() -> tempfile::TempDir {
    let this = std::env::current_exe().unwrap();
    let parent = if cfg!(windows) { this.parent().unwrap() } else { Path::new("/var/tmp") };
    let stage = tempfile::Builder::new().prefix("hr").tempdir_in(parent).unwrap();
    let beside_this = |name| this.with_file_name(executable(name));
    let hedgerow = OPTIONS.hedgerow.clone().unwrap_or_else(|| beside_this("hedgerow"));
    let mut programs = vec![(hedgerow.clone(), "hedgerow")];
    programs.extend(["conformance", "probe"].map(|name| (beside_this(name), name)));
    if cfg!(windows) {
        let helpers = ["hedgerow-setup", "hedgerow-runner"];
        programs.extend(helpers.map(|name| (hedgerow.with_file_name(executable(name)), name)));
    }
    for (from, name) in programs {
        fs::copy(&from, stage.path().join(executable(name))).unwrap_or_else(|error| {
            panic!("cannot copy {}: {error}; run `cargo build --workspace`", from.display())
        });
    }
    #[cfg(unix)]
    fs::set_permissions(stage.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    stage
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn run_one(stage: &Path, position: usize, scenario: &Scenario) -> (Verdict, String) {
    let folder = stage.join(position.to_string());
    fs::create_dir(&folder).unwrap();
    let log_path = folder.with_extension("log");
    let log = File::create(&log_path).unwrap();
    let mut command = Command::new(stage.join(executable("conformance")));
    command.args(std::env::args_os().skip(1)).arg("--scenario").arg(position.to_string());
    command.arg(&folder).current_dir(&folder);
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
    #[cfg(target_os = "linux")]
    crate::sys::linux::set_apart(&mut command, &folder, scenario.equipment);

    let mut child = command.spawn().unwrap();
    // Far above any scenario's needs, even under emulation.
    let (started, limit) = (Instant::now(), PATIENCE * sized(3, 20));
    while child.try_wait().unwrap().is_none() && started.elapsed() < limit {
        crate::world::pause(started);
    }
    child.kill().unwrap();
    let status = child.wait().unwrap();
    let said = String::from_utf8_lossy(&fs::read(log_path).unwrap()).into_owned();
    match Verdict::ALL.into_iter().find(|&verdict| status.code() == Some(verdict as i32)) {
        Some(verdict) => (verdict, said),
        None => (Verdict::Failed, format!("{status} after {:.0?}\n{said}", started.elapsed())),
    }
}
