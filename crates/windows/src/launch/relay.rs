//! Joining the user's console to the pseudo-console of a runner.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::windows::io::OwnedHandle;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use crate::plumbing::locked;
use crate::runner::client::Runner;
use crate::runner::protocol::{Order, Size, Terminal};
use crate::win32::console::{Keyboard, Screen, is_console};

/// How soon a new size, a pause or the end is noticed.
const TICK: Duration = Duration::from_millis(30);
const WHERE_IS_THE_CURSOR: &str = "\x1b[6n";
const WHAT_ARE_YOU: &str = "\x1b[c";
const A_PLAIN_TERMINAL: &str = "\x1b[?61c";
/// Ends the ways of reporting keys and focus that a pseudo-console asks for.
const PLAIN_KEYS: &str = "\x1b[?9001l\x1b[?1004l";

#[derive(Default)]
pub(super) struct Relay {
    shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<io::Result<()>>>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Running,
    Paused,
    Finished,
}

impl Shared {
    fn wait_out_pause(&self) -> State {
        let state = self.changed.wait_while(locked(&self.state), |state| *state == State::Paused);
        *state.unwrap_or_else(PoisonError::into_inner)
    }

    fn set(&self, wanted: State) {
        let mut state = locked(&self.state);
        if *state != State::Finished {
            *state = wanted;
        }
        self.changed.notify_all();
    }
}

impl Relay {
    /// Without `takes_keys` the keyboard is left to whoever else reads it.
    pub(super) fn start(runner: &Arc<Runner>, takes_keys: bool) -> io::Result<(Self, Terminal)> {
        let screen = Arc::new(Screen::take()?);
        let keyboard = takes_keys.then(Keyboard::take).transpose()?;
        let ((their_input, input), (output, their_output)) = (io::pipe()?, io::pipe()?);
        let (size, _) = screen.layout()?;
        let terminal =
            Terminal { size, input: runner.give(their_input)?, output: runner.give(their_output)? };

        let relay = Self::default();
        let (shared, shown_on, answers) =
            (Arc::clone(&relay.shared), Arc::clone(&screen), input.try_clone()?);
        let showing =
            Builder::new().spawn(move || show(&shared, output, Some(&shown_on), answers))?;
        let (shared, runner) = (Arc::clone(&relay.shared), Arc::clone(runner));
        let typing = Builder::new()
            .spawn(move || pass_on(&shared, keyboard, (&screen, size), input, &runner))?;
        locked(&relay.threads).extend([showing, typing]);
        Ok((relay, terminal))
    }

    /// A pseudo-console that is made like any other, and that nobody sees.
    pub(super) fn unseen(runner: &Runner) -> io::Result<(Self, Terminal)> {
        let ((their_input, input), (output, their_output)) = (io::pipe()?, io::pipe()?);
        let (size, relay) = ([120, 30], Self::default());
        let terminal =
            Terminal { size, input: runner.give(their_input)?, output: runner.give(their_output)? };
        let shared = Arc::clone(&relay.shared);
        locked(&relay.threads)
            .push(Builder::new().spawn(move || show(&shared, output, None, input))?);
        Ok((relay, terminal))
    }

    /// Where no pseudo-console works: replaces the keyboard with nothing, and the screen with a
    /// pipe that is copied to it.
    pub(super) fn through_pipe(mut streams: [File; 3]) -> io::Result<([File; 3], Option<Self>)> {
        let [input, outputs @ ..] = &mut streams;
        if is_console(&*input) {
            *input = File::open("NUL")?;
        }
        let (mut reader, writer) = io::pipe()?;
        let mut screen = None;
        for output in outputs.iter_mut().filter(|output| is_console(&**output)) {
            screen = Some(std::mem::replace(output, OwnedHandle::from(writer.try_clone()?).into()));
        }
        let Some(mut screen) = screen else { return Ok((streams, None)) };
        let relay = Self::default();
        let copy = move || io::copy(&mut reader, &mut screen).map(drop);
        locked(&relay.threads).push(Builder::new().spawn(copy)?);
        Ok((streams, Some(relay)))
    }

    /// While it is paused the console is the caller's again.
    pub(super) fn set_paused(&self, is_paused: bool) {
        self.shared.set(if is_paused { State::Paused } else { State::Running });
        if is_paused {
            std::thread::sleep(2 * TICK);
        }
    }

    /// Once the pseudo-console has closed: shows the rest, and puts the console's modes back.
    pub(super) fn finish(&self) {
        self.shared.set(State::Finished);
        locked(&self.threads).drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn show(
    shared: &Shared,
    mut output: PipeReader,
    screen: Option<&Screen>,
    mut answers: PipeWriter,
) -> io::Result<()> {
    let (mut chunk, mut pending) = ([0; 8192], Vec::new());
    let mut questions = vec![WHERE_IS_THE_CURSOR, WHAT_ARE_YOU];
    loop {
        let count = output.read(&mut chunk)?;
        if count == 0 {
            return screen.map_or(Ok(()), |screen| screen.show(PLAIN_KEYS));
        }
        pending.extend(&chunk[..count]);
        let mut text = take_text(&mut pending);
        // A pseudo-console waits for these answers as it starts, and nobody may be reading the
        // keyboard for the console's own.
        while let Some(asked) = questions.iter().position(|question| text.contains(question)) {
            let question = questions.remove(asked);
            let layout = screen.and_then(|screen| screen.layout().ok());
            let [column, row] = layout.map_or([1, 1], |(_, cursor)| cursor);
            let cursor = format!("\x1b[{row};{column}R");
            let answer = if question == WHAT_ARE_YOU { A_PLAIN_TERMINAL } else { &cursor };
            // If it has gone, so has the need.
            let _ = answers.write_all(answer.as_bytes());
            text = text.replacen(question, "", 1);
        }
        shared.wait_out_pause();
        // With the console gone, reading on keeps the command from blocking.
        let _ = screen.map(|screen| screen.show(&text));
    }
}

/// Takes all of `pending` but the start of a character whose end has yet to come.
fn take_text(pending: &mut Vec<u8>) -> String {
    let last = pending.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let is_unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
    let whole = pending.len() - if is_unfinished { last.len() } else { 0 };
    String::from_utf8_lossy(pending.drain(..whole).as_slice()).into_owned()
}

fn pass_on(
    shared: &Shared,
    keyboard: Option<Keyboard>,
    (screen, mut size): (&Screen, Size),
    mut input: PipeWriter,
    runner: &Runner,
) -> io::Result<()> {
    let mut typed = Vec::new();
    while shared.wait_out_pause() != State::Finished {
        match &keyboard {
            Some(keyboard) => typed.extend(keyboard.typed(TICK)?),
            None => std::thread::sleep(TICK),
        }
        let first_half = typed.pop_if(|unit| (0xD800..0xDC00).contains(unit));
        if !typed.is_empty() {
            input.write_all(String::from_utf16_lossy(&typed).as_bytes())?;
        }
        typed = Vec::from_iter(first_half);
        let (now, _) = screen.layout()?;
        if std::mem::replace(&mut size, now) != now {
            runner.tell(&Order::Resize(now));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_survives_being_cut_anywhere() {
        let text = "aé€🌿z";
        for cut in 0..text.len() {
            let mut pending = text.as_bytes()[..cut].to_vec();
            let start = take_text(&mut pending);
            pending.extend(&text.as_bytes()[cut..]);
            assert_eq!(start + &take_text(&mut pending), text);
        }
        assert_eq!(take_text(&mut b"a\xff".to_vec()), "a\u{fffd}");
    }
}
