//! The real executable on a machine with the recording `processmodel.dll`.

use std::fs;

use serde_json::Value;

use crate::machine::{Machine, Said};

const MAKE: &str = "run -- cmd /c mkdir made";

/// Windows 11 with no setup, whose container enforces nothing.
fn windows_11() -> Option<Machine> {
    let machine = Machine::new()?;
    fs::create_dir_all(machine.path(r"windows\11")).unwrap();
    Some(machine)
}

/// One whose double refuses enough to pass the self-check, where each of `refused` does not work.
fn checked(refused: &[&str]) -> Option<Machine> {
    let machine = windows_11()?;
    refused.iter().chain(&["outside"]).for_each(|name| machine.fail(name, 1));
    machine.hedgerow("run -- cmd /c exit 0").ends(0, &[]);
    machine.take_calls();
    Some(machine)
}

fn specification(machine: &Machine) -> Vec<String> {
    fs::read_to_string(machine.path("specification")).unwrap().lines().map(Into::into).collect()
}

/// What the last specification says besides its paths.
fn network(machine: &Machine) -> String {
    let kinds = ["capabilities", "proxy", "peer", "egress", "to", "ports"];
    let mut lines = specification(machine);
    lines.retain(|line| kinds.contains(&line.split(' ').next().unwrap()));
    lines.join("; ").replace("capabilities registryRead,learningModeLogging", "usual")
}

fn reported(machine: &Machine, words: &str) -> (Said, Value) {
    let said = machine.hedgerow(&format!("run --report report.json {words}"));
    let report = fs::read(machine.home.workspace().join("report.json")).unwrap();
    (said, serde_json::from_slice(&report).unwrap_or_else(|_| panic!("no report for {words}")))
}

/// The parts share one machine, since its self-check takes most of the time.
#[test]
fn with_no_setup_auto_runs_commands_in_a_container() {
    let Some(machine) = checked(&[]) else { return };
    it_detects_creates_launches_and_closes_in_order(&machine);
    refused_paths_join_the_report(&machine);
    the_folders_above_a_hidden_path_cannot_be_moved(&machine);
    each_failure_says_what_failed_and_starts_nothing(&machine);
    a_command_runs_without_its_trace(&machine);
    msys_programs_are_sent_to_setup(&machine);

    machine.hedgerow("run --net on -- cmd /c exit 0").ends(0, &[]);
    let open = "usual,internetClient,privateNetworkClientServer,networkLoopback; peer MXC-Loopback; egress allow";
    assert_eq!(network(&machine), open);
    machine.hedgerow("uninstall").ends(0, &[]);
    assert!(!machine.home.path.join(r"AppData\Local\hedgerow").exists());
}

fn it_detects_creates_launches_and_closes_in_order(machine: &Machine) {
    let workspace = machine.home.workspace();
    fs::create_dir(workspace.join(".claude")).unwrap();
    fs::create_dir(machine.home.path.join(".ssh")).unwrap();
    let (said, report) = reported(machine, "--host-port 5432 -- cmd /c echo %HEDGEROW% & exit 7");
    said.ends(7, &["container"]);
    assert_eq!(report["backend"], "container");

    let calls = machine.take_calls();
    let mut calls = Vec::from_iter(calls.0.lines());
    let desktop = calls.remove(4);
    assert!(desktop.contains(";;;AC)") && desktop.ends_with("S:(ML;;NW;;;LW)"), "{desktop}");
    // The whole list, so no access list was edited either.
    let expected = [
        "IsApiSetImplemented api-win-appmodel-processmodel~securityenvironment",
        "IsProcessSecurityEnvironmentVersionSupported 1",
        "QueryProcessSecurityEnvironmentSupport",
        "IsApiSetImplemented api-win-appmodel-processmodel~learningmodetrace",
        "CreateProcessSecurityEnvironment flags=0",
        "StartLearningModeTrace",
        "CreateProcessW confined suspended",
        "AssignProcessToJobObject",
        "ResumeThread",
        "StopLearningModeTrace",
        "CloseLearningModeTrace",
        "CloseProcessSecurityEnvironment idle",
    ];
    assert_eq!(calls, expected);

    let (given, home) = (specification(machine), machine.home.path.display());
    for line in [
        "version 1.1",
        "limits win32k=0 ui=0x3de",
        r"enumerate C:\",
        r"read C:\windows",
        &format!(r"write {home}\workspace"),
        &format!(r"read {home}\workspace\.claude"),
        &format!(r"deny {home}\.ssh"),
    ] {
        assert!(given.iter().any(|given| given == line), "{line}: {given:#?}");
    }
    let loopback = "usual,networkLoopback; peer MXC-Loopback; egress deny; to /8 127.0.0.0; to /128 ::1; ports 5432-5432; ";
    let network = network(machine);
    assert!(network.starts_with(loopback) && network.ends_with("ports 49152-65535"), "{network}");
}

