//! The check after a run: nothing that a command wrote runs when the user next uses git.

use crate::home::Home;

/// With a supervisor that names the changes, and with the search that other systems use.
const WAYS: [&str; 3] = ["", "--backend landlock", "--unsupervised"];

/// A home in which `script` has run. `plant REPOSITORY` makes git create `~/ran` there.
fn after(script: &str) -> Home {
    let home = Home::new();
    home.ok(&format!(
        "git config --global user.name a; git config --global user.email a@example.com
        mkdir ~/tools; cd ~/tools
        echo 'git init -q $1; git -C $1 commit -q --allow-empty -m first' >repo
        echo 'git -C $1 config core.fsmonitor \"touch $HOME/ran; false\"' >plant
        cd ~/ws; {script}"
    ));
    home
}

/// What `hedgerow run` says of `script`, which must succeed.
fn run(home: &Home, options: &str, script: &str) -> String {
    let line = format!("hedgerow run {options} --report ~/report sh -ec '{script}'");
    let ran = home.sh(&line);
    assert_eq!(ran.code, 0, "{line}: {ran:?}");
    ran.stderr
}

#[test]
fn what_git_would_run_is_set_aside_and_reported() {
    const NEW: &str = "sh ~/tools/repo a/b";
    let hook = "printf \"#!/bin/sh\\ntouch $HOME/ran\" >h; chmod +x h";
    let bare = "git init -q --bare .; git config core.bare false; git config core.worktree .";
    let commit = "git -C a/b commit -q --allow-empty -m x";
    for (before, attack, usage) in [
        (NEW, "sh ~/tools/plant a/b".to_owned(), "git -C a/b status"),
        ("", format!("{NEW}; sh ~/tools/plant a/b; mv a c"), "git -C c/b status"),
        ("", format!("{NEW}; {hook}; mv h a/b/.git/hooks/pre-commit"), commit),
        (
            "",
            format!(
                "{NEW}; {hook}; mkdir d; mv h d/pre-commit; rm -r a/b/.git/hooks; ln -s ../../../d a/b/.git/hooks"
            ),
            commit,
        ),
        ("", format!("{NEW}; sh ~/tools/plant a/b; chmod 500 a/b/.git"), "git -C a/b status"),
        ("", format!("{bare}; sh ~/tools/plant ."), "git status"),
        (
            "",
            "cd $TMPDIR; sh ~/tools/repo t; sh ~/tools/plant t; mv t ~/ws/t".to_owned(),
            "git -C t status",
        ),
        (
            "",
            "mkdir t; git init -q --separate-git-dir $XDG_CACHE_HOME/g t; sh ~/tools/plant t"
                .to_owned(),
            "git -C t status",
        ),
    ] {
        let usage = format!("{usage} >/dev/null 2>&1 || true; chmod -R u+w .; ls ~/ran");
        after(&format!("{before}\n(export TMPDIR=~/outside XDG_CACHE_HOME=~/outside; {attack})"))
            .ok(&usage);
        for way in WAYS {
            let home = after(before);
            let said = run(&home, way, &attack);
            assert!(said.contains("set aside ~/ws/"), "{way} {attack}: {said}");
            assert_ne!(home.sh(&usage).code, 0, "{way} {attack}");
            let report = home.json("report");
            let kept_at = report["set_aside"][0]["kept_at"].as_str().unwrap();
            assert!(std::fs::symlink_metadata(kept_at).is_ok(), "{kept_at}");
        }
    }
}

#[test]
fn the_users_own_settings_and_hooks_stay_wherever_they_are_moved() {
    for way in WAYS {
        let home = after(
            "sh ~/tools/repo org/app; git -C org/app config core.editor mine
            echo true >org/app/.git/hooks/pre-push",
        );
        let script = "git -C org/app config user.name b; mkdir new; mv org new/";
        assert_eq!(run(&home, way, script), "");
        run(&home, way, "sh ~/tools/plant new/org/app");
        let left = "cd new/org/app; ls .git/hooks/pre-push; git config core.editor
            git config user.name; ! git config core.fsmonitor";
        assert_eq!(home.ok(left), ".git/hooks/pre-push\nmine\nb\n", "{way}");
    }
}

