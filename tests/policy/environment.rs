//! The command's variables.

use std::ffi::OsStr;

use hedgerow_policy::Policy;

use crate::home::Home;

fn inheriting(home: &Home, variables: &[(&str, &str)], flags: &str) -> Policy {
    let mut sources = home.sources(flags);
    sources.environment.extend(variables.iter().map(|(name, value)| (name.into(), value.into())));
    sources.resolve().unwrap()
}

fn value<'a>(policy: &'a Policy, name: &str) -> Option<&'a str> {
    policy.environment.get(OsStr::new(name))?.to_str()
}

#[test]
fn credentials_are_dropped_unless_passed() {
    let home = Home::new();
    let variables =
        [("A_TOKEN", "1"), ("B_TOKEN", "2"), ("DB", "sql://a:b@example.com"), ("LANG", "C")];
    for (flags, dropped) in [
        ("", &["A_TOKEN", "B_TOKEN", "DB"][..]),
        ("env.pass = ['A_TOKEN', 'UNSET']", &["B_TOKEN", "DB"]),
        ("env = { pass = ['*_TOKEN'], drop = ['B_TOKEN', 'L*G'] }", &["B_TOKEN", "DB", "LANG"]),
        ("env = { pass = ['DB'], drop = ['DB'] }", &["A_TOKEN", "B_TOKEN", "DB"]),
        ("mode = 'danger-full-access'", &[]),
    ] {
        assert_eq!(inheriting(&home, &variables, flags).dropped_variables, dropped, "{flags}");
    }
}

#[test]
fn a_later_layer_has_the_last_word() {
    let home = Home::new();
    home.configure("env = { drop = ['A'], pass = ['B'], set = { C = 'file', D = 'file' } }");
    let flags = "env = { pass = ['A'], drop = ['B', 'C'], set = { D = 'flag' } }";
    let policy = inheriting(&home, &[("A", "1"), ("B", "2")], flags);
    let values = ["A", "B", "C", "D"].map(|name| value(&policy, name));
    assert_eq!(values, [Some("1"), None, None, Some("flag")]);
    home.refuses("env.set.'A=B' = ''", "cannot be set");
}

#[test]
fn the_temp_folder_is_the_workspaces_unless_the_user_names_the_variable() {
    let home = Home::new();
    let own = home.policy("").temp;
    for (flags, expected) in [
        ("", own.to_str()),
        ("env.drop = ['*']", own.to_str()),
        ("env.pass = ['*']", own.to_str()),
        ("env.pass = ['TMPDIR']", Some("inherited")),
        ("env.set.TMPDIR = 'set'", Some("set")),
    ] {
        let policy = inheriting(&home, &[("TMPDIR", "inherited")], flags);
        assert_eq!(value(&policy, "TMPDIR"), expected, "{flags}");
    }
}

#[test]
fn gits_numbered_settings_go_together() {
    let home = Home::new();
    for (setting, count) in [("plain", Some("1")), ("https://a:b@example.com", None)] {
        let variables = [
            ("GIT_CONFIG_COUNT", "1"),
            ("GIT_CONFIG_KEY_0", "a.b"),
            ("GIT_CONFIG_VALUE_0", setting),
        ];
        assert_eq!(value(&inheriting(&home, &variables, ""), "GIT_CONFIG_COUNT"), count);
    }
}

#[test]
fn the_ssh_agents_address_comes_with_its_socket() {
    let home = Home::new();
    let agent = home.path("outside/agent");
    for (socket, expected) in [("~/outside/agent", agent.to_str()), ("~/other", None)] {
        let flags = format!("network.sockets = ['{socket}']");
        let policy = inheriting(&home, &[("SSH_AUTH_SOCK", agent.to_str().unwrap())], &flags);
        assert_eq!(value(&policy, "SSH_AUTH_SOCK"), expected);
    }
}
