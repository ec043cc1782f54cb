//! What other programs obey is protected wherever it is known at launch.

use hedgerow_policy::Access::{Read, Write};

use crate::git::after;
use crate::home::{Home, expect};

#[test]
fn the_table_covers_each_repository_and_spares_ordinary_files() {
    let script = "repo .; repo child; mkdir plain .config
        touch a.code-workspace lefthook.toml .config/mise.toml child/mise.ci.toml";
    let Some(home) = after(script) else { return };
    let policy = home.policy("");
    for top in ["ws", "ws/child"] {
        for name in [".vscode/tasks.json", ".husky/pre-commit", ".github/hooks/a", "mise.toml"] {
            expect(&policy, Read, &format!("{top}/{name}"));
        }
        for name in [".vscode/extensions.json", ".github/workflows/a", ".config/other", ".env"] {
            expect(&policy, Write, &format!("{top}/{name}"));
        }
    }
    expect(&policy, Read, "ws/a.code-workspace ws/lefthook.toml ws/.config/mise.toml");
    expect(&policy, Read, "ws/child/mise.ci.toml ws/.VSCode/Tasks.json");
    expect(&policy, Write, "ws/plain/.vscode/tasks.json");
    expect(&home.policy("git = 'full'"), Write, "ws/.husky/pre-commit ws/lefthook.toml");
    expect(&home.policy("writable_roots = ['.vscode']"), Write, "ws/.vscode/tasks.json");
}

#[test]
fn the_users_settings_are_protected_where_they_link_into_a_root() {
    for (script, protected) in [
        ("ln -s ws/zshrc ~/.zshrc", "ws/zshrc"),
        ("mkdir claude; ln -s ws/claude ~/.claude", "ws/claude/settings.json"),
        ("mkdir -p ~/.claude/hooks; ln -s ~/ws/hook ~/.claude/hooks/a", "ws/hook"),
        (
            "mkdir config; ln -s ws/config ~/config",
            "ws/config/fish/config.fish ws/config/git/config",
        ),
        ("echo '[ -f x ] && . \"$HOME/ws/a\"' >~/.bashrc; echo 'source ~/ws/b' >a", "ws/a ws/b"),
        (
            "echo '[include] path = more' >~/.gitconfig; echo '[include] path = ws/a' >~/more",
            "ws/a",
        ),
        ("echo '[core] hooksPath = ~/ws/hooks' >~/.gitconfig", "ws/hooks/pre-commit"),
        ("echo '[init] templateDir = ~/ws/t' >~/.gitconfig", "ws/t/hooks/pre-commit ws/t/config"),
    ] {
        let home = Home::new();
        expect(&home.policy(""), Write, protected);
        home.sh(script);
        expect(&home.policy(""), Read, protected);
        expect(&home.policy(""), Write, "ws/other ws/claude/notes");
    }
}

#[test]
fn variables_lead_to_more_of_them() {
    let Some(home) = after("repo .; echo '[core] hooksPath = hooks' >system") else { return };
    let mut sources = home.sources("");
    for (name, path) in [("GIT_CONFIG_SYSTEM", "ws/system"), ("ZDOTDIR", "ws"), ("PATH", "ws/bin")]
    {
        sources.environment.insert(name.into(), home.path(path).into());
    }
    let policy = sources.resolve().unwrap();
    expect(&policy, Read, "ws/system ws/hooks/pre-commit ws/.zshrc ws/bin/git ws/bin/bash");
    expect(&policy, Write, "ws/bin/other");
}

#[test]
fn the_scripts_that_gits_configuration_runs_are_protected() {
    let script = "repo .; touch clean.py other.py; git config core.fsmonitor tools/watch
        git config --global filter.a.clean 'python3 clean.py %f'; git config alias.a '!cat other.py'";
    let Some(home) = after(script) else { return };
    expect(&home.policy(""), Read, "ws/tools/watch ws/clean.py");
    expect(&home.policy(""), Write, "ws/other.py");
}

#[test]
fn a_submodule_that_is_not_checked_out_cannot_get_a_repository() {
    let script = "repo ~/lib; repo ~/up; git -C ~/up submodule add ~/lib vendor/lib
        git -C ~/up commit -m lib; git clone ~/up .";
    let Some(home) = after(script) else { return };
    expect(&home.policy(""), Read, "ws/vendor/lib/.git");
    expect(&home.policy(""), Write, "ws/vendor/lib/f");
}

#[test]
fn a_root_that_is_laid_out_as_a_repository_keeps_its_controls() {
    let Some(home) = after("git init --bare .") else { return };
    expect(&home.policy(""), Read, "ws/config ws/hooks/update");
    expect(&home.policy(""), Write, "ws/objects/ab");
    expect(&home.policy("git = 'full'"), Write, "ws/config");
}

#[test]
fn lowering_git_access_opens_no_control() {
    let Some(home) = after("repo .") else { return };
    home.configure("git = 'commit'\nwritable_roots = ['.git']");
    home.write("ws/.hedgerow.toml", "git = 'read'");
    expect(&home.policy(""), Read, "ws/.git/config");
}

#[test]
fn a_protection_holds_in_a_git_folder_that_is_opened_for_commits() {
    let Some(home) = after("repo .; mkdir sub") else { return };
    let policy = |path| home.policy_in("ws/sub", &format!("git = 'commit'\nprotect = ['{path}']"));
    expect(&policy("../.git/refs"), Read, "ws/.git/refs/heads/a");
    expect(&policy("../.git/refs"), Write, "ws/.git/index");
    expect(&policy("../.git"), Read, "ws/.git/index");
}

#[test]
fn a_write_that_no_check_follows_is_refused_in_a_repository_at_any_depth() {
    let Some(home) = after("repo a/b; git init --bare a/bare") else { return };
    let is_refused = |flags: &str, path: &str| {
        let path = home.path("ws").join(path);
        hedgerow_policy::denial_without_a_check(&home.policy(flags), &path).is_some()
    };
    for path in [
        "a/b/.git/config",
        "a/b/.git/hooks/pre-commit",
        "a/b/.git/rebase-merge/git-rebase-todo",
        "a/b/.vscode/tasks.json",
        "a/bare/config",
        "new/.git/config",
        "HEAD",
    ] {
        assert!(is_refused("", path), "{path}");
        assert!(!is_refused(&format!("writable_roots = ['{path}']"), path), "{path}");
    }
    for path in [
        "a/b/config",
        "a/b/.env",
        "a/b/.git/info/exclude",
        "a/.vscode/tasks.json",
        "a/b/hooks/update",
    ] {
        assert!(!is_refused("", path), "{path}");
    }
    assert!(!is_refused("git = 'full'", "a/b/.git/config"));
}
