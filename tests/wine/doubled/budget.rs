//! A job's limits, and the administrator's policy. Wine enforces no limit, so the doubles record
//! them, and speak for the job.

use std::fs;

use serde_json::{Value, json};

use crate::machine::{Machine, Said};
use crate::puppet;

/// `JOB_OBJECT_MSG_ACTIVE_PROCESS_LIMIT` and `JOB_OBJECT_MSG_JOB_MEMORY_LIMIT`.
const TOO_MANY_PROCESSES: u32 = 3;
const TOO_MUCH_MEMORY: u32 = 10;

/// One on which the self-check passes.
fn machine() -> Option<Machine> {
    Machine::set_up().inspect(|machine| machine.fail("outside", 1))
}

/// Runs the puppet's `act`, and returns what was said with the report.
fn run(machine: &Machine, options: &str, act: &str) -> (Said, Value) {
    let (report, program) = (machine.home.path.join("report.json"), puppet::program());
    let command = format!("{} {} {act}", program.display(), puppet::FLAG);
    let said =
        machine.hedgerow(&format!("run {options} --report {} -- {command}", report.display()));
    (said, serde_json::from_slice(&fs::read(report).unwrap()).unwrap_or_default())
}

#[test]
fn the_job_gets_the_limits_and_tells_of_a_breach() {
    let Some(machine) = machine() else { return };
    for backend in ["elevated", "unelevated"] {
        machine.fail("job-message", 0);
        let options = format!("--backend {backend} --memory 100M --processes 20");
        let (said, report) = run(&machine, &options, "exit 0");
        said.ends(0, &[]);
        // Besides the two limits: kill on close, and die on an unhandled exception.
        let set = "flags=0x2608 memory=100 processes=20";
        assert_eq!(machine.take_calls().to("SetInformationJobObject"), [set]);
        assert_eq!(report["limits"]["memory"]["level"], "enforced");
        let usage = json!({ "peak_memory_bytes": 7 << 20, "processor_time_ms": 3000 });
        assert_eq!(report["usage"], usage);
        for (message, remedy) in
            [(TOO_MUCH_MEMORY, "--memory 200M"), (TOO_MANY_PROCESSES, "--processes 40")]
        {
            machine.fail("job-message", message);
            run(&machine, &options, "sleep").0.ends(137, &[remedy]);
            machine.take_calls();
        }
    }
    run(&machine, "", "exit 0").0.ends(0, &[]);
    assert_eq!(machine.calls().to("SetInformationJobObject").len(), 0);
    machine.fail("job-limits", 5);
    run(&machine, "--memory 100M", "exit 0").0.ends(125, &["cannot limit the command's job"]);
}

#[test]
fn a_command_that_fills_the_disk_is_ended() {
    let Some(machine) = machine() else { return };
    let started = machine.home.workspace().join("count");
    for (options, written, words) in
        [("--disk 50M", 60, "--disk 100M"), ("", 102_300, "the last of the machine's disk space")]
    {
        machine.fail("written", 0);
        let _ = fs::remove_file(&started);
        std::thread::scope(|scope| {
            let running = scope.spawn(|| run(&machine, options, "count").0);
            // By then it has run for long enough to be watched.
            while !running.is_finished() && !started.metadata().is_ok_and(|it| it.len() > 300) {
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
            machine.fail("written", written);
            running.join().unwrap().ends(137, &[words]);
        });
    }
}

#[test]
fn an_administrators_policy_that_the_user_can_change_stops_every_run() {
    let Some(machine) = machine() else { return };
    machine.hedgerow("plan").ends(0, &[]);
    let folder = machine.path(r"Program Files\Hedgerow");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("policy.toml"), "mode = 'read-only'").unwrap();
    machine.hedgerow("run -- cmd /c exit").ends(125, &["cannot rely on", "can be changed by S-1-"]);
}
