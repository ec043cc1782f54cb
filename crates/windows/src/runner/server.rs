//! The runner: it starts one command under a restricted copy of its own token.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpStream};
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsHandle, BorrowedHandle};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hedgerow_backend::checkup::Fallbacks;
use hedgerow_policy::{Error, Result};

use super::protocol::{self, Order, Reply, Start};
use crate::acl::ownership;
use crate::launch::local::{Console, Limits, Local};
use crate::launch::tree::Command;
use crate::plan::Principals;
use crate::plan::departures::{NESTED_JOB, RUNNER_CONSOLE};
use crate::plumbing::{failed, locked};
use crate::setup::enrolment::broken;
use crate::win32::console::{self, PseudoConsole};
use crate::win32::process::take_given;
use crate::win32::token::Token;
use crate::win32::{Windows, hardening};

/// What a filter's block looks like to a socket.
const FORBIDDEN: i32 = 10013;

/// The work of `hedgerow-runner.exe`. Once it returns, the process must exit, which ends the
/// command.
pub fn serve_as_runner() -> Result<()> {
    if console::is_console(io::stdin()) {
        return Err(Error::refused(
            "this program is only for hedgerow.exe to start",
            "use `hedgerow run`",
        ));
    }
    match serve() {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
            Err(failed("serve hedgerow.exe")(error))
        }
        _ => Ok(()),
    }
}

fn serve() -> io::Result<()> {
    let own = |stream: BorrowedHandle| stream.try_clone_to_owned().map(File::from);
    let orders = &own(io::stdin().as_handle())?;
    let replies = Arc::new(Mutex::new(own(io::stdout().as_handle())?));
    let answer = |outcome: Result<()>| {
        reply(&replies, &outcome.map_or_else(Reply::Failed, |()| Reply::Done))
    };
    protocol::greet(&*locked(&replies))?;
    protocol::expect_greeting(orders)?;
    let (who, fallbacks): (Principals, Fallbacks) = protocol::receive(orders)?;
    if let Err(error) = harden(&who, &fallbacks) {
        return answer(Err(failed("close the runner to its commands")(error)));
    }
    answer(Ok(()))?;

    let mut command: Option<Arc<Local>> = None;
    loop {
        match (protocol::receive(orders)?, &command) {
            (Order::Start(start), None) => match begin(&start, &who, &fallbacks) {
                Ok(started) => {
                    answer(Ok(()))?;
                    report_exit(
                        Arc::clone(command.insert(Arc::new(started))),
                        Arc::clone(&replies),
                    )?;
                }
                Err(error) => answer(Err(error))?,
            },
            (Order::Unlock(path), _) => answer(unlock(&path).map_err(failed("unlock a file")))?,
            (Order::Pause(is_paused), Some(command)) => {
                answer(match command.set_paused(is_paused) {
                    true => Ok(()),
                    false => Err(Error::refused(
                        "the command cannot be paused",
                        "list its hosts with --allow-host",
                    )),
                })?
            }
            (Order::Kill, Some(command)) => command.kill(),
            // These two may cross the command's end, and then they no longer matter.
            (Order::Resize(size), Some(command)) => drop(command.resize(size)),
            (Order::Interrupt(interrupt), Some(command)) => drop(command.raise(interrupt)),
            (Order::Resize(_) | Order::Interrupt(_) | Order::Kill, None) => {}
            (Order::Start(_) | Order::Pause(_), _) => {
                return Err(io::Error::other("an order came out of turn"));
            }
        }
    }
}

fn reply(replies: &Mutex<File>, reply: &Reply) -> io::Result<()> {
    protocol::send(&*locked(replies), reply)
}

fn harden(who: &Principals, fallbacks: &Fallbacks) -> io::Result<()> {
    hardening::restrict_loading()?;
    console::on_interrupt(|_| true)?;
    console::stop_ignoring_ctrl_c()?;
    if fallbacks.has(&RUNNER_CONSOLE) {
        console::leave()?;
        hardening::end_console_host()?;
    } else {
        hardening::close_console_host(who)?;
    }
    hardening::close_runner(who)
}

fn begin(start: &Start, who: &Principals, fallbacks: &Fallbacks) -> Result<Local> {
    let untaken = failed("take the command's streams");
    let [input, output, errors] = start.streams.map(|stream| stream.map(take_given).transpose());
    let streams = [input.map_err(&untaken)?, output.map_err(&untaken)?, errors.map_err(&untaken)?];
    start.closed_port.map(require_blocked).transpose()?;
    let console = start.terminal.as_ref().map(|terminal| {
        let pipes = (take_given(terminal.input)?, take_given(terminal.output)?);
        let console = PseudoConsole::new(terminal.size, pipes, true)?;
        hardening::close_console_host(who).map(|()| console)
    });
    let console = match console.transpose().map_err(failed("make a console"))? {
        Some(console) => Console::Pseudo(console),
        None if fallbacks.has(&RUNNER_CONSOLE) => Console::Own,
        None => Console::Shared,
    };
    let limits = Limits {
        restriction: &start.restriction,
        desktop: &start.desktop,
        leaves_outer_jobs: fallbacks.has(&NESTED_JOB),
    };
    let streams = streams.each_ref().map(|stream| stream.as_ref().map(AsHandle::as_handle));
    Local::start(&start.invocation, Some(limits), streams, console)
}

/// Only an administrator can list the filters, so each launch tries them.
fn require_blocked(port: u16) -> Result<()> {
    match TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), Duration::from_secs(5)) {
        Err(error) if error.raw_os_error() == Some(FORBIDDEN) => Ok(()),
        outcome => {
            let outcome =
                outcome.map_or_else(|error| error.to_string(), |_| "it connected".to_owned());
            Err(broken(format!(
                "no filter blocks the offline account from closed port {port} ({outcome})"
            )))
        }
    }
}

fn report_exit(command: Arc<Local>, replies: Arc<Mutex<File>>) -> io::Result<()> {
    let report = move || match command.wait(None) {
        Ok(Some(code)) => {
            let _ = reply(&replies, &Reply::LeftRunning(command.left_running()));
            let _ = reply(&replies, &Reply::Spent(command.spending()));
            let _ = reply(&replies, &Reply::Exited(code));
        }
        // Having lost sight of the command, the only safe course is to take it down.
        _ => std::process::exit(125),
    };
    std::thread::Builder::new().spawn(report).map(drop)
}

fn unlock(path: &[u16]) -> io::Result<()> {
    ownership::reset(&Windows, OsString::from_wide(path).as_ref(), &Token::own()?.user()?)
}
