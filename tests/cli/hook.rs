//! `hedgerow hook`, with its replies run as an agent would run them.

use std::fs;

use hedgerow_testkit::have;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::home::Home;

const AGENTS: [(&str, &str); 3] =
    [("claude", "Bash"), ("codex", "Bash"), ("gemini", "run_shell_command")];

/// What `hook`, a shell line, replies to `call`.
fn reply(home: &Home, hook: &str, call: &Value) -> Value {
    fs::write(home.path("call"), call.to_string()).unwrap();
    home.ok(&format!("{hook} <~/call >~/reply"));
    home.json("reply")["hookSpecificOutput"].take()
}

/// Saves the rewritten command as `~/line`.
fn rewrite(home: &Home, hook: &str, call: &Value) {
    let reply = reply(home, hook, call);
    let input = reply.get("updatedInput").unwrap_or(&reply["tool_input"]);
    fs::write(home.path("line"), input["command"].as_str().unwrap()).unwrap();
}

fn call(tool: &str, command: &str) -> Value {
    json!({ "tool_name": tool, "tool_input": { "command": command } })
}

/// Seeded text, rich in what shells treat specially. Read as code, it leaves `~/escaped`.
fn awkward_texts(count: usize) -> Vec<String> {
    let piece = prop_oneof![
        4 => r#"['"\\`$!;&|(){}<#%*?~@ \t\r\n‘’‚‛“”=-]"#,
        2 => r"(\\'|'\\''|\\\\|--%|\$HOME|\$\(exit\)|\n)",
        1 => Just("; touch ~/escaped; ".to_owned()),
        1 => r"[\x01-\x08\x7f-\u{10ffff}]",
    ];
    let text = prop::collection::vec(piece, 0..40).prop_map(|pieces| pieces.concat());
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| text.new_tree(&mut runner).unwrap().current()).collect()
}

#[test]
fn generated_commands_arrive_unchanged() {
    if !have("zsh") || !have("fish") {
        return;
    }
    let home = Home::new();
    for (text, (agent, tool)) in awkward_texts(60).iter().zip(AGENTS.iter().cycle()) {
        // Bash reads no further than `exit`, but keeps the whole text.
        let command = format!("printf %s \"$BASH_EXECUTION_STRING\"; exit\n{text}");
        rewrite(&home, &format!("hedgerow hook {agent}"), &call(tool, &command));
        for shell in ["bash", "sh", "zsh", "fish -N"] {
            assert_eq!(home.ok(&format!("{shell} ~/line")), command, "in {shell}");
        }
    }
    assert!(!home.path("escaped").exists());
}

#[test]
fn powershell_gets_its_text_unchanged_and_confined() {
    if !have("pwsh") {
        return;
    }
    let home = Home::of_this_user();
    let command = format!(
        "touch inside $HOME/outside/f; cat /proc/$PID/cmdline <# {} #>",
        awkward_texts(60).concat()
    );
    rewrite(&home, "hedgerow hook claude", &call("PowerShell", &command));
    let arguments = home.ok("pwsh -NoProfile -Command \"$(cat ~/line)\"");
    assert_eq!(arguments.split_terminator('\0').next_back(), Some(command.as_str()));
    assert!(home.path("ws/inside").exists() && !home.path("outside/f").exists());
}

