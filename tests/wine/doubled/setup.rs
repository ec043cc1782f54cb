//! What the real setup program asks of Windows.

use std::fs;
use std::process::Command;

use crate::machine::{Machine, Said, names_in};
use crate::sandbox::{eventually, family};

pub(super) const OFFLINE: &str = "HedgerowOffline-1000";
const KINDS: [&str; 8] =
    ["accounts", "groups", "profiles", "rights", "filters", "trial", "sublayers", "rules"];

/// In Wine's own registry, which all tests share.
fn is_hidden_from_sign_in(account: &str) -> bool {
    let key =
        r"HKLM\SOFTWARE\Microsoft\Windows NT\CurrentVersion\Winlogon\SpecialAccounts\UserList";
    let said = Said::by(Command::new("reg").args(["query", key, "/v", account]));
    said.text.split_whitespace().collect::<Vec<_>>().ends_with(&["REG_DWORD", "0x0"])
}

pub(super) fn filter_rules(machine: &Machine) -> Vec<String> {
    let mut rules: Vec<_> =
        machine.items("filters").into_values().map(|f| f["rule"].clone()).collect();
    rules.sort();
    rules
}

/// What follows the layer in each filter that is weighed against every token.
pub(super) fn negated_rule(account: &str) -> String {
    let others = "(A;;CC;;;WD)(A;;CC;;;RC)(A;;CC;;;AC)(A;;CC;;;S-1-15-2-2)";
    format!("block weight=0xf40 user!=O:S-1-5-18D:(D;;CC;;;{account}){others}")
}

pub(super) fn expected_rules(account: &str, ranges: &[&str]) -> Vec<String> {
    let user = format!("user=D:(A;;CC;;;{account})");
    let on = |field| ranges.iter().map(|range| format!(" {field}={range}")).collect::<String>();
    let mut rules = Vec::new();
    for (version, icmp) in [(4, 1), (6, 58)] {
        rules.extend([
            format!("connect{version} block weight=0xf40 {user}"),
            format!(
                "connect{version} permit weight=0xf80 {user} flags=loopback{}",
                on("remote-port")
            ),
            format!("accept{version} block weight=0xf40 {user}"),
            format!(
                "accept{version} permit weight=0xf80 {user} flags=loopback{}",
                on("local-port")
            ),
            format!("connect{version} {}", negated_rule(account)),
            format!("accept{version} {}", negated_rule(account)),
            format!("bind{version} block weight=0xf40 {user} protocol={icmp}"),
        ]);
    }
    rules.sort();
    rules
}

#[track_caller]
pub(super) fn assert_is_bare(machine: &Machine) {
    for kind in KINDS.into_iter().chain(["Program Files"]) {
        assert_eq!(machine.names(kind), [""; 0], "{kind}");
    }
    assert!(machine.items("members").values().all(|members| members.is_empty()));
}

#[test]
fn it_makes_a_named_users_accounts_and_removes_them() {
    let Some(machine) = Machine::new() else { return };
    let user = "S-1-5-21-1-2-3-54321";
    let names = ["HedgerowOffline-4321", "HedgerowOnline-4321"];
    machine.administer(&format!("--user {user}")).ends(0, &["done: create the account"]);

    assert_eq!(machine.names("accounts"), names);
    assert_eq!(machine.names("groups"), ["HedgerowUsers-4321"]);
    let (accounts, members) = (machine.items("accounts"), machine.items("members"));
    let sids: Vec<&String> = accounts.values().map(|account| &account["sid"]).collect();
    assert_eq!(machine.names("members"), ["Benutzer", "HedgerowUsers-4321"]);
    assert!(members.values().all(|members| members.keys().eq(sids.iter().copied())));
    assert_ne!(accounts[names[0]]["password"], accounts[names[1]]["password"]);
    for (name, account) in &accounts {
        // UF_SCRIPT and UF_DONT_EXPIRE_PASSWD.
        assert_eq!(account["flags"], "0x10001");
        let denied = ["Batch", "Network", "RemoteInteractive", "Service"];
        assert_eq!(
            machine.names(&format!(r"rights\{}", account["sid"])),
            denied.map(|kind| format!("SeDeny{kind}LogonRight"))
        );
        assert_eq!(account["password"].len(), 32);
        assert!(account["comment"].ends_with(user) && is_hidden_from_sign_in(name));
    }

    let folder = machine.path(r"Program Files\Hedgerow Sandbox").join(user);
    for (file, account) in ["offline.password", "online.password"].iter().zip(accounts.values()) {
        let sealed = fs::read(folder.join(file)).unwrap();
        assert!(!sealed.windows(32).any(|part| part == account["password"].as_bytes()));
    }
    for helper in ["hedgerow-runner.exe", "hedgerow-setup.exe"] {
        assert!(
            fs::read(folder.join(helper)).unwrap()
                == fs::read(machine.programs.join(helper)).unwrap()
        );
    }
    let group = &machine.items("groups")["HedgerowUsers-4321"]["sid"];
    let list = format!(
        "D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;0x1200a9;;;{user})(A;;0x1200a9;;;{group})"
    );
    let calls = machine.take_calls();
    assert_eq!(calls.to(&format!(r"SetKernelObjectSecurity \\?\{} ", folder.display())), [list]);

    machine.administer(&format!("--user {user} --remove")).ends(0, &[]);
    assert_is_bare(&machine);
    assert!(!names.into_iter().any(is_hidden_from_sign_in));
}

