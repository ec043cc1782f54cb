//! The stand-ins for tools' folders, where a back end has no shadows. Real tools are in `tests/tools`.

use hedgerow_testkit::have;

use crate::home::Home;

#[test]
fn cargo_keeps_git_dependencies_and_subcommands_but_no_credentials() {
    if !have("cargo") || !have("git") {
        return;
    }
    let home = Home::of_this_user();
    home.ok(r#"git() { command git -c user.name=a -c user.email=a@example.com "$@"; }
        cargo new -q --lib ~/dep; cd ~/dep; git add .; git commit -qm one; git tag one
        git commit -q --allow-empty -m two; cd ~/ws
        cargo init -q --lib --vcs none; echo "dep.git = 'file://$HOME/dep'" >>Cargo.toml
        cargo fetch; git -C ~/dep rev-parse one >~/first; mv ~/dep ~/away
        mkdir ~/.cargo/bin; ln -s /bin/echo ~/.cargo/bin/cargo-own
        echo 'registry.token = "made-up"' >~/.cargo/credentials.toml"#);
    assert_eq!(home.ok("hedgerow run --backend landlock --host-port 7001 cargo own"), "own\n");
    home.ok("hedgerow run --backend landlock --host-port 7001 cargo check --offline");
    // No checkout has this commit, so cargo clones it from the mirror.
    home.ok("hedgerow run --backend landlock --host-port 7001 sh -ec 'cargo update --offline dep --precise $(cat ~/first); cargo check --offline'");
    home.ok("mv ~/away ~/dep; rm -rf ~/.cargo/git Cargo.lock; hedgerow run --backend landlock --host-port 7001 cargo check");
    assert_eq!(home.ok("grep -Rl made-up ~/.cache/hedgerow || true"), "");
}

const FAKE_CACHE: &str = "mkdir -p ~/.npm/_cacache/{tmp,index-v5/a,content-v2/b}
    echo index >~/.npm/_cacache/index-v5/a/f; echo content >~/.npm/_cacache/content-v2/b/f";

#[test]
fn nothing_is_mirrored_until_a_tool_is_in_use() {
    let home = Home::new();
    home.ok(FAKE_CACHE);
    let listing =
        "hedgerow run --backend landlock sh -c 'ls $XDG_CACHE_HOME | grep -v xdg-state || true'";
    assert_eq!(home.ok(listing), "");
    assert_eq!(home.ok(&format!("touch package.json; {listing}")), "npm\n");
}

#[test]
fn a_warm_launch_walks_no_cache() {
    if !have("strace") {
        return;
    }
    let home = Home::new();
    home.ok(&format!("{FAKE_CACHE}; touch package.json"));
    let walks = || {
        home.ok(
            "strace -o ~/trace -e openat,openat2 hedgerow run --backend landlock true; cat ~/trace",
        )
        .contains("content-v2")
    };
    assert!(walks());
    assert!(!walks());
    home.ok("touch -d tomorrow ~/.npm/_cacache/tmp");
    assert!(walks());
}

#[test]
fn what_a_command_plants_in_its_cache_leads_nowhere() {
    let home = Home::new();
    home.ok(&format!("{FAKE_CACHE}; touch package.json; echo fund=false >~/.npmrc"));
    home.ok("echo safe >~/outside/f; touch -d 2020-01-01 ~/outside/f");
    for (place, plant) in [
        ("npm", "ln -s ~/outside"),
        ("npm/.hedgerow-mirror-v1", "ln -s ~/outside"),
        ("settings", "ln -s ~/outside"),
        ("$npm_config_userconfig", "ln -s ~/outside/f"),
        ("$npm_config_userconfig", "mkfifo"),
        ("npm/_cacache/index-v5/a", "ln -s ~/outside"),
        ("npm/_cacache/index-v5/a/f", "ln -s ~/outside/f"),
        ("npm/_cacache/index-v5/a/f", "mkfifo"),
        ("npm/_cacache/content-v2", "mkfifo"),
    ] {
        home.ok(&format!(
            "hedgerow run --backend landlock sh -ec 'cd $XDG_CACHE_HOME; rm -rf {place}; {plant} {place}'"
        ));
        home.ok("sleep 0.02; touch ~/.npmrc ~/.npm/_cacache/tmp ~/.npm/_cacache/index-v5/a/f");
        let read = "hedgerow run --backend landlock sh -c 'cd $XDG_CACHE_HOME/npm; cat _cacache/*/*/f $npm_config_userconfig'";
        assert_eq!(home.ok(read), "content\nindex\nfund=false\n", "{place}");
        assert_eq!(home.ok("cd ~/outside; ls -A; cat f"), "f\nsafe\n", "{place}");
    }
}

#[test]
fn a_hidden_cache_is_not_mirrored() {
    let home = Home::new();
    home.ok(&format!("{FAKE_CACHE}; touch package.json; echo fund=false >~/.npmrc"));
    home.ok("hedgerow run --backend landlock --hide ~/.npm --hide ~/.npmrc true");
    assert_eq!(home.ok("grep -RlE 'index|content|fund' ~/.cache/hedgerow || true"), "");
}

#[test]
fn the_users_own_choice_of_cache_stands() {
    let home = Home::new();
    let place = |options: &str| {
        home.ok(&format!(
            "CARGO_HOME=~/outside hedgerow run --backend landlock {options} printenv CARGO_HOME"
        ))
    };
    assert!(place("").starts_with("~/.cache/hedgerow/"));
    for options in [
        "--env CARGO_HOME",
        "--env CARGO_HOME=$HOME/outside",
        "--write ~/outside",
        "--mode danger-full-access",
    ] {
        assert_eq!(place(options), "~/outside\n", "{options}");
    }
}

#[test]
fn of_a_large_cache_only_what_the_lock_file_names_is_mirrored() {
    let home = Home::new();
    home.ok(r#"cd; mkdir -p .npm/_cacache/content-v2/sha512/{ab/cd,00/00}
        (cd .npm/_cacache/content-v2/sha512; touch 00/00/{1..300}; echo locked >ab/cd/ef)
        echo '{"integrity": "sha512-q83v"}' >ws/package-lock.json"#);
    let mirrored = "hedgerow run --backend landlock sh -c 'cd $XDG_CACHE_HOME; find n* -type l'";
    assert_eq!(home.ok(mirrored), "npm/_cacache/content-v2/sha512/ab/cd/ef\n");
}

#[test]
fn an_unlisted_tool_sees_its_folders_and_adds_to_them() {
    for backend in ["namespaces", "landlock"] {
        for (variable, usual) in
            [("CACHE", ".cache"), ("DATA", ".local/share"), ("STATE", ".local/state")]
        {
            let home = Home::new();
            home.ok(&format!(
                "mkdir -p ~/{usual}/some-tool/v1; echo one >~/{usual}/some-tool/v1/f"
            ));
            let script = format!(
                "hedgerow run --backend {backend} sh -ec 'cd ${{XDG_{variable}_HOME:-~/{usual}}}
                mkdir -p other; cd some-tool/v1; echo two >>f; touch g; cat f'"
            );
            assert_eq!(home.ok(&script), "one\ntwo\n", "{backend} {usual}");
            assert_eq!(
                home.ok(&format!("cd ~/{usual}; test ! -e other; cat some-tool/v1/*")),
                "one\n"
            );
        }
    }
}

#[test]
fn a_tool_that_only_looks_for_its_login_finds_none() {
    let home = Home::new();
    home.ok("cd; mkdir -p .config/{gh,pypoetry} .cache/huggingface
        echo made-up | tee .config/gh/hosts.yml .config/pypoetry/auth.toml .cache/huggingface/token");
    let read = "sh -c 'cat ${GH_CONFIG_DIR:-~/.config/gh}/hosts.yml ~/.config/pypoetry/auth.toml \
        ${HF_TOKEN_PATH:-~/.cache/huggingface/token}'";
    assert_eq!(home.ok(read), "made-up\n".repeat(3));
    for backend in ["namespaces", "landlock"] {
        assert_eq!(home.ok(&format!("hedgerow run --backend {backend} {read}")), "");
    }
}
