//! A run under way, as its caller sees it: orders go to a helper, and a thread hears its events.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use hedgerow_backend::{Ending, Tree};
use hedgerow_policy::{Error, ErrorKind, Result};

use crate::channel;

/// What the caller asks of a helper. Each is one byte, so that a signal handler can send it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// End the whole tree.
    Kill,
    /// Stop every process, and answer whether all have stopped.
    Pause,
    /// Continue those that were paused.
    Resume,
    /// Pass this signal on, unless the command has had it.
    Forward(u8),
}

impl Control {
    /// Waits for the next one. The caller's going away counts as [`Control::Kill`].
    pub fn receive(mut socket: &UnixStream) -> Self {
        let mut byte = [0];
        socket.read_exact(&mut byte).map_or(Self::Kill, |()| Self::from_byte(byte[0]))
    }

    /// What a byte from the caller means.
    pub fn from_byte(byte: u8) -> Self {
        let known =
            [Self::Kill, Self::Pause, Self::Resume].into_iter().find(|known| known.byte() == byte);
        known.unwrap_or(Self::Forward(byte))
    }

    fn byte(self) -> u8 {
        match self {
            Self::Kill => 255,
            Self::Pause => 254,
            Self::Resume => 253,
            Self::Forward(signal) => signal,
        }
    }
}

/// The [`Tree`] of a run that a helper keeps.
pub struct RunHandle {
    socket: UnixStream,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    pauses_asked: u64,
    pauses_done: u64,
    /// Whether the last pause stopped every process.
    is_still: bool,
    outcome: Option<Result<Ending>>,
}

impl RunHandle {
    /// Calls `follow` on a thread, to hear the helper on `socket` until the run is over. It owns
    /// all that must end with the run, and returns `None` if the helper was lost.
    pub fn watch(
        socket: UnixStream,
        follow: impl FnOnce(&Self) -> Option<Result<Ending>> + Send + 'static,
    ) -> Result<Arc<Self>> {
        let run = Arc::new(Self { socket, state: Mutex::default(), changed: Condvar::new() });
        let watched = Arc::clone(&run);
        let watch = move || {
            // The caller's callbacks run here, and a panic in one must not leave it waiting.
            let outcome = catch_unwind(AssertUnwindSafe(|| follow(&watched))).ok().flatten();
            if outcome.is_none() {
                watched.kill();
            }
            watched.update(|state| state.outcome = outcome.or_else(|| Some(Err(lost()))));
        };
        let thread = std::thread::Builder::new().name("hedgerow".into()).spawn(watch);
        thread.map_err(|error| Error::system("start watching the command", error))?;
        Ok(run)
    }

    /// Where the helper's events arrive.
    pub fn socket(&self) -> &UnixStream {
        &self.socket
    }

    /// Takes the helper's answer to [`Control::Pause`].
    pub fn hear_paused(&self, is_still: bool) {
        self.update(|state| {
            state.pauses_done += 1;
            state.is_still = is_still;
        });
    }

    fn tell(&self, control: Control) {
        channel::send_byte(&self.socket, control.byte());
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.changed.notify_all();
    }
}

impl Tree for RunHandle {
    fn wait(&self) -> Result<Ending> {
        let mut state = self.state();
        loop {
            if let Some(outcome) = &state.outcome {
                return outcome.clone();
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn try_wait(&self) -> Result<Option<Ending>> {
        self.state().outcome.clone().transpose()
    }

    fn kill(&self) {
        self.tell(Control::Kill);
    }

    fn forward_signal(&self, signal: i32) {
        if let Ok(signal @ 1..=64) = u8::try_from(signal) {
            self.tell(Control::Forward(signal));
        }
    }

    fn set_paused(&self, paused: bool) -> bool {
        if !paused {
            self.tell(Control::Resume);
            return true;
        }
        let mut state = self.state();
        state.pauses_asked += 1;
        let this_pause = state.pauses_asked;
        self.tell(Control::Pause);
        let is_pending =
            |state: &mut State| state.pauses_done < this_pause && state.outcome.is_none();
        let waited = self.changed.wait_while(state, is_pending);
        let state = waited.unwrap_or_else(PoisonError::into_inner);
        state.is_still || state.outcome.is_some()
    }
}

fn lost() -> Error {
    Error::new(
        ErrorKind::System,
        "Hedgerow's helper died, and the command was ended with it",
        "run it again; if nothing killed the helper, see `hedgerow doctor`",
    )
}
