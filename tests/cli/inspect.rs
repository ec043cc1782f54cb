//! `plan`, `check` and `completions`, which change nothing.

use serde_json::{Value, json};

use crate::home::Home;

fn plan(home: &Home, options: &str) -> Value {
    serde_json::from_str(&home.ok(&format!("hedgerow plan --json {options}"))).unwrap()
}

#[test]
fn every_back_end_can_be_planned_here_and_nothing_changes() {
    let home = Home::new();
    let before = home.ok("find ~ | sort");
    for backend in ["namespaces", "landlock", "elevated", "container", "unelevated", "seatbelt"] {
        let plan = plan(&home, &format!("--backend {backend}"));
        assert_eq!(plan["backend"], backend);
        assert_ne!(plan["steps"], json!([]));
        assert!(home.ok(&format!("hedgerow plan --backend {backend}")).contains("\nSteps\n"));
    }
    assert_eq!(home.ok("find ~ | sort"), before);
}

#[test]
fn a_plan_says_where_each_rule_came_from() {
    let home = Home::new();
    home.ok("echo 'protect = [\"deploy\"]' >.hedgerow.toml");
    let plan = plan(&home, "--write ~/outside --allow-host example.com --timeout 2s");
    let rules = plan["rules"].as_array().unwrap();
    for (path, access, origin) in [
        ("~/ws", "write", "default"),
        ("~/ws/deploy", "read", "~/ws/.hedgerow.toml"),
        ("~/outside", "write", "flags"),
        ("~/.ssh", "hidden", "default"),
    ] {
        let rule = rules.iter().find(|rule| rule["path"] == path).unwrap();
        assert_eq!((&rule["access"], &rule["origin"]), (&access.into(), &origin.into()));
    }
    assert_eq!(plan["network"]["allow"], json!(["example.com"]));
    assert_eq!(plan["timeout_ms"], 2000);
}

#[test]
fn a_plan_shows_no_inherited_value_and_no_control_character() {
    let options = "--env B_TOKEN --hide \"$(printf 'a\\033b')\"";
    let text = Home::new().ok(&format!("A_TOKEN=made-up B_TOKEN=made-up hedgerow plan {options}"));
    assert!(text.contains("A_TOKEN") && !text.contains("made-up"), "{text}");
    assert!(text.contains(r"a\u{1b}b") && !text.contains('\x1b'), "{text}");
}

#[test]
fn check_agrees_with_a_run() {
    let home = Home::new();
    home.ok("mkdir .git ~/.ssh; touch ~/.ssh/key ~/outside/f; ln -s ~/outside link");
    for (action, program, target, is_allowed) in [
        ("write", "tee -a", "new", true),
        ("write", "tee -a", ".git/config", false),
        ("write", "tee -a", "link/f", false),
        ("write", "tee -a", "../outside/new", false),
        ("write", "tee -a", "/dev/null", true),
        ("read", "cat", "link/f", true),
        ("read", "cat", "~/.ssh/key", false),
    ] {
        assert_eq!(home.sh(&format!("hedgerow run {program} {target}")).code == 0, is_allowed);
        let ran = home.sh(&format!("hedgerow check {action} {target}"));
        assert_eq!(ran.code, i32::from(!is_allowed), "{target}: {ran:?}");
        if let Some((_, remedy)) = ran.stdout.split_once("run with ") {
            home.ok(&format!("hedgerow check {action} {target} {remedy}"));
        }
    }
}

#[test]
fn check_knows_whether_tmp_is_the_commands_own() {
    let home = Home::new();
    for backend in ["namespaces", "landlock"] {
        let code = |line: &str| home.sh(&format!("hedgerow {line}")).code;
        assert_eq!(
            code(&format!("check --backend {backend} write /tmp/hedgerow-check")),
            code(&format!("run --backend {backend} touch /tmp/hedgerow-check")),
        );
    }
}

