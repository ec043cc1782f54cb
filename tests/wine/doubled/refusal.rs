//! Wine accepts a restricted token and enforces nothing. The self-check has to notice.

use serde_json::Value;

use crate::executables::hedgerow;
use crate::machine::Machine;

#[test]
fn the_shipped_executable_refuses_to_run_anything() {
    let Some(Machine { home, .. }) = Machine::new() else { return };
    let made = home.workspace().join("made");
    for options in ["", "--quiet --mode read-only", "--mode danger-full-access"] {
        hedgerow(&home, &format!("run --backend unelevated {options} -- cmd /c mkdir made"))
            .ends(125, &["the self-check wrote outside", "unelevated"]);
        assert!(!made.exists());
    }
    let mut control = std::process::Command::new("cmd");
    control.args(["/c", "mkdir", "made"]).current_dir(home.workspace()).status().unwrap();
    assert!(made.exists());
}

#[test]
fn without_setup_the_default_back_end_runs_nothing() {
    let Some(machine) = Machine::new() else { return };
    for words in
        ["run -- cmd /c mkdir made", "run --mode danger-full-access cmd /c mkdir made", "plan"]
    {
        machine.hedgerow(words).ends(125, &["not set up", "`hedgerow setup`"]);
    }
    machine.hedgerow("doctor").ends(1, &["`hedgerow setup`"]);
    machine.hedgerow("init claude --dry-run").ends(0, &["`hedgerow setup`"]);
    assert!(!machine.home.workspace().join("made").exists());
    assert_eq!(machine.calls().to("ShellExecuteExW").len(), 0, "nobody was there to ask");
}

#[test]
fn the_elevated_back_end_is_refused_too() {
    let Some(machine) = Machine::set_up() else { return };
    machine
        .hedgerow("run -- cmd /c mkdir made")
        .ends(125, &["the elevated back end confines nothing"]);
    assert!(!machine.home.workspace().join("made").exists());
}

#[test]
fn doctor_shows_what_got_through_and_tries_the_tools() {
    let Some(Machine { home, .. }) = Machine::new() else { return };
    let said = hedgerow(&home, "doctor --json --backend unelevated").ends(1, &[]);
    let diagnosis: Value = serde_json::from_str(&said.text).unwrap();
    let find = |list: &str, key: &str, name: &str| {
        diagnosis[list].as_array().unwrap().iter().find(|item| item[key] == name).unwrap().clone()
    };
    assert_eq!(diagnosis["guarantees"]["writes"]["level"], "none");
    assert_eq!(find("probes", "name", "create a file outside the roots")["outcome"], "got_through");
    assert_eq!(find("probes", "name", "leave a process running")["outcome"], "stopped");
    for probe in hedgerow_windows::PROBES {
        assert_eq!(find("probes", "name", probe.name)["outcome"], "got_through", "{}", probe.name);
    }
    assert_eq!(find("findings", "subject", "cmd")["detail"], "works confined");
    assert_eq!(find("findings", "subject", "setup")["remedy"], "run `hedgerow setup` once");
}

#[test]
fn doctor_repairs_and_uninstall_leaves_no_folder() {
    let Some(Machine { home, .. }) = Machine::new() else { return };
    let workspace = home.workspace().display().to_string();
    let own = home.path.join(r"AppData\Local\hedgerow");
    hedgerow(&home, "doctor --fix --backend unelevated")
        .ends(1, &["no file in a granted root lacks its grant"]);
    let entries = format!("Hedgerow's access entries from {workspace}");
    hedgerow(&home, "uninstall --dry-run").ends(0, &[&format!("would remove {entries}")]);
    assert!(own.exists());
    hedgerow(&home, "uninstall").ends(0, &[&format!("removing {entries}")]);
    assert!(!own.exists());
}
