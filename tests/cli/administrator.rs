//! The administrator's policy, in an `/etc` that only the test's own mount namespace has.

use hedgerow_testkit::{Isolation, have};

use crate::home::{Home, Ran};

/// Runs `script` under `policy`, once `as_root` has run. Root hands `script` to an ordinary user.
fn under(policy: &str, as_root: &str, script: &str) -> Ran {
    let home = Home::of_this_user();
    home.write("policy", policy);
    home.write("outside/secret", "the secret");
    let (user, switch) = match Isolation::is_root() {
        true => (
            Isolation::USER,
            "chmod 755 ~/..; chown -R $U ~; exec setpriv --reuid $U --regid $U --clear-groups",
        ),
        false => (0, "exec"),
    };
    home.write("script", script);
    home.sh_apart(&format!(
        "umask 022; U={user}; mkdir -p ~/../etc/hedgerow; cp -a /etc/alternatives /etc/ld.so.cache ~/../etc
        mount --bind ~/../etc /etc; echo \"dev:x:$U:$U::$HOME:/bin/sh\" >/etc/passwd
        cp ~/policy /etc/hedgerow/policy.toml
        {as_root}
        {switch} bash -e ~/script"
    ))
}

#[track_caller]
fn holds(policy: &str, as_root: &str, script: &str) -> Ran {
    let ran = under(policy, as_root, script);
    assert_eq!(ran.code, 0, "{ran:#?}");
    ran
}

#[test]
fn no_flag_or_variable_goes_past_it() {
    let policy = "hide = ['~/outside']\nwritable_roots = ['~/ws']\nenv.drop = ['PLAIN*']";
    let script = "hedgerow run -- touch inside
        for flags in '' '--backend landlock' '--config /dev/null' '--read ../outside/secret' '--mode danger-full-access'; do
          hedgerow run $flags -- cat ../outside/secret || :
        done
        HOME=~/ws/home hedgerow run -- cat ../outside/secret || :
        hedgerow run -- hedgerow run -- cat ../outside/secret || :
        hedgerow run --env PLAIN=secret -- printenv PLAIN || :";
    assert_eq!(holds("", "", script).stdout.matches("secret").count(), 8);
    let ran = holds(policy, "", script);
    assert_eq!((&*ran.stdout, ran.stderr.contains("cannot rely on")), ("", false), "{ran:#?}");
}

#[test]
fn a_denial_says_to_ask_and_the_plan_shows_why() {
    let policy = "writable_roots = ['~/ws', '~/more']\nnetwork.allow = ['example.com']\nlimits.processes = 9";
    let script = "mkdir ~/more; hedgerow plan
        for denied in 'touch ../outside/f' 'touch ../more/f' 'for i in $(seq 20); do sleep 9 & done; wait'; do
          hedgerow run -- sh -c \"$denied\" 2>&1 | grep 'to allow it'
        done
        hedgerow allow host example.org 2>&1 || [ ! -e ~/.config/hedgerow/config.toml ]";
    let said = holds(policy, "", script).stdout;
    for words in
        ["/etc/hedgerow/policy.toml", "network.allow  example.com", "run with --write ~/more"]
    {
        assert!(said.contains(words), "{words}: {said}");
    }
    assert_eq!(said.matches("ask your administrator").count(), 3, "{said}");
}

#[test]
fn it_holds_for_a_secrets_host_and_for_a_tools_folders() {
    if !have("curl") {
        return;
    }
    let script = "for hosts in 'T@example.org' 'T@example.org --config ~/wide' 'T@example.com --allow-host *'; do
          echo \"network.allow = ['*']\" >~/wide; set -f
          T=a-long-enough-value hedgerow run --secret ${hosts/\\~/$HOME} -- curl -s https://example.org 2>&1 |
            grep -c -m1 administrator || :
        done
        mkdir -p ~/.cargo/registry/index; echo '# private' >~/.cargo/config.toml; touch Cargo.toml
        hedgerow run -- sh -c 'cat $CARGO_HOME/config.toml ~/.cargo/config.toml' | grep -c -m1 private || :";
    assert_eq!(holds("", "", script).stdout, "0\n0\n0\n1\n");
    let policy = "network.allow = ['example.com']\nhide = ['~/.cargo']";
    assert_eq!(holds(policy, "", script).stdout, "1\n1\n1\n0\n");
}