#[test]
fn check_judges_hosts_and_sockets() {
    let home = Home::new();
    for (target, remedy) in [
        ("192.0.2.1:80", "--allow-host 192.0.2.1:80"),
        ("https://192.0.2.1/a/b", "--allow-host 192.0.2.1:443"),
        ("localhost:5432", "--host-port 5432"),
        ("~/outside/daemon.sock", "--allow-socket ~/outside/daemon.sock"),
    ] {
        let ran = home.sh(&format!("hedgerow check connect {target}"));
        assert!(ran.code == 1 && ran.stdout.contains(remedy), "{ran:?}");
        assert!(
            home.ok(&format!("hedgerow check connect {target} {remedy}")).starts_with("allowed")
        );
    }
    home.refuses("hedgerow check connect 'not a host'", "help");
}

#[test]
fn completions_offer_a_flags_values() {
    let script = "source <(hedgerow completions bash); \
        COMP_WORDS=(hedgerow run --git c) COMP_CWORD=3; _hedgerow hedgerow c --git; echo $COMPREPLY";
    assert_eq!(Home::new().ok(script), "commit\n");
}

#[test]
fn a_reader_may_leave_early_but_a_full_disk_is_an_error() {
    let home = Home::new();
    assert_eq!(home.sh("hedgerow completions zsh | true").stderr, "");
    home.refuses("hedgerow plan >/dev/full", "disk space");
}

#[test]
fn the_plan_has_exactly_the_variables_of_a_real_run() {
    let home = Home::new();
    for options in
        ["", "--allow-host example.com", "--backend landlock --allow-host example.com", "--net on"]
    {
        // Not through a shell, which would add variables of its own.
        let hedgerow = "env -i HOME=$HOME PATH=$PATH A_TOKEN=1 ftp_proxy=x hedgerow";
        let plan: serde_json::Value =
            serde_json::from_str(&home.ok(&format!("{hedgerow} plan --json {options}"))).unwrap();
        let mut real: Vec<_> =
            home.ok(&format!("{hedgerow} run {options} env")).lines().map(str::to_owned).collect();
        let port = real.iter().find_map(|line| line.strip_prefix("HTTP_PROXY=http://127.0.0.1:"));
        let port = port.unwrap_or_default().to_owned();
        for name in ["HOME", "PATH", "A_TOKEN", "ftp_proxy"] {
            let is_dropped =
                plan["environment"]["dropped"].as_array().unwrap().contains(&name.into());
            let inherited = real.extract_if(.., |line| line.starts_with(&format!("{name}=")));
            assert_eq!(inherited.count(), usize::from(!is_dropped), "{name} with {options}");
        }
        let set = plan["environment"]["set"].as_object().unwrap().iter();
        let mut planned: Vec<_> = set
            .map(|(name, value)| {
                format!("{name}={}", value.as_str().unwrap().replace("<port>", &port))
            })
            .collect();
        planned.sort();
        real.sort();
        assert_eq!(planned, real, "{options}");
    }
}

#[test]
fn checking_starts_no_process() {
    if !hedgerow_testkit::have("strace") {
        return;
    }
    let home = Home::new();
    let started = |words| {
        home.ok(&format!("touch /tmp/hedgerow-test-$$; strace -fqo ~/trace -e trace=fork,vfork,clone,clone3 hedgerow {words} >/dev/null || true; rm /tmp/hedgerow-test-$$; grep -cE 'fork|clone' ~/trace || true"))
    };
    assert_eq!(started("check write /tmp/hedgerow-test-$$"), "0\n");
    assert_ne!(started("run true"), "0\n");
}

#[test]
fn ssh_is_given_this_executable_whatever_it_is_called() {
    let home = Home::new();
    let said = home
        .ok("cp $(which hedgerow) ~/outside/fence; ~/outside/fence run --unsupervised printenv GIT_SSH_COMMAND");
    assert!(said.contains("~/outside/fence"), "{said}");
}

#[test]
fn absent_credentials_take_one_line_of_the_plan() {
    let text = Home::new().ok("mkdir ~/.ssh; hedgerow plan");
    let rules = text.split("\n\nNetwork").next().unwrap();
    assert!(rules.contains("~/.ssh") && !rules.contains("~/.aws"), "{rules}");
    assert_eq!(rules.matches("absent places of credentials").count(), 1);
}
