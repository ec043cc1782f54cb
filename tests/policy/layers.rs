//! Which file wins, profiles, and trust.

use std::time::Duration;

use hedgerow_policy::Access::{Hidden, Read, Write};
use hedgerow_policy::{GitAccess, Mode, Policy, Settings, Sources};

use crate::home::{Home, expect, expect_notice};

fn with_profile(home: &Home, flags: &str) -> Policy {
    Sources { profile: Some("p".into()), ..home.sources(flags) }.resolve().unwrap()
}

#[test]
fn each_later_layer_wins_and_lists_add_up() {
    for top in 1..=7 {
        let home = Home::new();
        let layer = |number: u16| {
            let timeout =
                if number <= top { format!("timeout = '{number}s'") } else { String::new() };
            format!("{timeout}\nnetwork.host_ports = [{number}]\n")
        };
        let [user, this, imported, workspace, users_profile, its_profile, flags] =
            [1, 2, 3, 4, 5, 6, 7].map(layer);
        let other = "[workspaces.'~/outside']\nnetwork.host_ports = [9]\n";
        home.configure(format!(
            "{user}[workspaces.'~/ws/']\n{this}{other}[profiles.p]\n{users_profile}"
        ));
        home.write("ws/.hedgerow.toml", format!("{workspace}[profiles.p]\n{its_profile}"));
        home.trust();
        let mut sources = Sources { profile: Some("p".into()), ..home.sources(&flags) };
        sources
            .imported
            .push(("other".into(), Settings::parse(&imported, "other".as_ref()).unwrap()));
        let policy = sources.resolve().unwrap();
        assert_eq!(policy.timeout, Some(Duration::from_secs(top.into())));
        assert_eq!(policy.network.host_ports, [1, 2, 3, 4, 5, 6, 7]);
    }
}

#[test]
fn a_named_file_takes_the_place_of_the_users() {
    let home = Home::new();
    home.configure("hide = ['a']");
    home.write("other.toml", "hide = ['b']");
    let with = |file| Sources { config_file: Some(file), ..home.sources("") }.resolve();
    let policy = with(home.path("other.toml")).unwrap();
    expect(&policy, Write, "ws/a");
    expect(&policy, Hidden, "ws/b");
    expect(&with(if cfg!(windows) { "NUL" } else { "/dev/null" }.into()).unwrap(), Write, "ws/a");
    assert!(with(home.path("absent.toml")).is_err());
}

#[test]
fn read_only_sets_earlier_roots_aside_and_keeps_later_ones() {
    let home = Home::new();
    home.make(&["ws/out/"]);
    home.configure("writable_roots = ['~/outside']\n[profiles.p]\nmode = 'read-only'");
    let policy = with_profile(&home, "writable_roots = ['out']");
    expect(&policy, Read, "outside ws");
    expect(&policy, Write, "ws/out");
    expect(&with_profile(&home, "mode = 'workspace-write'"), Write, "outside ws");
}

#[test]
fn the_later_of_hide_and_read_wins() {
    let home = Home::new();
    home.configure("hide = ['a']\nread = ['b']");
    let policy = home.policy("read = ['a']\nhide = ['b']");
    expect(&policy, Read, "ws/a");
    expect(&policy, Hidden, "ws/b");
}

#[test]
fn an_unknown_profile_lists_the_known_ones() {
    let home = Home::new();
    home.configure("[profiles.review]");
    let error = Sources { profile: Some("p".into()), ..home.sources("") }.resolve().unwrap_err();
    assert_eq!(error.remedy(), "use one of review");
}

/// All that a policy allows, as text to compare.
fn substance(mut policy: Policy) -> String {
    policy.notices.clear();
    format!("{policy:?}")
}

#[test]
fn every_widening_key_waits_for_trust() {
    for widening in [
        "mode = 'danger-full-access'",
        "writable_roots = ['~/outside']",
        "read = ['~/.ssh']",
        "git = 'commit'",
        "network.access = true",
        "network.allow = ['example.com']",
        "network.host_ports = [1]",
        "network.publish = [1]",
        "network.sockets = ['~/socket']",
        "env.pass = ['A_TOKEN']",
        "env.set = { A = 'b' }",
        "history.method = 'off'",
        "history.max_size = '1K'",
        "history.max_age = '1s'",
        "backend = 'landlock'",
        "timeout = '2m'",
        "gpu = true",
        "strict = false",
        "unsupervised = true",
    ] {
        for table in ["", "[profiles.p]\n"] {
            let home = Home::new();
            home.configure("timeout = '1m'\nstrict = true\n[profiles.p]");
            let before = substance(with_profile(&home, "hide = ['.hedgerow.toml']"));
            let policy = || with_profile(&home, "hide = ['.hedgerow.toml']");
            home.write("ws/.hedgerow.toml", "");
            let with_a_file = substance(policy());
            assert_ne!(before, with_a_file, "the comparison sees even an entry's kind");

            home.write("ws/.hedgerow.toml", format!("{table}{widening}"));
            expect_notice(&policy(), widening.split(' ').next().unwrap());
            assert_eq!(substance(policy()), with_a_file, "{widening}");
            home.trust();
            assert_ne!(substance(policy()), with_a_file, "{widening}");
        }
    }
}

#[test]
fn narrowing_needs_no_trust() {
    let home = Home::new();
    home.configure("git = 'full'\nnetwork.access = true\ntimeout = '2m'");
    home.write(
        "ws/.hedgerow.toml",
        "mode = 'read-only'\ngit = 'commit'\nhide = ['a']\ntimeout = '1m'\nstrict = true\n\
         network = { access = false, deny = ['example.com'] }\nenv.drop = ['HOME']",
    );
    let policy = home.policy("");
    assert_eq!((policy.mode, policy.git), (Mode::ReadOnly, GitAccess::Commit));
    assert_eq!((policy.timeout, policy.strict), (Some(Duration::from_secs(60)), true));
    assert!(!policy.network.open && policy.network.deny.len() == 1 && policy.notices.is_empty());
    assert_eq!(policy.dropped_variables, ["HOME"]);
    expect(&policy, Hidden, "ws/a");
}

#[test]
fn trust_is_for_that_content_in_that_place_with_a_sound_record() {
    let home = Home::new();
    let text = "git = 'full'\n";
    let is_trusted = |workspace| home.policy_in(workspace, "").git == GitAccess::Full;
    home.write("ws/.hedgerow.toml", text);
    home.write("outside/.hedgerow.toml", text);
    home.trust();
    assert!(is_trusted("ws") && !is_trusted("outside"));
    home.write("ws/.hedgerow.toml", format!("{text}# changed"));
    assert!(!is_trusted("ws"));

    home.write("ws/.hedgerow.toml", text);
    for record in home.policy("").folders.state.join("trust").read_dir().unwrap() {
        std::fs::write(record.unwrap().path(), [0; 80]).unwrap();
    }
    assert!(!is_trusted("ws"));
    home.trust();
    assert!(is_trusted("ws"));
}
