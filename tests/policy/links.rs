//! Links: a limit follows them, and a permission follows none that a command could have made.

use std::os::unix::fs::symlink;

use hedgerow_policy::Access::{Hidden, Read, Write};
use hedgerow_policy::Use;
use hedgerow_testkit::Isolation;

use crate::home::{Home, expect};

const PLANTED: &str = "could have made";

#[test]
fn a_root_may_not_be_led_anywhere_that_is_not_writable_anyway() {
    for target in
        ["~/outside", "~/.ssh", "~/absent", "/", ".git", ".git/hooks", ".claude", "guarded"]
    {
        let home = Home::new();
        home.make(&["ws/.git/hooks/", "ws/guarded/inner/", ".ssh/"]);
        home.sh(&format!("ln -s {target} build"));
        for root in ["build", "build/inner", "~/ws/build/"] {
            // `/` holds the workspace, but `/inner` does not.
            home.refuses(&format!("protect = ['guarded']\nwritable_roots = ['{root}']"), PLANTED);
        }
    }
}

#[test]
fn a_read_only_run_remembers_that_earlier_runs_could_write() {
    let home = Home::new();
    home.sh("ln -s . build");
    home.refuses("mode = 'read-only'\nwritable_roots = ['build']", PLANTED);
}

#[test]
fn links_in_other_roots_and_in_the_temp_folder_are_doubted_too() {
    let home = Home::new();
    home.sh("mkdir ~/third; ln -s ~/third ~/outside/link");
    expect(&home.policy("writable_roots = ['~/outside/link']"), Write, "third");
    for roots in ["'~/outside/link', '~/outside'", "'~/outside', '~/outside/link'"] {
        home.refuses(&format!("writable_roots = [{roots}]"), PLANTED);
    }
    let temp = home.policy("").temp;
    std::fs::create_dir_all(&temp).unwrap();
    symlink(home.path("third"), temp.join("link")).unwrap();
    home.refuses(&format!("writable_roots = ['{}/link']", temp.display()), PLANTED);
}

#[test]
fn a_link_to_what_is_writable_anyway_is_fine() {
    let home = Home::new();
    home.sh("mkdir real; ln -s real build; ln -s ~/outside shared");
    let policy = home.policy("writable_roots = ['build', 'shared', '~/outside']");
    expect(&policy, Write, "ws/real/f outside/f");
}

#[test]
fn a_planted_link_reveals_no_file_and_no_socket() {
    let home = Home::new();
    home.sh("ln -s ~/.ssh keys; ln -s .env notes; ln -s ~/outside harmless; ln -s . here");
    home.refuses("read = ['keys']", PLANTED);
    home.refuses("hide = ['.env']\nread = ['notes']", PLANTED);
    home.refuses("network.sockets = ['harmless/socket']", PLANTED);
    home.refuses("network.sockets = ['here']", PLANTED);
    assert!(!home.policy("read = ['harmless']").visible.contains(&home.path("outside")));
}

#[test]
fn a_limit_covers_the_target_and_each_link_on_the_way() {
    let home = Home::new();
    home.sh("mkdir real; ln -s real middle; ln -s middle .claude; ln -s absent .codex
        ln -s ~/outside/key .env; mkdir keys; ln -s ws/keys ~/.ssh");
    let policy = home.policy("hide = ['.env']");
    expect(&policy, Read, "ws/real/f ws/absent");
    expect(&policy, Hidden, "outside/key ws/keys/f");
    for link in ["ws/.claude", "ws/middle", "ws/.codex", "ws/.env"] {
        assert!(!policy.paths.allows(Use::Replace, &home.path(link)), "{link}");
    }
}

#[test]
fn a_loop_ends() {
    let home = Home::new();
    home.sh("ln -s a .claude; ln -s .claude a; ln -s .git/x/.git .git");
    expect(&home.policy(""), Read, "ws/a ws/.claude ws/.git");
}

#[test]
fn a_linked_home_and_workspace_give_real_paths() {
    let home = Home::new();
    home.sh("ln -s home ~/../linked");
    let mut sources = home.sources("writable_roots = ['~/outside']");
    sources.environment.insert("HOME".into(), home.path("../linked").into());
    sources.workspace = home.path("../linked/ws");
    let policy = sources.resolve().unwrap();
    assert_eq!((&policy.workspace, &policy.temp), (&home.path("ws"), &home.policy("").temp));
    expect(&policy, Write, "outside");
    expect(&policy, Hidden, ".ssh");
}

#[test]
fn a_locked_folder_cannot_shelter_a_hidden_file_or_a_repository() {
    Isolation::ORDINARY_USER.run(|| {
        let home = Home::new();
        home.sh("mkdir -p child/.git; touch child/key; chmod 0 child");
        home.refuses("hide = ['child/key']", "cannot be searched");
        expect(&home.policy(""), Read, "ws/child/.git");
        home.sh("chmod 700 child");
    });
}

#[test]
fn a_linked_workspace_file_is_never_quoted() {
    let home = Home::new();
    home.sh("echo made-up >.env; ln -s .env .hedgerow.toml");
    let error = home.sources("").resolve().map(drop).unwrap_err().to_string();
    assert!(error.contains("is a link") && !error.contains("made-up"), "{error}");
}
