//! The accounts cannot read credentials, and no right ever lands where OpenSSH would mind.

use std::fs;
use std::path::{Path, PathBuf};

use hedgerow_policy::{BackendName, Mode, Settings};

use super::assert_refused;
use super::oracle::{assert_follows_policy, assert_restored};
use crate::file_system::{FileSystem, Intent, Shape};
use crate::model::scene::{BOTH, IN_PROFILE, Marks, Scene};
use crate::security::{Ace, Descriptor, Effect, Sid, inherit, rights};
use crate::setup::enrolment::Role;

impl Scene {
    /// What each account can do with no restriction at all, as the runner can.
    pub(super) fn accounts_may(&self, right: u32, path: &Path) -> bool {
        let (accounts, list) = (self.principals().accounts.unwrap(), self.descriptor(path));
        let [offline, online] =
            Role::BOTH.map(|role| self.world.token_of(role.sid(&accounts)).may(right, &list));
        assert_eq!(offline, online, "{path:?}");
        offline
    }

    /// What in and below `top` allows anything to someone whom OpenSSH does not trust.
    fn strangers_in(&self, top: &Path) -> Vec<PathBuf> {
        let trusted = [&self.user, &Sid::SYSTEM, &Sid::ADMINISTRATORS];
        let is_strange =
            |entry: &Ace| entry.effect == Effect::Allow && !trusted.contains(&&entry.sid);
        let mut paths = self.world.disk.borrow().tree(top);
        paths.retain(|path| self.descriptor(path).entries().iter().any(is_strange));
        paths
    }
}

#[test]
fn no_right_reaches_ssh_or_what_it_links_to_or_names() {
    type Change = fn(&mut Settings);
    let changes: [Change; 5] = [
        |_| (),
        |flags| flags.protect = vec!["conf".into()],
        |flags| (flags.mode, flags.read) = (Some(Mode::ReadOnly), vec!["..".into()]),
        |flags| flags.writable_roots = vec!["conf".into(), "../../Documents".into()],
        |flags| flags.hide = vec!["conf".into()],
    ];
    for (backend, marks) in super::variants() {
        let scene = Scene::with(
            backend,
            IN_PROFILE,
            marks,
            &["conf/linked/key", "conf/named", "conf/other"],
        );
        let (ssh, at) = (scene.home.join(".ssh"), |name| scene.workspace.join(name));
        scene.link(&ssh.join("more"), &at("conf/linked"));
        scene.add(&ssh.join("config"));
        fs::write(ssh.join("config"), "IdentityFile ~/src/ws/conf/named").unwrap();
        for alias in [at("conf/alias"), scene.home.join("alias")] {
            scene.world.disk.borrow_mut().hard_link(&ssh.join("id"), &alias);
        }
        let assert_untouched = |step| {
            for top in [&ssh, &at("conf/linked"), &at("conf/named")] {
                assert!(scene.strangers_in(top).is_empty(), "{backend} {marks:?} {step} {top:?}");
            }
        };
        for change in &changes[..if backend == BackendName::Elevated { 5 } else { 4 }] {
            let policy = scene.policy(change);
            let run = scene.start(&policy, backend).unwrap();
            assert_untouched("run");
            scene.audit(&run.plan, Intent::Edit);
            if run.plan.is_elevated {
                scene.grant_reading(&run.plan).unwrap();
                assert!(!scene.accounts_may(rights::READ_DATA, &ssh.join("id")));
            }
            assert_untouched("fix and background");
            scene.finish(run, &[]).unwrap();
            assert_untouched("end");
        }
        assert_eq!(scene.strangers_in(&at("conf/other")).len(), 1, "the control");
    }
}

#[test]
fn a_rule_that_would_break_ssh_is_refused() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    for path in [".ssh", ".ssh/id"].map(|path| vec![scene.home.join(path)]) {
        let writing = scene.policy(|flags| flags.writable_roots.clone_from(&path));
        BOTH.into_iter()
            .for_each(|backend| assert_refused(scene.plan(&writing, backend), &["your own ssh"]));
        let reading = scene.policy(|flags| flags.read = path);
        assert_refused(scene.plan(&reading, BackendName::Elevated), &["your own ssh"]);
    }
}

#[test]
fn known_hosts_can_be_read_for_one_run() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let (ssh, file) = (scene.home.join(".ssh"), scene.home.join(".ssh/known_hosts"));
    let policy = scene.policy(|flags| flags.read = vec![file.clone()]);
    let run = scene.start(&policy, BackendName::Elevated).unwrap();
    assert_follows_policy(&scene, &run, ());
    assert_eq!(scene.strangers_in(&ssh), [file]);
    scene.finish(run, &[]).unwrap();
    assert!(scene.strangers_in(&ssh).is_empty());
}

#[test]
fn credentials_that_a_policy_opened_are_closed_after_its_run() {
    type Open = fn(&mut Settings, PathBuf);
    let ways: [Open; 2] =
        [|flags, path| flags.read.push(path), |flags, path| flags.writable_roots.push(path)];
    for (open, marks) in ways.into_iter().flat_map(|open| Marks::BOTH.map(|marks| (open, marks))) {
        let scene = Scene::with(BackendName::Elevated, IN_PROFILE, marks, &[]);
        let [folder, old, new] = [".aws", ".aws/old", ".aws/new"].map(|path| scene.home.join(path));
        scene.add(&old);
        let policy = scene.policy(|flags| open(flags, folder.clone()));
        let run = scene.start(&policy, BackendName::Elevated).unwrap();
        scene.grant_reading(&run.plan).unwrap();
        scene.as_user().create(&new, Shape::File, None).unwrap();
        assert!(scene.can_read(&run, &old) && scene.can_read(&run, &new));
        scene.finish(run, &[]).unwrap();
        assert!(scene.strangers_in(&folder).is_empty(), "{marks:?}");
    }
}

