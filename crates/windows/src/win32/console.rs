//! Consoles: the user's, the pseudo-consoles that stand in for it, and their signals.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use windows_sys::Win32::System::Console::{
    AttachConsole, CONSOLE_SCREEN_BUFFER_INFO, COORD, CTRL_BREAK_EVENT, CTRL_C_EVENT,
    ClosePseudoConsole, CreatePseudoConsole, DISABLE_NEWLINE_AUTO_RETURN, ENABLE_ECHO_INPUT,
    ENABLE_LINE_INPUT, ENABLE_PROCESSED_INPUT, ENABLE_PROCESSED_OUTPUT,
    ENABLE_VIRTUAL_TERMINAL_INPUT, ENABLE_VIRTUAL_TERMINAL_PROCESSING, FlushConsoleInputBuffer,
    FreeConsole, GenerateConsoleCtrlEvent, GetConsoleMode, GetConsoleProcessList,
    GetConsoleScreenBufferInfo, HPCON, INPUT_RECORD, KEY_EVENT, ReadConsoleInputW,
    ResizePseudoConsole, SetConsoleCtrlHandler, SetConsoleMode, WriteConsoleW,
};
use windows_sys::core::BOOL;

use super::process::wait_for;
use super::{check, check_result};
use crate::runner::protocol::{Interrupt, Size};

/// Makes a pseudo-console ask where the cursor is, and go on from there instead of clearing.
const INHERIT_CURSOR: u32 = 1;
const TIME_TO_HEAR: Duration = Duration::from_secs(5);

static LISTENER: OnceLock<fn(Interrupt) -> bool> = OnceLock::new();
static HEARD: AtomicBool = AtomicBool::new(false);

/// Has `listener` hear Ctrl-C and Ctrl-Break. This process outlives those that it says yes to.
pub(crate) fn on_interrupt(listener: fn(Interrupt) -> bool) -> io::Result<()> {
    LISTENER.get_or_init(|| listener);
    listen()
}

fn listen() -> io::Result<()> {
    extern "system" fn handle(event: u32) -> BOOL {
        let interrupt = match event {
            CTRL_C_EVENT => Interrupt::CtrlC,
            CTRL_BREAK_EVENT => Interrupt::CtrlBreak,
            _ => return 0,
        };
        HEARD.store(true, Ordering::SeqCst);
        LISTENER.get().is_some_and(|listener| listener(interrupt)).into()
    }
    // SAFETY: `handle` has the right signature, and any thread may call it at any time.
    check(unsafe { SetConsoleCtrlHandler(Some(handle), 1) })
}

/// Undoes the ignoring of Ctrl-C that a new process group starts with, and passes on.
pub(crate) fn stop_ignoring_ctrl_c() -> io::Result<()> {
    // SAFETY: without a routine, the call only clears a flag.
    check(unsafe { SetConsoleCtrlHandler(None, 0) })
}

/// Interrupts every process on this one's console, itself included.
pub(crate) fn interrupt_all(interrupt: Interrupt) -> io::Result<()> {
    let event = if interrupt == Interrupt::CtrlC { CTRL_C_EVENT } else { CTRL_BREAK_EVENT };
    // SAFETY: the call takes only numbers.
    check(unsafe { GenerateConsoleCtrlEvent(event, 0) })
}

/// Interrupts every process on the console of the process `id`, by joining them for a moment.
/// This process is left with no console.
pub(crate) fn interrupt_console_of(id: u32, interrupt: Interrupt) -> io::Result<()> {
    // SAFETY: the calls take only numbers. The runner, their one caller, holds no console handle.
    unsafe {
        FreeConsole();
        check(AttachConsole(id))?;
    }
    // Joining or leaving a console drops every handler, and an interrupt that found none would
    // end this process. So listen anew, and stay until it has come.
    HEARD.store(false, Ordering::SeqCst);
    let raised = listen().and_then(|()| interrupt_all(interrupt));
    let started = Instant::now();
    while raised.is_ok() && !HEARD.load(Ordering::SeqCst) && started.elapsed() < TIME_TO_HEAR {
        std::thread::sleep(Duration::from_millis(1));
    }
    // SAFETY: as above.
    unsafe { FreeConsole() };
    raised
}

/// Gives this process's console up. For the runner, which holds no handle to it.
pub(crate) fn leave() -> io::Result<()> {
    // SAFETY: the call takes nothing.
    check(unsafe { FreeConsole() })
}

pub(crate) fn is_attached() -> bool {
    let mut first = 0;
    // SAFETY: there is room for the one identifier that is asked for.
    unsafe { GetConsoleProcessList(&mut first, 1) != 0 }
}

/// Drops whatever waits to be read from this process's console.
pub(crate) fn discard_typed() -> io::Result<()> {
    let keyboard = File::options().read(true).write(true).open("CONIN$")?;
    // SAFETY: `keyboard` keeps the handle open.
    check(unsafe { FlushConsoleInputBuffer(keyboard.as_raw_handle()) })
}

fn mode(device: impl AsHandle) -> io::Result<u32> {
    let mut mode = 0;
    // SAFETY: `device` keeps the handle open, and `mode` is a live local.
    check(unsafe { GetConsoleMode(device.as_handle().as_raw_handle(), &mut mode) })?;
    Ok(mode)
}

pub(crate) fn is_console(stream: impl AsHandle) -> bool {
    mode(stream).is_ok()
}

/// One side of the user's console, in another mode until it is dropped.
struct Side {
    device: File,
    previous_mode: u32,
}

