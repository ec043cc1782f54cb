//! Each workspace's temp and cache folders.

use hedgerow_testkit::Isolation;

use crate::home::Home;

#[test]
fn they_are_private_even_after_a_command_changes_that() {
    let home = Home::new();
    let modes = "umask 0; hedgerow run sh -c 'stat -c %a $TMPDIR $XDG_CACHE_HOME'";
    assert_eq!(home.ok(modes), "700\n700\n");
    home.ok("chmod 777 ~/.cache/hedgerow/*/tmp; chmod 0 ~/.cache/hedgerow/*/cache");
    assert_eq!(home.ok(modes), "700\n700\n");
}

#[test]
fn a_read_only_or_missing_home_has_a_remedy_that_works() {
    let home = Home::new();
    let script = "hedgerow run sh -c 'touch f $TMPDIR/f $XDG_CACHE_HOME/f'";
    for unusable in ["chmod 500 ~", "export HOME=/nonexistent"] {
        home.refuses(&format!("{unusable}; {script}"), "set XDG_CACHE_HOME");
        home.ok(&format!("export XDG_CACHE_HOME=~/outside; {unusable}; {script}"));
    }
    home.ok("chmod 700 ~");
}

#[test]
fn a_full_disk_gives_a_run_or_a_clear_error() {
    Isolation::PRIVATE_NETWORK.run(|| {
        let home = Home::of_this_user();
        let script = |inodes: u8| {
            format!(
                "unshare -rm bash -ec 'mkdir -p ~/.cache
                mount -t tmpfs -o size=4k,nr_inodes={inodes} tmpfs ~/.cache
                head -c 4096 /dev/zero >~/.cache/filler; hedgerow run true'"
            )
        };
        home.refuses(&script(3), "free some disk space");
        home.ok(&script(100));
    });
}

#[test]
fn only_those_of_workspaces_long_gone_are_removed() {
    let home = Home::new();
    home.ok(r#"use() { mkdir ~/$1; hedgerow run -C ~/$1 sh -c "touch \$TMPDIR/$1; ln -s ~/outside \$TMPDIR/link"; }
        touch ~/outside/kept; use long-gone; use idle
        use $'idle-not-utf8-\xff'; use $'gone-not-utf8-\xff'; rmdir ~/gone-not-utf8-*
        touch -d '8 days ago' ~/.cache/hedgerow/*/workspace-v1
        use just-gone; rmdir ~/long-gone ~/just-gone"#);
    let left = || {
        home.ok(
            "ls ~/outside; ls ~/.cache/hedgerow/*/tmp | tr -d '\\377' | grep -E 'gone|idle' | sort",
        )
    };
    home.ok("hedgerow run true");
    assert_eq!(
        left(),
        "kept\ngone-not-utf8-\nidle\nidle-not-utf8-\njust-gone\nlong-gone\n",
        "a sweep has run today"
    );
    home.ok("touch -d '2 days ago' ~/.cache/hedgerow/swept; mkdir new; hedgerow run -C new true");
    assert_eq!(left(), "kept\nidle\nidle-not-utf8-\njust-gone\n");
}
