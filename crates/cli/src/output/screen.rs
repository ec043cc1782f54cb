//! Long output: in colour and through a pager on a terminal, as git has it, and plain elsewhere.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::{Child, Command, Stdio};

use clap::ColorChoice;
use hedgerow::{Error, Result};

#[derive(clap::Args)]
pub(crate) struct ScreenOptions {
    /// When to use colour. NO_COLOR turns `auto` off
    #[arg(long, value_name = "WHEN", default_value = "auto", default_missing_value = "always")]
    #[arg(num_args = 0..=1, require_equals = true)]
    color: ColorChoice,

    /// Do not pass the output to PAGER, or to less
    #[arg(long)]
    no_pager: bool,
}

/// Each is a parameter of the terminal's sequence for graphics.
#[derive(Clone, Copy)]
pub(crate) enum Colour {
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Style {
    has_colour: bool,
    /// Whether a program reads the output, and so wants a file's bytes even if they are not UTF-8.
    pub(crate) keeps_bytes: bool,
}

impl Style {
    pub(crate) fn paint(self, colour: Colour, text: impl AsRef<[u8]>) -> Vec<u8> {
        match self.has_colour {
            true => {
                [format!("\x1b[{}m", colour as u8).as_bytes(), text.as_ref(), b"\x1b[m"].concat()
            }
            false => text.as_ref().to_vec(),
        }
    }
}

impl ScreenOptions {
    /// Shows all that `write` writes. A reader that has had enough is no failure.
    pub(crate) fn show(
        &self,
        write: impl FnOnce(&mut dyn Write, Style) -> io::Result<()>,
    ) -> Result<()> {
        let is_terminal = io::stdout().is_terminal();
        let is_capable = std::env::var_os("TERM")
            .map_or(cfg!(windows) && is_modern_console(), |it| it != "dumb");
        let is_unwanted = std::env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty());
        let has_colour = match self.color {
            ColorChoice::Auto => is_terminal && is_capable && !is_unwanted,
            choice => choice == ColorChoice::Always,
        };
        let mut pager = (is_terminal && !self.no_pager).then(start_pager).flatten();
        let mut stream: BufWriter<Box<dyn Write>> =
            match pager.as_mut().and_then(|it| it.stdin.take()) {
                Some(input) => BufWriter::new(Box::new(input)),
                None => BufWriter::new(Box::new(io::stdout())),
            };
        let style = Style { has_colour, keeps_bytes: !is_terminal };
        let written = write(&mut stream, style).and_then(|()| stream.flush());
        drop(stream);
        // Whatever the pager had to complain of, it has shown.
        let _ = pager.map(|mut pager| pager.wait());
        match written {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::system("write to standard output", error))
            }
            _ => Ok(()),
        }
    }
}

/// The old console shows the sequences for colour as text.
fn is_modern_console() -> bool {
    ["WT_SESSION", "TERM_PROGRAM"].iter().any(|name| std::env::var_os(name).is_some())
}

fn start_pager() -> Option<Child> {
    let mut command = match std::env::var("PAGER") {
        Ok(line) if ["", "cat"].contains(&line.trim()) => return None,
        Ok(line) if cfg!(unix) => {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", &line]);
            shell
        }
        named => Command::new(which::which_global(named.as_deref().unwrap_or("less")).ok()?),
    };
    // Quit if it all fits, show colour, and leave the screen as it is.
    command.envs(std::env::var_os("LESS").is_none().then_some(("LESS", "FRX")));
    command.stdin(Stdio::piped()).spawn().ok()
}
