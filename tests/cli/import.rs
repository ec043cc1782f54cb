//! `--codex-config` and `--srt-settings`.

use std::fs;

use serde_json::{Value, json};

use crate::home::Home;

/// A home with another sandbox's settings in `~/imported`.
struct Imported {
    home: Home,
    option: &'static str,
}

impl Imported {
    fn codex(text: &str) -> Self {
        Self::new("--codex-config ~/imported", text)
    }

    /// With the permissions `p` chosen.
    fn permissions(text: &str) -> Self {
        Self::codex(&format!("default_permissions = 'p'\n[permissions.p]\n{text}"))
    }

    fn srt(settings: &Value) -> Self {
        Self::new("--srt-settings ~/imported", &settings.to_string())
    }

    fn new(option: &'static str, text: &str) -> Self {
        let home = Home::new();
        home.ok("mkdir -p src/deep docs ~/outside/open; touch .env src/deep/a.env src/a.rs");
        fs::write(home.path("imported"), text).unwrap();
        Self { home, option }
    }

    /// Each question is the arguments of `hedgerow check`.
    #[track_caller]
    fn decides(&self, allowed: &[&str], denied: &[&str]) {
        for (questions, code) in [(allowed, 0), (denied, 1)] {
            for question in questions {
                let ran = self.home.sh(&format!("hedgerow check {question} {}", self.option));
                assert_eq!(ran.code, code, "{question}: {ran:?}");
            }
        }
    }

    fn plan(&self) -> Value {
        self.home.ok(&format!("hedgerow plan --json {} >~/plan", self.option));
        self.home.json("plan")
    }

    #[track_caller]
    fn is_refused(&self, words: &str) {
        self.home.refuses(&format!("hedgerow run {} true", self.option), words);
    }

    fn run(&self, before: &str, script: &str) -> String {
        self.home.ok(&format!("{before} hedgerow run {} sh -ec '{script}'", self.option))
    }
}

#[test]
fn codex_modes() {
    let table = "[sandbox_workspace_write]\nwritable_roots = ['outside']\nnetwork_access = true";
    let unrelated =
        "model = 'any'\n[mcp_servers.x]\ncommand = 'x'\n[windows]\nsandbox = 'elevated'";
    let writing =
        Imported::codex(&format!("sandbox_mode = 'workspace-write'\n{unrelated}\n{table}"));
    writing.decides(&["write f", "write ~/outside/f"], &["write ~/f", "write .git"]);
    assert_eq!(writing.plan()["network"]["access"], true);
    writing.run("", "touch ~/outside/f");

    for choice in [
        "sandbox_mode = 'read-only'\ndefault_permissions = ':workspace'",
        "default_permissions = ':read-only'",
        "profile = 'x'\nsandbox_mode = 'workspace-write'\nprofiles.x.sandbox_mode = 'read-only'",
    ] {
        let reading = Imported::codex(&format!("\u{feff}{choice}\r\n{table}"));
        reading.decides(&["read .env"], &["write f", "write ~/outside/f"]);
        assert_eq!(reading.plan()["network"]["access"], false);
    }
    Imported::codex("default_permissions = ':danger-full-access'").decides(&["write ~/f"], &[]);
}

#[test]
fn codex_permissions_inherit_and_the_closest_entry_wins() {
    Imported::permissions(
        "extends = 'base'
        workspace_roots = { '~/outside' = true, '~' = false }
        filesystem.':workspace_roots' = { src = 'read', 'src/deep' = 'write', docs = 'write' }
        [permissions.base]
        extends = ':workspace'
        filesystem.':workspace_roots' = { docs = 'deny', '**/*.env' = 'deny' }",
    )
    .decides(
        &["write f", "write docs/f", "write src/deep/f", "read src/a.rs", "write ~/outside/f"],
        &["write src/a.rs", "read .env", "read src/deep/a.env", "write ~/f", "write ~/outside/src"],
    );
    Imported::permissions("filesystem = { ':root' = 'read', '~/outside' = 'write' }")
        .decides(&["write ~/outside/f"], &["write f"]);
}

#[test]
fn codex_minimal_reads_hide_all_but_the_system() {
    let imported = Imported::permissions(
        "[permissions.p.filesystem]
        ':minimal' = 'read'
        ':slash_tmp' = 'deny'
        '~/outside/open' = 'read'
        ':workspace_roots' = { '.' = 'write' }",
    );
    imported.home.ok("echo secret >~/outside/f; echo open >~/outside/open/f");
    let script = "touch f $TMPDIR/f; cat ~/outside/open/f; ! cat ~/outside/f";
    assert_eq!(imported.run("", script), "open\n");
}

