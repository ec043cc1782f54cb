//! Putting an unlisted host to the user, on a terminal that the command shares.
//!
//! The command is paused, so that it can neither repaint the question nor read the answer.
//! It may have made the terminal type for it, so a yes is a random code, drawn after the pause.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use hedgerow_backend::Tree;
use hedgerow_policy::{Answer, Target};
#[cfg(unix)]
use hedgerow_unix::Terminal;

#[cfg(windows)]
use super::win32::Terminal;

/// Saves the permission for `HOST:PORT`, and says in a line how that went.
pub(crate) type Save = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// In a whole run. With 32⁴ codes, that leaves a command that guesses one chance in 50,000.
const MOST_WRONG_ANSWERS: u32 = 10;
const CODE_ALPHABET: &[u8; 32] = b"abcdefghijkmnpqrstuvwxyz23456789";

/// Undoes what could disguise the question: it ends an unfinished sequence, resets colours
/// and the character set, turns wrapping on, and clears the screen from a new line down.
const PLAIN_TEXT: &str = "\x18\x1b\\\x1b[0m\x1b(B\x0f\x1b[?7h\r\n\x1b[J";

pub(crate) struct Asker {
    save: Save,
    tree: OnceLock<Arc<dyn Tree>>,
    /// Locked while a question is open.
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// Clients retry, and the user should not have to refuse each time.
    refused: HashSet<Target>,
    wrong_answers: u32,
}

impl Asker {
    /// With no terminal there is nobody to ask.
    pub(crate) fn new(save: Save) -> Option<Arc<Self>> {
        let (tree, history) = Default::default();
        Terminal::exists().then(|| Arc::new(Self { save, tree, history }))
    }

    /// Names the command to pause. A question waits for this.
    pub(crate) fn watch(&self, tree: Arc<dyn Tree>) {
        self.tree.get_or_init(|| tree);
    }

    /// Waits, after the command has ended, until the terminal has been put back.
    #[cfg(unix)]
    pub(crate) fn finish(&self) {
        drop(self.history.lock());
    }

    pub(crate) fn decide(&self, host: &str, port: u16) -> Answer {
        let Ok(target) = Target::parse(host, port) else { return Answer::No };
        let mut history = self.history.lock().unwrap_or_else(PoisonError::into_inner);
        let tree = &**self.tree.wait();
        if history.refused.contains(&target) || has_ended(tree) {
            return Answer::No;
        }
        let answer = if tree.set_paused(true) {
            self.ask(&target, tree, &mut history.wrong_answers)
        } else {
            Err(io::Error::other("the command could not be paused"))
        };
        tree.set_paused(false);
        let answer = answer.unwrap_or_else(|error| {
            let _ = writeln!(
                io::stderr(),
                "hedgerow: cannot ask about {target}, so the answer is no: {error}"
            );
            Answer::No
        });
        if answer == Answer::No {
            history.refused.insert(target);
        }
        answer
    }

    fn ask(&self, target: &Target, tree: &dyn Tree, wrong_answers: &mut u32) -> io::Result<Answer> {
        let terminal = Terminal::take()?;
        while *wrong_answers < MOST_WRONG_ANSWERS {
            let (once, always) = (code()?, code()?);
            let question = format!(
                "{PLAIN_TEXT}hedgerow: the command wants to connect to {target}\n  \
                 Type {once} to allow it once, {always} to allow it always, or just Enter for no: "
            );
            match terminal.ask(&question, || has_ended(tree))?.trim().to_ascii_lowercase() {
                typed if typed == once => return Ok(Answer::Once),
                typed if typed == always => {
                    terminal.show(&format!("hedgerow: {}\n", (self.save)(&target.to_string())))?;
                    return Ok(Answer::Always);
                }
                typed if ["", "n", "no"].contains(&&*typed) => return Ok(Answer::No),
                _ => *wrong_answers += 1,
            }
        }
        Err(io::Error::other("too many answers in this run were neither code"))
    }
}

fn has_ended(tree: &dyn Tree) -> bool {
    !matches!(tree.try_wait(), Ok(None))
}

fn code() -> io::Result<String> {
    let random = getrandom::u32().map_err(io::Error::other)?.to_ne_bytes();
    let letter = |byte: &u8| char::from(CODE_ALPHABET[usize::from(*byte) % CODE_ALPHABET.len()]);
    Ok(random.iter().map(letter).collect())
}
