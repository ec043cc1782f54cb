//! `hedgerow setup` and `hedgerow uninstall`, on both sides of UAC.

use std::io;
use std::path::Path;

use hedgerow_policy::text::printable;
use hedgerow_policy::{BackendName, Error, Folders, Policy, Result};

use super::elevated;
use super::session::{Session, current_user, installation_of};
use crate::acl::{Granter, Journal, reading};
use crate::file_system::{FileSystem, if_present};
use crate::plumbing::{failed, random_number};
use crate::runner::protocol::{self, Bulletin};
use crate::security::Sid;
use crate::setup::enrolment::{Installation, SETUP};
use crate::setup::helper::Helpers;
use crate::setup::{Provisioner, SetupOptions, logon};
use crate::win32::elevation::{ReportPipe, start_elevated};
use crate::win32::{Windows, accounts, desktop, hardening, system};

const DECLINED: i32 = 1223;

/// What `hedgerow-setup.exe` is to do.
#[derive(Clone, Debug, Default)]
pub struct Administration {
    /// Whose sandbox it is, by SID or by name. By default, that of whoever runs the program.
    pub user: Option<String>,
    /// Whether to remove the setup.
    pub remove: bool,
    /// How to set up, and whether either is only a dry run.
    pub options: SetupOptions,
    /// The number of the pipe on which `hedgerow.exe` waits to hear of each step.
    pub caller: Option<u128>,
}

/// Prepares the elevated back end through one UAC prompt. `policy` says what must stay unread.
pub fn setup(policy: &Policy, options: &SetupOptions, report: &dyn Fn(&str)) -> Result<()> {
    let task = Administration { options: options.clone(), ..Administration::default() };
    let installation = installation_of(current_user()?)?;
    let journal = &Journal::new(&Windows, &policy.folders.state);
    let helpers = Helpers::for_setup(journal)?;
    if options.dry_run {
        return provision(&installation, &task, report);
    }
    // The worker runs from a file that setup may replace. This also makes setups take turns.
    let stopped = reading::stop(journal, report).map_err(failed("stop granting read access"))?;
    helpers.lend(journal, |folder| cross_uac(folder, &installation, &task, report))?;
    drop(stopped);
    logon::forget_refusals(journal).map_err(failed("let the passwords be tried again"))?;
    let session = Session::open()?;
    let backend = session.backend(BackendName::Elevated)?;
    report("letting the accounts read your tools");
    // The setup stands even if these settings allow no run, and any later run starts the grants.
    let plan = session.plan(policy, &[], backend);
    report(&match plan.and_then(|plan| elevated::grant_reading(&session, &plan, report)) {
        Ok(()) => {
            "read access to the rest of your profile is being granted in the background: see `hedgerow doctor`"
                .to_owned()
        }
        Err(error) => {
            format!("note: read access to your tools waits for the first run: {}", error.reason())
        }
    });
    Ok(())
}

/// Undoes every change to the machine, telling `report` of each. Call it before removing
/// `folders.state`, which holds the journal.
pub(crate) fn uninstall(folders: &Folders, dry_run: bool, report: &dyn Fn(&str)) -> Result<()> {
    let session = Session::open()?;
    let (installation, journal) = (&session.installation, &Journal::new(&Windows, &folders.state));
    // Now, while the entries still show which folders commands could write.
    let helpers =
        installation.exists(&Windows).then(|| Helpers::for_removal(journal, installation));
    let options = SetupOptions { dry_run, ..SetupOptions::default() };
    let task = &Administration { remove: true, options, ..Administration::default() };
    let remove_setup = || {
        if !dry_run {
            desktop::withdraw(&session.principals());
        }
        match helpers {
            None => Ok(()),
            Some(_) if dry_run => provision(installation, task, report),
            Some(helpers) => helpers?.lend(journal, |at| cross_uac(at, installation, task, report)),
        }
    };
    if matches!(if_present(Windows.list(&journal.path(""))), Ok(None)) {
        return remove_setup();
    }
    session
        .with_acls(&folders.state, None, report, |manager| manager.undo_all(dry_run, remove_setup))
}

/// The work of `hedgerow-setup.exe`. `print` hears of each step, unless there is a caller.
pub fn administer(task: &Administration, print: &dyn Fn(&str)) -> Result<()> {
    hardening::restrict_loading().map_err(failed("harden the setup program"))?;
    let run = |report: &dyn Fn(&str)| provision(&installation_of(user_of(task)?)?, task, report);
    let Some(caller) = task.caller else { return run(print) };
    // Neither a pipe that fails nor a caller that has gone may leave the work half done. The
    // exit code still tells.
    let Ok(pipe) = &ReportPipe::connect(caller) else { return run(print) };
    let _ = protocol::greet(pipe);
    let outcome = run(&|step| drop(protocol::send(pipe, &Bulletin::Step(step.to_owned()))));
    let _ = protocol::send(pipe, &Bulletin::Ended(outcome.clone()));
    // For a pipe, this waits until all has been read.
    let _ = pipe.sync_all();
    outcome
}

