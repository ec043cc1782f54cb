//! `init`, `hook` and `doctor` for Codex, Copilot CLI and opencode, without the agents themselves.

use std::fs;
use std::path::PathBuf;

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
fn a_copy_named_as_powershell_hands_over_to_hedgerow() {
    let home = Home::new();
    home.ok(r#"mkdir ~/copy ~/real; cp "$(command -v hedgerow)" ~/copy/pwsh; ln -s /bin/sh ~/real/pwsh"#);
    let call = |caller: &str| {
        let variables = format!("PATH=~/real:$PATH HEDGEROW_OPENCODE_CALLER={caller}");
        home.sh(&format!("{variables} ~/copy/pwsh -c 'touch f; touch ~/outside/f; exit 7'")).code
    };
    let made = || ["ws/f", "outside/f"].map(|file| home.path(file).exists());
    assert_eq!((call("model"), made()), (125, [false, false]));
    home.ok(r#"printf %s "$(command -v hedgerow)" >~/copy/hedgerow-path.txt"#);
    assert_eq!((call("model"), made()), (7, [true, false]));
    assert_eq!((call("user"), made()), (7, [true, true]));
}

#[test]
fn copilots_tmp_lies_in_the_machines_unless_another_has_taken_its_place() {
    let home = Home::new();
    let call = json!({ "toolName": "create", "toolArgs": { "path": "/tmp/by-copilot" } });
    let sent_to = || {
        let reply: Value = serde_json::from_str(&hook(&home, "copilot", &call).1).unwrap();
        assert!(reply.get("permissionDecision").is_none(), "{reply}");
        PathBuf::from(reply["modifiedArgs"]["path"].as_str().unwrap())
    };
    let file = sent_to();
    let holder = file.ancestors().nth(2).unwrap();
    assert_eq!(holder.parent(), Some("/tmp".as_ref()));
    let read = "hedgerow run --agent copilot cat /tmp/by-copilot";
    assert_eq!(home.ok(&format!("echo text >{}; {read}", file.display())), "text\n");
    home.ok("hedgerow uninstall");
    assert!(!holder.exists());

    std::os::unix::fs::symlink(home.path("outside"), holder).unwrap();
    let elsewhere = sent_to();
    fs::remove_file(holder).unwrap();
    assert!(elsewhere.starts_with("~/.cache"), "{elsewhere:?}");
}

#[test]
fn a_codex_plugins_files_come_back() {
    let home = Home::new();
    let (plugin, servers) =
        (".codex/plugins/cache/m/p/1", r#"{"a": {"command": "a"}, "b": {"url": "b"}}"#);
    home.ok(&format!(
        r#"mkdir -p ~/{plugin}/.codex-plugin; cd ~/{plugin}; printf '{servers}' >own.json
        echo '{{"mcpServers": "./own.json"}}' >.codex-plugin/plugin.json; hedgerow init codex"#
    ));
    let file = format!("{plugin}/own.json");
    assert_eq!(home.read(&file).matches("environment_id").count(), 1);
    home.ok("hedgerow init codex --remove");
    assert_eq!(home.read(&file), servers);
    home.ok(&format!("hedgerow init codex; echo >>~/{file}; hedgerow init codex --remove"));
    assert_eq!(home.json(&file), serde_json::from_str::<Value>(servers).unwrap());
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