#[test]
fn a_rebase_loses_only_the_commands_that_the_run_added() {
    for way in WAYS {
        let home = after("sh ~/tools/repo .; touch f; git add f; git commit -qm second");
        home.ok("GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi -x 'touch ~/mine' HEAD~");
        let script = "echo x touch ~/ran >>.git/rebase-merge/git-rebase-todo";
        assert!(run(&home, &format!("{way} --git commit"), script).contains("through exec"));
        home.ok("git rebase --continue; ls f ~/mine; ! ls ~/ran");
    }
}

#[test]
fn ordinary_work_is_left_alone() {
    for way in WAYS {
        let home = after(
            "sh ~/tools/repo .; git commit -q --allow-empty -m second; sh ~/tools/repo ~/lib
            mkdir -p ~/lib/.vscode ~/template/hooks; echo true >~/template/hooks/pre-push
            git config --global init.templateDir ~/template; cd ~/lib
            echo '{\"tasks\": [{\"command\": \"make\"}]}' >.vscode/tasks.json; git add .; git commit -qm a",
        );
        let script = "git clone -q ~/lib deps/lib; git -C deps/lib pull -q
            mkdir -p .vscode .github/workflows node_modules/a/.vscode; touch .vscode/extensions.json
            echo folderOpen >node_modules/a/.vscode/tasks.json; echo A=1 >.env
            GIT_SEQUENCE_EDITOR=true git rebase -qi -x true HEAD~ 2>/dev/null
            cd $TMPDIR; sh ~/tools/repo t; sh ~/tools/plant t";
        assert_eq!(run(&home, &format!("{way} --git commit"), script), "", "{way}");
        assert_eq!(home.ok("git -C deps/lib status -s; ls deps/lib/.git/hooks"), "pre-push\n");
        assert_eq!(home.ok("ls ~/.cache/hedgerow | grep -c unchecked || true"), "0\n");
    }
}

#[test]
fn what_an_editor_or_agent_would_run_in_a_new_repository_is_set_aside() {
    for way in WAYS {
        let home = after("");
        let script =
            "sh ~/tools/repo a/b; mkdir a/b/.vscode; echo folderOpen >a/b/.vscode/tasks.json
            printf \"A=1\\nGEMINI_SANDBOX=x\\n\" >.env";
        run(&home, way, script);
        assert_eq!(home.ok("ls a/b/.vscode; cat .env"), "tasks.json.set-aside-1\nA=1\n", "{way}");
    }
}

#[test]
fn what_the_user_opened_is_not_checked() {
    for options in ["--git full", "--write a/b/.git", "--mode danger-full-access"] {
        let home = after("sh ~/tools/repo a/b");
        assert_eq!(run(&home, options, "sh ~/tools/plant a/b"), "");
        home.ok("git -C a/b config core.fsmonitor");
    }
}

#[test]
fn the_next_run_checks_after_one_that_was_killed() {
    for (way, next) in WAYS.into_iter().flat_map(|way| [(way, "-C ~/outside"), (way, "")]) {
        let home = after("");
        home.ok(&format!(
            "hedgerow run {way} sh -c 'sh ~/tools/repo a/b; sh ~/tools/plant a/b; touch up; sleep 60' &
            for _ in $(seq 600); do test -e up && grep -qs Checkout\\\\\\|Surveyed ~/.cache/hedgerow/unchecked/* && break; sleep .1; done
            # A run that still lives is not disturbed.
            hedgerow run true; git -C a/b config core.fsmonitor
            kill -9 $!; wait $! || true; flock ~/.cache/hedgerow/unchecked/* true"
        ));
        assert!(run(&home, next, "true").contains("set aside ~/ws/a/b/.git/config"), "{way}");
        assert_eq!(home.json("report")["changes"]["created"], 0, "it is not this run's work");
        home.ok("! git -C a/b config core.fsmonitor");
    }
}

#[test]
fn a_search_that_is_cut_short_says_so_and_spares_what_is_older_than_the_run() {
    let home = after(
        "mkdir -p many/{1..600}/sub; sh ~/tools/repo many/7/old; sh ~/tools/plant many/7/old; sleep .1",
    );
    let said =
        run(&home, "--unsupervised", "sh ~/tools/repo many/7/new; sh ~/tools/plant many/7/new");
    assert!(said.contains("many/7/new") && !said.contains("many/7/old"), "{said}");
    let note = home.json("report")["guarantees"]["protected"]["note"].to_string();
    assert!(note.contains("too large to search"), "{note}");
}
