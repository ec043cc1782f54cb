//! Where secrets come from, and what a command gets in their place.

use std::ffi::OsStr;

use hedgerow_policy::{Access, Policy, Result, Target};

use crate::home::{Home, expect, expect_notice};

const VALUE: &str = "made-up-value";
const SECRET: &str = "[secrets.TOKEN]\nhosts = ['api.example.com']\n";

fn resolve(home: &Home, flags: &str) -> Result<Policy> {
    let mut sources = home.sources(flags);
    let header = format!("Bearer {VALUE}");
    sources.environment.extend([("TOKEN".into(), VALUE.into()), ("HEADER".into(), header.into())]);
    sources.resolve()
}

#[track_caller]
fn assert_unseen(policy: &Policy) {
    assert!(!format!("{policy:?}").contains(VALUE), "{policy:?}");
    for file in &policy.redacted_files {
        assert!(!String::from_utf8_lossy(&file.content).contains(VALUE));
    }
}

#[test]
fn every_variable_has_the_placeholder_even_if_it_was_passed_on() {
    let policy = resolve(&Home::new(), &format!("env.pass = ['TOKEN']\n{SECRET}")).unwrap();
    let secret = &policy.secrets[0];
    assert_eq!(secret.value().unwrap(), VALUE);
    assert_eq!(policy.environment[OsStr::new("TOKEN")], *secret.placeholder);
    assert_eq!(policy.environment[OsStr::new("HEADER")], *format!("Bearer {}", secret.placeholder));
    assert_eq!(policy.network.allow, secret.hosts);
    assert_unseen(&policy);
    let goes_to = |target| secret.goes_to(&Target::parse(target, 443).unwrap());
    assert!(
        goes_to("api.example.com") && !goes_to("api.example.com:22") && !goes_to("example.com")
    );
}

#[test]
fn a_file_is_read_as_people_save_it_and_stays_hidden() {
    let home = Home::new();
    let wide = format!("\u{feff}{VALUE}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [format!("{VALUE}\n").into_bytes(), format!("\u{feff}{VALUE} \r\n").into(), wide]
    {
        home.write("plain", content);
        let policy = home.policy(&format!("read = ['~/plain']\n{SECRET}from.file = '~/plain'"));
        assert_eq!(policy.secrets[0].value().unwrap(), VALUE);
        expect(&policy, Access::Hidden, "plain");
    }
    for (content, words) in
        [("", "empty"), ("short", "fewer than 8"), ("first line\nsecond", "lines")]
    {
        home.write("plain", content);
        home.refuses(&format!("{SECRET}from.file = '~/plain'"), words);
    }
}

#[test]
fn a_workspace_names_no_secret_even_when_trusted() {
    for table in ["secrets", "profiles.p.secrets"] {
        let home = Home::new();
        home.write("ws/.hedgerow.toml", format!("[{table}.TOKEN]\nhosts = ['example.org']"));
        home.trust();
        home.configure(format!("{SECRET}[profiles.p]"));
        let mut sources = home.sources("");
        sources.profile = Some("p".into());
        sources.environment.insert("TOKEN".into(), VALUE.into());
        let policy = sources.resolve().unwrap();
        expect_notice(&policy, "ignoring secrets");
        assert_eq!(policy.secrets[0].hosts, ["api.example.com".parse().unwrap()]);
    }
}

#[test]
fn an_unusable_secret_stops_only_a_run_that_asked_for_it() {
    for (flags, words) in [
        ("network.access = true", "open network"),
        ("mode = 'danger-full-access'", "full access"),
        ("backend = 'unelevated'", "unelevated"),
    ] {
        let home = Home::new();
        let error = resolve(&home, &format!("{flags}\n{SECRET}")).map(drop).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        home.configure(SECRET);
        let policy = resolve(&home, flags).unwrap();
        expect_notice(&policy, words);
        assert!(policy.secrets.is_empty() && !policy.environment.contains_key(OsStr::new("TOKEN")));
    }
    let home = Home::new();
    home.refuses(SECRET, "not set");
    home.refuses("secrets.TOKEN.hosts = ['*']", "too wide");
    home.refuses("secrets.'A B'.hosts = ['example.com']", "not a variable's name");
}

#[test]
fn a_later_layer_adds_hosts_but_lifts_no_limit() {
    let home = Home::new();
    home.configure(format!("{SECRET}allow = ['GET /mine/**']"));
    let policy = resolve(&home, "secrets.TOKEN.hosts = ['example.org']").unwrap();
    assert_eq!(policy.secrets[0].hosts.len(), 2);
    assert_eq!(policy.secrets[0].allow.as_ref().unwrap().len(), 1);
}

#[test]
fn one_line_uses_the_logins_in_npmrc() {
    let home = Home::new();
    home.write(".npmrc", format!("fund=false\n//npm.example.com/:_authToken={VALUE}\n"));
    let (with, without) = (home.policy("secrets.npm.from = 'npmrc'"), home.policy(""));
    assert_unseen(&with);
    assert_eq!(with.secrets[0].value().unwrap(), VALUE);
    assert_eq!(with.network.allow, ["npm.example.com".parse().unwrap()]);
    let copy = String::from_utf8_lossy(&with.redacted_files[0].content).into_owned();
    let login = format!("//npm.example.com/:_authToken={}", with.secrets[0].placeholder);
    assert!(copy.contains("fund=false") && copy.contains(&login), "{copy}");
    assert_ne!(with.redacted_files[0].copy, without.redacted_files[0].copy);
    home.refuses("secrets.npm = { from = 'npmrc', hosts = ['example.org'] }", "no login");
}

#[cfg(unix)]
#[test]
fn a_program_runs_outside_the_workspace_and_only_when_needed() {
    let home = Home::new();
    home.sh("mkdir ~/tools bin
        printf '#!/bin/sh\\ntouch ran; echo made-up-value' >~/tools/token
        printf '#!/bin/sh\\necho planted-value' >bin/token
        chmod +x ~/tools/token bin/token; ln -s ~/tools/token link");
    let from = |words: &str| format!("{SECRET}from.command = {words}");
    let mut sources = home.sources(&from("['token']"));
    let path =
        format!("{}:{}:/usr/bin:/bin", home.path("ws/bin").display(), home.path("tools").display());
    sources.environment.insert("PATH".into(), path.into());
    let policy = sources.resolve().unwrap();
    assert!(!home.path("ran").exists());
    assert_eq!(policy.secrets[0].value().unwrap(), VALUE);
    assert!(home.path("ran").exists());

    for words in ["['~/ws/bin/token']", "['~/ws/link']", "['sh', 'ws/bin/token']"] {
        home.refuses(&from(words), "a command can change it");
    }
    home.refuses(&format!("{SECRET}from.file = 'link'"), "a confined command could have made");
    for (words, why) in [("['false']", "failed"), ("['yes']", "16 KiB"), ("['true']", "empty")] {
        let error = home.policy(&from(words)).secrets[0].value().unwrap_err();
        assert!(error.reason().contains(why), "{error}");
    }
}
