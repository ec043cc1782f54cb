//! What the real setup program does where Windows refuses a step.

use std::fs;

use super::setup::{OFFLINE, assert_is_bare, expected_rules, filter_rules};
use crate::machine::Machine;

const MATCH_TYPE_MISMATCH: u32 = 0x8032_0026;
const STATUS_ACCESS_DENIED: u32 = 0xC000_0022;
const EVASION: &str = "may evade the filters";

#[test]
fn negated_filters_that_fail_their_trial_never_last_and_a_later_setup_adds_them() {
    let Some(machine) = Machine::new() else { return };
    let rules = || expected_rules(&machine.items("accounts")[OFFLINE]["sid"], &["49152-65535"]);
    for (fault, code, reason, trials) in [
        ("negation-matches-all", 1, "an administrator could not reach", 1),
        ("negation-matches-none", 1, "with its SID disabled reached", 2),
        ("trial", MATCH_TYPE_MISMATCH, "the trial failed", 1),
    ] {
        machine.fail(fault, code);
        machine.administer("").ends(0, &["note: a command that disables its own account", reason]);
        machine.fail(fault, 0);
        assert_eq!(machine.take_calls().to("trial ended").len(), trials, "{fault}");
        let positive = rules().into_iter().filter(|rule| !rule.contains("user!="));
        assert!(positive.eq(filter_rules(&machine)) && machine.names("trial").is_empty());
    }
    machine.hedgerow("plan").ends(0, &[EVASION]);

    assert!(!machine.administer("").ends(0, &["whatever its token"]).text.contains("note: a"));
    assert_eq!(filter_rules(&machine), rules());
    assert!(!machine.hedgerow("plan").ends(0, &["even where disabled"]).text.contains(EVASION));
    machine.run().ends(0, &[]);
}

#[test]
fn with_every_departure_refused_it_leaves_the_proven_forms_and_doctor_shows_them() {
    let Some(machine) = Machine::new() else { return };
    machine.fail("loopback-flag", 1);
    machine.fail("LsaAddAccountRights", STATUS_ACCESS_DENIED);
    machine.fail("report-pipe", 5);
    machine.hedgerow("setup").ends(0, &["has finished, but could not be heard"]);

    let user = format!("user=D:(A;;CC;;;{})", machine.items("accounts")[OFFLINE]["sid"]);
    let permit =
        |address| format!("permit weight=0xf80 remote-address={address} remote-port=49152-65535");
    let proven = [
        format!("bind4 block weight=0xf40 {user} protocol=1"),
        format!("bind6 block weight=0xf40 {user} protocol=58"),
        format!("connect4 block weight=0xf40 {user}"),
        format!("connect4 {}", permit("0x7f000000/0xff000000")),
        format!("connect6 block weight=0xf40 {user}"),
        format!("connect6 {}", permit("::1")),
    ];
    assert_eq!(filter_rules(&machine), proven);
    machine.run().ends(0, &[]);
    machine.hedgerow("plan").ends(0, &[EVASION, "only the firewall stops inbound"]);
    let shown = ["outbound connections only", "can evade the filters", "logon rights of any user"];
    machine.hedgerow("doctor --json").ends(1, &shown);
    machine.hedgerow("uninstall").ends(0, &[]);
    assert_is_bare(&machine);
}

#[test]
fn uninstall_goes_on_past_each_failure_and_a_second_one_finishes() {
    let Some(machine) = Machine::set_up() else { return };
    let profile = machine.path("profiles").join(&machine.items("accounts")[OFFLINE]["sid"]);
    fs::create_dir_all(&profile).unwrap();
    let failing = ["DeleteProfileW", "NetLocalGroupDel", "LsaRemoveAccountRights"];
    for (function, code) in failing.into_iter().zip([5, 5, STATUS_ACCESS_DENIED]) {
        machine.fail(function, code);
    }
    let said = ["note: cannot delete the profile", "delete the group", "drop the logon rules"];
    machine.hedgerow("uninstall").ends(125, &said);
    for kind in ["accounts", "filters", "sublayers", "rules"] {
        assert_eq!(machine.names(kind), [""; 0], "{kind}");
    }

    failing[1..].iter().for_each(|function| machine.fail(function, 0));
    machine.hedgerow("uninstall").ends(0, &["note: cannot delete the profile"]);
    fs::remove_dir(profile).unwrap();
    assert_is_bare(&machine);
}
