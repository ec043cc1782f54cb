//! The events of a trace, as denials.

use hedgerow_policy::{Action, Denial, Weight};
use hedgerow_testkit::ScratchHome;

use super::{home, policy};
use crate::container::refusals::Tally;

const VOLUME: &str = r"\Device\HarddiskVolume3";
const READ: u32 = 0x12_0089;
const WRITE: u32 = 0x12_0116;
const DELETE: u32 = 0x1_0080;

fn denials(home: &ScratchHome, events: &[(&str, u32)]) -> Vec<Denial> {
    let mut tally = Tally::new([VOLUME, r"\??\C:"].map(|name| (name.into(), home.path(""))).into());
    events.iter().for_each(|(object, mask)| tally.add(object, *mask));
    tally.denials(&policy(home, "hide = ['~/ws/.env']").paths, &home.path("windows"))
}

#[test]
fn each_has_the_policys_rule_and_remedy() {
    let home = home();
    home.make(&["outside/file", "ws/.env", "windows/library"]);
    let found = denials(
        &home,
        &[
            (r"\Device\HarddiskVolume3\outside\new", WRITE),
            (r"\??\c:\outside\file:stream", 0x4000_0000),
            (r"\??\C:\outside\file", DELETE),
            (r"\??\C:\ws\.env", READ),
            (r"\??\C:\outside\new", WRITE),
            (r"\??\C:\windows\library", WRITE),
        ],
    );
    let path = |inside| home.path(inside).display().to_string();
    let expected = [
        (Action::Write, "outside/new", "--write", "outside", 2, Weight::Ordinary),
        (Action::Write, "outside/file", "--write", "outside/file", 1, Weight::Ordinary),
        (Action::Write, "outside/file", "--write", "outside", 1, Weight::Ordinary),
        (Action::Read, "ws/.env", "--read", "ws/.env", 1, Weight::Ordinary),
        (Action::Write, "windows/library", "--write", "windows/library", 1, Weight::Probe),
    ];
    let expected = expected.map(|(action, target, option, opened, count, weight)| {
        (action, path(target), format!("{option} {}", path(opened)), count, weight)
    });
    let found = found.into_iter().map(|it| (it.action, it.target, it.remedy, it.count, it.weight));
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn what_the_policy_allows_or_no_local_drive_holds_is_left_out() {
    let objects = [
        r"\??\C:\ws\file",
        r"\Device\HarddiskVolume30\outside\file",
        r"\Device\Mup\example.com\share\file",
        r"\??\UNC\example.com\share\file",
        r"\Device\NamedPipe\pipe",
        r"\??\C:\..\file",
        "é",
        "",
    ];
    assert_eq!(denials(&home(), &objects.map(|object| (object, WRITE))), []);
}