impl Side {
    fn open(name: &str, change: impl FnOnce(u32) -> u32) -> io::Result<Self> {
        let device = File::options().read(true).write(true).open(name)?;
        let side = Self { previous_mode: mode(&device)?, device };
        side.set_mode(change(side.previous_mode))?;
        Ok(side)
    }

    fn set_mode(&self, mode: u32) -> io::Result<()> {
        // SAFETY: `device` keeps the handle open.
        check(unsafe { SetConsoleMode(self.device.as_raw_handle(), mode) })
    }
}

impl Drop for Side {
    fn drop(&mut self) {
        // It fails only once the console has gone.
        let _ = self.set_mode(self.previous_mode);
    }
}

/// The user's keyboard, giving each key as a terminal would send it.
pub(crate) struct Keyboard(Side);

impl Keyboard {
    pub(crate) fn take() -> io::Result<Self> {
        let cooked = ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT | ENABLE_PROCESSED_INPUT;
        Side::open("CONIN$", |mode| mode & !cooked | ENABLE_VIRTUAL_TERMINAL_INPUT).map(Self)
    }

    /// What is typed within `limit`. Unlike a read, this never has to be cancelled.
    pub(crate) fn typed(&self, limit: Duration) -> io::Result<Vec<u16>> {
        if !wait_for(&self.0.device, Some(limit))? {
            return Ok(Vec::new());
        }
        let (mut events, mut count) = ([INPUT_RECORD::default(); 256], 0);
        let device = self.0.device.as_raw_handle();
        // SAFETY: the handle is open, and the array has the length that is passed.
        check(unsafe {
            ReadConsoleInputW(device, events.as_mut_ptr(), events.len() as u32, &mut count)
        })?;
        let mut typed = Vec::new();
        let is_key = |event: &&INPUT_RECORD| u32::from(event.EventType) == KEY_EVENT;
        for event in events.iter().take(count as usize).filter(is_key) {
            // SAFETY: the event's type says which member it is, and the wide call fills that form.
            let (key, unit) =
                unsafe { (event.Event.KeyEvent, event.Event.KeyEvent.uChar.UnicodeChar) };
            if key.bKeyDown != 0 && unit != 0 {
                typed.extend(std::iter::repeat_n(unit, key.wRepeatCount.max(1).into()));
            }
        }
        Ok(typed)
    }
}

/// The user's screen, obeying terminal sequences.
pub(crate) struct Screen(Side);

impl Screen {
    pub(crate) fn take() -> io::Result<Self> {
        let terminal = ENABLE_PROCESSED_OUTPUT
            | ENABLE_VIRTUAL_TERMINAL_PROCESSING
            | DISABLE_NEWLINE_AUTO_RETURN;
        Side::open("CONOUT$", |mode| mode | terminal).map(Self)
    }

    /// The window's size, and the cursor's place in it, counted from one.
    pub(crate) fn layout(&self) -> io::Result<(Size, Size)> {
        let mut found = CONSOLE_SCREEN_BUFFER_INFO::default();
        // SAFETY: the handle is open, and `found` is a live local.
        check(unsafe { GetConsoleScreenBufferInfo(self.0.device.as_raw_handle(), &mut found) })?;
        let (window, cursor) = (found.srWindow, found.dwCursorPosition);
        let within = |x: i16, y: i16| {
            [(x, window.Left), (y, window.Top)]
                .map(|(at, start)| at.saturating_sub(start).saturating_add(1).max(1))
        };
        Ok((within(window.Right, window.Bottom), within(cursor.X, cursor.Y)))
    }

    /// Writes whatever the console's code page is.
    pub(crate) fn show(&self, text: &str) -> io::Result<()> {
        let (units, device) = (super::units(text), self.0.device.as_raw_handle());
        let mut rest = &units[..];
        while !rest.is_empty() {
            let mut count = 0;
            // SAFETY: the handle is open, and `rest` has the length that is passed.
            check(unsafe {
                WriteConsoleW(
                    device,
                    rest.as_ptr(),
                    rest.len() as u32,
                    &mut count,
                    std::ptr::null(),
                )
            })?;
            rest =
                rest.get(count as usize..).filter(|_| count > 0).ok_or(io::ErrorKind::WriteZero)?;
        }
        Ok(())
    }
}

/// A console that reads and writes terminal sequences on pipes. Dropping it waits until its
/// output has been read.
pub(crate) struct PseudoConsole(HPCON);

fn coordinates([columns, rows]: Size) -> COORD {
    COORD { X: columns.max(1), Y: rows.max(1) }
}

impl PseudoConsole {
    /// With `asks_for_cursor`, its first output is a question that has to be answered.
    pub(crate) fn new(
        size: Size,
        (input, output): (impl AsHandle, impl AsHandle),
        asks_for_cursor: bool,
    ) -> io::Result<Self> {
        let (from, to) = (input.as_handle().as_raw_handle(), output.as_handle().as_raw_handle());
        let (flags, mut console) = (if asks_for_cursor { INHERIT_CURSOR } else { 0 }, 0);
        // SAFETY: both handles stay open during the call, which copies them.
        check_result(unsafe {
            CreatePseudoConsole(coordinates(size), from, to, flags, &mut console)
        })?;
        Ok(Self(console))
    }

    pub(crate) fn resize(&self, size: Size) -> io::Result<()> {
        // SAFETY: the console is open until it is dropped.
        check_result(unsafe { ResizePseudoConsole(self.0, coordinates(size)) })
    }

    pub(super) fn raw(&self) -> HPCON {
        self.0
    }
}

impl Drop for PseudoConsole {
    fn drop(&mut self) {
        // SAFETY: the console is open, and nothing uses it afterwards.
        unsafe { ClosePseudoConsole(self.0) }
    }
}
