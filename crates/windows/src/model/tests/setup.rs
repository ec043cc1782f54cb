//! `hedgerow setup`, and its removal.

use hedgerow_policy::{BackendName, Result};

use super::assert_refused;
use super::oracle::{assert_follows_policy, assert_restored};
use crate::file_system::{FileSystem, Shape};
use crate::model::Fault;
use crate::model::machine::Directory;
use crate::model::scene::Scene;
use crate::security::{Ace, Descriptor, Sid, inherit, rights};
use crate::setup::enrolment::{RUNNER, Role, SETUP};
use crate::setup::helper::Helpers;
use crate::setup::{Machine, Principal, SetupOptions};

impl Scene {
    pub(super) fn install(&self) -> Result<()> {
        self.set_up(&self.user, &SetupOptions::default())
    }

    fn remove(&self, user: &Sid) -> Result<()> {
        self.administer(user, false, |setup| setup.remove())
    }

    fn directory(&self) -> Directory {
        self.world.directory.borrow().clone()
    }

    /// Everything that a finished setup of `user`'s promises.
    #[track_caller]
    fn assert_sound(&self, user: &Sid) {
        let (installation, directory) = (self.installation(user), self.directory());
        let as_user = self.world.seen_by(crate::model::Token::of(user, &[]));
        let enrolment = installation.enrolment(&as_user).unwrap().unwrap();
        let (disk, runner) = (self.world.disk.borrow().clone(), installation.folder.join(RUNNER));
        for role in Role::BOTH {
            let (name, sid) = (role.name(enrolment.number), role.sid(&enrolment.accounts));
            as_user.try_logon(&name, &installation.password(&as_user, role).unwrap()).unwrap();
            assert!(directory.accounts[&name].0.sid == *sid && directory.hidden.contains(&name));
            let groups = directory
                .members
                .iter()
                .filter(|(_, member)| member == sid)
                .map(|(group, _)| group);
            assert!(groups.eq([&enrolment.accounts.group, &Sid::USERS]));

            assert_eq!(as_user.rights(sid).unwrap().len(), 4);

            let token = self.world.token_of(sid);
            assert!(disk.may(&token, rights::READ_AND_EXECUTE, &runner));
            for path in disk.tree(&installation.folder) {
                for token in [&token, &as_user.token] {
                    assert_eq!(
                        token.rights(&disk.node(&path).unwrap().descriptor) & rights::CHANGE,
                        0
                    );
                }
            }
            assert_eq!(self.is_offline(sid), role == Role::Offline);
        }
        assert!(directory.rules.values().any(|blocked| *blocked == enrolment.accounts.offline));
        self.assert_passwords_are_private(user);
    }

    #[track_caller]
    fn assert_passwords_are_private(&self, user: &Sid) {
        let accounts = self.directory().accounts.into_values().map(|(account, _)| account.sid);
        for stranger in accounts.chain([Sid::example(1999)]) {
            for file in Role::BOTH.map(|role| self.installation(user).password_file(role)) {
                assert!(!self.world.disk.borrow().may(
                    &self.world.token_of(&stranger),
                    rights::READ_DATA,
                    &file
                ));
            }
        }
    }
}

fn fresh() -> Scene {
    Scene::new(BackendName::Unelevated, &["file"])
}

#[test]
fn a_second_setup_changes_nothing_and_removal_restores_the_start() {
    let scene = fresh();
    let (policy, before) = (scene.policy(|_| ()), scene.descriptors());
    assert_eq!(scene.installation(&scene.user).enrolment(&scene.as_user()).unwrap(), None);
    scene.install().unwrap();
    scene.assert_sound(&scene.user);
    assert!(scene.has_said("done: create the account HedgerowOffline-1001"));

    scene.world.expect(None);
    scene.said.take();
    scene.install().unwrap();
    assert_eq!(scene.world.changes(), 0);
    assert!(scene.said.take().iter().all(|line| line.starts_with("already done: ")));

    let run = scene.start(&policy, BackendName::Elevated).unwrap();
    scene.world.directory.borrow_mut().profiles.insert(run.token.user().clone());
    scene.grant_reading(&run.plan).unwrap();
    scene.finish(run, &[]).unwrap();
    scene.undo().unwrap();
    scene.remove(&scene.user).unwrap();
    assert_restored(&scene, &before, ());
    assert_eq!((scene.descriptors(), scene.directory()), (before, Directory::default()));
}

