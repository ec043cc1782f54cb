//! `init`, `hook` and `doctor` for Codex, Copilot CLI and opencode, without the agents themselves.

use std::fs;

use serde_json::{Value, json};

use crate::home::Home;

/// Whether the hook lets `call` through, and all that it prints.
fn hook(home: &Home, agent: &str, call: &Value) -> (bool, String) {
    fs::write(home.path("call"), call.to_string()).unwrap();
    let ran = home.sh(&format!("hedgerow hook {agent} <~/call"));
    (ran.code == 0 && !ran.stdout.contains("\"deny\""), ran.stdout + &ran.stderr)
}

#[test]
fn both_ends_of_a_patch_answer_to_the_policy() {
    let home = Home::new();
    home.ok("git init -q; ln -s ../outside link");
    for (body, is_allowed) in [
        ("*** Add File: f\n+*** Add File: ../outside/f", true),
        ("*** Update File: f\n*** Move to: g", true),
        ("*** Add File: ../outside/f", false),
        ("  *** Add File:   link/f  \r", false),
        ("*** Delete File: .git/config", false),
        ("*** Update File: f\n*** Move to: .git/hooks/h", false),
        ("*** Update File: .git/config\n*** Move to: f", false),
    ] {
        let patch = format!("*** Begin Patch\n{body}\n*** End Patch");
        for (agent, call) in [
            ("codex", json!({ "tool_name": "apply_patch", "tool_input": { "command": patch } })),
            (
                "opencode",
                json!({ "tool_name": "apply_patch", "tool_input": { "patchText": patch } }),
            ),
            ("copilot", json!({ "toolName": "apply_patch", "toolArgs": patch })),
        ] {
            let (passed, said) = hook(&home, agent, &call);
            assert_eq!(
                (passed, said.is_empty()),
                (is_allowed, is_allowed),
                "{agent} {body}: {said}"
            );
        }
    }
}

#[test]
fn copilots_and_opencodes_tools_answer_to_the_policy() {
    let home = Home::new();
    home.ok("git init -q; mkdir -p ~/.ssh; touch ~/.ssh/id");
    for (agent, tool, input, is_allowed) in [
        ("copilot", "create", json!({ "path": "../.copilot/session-state/s/plan.md" }), true),
        ("copilot", "create", json!({ "path": "../.copilot/hooks/a.json" }), false),
        ("copilot", "edit", json!(r#"{"path": ".github/hooks/a.json"}"#), false),
        ("copilot", "edit", json!({}), false),
        ("copilot", "view", json!({ "path": "~/.ssh/id" }), false),
        ("copilot", "grep", json!({ "pattern": "x" }), true),
        ("copilot", "grep", json!({ "pattern": "x", "paths": [".", ".."] }), false),
        ("copilot", "bash", json!({ "command": "true" }), false),
        ("opencode", "write", json!({ "filePath": ".opencode/plans/a.md" }), true),
        ("opencode", "write", json!({ "filePath": ".opencode/plugins/a.js" }), false),
        ("opencode", "glob", json!({ "pattern": "**/*.rs" }), true),
        ("opencode", "glob", json!({ "pattern": "../.ssh/*" }), false),
        ("opencode", "bash", json!({ "command": "true" }), false),
    ] {
        let call =
            json!({ "tool_name": tool, "tool_input": input, "toolName": tool, "toolArgs": input });
        let (passed, said) = hook(&home, agent, &call);
        assert_eq!(passed, is_allowed, "{agent} {tool} {input}: {said}");
    }
}

#[test]
fn a_stand_in_shell_confines_all_but_the_users_own_calls() {
    let home = Home::new();
    home.ok("hedgerow init copilot; hedgerow init opencode");
    let (copilots, opencodes) = ("~/.copilot/hedgerow/bash", "~/.config/opencode/hedgerow/bash");
    for (variables, shell, is_confined) in [
        ("", copilots, true),
        ("COPILOT_PROJECT_DIR=. COPILOT_AGENT_SESSION_ID=1", copilots, true),
        ("COPILOT_PROJECT_DIR=.", copilots, false),
        ("", opencodes, true),
        ("HEDGEROW_OPENCODE_CALLER=user", opencodes, false),
    ] {
        let ran = home.sh(&format!("{variables} {shell} -c 'touch f && touch ~/outside/f'"));
        assert_eq!(ran.stderr.contains("denied write"), is_confined, "{variables} {shell}");
        assert_eq!(fs::remove_file(home.path("outside/f")).is_err(), is_confined);
    }
}

#[test]
fn codexs_files_keep_what_the_user_wrote() {
    let home = Home::new();
    home.ok("mkdir ~/.codex");
    let servers = "# Mine\r\n[mcp_servers]\r\na = { command = \"a\" }\r\nb = { url = \"b\" }\r\n";
    let environments = "\u{feff}include_local = true # Mine\n";
    fs::write(home.path(".codex/config.toml"), servers).unwrap();
    fs::write(home.path(".codex/environments.toml"), environments).unwrap();
    home.ok("hedgerow init codex");
    assert!(home.ok("hedgerow init codex").contains("already"));
    assert!(home.read(".codex/environments.toml").contains("include_local = false # Mine"));
    assert_eq!(home.read(".codex/config.toml").matches("environment_id").count(), 1);
    home.ok("hedgerow init codex --remove");
    assert_eq!(home.read(".codex/config.toml"), servers);
    assert_eq!(home.read(".codex/environments.toml"), environments);

    home.ok("hedgerow init codex; for f in ~/.codex/*.toml; do echo '# Later' >>$f; done");
    home.ok("hedgerow init codex --remove");
    let left = home.read(".codex/config.toml") + &home.read(".codex/environments.toml");
    assert!(
        left.contains("# Later") && !left.contains("hedgerow") && !left.contains("cwd"),
        "{left}"
    );
}

#[test]
fn doctor_names_what_would_not_be_confined_or_would_not_start() {
    let home = Home::new();
    home.ok("hedgerow init codex; hedgerow init copilot; hedgerow init opencode");
    let doctor = |first: &str| home.sh(&format!("{first}; . ~/.bashrc; hedgerow doctor")).stdout;
    assert_eq!(doctor("true").matches("commands are confined in this folder").count(), 3);
    let said = doctor(
        r#"mkdir -p .codex .github/copilot; echo 'mcp_servers.a.command = "a"' >.codex/config.toml
        echo '{"disableAllHooks": true}' >.github/copilot/settings.json; export OPENCODE_PURE=1"#,
    );
    for words in ["MCP server \"a\"", "disableAllHooks", "OPENCODE_PURE"] {
        assert!(said.contains(words), "{said}");
    }
}