fn refused_paths_join_the_report(machine: &Machine) {
    let outside = machine.home.path.join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(machine.home.workspace().join(".env"), "secret").unwrap();
    let work = r"-- cmd /c type .env & echo x>..\outside\file";
    machine.fail("busy", 2);
    let (said, report) = reported(machine, &format!("--hide .env {work}"));
    machine.fail("busy", 0);
    assert!(!said.text.contains("secret") && !outside.join("file").exists(), "{said:?}");
    let denials = report["denials"].as_array().unwrap();
    let denial = |action| denials.iter().find(|denial| denial["action"] == action).unwrap();
    assert_eq!(denials.len(), 2, "{denials:?}");
    assert_eq!(denial("read")["rule"], "hidden by your rule");
    assert_eq!(denial("write")["target"], outside.join("file").to_str().unwrap());
    assert_eq!(denial("write")["count"], 1);

    let remedy = denial("write")["remedy"].as_str().unwrap().replace(['\'', '"'], "");
    machine.hedgerow(&format!("run {remedy} {work}")).ends(0, &["secret"]);
    assert!(outside.join("file").exists());

    let (_, report) = reported(machine, "--protect absent -- cmd /c mkdir absent");
    assert!(report["denials"][0]["rule"].as_str().unwrap().contains("has been created"));
}

/// Wine does keep Windows' rules for sharing an open file.
fn the_folders_above_a_hidden_path_cannot_be_moved(machine: &Machine) {
    let workspace = machine.home.workspace();
    fs::create_dir(workspace.join("config")).unwrap();
    fs::write(workspace.join(r"config\key"), "").unwrap();
    for (options, is_moved) in [(r"--hide config\key", false), ("", true)] {
        machine.hedgerow(&format!("run {options} -- cmd /c ren config moved"));
        assert_eq!(workspace.join("moved").exists(), is_moved);
    }
}

fn each_failure_says_what_failed_and_starts_nothing(machine: &Machine) {
    for (function, error, code, phrase) in [
        ("CreateProcessSecurityEnvironment", 87, 125, "create the process security environment"),
        ("CreateProcessSecurityEnvironment", 0x8000_4001, 125, "switched off in this build"),
        ("handle", 1, 125, "Windows gave no handle"),
        ("attribute", 50, 125, "start the command"),
        ("CreateProcessW", 1260, 126, "policy forbids it"),
        ("AssignProcessToJobObject", 50, 125, "start the command"),
    ] {
        machine.take_calls();
        machine.fail(function, error);
        machine.hedgerow(MAKE).ends(code, &[phrase]);
        machine.fail(function, 0);
        let calls = machine.take_calls();
        let [started, closed] = ["StartLearning", "CloseProcess"].map(|it| calls.to(it).len());
        assert!(started == closed && calls.to("CloseLearning").len() == started, "{calls:?}");
        assert!(calls.to("ResumeThread").is_empty() && calls.to("CreateProcessW un").is_empty());
    }
    assert!(!machine.home.workspace().join("made").exists());
}

fn a_command_runs_without_its_trace(machine: &Machine) {
    for function in ["StopLearningModeTrace", "OpenTraceW"] {
        machine.fail(function, 5);
        machine.hedgerow("run -- cmd /c exit 3").ends(3, &[]);
        machine.fail(function, 0);
        let calls = machine.take_calls().0;
        assert!(calls.ends_with("CloseLearningModeTrace\nCloseProcessSecurityEnvironment idle\n"));
    }
    machine.fail("StartLearningModeTrace", 5);
    let (said, report) = reported(machine, "-- cmd /c exit 3");
    machine.fail("StartLearningModeTrace", 0);
    said.ends(3, &[]);
    let note = report["guarantees"]["denials_seen"]["note"].as_str().unwrap();
    assert!(note.contains("did not start"), "{note}");
}