#[test]
fn setup_and_removal_converge_after_a_fault_at_any_step() {
    let scene = fresh();
    let before = scene.descriptors();
    let recovers = |scene: Scene, fault| {
        scene.assert_passwords_are_private(&scene.user);
        // A run must find no setup, a broken one, or one that blocks the network.
        if let Ok(Some(enrolment)) = scene.installation(&scene.user).enrolment(&scene.as_user()) {
            assert!(scene.is_offline(&enrolment.accounts.offline), "{fault:?}");
        }
        let set_up = scene.clone();
        set_up.install().unwrap();
        set_up.assert_sound(&scene.user);
        set_up.world.expect(None);
        set_up.install().unwrap();
        assert_eq!(
            (set_up.world.changes(), set_up.directory().accounts.len()),
            (0, 2),
            "{fault:?}"
        );

        scene.remove(&scene.user).unwrap();
        assert!(scene.descriptors() == before, "{fault:?}");
        assert_eq!(scene.directory(), Directory::default(), "{fault:?}");
    };
    scene.at_every_fault(|scene| scene.install().is_ok(), recovers);
    scene.at_every_fault(|scene| scene.remove(&scene.user).is_ok(), recovers);
}

#[test]
fn setup_repairs_whatever_has_been_changed() {
    let sound = Scene::new(BackendName::Elevated, &[]);
    let (installation, accounts) =
        (sound.installation(&sound.user), sound.principals().accounts.unwrap());
    let offline = "HedgerowOffline-1001";
    let in_directory: [&dyn Fn(&mut Directory); 11] = [
        &|all| all.accounts.get_mut(offline).unwrap().1 = "rotated".into(),
        &|all| all.accounts.get_mut(offline).unwrap().0.is_usable = false,
        &|all| drop(all.accounts.remove(offline)),
        &|all| (all.groups, all.members) = Default::default(),
        &|all| all.members.clear(),
        &|all| all.members.extend([(Sid::ADMINISTRATORS, accounts.online.clone())]),
        &|all| all.hidden.clear(),
        &|all| drop(all.filters.pop_first()),
        &|all| all.rules.clear(),
        &|all| all.filters.retain(|_, (_, filter)| !filter.to_string().contains("disabled")),
        &|all| drop(all.rights.pop_first()),
    ];
    let mut scenes = Vec::from(in_directory.map(|spoil| {
        let scene = sound.clone();
        spoil(&mut scene.world.directory.borrow_mut());
        scene
    }));
    let files = sound.world.disk.borrow().tree(&installation.folder);
    for file in &files[1..] {
        let [deleted, damaged] = [(); 2].map(|()| sound.clone());
        deleted.world.disk.borrow_mut().detach(file);
        assert_refused(installation.enrolment(&deleted.as_user()), &["broken", "hedgerow setup"]);
        damaged.overwrite(file, b"damaged");
        scenes.extend([deleted, damaged]);
    }
    for path in &files {
        let opened = sound.clone();
        opened.edit(path, |list| list.add(&[Ace::allow(&Sid::USERS, rights::ALL, inherit::TREE)]));
        scenes.push(opened);
    }
    for scene in scenes {
        scene.world.expect(None);
        scene.install().unwrap();
        assert_ne!(scene.world.changes(), 0);
        scene.assert_sound(&scene.user);
    }
}

#[test]
fn a_password_that_others_could_read_is_replaced() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let file = scene.installation(&scene.user).password_file(Role::Online);
    scene.edit(&file, |list| {
        list.add(&[Ace::allow(&Sid::USERS, rights::READ_AND_EXECUTE, inherit::NONE)])
    });
    let passwords =
        || Vec::from_iter(scene.directory().accounts.into_values().map(|(_, password)| password));
    let before = passwords();
    scene.install().unwrap();
    assert!(passwords()[0] == before[0] && passwords()[1] != before[1]);
}

#[test]
fn a_dry_run_needs_no_administrator_and_changes_nothing() {
    for (scene, is_removal) in [(fresh(), false), (Scene::new(BackendName::Elevated, &[]), true)] {
        scene.world.expect(None);
        let outcome = scene.administer(&scene.user, true, |setup| {
            let setup = crate::setup::Provisioner { machine: &scene.as_user(), ..setup };
            let source = scene.at("Program Files/Hedgerow");
            if is_removal {
                setup.remove()
            } else {
                setup.install(&source, &SetupOptions::default())
            }
        });
        assert_eq!((outcome, scene.world.changes()), (Ok(()), 0));
        let verb = if is_removal { "delete" } else { "create" };
        assert!(scene.has_said(&format!("would {verb} the account HedgerowOnline-1001")));
    }
}