#[test]
fn codex_domains() {
    let network = |text: &str| {
        let plan = Imported::permissions(&format!("extends = ':workspace'\n{text}")).plan();
        json!(["access", "allow", "deny"].map(|key| &plan["network"][key]))
    };
    let listed = "network.domains = { '**.example.com' = 'allow', 'x.example.com' = 'deny' }";
    assert_eq!(network(listed), json!([false, [], []]));
    assert_eq!(
        network(&format!("network.enabled = true\n{listed}")),
        json!([false, ["example.com", "*.example.com"], ["x.example.com"]])
    );
    assert_eq!(network("network.enabled = true"), json!([true, [], []]));
    assert_eq!(
        network("network = { enabled = true, domains = { 'example.com' = 'deny' } }"),
        json!([false, ["*"], ["example.com"]])
    );
    let proxy = "network.enabled = true\n[features]\nnetwork_proxy =";
    assert_eq!(network(&format!("{proxy} true")), json!([false, [], []]));
    assert_eq!(
        network(&format!("{proxy} {{ enabled = true, domains.'example.com' = 'allow' }}")),
        json!([false, ["example.com"], []])
    );
}

#[test]
fn codex_environment() {
    for (policy, seen) in [
        ("", "1 2 - -"),
        ("ignore_default_excludes = true", "1 2 3 -"),
        ("ignore_default_excludes = false", "1 - - -"),
        ("exclude = ['o?e']\nset = { NEW = '4' }", "- 2 - 4"),
        ("inherit = 'core'", "- - - -"),
        ("inherit = 'none'\nset = { NEW = '4', PATH = '/bin' }", "- - - 4"),
        ("include_only = ['PATH', 'API_TOKEN']\nset = { NEW = '4' }", "- - 3 -"),
        ("filters = { '*' = 'include', 'mon*' = 'exclude' }", "1 - - -"),
    ] {
        let imported = Imported::codex(&format!("[shell_environment_policy]\n{policy}"));
        let script = "echo ${ONE--} ${MONKEY--} ${API_TOKEN--} ${NEW--}";
        assert_eq!(imported.run("ONE=1 MONKEY=2 API_TOKEN=3", script).trim(), seen, "{policy}");
    }
}

#[test]
fn codex_restrictions_are_never_dropped() {
    for (text, words) in [
        ("network = { enabled = true, domains.'a*.example.com' = 'deny' }", "a*.example.com"),
        (
            "network.enabled = true\nnetwork.unix_sockets = { '/a' = 'allow', '/a/b' = 'deny' }",
            "/a/b",
        ),
        ("network = { enabled = true, new_limit = true }", "new_limit"),
        ("filesystem.':root' = 'deny'", "only the listed paths"),
        ("filesystem.':new' = 'deny'", ":new"),
        ("filesystem.'~/outside' = 'never'", "read, write, deny"),
    ] {
        Imported::permissions(&format!("extends = ':workspace'\n{text}")).is_refused(words);
    }
    Imported::permissions("extends = 'p'").is_refused("extends itself");
    Imported::permissions("extends = 'q'").is_refused("[permissions.q]");
    Imported::codex("\nsandbox_mode = 'readonly'").is_refused("imported:2");
}

#[test]
fn srt_writes_only_where_listed_and_a_denial_wins() {
    Imported::srt(&json!({ "filesystem": {
        "allowWrite": [".", "src/deep/", "~/outside/**"], "denyWrite": ["src", "new"],
    }}))
    .decides(&["write f", "write ~/outside/f"], &["write src/deep/f", "write new", "write ~/f"]);

    let elsewhere = Imported::srt(&json!({ "filesystem": { "allowWrite": ["docs"] } }));
    elsewhere.run("", "touch docs/f; ! touch f");
    elsewhere.decides(&["write f --mode workspace-write"], &["write docs/f --mode read-only"]);
    Imported::srt(&json!({ "filesystem": { "allowWrite": ["."], "denyWrite": ["~"] } }))
        .decides(&[], &["write f"]);
}

#[test]
fn srt_reads() {
    Imported::srt(&json!({ "filesystem": {
        "allowWrite": ["."],
        "denyRead": ["~/outside", "**/*.env", "docs", "absent/*"],
        "allowRead": ["~/outside/open", "./docs/", "."],
    }}))
    .decides(
        &["read ~/outside/open/f", "read src/a.rs", "write docs/f"],
        &["read ~/outside/f", "read .env", "read src/deep/a.env", "read ~/.ssh/id"],
    );
}

#[test]
fn patterns_make_paths_read_only() {
    let files = json!({ "allowWrite": ["."], "denyWrite": ["**/*.env"] });
    let codex = "extends = ':workspace'\nfilesystem.':workspace_roots'.'**/*.env' = 'read'";
    for imported in [Imported::srt(&json!({ "filesystem": files })), Imported::permissions(codex)] {
        imported.decides(&["read .env", "write src/a.rs"], &["write .env", "write src/deep/a.env"]);
    }
}

