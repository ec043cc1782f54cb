//! First runs, warm runs, and what stands in their way.

use std::rc::Rc;

use hedgerow_policy::{BackendName, GitAccess, Mode, Policy};

use super::oracle::{assert_follows_policy, assert_restored};
use super::{assert_refused, each_scene, variants};
use crate::file_system::{FileSystem, Identity, Shape, Volume};
use crate::model::Fault;
use crate::model::scene::{BOTH, IN_PROFILE, Marks, Scene};
use crate::security::{Ace, Descriptor, Sid, inherit, rights};

/// The host calls and the list writes of one whole run.
fn cost(scene: &Scene, policy: &Policy, backend: BackendName) -> (usize, usize) {
    scene.world.expect(None);
    scene.run(policy, backend);
    (scene.world.calls.get(), scene.world.acl_writes.get())
}

#[test]
fn a_warm_run_writes_no_list_and_costs_the_same_for_ten_files_as_for_thousands() {
    for backend in BOTH {
        let [few, many] = [10, if super::is_long_form() { 100_000 } else { 7_000 }].map(|count| {
            let scene = Scene::new(backend, &[".git/config"]);
            let policy = scene.policy(|_| ());
            scene.fill(&scene.workspace.join(".git"), count / 10);
            scene.fill(&scene.workspace, count - count / 10);
            assert!(cost(&scene, &policy, backend).1 > count, "a first run edits every file");
            assert_eq!(scene.has_said("files so far"), count > 10);
            cost(&scene, &policy, backend)
        });
        assert_eq!((few, few.1), (many, 0), "{backend}");
    }
}

#[test]
fn returning_to_a_policy_writes_no_list() {
    each_scene(8, |scene, backend, random, case| {
        // Hiding is the exception, as it lasts only for a run.
        let policies = [(); 3].map(|()| scene.generate_policy(BackendName::Unelevated, random));
        policies.iter().for_each(|policy| scene.run(policy, backend));
        for policy in &policies {
            assert_eq!(cost(&scene, policy, backend).1, 0, "{case:?}");
        }
    });
}

#[test]
fn a_first_grant_resumes_where_it_was_cut_short() {
    let scene = Scene::new(BackendName::Unelevated, &[]);
    let policy = scene.policy(|_| ());
    scene.fill(&scene.workspace, 600);
    let (calls, writes) = cost(&scene.clone(), &policy, BackendName::Unelevated);
    scene.world.expect(Some(Fault::Crash(calls / 2)));
    assert!(scene.start(&policy, BackendName::Unelevated).is_err());
    let done = scene.world.acl_writes.get();
    assert!((100..500).contains(&done), "{done}");
    assert_eq!(cost(&scene, &policy, BackendName::Unelevated).1, writes - done);
}

#[test]
fn a_first_run_that_another_overtakes_leaves_protection_intact() {
    for (backend, marks) in variants() {
        let template = Scene::with(backend, IN_PROFILE, marks, &[".git/config"]);
        let policy = Rc::new(template.policy(|_| ()));
        template.fill(&template.workspace.join(".git"), 300);
        for turns in 0.. {
            let scene = Rc::new(template.clone());
            let (same_scene, same_policy) = (Rc::downgrade(&scene), Rc::clone(&policy));
            let overtake = move || same_scene.upgrade().unwrap().run(&same_policy, backend);
            scene.world.interlude.replace(Some((turns, Rc::new(overtake))));
            let run = scene.start(&policy, backend).unwrap();
            assert_follows_policy(&scene, &run, (backend, marks, turns));
            if scene.world.interlude.take().is_some() {
                assert!(turns > 4);
                break;
            }
        }
    }
}

#[test]
fn a_token_carries_nothing_of_an_earlier_workspace() {
    for backend in BOTH {
        let mut scene = Scene::new(backend, &["file"]);
        let (first, file) = (scene.policy(|_| ()), scene.workspace.join("file"));
        assert!(scene.can_write(&scene.start(&first, backend).unwrap(), &file));
        scene.workspace = scene.home.join("Documents");
        let second = scene.policy(|_| ());
        let run = scene.start(&second, backend).unwrap();
        assert!(!scene.can_write(&run, &file) && !scene.can_write(&run, &first.temp));
    }
}

