//! What a command leaves behind: files that an account owns, and protected names.

use hedgerow_policy::{BackendName, GitAccess, Mode};

use super::assert_refused;
use super::oracle::{assert_follows_policy, assert_restored};
use crate::acl::ownership;
use crate::file_system::{FileSystem, Intent, Shape};
use crate::model::scene::{IN_PROFILE, Marks, ON_DRIVE, Run, Scene};
use crate::security::{Ace, Descriptor, Sid, inherit, rights};

/// As Python's `mkdtemp` makes one.
fn owners_alone() -> Option<Descriptor> {
    let sids = [Sid::SYSTEM, Sid::ADMINISTRATORS, Sid::OWNER_RIGHTS];
    Some(Descriptor::only(sids.map(|sid| Ace::allow(&sid, rights::ALL, inherit::TREE))))
}

fn make_files(scene: &Scene, run: &Run) {
    let mut imitated = scene.descriptor(&scene.workspace);
    imitated.add(&[Ace::allow(&Sid::EVERYONE, rights::ALL, inherit::TREE)]);
    imitated.add(&Vec::from_iter(
        run.prepared.rules.iter().map(|sid| Ace::allow(sid, rights::ALL, inherit::TREE)),
    ));
    for (name, shape, own) in [
        ("plain", Shape::Folder, None),
        ("plain/file", Shape::File, None),
        ("plain/link", Shape::Link, None),
        ("private", Shape::Folder, owners_alone()),
        ("private/deeper", Shape::Folder, owners_alone()),
        ("private/deeper/file", Shape::File, None),
        ("imitation", Shape::Folder, Some(imitated)),
    ] {
        scene.as_command(run).create(&scene.workspace.join(name), shape, own).unwrap();
    }
}

#[test]
fn the_user_gets_what_the_command_made_with_the_list_it_would_inherit() {
    for (workspace, marks) in
        [IN_PROFILE, ON_DRIVE].into_iter().flat_map(|place| Marks::BOTH.map(|marks| (place, marks)))
    {
        let scene = Scene::with(BackendName::Elevated, workspace, marks, &[]);
        let policy = scene.policy(|_| ());
        let run = scene.start(&policy, BackendName::Elevated).unwrap();
        make_files(&scene, &run);
        let made = scene.world.disk.borrow().tree(&scene.workspace).split_off(1);
        assert!(scene.as_user().list(&scene.workspace.join("private")).is_err());
        assert!(scene.finish(run, &made).unwrap().is_empty());

        for path in &made {
            let is_folder = scene.world.disk.borrow().node(path).unwrap().shape == Shape::Folder;
            let inherited =
                scene.descriptor(path.parent().unwrap()).for_child(is_folder, &scene.user);
            assert_eq!(scene.descriptor(path), inherited, "{marks:?} {path:?}");
        }
        let read_only = scene.policy(|flags| flags.mode = Some(Mode::ReadOnly));
        assert_follows_policy(
            &scene,
            &scene.start(&read_only, BackendName::Elevated).unwrap(),
            marks,
        );
    }
}

#[test]
fn only_what_changed_is_looked_at() {
    let [few, many] = [10, 1000].map(|count| {
        let scene = Scene::new(BackendName::Elevated, &[]);
        let (policy, made) = (scene.policy(|_| ()), scene.workspace.join("made"));
        scene.fill(&scene.workspace, count);
        let run = scene.start(&policy, BackendName::Elevated).unwrap();
        scene.as_command(&run).create(&made, Shape::File, None).unwrap();
        scene.world.expect(None);
        scene.finish(run, &[made]).unwrap();
        (scene.world.calls.get(), scene.world.acl_writes.get())
    });
    assert_eq!((few, few.1), (many, 2));
}

#[test]
fn uninstall_reclaims_what_a_dead_run_left() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let (policy, before) = (scene.policy(|_| ()), scene.descriptors());
    make_files(&scene, &scene.start(&policy, BackendName::Elevated).unwrap());
    scene.undo().unwrap();
    assert_restored(&scene, &before, ());
    assert!(scene.as_user().read(&scene.workspace.join("private/deeper/file")).is_ok());
}

#[test]
fn reclaiming_keeps_another_runs_rules_on_the_same_path() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let (plain, made) = (scene.policy(|_| ()), scene.workspace.join("made"));
    let maker = scene.start(&plain, BackendName::Elevated).unwrap();
    scene.as_command(&maker).create(&made, Shape::Folder, None).unwrap();
    std::fs::create_dir(&made).unwrap();
    let hiding = scene.policy(|flags| flags.hide = vec![made.clone()]);
    let run = scene.start(&hiding, BackendName::Elevated).unwrap();
    scene.finish(maker, std::slice::from_ref(&made)).unwrap();
    assert_eq!(scene.descriptor(&made).owner, Some(scene.user.clone()));
    assert_follows_policy(&scene, &run, ());
}