#[test]
fn a_folder_that_a_pattern_cannot_search_is_hidden_whole() {
    let imported = Imported::srt(&json!({ "filesystem": { "denyRead": ["**/*.env"] } }));
    imported.decides(&["read src/a.rs"], &[]);
    imported.home.ok("chmod 300 src");
    imported.decides(&[], &["read src/a.rs", "read src/deep/a.env"]);
    imported.home.ok("chmod 700 src");
}

#[test]
fn what_a_command_left_behind_does_not_widen_an_import() {
    let files = json!({ "allowWrite": ["docs", "docs/out"], "denyRead": ["docs/key[12]"] });
    let imported = Imported::srt(&json!({ "filesystem": files }));
    imported.home.ok("touch docs/key1 docs/key3 'docs/key[12]'");
    imported.decides(&["read docs/key3"], &["read docs/key1", "read 'docs/key[12]'"]);
    imported.home.ok("ln -s .. docs/out");
    imported.is_refused("is a link");
}

#[test]
fn srt_network_credentials_and_notices() {
    let imported = Imported::srt(&json!({
        "$schema": "unrelated",
        "ignoreViolations": { "*": ["/usr"] },
        "filesystem": { "allowWrite": [".", "~/outside/*.rs"] },
        "network": {
            "allowedDomains": ["*.example.com:443", "[2001:db8::1]"],
            "deniedDomains": ["*:22"],
            "deniedResolvedAddresses": ["192.0.2.0/24", "fc00::/7"],
            "allowAllUnixSockets": true,
        },
        "credentials": {
            "files": [{ "path": ".env", "mode": "deny" }],
            "envVars": [{ "name": "PLAIN", "mode": "mask", "extract": "a(b)" }],
        },
    }));
    let plan = imported.plan();
    assert_eq!(plan["network"]["allow"].as_array().unwrap().len(), 2);
    assert_eq!(plan["network"]["deny"].as_array().unwrap().len(), 3);
    for words in ["outside/*.rs", "allowAllUnixSockets", "PLAIN"] {
        assert!(plan["notices"].to_string().contains(words), "{}", plan["notices"]);
    }
    imported.decides(&[], &["read .env"]);
    assert_eq!(imported.run("PLAIN=1 OTHER=2", "echo $PLAIN$OTHER"), "2\n");
}

#[test]
fn masked_credentials_become_secrets_for_the_hosts_that_are_allowed() {
    let secrets = |home: &Home, option: &str| {
        home.ok(&format!("A=made-up-a GH_TOKEN=made-up-b hedgerow plan --json {option} >~/plan"));
        let plan = home.json("plan");
        assert!(!plan.to_string().contains("made-up"));
        let brief = |it: &Value| json!([it["name"], it["hosts"], it["allow"]]);
        Value::from_iter(plan["secrets"].as_array().unwrap().iter().map(brief))
    };
    let srt = Imported::srt(&json!({
        "network": { "allowedDomains": ["*.example.com:443"], "tlsTerminate": {} },
        "credentials": { "envVars": [
            { "name": "A", "mode": "mask", "injectHosts": ["a.example.com", "example.org"] },
            { "name": "GH_TOKEN", "mode": "mask" },
        ] },
    }));
    let expected =
        json!([["A", ["a.example.com:443"], null], ["GH_TOKEN", ["*.example.com:443"], null]]);
    assert_eq!(secrets(&srt.home, srt.option), expected);
    srt.home.ok("cp ~/imported own.json");
    assert_eq!(secrets(&srt.home, "--srt-settings own.json"), json!([]));

    let codex = Imported::permissions(
        "extends = ':workspace'
        [permissions.p.network]
        enabled = true
        credential_broker = true
        domains = { 'github.com' = 'allow', '*.example.com' = 'allow' }
        credentials.own = { env = ['A'], url_prefixes = ['https://a.example.com/v1/'] }",
    );
    let expected =
        json!([["A", ["a.example.com"], ["* /v1/**"]], ["GH_TOKEN", ["github.com"], null]]);
    assert_eq!(secrets(&codex.home, codex.option), expected);
}

#[test]
fn srt_restrictions_are_never_dropped() {
    for (settings, words) in [
        (json!({ "network": { "deniedDomains": ["a*b"] } }), "a*b"),
        (json!({ "filesystem": { "denyWrite": ["*.{lock"] } }), "*.{lock"),
        (json!({ "filesystem": { "denyread": [".env"] } }), "denyread"),
        (json!({ "filesystem": { "denyRead": ".env" } }), "line 1"),
        (json!({ "permissions": {} }), "neither"),
        (json!({ "sandbox": { "network": [] } }), "not an object"),
    ] {
        Imported::srt(&settings).is_refused(words);
    }
    Home::new().refuses("hedgerow run --srt-settings absent true", "does not exist");
}

#[test]
fn a_command_cannot_change_the_file_for_the_next_run() {
    let home = Home::new();
    home.ok(r#"echo '{"filesystem": {"allowWrite": ["."]}}' >srt.json
        hedgerow run --srt-settings srt.json sh -ec 'echo >other; ! echo >srt.json'"#);
}