/// The work of the detached, unelevated `hedgerow-setup.exe`.
pub fn grant_reading(state: &Path) -> Result<()> {
    let session = Session::open()?;
    session.enrolled()?;
    let (journal, who) = (Journal::new(&Windows, state), session.principals());
    reading::work(&Granter { journal: &journal, who: &who, progress: &|_| () })
        .map_err(failed("grant read access"))
}

fn user_of(task: &Administration) -> Result<Sid> {
    let Some(user) = &task.user else { return current_user() };
    user.parse().or_else(|_| accounts::user_named(user)).map_err(|error| {
        Error::settings(
            format!("cannot find the user {}: {error}", printable(user)),
            r"give NAME, DOMAIN\NAME or the SID that `whoami /user` shows them",
        )
    })
}

fn provision(
    installation: &Installation,
    task: &Administration,
    report: &dyn Fn(&str),
) -> Result<()> {
    let provisioner =
        Provisioner { machine: &Windows, installation, dry_run: task.options.dry_run, report };
    if task.remove {
        provisioner.remove()
    } else {
        provisioner
            .install(&Windows.own_folder().map_err(failed("find this program"))?, &task.options)
    }
}

/// Runs the setup program that is in `folder`.
fn cross_uac(
    folder: &Path,
    installation: &Installation,
    task: &Administration,
    report: &dyn Fn(&str),
) -> Result<()> {
    let (user, number) = (&installation.user, random_number()?);
    let pipe =
        ReportPipe::new(number, user).map_err(failed("open a pipe for the setup program"))?;
    // By SID, since another administrator may be the one who agrees.
    let mut arguments = vec![format!("--user {user} --caller {number}")];
    arguments.extend(task.options.ports.iter().map(|ports| format!("--port {ports}")));
    arguments.extend(task.options.forget_ports.then(|| "--forget-ports".to_owned()));
    let account_filters_only = task.options.account_filters_only;
    arguments.extend(account_filters_only.then(|| "--account-filters-only".to_owned()));
    arguments.extend(task.remove.then(|| "--remove".to_owned()));
    let system = system::known_folder(system::SYSTEM).map_err(failed("find Windows"))?;
    let by_hand = format!("{SETUP} --user {user}{}", if task.remove { " --remove" } else { "" });
    let process =
        start_elevated(&folder.join(SETUP), &arguments.join(" "), &system).map_err(|error| {
            let remedy = format!("have an administrator agree to the prompt, or run `{by_hand}`");
            match error.raw_os_error() {
                Some(DECLINED) => {
                    Error::refused("the request for administrator's rights was declined", remedy)
                }
                Some(5 | 1260) => {
                    Error::refused("policy does not let you ask for administrator's rights", remedy)
                }
                _ => Error::system(format_args!("start {SETUP}"), error).with_remedy(remedy),
            }
        })?;

    let listen = || -> io::Result<Result<()>> {
        let pipe = &pipe.accept(&process)?;
        protocol::expect_greeting(pipe)?;
        loop {
            match protocol::receive(pipe)? {
                Bulletin::Step(step) => report(&step),
                Bulletin::Ended(outcome) => return Ok(outcome),
            }
        }
    };
    let heard = std::thread::scope(|scope| {
        // Nothing else ends the wait for a program that dies without opening the pipe.
        let wake = || process.wait(None).and_then(|_| ReportPipe::connect(number));
        std::thread::Builder::new().spawn_scoped(scope, wake)?;
        listen()
    });
    heard.unwrap_or_else(|error| {
        let is_done = match task.remove {
            true => !installation.exists(&Windows),
            false => matches!(installation.enrolment(&Windows), Ok(Some(_))),
        };
        if is_done && matches!(process.wait(None), Ok(Some(0))) {
            report(&format!("note: {SETUP} has finished, but could not be heard: {error}"));
            return Ok(());
        }
        let remedy = format!(
            "install Hedgerow's three executables, all of one release, in one folder; \
             run as an administrator, `{by_hand}` shows each step"
        );
        Err(Error::system(format_args!("hear from {SETUP}"), error).with_remedy(remedy))
    })
}
