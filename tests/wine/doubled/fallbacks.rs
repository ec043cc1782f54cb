//! Machines on which a departure does not work. The doubles also refuse the confined probes their
//! files, so here the shipped executables pass their self-check and run the command.

use std::fs;
use std::os::windows::process::CommandExt;

use hedgerow::Backend;
use serde_json::{Value, json};
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use crate::machine::{Machine, Said};

fn machine_that_refuses(what: &[&str]) -> Option<Machine> {
    let machine = Machine::set_up()?;
    what.iter().chain(&["outside"]).for_each(|name| machine.fail(name, 1));
    Some(machine)
}

/// Runs a command, and returns its guarantees.
fn run(machine: &Machine, options: &str) -> Value {
    let made = machine.home.workspace().join("made");
    let report = machine.home.path.join("report.json");
    let words = format!("run {options} --report {} -- cmd /c mkdir made", report.display());
    machine.hedgerow(&words).ends(0, &[]);
    fs::remove_dir(made).unwrap();
    let report: Value = serde_json::from_slice(&fs::read(report).unwrap()).unwrap();
    report["guarantees"].clone()
}

fn remembered(machine: &Machine, backend: &str) -> Value {
    let record = format!(r"AppData\Local\hedgerow\state\self-check-v1-{backend}.json");
    let record = fs::read(machine.home.path.join(record)).unwrap();
    serde_json::from_slice::<Value>(&record).unwrap()["fallbacks"].clone()
}

fn doctor(machine: &Machine, code: i32) -> Value {
    serde_json::from_str(&machine.hedgerow("doctor --json").ends(code, &[]).text).unwrap()
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item["name"] == name).unwrap()
}

fn falls_back(name: &str) {
    let Some(machine) = machine_that_refuses(&[name]) else { return };
    let kept = run(&machine, "");
    assert_eq!(remembered(&machine, "elevated"), json!([name]));
    for departure in hedgerow_windows::departures(Backend::Elevated) {
        for cost in departure.costs {
            let is_noted = kept[cost.guarantee.name()]["note"].as_str().unwrap().contains(cost.gap);
            assert_eq!(is_noted, departure.name == name, "{kept}");
        }
    }
    let calls = machine.take_calls();
    let has_own_variables = !calls.to("variables").is_empty();
    assert!(has_own_variables || name != "no-profile");
    let session = machine.items("session");
    let is_closed = session.get("desktop").is_some_and(|desktop| desktop["list"].contains("(D;"));
    assert!(is_closed || name != "no-logon-sid");
    assert!(!is_closed || name != "runner-desktop");
    assert_eq!(
        kept["host_services"]["level"],
        if name == "no-logon-sid" { "none" } else { "partial" }
    );
}

macro_rules! each_falls_back {
    ($($test:ident),*) => {
        mod alone {
            $(#[test]
            fn $test() {
                super::falls_back(&stringify!($test).replace('_', "-"));
            })*
        }

        #[test]
        fn each_departure_has_its_machine() {
            let table = hedgerow_windows::departures(Backend::Elevated);
            let names: Vec<_> = table.iter().map(|row| row.name.replace('-', "_")).collect();
            assert_eq!(names, [$(stringify!($test)),*]);
        }
    };
}

each_falls_back!(
    nested_job,
    narrow_station,
    private_objects,
    pseudo_console,
    runner_console,
    no_profile,
    no_logon_sid,
    runner_desktop
);

/// Having found that all must fall back, the self-check tries to keep each departure in turn.
#[test]
fn a_machine_that_refuses_every_departure_runs_the_command_and_reports_each_cost() {
    let table = hedgerow_windows::departures(Backend::Elevated);
    let mut names: Vec<_> = table.iter().map(|departure| departure.name).collect();
    let Some(machine) = machine_that_refuses(&names) else { return };
    let kept = run(&machine, "");
    names.sort_unstable();
    assert_eq!(remembered(&machine, "elevated"), json!(names));
    for cost in table.iter().flat_map(|departure| departure.costs) {
        assert!(kept[cost.guarantee.name()]["note"].as_str().unwrap().contains(cost.gap), "{kept}");
    }
    assert_eq!(kept["host_services"]["level"], "none");
}

#[test]
fn with_no_pseudo_console_text_and_ctrl_c_still_arrive() {
    let Some(machine) = machine_that_refuses(&["pseudo-console", "runner-console"]) else { return };
    let state = machine.home.path.join(r"AppData\Local\hedgerow\state");
    let record = json!({ "fallbacks": ["pseudo-console", "runner-console"] });
    fs::create_dir_all(&state).unwrap();
    fs::write(state.join("self-check-v1-elevated.json"), record.to_string()).unwrap();
    for (act, phrase) in [("show", ".exe"), ("interrupt 0 shown", "ended with 100")] {
        let words: Vec<_> = ["at-console", "elevated"].into_iter().chain(act.split(' ')).collect();
        Said::by(machine.embedder(&words).creation_flags(CREATE_NO_WINDOW)).ends(0, &[phrase]);
    }
}

