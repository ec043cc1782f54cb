//! Other sandboxes' settings with the habits and slips of published ones, run on both back ends.

use crate::home::Home;

/// Runs `script` with `settings` in `file`, which is relative to the home. `told` looks for a
/// notice, and `confined` runs a shell line under those settings.
#[track_caller]
fn with_settings(option: &str, file: &str, settings: &str, script: &str) {
    Home::on_both_back_ends(&format!(
        r#"mkdir -p ~/.ssh ~/.config/gh ~/.claude .claude/commands src; git init -q
        echo made-up | tee .env src/.env key.pem ~/.ssh/key ~/.config/gh/hosts.yml ~/outside/f
        cat >~/{file} <<'END'
{settings}
END
        confined() {{ run {option} ~/{file} sh -ec "$1"; }}
        confined 'echo >${{TMPDIR:-.}}/f' 2>~/notices; told() {{ grep -F -e "$1" ~/notices; }}
        hosts() {{ hedgerow plan --json {option} ~/{file} | python3 -c 'import json, sys
network = json.load(sys.stdin)["network"]; print(network["access"], *network["allow"])'; }}
        {script}"#
    ));
}

#[test]
fn srt_with_another_machines_paths_and_a_proxy_of_its_own() {
    with_settings(
        "--srt-settings",
        "srt.json",
        r#"{ "network": {
            "allowedDomains": ["example.com"], "deniedDomains": [], "httpProxyPort": 8888,
            "allowUnixSockets": ["/var/folders/4k/*"], "allowLocalBinding": true, "allowPty": true
        }, "filesystem": {
            "_comment": "blocks secrets",
            "denyRead": ["~/.ssh", "$HOME/outside", "${UNSET}/a", "**/.env", "node_modules/**/.env*"],
            "allowWrite": ["*.md", ".", "src/**", "/Users/you/x", "$TMPDIR", "~/.config/gh/hosts.yml", ".git", ".claude/**"],
            "denyWrite": ["*.pem", "/etc/", "/usr/", "~/.bashrc", "secrets.*"]
        }, "ignoreViolations": { "*": ["/usr/bin"] } }"#,
        r#"for words in httpProxyPort 4k/ allowLocalBinding allowPty UNSET /Users/you '$TMPDIR' \
            'credentials in' '--git commit'; do told "$words"; done
        fails told '*.md'; fails told _comment; is "$(hosts)" False
        confined 'touch f src/f .claude/notes; git add f; cat ~/.config/gh/hosts.yml'
        for try in 'cat .env' 'cat src/.env' 'cat ~/outside/f' ': >key.pem' ': >.git/hooks/pre-commit' \
            ': >.claude/commands/x.md'; do fails confined "$try"; sh -c "$try"; done"#,
    );
}

#[test]
fn srt_that_hides_the_home_folder() {
    for hidden in [r#""~", "/root", "/home""#, r#""~/.*", "~/outside", "/Users/*/.*""#] {
        with_settings(
            "--srt-settings",
            "srt.json",
            &format!(
                r#"{{ "network": {{ "allowedDomains": ["example.com", "localhost"] }}, "filesystem": {{
                "denyRead": [{hidden}, "**/.env"], "allowRead": [".", "/tmp/**", "~/.local/share/mise/**"],
                "allowWrite": ["."], "denyWrite": [".git/hooks", ".git/config", "~/.config"] }} }}"#
            ),
            r#"is "$(cat ~/notices)" ''; is "$(hosts)" 'False example.com localhost'
            confined 'touch f; cat key.pem; git status'
            fails confined 'cat ~/outside/f'; fails confined 'cat .env'"#,
        );
    }
}

#[test]
fn claude_codes_sandbox_block_with_its_permission_rules() {
    let settings = r#"{ // A comment.
        "model": "any",
        "permissions": {
            "allow": ["Bash(ls:*)", "Edit(*.md)", "WebFetch(domain:example.org)"],
            "deny": ["Read(.env)", "Edit(/key.pem)", "Read(~/.ssh/**)", "Bash(curl:*)"]
        },
        "sandbox": {
            "enabled": true, "autoAllowBashIfSandboxed": true, "excludedCommands": ["docker"],
            "filesystem": { "allowWrite": ["~/outside"], "denyWrite": ["./src"] },
            "network": { "allowedDomains": ["example.com"], "allowManagedDomainsOnly": true }
        } }"#;
    let anywhere = r#"told excludedCommands; is "$(wc -l <~/notices)" 1
        is "$(hosts)" 'False example.com example.org'
        confined 'touch f ~/outside/g'; fails confined 'cat src/.env'"#;
    let in_project = format!("{anywhere}; fails confined ': >key.pem'; fails confined ': >src/f'");
    with_settings("--srt-settings", "ws/.claude/settings.json", settings, &in_project);
    // In the user's own file, those two paths start at its folder.
    let users = format!("{anywhere}; confined ': >key.pem; : >src/f'");
    with_settings("--srt-settings", ".claude/settings.json", settings, &users);
}

#[test]
fn codex_with_stray_keys_and_tokens_let_through() {
    with_settings(
        "--codex-config",
        "codex.toml",
        r#"sandbox_mode = "workspace-write"
        [sandbox_workspace_write]
        writable_roots = ["/Users/you/.pyenv/shims", "$HOME/go", "~/outside", "~/.ssh", "~/src/*"]
        exclude_slash_tmp = true
        model = "misplaced"
        [shell_environment_policy]
        ignore_default_excludes = true
        [projects."/Users/you/x"]
        trust_level = "trusted""#,
        r#"for words in /Users/you '$HOME/go' 'src/*' '`model`' 'credentials in'; do told "$words"; done
        API_TOKEN=made-up confined 'test $API_TOKEN; touch f ~/outside/g' 2>$said
        grep 'credential: API_TOKEN' $said; fails grep made-up <(cat ~/notices)
        [ $backend = namespaces ] || fails confined 'mktemp -p /tmp'"#,
    );
    with_settings(
        "--codex-config",
        "codex.toml",
        "sandbox_mode = 'danger-full-access'",
        "told credentials",
    );
}

#[test]
fn codex_permissions_whose_limits_on_requests_close_the_network() {
    for limit in ["mode = 'limited'", "mitm.hooks.a.host = 'example.com'"] {
        with_settings(
            "--codex-config",
            "codex.toml",
            &format!(
                "default_permissions = 'p'
                [permissions.p]
                extends = ':workspace'
                [permissions.p.filesystem]
                ':root' = 'deny'
                ':minimal' = 'read'
                ':tmpdir' = 'deny'
                ':slash_tmp' = 'deny'
                ':workspace_roots' = {{ '**/.env' = 'deny' }}
                [permissions.p.network]
                enabled = true
                {limit}"
            ),
            r#"told 'not granting its hosts'; is "$(hosts)" False
            confined 'touch f'; fails confined 'cat .env'; fails confined 'cat ~/outside/f'"#,
        );
    }
}
