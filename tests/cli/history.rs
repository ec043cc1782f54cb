//! `log`, `diff`, `undo`, `redo` and `allow last`.

use hedgerow_testkit::have;

use crate::home::Home;

const PRELUDE: &str = r#"
tree() { find . -mindepth 1 \( -type f -printf '%p %m ' -exec cksum {} \; -o -printf '%p %y %m %l\n' \) | sort; }
is() { [ "$1" = "$2" ]; }
not() { if "$@"; then return 1; fi; }
printf '[user]\nname = Dev\nemail = dev@example.com\n' >~/.gitconfig
commit() { git add -A; git commit -qm "$1"; }
set -x
"#;

/// `script` holds by the journal, with and without namespaces, and by snapshots.
#[track_caller]
fn holds(script: &str) {
    holds_by_journal(script);
    holds_with("--history snapshot", script);
}

#[track_caller]
fn holds_by_journal(script: &str) {
    holds_with("", script);
    holds_with("--backend landlock", script);
}

#[track_caller]
fn holds_with(options: &str, script: &str) {
    let run = format!(r#"run() {{ hedgerow run {options} "${{@:1:$#-1}}" -- sh -c "${{!#}}"; }}"#);
    Home::new().ok(&format!("{run}{PRELUDE}{script}"));
}

#[test]
fn all_that_a_run_removed_comes_back() {
    let script = r#"echo draft >notes; echo made-up >.env; mkdir -p a/empty; ln -s notes link; chmod 700 a
        printf x >$'odd\n\xff'; touch -d 2020-01-01 notes
        was=$(tree); run 'rm -rf ./* .env'; is "$(ls -A)" ''
        hedgerow undo --dry-run | grep -x 'would restore notes'; is "$(ls -A)" ''
        hedgerow undo; is "$(tree)" "$was"; is "$(date -r notes +%Y)" 2020; not hedgerow undo"#;
    holds(script);
    holds_with("--unsupervised", script);
    holds_with("--mode danger-full-access", script);
}

#[test]
fn runs_are_undone_one_by_one_by_id_by_path_or_together() {
    holds(
        r#"for n in 1 2 3; do run --report ~/$n.json "echo $n | tee a >$n"; done; run true
        id() { sed -n 's/.*"run_id": "\(.*\)".*/\1/p' ~/$1.json; }
        hedgerow undo; hedgerow undo; is "$(cat a; ls)" $'1\n1\na'
        hedgerow redo; hedgerow redo; is "$(cat a)" 3; not hedgerow redo
        hedgerow undo $(id 1) 1; is "$(ls | xargs)" '2 3 a'; hedgerow redo
        hedgerow undo --since $(id 2); is "$(cat a; ls)" $'1\n1\na'
        mkdir sub; (cd sub; hedgerow undo --since 1h); is "$(ls)" sub
        not hedgerow undo 12345678; not hedgerow undo --since soon"#,
    );
}

#[test]
fn an_edit_between_two_runs_is_a_conflict() {
    holds(
        r#"echo 0 >a; run 'echo 1 >a'; echo own >a; run 'echo 2 >>a'
        not hedgerow undo --since 1h --json >~/said; grep -A1 conflicts ~/said | grep '"a"'
        is "$(cat a)" $'own\n2'; hedgerow undo; is "$(cat a)" own"#,
    );
}

#[test]
fn the_users_edits_during_a_run_are_not_the_runs() {
    holds_by_journal(
        r#"mkdir old; echo 0 | tee old/theirs >moved; mkfifo ~/ready ~/go
        run --keep-fd 3 --keep-fd 4 'mkdir new; touch new/f; mv moved old; echo >&3; read _ <&4' 3>~/ready 4<~/go &
        exec 3<~/ready 4>~/go; read -u 3; echo own | tee old/theirs new/theirs >theirs; echo >&4; wait $!
        hedgerow undo; is "$(grep -rl own | sort | xargs)" 'new/theirs old/theirs theirs'
        is "$(find -type f | wc -l) $(cat moved)" '4 0'"#,
    );
}

#[test]
fn a_file_changed_through_another_name_or_an_open_descriptor_comes_back() {
    holds(
        r#"echo one | tee a b >held; ln b c; was=$(tree); exec 5>>held
        run 'mkdir d; ln a d/a; echo x >>d/a; echo x >>c; rm held; ln -s a l; sleep 0.02; ln -P l m'; echo later >&5
        hedgerow undo; is "$(tree)" "$was"; [ b -ef c ]"#,
    );
}

#[test]
fn a_file_that_cannot_be_removed_stays_as_it_is() {
    holds(
        r#"mkdir d; touch a b d/c; chmod 555 d; was=$(stat -c '%h %i %z' a b d/c)
        is "$(run 'rmdir a; unlink b/; rm -f d/c; stat -c "%h %i %z" a b d/c')" "$was"; not hedgerow undo"#,
    );
}

#[test]
fn a_file_that_is_written_once_its_removal_has_failed_comes_back_under_all_its_names() {
    holds(
        r#"mkdir d; echo one >d/a; ln d/a b; was=$(tree)
        run 'chmod 555 d; rm -f d/a; chmod 755 d; rmdir d/a; echo x >>d/a'
        hedgerow undo; is "$(tree)" "$was""#,
    );
}

#[test]
fn a_file_that_is_still_written_to_after_an_undo_comes_back_with_the_redo() {
    // Even one that is too large for a run to keep.
    holds_with(
        "",
        r#"run 'truncate -s 101M log; echo end >>log'; was=$(cksum log); exec 5>>log
        hedgerow undo; not test -e log; echo later >&5; hedgerow redo; is "$(cksum log)" "$was"
        hedgerow undo; not test -e log"#,
    );
}

#[test]
fn what_the_check_after_a_run_moves_or_unlocks_is_undone_with_the_run() {
    holds(
        r#"was=$(tree)
        run --report ~/report 'git init -q a/b; git -C a/b config core.fsmonitor planted'
        grep -q set-aside-1 ~/report; hedgerow undo; is "$(tree)" "$was""#,
    );
    holds_by_journal(
        r#"was=$(tree); run 'git init -q a/b; chmod 300 a/b'
        is "$(stat -c %a a/b)" 700; hedgerow undo; is "$(tree)" "$was""#,
    );
}

#[test]
fn a_file_that_you_move_away_while_a_change_waits_for_the_history_is_not_changed() {
    for options in ["", "--backend landlock"] {
        holds_with(
            options,
            &format!(
                r#"echo mine >f; mkfifo ~/go
                exec 3< <(exec hedgerow run {options} sh -c 'echo; read go; echo theirs >f' <~/go)
                caller=$!; exec 4>~/go; read -u 3; kill -STOP $caller; echo >&4; sleep 0.2
                mv f moved; kill -CONT $caller; wait $caller; is "$(cat moved f | xargs)" 'mine theirs'"#
            ),
        );
    }
}

#[test]
fn permissions_that_shut_the_owner_out_come_back() {
    holds(
        r#"mkdir -p d/e; echo one | tee a d/b >d/e/c; was=$(tree)
        run 'echo x >>d/b; rm d/e/c; chmod 0 a d/b d/e d'; hedgerow undo; is "$(tree)" "$was""#,
    );
}

#[test]
fn undo_follows_no_link() {
    holds(
        r#"mkdir d; echo one >d/f; echo theirs >~/outside/f; was=$(tree)
        run 'rm -r d; ln -s ~/outside d'; not hedgerow undo d/f; hedgerow undo; is "$(tree)" "$was"
        run 'rm d/f'; rmdir d; ln -s ~/outside d; not hedgerow undo --force; is "$(cat ~/outside/f)" theirs"#,
    );
}

#[test]
fn git_comes_back_and_a_repository_in_use_stays_whole() {
    if !have("git") {
        return;
    }
    holds(
        r#"git init -q; touch f; commit first; was=$(tree)
        run --git full 'rm -rf .git'; hedgerow undo; is "$(tree)" "$was"
        echo 2 >f; run --git commit 'git commit -qam second'; git branch later; hedgerow undo || true
        git fsck --strict; is "$(git log -1 --format=%s)" first; is "$(git show later:f)" 2
        config=$(cat .git/config); run --git commit 'git config user.name Other'
        hedgerow undo; is "$(cat .git/config)" "$config"
        run --git full 'git init -q new; cd new; touch f; git add f; git commit -qm one'
        (cd new; echo 2 >f; commit two); not hedgerow undo; is "$(git -C new log --format=%s | xargs)" 'two one'"#,
    );
}

#[test]
fn the_journal_covers_other_roots() {
    holds_by_journal(
        r#"echo one >~/outside/f; run --write ~/outside 'rm ~/outside/f; touch ~/outside/g $TMPDIR/h'
        is "$(hedgerow diff --stat | grep -c outside/)" 2; hedgerow diff --stat | grep '^2 paths'
        hedgerow undo; is "$(cat ~/outside/*; ls ~/outside)" $'one\nf'"#,
    );
}

#[test]
fn what_is_not_kept_is_named() {
    holds(
        r#"mkdir -p node_modules/m env; touch node_modules/m/f env/pyvenv.cfg a; truncate -s 101M large moved
        run 'rm -r node_modules env large a; mv moved there'; hedgerow diff >~/diff; hedgerow undo >~/undo
        for name in node_modules env large; do grep "$name.*not kept" ~/diff; grep "$name.*not kept" ~/undo; done
        is "$(ls | xargs)" 'a moved'"#,
    );
}

#[test]
fn a_diff_is_a_patch_that_cannot_steer_a_terminal() {
    if !have("git") {
        return;
    }
    holds(
        r#"seq 30 >a; printf 'x\r\n\xe9' >'b c'; echo gone >d; cp -a . ~/copy
        run "sed -i 's/^2$/two/; /^25/d' a; echo y >>'b c'; rm d; echo new >'n\"'; ln -s a l; chmod +x a"
        hedgerow diff | (cd ~/copy; git apply); diff -r . ~/copy; [ -x ~/copy/a ]
        is "$(hedgerow diff --stat a)" $'modified a | +1 -2\n1 path changed, +1 -2'
        hedgerow diff --json d | grep '"effect": "deleted"'; hedgerow diff --color | grep $'\e\\[32m+two'
        run $'printf "\e[2J" >"\e[2J"'; { hedgerow diff; hedgerow log; hedgerow undo; } >~/said
        grep -F '[2J' ~/said; not grep $'\e' ~/said"#,
    );
}

#[test]
fn a_terminal_gets_colour_and_the_pager() {
    if have("script") {
        holds_with(
            "",
            r#"run 'echo new >a'; export TERM=xterm PAGER='sed s/^/paged:/'
            script -qec 'hedgerow diff' /dev/null | grep $'^paged:\e\\[32m+new'
            NO_COLOR=1 script -qec 'hedgerow diff --no-pager' /dev/null | grep '^+new'"#,
        );
    }
}

#[test]
fn the_log_has_each_run_and_no_credential() {
    let home = Home::new();
    home.ok(r#"export API_TOKEN=made-up-value; hedgerow run -- true "x$API_TOKEN"
        hedgerow run -- sh -c 'touch made ~/outside/f' || true; hedgerow run --history off -- touch unlogged
        hedgerow log --json >~/log.json; ! grep -r made-up-value ~/.local/state"#);
    let runs = &home.json("log.json")["runs"];
    assert_eq!(runs.as_array().unwrap().len(), 2);
    assert_eq!((&runs[0]["exit_code"], &runs[0]["changes"]["created"]), (&1.into(), &1.into()));
    assert_eq!(runs[1]["command"][1], "x$API_TOKEN");
    let shown = home.ok("hedgerow log");
    assert!(shown.contains("exit 1") && shown.contains("denied write ~/outside/f"), "{shown}");
}

#[test]
fn a_model_hears_of_deleted_files_that_git_lacks() {
    if !have("git") {
        return;
    }
    holds(
        r#"git init -q; echo 1 | tee clean edited staged >removed; commit first; sleep 0.02; echo 2 >edited; touch untracked moved
        run --agent gemini --git commit 'rm clean edited untracked; mv moved there; git rm -q removed' 2>~/said
        grep 'deleted 2 files that git cannot bring back: edited, untracked$' ~/said"#,
    );
}

#[test]
fn an_agents_own_edits_are_undone_with_its_commands() {
    holds(
        r#"edit() {
          printf '{"tool_name": "Write", "cwd": "%s", "tool_input": {"file_path": "%s"}}' $PWD $PWD/$1 |
            CLAUDE_PROJECT_DIR=$PWD hedgerow hook claude
          mkdir -p $(dirname $1); echo $2 >$1
        }
        echo 0 >a; was=$(tree); edit a 1; run 'echo 2 >>a'; edit a 3; edit d/new 4
        hedgerow log | grep "edit of d/new"; hedgerow undo --since 1h; is "$(tree)" "$was""#,
    );
}

#[test]
fn the_history_is_private_and_out_of_reach() {
    holds(
        r#"echo made-up >a; store=~/.local/state/hedgerow/history
        not run "rm a; sleep 0.3; grep -r made-up $store"; grep -r made-up $store
        not run "grep -r made-up $store"; not run "rm -rf $store"; is "$(stat -c %a $store)" 700
        not run 'hedgerow undo' 2>~/said; grep 'inside a run' ~/said
        not run 'env -u HEDGEROW hedgerow undo'; [ ! -e a ]
        run 'hedgerow run -- touch nested' 2>~/said; not grep hedgerow: ~/said; hedgerow undo --since 1h; is "$(ls -A)" a
        hedgerow uninstall; [ ! -e $store ]"#,
    );
}

#[test]
fn a_run_says_when_its_history_cannot_be_written() {
    holds(
        r#"touch a b; run true; chmod -R a-w ~/.local/state/hedgerow/history
        run 'rm a' 2>~/said; [ ! -e a ]; grep 'cannot write the history' ~/said; chmod -R u+w ~/.local
        XDG_STATE_HOME=$PWD/state run 'rm b' 2>~/said; grep 'would lie in the workspace' ~/said; is "$(ls)" ''
        seq 9000 >c; (set +x; ulimit -f 1; run 'echo >c') 2>&1 | grep ulimit; is "$(cat c)" ''"#,
    );
}

#[test]
fn allow_last_saves_only_safe_remedies_and_only_when_told_to() {
    holds_with(
        "",
        r#"not hedgerow allow last --yes; mkdir ~/outside/"it's"; write="touch ~/outside/\"it's\"/f"
        not run "$write"; run true; not hedgerow allow last >~/said; grep -- --write ~/said; not run "$write"
        hedgerow allow last --yes; run "$write"; not run 'touch ~/outside/f'
        mkdir ~/.ssh; not run 'touch ~/.ssh/config'; not hedgerow allow last --yes; not grep ssh ~/.config/hedgerow/*"#,
    );
}
