//! Borrowing the console from a paused command, to ask the user something.

#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::System::Console::{
    ENABLE_ECHO_INPUT, ENABLE_LINE_INPUT, ENABLE_PROCESSED_INPUT, ENABLE_PROCESSED_OUTPUT,
    ENABLE_VIRTUAL_TERMINAL_PROCESSING, ENABLE_WRAP_AT_EOL_OUTPUT, FlushConsoleInputBuffer,
    GetConsoleMode, SetConsoleMode,
};

/// The console, reading whole lines. Dropping it puts its modes back.
pub(super) struct Terminal {
    input: Side,
    output: Side,
}

impl Terminal {
    pub(super) fn exists() -> bool {
        File::open("CONIN$").is_ok()
    }

    pub(super) fn take() -> io::Result<Self> {
        let lines = ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT | ENABLE_PROCESSED_INPUT;
        let text = ENABLE_PROCESSED_OUTPUT
            | ENABLE_WRAP_AT_EOL_OUTPUT
            | ENABLE_VIRTUAL_TERMINAL_PROCESSING;
        Ok(Self { input: Side::open("CONIN$", lines)?, output: Side::open("CONOUT$", text)? })
    }

    pub(super) fn show(&self, text: &str) -> io::Result<()> {
        (&self.output.device).write_all(text.as_bytes())
    }

    /// Shows `question` and returns the line typed after that, which Ctrl-C leaves empty.
    /// A console's read of a line cannot be given up, so the end of the run does not end it.
    pub(super) fn ask(&self, question: &str, _is_moot: impl Fn() -> bool) -> io::Result<String> {
        // SAFETY: the borrowed file keeps the handle open.
        checked(unsafe { FlushConsoleInputBuffer(self.input.device.as_raw_handle()) })?;
        self.show(question)?;
        let mut line = [0; 256];
        let length = (&self.input.device).read(&mut line)?;
        Ok(String::from_utf8_lossy(&line[..length]).into_owned())
    }
}

struct Side {
    device: File,
    previous_mode: u32,
}

impl Side {
    fn open(name: &str, mode: u32) -> io::Result<Self> {
        let device = File::options().read(true).write(true).open(name)?;
        let mut previous_mode = 0;
        // SAFETY: `device` keeps the handle open, and the pointer is to a live local.
        checked(unsafe { GetConsoleMode(device.as_raw_handle(), &mut previous_mode) })?;
        let side = Self { device, previous_mode };
        side.set_mode(mode)?;
        Ok(side)
    }

    fn set_mode(&self, mode: u32) -> io::Result<()> {
        // SAFETY: the borrowed file keeps the handle open.
        checked(unsafe { SetConsoleMode(self.device.as_raw_handle(), mode) })
    }
}

impl Drop for Side {
    fn drop(&mut self) {
        // It fails only once the console has gone.
        let _ = self.set_mode(self.previous_mode);
    }
}

fn checked(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