#[test]
fn it_blocks_the_offline_account_and_tries_the_negated_filters_before_they_last() {
    let Some(machine) = Machine::new() else { return };
    machine.administer("--port 5432 --port 3000-3010").ends(0, &[]);
    let offline = &machine.items("accounts")[OFFLINE]["sid"];
    let ranges = ["3000-3010", "5432-5432", "49152-65535"];
    assert_eq!(filter_rules(&machine), expected_rules(offline, &ranges));
    let (sublayer, settings) = machine.items("sublayers").pop_first().unwrap();
    // The first flag of both is the one for lasting past a restart.
    assert_eq!(settings["settings"], "flags=1 weight=0x8000 provider=0");
    assert!(
        machine.items("filters").values().all(|f| f["flags"] == "1" && f["sublayer"] == sublayer)
    );
    let calls = machine.take_calls();
    let is_milestone = |line: &&str| line.ends_with("Commit0") || line.ends_with("trial ended");
    let (commit, trial) = ("FwpmTransactionCommit0", "trial ended");
    assert!(calls.0.lines().filter(is_milestone).eq([commit, trial, trial, commit]), "{calls:?}");
    let [on_one_port, whole] = calls.to("trial of connect4")[..] else { panic!("{calls:?}") };
    assert_eq!(whole, negated_rule(offline));
    assert!(on_one_port.starts_with(&format!("{whole} remote-port=")), "{on_one_port}");
    assert!(!calls.to(&format!("CreateRestrictedToken flags=0 deny-only={offline} ")).is_empty());

    let (_, mut rule) = machine.items("rules").pop_first().unwrap();
    rule.retain(|field, _| field != "Name" && field != "Description");
    let expected = [
        ("Action", "0"),
        ("Direction", "2"),
        ("Enabled", "-1"),
        ("LocalUserAuthorizedList", &format!("O:LSD:(A;;CC;;;{offline})")),
        ("Profiles", "2147483647"),
        ("Protocol", "256"),
        (
            "RemoteAddresses",
            "0.0.0.0-126.255.255.255,128.0.0.0-255.255.255.255,\
             ::2-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff",
        ),
    ];
    assert_eq!(rule, expected.map(|(field, value)| (field.to_owned(), value.to_owned())).into());

    machine.administer("--forget-ports").ends(0, &[]);
    assert_eq!(filter_rules(&machine), expected_rules(offline, &["49152-65535"]));
}

/// Wine keeps no access list, so the steps that set those, and the passwords, do repeat.
#[test]
fn a_second_setup_adds_nothing_and_a_third_repairs() {
    let Some(machine) = Machine::set_up() else { return };
    machine.administer("").ends(0, &["already done: block the offline account"]);
    let calls = machine.take_calls();
    for start in ["NetUserAdd", "NetLocalGroup", "Lsa", "Fwpm", "INetFw"] {
        assert_eq!(calls.to(start), [""; 0], "{start}");
    }

    let (rules, offline) = (filter_rules(&machine), &machine.items("accounts")[OFFLINE]["sid"]);
    fs::remove_dir_all(machine.path("filters").join(&machine.names("filters")[0])).unwrap();
    fs::write(machine.path("rules").join(&machine.names("rules")[0]).join("Enabled"), "0").unwrap();
    fs::write(machine.path("accounts").join(OFFLINE).join("flags"), "0x203").unwrap();
    fs::create_dir(machine.path(r"members\Administratoren")).unwrap();
    fs::write(machine.path(r"members\Administratoren").join(offline), "").unwrap();
    machine.administer("").ends(0, &[]);
    assert_eq!(filter_rules(&machine), rules);
    assert_eq!(machine.items("rules").pop_first().unwrap().1["Enabled"], "-1");
    assert_eq!(machine.items("accounts")[OFFLINE]["flags"], "0x10201");
    assert!(machine.items("members")["Administratoren"].is_empty());
}

