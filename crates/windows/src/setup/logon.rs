//! Logging a sandbox account on without ever locking it out.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use hedgerow_policy::text::digest;
use hedgerow_policy::{Error, Result};

use super::enrolment::{Installation, REPAIR, Role};
use super::machine::Machine;
use crate::acl::Journal;
use crate::file_system::{FileSystem, Locking, cannot, if_present};

const ALREADY_RUNNING: i32 = 1056;
pub(super) const BAD_PASSWORD: i32 = 1326;
pub(super) const RIGHT_WITHHELD: i32 = 1385;
const ATTEMPTS: u32 = 5;

/// Calls `start` with the account's password, one caller at a time.
pub(crate) fn log_on<M: Machine, T>(
    journal: &Journal<M>,
    installation: &Installation,
    (role, number): (Role, u32),
    start: impl Fn(&str, &str) -> io::Result<T>,
) -> Result<T> {
    let (machine, name) = (journal.fs, role.name(number));
    let _turn =
        journal.lock("logon", Locking::Exclusive).map_err(cannot("lock", &journal.path("")))?;
    let password = installation.password(machine, role)?;
    // Setup changes this file whenever it resets the password.
    let file = installation.password_file(role);
    let version = digest(&machine.read(&file).map_err(cannot("read", &file))?);
    let refusal = refusal_file(journal, role);
    if machine.read(&refusal).is_ok_and(|refused| refused == version.as_bytes()) {
        return Err(explain(&name, io::Error::from_raw_os_error(BAD_PASSWORD)));
    }
    let mut attempt = 1;
    loop {
        let error = match start(&name, &password) {
            Ok(started) => return Ok(started),
            Err(error) => error,
        };
        match error.raw_os_error() {
            Some(ALREADY_RUNNING) if attempt < ATTEMPTS => {
                std::thread::sleep(Duration::from_millis(50) * attempt);
                attempt += 1;
            }
            Some(BAD_PASSWORD) => {
                let error = explain(&name, error);
                let noted = machine.write(&refusal, version.as_bytes());
                noted.map_err(|cause| cannot("write", &refusal)(cause).within(&error.reason()))?;
                return Err(error);
            }
            _ => return Err(explain(&name, error)),
        }
    }
}

/// Lets each password be tried again. For after a setup, which has found them to work.
pub(crate) fn forget_refusals<F: FileSystem>(journal: &Journal<F>) -> io::Result<()> {
    let forget = |role| if_present(journal.fs.remove(&refusal_file(journal, role))).map(drop);
    Role::BOTH.into_iter().try_for_each(forget)
}

fn refusal_file<F: FileSystem>(journal: &Journal<F>, role: Role) -> PathBuf {
    journal.path(format!("refused-{role:?}").to_lowercase())
}

pub(super) fn explain(name: &str, error: io::Error) -> Error {
    let code = error.raw_os_error().unwrap_or_default();
    let (cause, remedy) = match code {
        5 => (
            "it may not run hedgerow-runner.exe",
            "run `hedgerow setup`, and check AppLocker and antivirus rules",
        ),
        ALREADY_RUNNING => {
            ("the Secondary Logon service is still starting", "try again in a moment")
        }
        1058 => (
            "the Secondary Logon service is disabled",
            "have an administrator set `seclogon` to Manual",
        ),
        BAD_PASSWORD => ("its password is no longer the stored one", REPAIR),
        1331 => ("it is disabled", REPAIR),
        RIGHT_WITHHELD => (
            "policy denies it the right to log on locally",
            "have an administrator grant \"Allow log on locally\" to its group",
        ),
        1330 | 1907 => ("policy has expired its password", REPAIR),
        1909 => ("it is locked out", "run `hedgerow setup` to unlock it"),
        _ => return Error::system(format_args!("log on as {name}"), error),
    };
    Error::refused(format!("cannot log on as {name}: {cause} (error {code})"), remedy)
}
