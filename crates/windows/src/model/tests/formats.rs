//! Files as version 1 stores them. Later releases must go on reading these very texts.

use hedgerow_policy::BackendName;
use serde::Serialize;
use serde_json::Value;

use crate::acl::ownership::Duties;
use crate::acl::reading::{Progress, Task};
use crate::acl::{Record, Stored};
use crate::file_system::Identity;
use crate::model::scene::Scene;
use crate::plan::token::confined_sid;
use crate::plan::{Grant, Kind};
use crate::setup::enrolment::{Enrolment, Role};
use crate::setup::{Machine, network};

/// Reads `text`, and checks that writing it back loses and adds nothing.
#[track_caller]
fn read<T: Serialize + serde::de::DeserializeOwned>(text: &str) -> T {
    let value = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_value(&value).unwrap(), serde_json::from_str::<Value>(text).unwrap());
    value
}

#[test]
fn a_record_is_found_under_its_name_and_has_the_entries_of_today() {
    let text = include_str!("version-1/record.json");
    let record: Record = read(text);
    let scene = Scene::new(BackendName::Unelevated, &[]);
    let file = scene.journal_folder().join("grants/4fc70ccb6b41c32353471c6143b1731d.json");
    scene.add(&file);
    scene.overwrite(&file, text.as_bytes());
    assert_eq!(scene.with_acls(|manager| manager.journal.file_of(&record)), file);
    let stored = scene.with_acls(|manager| manager.journal.record(&file));
    assert!(matches!(stored, Stored::Sound(stored) if stored == record));

    let rules = [record.entries[0].sid.clone()];
    let entries =
        Grant::new(&record.path, Kind::Protect).entries(&scene.principals(), &rules, true);
    assert_eq!(entries, record.entries);
    assert!(rules[0].is_rule_of(&scene.user));

    // Another SID for the same rule would mean another walk, and a second entry on every file.
    let policy = scene.policy(|_| ());
    let plan = scene.plan(&policy, BackendName::Unelevated).unwrap();
    let root = plan.roots().find(|root| root.path == scene.workspace).unwrap();
    let sid = root.own_sid(&scene.user, Identity { volume: 7, file: [41, 0] }).unwrap();
    assert_eq!(sid.to_string(), "S-1-5-21-1751475303-22055817-2771635407-3518686243-1631633955");
}

#[test]
fn the_notes_of_runs_and_of_background_work() {
    let duties: Duties = read(include_str!("version-1/run.json"));
    assert_eq!((duties.roots.len(), duties.absent.len()), (1, 1));
    read::<Task>(include_str!("version-1/reading.json"));
    assert_eq!(read::<Progress>(include_str!("version-1/reading-progress.json")).total, 2);
}

#[test]
fn setup_writes_and_reads_its_state_as_before() {
    let text = include_str!("version-1/enrolment.json");
    let mut example: Enrolment = read(text);
    let scene = Scene::new(BackendName::Unelevated, &[]);
    let options =
        crate::SetupOptions { ports: vec!["5432".parse().unwrap()], ..Default::default() };
    scene.set_up(&scene.user, &options).unwrap();
    let installation = scene.installation(&scene.user);
    example.release = env!("CARGO_PKG_VERSION").to_owned();
    let stored = installation.stored(&scene.as_user()).unwrap();
    example.departures.clone_from(&stored.departures);
    assert_eq!(stored, example);

    let file = installation.enrolment_file();
    scene.overwrite(&file, text.as_bytes());
    assert!(installation.enrolment(&scene.as_user()).unwrap().is_some());
    scene.overwrite(&file, text.replace("\"version\": 1", "\"version\": 2").as_bytes());
    super::assert_refused(
        installation.enrolment(&scene.as_user()),
        &["another release's", "setup"],
    );
}

#[test]
fn a_second_setup_upgrades_one_of_version_1_and_keeps_its_accounts_ports_and_passwords() {
    let scene = Scene::new(BackendName::Unelevated, &[]);
    let ports = vec!["5432".parse().unwrap()];
    let options = crate::SetupOptions { ports, account_filters_only: true, ..Default::default() };
    scene.set_up(&scene.user, &options).unwrap();
    let installation = scene.installation(&scene.user);
    scene.overwrite(&installation.enrolment_file(), include_bytes!("version-1/enrolment.json"));
    scene.world.directory.borrow_mut().rights.clear();
    // A password file holds the sealed UTF-8 and nothing else.
    let password = "AAAAAAAAaaaaaaaa22222222!!!!!!!!";
    let sealed = scene.as_user().seal(password.as_bytes()).unwrap();
    scene.overwrite(&installation.folder.join("offline.password"), &sealed);
    scene.world.directory.borrow_mut().accounts.get_mut("HedgerowOffline-1001").unwrap().1 =
        password.into();
    let state = || {
        let enrolment = installation.enrolment(&scene.as_user()).unwrap().unwrap();
        let in_use = enrolment.departures().filter(|one| one.is_in_use).count();
        let remedies = enrolment.departures().filter_map(|one| one.remedy).count();
        let passwords =
            Role::BOTH.map(|role| installation.password(&scene.as_user(), role).unwrap());
        let filters = scene.world.directory.borrow().filters.len();
        ((in_use, remedies, filters), (enrolment.accounts, enrolment.ports, passwords))
    };
    let before = state();
    scene.install().unwrap();
    let after = state();
    assert_eq!((before.0, after.0), ((1, 2, 10), (3, 0, 14)));
    assert_eq!(before.1, after.1);
    assert_eq!(*after.1.2[0], password);
}

/// Uninstall finds these by working them out again.
#[test]
fn the_names_of_what_setup_leaves() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let (user, directory) = (&scene.user, scene.world.directory.borrow());
    let folder = scene.at("Program Files/Hedgerow Sandbox/S-1-5-21-1-2-3-1001");
    let files = [
        "enrolment.json",
        "hedgerow-runner.exe",
        "hedgerow-setup.exe",
        "offline.password",
        "online.password",
    ];
    assert_eq!(scene.world.disk.borrow().tree(&folder)[1..], files.map(|name| folder.join(name)));
    assert_eq!(
        directory.groups["HedgerowUsers-1001"].comment,
        "Hedgerow's sandbox for S-1-5-21-1-2-3-1001"
    );
    assert_eq!(
        Role::BOTH.map(|role| role.name(1001)),
        ["HedgerowOffline-1001", "HedgerowOnline-1001"]
    );
    assert!(directory.rules.contains_key("Hedgerow offline account of S-1-5-21-1-2-3-1001"));
    let keys = network::filter_keys(user);
    assert!(directory.filters.keys().all(|key| keys.contains(key)));
    assert_eq!(keys[..10].iter().fold(0, |all, key| all ^ key), 0xfdfd88a327d095a0663a0d595e70a0be);
    assert_eq!(network::sublayer_key(user), 0xddc4a56f132513901642c93ac7801d1c);
    assert_eq!(
        confined_sid(user).to_string(),
        "S-1-5-21-1751475303-2171697580-4102848658-4166125297"
    );
}