#[test]
fn a_file_that_even_its_owner_cannot_unlock_is_named_and_blocks_nothing_for_long() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let (policy, made) = (scene.policy(|_| ()), scene.workspace.join("made"));
    let run = scene.start(&policy, BackendName::Elevated).unwrap();
    let sealed = Descriptor::only([Ace::allow(&Sid::OWNER_RIGHTS, rights::INSPECT, inherit::NONE)]);
    scene.as_command(&run).create(&made, Shape::File, Some(sealed)).unwrap();
    scene.finish(run, &[made]).unwrap();
    for is_named in [true, true, false] {
        assert_eq!(scene.has_said("ws/made: use `takeown`"), is_named);
        scene.said.take();
        scene.run(&policy, BackendName::Elevated);
    }

    assert_refused(scene.undo(), &["may still own", "uninstall again"]);
    assert!(scene.has_said("ws/made: use `takeown`"));
    scene.undo().unwrap();
}

#[test]
fn the_runner_resets_only_its_own_accounts_files() {
    let scene = Scene::new(BackendName::Elevated, &["file"]);
    let (account, file) =
        (scene.principals().accounts.unwrap().offline, scene.workspace.join("file"));
    scene.edit(&file, |list| list.add(&[Ace::allow(&Sid::EVERYONE, rights::ALL, inherit::NONE)]));
    scene.run(&scene.policy(|_| ()), BackendName::Elevated);
    let runner = scene.world.seen_by(scene.world.token_of(&account));
    assert!(runner.open(&file, Intent::Edit).is_ok());
    assert!(ownership::reset(&runner, &file, &account).is_err());
}

#[test]
fn protected_names_that_an_account_created_are_set_aside_whole() {
    for workspace in [IN_PROFILE, ON_DRIVE] {
        let files =
            [".git/HEAD", ".git/config", ".git/objects/", ".git/refs/", ".mcp.json.set-aside-1"];
        let scene = Scene::with(BackendName::Elevated, workspace, Marks::Present, &files);
        let (at, policy) = (
            |name: &str| scene.workspace.join(name),
            scene.policy(|flags| flags.git = Some(GitAccess::Commit)),
        );
        let run = scene.start(&policy, BackendName::Elevated).unwrap();
        let made = [
            (".claude", Shape::Folder, owners_alone(), ".claude.set-aside-1"),
            (".claude/settings.json", Shape::File, None, ".claude.set-aside-1/settings.json"),
            (".mcp.json", Shape::File, None, ".mcp.json.set-aside-2"),
            (".git/commondir", Shape::File, None, ".git/commondir.set-aside-1"),
            (".git/config.worktree", Shape::File, None, ".git/config.worktree.set-aside-1"),
            (".git/hooks", Shape::Folder, None, ".git/hooks.set-aside-1"),
            // It would supply `objects/info/alternates`.
            (".git/objects/info", Shape::Link, None, ".git/objects/info.set-aside-1"),
        ];
        for (name, shape, own, _) in &made {
            scene.as_command(&run).create(&at(name), *shape, own.clone()).unwrap();
        }
        let found = scene.finish(run, &made.each_ref().map(|(name, ..)| at(name))).unwrap();
        assert_eq!(found.len(), made.len() - 1);
        assert!(
            found
                .iter()
                .all(|denial| denial.rule.contains("set aside as") && !denial.remedy.is_empty())
        );
        for (name, _, _, aside) in made {
            assert!(!scene.exists(&at(name)), "{name}");
            assert_eq!(scene.descriptor(&at(aside)).owner, Some(scene.user.clone()));
        }
    }
}

#[test]
fn a_protected_name_that_the_user_may_have_made_is_only_reported() {
    for backend in [BackendName::Unelevated, BackendName::Elevated] {
        let scene = Scene::new(backend, &[]);
        let (policy, name) = (scene.policy(|_| ()), scene.workspace.join(".claude"));
        let run = scene.start(&policy, backend).unwrap();
        let author = if run.plan.is_elevated { scene.as_user() } else { scene.as_command(&run) };
        author.create(&name, Shape::Folder, None).unwrap();
        let [denial] = &scene.finish(run, &[]).unwrap()[..] else { panic!("not one denial") };
        assert!(denial.target == name.to_str().unwrap() && denial.rule.contains("check it"));
        assert!(scene.exists(&name));
    }
}

#[test]
fn the_next_run_sets_aside_what_a_dead_one_left_but_not_what_a_live_one_has() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let (policy, name) = (scene.policy(|_| ()), scene.workspace.join(".claude"));
    let run = scene.start(&policy, BackendName::Elevated).unwrap();
    scene.as_command(&run).create(&name, Shape::Folder, None).unwrap();
    scene.run(&policy, BackendName::Elevated);
    assert!(scene.exists(&name));
    drop(run);
    let next = scene.start(&policy, BackendName::Elevated).unwrap();
    assert!(!scene.exists(&name) && next.prepared.leftovers.len() == 1);
}

#[test]
fn a_protected_name_that_is_sealed_against_inspection_is_set_aside_too() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let (policy, name) = (scene.policy(|_| ()), scene.workspace.join(".claude"));
    let run = scene.start(&policy, BackendName::Elevated).unwrap();
    let sealed = Descriptor::only([Ace::allow(&Sid::OWNER_RIGHTS, rights::MODIFY, inherit::NONE)]);
    scene.as_command(&run).create(&name, Shape::Folder, Some(sealed)).unwrap();
    assert!(scene.finish(run, &[]).unwrap()[0].rule.contains("set aside as"));
    assert!(!scene.exists(&name));
}
