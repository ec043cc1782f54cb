//! A run that starts below a project's top.

use hedgerow_policy::Access::{Hidden, Read, Write};
use hedgerow_policy::GitAccess;

use crate::home::{Home, expect, expect_notice};

#[test]
fn a_projects_limits_hold_with_their_paths_taken_from_its_top() {
    let home = Home::new();
    home.make(&["ws/sub/deep/.env", "ws/sub/.git/", "ws/deploy/live/", "ws/deploy/out/"]);
    home.write("ws/.hedgerow.toml", "hide = ['secret', '**/.env']\nprotect = ['deploy', 'sub/a']");
    // Neither a file nor a repository of its own lets a subfolder out.
    home.write("ws/sub/.hedgerow.toml", "hide = ['own']");
    let policy = home.policy_in("ws/sub", "");
    expect(&policy, Hidden, "ws/secret ws/sub/deep/.env ws/sub/own");
    expect(&policy, Read, "ws/sub/a");
    expect(&policy, Write, "ws/sub/secret");

    for workspace in ["ws/deploy", "ws/deploy/live"] {
        expect(&home.policy_in(workspace, ""), Read, "ws/deploy/live/f");
    }
    expect(&home.policy_in("ws/deploy/out", "writable_roots = ['.']"), Write, "ws/deploy/out/f");
}

#[test]
fn saved_and_trusted_permissions_hold_down_to_the_next_repository() {
    let home = Home::new();
    home.make(&["ws/.git/", "ws/sub/", "ws/out/", "ws/clone/.git/", "ws/clone/sub/"]);
    home.configure("[workspaces.'~/ws']\nwritable_roots = ['out']\nhide = ['key']");
    home.write("ws/.hedgerow.toml", "git = 'commit'");
    expect_notice(&home.policy_in("ws/sub", ""), "hedgerow trust -C ");
    home.trust();
    let policy = home.policy_in("ws/sub", "");
    expect(&policy, Write, "ws/out/f");
    assert_eq!(policy.git, GitAccess::Commit);

    let policy = home.policy_in("ws/clone/sub", "");
    expect(&policy, Read, "ws/out/f");
    expect(&policy, Hidden, "ws/key");
    assert_eq!(policy.git, GitAccess::Read);
}

#[test]
fn home_is_no_project_of_the_folders_in_it() {
    let home = Home::new();
    home.configure("[workspaces.'~']\nwritable_roots = ['.']");
    home.write(".hedgerow.toml", "not TOML");
    expect(&home.policy(""), Read, "outside/f");
}

#[cfg(unix)]
#[test]
fn a_link_left_at_the_projects_top_opens_nothing() {
    let home = Home::new();
    home.sh("mkdir sub; ln -s ../outside out");
    home.configure("[workspaces.'~/ws']\nwritable_roots = ['out']");
    let sources = hedgerow_policy::Sources { workspace: home.path("ws/sub"), ..home.sources("") };
    assert!(sources.resolve().unwrap_err().reason().contains("is a link"));
}