#[test]
fn a_renamed_workspace_keeps_its_sids_and_a_new_one_in_its_place_gets_others() {
    let mut scene = Scene::new(BackendName::Unelevated, &["file", ".git/config"]);
    let (old, new) = (scene.workspace.clone(), scene.workspace.with_file_name("renamed"));
    let policy = scene.policy(|_| ());
    scene.run(&policy, BackendName::Unelevated);
    let granted = scene.descriptor(&old.join(".git/config"));
    std::fs::rename(&old, &new).unwrap();
    scene.as_user().rename(&old, &new).unwrap();

    scene.add(&old.join(""));
    let run = scene.start(&policy, BackendName::Unelevated).unwrap();
    assert!(scene.can_write(&run, &old) && !scene.can_write(&run, &new.join("file")));

    scene.workspace.clone_from(&new);
    scene.run(&scene.policy(|_| ()), BackendName::Unelevated);
    assert_eq!(scene.descriptor(&new.join(".git/config")), granted);
}

#[test]
fn a_protected_file_that_was_replaced_is_protected_again() {
    for backend in BOTH {
        let scene = Scene::new(backend, &[".git/HEAD", ".git/config"]);
        let policy = scene.policy(|flags| flags.git = Some(GitAccess::Commit));
        let (config, before) = (scene.workspace.join(".git/config"), scene.descriptors());
        let run = scene.start(&policy, backend).unwrap();
        scene.as_user().write(&config, b"saved by an editor").unwrap();
        assert!(scene.can_write(&run, &config), "the declared gap");
        scene.finish(run, &[]).unwrap();

        let run = scene.start(&policy, backend).unwrap();
        assert_follows_policy(&scene, &run, backend);
        scene.finish(run, &[]).unwrap();
        scene.undo().unwrap();
        assert_restored(&scene, &before, backend);
    }
}

#[test]
fn protection_overrides_lists_that_a_command_chose() {
    for (backend, marks) in variants() {
        let scene = Scene::with(backend, IN_PROFILE, marks, &["deploy/own/file", "deploy/planted"]);
        let open = scene.policy(|_| ());
        let run = scene.start(&open, backend).unwrap();
        let all = |sid| Ace::allow(sid, rights::ALL, inherit::TREE);
        let everything: Vec<Ace> = run.prepared.rules.iter().map(all).collect();
        scene.edit(&scene.workspace.join("deploy/planted"), |list| list.add(&everything));
        scene.edit(&scene.workspace.join("deploy/own"), |list| {
            *list = Descriptor::only([all(&scene.user)])
        });
        scene.finish(run, &[]).unwrap();

        let policy = scene.policy(|flags| flags.protect = vec!["deploy".into()]);
        let run = scene.start(&policy, backend).unwrap();
        for path in ["deploy/planted", "deploy/own/file"].map(|path| scene.workspace.join(path)) {
            assert!(!scene.can_write(&run, &path) && !scene.can_delete(&run, &path), "{path:?}");
        }
    }
}

#[test]
fn a_rule_that_cannot_be_kept_stops_every_run_or_shows_in_every_report() {
    let everyones = [Ace::allow(&Sid::EVERYONE, rights::MODIFY, inherit::NONE)];
    let stranger = |number| Ace::allow(&Sid::example(number), rights::INSPECT, inherit::NONE);
    let spoilers: [&dyn Fn(&mut Descriptor); 4] = [
        &|list| list.dacl = None,
        &|list| list.add(&everyones),
        &|list| *list = Descriptor::only([Ace::allow(&Sid::USERS, rights::READ_AND_EXECUTE, 0)]),
        &|list| list.dacl.as_mut().unwrap().extend((0..1817).map(stranger)),
    ];
    for spoil in spoilers {
        let scene = Scene::new(BackendName::Unelevated, &[".git/odd", "deploy/odd"]);
        let [in_git, in_deploy] = [".git/odd", "deploy/odd"].map(|path| scene.workspace.join(path));
        let sound = scene.descriptor(&in_deploy);
        [&in_git, &in_deploy].iter().for_each(|path| scene.edit(path, spoil));
        let [default, asked] = [vec![], vec!["deploy".into()]]
            .map(|paths| scene.policy(|flags| flags.protect = paths));
        for _ in 0..2 {
            let run = scene.start(&default, BackendName::Unelevated).unwrap();
            assert!(run.prepared.guarantees.protected.note.as_ref().unwrap().contains(".git/odd"));
            assert_refused(scene.start(&asked, BackendName::Unelevated), &["deploy/odd", "icacls"]);
        }
        scene.edit(&in_deploy, |list| *list = sound);
        assert!(
            !scene.can_write(&scene.start(&asked, BackendName::Unelevated).unwrap(), &in_deploy)
        );
    }
}