fn msys_programs_are_sent_to_setup(machine: &Machine) {
    for name in ["bash.exe", "msys-2.0.dll"] {
        fs::write(machine.home.workspace().join(name), "msys-2.0.dll").unwrap();
    }
    machine.hedgerow(r"run -- .\bash").ends(125, &["MSYS", "container", "`hedgerow setup`"]);
}

#[test]
fn each_departure_falls_back_where_windows_does_not_bear_it() {
    let refused = ["listed-ports", "private-desktop", "learningmodetrace"];
    let Some(machine) = checked(&refused) else { return };
    let (said, report) = reported(&machine, "-- cmd /c exit 0");
    said.ends(0, &[]);
    assert_eq!(network(&machine), "capabilities registryRead; egress deny");
    let calls = machine.take_calls();
    assert!(calls.to("CreateDesktopW").is_empty() && calls.to("StartLearning").is_empty());
    let note = |name: &str| report["guarantees"][name]["note"].as_str().unwrap();
    assert!(note("host_services").contains("read your screen"));
    assert!(note("denials_seen").contains("does not tell of refused writes"));

    machine.hedgerow("run --allow-host example.com -- cmd /c exit 0").ends(0, &[]);
    let proxied = "capabilities registryRead,privateNetworkClientServer,networkLoopback; proxy http://127.0.0.1:";
    assert!(network(&machine).starts_with(proxied) && !network(&machine).contains("egress"));
    machine.hedgerow("run --host-port 5432 -- cmd /c exit 0").ends(125, &["port 5432 alone"]);
    machine.hedgerow("plan").ends(0, &["listed-ports", "private-desktop"]);
}

#[test]
fn a_container_that_enforces_nothing_is_refused() {
    let Some(machine) = windows_11() else { return };
    machine.hedgerow(MAKE).ends(125, &["container back end confines nothing", "`hedgerow setup`"]);
    assert!(!machine.home.workspace().join("made").exists());
}

#[test]
fn without_all_of_the_api_auto_names_setup() {
    let Some(machine) = windows_11() else { return };
    for (lacking, value, cause) in [
        ("api-ms-win-core-apiquery-l2-1-0.dll", 126, "an update of Windows 11"),
        ("securityenvironment", 1, "an update of Windows 11"),
        ("processmodel.dll", 126, "processmodel.dll"),
        ("IsProcessSecurityEnvironmentVersionSupported", 5, "its version is unknown"),
        ("version-1.1", 1, "lacks version 1.1"),
        ("QueryProcessSecurityEnvironmentSupport", 5, "what it supports is unknown"),
        ("support", 0x1, "cannot deny or enumerate"),
        ("support", 0x4, "cannot deny or enumerate"),
    ] {
        machine.fail(lacking, value);
        machine.hedgerow(MAKE).ends(125, &["not set up", "`hedgerow setup`"]);
        machine.hedgerow("run --backend container -- cmd").ends(125, &[cause, "`hedgerow setup`"]);
        machine.fail(lacking, 0);
    }
    assert!(machine.calls().to("CreateProcess").is_empty());
    assert!(!machine.home.workspace().join("made").exists());
}

#[test]
fn after_setup_auto_is_elevated_and_codexs_mxc_is_the_container() {
    let Some(machine) = windows_11() else { return };
    let backend = || {
        let plan = machine.hedgerow("plan --json").ends(0, &[]).text;
        serde_json::from_str::<Value>(&plan).unwrap()["backend"].clone()
    };
    assert_eq!(backend(), "container");
    machine.administer("").ends(0, &[]);
    assert_eq!(backend(), "elevated");
    fs::write(machine.home.path.join("config.toml"), "[windows]\nsandbox = 'mxc'").unwrap();
    machine.hedgerow(r"plan --json --codex-config ..\config.toml").ends(0, &[r#""container""#]);
    fs::remove_file(machine.installation().join("enrolment.json")).unwrap();
    machine.hedgerow("plan").ends(125, &["setup is broken"]);
}
