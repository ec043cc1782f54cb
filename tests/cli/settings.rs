//! `allow`, `trust` and `uninstall`: what only the user may do.

use crate::home::Home;

const CONFIG: &str = ".config/hedgerow/config.toml";

#[test]
fn allow_holds_for_this_workspace_only() {
    let home = Home::new();
    assert_eq!(home.sh("hedgerow run touch ~/outside/f").code, 1);
    assert!(home.ok("hedgerow allow write ../outside/").starts_with("Saved"));
    assert!(home.ok("hedgerow allow write ~/outside").starts_with("Already"));
    home.ok("hedgerow run touch ~/outside/f");
    assert_eq!(home.sh("mkdir ~/other; hedgerow check -C ~/other write ~/outside/f").code, 1);
}

#[test]
fn each_permission_equals_its_flag() {
    for (permission, flag) in [
        ("read ~/.ssh/config", "--read ~/.ssh/config"),
        ("write \"$HOME/it's é\"", "--write \"$HOME/it's é\""),
        ("git commit", "--git commit"),
        ("host '*.example.com:443'", "--allow-host '*.example.com:443'"),
        ("host-port 5432", "--host-port 5432"),
        ("publish 3000", "--publish 3000"),
        ("socket s", "--allow-socket s"),
        ("net", "--net on"),
        ("env A_TOKEN", "--env A_TOKEN"),
        ("gpu", "--gpu"),
    ] {
        let home = Home::new();
        home.ok("mkdir -p ~/.config/hedgerow ~/.local/state/hedgerow \"$HOME/it's é\"");
        let plan = |flag| {
            home.ok(&format!("A_TOKEN=a hedgerow plan --json {flag} | grep -v '\"origin\"'"))
        };
        let (before, expected) = (plan(""), plan(flag));
        home.ok(&format!("hedgerow allow {permission}"));
        assert!(plan("") == expected && expected != before, "{permission}");
    }
}

#[test]
fn allow_keeps_the_file_as_the_user_keeps_it() {
    let home = Home::new();
    home.ok(&format!(
        r"mkdir -p ~/.config/hedgerow; ln -s ~/dotfile ~/{CONFIG}
        printf '\357\273\277# mine\r\nhide = [] # none\r\n' >~/dotfile; chmod 640 ~/dotfile"
    ));
    home.ok("hedgerow allow gpu");
    assert_eq!(
        home.ok(&format!("test -L ~/{CONFIG}; stat -c %a ~/dotfile; cat ~/dotfile")),
        "640\n\u{feff}# mine\r\nhide = [] # none\r\n\r\n[workspaces.\"~/ws\"]\r\ngpu = true\r\n"
    );
}

#[test]
fn overlapping_allows_lose_nothing() {
    let home = Home::new();
    home.ok("for port in $(seq 7001 7012); do hedgerow allow publish $port & done; wait");
    let saved = home.read(CONFIG);
    assert!((7001..=7012).all(|port| saved.contains(&port.to_string())), "{saved}");
}

#[test]
fn allow_saves_nothing_that_would_break_or_mislead_a_run() {
    let home = Home::new();
    home.ok("ln -s ~/outside planted; hedgerow allow publish 3000");
    let before = home.read(CONFIG);
    home.refuses("hedgerow allow write planted", "could have made");
    home.refuses("hedgerow allow host-port 3000", "both");
    home.refuses(r"hedgerow allow write 'a\b'", "cannot hold");
    home.refuses("hedgerow allow env A=1", "name alone");
    home.refuses(&format!("chmod 444 ~/{CONFIG}; hedgerow allow gpu"), "read-only");
    assert_eq!(home.read(CONFIG), before);
    home.refuses("echo 'gti = 1' >~/bad.toml; hedgerow allow gpu --config ~/bad.toml", "`git`");
}

#[test]
fn a_command_cannot_widen_its_own_policy() {
    let home = Home::new();
    home.ok("echo 'writable_roots = [\"~/outside\"]' >.hedgerow.toml");
    for subcommand in ["allow write ~/outside", "trust", "uninstall"] {
        home.refuses(&format!("hedgerow run hedgerow {subcommand}"), "inside a run");
        home.sh(&format!("hedgerow run env -u HEDGEROW hedgerow {subcommand}"));
        assert_eq!(home.sh("hedgerow check write ~/outside/f").code, 1);
    }
}

#[test]
fn trust_shows_what_widens_and_lasts_until_the_content_changes() {
    let home = Home::new();
    home.ok(r#"cat >.hedgerow.toml <<'END'
hide = [".env"]
writable_roots = [ # harmless
  "~/\u006futside",
]
env.set = { PAGER = "\u001b[2K" }
[profiles.all]
network.access = true
END"#);
    let may_write = || home.sh("hedgerow check write ~/outside/f").code == 0;
    assert_eq!(
        home.ok("hedgerow trust --dry-run"),
        "~/ws/.hedgerow.toml widens the default policy:\n  writable_roots = [\"~/outside\"]\n  \
         env.set.PAGER = \"\\u{1b}[2K\"\n  profiles.all.network.access = true\n"
    );
    assert!(!may_write());
    home.ok("cd; hedgerow trust -C ws");
    assert!(may_write());
    home.ok("echo >>.hedgerow.toml");
    assert!(!may_write());
    home.refuses("hedgerow trust -C ~/outside", "no .hedgerow.toml");
}

#[test]
fn uninstall_removes_all_but_the_users_settings() {
    let home = Home::new();
    home.ok("touch ~/outside/kept .hedgerow.toml; hedgerow trust; hedgerow allow gpu");
    home.ok(r#"hedgerow run sh -ec 'cd $XDG_CACHE_HOME; ln -s ~/outside link
        mkdir -p "$(seq -s / 200)"; chmod 0 1/2; chmod 500 1'"#);
    let files =
        || home.ok("cd; find . -mindepth 1 -maxdepth 3 -path '*hedgerow*' -o -name kept | sort");
    let before = files();
    assert!(home.ok("hedgerow uninstall --dry-run").contains("Would remove ~/.cache/hedgerow"));
    assert_eq!(files(), before);
    home.ok("hedgerow uninstall; hedgerow uninstall");
    assert_eq!(
        files(),
        format!("./.config/hedgerow\n./{CONFIG}\n./outside/kept\n./ws/.hedgerow.toml\n")
    );
}

#[test]
fn uninstall_spares_settings_that_share_a_folder_with_state() {
    let script = "export XDG_CONFIG_HOME=~/all XDG_STATE_HOME=~/all XDG_CACHE_HOME=~/all
        hedgerow allow gpu >&2; hedgerow run true; hedgerow uninstall >&2; ls ~/all/hedgerow";
    assert_eq!(Home::new().ok(script), "config.toml\n");
}