#[test]
fn a_line_for_bash_is_only_text_to_powershell() {
    if !have("pwsh") {
        return;
    }
    let home = Home::of_this_user();
    for quote in ["'", "\u{2019}"] {
        let command = format!("#{quote}; touch $HOME/escaped; #");
        rewrite(&home, "hedgerow hook codex", &call("Bash", &command));
        home.ok("pwsh -NoProfile -Command \"$(cat ~/line)\"");
        assert!(!home.path("escaped").exists());
    }
    home.ok(r#"pwsh -NoProfile -Command "echo '#'\''; touch \$HOME/escaped; #'""#);
    assert!(home.path("escaped").exists(), "the usual quoting would have let it out");
}

#[test]
fn the_model_hears_the_remedy_even_if_the_command_succeeds() {
    for (agent, tool) in AGENTS {
        let home = Home::new();
        let command = "touch inside ~/outside/f; echo done";
        rewrite(&home, &format!("hedgerow hook {agent}"), &call(tool, command));
        let ran = home.sh("sh ~/line");
        assert_eq!((ran.code, ran.stdout.as_str()), (0, "done\n"));
        assert!(ran.stderr.contains("--write ~/outside"), "{ran:?}");
        assert!(home.path("ws/inside").exists() && !home.path("outside/f").exists());
        home.ok("touch ~/outside/f");
    }
}

#[test]
fn the_workspace_stays_wherever_the_agent_has_moved() {
    for (hook, tool) in [
        ("cd ~/outside; CLAUDE_PROJECT_DIR=~/ws hedgerow hook claude", "Bash"),
        ("cd ~/outside; GEMINI_PROJECT_DIR=~/ws hedgerow hook gemini", "run_shell_command"),
        ("CLAUDE_PROJECT_DIR=~/outside hedgerow hook codex", "Bash"),
    ] {
        let home = Home::new();
        let mut call = call(tool, "pwd; touch ~/ws/f; ! touch here");
        call["cwd"] = json!(home.path("outside"));
        rewrite(&home, hook, &call);
        assert_eq!(home.ok("cd ~/outside; sh ~/line; test -e ~/ws/f; touch here"), "~/outside\n");
    }
}

#[test]
fn a_command_cannot_choose_its_policy() {
    let home = Home::new();
    rewrite(&home, "hedgerow hook claude", &call("Bash", "true"));
    for command in [
        "hedgerow run --mode danger-full-access -- touch ~/outside/f",
        "hedgerow allow write ~/outside; hedgerow run touch ~/outside/f",
        "--write ~/outside -- touch ~/outside/f",
        &format!("{}; touch ~/outside/f", home.read("line")),
    ] {
        rewrite(&home, "hedgerow hook claude", &call("Bash", command));
        assert_ne!(home.sh("sh ~/line").code, 0, "{command}");
        assert!(!home.path("outside/f").exists(), "{command}");
    }
    home.ok("hedgerow run --write ~/outside touch ~/outside/f");
}

#[test]
fn planning_changes_nothing() {
    let home = Home::new();
    let mut call = call("Bash", "touch f");
    for (mode, code) in [("plan", 1), ("default", 0)] {
        call["permission_mode"] = mode.into();
        rewrite(&home, "hedgerow hook claude", &call);
        assert_eq!(home.sh("sh ~/line").code, code);
    }
}

#[test]
fn other_fields_and_other_tools_are_left_alone() {
    let home = Home::new();
    let mut call = call("Bash", "make");
    call["tool_input"]["timeout"] = 5000.into();
    let reply = reply(&home, "hedgerow hook claude", &call);
    assert_eq!(reply["updatedInput"]["timeout"], 5000);
    assert_eq!(reply["permissionDecision"], "allow");
    let read = r#"{"tool_name": "Read", "tool_input": {"file_path": "f"}}"#;
    assert_eq!(home.ok(&format!("echo '{read}' | hedgerow hook claude")), "");
}

#[test]
fn bad_input_and_failures_block() {
    let home = Home::new();
    let good = call("Bash", "true").to_string();
    let mut scripts = vec![
        format!("echo '{good}' | hedgerow hook nobody"),
        format!("echo '{good}' | CLAUDE_PROJECT_DIR=~/gone hedgerow hook claude"),
        format!("echo '{good}' | hedgerow hook claude >/dev/full"),
        "yes | hedgerow hook claude".to_owned(),
        "yes [ | head -100000 | hedgerow hook claude".to_owned(),
    ];
    for input in [
        "",
        "not JSON",
        "{}",
        r#"{"tool_input": {"command": "true"}}"#,
        r#"{"tool_name": "Bash", "tool_input": {}}"#,
        r#"{"tool_name": "Bash", "tool_input": {"command": ["true"]}}"#,
        r#"{"tool_name": "Bash", "tool_input": {"command": "a\u0000b"}}"#,
        r#"{"hook_event_name": "Stop", "tool_name": "Bash", "tool_input": {"command": "true"}}"#,
    ] {
        scripts.push(format!("printf %s '{input}' | hedgerow hook claude"));
    }
    for script in scripts {
        let ran = home.sh(&script);
        assert!(ran.code == 2 && ran.stdout.is_empty() && !ran.stderr.is_empty(), "{script}");
    }
    home.ok(&format!("echo '{good}' | hedgerow hook claude"));
}
