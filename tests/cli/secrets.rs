//! No credential shows, and what lies beside one still does.

use crate::home::Home;

const BACK_ENDS: [&str; 2] = ["namespaces", "landlock"];
/// Runs `$2` confined with the options `$1`, and `$3` outside once that has started. The confined
/// script can wait for the other with `await`.
const DURING: &str = r#"during() {
    rm -f up done
    hedgerow run $1 sh -c "await() { until [ -e done ]; do sleep .02; done; }; : >up; $2" &
    until [ -e up ]; do kill -0 $!; sleep .02; done
    eval "$3"; : >done; wait $!
}"#;
/// Succeeds once the command does. The keeper may be slow on a busy machine.
const SOON: &str =
    "soon() { for _ in $(seq 500); do \"$@\" 2>/dev/null && return; sleep .02; done; false; }";

fn on_each_back_end(test: impl Fn(&Home, &str)) {
    BACK_ENDS.iter().for_each(|name| test(&Home::new(), &format!("--backend {name}")));
}

#[test]
fn a_credential_saved_during_a_run_never_shows() {
    on_each_back_end(|home, options| {
        let files = "~/.claude.json ~/.cargo/credentials.toml ~/.aws/key ~/.yarnrc.yml";
        let watch = format!(
            "look() {{ for f in {files}; do read -r x <$f && echo $x; done 2>/dev/null; }}
            until [ -e done ]; do look; done; look; true"
        );
        let save = format!(
            "mkdir -p ~/.aws; echo npmAuthToken: made-up >>~/.yarnrc.yml
            for _ in 1 2 3 4 5; do for f in {files}; do echo npmAuthToken: made-up >~/new; mv ~/new $f; done; done"
        );
        let seen = |options: &str| {
            home.ok("rm -rf ~/.aws ~/.cargo; mkdir ~/.cargo; : >~/.claude.json; : >~/.yarnrc.yml");
            home.ok(&format!("{DURING}; during '{options}' '{watch}' '{save}' | sort -u"))
        };
        assert!(seen("--mode danger-full-access").contains("made-up"));
        assert_eq!(seen(options), "", "{options}");
    });
}

#[test]
fn a_harmless_file_saved_during_a_run_stays_readable() {
    on_each_back_end(|home, options| {
        let read = format!(
            "{SOON}; await; soon cat ~/notes; soon git config user.name; ! cat ~/.netrc.tmp1 2>/dev/null"
        );
        let save =
            "echo made-up >~/.netrc.tmp1; echo new >~/notes; git config --global user.name Second";
        home.ok("git config --global user.name First");
        let said = home.ok(&format!("{DURING}; during '{options}' '{read}' '{save}'"));
        assert_eq!(said, "new\nSecond\n", "{options}");
    });
}

#[test]
fn settings_are_shown_in_place_without_their_secrets() {
    on_each_back_end(|home, options| {
        home.ok("cd; mkdir .m2 .gradle
            echo '<settings><id>kept</id><password>made-up</password></settings>' >.m2/settings.xml
            printf 'a=kept\\nrepoPassword=made-up\\n' >.gradle/gradle.properties
            printf 'a: kept\\nnpmAuthToken: made-up\\n' >.yarnrc.yml
            printf '[user]\\nname = kept\\n[github]\\ntoken = made-up\\n' >.gitconfig");
        let read = "grep -hoE 'kept|made-up' ~/.m2/* ~/.gradle/* ~/.yarnrc.yml ~/.gitconfig";
        assert_eq!(home.ok(read), "kept\nmade-up\n".repeat(4));
        assert_eq!(home.ok(&format!("hedgerow run {options} {read}")), "kept\n".repeat(4));
        let performed = format!("hedgerow run {options} --hide .env {read}");
        assert_eq!(home.ok(&performed), "kept\n".repeat(4));
        assert_eq!(home.ok(&format!("hedgerow run {options} git config user.name")), "kept\n");
        let chosen = format!("hedgerow run {options} --read ~/.yarnrc.yml cat ~/.yarnrc.yml");
        assert!(home.ok(&chosen).contains("made-up"));
        let hidden = format!("hedgerow run {options} --hide ~/.yarnrc.yml cat ~/.yarnrc.yml");
        assert_eq!(home.sh(&hidden).stdout, "");
    });
}

#[test]
fn a_file_inside_a_root_can_be_hidden() {
    on_each_back_end(|home, options| {
        home.ok("echo made-up >.env; echo plain >f; ln -s .env link");
        let script = "cat .env link; cp /bin/echo new; ./new ran; cat f; ls f; grep -c ^Name /proc/self/status; \
            echo piped | cat /dev/stdin; head -c1 /dev/zero | wc -c";
        let said = |options: &str| home.ok(&format!("hedgerow run {options} sh -c '{script}'"));
        let rest = "ran\nplain\nf\n1\npiped\n1\n";
        assert_eq!(said(options), format!("made-up\nmade-up\n{rest}"));
        assert_eq!(said(&format!("{options} --hide .env")), rest, "{options}");
    });
}

#[test]
fn a_hidden_file_that_is_saved_inside_a_root_never_shows() {
    on_each_back_end(|home, options| {
        let watch = "look() { for f in .env .key; do read -r x <$f && echo $x; done 2>/dev/null; }
            until [ -e done ]; do look; done; look; true";
        let save = "for _ in 1 2 3 4 5; do for f in .env .key; do echo made-up >~/new; mv ~/new $f; done; done";
        let seen = |options: &str| {
            home.ok("rm -f .key; : >.env");
            home.ok(&format!("{DURING}; during '{options}' '{watch}' '{save}' | sort -u"))
        };
        assert!(seen(options).contains("made-up"));
        assert_eq!(seen(&format!("{options} --hide .env --hide .key")), "", "{options}");
    });
}