#[test]
fn background_grants_spare_credentials_even_under_full_access() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    scene.add(&scene.home.join(".aws/credentials"));
    let policy = scene.policy(|flags| flags.mode = Some(Mode::DangerFullAccess));
    scene.grant_reading(&scene.plan(&policy, BackendName::Elevated).unwrap()).unwrap();
    assert!(scene.accounts_may(rights::READ_DATA, &scene.home.join("Documents/note")));
    assert!(scene.strangers_in(&scene.home.join(".aws")).is_empty());
}

#[test]
fn a_key_that_was_moved_in_with_a_right_loses_it() {
    for (marks, is_by_doctor) in
        Marks::BOTH.into_iter().flat_map(|marks| [(marks, false), (marks, true)])
    {
        let scene = Scene::with(BackendName::Elevated, IN_PROFILE, marks, &[]);
        let [download, key] =
            ["Documents/key.pem", ".ssh/key.pem"].map(|path| scene.home.join(path));
        let policy = scene.policy(|_| ());
        let plan = scene.plan(&policy, BackendName::Elevated).unwrap();
        scene.grant_reading(&plan).unwrap();
        scene.as_user().create(&download, Shape::File, None).unwrap();
        scene.as_user().rename(&download, &key).unwrap();
        assert!(scene.accounts_may(rights::READ_DATA, &key), "the declared gap");

        if is_by_doctor {
            assert_eq!(scene.audit(&plan, Intent::Edit), [key.as_path()]);
        } else {
            scene.hour.set(1);
            scene.grant_reading(&plan).unwrap();
        }
        assert!(scene.strangers_in(&key).is_empty());
    }
}

#[test]
fn credentials_that_all_users_can_read_are_denied_while_a_command_runs() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let (ssh, key) = (scene.home.join(".ssh"), scene.home.join(".ssh/id"));
    for path in [&ssh, &key] {
        scene.edit(path, |list| {
            list.add(&[Ace::allow(&Sid::USERS, rights::READ_AND_EXECUTE, inherit::NONE)])
        });
    }
    let (policy, before) = (scene.policy(|_| ()), scene.descriptors());
    let run = scene.start(&policy, BackendName::Elevated).unwrap();
    assert!(!scene.accounts_may(rights::READ_DATA, &key));
    scene.finish(run, &[]).unwrap();
    assert!(scene.accounts_may(rights::READ_DATA, &key), "the control");
    scene.undo().unwrap();
    assert_restored(&scene, &before, ());
}

#[test]
fn a_hidden_file_stays_hidden_until_the_last_run_that_needs_it_ends() {
    let scene = Scene::new(BackendName::Elevated, &[".env"]);
    let (policy, file) =
        (scene.policy(|flags| flags.hide = vec![".env".into()]), scene.workspace.join(".env"));
    let [first, second] = [(); 2].map(|()| scene.start(&policy, BackendName::Elevated).unwrap());
    scene.finish(first, &[]).unwrap();
    assert!(!scene.accounts_may(rights::READ_DATA, &file));
    assert!(scene.as_user().read(&file).is_ok());
    scene.finish(second, &[]).unwrap();
    assert!(scene.accounts_may(rights::READ_DATA, &file));
}

#[test]
fn a_run_that_is_refused_leaves_nothing_revealed() {
    let scene = Scene::new(BackendName::Elevated, &[".env"]);
    let file = scene.home.join(".ssh/known_hosts");
    let policy = scene.policy(|flags| {
        (flags.read, flags.hide) = (vec![file.clone()], vec![scene.at("Users/other")])
    });
    assert_refused(scene.start(&policy, BackendName::Elevated), &["Users/other"]);
    assert!(scene.strangers_in(&file).is_empty());
}

#[test]
fn a_hide_is_refused_where_the_user_cannot_see_what_it_would_miss() {
    let scene = Scene::new(BackendName::Elevated, &["secret/unlisted/key"]);
    let policy = scene
        .policy(|flags| (flags.mode, flags.hide) = (Some(Mode::ReadOnly), vec!["secret".into()]));
    scene.edit(&scene.workspace.join("secret/unlisted"), |list| *list = Descriptor::only([]));
    assert_refused(scene.start(&policy, BackendName::Elevated), &["secret/unlisted"]);
}

#[test]
fn ending_a_lease_keeps_a_lasting_grant_of_the_same_entry() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    scene.add(&scene.at("Users/me/src/near/open/file"));
    let [near, open] = ["Users/me/src/near", "Users/me/src/near/open"].map(|path| scene.at(path));
    let [lasting, leasing] = [vec![], vec![near]].map(|hidden| {
        scene.policy(|flags| (flags.hide, flags.read) = (hidden, vec![open.clone()]))
    });
    let run = scene.start(&lasting, BackendName::Elevated).unwrap();
    scene.run(&leasing, BackendName::Elevated);
    assert_follows_policy(&scene, &run, ());
}
