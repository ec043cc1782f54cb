//! What a command's token reaches besides files. Other objects' rights are modelled by a file's.

use hedgerow_policy::BackendName;

use crate::model::access::logon;
use crate::model::scene::{BOTH, Scene};
use crate::plan::token::{runner_dacl, runner_default_dacl};
use crate::security::{Ace, Descriptor, Sid, rights};

const READ_AND_WRITE: u32 = rights::READ_DATA | rights::WRITE_DATA;

/// An object that `owner` has created with `list`.
fn object(mut list: Descriptor, owner: &Sid) -> Descriptor {
    list.dacl.iter_mut().flatten().for_each(|entry| entry.mask = rights::specific(entry.mask));
    Descriptor { owner: Some(owner.clone()), ..list }
}

#[test]
fn a_command_can_use_the_objects_that_it_creates_and_another_run_cannot_write_them() {
    for backend in BOTH {
        let scene = Scene::new(backend, &[]);
        let policy = scene.policy(|_| ());
        let [own, other] = [(); 2].map(|()| scene.start(&policy, backend).unwrap());
        let pipe = object(own.restriction.descriptor(), own.token.user());
        assert!(own.token.may(rights::ALL, &pipe) && scene.as_user().token.may(rights::ALL, &pipe));
        assert!(!other.token.may(rights::WRITE_DATA, &pipe));

        // As named pipes, Git Bash and Python's temp folders have it: the unelevated limit.
        let creator = own.token.user();
        let private = object(Descriptor::only([Ace::allow_all(creator)]), creator);
        assert_eq!(own.token.may(READ_AND_WRITE, &private), backend == BackendName::Elevated);
    }
}

#[test]
fn a_command_can_open_neither_the_runner_nor_the_users_processes() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let (policy, who) = (scene.policy(|_| ()), scene.principals());
    let command = scene.start(&policy, BackendName::Elevated).unwrap().token;
    let (account, runners) = (command.user(), scene.world.token_of(command.user()));

    let runner = object(runner_dacl(&who), account);
    assert_eq!(command.rights(&runner), rights::READ_CONTROL);
    assert!(scene.as_user().token.may(rights::ALL, &runner));
    let pipe = object(runner_default_dacl(&who), account);
    assert!(runners.may(READ_AND_WRITE, &pipe));
    assert_eq!(command.rights(&pipe) & rights::CHANGE & !rights::DELETE_CHILD, 0);

    let usual = Descriptor::only([&scene.user, &logon()].map(Ace::allow_all));
    let process = object(usual, &scene.user);
    assert!(runners.may(rights::READ_DATA, &process), "the runner has the logon SID");
    assert_eq!(command.rights(&process), 0);
}
