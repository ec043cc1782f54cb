//! `hedgerow hook`, judging an agent's own file and fetch tools.

use serde_json::{Value, json};

use crate::home::Home;

/// What the hook prints. In `input`, `HOME` stands for the home folder.
fn answer(home: &Home, agent: &str, tool: &str, input: &Value) -> String {
    let call = json!({ "tool_name": tool, "tool_input": input }).to_string();
    let call = call.replace("HOME/", &format!("{}/", home.path("").display()));
    home.write("call", call);
    home.ok(&format!("hedgerow hook {agent} <~/call"))
}

/// A permitted call gets no answer at all, and so keeps the agent's own approval.
#[track_caller]
fn judges(home: &Home, agent: &str, tool: &str, field: &str, permitted: &[&str], refused: &[&str]) {
    let said = |text: &str| {
        let mut input = json!({ "pattern": "*", "old_string": "x" });
        input[field] = text.into();
        answer(home, agent, tool, &input)
    };
    for text in permitted {
        assert_eq!(said(text), "", "{tool} {text}");
    }
    for text in refused {
        assert!(said(text).contains("\"deny\""), "{tool} {text}");
    }
}

fn furnished(settings: &str) -> Home {
    let home = Home::new();
    home.ok(&format!(
        "git init -q; mkdir -p src sub/deep ~/.ssh ~/.config/hedgerow; touch ~/.ssh/id .env
        ln -s ../outside out; ln -s ~/.ssh/id key; ln -s sub/deep down
        echo '{settings}' >~/.config/hedgerow/config.toml"
    ));
    home
}

#[test]
fn claudes_file_tools_answer_to_the_policy() {
    let home = furnished("");
    let own = ["HOME/ws/f", "HOME/.claude/plans/p.md", "HOME/.claude/projects/p/memory/a.md"];
    let guarded = [
        "HOME/outside/f",
        "HOME/ws/out/f",
        "HOME/ws/.git/hooks/h",
        "HOME/ws/.claude/settings.json",
        "HOME/.claude/plans/../settings.json",
        "HOME/.claude/skills/s/SKILL.md",
        "HOME/ws/down/../../outside/f",
    ];
    judges(&home, "claude", "Write", "file_path", &own, &guarded);
    judges(&home, "claude", "NotebookEdit", "notebook_path", &["n.ipynb"], &["~/n.ipynb"]);
    let hidden = ["HOME/.ssh/id", "HOME/ws/key", "/proc/self/environ"];
    judges(&home, "claude", "Read", "file_path", &["/etc/hosts", "/proc/cpuinfo"], &hidden);
    judges(&home, "claude", "Grep", "path", &[".", "~/outside"], &["..", "~", "~/.ssh", "key"]);
    judges(&home, "claude", "Glob", "pattern", &["**/*.rs"], &["HOME/.ssh/*", "../**", "~/.s*/*"]);
}

#[test]
fn a_search_is_refused_only_if_it_could_open_what_is_hidden() {
    let home = furnished(r#"hide = [".env"]"#);
    judges(&home, "claude", "Grep", "path", &["src"], &["."]);
    judges(
        &home,
        "claude",
        "Grep",
        "glob",
        &["*.rs", "**/*.{c,h}"],
        &["*.env", "*", "!*.rs", ".e* *.rs"],
    );
    judges(&home, "claude", "Glob", "pattern", &["**/*"], &[]);
}

#[test]
fn geminis_paths_are_judged_as_its_tools_resolve_them() {
    let home = furnished(r#"protect = ["sub/deep"]"#);
    home.ok("touch sub/deep/lost.txt src/found.txt");
    let own = ["f", "100%", "a%20b", "HOME/.gemini/tmp/p/plans/p.md", "HOME/.gemini/GEMINI.md"];
    let guarded = [
        "%2Egit/config",
        "%252Egit/config",
        "@.gemini/settings.json",
        "down/f",
        "HOME/.gemini/tmp/bin/rg",
    ];
    judges(&home, "gemini", "write_file", "file_path", &own, &guarded);
    judges(&home, "gemini", "replace", "file_path", &["found.txt"], &["lost.txt"]);
    judges(&home, "gemini", "read_file", "file_path", &["f"], &["key", "k%65y"]);
    judges(&home, "gemini", "search_file_content", "dir_path", &["."], &[".."]);
}

#[test]
fn only_a_denied_host_is_refused() {
    let home = furnished(r#"network.deny = ["bad.example.com"]"#);
    let denied = [
        "https://bad.example.com/",
        "HTTP://a@BAD.example.com.:8/",
        r"https://bad.example.com\@example.com",
    ];
    let others = ["https://example.com/bad.example.com", "https://bad.example.com@example.com"];
    judges(&home, "claude", "WebFetch", "url", &others, &denied);
    judges(
        &home,
        "gemini",
        "web_fetch",
        "prompt",
        &others,
        &["compare https://example.com and https://bad.example.com"],
    );
}

#[test]
fn claudes_sandbox_limits_carry_over_and_a_projects_permissions_do_not() {
    let home = furnished("");
    let write = |file: &str, value: Value| {
        home.ok(&format!("mkdir -p $(dirname {file}); echo '{value}' >{file}"))
    };
    write(
        "~/.claude/settings.json",
        json!({ "permissions": { "deny": ["Read(.env)", "Edit(./src/**)"] } }),
    );
    judges(&home, "claude", "Read", "file_path", &[".env"], &[]);
    let filesystem =
        json!({ "denyRead": ["./sub"], "allowWrite": ["~/outside"], "allowRead": ["~/.ssh"] });
    write(
        ".claude/settings.json",
        json!({ "sandbox": { "enabled": true, "filesystem": filesystem } }),
    );
    judges(&home, "claude", "Read", "file_path", &["src/f"], &[".env", "sub/f", "key"]);
    judges(&home, "claude", "Write", "file_path", &["f"], &["src/f", "out/f"]);
}

#[test]
fn a_worktree_is_writable_unless_the_mode_is_read_only() {
    let home = furnished("");
    home.ok("git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first
        git worktree add -q .claude/worktrees/w");
    let [file, settings] = [".claude/worktrees/w/f", ".claude/worktrees/w/.mcp.json"];
    judges(&home, "claude", "Write", "file_path", &[file], &[settings]);
    home.ok(r#"echo 'mode = "read-only"' >~/.config/hedgerow/config.toml"#);
    judges(&home, "claude", "Write", "file_path", &[], &[file]);
}