#[test]
fn a_root_that_is_not_the_users_to_edit_is_refused() {
    let scene = Scene::new(BackendName::Unelevated, &[]);
    let policy = scene.policy(|flags| flags.writable_roots = vec![scene.at("Program Files")]);
    assert_refused(scene.start(&policy, BackendName::Unelevated), &["Program Files", "takeown"]);
}

#[test]
fn unsuitable_drives_are_refused_before_any_change() {
    for (volume, reason) in [(Volume::Remote, "mapped or WSL"), (Volume::WithoutAcls, "exFAT")] {
        for mode in [Mode::ReadOnly, Mode::WorkspaceWrite] {
            let scene = Scene::new(BackendName::Unelevated, &[]);
            let policy = scene.policy(|flags| flags.mode = Some(mode));
            scene.world.disk.borrow_mut().volumes.push((scene.workspace.clone(), volume));
            assert_refused(scene.start(&policy, BackendName::Unelevated), &[reason, "NTFS"]);
            assert_eq!(scene.world.changes(), 0);
        }
    }
}

/// The model also fails any test that lists a link or a cloud folder.
#[test]
fn links_and_cloud_folders_are_neither_entered_nor_taken_as_roots() {
    for (shape, reason) in [(Shape::Link, "become a link"), (Shape::Placeholder, "in the cloud")] {
        let scene = Scene::new(BackendName::Unelevated, &["odd/file"]);
        let (odd, file) = (scene.workspace.join("odd"), scene.workspace.join("odd/file"));
        let policies = [vec![], vec![odd.clone()]]
            .map(|roots| scene.policy(|flags| flags.writable_roots = roots));
        let before = scene.descriptor(&file);
        scene.world.disk.borrow_mut().node_mut(&odd).unwrap().shape = shape;
        scene.run(&policies[0], BackendName::Unelevated);
        assert_refused(scene.start(&policies[1], BackendName::Unelevated), &[reason]);
        assert_eq!(scene.descriptor(&file), before);
    }
}

#[test]
fn a_folder_that_was_only_on_the_way_is_granted_once_it_is_the_workspace() {
    let mut scene =
        Scene::with(BackendName::Elevated, "Users/me/src/ws/inner", Marks::Present, &[]);
    scene.add(&scene.at("Users/me/src/ws/file"));
    for workspace in [scene.workspace.clone(), scene.at(IN_PROFILE)] {
        scene.workspace = workspace;
        let policy = scene.policy(|flags| flags.mode = Some(Mode::ReadOnly));
        assert_follows_policy(
            &scene,
            &scene.start(&policy, BackendName::Elevated).unwrap(),
            &scene.workspace,
        );
    }
}

#[test]
fn a_workspace_that_was_a_root_needs_no_second_walk_to_be_read() {
    let scene = Scene::new(BackendName::Elevated, &["file"]);
    scene.run(&scene.policy(|_| ()), BackendName::Elevated);
    let policy = scene.policy(|flags| flags.mode = Some(Mode::ReadOnly));
    assert_eq!(cost(&scene, &policy, BackendName::Elevated).1, 0);
}

