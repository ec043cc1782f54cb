//! Tools' folders, shown copy-on-write by the `namespaces` back end.

use crate::home::Home;

/// Runs `test` as the ordinary user and as whoever runs the tests, with a few tools' folders.
fn with_tools(test: impl Fn(&Home)) {
    for home in [Home::new(), Home::of_this_user()] {
        home.ok("cd; mkdir -p .cache/tool .cargo .npm/_cacache/tmp .local/share/tool
            echo real | tee .cache/tool/f .npm/_cacache/f .local/share/tool/f");
        test(&home);
    }
}

/// Defines `wait_for FILE`, outside a run and in one.
const WAITING: &str = "wait_for() { timeout 60 sh -c \"until test -e $1; do sleep 0.02; done\"; }
    export -f wait_for\n";

#[test]
fn changes_last_for_the_workspace_and_reach_nothing_else() {
    with_tools(|home| {
        let read = "cat ~/.cache/tool/* ~/.npm/_cacache/f";
        home.ok(
            "hedgerow run --report r sh -ec 'cd; echo own >.npm/_cacache/f; echo new >.cache/tool/g
            rm .cache/tool/f; ln .cache/tool/g .cache/h; mkdir .cargo/registry'",
        );
        assert_eq!(home.json("ws/r")["denials"], serde_json::json!([]));
        assert_eq!(home.ok(&format!("hedgerow run sh -c '{read}'")), "new\nown\n");
        assert_eq!(home.ok(read), "real\nreal\n");
        assert_eq!(home.ok(&format!("cd ~/outside; hedgerow run sh -c '{read}'")), "real\nreal\n");
        assert_ne!(home.sh("hedgerow run touch ~/f").code, 0);
        // Nothing that the kernel has left stops the user from clearing up.
        home.ok("rm -r ~/.cache/hedgerow");
    });
}

#[test]
fn what_the_user_does_later_wins() {
    with_tools(|home| {
        let run = |script: &str| {
            home.ok(&format!("sleep 0.02; hedgerow run sh -ec '{script}'; sleep 0.02"))
        };
        home.ok("touch package.json; cd ~/.npm/_cacache; mkdir d; touch d/old gone removed");
        run("cd ~/.npm/_cacache; echo own | tee f gone added; rm -r d removed; mkdir d");
        assert_eq!(run("cd ~/.npm/_cacache; cat f; echo * d/*"), "own\nadded d f gone tmp d/*\n");
        home.ok("cd ~/.npm/_cacache; echo later >f; rm gone; touch d/new tmp");
        let seen = run("cd ~/.npm/_cacache; cat f; echo * d/*");
        assert_eq!(seen, "later\nadded d f removed tmp d/new d/old\n");

        run("echo own >~/.cache/tool/f");
        home.ok("echo later >~/.cache/tool/f");
        assert_eq!(run("cat ~/.cache/tool/f"), "later\n");
    });
}

#[test]
fn overlapping_runs_share_one_shadow() {
    with_tools(|home| {
        for second in ["", "--mode read-only"] {
            let script = format!(
                "{WAITING} rm -f up done
                hedgerow run bash -ec 'echo first >~/.npm/a; touch up; wait_for done; cat ~/.npm/b; rm ~/.npm/b' &
                wait_for up; hedgerow run {second} sh -ec 'cat ~/.npm/a; echo second >~/.npm/b'
                touch done; wait $!"
            );
            assert_eq!(home.ok(&script), "first\nsecond\n", "{second}");
        }
    });
}

#[test]
fn credentials_in_a_shadow_stay_hidden() {
    with_tools(|home| {
        home.ok("cd ~/.cargo; echo made-up | tee credentials credentials.bak");
        let read = "cat ~/.cargo/credentials* ~/.local/share/fish/* || true";
        let script = format!(
            "{WAITING} hedgerow run bash -c 'touch up; wait_for saved; {read}' &
            wait_for up; mkdir ~/.local/share/fish
            echo made-up | tee ~/.cargo/{{credentials.toml,next}} >~/.local/share/fish/fish_history
            mv ~/.cargo/{{next,credentials}}; touch saved; wait $!"
        );
        assert_eq!(home.ok(&script), "");
        assert_eq!(home.ok(read), "made-up\n".repeat(4));
        let shown = "hedgerow run --read ~/.cargo/credentials.toml cat ~/.cargo/credentials.toml";
        assert_eq!(home.ok(shown), "made-up\n");
    });
}

#[test]
fn hedgerows_state_in_a_shadow_is_read_only_and_its_history_hidden() {
    with_tools(|home| {
        home.ok("mkdir -p ~/.local/state/tool; echo made-up >.env; hedgerow run rm .env
            echo real >~/.local/state/hedgerow/f");
        let search = "grep -rh made-up ~/.local/state || true";
        assert_eq!(home.ok(search), "made-up\n");
        for run in ["hedgerow run", "hedgerow run --unsupervised"] {
            assert_eq!(home.ok(&format!("{run} sh -c '{search}'")), "");
            home.ok(&format!("{run} touch ~/.local/state/tool/f"));
            assert_eq!(home.ok(&format!("{run} cat ~/.local/state/hedgerow/f")), "real\n");
            assert_ne!(home.sh(&format!("{run} touch ~/.local/state/hedgerow/f")).code, 0);
        }
        assert_eq!(home.ok("ls ~/.local/state/tool"), "");
        // The run changes no file, or it would write to the history while that is replaced.
        let made_anew = format!(
            "{WAITING} set -o pipefail
            hedgerow run bash -c 'echo up; wait_for saved; {search}' | (
                trap 'touch ~/ws/saved; cat' EXIT; read; cd ~/.local/state/hedgerow
                mv history ~/outside; cp -r ~/outside/history .
            )"
        );
        assert_eq!(home.ok(&made_anew), "");
    });
}

#[test]
fn uv_is_told_to_copy_only_from_a_cache_that_it_cannot_link_to() {
    let home = Home::new();
    let mode = |variable: &str, option: &str| {
        home.ok(&format!("{variable} hedgerow run sh -c 'echo $UV_LINK_MODE' uv {option}"))
    };
    assert_eq!(mode("", ""), "copy\n");
    assert_eq!(mode("UV_CACHE_DIR=cache", ""), "\n");
    assert_eq!(mode("", "--cache-dir=cache"), "\n");
}

#[test]
fn settings_in_a_shadow_lose_their_secrets() {
    with_tools(|home| {
        home.ok(
            "mkdir ~/.gradle; printf 'a=b\\nrepoPassword=made-up\\n' >~/.gradle/gradle.properties",
        );
        let shown = home.ok("hedgerow run cat ~/.gradle/gradle.properties");
        assert_eq!(shown, "a=b\nrepoPassword=hidden\n");
    });
}

#[test]
fn the_users_rules_hold_inside_a_shadow() {
    with_tools(|home| {
        home.ok("hedgerow run --write ~/.cache/tool sh -c 'echo changed >~/.cache/tool/f'");
        assert_eq!(home.read(".cache/tool/f"), "changed\n");
        assert_ne!(home.sh("hedgerow run --hide ~/.cache/tool cat ~/.cache/tool/f").code, 0);
        let project = "cd ~/.local/share/tool; hedgerow run";
        home.ok(&format!("{project} touch g; ls g"));
        assert_ne!(home.sh(&format!("{project} --mode read-only touch g")).code, 0);
    });
}

#[test]
fn a_run_inside_a_run_works() {
    with_tools(|home| {
        let inner =
            "hedgerow run hedgerow run sh -ec 'touch f $XDG_CACHE_HOME/f; cat ~/.cache/tool/f'";
        assert_eq!(home.ok(inner), "real\n");
    });
}

#[test]
fn a_folder_that_cannot_be_shadowed_gets_a_stand_in() {
    with_tools(|home| {
        let place = "npm_config_cache=$1 hedgerow run sh -ec 'mkdir -p $npm_config_cache/d; echo $npm_config_cache'";
        assert_eq!(home.ok(&format!("set -- ~/outside; {place}; ls ~/outside")), "~/outside\n");
        home.ok("cd ~/.cache/hedgerow/*/shadows-v1; rm locks; mkdir locks");
        assert!(home.ok(&format!("set -- ~/outside; {place}")).starts_with("~/.cache/hedgerow/"));
    });
}