#[test]
fn it_replaces_a_runner_that_is_running() {
    let Some(machine) = Machine::set_up() else { return };
    let runner = machine.installation().join("hedgerow-runner.exe");
    let shipped = fs::read(&runner).unwrap();
    fs::write(&runner, [&*shipped, b"an earlier release"].concat()).unwrap();
    let mut embedder = machine.embedder(&["embed", "elevated", "family"]).spawn().unwrap();
    family(embedder.stdout.take().unwrap());
    assert!(fs::write(&runner, "").is_err(), "it is not held");
    machine.administer("").ends(0, &[]);
    assert!(fs::read(&runner).unwrap() == shipped);
    assert!(embedder.wait().unwrap().success());
    machine.hedgerow("uninstall").ends(0, &[]);
    assert_is_bare(&machine);
}

#[test]
fn a_dry_run_changes_nothing_and_asks_nobody() {
    let Some(machine) = Machine::new() else { return };
    machine.hedgerow("setup --dry-run").ends(0, &["would create the account", "would block"]);
    assert_eq!(machine.calls().0, "");
    assert_is_bare(&machine);
}

#[test]
fn hedgerow_crosses_uac_once_each_way_and_leaves_nothing() {
    let Some(machine) = Machine::new() else { return };
    fs::create_dir(machine.home.path.join(".cargo")).unwrap();
    machine.hedgerow("setup --port 5432").ends(0, &["done: create the group", "5432, 49152-65535"]);
    let calls = machine.take_calls();
    assert!(
        matches!(calls.to("ShellExecuteExW")[..], [one] if one.starts_with("runas --user S-1-5-21-"))
    );

    let progress =
        machine.home.path.join(r"AppData\Local\hedgerow\state\journal\reading-progress.json");
    eventually(|| {
        let so_far = serde_json::from_slice(&fs::read(&progress).unwrap_or_default());
        so_far.is_ok_and(|so_far: serde_json::Value| so_far["done"] == so_far["total"])
    });
    machine.run().ends(0, &[]);
    machine
        .hedgerow("doctor")
        .ends(1, &["Back end: elevated", "its rule blocks", "read access has been"]);
    assert_eq!(machine.names("profiles").len(), 0);
    let profile = machine.path("profiles").join(&machine.items("accounts")[OFFLINE]["sid"]);
    fs::create_dir_all(&profile).unwrap();
    fs::write(profile.join("loaded"), "yes").unwrap();

    machine.take_calls();
    machine.hedgerow("uninstall --dry-run").ends(0, &["would delete the account"]);
    assert_eq!(machine.take_calls().0, "");
    machine.hedgerow("uninstall").ends(0, &["done: delete the account"]);
    assert_eq!(machine.take_calls().to("ShellExecuteExW").len(), 1);
    assert_is_bare(&machine);
    assert_eq!(names_in(&machine.home.path.join(r"AppData\Local")), [""; 0]);
}

#[test]
fn each_refusal_gets_a_plain_message() {
    let Some(machine) = Machine::new() else { return };
    for (function, error, phrases) in [
        ("ShellExecuteExW", 1223, ["was declined", "hedgerow-setup.exe --user S-1-5-21-"]),
        ("workstation", 1, ["domain controller", "another machine"]),
        ("NetLocalGroupAdd", 5, ["create the group", "as an administrator"]),
        ("NetUserAdd", 2245, ["create the account", "password policy"]),
        ("logon", 1385, ["log on locally", "error 1385"]),
        ("FwpmFilterAdd0", 5, ["block the offline account", "policy forbids"]),
    ] {
        machine.fail(function, error);
        machine.hedgerow("setup").ends(125, &phrases);
        machine.fail(function, 0);
    }
    assert_eq!(machine.calls().0.lines().last(), Some("aborted"));
    machine.run().ends(125, &["setup is broken", "hedgerow setup"]);

    machine.fail("local-rules", 1);
    machine.administer("").ends(0, &["ruled by group policy; the filters block alone"]);
    machine.fail("firewall", 0x8007_06D9);
    machine.administer("").ends(0, &["service is not available; the filters block alone"]);
    machine.run().ends(0, &[]);
}

#[test]
fn a_helper_that_is_missing_or_some_other_program_is_named() {
    let Some(mut machine) = Machine::new() else { return };
    let folder = machine.home.path.join("programs");
    fs::create_dir(&folder).unwrap();
    for name in ["hedgerow.exe", "fwpuclnt.dll"] {
        fs::copy(machine.programs.join(name), folder.join(name)).unwrap();
    }
    let shipped = std::mem::replace(&mut machine.programs, folder);
    machine.hedgerow("setup").ends(125, &["hedgerow-setup.exe", "three executables"]);
    for helper in ["hedgerow-setup.exe", "hedgerow-runner.exe"] {
        fs::copy(shipped.join("hedgerow.exe"), machine.programs.join(helper)).unwrap();
    }
    machine.hedgerow("setup").ends(125, &["hear from hedgerow-setup.exe", "one release"]);
    assert_is_bare(&machine);
}
