//! Logging an account on, and the runner's side of a run.

use std::collections::BTreeSet;
use std::fs;
use std::os::windows::process::CommandExt;

use hedgerow_testkit::PATIENCE;
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use crate::machine::{Calls, Machine, Said, names_in};
use crate::sandbox::{eventually, family};
use crate::win32::Process;

/// The details of `hedgerow plan`'s steps of `kind`.
fn planned(machine: &Machine, backend: &str, kind: &str) -> Vec<String> {
    let plan = machine.hedgerow(&format!("plan --json --backend {backend}")).ends(0, &[]);
    let plan: serde_json::Value = serde_json::from_str(&plan.text).unwrap();
    let steps = plan["steps"].as_array().unwrap().iter().filter(|step| step["kind"] == kind);
    steps.map(|step| step["detail"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_network_rule_picks_the_account() {
    let Some(machine) = Machine::set_up() else { return };
    let runner = machine.installation().join("hedgerow-runner.exe");
    for (settings, account, tries) in [("", "Offline", 1), ("network.access = true", "Online", 0)] {
        machine.configure(settings);
        machine.run().ends(0, &[]);
        let calls = machine.take_calls();
        let logon = format!("Hedgerow{account}-1000 profile=0 {}", runner.display());
        assert_eq!(calls.to("CreateProcessWithLogonW"), [logon]);
        assert_eq!(calls.to(r"desktop WinSta0\hedgerow-runner-").len(), 1);
        let closed =
            calls.to("connect").into_iter().filter(|port| port.parse::<u16>().unwrap() < 49152);
        assert_eq!(closed.count(), tries);
    }
}

#[test]
fn the_token_and_the_entries_are_the_planned_ones() {
    let Some(machine) = Machine::set_up() else { return };
    fs::create_dir(machine.home.workspace().join(".git")).unwrap();
    let offline = &machine.items("accounts")["HedgerowOffline-1000"]["sid"];
    for backend in ["unelevated", "elevated"] {
        Said::by(&mut machine.embedder(&["embed", backend, "exit", "0"])).ends(0, &[]);
        let (calls, sids) = (machine.take_calls(), planned(&machine, backend, "sid"));
        // DISABLE_MAX_PRIVILEGE, LUA_TOKEN and WRITE_RESTRICTED.
        let [made] = calls.to("CreateRestrictedToken flags=0xd deny-only=")[..] else {
            panic!("{calls:?}")
        };
        let (deny_only, restricting) = made.split_once("restricting=").unwrap();
        let is_logon = |sid: &str| sid.starts_with("S-1-5-5-");
        let (logons, others): (Vec<_>, Vec<_>) =
            restricting.split(',').partition(|sid| is_logon(sid));
        // Under Wine the runner holds its caller's logon SID, as it may on Windows.
        let is_elevated = backend == "elevated";
        assert_eq!((is_logon(deny_only), logons.is_empty()), (is_elevated, is_elevated), "{made}");
        assert_eq!(others.contains(&&**offline), is_elevated);
        let expected: Vec<&str> = sids.iter().filter_map(|step| step.split(' ').next()).collect();
        let unplanned = others.iter().filter(|sid| !expected.contains(sid)).count();
        assert_eq!((others.len(), unplanned), (expected.len(), 1), "all but the run's own: {made}");

        let git = machine.home.workspace().join(".git").display().to_string();
        let root = format!("  write {}", machine.home.workspace().display());
        let rule = sids.iter().find_map(|step| step.strip_suffix(&root)).unwrap();
        let entry = format!("(D;OICI;0xd0156;;;{rule})");
        assert!(planned(&machine, backend, "ace").iter().any(|step| step.contains(&entry)));
        let written = calls.to(&format!(r"SetKernelObjectSecurity \\?\{git} "));
        // The same mask, as Wine spells it.
        assert!(
            written
                .iter()
                .any(|list| list.contains(&format!("(D;OICI;DCLCRPDTCRSDWDWO;;;{rule})"))),
            "{written:?}"
        );
    }
}

#[test]
fn both_ends_close_themselves_before_the_command_starts() {
    let Some(machine) = Machine::set_up() else { return };
    let embedder = machine.embedder(&["embed", "elevated", "exit", "0"]).spawn().unwrap();
    let caller = embedder.id();
    assert!(embedder.wait_with_output().unwrap().status.success());
    let (calls, group) = (machine.calls(), &machine.items("groups")["HedgerowUsers-1000"]["sid"]);
    let user = machine.installation().file_name().unwrap().display().to_string();
    let runner = calls.to("runner")[0];
    let order = [
        format!("SetKernelObjectSecurity process {caller} D:(D;;0x1fffff;;;{group})"),
        "CreateProcessWithLogonW".to_owned(),
        format!(
            "SetKernelObjectSecurity process {runner} D:P(A;;GA;;;SY)(A;;GA;;;{user})(A;;RC;;;OW)\n"
        ),
        "CreateRestrictedToken".to_owned(),
    ];
    let places =
        order.map(|call| calls.0.find(&call).unwrap_or_else(|| panic!("{call}: {}", calls.0)));
    assert!(places.is_sorted());
}

#[test]
fn a_killed_runner_takes_the_tree_and_is_reported() {
    let Some(machine) = Machine::set_up() else { return };
    let mut embedder = machine.embedder(&["embed", "elevated", "family"]).spawn().unwrap();
    let (_input, family) = (embedder.stdin.take(), family(embedder.stdout.take().unwrap()));
    Process::open(machine.calls().to("runner")[0]).kill();
    let output = embedder.wait_with_output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(said.contains("hedgerow-runner.exe ended with 0x9"), "{said}");
    assert!(family.iter().all(|member| member.ends_within(PATIENCE)));
}

#[test]
fn a_killed_caller_takes_the_runner() {
    let Some(machine) = Machine::set_up() else { return };
    let mut embedder = machine.embedder(&["embed", "elevated", "family"]).spawn().unwrap();
    let (_input, mut tree) = (embedder.stdin.take(), family(embedder.stdout.take().unwrap()));
    tree.push(Process::open(machine.calls().to("runner")[0]));
    embedder.kill().unwrap();
    embedder.wait().unwrap();
    assert!(tree.iter().all(|member| member.ends_within(PATIENCE)));
}

#[test]
fn the_pseudo_console_is_closed_answered_and_resized() {
    let Some(machine) = Machine::set_up() else { return };
    let mut embedder = machine.embedder(&["at-console", "elevated", "resize"]);
    let embedder = embedder.creation_flags(CREATE_NO_WINDOW).spawn().unwrap();
    eventually(|| machine.calls().to("ResizePseudoConsole") == ["61x17"]);
    assert_eq!(machine.calls().to("answer"), ["\x1b[3;5R", "\x1b[?61c"]);
    fs::write(machine.home.workspace().join("resized"), "").unwrap();
    assert!(embedder.wait_with_output().unwrap().status.success());

    let calls = machine.calls();
    let before_the_command =
        Calls(calls.0.split("CreateRestrictedToken").next().unwrap().to_owned());
    let closings = before_the_command.to("SetKernelObjectSecurity process");
    let closed = closings.iter().filter_map(|line| line.split_once(" D:P")).map(|(id, _)| id);
    assert_eq!(closed.collect::<BTreeSet<_>>().len(), 3, "the runner and both consoles' hosts");
}

/// Wine's one user owns every file, so here the record of the setup calls that the account.
#[test]
fn what_an_account_creates_is_taken_over_or_set_aside() {
    let Some(machine) = Machine::set_up() else { return };
    let user = machine.installation().file_name().unwrap().display().to_string();
    let (record, workspace) =
        (machine.installation().join("enrolment.json"), machine.home.workspace());
    let offline = &machine.items("accounts")["HedgerowOffline-1000"]["sid"];
    fs::write(&record, fs::read_to_string(&record).unwrap().replace(offline, &user)).unwrap();
    fs::write(workspace.join("earlier"), "").unwrap();

    Said::by(&mut machine.embedder(&["embed", "elevated", "write", "locked", ".mcp.json"]))
        .ends(0, &[]);
    let names = [".mcp.json.set-aside-1", "locked"];
    assert_eq!(names_in(&workspace), [names[0], "earlier", names[1]]);
    let calls = machine.calls();
    let mut taken = calls.to(&format!(r"owner \\?\{}\", workspace.display()));
    taken.sort();
    assert_eq!(taken, names.map(|name| format!("{name} {user}")), "found by the watch alone");
    assert_eq!(calls.to("CreateProcessWithLogonW").len(), 1, "unlocked by the run's own runner");
}

#[test]
fn each_logon_error_has_its_cause_and_remedy() {
    let Some(machine) = Machine::set_up() else { return };
    for (error, attempts, phrases) in [
        (5, 1, ["may not run", "AppLocker"]),
        (1056, 5, ["Secondary Logon", "try again"]),
        (1385, 1, ["log on locally", "Allow log on locally"]),
        (1907, 1, ["expired", "hedgerow setup"]),
        (1909, 1, ["locked out", "hedgerow setup"]),
    ] {
        machine.fail("logon", error);
        machine.hedgerow("run cmd").ends(125, &phrases);
        assert_eq!(machine.take_calls().to("CreateProcessWithLogonW").len(), attempts, "{error}");
    }
}

#[test]
fn a_bad_password_is_tried_once_until_setup_mends_it() {
    let Some(machine) = Machine::set_up() else { return };
    fs::write(machine.path(r"accounts\HedgerowOffline-1000\password"), "changed").unwrap();
    for _ in 0..2 {
        machine.run().ends(125, &["error 1326", "hedgerow setup"]);
    }
    assert_eq!(machine.take_calls().to("CreateProcessWithLogonW").len(), 1);
    machine.administer("").ends(0, &[]);
    machine.run().ends(0, &[]);
}

#[test]
fn a_broken_setup_is_an_error_and_never_a_weaker_sandbox() {
    let Some(machine) = Machine::set_up() else { return };
    let write = || Said::by(&mut machine.embedder(&["embed", "auto", "write", "made"]));
    let made = machine.home.workspace().join("made");

    machine.configure("network.host_ports = [5432]");
    write().ends(125, &["hedgerow setup --port 5432"]);
    machine.configure("");
    fs::remove_dir_all(machine.path("filters")).unwrap();
    write().ends(125, &["no filter blocks the offline account", "it connected", "hedgerow setup"]);
    let runner = machine.installation().join("hedgerow-runner.exe");
    fs::copy(r"C:\Windows\System32\cmd.exe", &runner).unwrap();
    write().ends(125, &["hedgerow-runner.exe does not match", "hedgerow setup"]);
    fs::remove_file(runner).unwrap();
    write().ends(125, &["hedgerow-runner.exe", "hedgerow setup"]);
    assert!(!made.exists());

    machine.administer("").ends(0, &[]);
    write().ends(0, &[]);
    assert!(made.exists());
}

#[test]
fn the_users_execution_policy_reaches_the_account() {
    let Some(machine) = Machine::set_up() else { return };
    for has_exception in [false, true] {
        machine.fail("exception", has_exception.into());
        let said = Said::by(&mut machine.embedder(&["embed", "elevated", "variables"]))
            .ends(0, &["PSModuleAnalysisCachePath="]);
        assert_eq!(said.text.contains("PSExecutionPolicyPreference=RemoteSigned"), has_exception);
    }
}
