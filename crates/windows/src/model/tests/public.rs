//! The Public profile, with the list that Windows gives it.

use hedgerow_policy::BackendName;

use crate::model::scene::Scene;
use crate::security::{Ace, Sid, inherit, rights};

#[test]
fn setup_keeps_commands_from_deleting_there_and_removal_restores_it() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let public = scene.at("Users/Public");
    scene.add(&public.join(""));
    let shared = rights::MODIFY | rights::DELETE_CHILD;
    scene.edit(&public, |list| {
        list.add(&[Ace::allow(&Sid::INTERACTIVE, shared, inherit::TREE | inherit::ONLY)]);
    });
    let [old, new] = ["Documents/old/file", "new/file"].map(|name| public.join(name));
    scene.add(&old);
    scene.link(&public.join("link"), &scene.home);
    let (policy, before) = (scene.policy(|_| ()), scene.descriptors());
    let run = scene.start(&policy, BackendName::Elevated).unwrap();
    assert!(scene.can_delete(&run, &old) && !scene.can_write(&run, &old));

    scene.install().unwrap();
    scene.add(&new);
    for path in [&old, old.parent().unwrap(), &new] {
        assert!(!scene.can_delete(&run, path) && scene.can_read(&run, path), "{path:?}");
        assert!(scene.world.disk.borrow().may_delete(&scene.as_user().token, path));
    }

    let group = scene.principals().actor().clone();
    let names_group = |path| scene.descriptor(path).entries().iter().any(|own| own.sid == group);
    assert!(names_group(new.parent().unwrap()));
    scene.administer(&scene.user, false, |setup| setup.remove()).unwrap();
    assert!(!names_group(new.parent().unwrap()));
    for (path, was) in before.iter().filter(|(path, _)| path.starts_with(&public)) {
        assert_eq!(scene.descriptor(path), *was, "{path:?}");
    }
}
