//! Printing that survives a closed stream, which `println!` does not.

pub(crate) mod changes;
pub(crate) mod denials;
pub(crate) mod patch;
pub(crate) mod repeats;
pub(crate) mod screen;
pub(crate) mod set_aside;

use std::fmt::Display;
use std::io::{self, Write};

use hedgerow::{Error, Result};

/// Tells the user something on stderr, in one write so that overlapping runs do not mix.
pub(crate) fn say(message: impl Display) {
    // There is nowhere left to report a failure to.
    let _ = io::stderr().write_all(format!("hedgerow: {message}\n").as_bytes());
}

/// Prints `text` and a line end on stdout. A reader that has had enough is no failure.
pub(crate) fn print(text: impl Display) -> Result<()> {
    match io::stdout().write_all(format!("{text}\n").as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::system("write to standard output", error))
        }
        _ => Ok(()),
    }
}

/// `value` as indented JSON.
pub(crate) fn json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string_pretty(value).map_err(|error| Error::system("produce JSON", error))
}