#[test]
fn a_second_user_neither_breaks_the_first_nor_reaches_their_files() {
    // The second of these would get the same number in the accounts' names.
    for other in [Sid::example(1002), Sid::example(11_001)] {
        let scene = Scene::new(BackendName::Elevated, &["file"]);
        let policy = scene.policy(|_| ());
        let run = scene.start(&policy, BackendName::Elevated).unwrap();
        scene.grant_reading(&run.plan).unwrap();
        let (before, first) = (scene.descriptors(), scene.directory());

        scene.set_up(&other, &SetupOptions::default()).unwrap();
        [&scene.user, &other].into_iter().for_each(|user| scene.assert_sound(user));
        assert_follows_policy(&scene, &run, ());
        let mut theirs = scene.directory().accounts;
        theirs.retain(|name, _| !first.accounts.contains_key(name));
        assert_eq!(theirs.len(), 2);
        let mine = [&scene.home, &scene.installation(&scene.user).folder]
            .map(|top| scene.world.disk.borrow().tree(top));
        for sid in theirs.values().map(|(account, _)| &account.sid).chain([&other]) {
            let token = scene.world.token_of(sid);
            assert!(mine.iter().flatten().all(|path| token.rights(&scene.descriptor(path)) == 0));
        }

        let first_gone = scene.clone();
        first_gone.remove(&scene.user).unwrap();
        first_gone.assert_sound(&other);
        first_gone.world.expect(None);
        first_gone.set_up(&other, &SetupOptions::default()).unwrap();
        assert_eq!(first_gone.world.changes(), 0);
        scene.remove(&other).unwrap();
        assert_eq!((scene.descriptors(), scene.directory()), (before, first));
    }
}

#[test]
fn an_account_that_is_not_hedgerows_is_left_alone() {
    let scene = fresh();
    let stranger =
        Principal { sid: Sid::example(1500), comment: "someone".into(), is_usable: true };
    scene
        .world
        .directory
        .borrow_mut()
        .accounts
        .insert("HedgerowOnline-1001".into(), (stranger, "theirs".into()));
    let before = scene.directory();
    scene.install().unwrap();
    assert!(scene.directory().accounts.contains_key("HedgerowOnline-1002"));
    scene.remove(&scene.user).unwrap();
    assert_eq!(scene.directory(), before);
}

#[test]
fn removal_clears_up_after_accounts_that_were_deleted_by_hand() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    scene.world.directory.replace_with(|all| Directory {
        hidden: all.hidden.clone(),
        filters: all.filters.clone(),
        rules: all.rules.clone(),
        rights: all.rights.clone(),
        ..Directory::default()
    });
    scene.remove(&scene.user).unwrap();
    assert_eq!(scene.directory(), Directory::default());
}

#[test]
fn each_refusal_has_a_plain_message() {
    let refused = |set: fn(&mut Directory), words: &[&str]| {
        let scene = fresh();
        set(&mut scene.world.directory.borrow_mut());
        assert_refused(scene.install(), words);
        scene.world.changes()
    };
    assert_eq!(
        refused(|all| all.is_domain_controller = true, &["domain controller", "another machine"]),
        0
    );
    refused(|all| all.password_error = Some(2245), &["create the account", "password policy"]);
    refused(|all| all.password_error = Some(1260), &["group policy", "administrator"]);
    refused(|all| all.password_error = Some(5), &["as an administrator"]);
    refused(|all| all.logon_error = Some(1385), &["Allow log on locally"]);
}

#[test]
fn without_a_firewall_the_filters_block_alone() {
    let scene = fresh();
    scene.world.directory.borrow_mut().has_no_firewall = true;
    scene.install().unwrap();
    assert!(scene.has_said("the filters block alone"));
    assert!(scene.is_offline(&scene.principals().accounts.unwrap().offline));
    scene.remove(&scene.user).unwrap();
    assert!(scene.directory().filters.is_empty());
}

