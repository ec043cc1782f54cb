//! Whether a command can start in the user's session, in each form of launching.

use hedgerow_backend::checkup::Fallbacks;
use hedgerow_policy::BackendName;

use crate::model::access::{Token, logon};
use crate::model::scene::{BOTH, Scene};
use crate::model::session::{CLIPBOARD, STATION, Session};
use crate::plan::Restriction;
use crate::plan::departures::{NARROW_STATION, NO_LOGON_SID, RUNNER_DESKTOP, departures};
use crate::plan::session_objects::{
    USE_OBJECT_FOLDER, closes_users_desktop, set_closed, set_rights, station_rights,
};
use crate::security::{Descriptor, Sid, rights};

/// A command's token and its desktop, in `forms`, with `rules` as its policy's SIDs.
fn command(
    scene: &Scene,
    backend: BackendName,
    forms: &Fallbacks,
    rules: &[Sid],
) -> (Token, Descriptor) {
    let mut who = scene.principals();
    who.accounts.take_if(|_| backend == BackendName::Unelevated);
    let account = who.accounts.as_ref().map(|accounts| &accounts.offline);
    let restriction = Restriction::new(&who, rules, &Sid::synthetic(&[b"run"]));
    let restriction = restriction.in_forms(forms, account, &[logon()]);
    let starter =
        account.map_or(Token::of(&who.user, &[]), |account| scene.world.token_of(account));
    (starter.restricted(&restriction), restriction.descriptor())
}

fn admitted(scene: &Scene, on_station: u32) -> Session {
    let mut session = Session::at_the_screen(&scene.user);
    set_rights(&mut session.station, &scene.principals(), Some(on_station));
    set_rights(&mut session.named_objects, &scene.principals(), Some(USE_OBJECT_FOLDER));
    session
}

fn every_choice(backend: BackendName) -> impl Iterator<Item = Fallbacks> {
    let table = departures(backend);
    (0..1 << table.len()).map(move |bits: u32| {
        (0..table.len()).filter(|index| bits >> index & 1 == 1).map(|index| table[index]).collect()
    })
}

#[test]
fn a_station_without_the_right_to_sign_out_starts_nothing() {
    let (scene, strict) = (Scene::new(BackendName::Elevated, &[]), Fallbacks::default());
    let (token, desktop) = command(&scene, BackendName::Elevated, &strict, &[]);
    assert!(!admitted(&scene, 0x2_032B).starts_user32(&token, &desktop));
    assert!(admitted(&scene, station_rights(&strict)).starts_user32(&token, &desktop));
}

#[test]
fn every_choice_of_forms_starts_and_opens_only_what_it_says() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    for forms in every_choice(BackendName::Elevated) {
        let (token, desktop) = command(&scene, BackendName::Elevated, &forms, &[]);
        let session = admitted(&scene, station_rights(&forms));
        assert!(
            session.starts_user32(&token, &desktop) && session.can_name_objects(&token),
            "{forms:?}"
        );

        let keeps_logon = forms.has(&NO_LOGON_SID);
        let has_clipboard = STATION.rights(&token, &session.station) & CLIPBOARD != 0;
        assert_eq!(has_clipboard, keeps_logon || forms.has(&NARROW_STATION), "{forms:?}");
        assert_eq!(Session::can_use(&token, &session.users_desktop), keeps_logon, "{forms:?}");

        let mut guarded = session.users_desktop.clone();
        set_closed(&mut guarded, &scene.principals(), closes_users_desktop(&forms));
        let is_shared = forms.has(&RUNNER_DESKTOP);
        assert_eq!(Session::can_use(&token, &guarded), keeps_logon && is_shared, "{forms:?}");
        assert!(Session::can_use(&Token::of(&scene.user, &[logon()]), &guarded));
        assert!(!is_shared || Session::can_use(&scene.world.token_of(token.user()), &guarded));
        set_closed(&mut guarded, &scene.principals(), false);
        assert_eq!(guarded, session.users_desktop);
    }
}

#[test]
fn where_nothing_can_be_granted_only_the_logon_sid_helps() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let session = Session::at_the_screen(&scene.user);
    for backend in BOTH {
        for forms in every_choice(backend) {
            let (token, desktop) = command(&scene, backend, &forms, &[]);
            let keeps_logon = backend == BackendName::Unelevated || forms.has(&NO_LOGON_SID);
            assert_eq!(session.starts_user32(&token, &desktop), keeps_logon, "{forms:?}");
            assert_eq!(session.can_name_objects(&token), keeps_logon, "{forms:?}");
        }
    }
}

#[test]
fn a_wider_grant_is_narrowed_again_and_withdrawn_whole() {
    let scene = Scene::new(BackendName::Elevated, &[]);
    let narrow = station_rights(&Fallbacks::default());
    let mut station =
        admitted(&scene, station_rights(&[&NARROW_STATION].into_iter().collect())).station;
    set_rights(&mut station, &scene.principals(), Some(narrow));
    assert_eq!(station, admitted(&scene, narrow).station);
    set_rights(&mut station, &scene.principals(), None);
    assert_eq!(station, Session::at_the_screen(&scene.user).station);
}

#[test]
fn no_form_changes_a_right_to_any_file() {
    for backend in BOTH {
        let scene = Scene::new(backend, &[]);
        let policy = scene.policy(|_| ());
        let run = scene.start(&policy, backend).unwrap();
        let mut files: Vec<_> = scene.paths().iter().map(|path| scene.descriptor(path)).collect();
        files.dedup();
        let may_write = |file| run.token.may(rights::WRITE_DATA, file);
        assert!(files.iter().any(may_write) && !files.iter().all(may_write));
        for forms in every_choice(backend) {
            let (token, _) = command(&scene, backend, &forms, &run.prepared.rules);
            assert!(
                files.iter().all(|file| token.rights(file) == run.token.rights(file)),
                "{forms:?}"
            );
        }
    }
}
