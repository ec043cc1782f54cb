//! Hearing the command's parent until the run is over.

use std::sync::Arc;

use hedgerow_backend::Ending;
use hedgerow_backend::budget::Meter;
use hedgerow_policy::Result;
use hedgerow_proxy::Proxy;
use hedgerow_unix::channel;
use hedgerow_unix::run::RunHandle;

use super::parent::{Event, Parent};
use super::sweeper::Sweeper;

type OnStop = Arc<dyn Fn(i32) + Send + Sync>;

pub(super) fn watch(
    Parent { mut process, socket }: Parent,
    sweeper: Sweeper,
    proxy: Proxy,
    meter: Meter,
    on_stop: Option<OnStop>,
) -> Result<Arc<RunHandle>> {
    RunHandle::watch(socket, move |run| {
        let ending = loop {
            match channel::receive(run.socket()).map(|(event, _)| event) {
                Ok(Event::Stopped(signal)) => on_stop.iter().for_each(|hear| hear(signal)),
                Ok(Event::Paused(is_still)) => run.hear_paused(is_still),
                Ok(Event::Ended(ending, spending)) => {
                    meter.record(spending);
                    break ending;
                }
                // The parent has died, so the sweeper is about to kill the command.
                Err(_) => break Ending { signal: Some(libc::SIGKILL), ..Ending::default() },
            }
        };
        // This fails where the caller ignores SIGCHLD, and then there is nothing to reap.
        let _ = process.wait();
        let log = sweeper.dismiss();
        drop(proxy);
        if let Some(log) = log.filter(|_| has_failed(ending)) {
            log.look_back();
        }
        Some(Ok(ending))
    })
}

/// Whether a denial could be why the command ended so. Many programs abort on one.
fn has_failed(ending: Ending) -> bool {
    const CRASHES: [i32; 5] =
        [libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGSEGV, libc::SIGTRAP];
    ending.exit_code.is_some_and(|code| code != 0)
        || ending.signal.is_some_and(|signal| CRASHES.contains(&signal))
}
