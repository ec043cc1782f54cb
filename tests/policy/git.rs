//! `--git`, on repositories that git itself made.

use hedgerow_policy::Access::{Read, Write};
use hedgerow_testkit::have;

use crate::home::{Home, expect, expect_notice};

const COMMIT: &str = "git = 'commit'";
const FULL: &str = "git = 'full'";

/// A home in which `script` has run, with `repo PATH` to make a repository.
pub(crate) fn after(script: &str) -> Option<Home> {
    let home = have("git").then(Home::new)?;
    home.write(
        ".gitconfig",
        "[user]\nname = a\nemail = a@example.com\n[protocol]\nallow = always\n",
    );
    home.sh(&format!(
        "repo() {{ git init $1; git -C $1 commit --allow-empty -m first; }}\n{script}"
    ));
    Some(home)
}

#[test]
fn each_mode_opens_more() {
    let Some(home) = after("repo .") else { return };
    let work = "ws/.git/index ws/.git/objects/ab ws/.git/refs/heads/new ws/.git/HEAD";
    let controls = "ws/.git/config ws/.git/hooks/pre-commit ws/.git/commondir \
        ws/.git/config.worktree ws/.git/objects/info/alternates";
    for (flags, to_work, to_controls) in
        [("", Read, Read), (COMMIT, Write, Read), (FULL, Write, Write)]
    {
        expect(&home.policy(flags), to_work, work);
        expect(&home.policy(flags), to_controls, controls);
    }
    expect(&home.policy("git = 'full'\nmode = 'read-only'"), Read, work);
}

#[test]
fn only_the_workspace_can_get_a_first_repository() {
    let home = Home::new();
    expect(&home.policy(""), Read, "ws/.git");
    let policy = home.policy(&format!("{COMMIT}\nwritable_roots = ['~/outside']"));
    expect(&policy, Write, "ws/.git ws/.git/index");
    expect(&policy, Read, "outside/.git");
    #[cfg(target_os = "linux")]
    expect(&policy, Read, "ws/.git/config ws/.git/hooks/pre-commit ws/.git/commondir");
    expect(&home.policy(FULL), Write, "ws/.git/config");
}

#[test]
fn direct_children_are_protected_and_deeper_strangers_are_not() {
    let Some(home) = after("repo child; repo deep/er; repo ~/outside/child") else { return };
    let policy = home.policy("writable_roots = ['~/outside']");
    expect(&policy, Read, "ws/child/.git/index outside/child/.git/index");
    expect(&policy, Write, "ws/child/f ws/deep/er/.git/index");
}

#[test]
fn a_linked_worktree_commits_to_its_main_repository() {
    let script =
        "repo ~/main; git -C ~/main worktree add ~/tree; git -C ~/main worktree add ~/other";
    let Some(home) = after(script) else { return };
    let work = "main/.git/objects/ab main/.git/worktrees/tree/index";
    expect(&home.policy_in("tree", ""), Read, work);
    let policy = home.policy_in("tree", COMMIT);
    expect(&policy, Write, work);
    expect(&policy, Read, "tree/.git main/f other/f main/.git/config main/.git/hooks/pre-commit");
    for tree in ["tree", "other"] {
        let folder = format!("main/.git/worktrees/{tree}");
        expect(
            &policy,
            Read,
            &format!("{folder}/commondir {folder}/gitdir {folder}/config.worktree"),
        );
    }
    expect(&home.policy_in("tree", "git = 'commit'\nmode = 'read-only'"), Read, work);
}

#[test]
fn a_subfolder_commits_to_the_repository_around_it() {
    let Some(home) = after("repo .; mkdir sub") else { return };
    let policy = home.policy_in("ws/sub", COMMIT);
    expect(&policy, Write, "ws/.git/index");
    expect(&policy, Read, "ws/f ws/.git/config ws/sub/.git");
}

