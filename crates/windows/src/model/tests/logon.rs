//! Logging the accounts on.

use std::cell::Cell;
use std::io;

use hedgerow_policy::{BackendName, Result};

use super::assert_refused;
use crate::model::scene::Scene;
use crate::setup::Machine;
use crate::setup::enrolment::Role;
use crate::setup::logon::{forget_refusals, log_on};

/// Logs on, with the first attempts failing with `errors`. Also says how many were made.
fn attempt(scene: &Scene, errors: &[i32]) -> (Result<()>, usize) {
    let (attempts, installation) = (Cell::new(0), scene.installation(&scene.user));
    let outcome = scene.with_acls(|manager| {
        log_on(manager.journal, &installation, (Role::Offline, 1001), |name, password| {
            assert!(manager.journal.lock_if_free("logon")?.is_none(), "logons take turns");
            match errors.get(attempts.replace(attempts.get() + 1)) {
                Some(&code) => Err(io::Error::from_raw_os_error(code)),
                None => manager.journal.fs.try_logon(name, password),
            }
        })
    });
    (outcome, attempts.get())
}

#[test]
fn each_error_has_a_cause_and_a_remedy() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    for (code, cause, remedy) in [
        (5, "may not run hedgerow-runner.exe", "AppLocker"),
        (1056, "still starting", "try again"),
        (1058, "service is disabled", "seclogon"),
        (1326, "password is no longer", "hedgerow setup"),
        (1331, "is disabled", "hedgerow setup"),
        (1385, "right to log on locally", "Allow log on locally"),
        (1907, "expired its password", "hedgerow setup"),
        (1909, "locked out", "to unlock it"),
    ] {
        let (outcome, attempts) = attempt(&scene.clone(), &[code; 9]);
        assert_refused(outcome, &["HedgerowOffline-1001", &format!("error {code}"), cause, remedy]);
        assert_eq!(attempts, if code == 1056 { 5 } else { 1 });
    }
    assert_eq!(attempt(&scene, &[1056]), (Ok(()), 2));
}

#[test]
fn a_bad_password_is_never_tried_again_until_setup_has_replaced_it() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    scene
        .world
        .directory
        .borrow_mut()
        .accounts
        .values_mut()
        .for_each(|(_, password)| password.clear());
    for expected in [1, 0, 0] {
        let (outcome, attempts) = attempt(&scene, &[]);
        assert_refused(outcome, &["error 1326"]);
        assert_eq!(attempts, expected);
    }
    scene.install().unwrap();
    assert_eq!(attempt(&scene, &[]), (Ok(()), 1));
}

/// As when a run reads a new password just before setup gives it to the account.
#[test]
fn a_good_password_that_was_once_refused_works_again_after_setup() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    assert!(attempt(&scene, &[1326]).0.is_err() && attempt(&scene, &[]).0.is_err());
    scene.with_acls(|manager| forget_refusals(manager.journal)).unwrap();
    assert_eq!(attempt(&scene, &[]), (Ok(()), 1));
}