#[test]
fn helpers_that_a_command_could_have_changed_are_refused() {
    let scene = fresh();
    let install_from = |folder: &std::path::Path| {
        scene
            .administer(&scene.user, false, |setup| setup.install(folder, &SetupOptions::default()))
    };
    let [built, disguised, open, fine] =
        ["src/ws/target", "src/ws/disguised", "open", "fine"].map(|path| scene.home.join(path));
    let policy = scene.policy(|_| ());
    scene.run(&policy, BackendName::Unelevated);
    let private = Descriptor::only([Ace::allow(&Sid::ADMINISTRATORS, rights::ALL, inherit::TREE)]);
    scene.world.disk.borrow_mut().put(&disguised, Shape::Folder, &scene.user, Some(private));
    for folder in [&built, &disguised, &open, &fine] {
        [RUNNER, SETUP].iter().for_each(|name| scene.add(&folder.join(name)));
    }
    scene.edit(&open.join(RUNNER), |list| {
        list.add(&[Ace::allow(&Sid::EVERYONE, rights::MODIFY, 0)])
    });

    scene.world.expect(None);
    for folder in [&built, &disguised, &open] {
        assert_refused(install_from(folder), &["a confined command could have changed"]);
    }
    assert_refused(install_from(&scene.home), &[RUNNER, "three executables"]);
    assert_eq!(scene.world.changes(), 0);
    scene.overwrite(&fine.join(RUNNER), b"the runner");
    install_from(&fine).unwrap();
    assert_eq!(
        scene.as_user().read(&scene.installation(&scene.user).folder.join(RUNNER)).unwrap(),
        b"the runner"
    );
}

#[test]
fn a_removal_goes_on_past_any_one_failure() {
    let sound = Scene::new(BackendName::Elevated, &[]);
    let whole = sound.clone();
    whole.world.expect(None);
    whole.remove(&sound.user).unwrap();
    for call in 0..whole.world.calls.get() {
        let scene = sound.clone();
        scene.world.expect(Some(Fault::Failure(call)));
        let outcome = scene.remove(&scene.user);
        let Directory { accounts, groups, filters, rules, .. } = scene.directory();
        let left = accounts.len() + groups.len() + rules.len() + usize::from(!filters.is_empty());
        assert!(left <= usize::from(outcome.is_err()), "{call}: {outcome:?}");
    }
}

#[test]
fn a_profile_that_will_not_go_is_named_and_stops_nothing() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    scene.world.directory.borrow_mut().holds_profiles = true;
    scene.remove(&scene.user).unwrap();
    assert!(scene.has_said("note: cannot delete the profile of HedgerowOffline-1001"));
    assert_eq!(scene.directory(), Directory { holds_profiles: true, ..Directory::default() });
    assert!(!scene.installation(&scene.user).exists(&scene.as_user()));
}

#[test]
fn logon_rules_that_would_stop_the_runner_are_given_up() {
    let scene = fresh();
    scene.world.directory.borrow_mut().confuses_logons = true;
    scene.install().unwrap();
    assert!(scene.directory().rights.is_empty());
    assert!(scene.has_said("note: the accounts have the logon rights of any user: cannot log on"));
}

#[test]
fn setup_works_after_a_trial_run_in_the_unpacked_folder_unless_a_helper_has_changed() {
    let scene = Scene::new(BackendName::Unelevated, &[RUNNER, SETUP]);
    let (runner, setup) = (scene.workspace.join(RUNNER), scene.workspace.join(SETUP));
    scene.world.disk.borrow_mut().programs.clone_from(&scene.workspace);
    scene.overwrite(&runner, b"the runner");
    let set_up = |scene: &Scene| {
        scene.with_acls(|acls| {
            Helpers::for_setup(acls.journal)?.lend(acls.journal, |folder| {
                assert!(!folder.starts_with(&scene.workspace));
                let options = &SetupOptions::default();
                scene.administer(&scene.user, false, |setup| setup.install(folder, options))
            })
        })
    };
    let policy = scene.policy(|_| ());
    scene.run(&policy, BackendName::Unelevated);
    set_up(&scene).unwrap();
    scene.assert_sound(&scene.user);
    let installation = scene.installation(&scene.user);
    assert_eq!(scene.as_user().read(&installation.folder.join(RUNNER)).unwrap(), b"the runner");

    for helper in [runner, setup] {
        let scene = scene.clone();
        scene.overwrite(&helper, b"a command's own");
        // A later run must not vouch for it, under any policy.
        scene.run(
            &scene.policy(|flags| flags.protect = vec!["other".into()]),
            BackendName::Elevated,
        );
        assert_refused(set_up(&scene), &["could have changed", "afresh"]);
        let for_removal = scene.with_acls(|acls| Helpers::for_removal(acls.journal, &installation));
        assert!(matches!(for_removal, Ok(Helpers::Copied(copies)) if copies[0].1.is_empty()));
    }
}