#[test]
fn no_entry_gives_a_command_delete_child_or_permissions_and_none_goes_out_of_order() {
    each_scene(6, |scene, backend, random, case| {
        let (policy, before) = (scene.generate_policy(backend, random), scene.descriptors());
        let _run = scene.start(&policy, backend).unwrap();
        let rank = |entry: &Ace| match entry.effect {
            _ if entry.is_inherited() => 2,
            crate::security::Effect::Deny => 0,
            _ => 1,
        };
        let is_in_order = |list: &Descriptor| list.entries().iter().map(rank).is_sorted();
        for (path, is) in scene.descriptors() {
            assert!(is_in_order(&is) || !is_in_order(&before[&path]), "{case:?}: {is}");
            for new in is.entries().iter().filter(|entry| !before[&path].entries().contains(entry))
            {
                let too_much = rights::DELETE_CHILD | rights::WRITE_DAC | rights::WRITE_OWNER;
                let given = Descriptor::only([Ace { flags: 0, ..new.clone() }])
                    .granted(std::slice::from_ref(&new.sid), false);
                assert!(given & too_much == 0 || new.sid == scene.user, "{case:?}: {new}");
                assert!(!new.is_inheritable() || !scene.home.starts_with(&path), "{case:?}: {new}");
            }
        }
    });
}

#[test]
fn what_a_back_end_cannot_do_is_refused_with_the_way_out() {
    let scene = Scene::new(BackendName::Elevated, &[".env"]);
    let refused = |backend, change: &dyn Fn(&mut hedgerow_policy::Settings), words: &[&str]| {
        assert_refused(scene.plan(&scene.policy(change), backend), words);
    };
    refused(
        BackendName::Unelevated,
        &|flags| flags.hide = vec![".env".into()],
        &["hedgerow setup"],
    );
    let limited_full_access = |flags: &mut hedgerow_policy::Settings| {
        (flags.mode, flags.protect) = (Some(Mode::DangerFullAccess), vec![".env".into()]);
    };
    refused(BackendName::Elevated, &limited_full_access, &["--backend unelevated"]);
    refused(
        BackendName::Elevated,
        &|flags| flags.network.sockets = vec![".env".into()],
        &["--host-port"],
    );
    for backend in BOTH {
        refused(backend, &|flags| flags.keep_fds = vec![3], &["--keep-fd"]);
        for wide in [scene.home.clone(), scene.at("Users"), "/".into()] {
            refused(
                backend,
                &|flags| flags.writable_roots = vec![wide.clone()],
                &["other programs"],
            );
        }
    }
    let many = (0..3001).map(|number| number.to_string().into());
    refused(
        BackendName::Unelevated,
        &|flags| {
            (flags.mode, flags.protect) = (Some(Mode::DangerFullAccess), many.clone().collect())
        },
        &["room for 3000"],
    );
}

#[test]
fn a_roots_sid_changes_with_what_is_protected_in_it_and_with_nothing_else() {
    let scene = Scene::new(BackendName::Elevated, &[".git/HEAD"]);
    let sid = |user, file, change: &dyn Fn(&mut hedgerow_policy::Settings)| {
        let policy = scene.policy(change);
        let plan = scene.plan(&policy, BackendName::Elevated).unwrap();
        let root = plan.roots().find(|root| root.path == scene.workspace).unwrap();
        root.own_sid(&Sid::example(user), Identity { volume: 1, file: [file, 0] }).unwrap()
    };
    let usual = sid(1, 1, &|_| ());
    assert!(usual.is_rule_of(&Sid::example(1)) && !usual.is_rule_of(&Sid::example(2)));
    let protecting = sid(1, 1, &|flags| flags.protect = vec!["Déploy".into()]);
    assert_eq!(protecting, sid(1, 1, &|flags| flags.hide = vec!["dÉPLOY".into()]));
    let committing = sid(1, 1, &|flags| flags.git = Some(GitAccess::Commit));
    let opening = sid(1, 1, &|flags| flags.writable_roots = vec![".mcp.json".into()]);
    for other in [protecting, committing, opening, sid(2, 1, &|_| ()), sid(1, 2, &|_| ())] {
        assert_ne!(other, usual);
    }
    scene.add(&scene.workspace.join("clone/.git/HEAD"));
    assert_eq!(usual, sid(1, 1, &|flags| flags.writable_roots = vec![scene.at("drive")]));
}
