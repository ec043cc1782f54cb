//! What the self-check tries before it chooses this back end's forms.

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use hedgerow_backend::checkup::{Fallbacks, Trial, TrialOutcome};
use hedgerow_backend::{Description, Request};
use hedgerow_policy::{DenialLog, ErrorKind, Result};

use super::departures::{LISTED_PORTS, LOOPBACK_TRIAL};
use super::launch::launch;
use super::network::DYNAMIC_PORTS;
use crate::launch::tools::START_A_CHILD;
use crate::launch::tree::Audience;
use crate::launch::trials::{Task, try_in_turn};
use crate::plan::departures::probe;
use crate::plumbing::failed;
use crate::win32::system;

/// A blocked connection may be dropped in silence, and so take all of this.
const TIME_TO_CONNECT: Duration = Duration::from_secs(20);
const CLOSED_PORTS: std::ops::Range<u16> = 21_000..22_000;
/// Windows chooses that folder, and no rule of ours names it.
const WRITE_IN_TEMP: &[&str] = &[
    "/d",
    "/c",
    "cd",
    "/d",
    "%TEMP%",
    "&&",
    "echo",
    "ok>hedgerow-trial",
    "&&",
    "del",
    "hedgerow-trial",
];

/// Loopback comes first, so that no program's failure can leave it open untried.
pub(super) fn try_programs(like: &Description, fallbacks: &Fallbacks) -> Result<Vec<Trial>> {
    let loopback = try_loopback(like, fallbacks)?;
    if loopback.has_failed() {
        return Ok(vec![loopback]);
    }
    let own = |path| system::known_folder(system::SYSTEM).ok().map(|folder| folder.join(path));
    let tasks = [
        Task::new(probe::USER32, own("whoami.exe"), &[]),
        Task::new(probe::POWERSHELL, own(r"WindowsPowerShell\v1.0\powershell.exe"), START_A_CHILD),
        Task::new("temp", own("cmd.exe"), WRITE_IN_TEMP),
    ];
    Ok([vec![loopback], try_in_turn(tasks, launch, like, fallbacks)?].concat())
}

fn try_loopback(like: &Description, fallbacks: &Fallbacks) -> Result<Trial> {
    let trial = |outcome, detail: &str| Trial {
        name: LOOPBACK_TRIAL,
        outcome,
        exit_code: None,
        detail: detail.to_owned(),
        remedy: None,
    };
    if fallbacks.has(&LISTED_PORTS) {
        return Ok(trial(TrialOutcome::NotInstalled, "no port is open in this form"));
    }
    let fault = || -> Result<_> {
        Ok(if !is_reached(DYNAMIC_PORTS, like, fallbacks)? {
            Some("a port that is listed cannot be reached")
        } else {
            is_reached(CLOSED_PORTS, like, fallbacks)?
                .then_some("a port that is not listed can be reached")
        })
    };
    match fault() {
        Ok(None) => Ok(trial(TrialOutcome::Works, "only the listed ports can be reached")),
        Ok(Some(fault)) => Ok(trial(TrialOutcome::Fails, fault)),
        Err(error) if error.kind() == ErrorKind::Refused => Err(error),
        Err(error) => Ok(trial(TrialOutcome::Fails, error.reason())),
    }
}

/// Whether a confined program connects to a listener of our own, on the first free one of `ports`.
/// The self-check's program carries the helper `tunnel`, which does just that.
fn is_reached(
    mut ports: impl Iterator<Item = u16>,
    like: &Description,
    fallbacks: &Fallbacks,
) -> Result<bool> {
    let unprepared = failed("prepare the trial of loopback");
    let listener = ports.find_map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok());
    let listener = listener.ok_or_else(|| unprepared(io::ErrorKind::AddrInUse.into()))?;
    listener.set_nonblocking(true).map_err(&unprepared)?;
    let port = listener.local_addr().map_err(&unprepared)?.port();
    let description = Description {
        arguments: vec!["tunnel".into(), "127.0.0.1".into(), port.to_string().into()],
        timeout: Some(TIME_TO_CONNECT),
        ..like.clone()
    };
    let nothing = || File::options().read(true).write(true).open("NUL").map_err(&unprepared);
    let streams = [Some(nothing()?), Some(nothing()?), Some(nothing()?)];
    let request = Request { streams, ..Request::new(description, DenialLog::default(), None) };
    let tree = launch(request, fallbacks, Audience::AsStreamsSay)?.tree;
    let mut is_reached = false;
    loop {
        let has_ended = tree.try_wait()?.is_some();
        // Closing the connection lets the helper end.
        is_reached |= listener.accept().is_ok();
        if has_ended {
            return Ok(is_reached);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
