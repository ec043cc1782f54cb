//! `/tmp`, `/var/tmp`, the runtime folder, and what `access` says.

use hedgerow_testkit::have;

use crate::home::Home;

/// Runs `script` for each folder, with `$t` a free name in it. A home folder in `/var/tmp`, as the
/// fixture's is, would keep commands from writing there.
#[track_caller]
fn in_both_folders(script: &str) {
    Home::on_both_back_ends(&format!(
        r#"export XDG_CACHE_HOME=~/cache XDG_STATE_HOME=~/state HOME=/nonexistent
        trap 'rm -rf ${{t:?}}*; hedgerow uninstall' EXIT
        for folder in /tmp /var/tmp; do
            t=$(mktemp -u -p $folder); export folder t
            {script}
            rm -rf $t*
        done"#
    ));
}

#[test]
fn fixed_paths_last_between_runs_and_leave_the_hosts_folder_as_it_was() {
    in_both_folders(
        r#"run sh -ec 'echo a >$t; mkdir -p $t.d/sub; echo b >$t.d/sub/f; chmod 555 $t.d
            echo echo c >$t.new; chmod +x $t.new; mv $t.new $t.sh' 2>$said
        is "$(cat $said)"  ''; fails ls -d $t*
        is "$(run sh -ec 'echo d >>$t; cat $t $t.d/sub/f; sh $t.sh' | xargs)" 'a d b c'
        [ $folder = /var/tmp ] || run sh -c '$t.sh' # This test's home is hidden in /var/tmp.
        mkdir -p other; fails run -C other cat $t
        run sh -ec 'chmod 755 $t.d; mv $t moved; rm -r $t*'; is "$(xargs <moved)" 'a d'
        fails ls -d $t*
        run touch $t; hedgerow uninstall; fails run cat $t"#,
    );
}

#[test]
fn the_hosts_files_stay_unchanged() {
    in_both_folders(
        r#"echo host >$t; mkdir $t.d; before=$(stat -c '%a %y %i' $t $t.d)
        run sh -c 'echo x >$t; echo y >$t.new; mv -f $t.new $t; chmod 600 $t; touch $t $t.d/f
            ln $t $t.link; echo z >>$t.link; rm -rf $t*; mkdir $t.d; true'
        is "$(cat $t)" host; is "$(stat -c '%a %y %i' $t $t.d)" "$before"; is "$(echo $t*)" "$t $t.d"
        run sh -c 'echo own >$t.own'; echo host >$t.own; run sh -c 'echo x >$t.own; true'
        is "$(cat $t.own)" host"#,
    );
}

#[test]
fn parallel_commands_and_overlapping_runs_share_their_entries() {
    in_both_folders(
        r#"seq 40 | run xargs -P8 -I{} sh -c 'mkdir -p $t.$(({} / 8))/{} && echo >$t.{}.new && mv $t.{}.new $t'
        rm -f ready done; run sh -ec 'echo a >$t; touch ready; until [ -e done ]; do sleep .05; done
            grep -q b $t; rm -r $t*' &
        until [ -e ready ]; do kill -0 $!; sleep .05; done
        run sh -c 'echo b >>$t' || true; touch done; wait $!; fails ls -d $t*"#,
    );
}

#[test]
fn without_mounts_nothing_is_planted_for_the_hosts_programs() {
    in_both_folders(
        r#"[ $backend = landlock ] || continue
        for plant in 'ln -s /etc/passwd $t' 'ln -sf /etc/passwd link; mv link $t' 'mkdir $folder/tmux-${t##*.}'; do
            fails run sh -c "$plant"; grep 'hedgerow: denied' $said
        done
        run sh -c 'mkdir $t; ln -s /etc/passwd $t/link'
        fails run --protect $t.kept touch $t.kept; fails run --hide $t.kept touch $t.kept
        run --hide $t.kept python3 -c "open('$t.free', 'w').close(); open('$t.free').read()""#,
    );
}

#[test]
fn check_says_what_a_command_could_do() {
    in_both_folders(
        r#"echo >$t.host; hedgerow check write $t --backend $backend
        fails hedgerow check write $t.host --backend $backend"#,
    );
}

#[test]
fn unnamed_files_and_the_runtime_folder_work() {
    if !have("make") || !have("python3") {
        return;
    }
    Home::on_both_back_ends(
        r#"printf 'all: a b\na b:\n\t@echo $@\n' >Makefile
        is "$(run env -u TMPDIR make -s -O -j2 2>&1 | sort | xargs)" 'a b'
        run python3 -c 'import ctypes, os
assert ctypes.CDLL(None).tmpfile()
file = os.open("/tmp", os.O_TMPFILE | os.O_RDWR); os.ftruncate(file, 9); os.fchmod(file, 0o600)'
        export XDG_RUNTIME_DIR=~/outside
        is "$(run sh -ec 'touch $XDG_RUNTIME_DIR/f; stat -c %a $XDG_RUNTIME_DIR')" 700; fails ls ~/outside/f
        is "$(run --allow-socket ~/outside/bus sh -c 'echo $XDG_RUNTIME_DIR')" ~/outside"#,
    );
}

#[test]
fn access_says_whether_writing_would_work() {
    Home::on_both_back_ends(
        r#"mkdir .git ~/.ssh; touch f .git/f ~/outside/f ~/.ssh/key; ln -s ~/outside/f link
        closed="$HOME $HOME/outside $HOME/outside/f $HOME/.ssh/key .git .git/f link"
        writable='for path; do if [ -w $path ]; then echo $path; fi; done | xargs'
        is "$(sh -c "$writable" - $closed)" "$closed"
        open='. f /tmp /dev/null /dev/shm'
        is "$(run sh -c "$writable" - $closed $open absent)" "$open"
        is "$(run bash -c "$writable" - $closed $open absent)" "$open""#,
    );
}