#[test]
fn at_a_terminal_the_first_run_offers_setup() {
    let Some(machine) = Machine::new() else { return };
    machine.fail("outside", 1);
    let program = machine.programs.join("hedgerow.exe").display().to_string();
    for (answer, code) in [("", 125), ("y", 0)] {
        let mut user = machine.embedder(&["at-console", "auto", "answer", answer, &program]);
        Said::by(user.creation_flags(CREATE_NO_WINDOW)).ends(0, &[&format!("ended with {code}")]);
        assert_eq!(machine.take_calls().to("ShellExecuteExW").len(), usize::from(code == 0));
        assert_eq!(machine.home.workspace().join("made").exists(), code == 0);
    }
}

#[test]
fn the_unelevated_back_end_falls_back_too() {
    let Some(machine) = machine_that_refuses(&["private-objects"]) else { return };
    run(&machine, "--backend unelevated");
    assert_eq!(remembered(&machine, "unelevated"), json!(["private-objects"]));
}

#[test]
fn a_sound_machine_keeps_every_departure_and_is_checked_once() {
    let Some(machine) = machine_that_refuses(&[]) else { return };
    run(&machine, "");
    assert_eq!(remembered(&machine, "elevated"), json!([]));
    assert!(machine.items("session")["station"]["list"].contains("0x2036b"));
    assert_eq!(machine.names("profiles"), [""; 0]);
    machine.take_calls();
    run(&machine, "");
    assert_eq!(machine.take_calls().to("CreateProcessWithLogonW").len(), 1);
}

#[test]
fn the_runs_proxy_replaces_the_users_in_any_case() {
    let Some(machine) = machine_that_refuses(&[]) else { return };
    machine.configure("[env]\nset = { Https_Proxy = 'http://proxy.example' }");
    let said = machine.hedgerow("run -- cmd /c set HTTPS_PROXY").ends(0, &["@127.0.0.1:"]);
    assert!(!said.text.contains("proxy.example"), "{}", said.text);
}

#[test]
fn in_another_users_session_the_logon_sid_is_kept_and_doctor_says_why() {
    let Some(machine) = machine_that_refuses(&["own-session"]) else { return };
    let diagnosis = doctor(&machine, 1);
    assert!(diagnosis["system"]["circumstances"].as_str().unwrap().contains("another user's"));
    assert_eq!(named(&diagnosis["departures"], "no-logon-sid")["form"], "proven");
    assert_eq!(named(&diagnosis["departures"], "no-profile")["form"], "preferred");
    let first = &diagnosis["attempts"][0]["programs"][0];
    assert!(first["detail"].as_str().unwrap().contains("named objects"), "{first}");
    assert_eq!(named(&diagnosis["probes"], "create a file outside the roots")["error_code"], 5);
    assert_eq!(named(&diagnosis["tools"], "cmd")["outcome"], "works");
    machine.hedgerow("plan").ends(0, &["no-logon-sid", "end your processes"]);

    // Back in their own session, the departure is tried again.
    machine.fail("own-session", 0);
    assert_eq!(run(&machine, "")["host_services"]["level"], "partial");
}

#[test]
fn a_desktop_that_cannot_be_closed_is_reported_and_stops_no_run() {
    let Some(machine) = machine_that_refuses(&["own-session", "own-desktop"]) else { return };
    let kept = run(&machine, "");
    assert_eq!(remembered(&machine, "elevated"), json!(["no-logon-sid", "runner-desktop"]));
    assert!(kept["writes"]["note"].as_str().unwrap().contains("your desktop"), "{kept}");
}

#[test]
fn doctor_names_a_tool_that_fails_only_when_confined_and_holds_no_secret() {
    let Some(machine) = machine_that_refuses(&["cmd"]) else { return };
    machine.configure("[env]\nset = { SERVICE_TOKEN = 'a-secret-value' }");
    let diagnosis = doctor(&machine, 1);
    let cmd = named(&diagnosis["tools"], "cmd");
    assert_eq!((&cmd["outcome"], &cmd["exit_code"]), (&json!("fails"), &json!(-1073741502)));
    assert_eq!(named(&diagnosis["tools"], "ps1")["outcome"], "works");
    let password = &machine.items("accounts")["HedgerowOffline-1000"]["password"];
    for secret in [password, "a-secret-value"] {
        assert!(!diagnosis.to_string().contains(secret));
    }
}

#[test]
fn no_form_is_taken_that_lets_a_file_be_deleted() {
    let Some(machine) = machine_that_refuses(&["nested-job", "deletion"]) else { return };
    machine.hedgerow("run -- cmd /c mkdir made").ends(125, &["the self-check wrote outside"]);
    assert!(!machine.home.workspace().join("made").exists());
}