#[test]
fn an_agents_own_tools_answer_to_it() {
    let script = r#"call() { echo "{\"cwd\": \"$PWD\", \"tool_name\": \"$1\", \"tool_input\": $2}" | hedgerow hook claude 2>&1 || :; }
        call Read "{\"file_path\": \"$HOME/outside/secret\"}"
        call WebFetch '{"url": "https://example.org/"}'
        call WebFetch '{"url": "https://example.com/"}'"#;
    let refusals =
        |policy| holds(policy, "", script).stdout.matches("ask your administrator").count();
    assert_eq!(
        (refusals(""), refusals("hide = ['~/outside']\nnetwork.allow = ['example.com:443']")),
        (0, 2)
    );
}

#[test]
fn nothing_runs_under_one_that_cannot_be_relied_on() {
    let mut faults = vec![
        ("mod = 1", "", "unknown key"),
        ("", "chmod 666 /etc/hedgerow/policy.toml", "can be changed by others"),
        ("", "chmod 775 /etc/hedgerow", "can be changed by others"),
        ("", "ln -sf absent /etc/hedgerow/policy.toml", "No such file"),
        ("", "rm -r /etc/hedgerow; ln -s absent /etc/hedgerow", "No such file"),
        (
            "",
            "mkdir -m 777 /etc/open; mv /etc/hedgerow /etc/open; ln -s open/hedgerow /etc",
            "/etc/open can",
        ),
        ("log = '/etc/absent/log'", "", "add this run to the log"),
    ];
    if Isolation::is_root() {
        faults.extend([
            ("", "chown $U /etc/hedgerow/policy.toml", "does not belong to root"),
            ("", "chmod 600 /etc/hedgerow/policy.toml", "Permission denied"),
            ("", "chmod 700 /etc/hedgerow", "Permission denied"),
        ]);
    }
    for (policy, as_root, words) in faults {
        let ran = under(policy, as_root, "hedgerow run -- echo ran");
        let is_explained = ran.stderr.contains(words) && ran.stderr.contains("administrator");
        assert!(ran.code == 125 && ran.stdout.is_empty() && is_explained, "{as_root}: {ran:#?}");
    }
    let linked = "mv /etc/hedgerow /etc/kept; ln -s ../etc/kept /etc/hedgerow";
    assert_eq!(
        holds("\u{feff}strict = false\r\n", linked, "hedgerow run -- echo ran").stdout,
        "ran\n"
    );
}

#[test]
fn the_log_gets_one_line_for_each_run() {
    let script = "hedgerow run -- sh -c 'echo forged >>/etc/log; exit 3' || :
        hedgerow run -- absent || :
        hedgerow run -- sh -c 'touch began; sleep 60' & until [ -e began ]; do sleep .05; done
        hedgerow run -- hedgerow run -- true
        kill -9 $!; wait
        for draft in ~/.local/state/hedgerow/unlogged/*; do flock $draft true; done
        hedgerow run -- true
        cat /etc/log";
    let log = holds("log = '/etc/log'", "install -m 666 /dev/null /etc/log", script).stdout;
    let lines: Vec<serde_json::Value> =
        log.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let outcomes = Vec::from_iter(lines.iter().map(|line| line["outcome"].as_str().unwrap()));
    assert_eq!(outcomes, ["ended", "failed", "ended", "unknown", "ended"]);
    let first = &lines[0];
    assert_eq!((&first["user"], &first["exit_code"]), (&"dev".into(), &3.into()));
    assert_eq!(
        (&first["command"][0], &first["denials"][0]["target"]),
        (&"sh".into(), &"/etc/log".into())
    );
}

#[test]
fn the_manuals_example_works() {
    let page = include_str!("../../docs/administrators.md");
    let example = page.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0;
    let log = "mount -t tmpfs -o mode=755 tmpfs /var/log; install -m 622 /dev/null /var/log/hedgerow.jsonl";
    let ran = holds(example, log, "hedgerow run -- echo ran; [ -s /var/log/hedgerow.jsonl ]");
    assert_eq!(ran.stdout, "ran\n");
}