#[test]
fn a_forged_pointer_opens_nothing() {
    for forgery in [
        "echo \"gitdir: $HOME/main/.git\" >child/.git",
        "echo \"gitdir: $HOME/main/.git/worktrees/tree\" >child/.git",
        "ln -s ~/main/.git child/.git",
        "mkdir child/.git; echo ~/main/.git >child/.git/commondir; echo $PWD/child/.git >child/.git/gitdir",
    ] {
        let script =
            format!("repo ~/main; git -C ~/main worktree add ~/tree; mkdir child; {forgery}");
        let Some(home) = after(&script) else { return };
        for flags in [COMMIT, FULL] {
            let policy = home.policy(flags);
            expect(&policy, Read, "main/.git/index main/.git/worktrees/tree/index");
            expect_notice(&policy, "stays read-only");
        }
    }
}

const SUBMODULES: &str = "repo ~/inner; repo ~/lib; repo .
    git -C ~/lib submodule add ~/inner deep/inner; git -C ~/lib commit -m inner
    git submodule add --name named/so ~/lib vendor/lib; git submodule update --init --recursive
    repo vendor/old; git submodule add ~/lib vendor/old";

#[test]
fn submodules_are_protected_at_any_depth() {
    let Some(home) = after(SUBMODULES) else { return };
    let pointers = "ws/vendor/lib/.git ws/vendor/lib/deep/inner/.git ws/vendor/old/.git/config";
    expect(&home.policy(""), Read, pointers);
    let policy = home.policy(COMMIT);
    expect(&policy, Read, pointers);
    for folder in ["ws/.git/modules/named/so", "ws/.git/modules/named/so/modules/deep/inner"] {
        expect(&policy, Write, &format!("{folder}/index"));
        expect(&policy, Read, &format!("{folder}/config {folder}/hooks/pre-commit"));
    }

    home.sh("rm .gitmodules vendor/lib/.gitmodules");
    expect(&home.policy(""), Read, pointers);
}

#[test]
fn a_submodule_as_the_workspace_commits_to_its_own_folder_only() {
    let Some(home) = after(SUBMODULES) else { return };
    let policy = home.policy_in("ws/vendor/lib", COMMIT);
    expect(&policy, Write, "ws/.git/modules/named/so/index");
    expect(&policy, Read, "ws/.git/index ws/.git/modules/named/so/config");
}

#[test]
fn hooks_are_protected_wherever_they_are() {
    for (script, protected) in [
        ("git config core.hooksPath .husky/_", "ws/.husky/_/pre-commit"),
        ("git config core.hooksPath '~/ws/tools'", "ws/tools/pre-commit"),
        ("git config --global core.hooksPath .githooks", "ws/.githooks/pre-commit"),
        ("rm -rf .git/hooks; mkdir hooks; ln -s ../hooks .git/hooks", "ws/hooks/pre-commit"),
        ("mkdir -p .git/hooks; ln -s ../../check.sh .git/hooks/pre-commit", "ws/check.sh"),
    ] {
        let Some(home) = after(&format!("repo .; {script}")) else { return };
        for (flags, access) in [("", Read), (COMMIT, Read), (FULL, Write)] {
            expect(&home.policy(flags), access, protected);
            expect(&home.policy(flags), Write, "ws/other");
        }
    }
}

#[test]
fn what_the_configuration_includes_is_protected_in_turn() {
    let script = "repo .; mkdir etc; git config include.path ../etc/one
        git config -f etc/one includeIf.onbranch:x.path two
        git config -f etc/two include.path one; git config -f etc/two --add include.path absent
        git config -f etc/two core.hooksPath tools";
    let Some(home) = after(script) else { return };
    for flags in ["", COMMIT] {
        expect(&home.policy(flags), Read, "ws/etc/one ws/etc/two ws/etc/absent ws/tools/hook");
        expect(&home.policy(flags), Write, "ws/etc/other");
    }
}

#[test]
fn odd_files_neither_hang_nor_hide_anything() {
    let home = Home::new();
    home.sh(
        "mkdir -p a/.git b c; mkfifo a/.git/config a/.gitmodules b/.git; ln -s /dev/zero c/.git",
    );
    expect(&home.policy(COMMIT), Read, "ws/a/.git/config ws/b/.git ws/c/.git");
    home.write("ws/.git/config", vec![b'\n'; (16 << 20) + 1]);
    home.refuses("", "limit of 16 MiB");
    let includes: String = (0..10_001).map(|number| format!("path = {number}\n")).collect();
    home.write("ws/.git/config", format!("[include]\n{includes}"));
    home.refuses("", "more than 10000");
}
