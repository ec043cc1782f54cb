//! `hedgerow init`.

use std::fs;

use serde_json::json;

use crate::home::Home;

const FILES: [(&str, &str, &str); 2] = [
    ("claude", ".claude/settings.json", "PreToolUse"),
    ("gemini", ".gemini/settings.json", "BeforeTool"),
];

fn save(home: &Home, file: &str, text: &str) {
    fs::write(home.path("new"), text).unwrap();
    home.ok(&format!("mkdir -p $(dirname ~/{file}); cat ~/new >~/{file}"));
}

#[test]
fn shows_the_change_and_makes_it_once() {
    for (agent, file, event) in FILES {
        let home = Home::new();
        let said = home.ok(&format!("hedgerow init {agent} --dry-run"));
        for words in [event, "not confined", "hedgerow doctor"] {
            assert!(said.contains(words), "{said}");
        }
        assert!(!home.path(file).exists());

        home.ok(&format!("hedgerow init {agent}"));
        let once = home.read(file);
        assert!(home.ok(&format!("hedgerow init {agent}")).contains("already"));
        home.ok(&format!("hedgerow init {agent} --remove --dry-run"));
        assert_eq!(home.read(file), once);
        assert_eq!(home.json(file)["hooks"][event].as_array().unwrap().len(), 1);

        home.ok(&format!("hedgerow init {agent} --remove"));
        assert!(!home.path(file).parent().unwrap().exists());
    }
}

#[test]
fn removing_gives_back_the_same_bytes() {
    let (home, file) = (Home::new(), ".gemini/settings.json");
    for text in [
        "",
        "{\"hooks\":{},\"advanced\":{\"excludedEnvVars\":[\"PATH\"]}}",
        "{\n\t\"z\": 1.50, // why\n\t\"a\": \"\\u00e9\"\n}",
        "\u{feff}{\r\n    \"a\": 12345678901234567890123\r\n}\r\n",
        "{\n  \"hooks\": {\n    \"BeforeTool\": [\n      { \"hooks\": [{ \"command\": \"log\" }] }\n    ]\n  }\n}\n",
    ] {
        save(&home, file, text);
        home.ok("hedgerow init gemini");
        assert!(home.read(file).contains("hook gemini"));
        home.ok("hedgerow init gemini --remove");
        assert_eq!(home.read(file), text);
    }
}

#[test]
fn an_older_hook_is_replaced_and_its_neighbour_stays() {
    let (home, file) = (Home::new(), ".claude/settings.json");
    let theirs = json!({ "type": "command", "command": "other hook claude" });
    let older = json!({ "type": "command", "command": "'/old place/hedgerow' hook claude" });
    let group = json!({ "matcher": "Bash", "hooks": [older, theirs] });
    save(&home, file, &json!({ "hooks": { "PreToolUse": [group] } }).to_string());
    home.ok("hedgerow init claude");
    let groups = &home.json(file)["hooks"]["PreToolUse"];
    assert_eq!(groups[0], json!({ "matcher": "Bash", "hooks": [theirs] }));
    assert_eq!(groups.as_array().unwrap().len(), 2);
}

#[test]
fn the_installed_line_works_from_any_folder_and_blocks_once_hedgerow_is_gone() {
    let home = Home::new();
    home.ok(r#"mkdir ~/"it's \$x"; cp "$(command -v hedgerow)" ~/it*; ~/it*/hedgerow init gemini"#);
    let line = &home.json(".gemini/settings.json")["hooks"]["BeforeTool"][0]["hooks"][0]["command"];
    fs::write(home.path("hook"), line.as_str().unwrap()).unwrap();
    let call =
        r#"echo '{"tool_name": "run_shell_command", "tool_input": {"command": "ls"}}' | sh ~/hook"#;
    assert!(home.ok(call).contains("tool_input"));
    assert_eq!(home.sh(&format!("rm ~/it*/hedgerow; {call}")).code, 2);
}

#[test]
fn keeps_a_link_and_permissions_and_follows_the_agents_variables() {
    let home = Home::new();
    home.ok("echo {} >~/real; chmod 640 ~/real; ln -s ~/real ~/outside/settings.json
        CLAUDE_CONFIG_DIR=~/outside hedgerow init claude
        GEMINI_CLI_HOME=~/outside hedgerow init gemini
        test -L ~/outside/settings.json; grep -q hook ~/real; test $(stat -c %a ~/real) = 640
        test -s ~/outside/.gemini/settings.json");
}

#[test]
fn a_file_that_it_cannot_understand_stays_as_it_is() {
    let (home, file) = (Home::new(), ".claude/settings.json");
    for text in [
        "{\"a\": 1",
        "[]",
        "{} // comment",
        "{\"hooks\": []}",
        "{\"hooks\": {\"PreToolUse\": {}}}",
        "{\"hooks\": {}, \"hooks\": {}}",
    ] {
        save(&home, file, text);
        home.refuses("hedgerow init claude", "settings.json");
        assert_eq!(home.read(file), text);
    }
}

#[test]
fn says_what_would_not_hold() {
    let home = Home::new();
    save(&home, ".claude/settings.json", "{\"disableAllHooks\": true}");
    save(&home, ".config/hedgerow/config.toml", "unsupervised = true");
    let said = home.ok("hedgerow init claude");
    assert!(said.contains("`disableAllHooks`") && said.contains("denials_seen: "), "{said}");
}

#[test]
fn removing_from_a_file_that_has_since_changed_keeps_the_change() {
    for (agent, file, _) in FILES {
        let home = Home::new();
        let original = json!({ "env": { "CLAUDE_CODE_SHELL_PREFIX": "/mine" }, "sandbox": { "enabled": true }, "theme": "dark" });
        save(&home, file, &original.to_string());
        home.ok(&format!("hedgerow init {agent}; sed -i s/dark/light/ ~/{file}"));
        home.ok(&format!("hedgerow init {agent} --remove"));
        assert_eq!(home.json(file).to_string(), original.to_string().replace("dark", "light"));
        assert_eq!(
            home.ok(&format!("ls $(dirname ~/{file}) -R | grep -c hedgerow. || true")),
            "0\n"
        );
    }
}

#[test]
fn doctor_says_whether_each_agent_is_confined_here() {
    let home = Home::new();
    let says = |script: &str, agent: &str, words: &str| {
        let said = home.sh(&format!("{script}; hedgerow doctor | grep -A1 '^{agent} '")).stdout;
        assert!(said.contains(words), "{script}\n{said}");
    };
    let project = |agent: &str, text: &str| {
        format!("mkdir -p .{agent}; echo '{text}' >.{agent}/settings.json")
    };
    save(&home, ".claude/settings.json", "{}");
    says("true", "claude", "run `hedgerow init claude`");
    says("hedgerow init claude >/dev/null", "claude", "commands are confined in this folder");
    let off = r#"{"disableAllHooks": true, "env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}"#;
    says(&project("claude", off), "claude", "commands are confined, but its file tools are NOT");
    let all_off = off.replace(r#""env": {"#, r#""env": {"CLAUDE_ENV_FILE": "", "#);
    says(&project("claude", &all_off), "claude", "commands are NOT confined");
    says("hedgerow init gemini >/dev/null", "gemini", "not trusted");
    let trust = r#"echo "{\"$PWD\": \"TRUST_FOLDER\"}" >~/.gemini/trustedFolders.json"#;
    says(trust, "gemini", "commands are confined in this folder");
    says(
        &project("gemini", r#"{"hooksConfig": {"disabled": ["hedgerow"]}}"#),
        "gemini",
        "hooksConfig.disabled",
    );
}
