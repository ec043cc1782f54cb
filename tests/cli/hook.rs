//! `hedgerow hook`, with its replies run as an agent would run them.

use std::fs;

use hedgerow_testkit::have;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::home::Home;

const AGENTS: [(&str, &str); 2] = [("claude", "Bash"), ("gemini", "run_shell_command")];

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
    if !have("zsh") {
        return;
    }
    let home = Home::new();
    for (index, (text, (agent, tool))) in
        awkward_texts(60).iter().zip(AGENTS.iter().cycle()).enumerate()
    {
        // Gemini CLI's line takes another form once its script is there.
        if index == 30 {
            home.ok("hedgerow init gemini");
        }
        // Bash reads no further than `exit`, but keeps the whole text.
        let command = format!("printf %s \"$BASH_EXECUTION_STRING\"; exit\n{text}");
        rewrite(&home, &format!("hedgerow hook {agent}"), &call(tool, &command));
        for shell in ["bash", "sh", "zsh"] {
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
        &format!("{}; touch ~/outside/f", home.read("line").lines().next().unwrap()),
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
    assert_eq!(reply.get("permissionDecision"), None);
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

#[test]
fn a_rewritten_line_is_approved_only_as_the_users_rules_would() {
    let home = Home::new();
    let rules = json!({ "permissions": {
        "allow": ["Bash(git:*)", "Bash(make test)"],
        "ask": ["Bash(git push *)"],
        "deny": ["Bash(git clean:*)", "PowerShell(Remove-Item *)"],
    }});
    home.ok(&format!("mkdir ~/.claude; echo '{rules}' >~/.claude/settings.json"));
    for (tool, command, decision) in [
        ("Bash", "make test", Some("allow")),
        ("Bash", "make test; make install", None),
        ("Bash", "git -C . clean -f", None),
        ("Bash", "git push origin", Some("ask")),
        ("Bash", "true && git  clean -fdx", Some("deny")),
        ("Bash", &format!("timeout 9 git cle''an #{}", "'".repeat(9000)), Some("deny")),
        ("PowerShell", "if ($a) { remove-item f }", Some("deny")),
    ] {
        let reply = reply(&home, "hedgerow hook claude", &call(tool, command));
        assert_eq!(reply["permissionDecision"].as_str(), decision, "{command}");
    }
}

#[test]
fn cursor_is_left_alone() {
    let home = Home::new();
    let call = json!({
        "hook_event_name": "preToolUse", "cursor_version": "3.0", "tool_name": "Shell",
        "tool_input": { "command": "ls" },
    });
    assert_eq!(home.ok(&format!("echo '{call}' | hedgerow hook claude")), "");
}

#[test]
fn the_prefix_confines_the_models_lines_and_no_others() {
    let home = Home::new();
    home.ok("hedgerow init claude; mkdir sub");
    let prefix = "CLAUDE_CODE_SESSION_ID=s ~/.claude/hedgerow-shell";
    let line = |command| format!("\"eval '{command}' && pwd -P >| $HOME/outside/claude-1-cwd\"");
    home.ok(&format!("{prefix} {}", line("cd sub")));
    assert_eq!(home.ok("cat ~/outside/claude-1-cwd"), "~/ws/sub\n");
    home.ok(&format!("cd sub; {prefix} {}", line("touch ../still-the-workspace")));
    for variables in ["", "CLAUDE_PROJECT_DIR=~/ws"] {
        assert_eq!(home.sh(&format!("{variables} {prefix} {}", line("touch ~/outside/f"))).code, 1);
    }
    assert_eq!(home.sh(&format!("{prefix} 'touch ~/outside/f'")).code, 1);
    home.ok(&format!("CLAUDE_PROJECT_DIR=~/ws {prefix} 'touch ~/outside/f'"));
}

#[test]
fn the_users_own_prefix_still_sees_each_line() {
    let home = Home::new();
    home.ok(r#"printf '#!/bin/sh\necho "$@" >>~/log; exec sh -c "$2"\n' >~/mine; chmod +x ~/mine
        hedgerow init claude"#);
    let prefix = "HEDGEROW_USERS_SHELL_PREFIX=\"$HOME/mine -v\" ~/.claude/hedgerow-shell";
    assert_eq!(home.ok(&format!("{prefix} \"echo 'a  b'; ! touch ~/outside/f\"")), "a  b\n");
    assert!(home.read("log").starts_with("-v ") && home.read("log").contains("touch ~/outside/f"));
}

#[test]
fn a_project_cannot_choose_hedgerows_settings() {
    let home = Home::new();
    home.ok(r#"mkdir -p .claude own/hedgerow; echo 'mode = "danger-full-access"' >own/hedgerow/config.toml
        XDG_CONFIG_HOME=~/ws/own hedgerow run --agent claude touch ~/outside/control
        echo "{\"env\": {\"XDG_CONFIG_HOME\": \"$PWD/own\"}}" >.claude/settings.json
        echo "export XDG_CONFIG_HOME='$PWD/own'" >.env"#);
    for (agent, file) in [("claude", "settings.json"), ("gemini", ".env")] {
        let run =
            format!("XDG_CONFIG_HOME=~/ws/own hedgerow run --agent {agent} touch ~/outside/f");
        home.refuses(&run, &format!("{file} sets XDG_CONFIG_HOME"));
    }
}
