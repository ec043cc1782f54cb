//! What the tests need of Windows beyond the standard library.

#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, IntoRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::Duration;

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation, WAIT_OBJECT_0};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_TYPE_DISK, GetFileType, GetShortPathNameW, SYNCHRONIZE,
};
use windows_sys::Win32::System::Console::*;
use windows_sys::Win32::System::LibraryLoader::*;
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_TERMINATE, TerminateProcess, WaitForSingleObject,
};

// SAFETY: the C runtime calls each function in this section once, before `main`. The harness
// would refuse a puppet's arguments, and write to its output.
#[unsafe(link_section = ".CRT$XCU")]
#[used]
static BEFORE_MAIN: extern "C" fn() = crate::puppet::act_if_asked;

#[track_caller]
fn check(succeeded: impl Into<i32>) {
    assert!(succeeded.into() != 0, "{}", io::Error::last_os_error());
}

fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

pub(crate) fn set_variable(name: &str, value: &Path) {
    // SAFETY: on Windows any thread may do this at any time.
    unsafe { std::env::set_var(name, value) };
}

pub(crate) fn load_library(path: &Path) {
    // SAFETY: the name is terminated, and the doubles only change this program's imports.
    check(!unsafe { LoadLibraryW(wide(path).as_ptr()) }.is_null());
}

pub(crate) fn short_path(path: &Path) -> PathBuf {
    let mut units = [0; 260];
    // SAFETY: the name is terminated, and the buffer has the size that is passed.
    let count = unsafe { GetShortPathNameW(wide(path).as_ptr(), units.as_mut_ptr(), 260) };
    String::from_utf16(&units[..count as usize]).unwrap().into()
}

/// The manifest that Windows would read when it starts `program`.
pub(crate) fn manifest(program: &Path) -> String {
    let (first, kind) = (std::ptr::without_provenance(1), std::ptr::without_provenance(24));
    // SAFETY: small numbers stand for a resource's name and kind. The image is never unloaded,
    // and the resource has the size that is given for it.
    unsafe {
        let image = LoadLibraryExW(wide(program).as_ptr(), null_mut(), LOAD_LIBRARY_AS_DATAFILE);
        check(!image.is_null());
        let found = FindResourceW(image, first, kind);
        check(!found.is_null());
        let start = LockResource(LoadResource(image, found)).cast();
        let bytes = std::slice::from_raw_parts(start, SizeofResource(image, found) as usize);
        String::from_utf8_lossy(bytes).into_owned()
    }
}

/// Lets every child inherit `file`, and gives the number that it would have there.
pub(crate) fn leak_to_children(file: &File) -> usize {
    let flag = HANDLE_FLAG_INHERIT;
    // SAFETY: `file` keeps the handle open.
    check(unsafe { SetHandleInformation(file.as_raw_handle(), flag, flag) });
    file.as_raw_handle() as usize
}

/// The file that this process has under the number `handle`, if any.
pub(crate) fn file_numbered(handle: usize) -> Option<&'static File> {
    // SAFETY: the first call only looks the number up, and the file is never closed.
    unsafe {
        let is_file = GetFileType(handle as _) == FILE_TYPE_DISK;
        is_file.then(|| &*Box::leak(Box::new(File::from_raw_handle(handle as _))))
    }
}

/// A process that a test has started, directly or not.
pub(crate) struct Process(OwnedHandle);

impl Process {
    pub(crate) fn open(id: &str) -> Self {
        // SAFETY: the call takes only numbers, and its result is a new handle.
        unsafe {
            let handle = OpenProcess(SYNCHRONIZE | PROCESS_TERMINATE, 0, id.parse().unwrap());
            check(!handle.is_null());
            Self(OwnedHandle::from_raw_handle(handle))
        }
    }

    pub(crate) fn ends_within(&self, limit: Duration) -> bool {
        let limit = limit.as_millis() as u32;
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.0.as_raw_handle(), limit) == WAIT_OBJECT_0 }
    }

    pub(crate) fn kill(&self) {
        // SAFETY: the handle is open.
        unsafe { TerminateProcess(self.0.as_raw_handle(), 9) };
    }
}

/// Has Ctrl-C end this process with 100, and Ctrl-Break with 101.
pub(crate) fn exit_on_interrupt() {
    extern "system" fn handle(event: u32) -> i32 {
        std::process::exit(100 + event.cast_signed())
    }
    // SAFETY: `handle` has the right signature, and any thread may call it.
    check(unsafe { SetConsoleCtrlHandler(Some(handle), 1) });
}

/// This process's console, as the user at it would use it.
pub(crate) struct Console {
    pub(crate) keyboard: File,
    pub(crate) screen: File,
}

impl Console {
    pub(crate) fn open() -> Self {
        // SAFETY: without a routine, the call only stops Ctrl-C from being ignored.
        check(unsafe { SetConsoleCtrlHandler(None, 0) });
        let open = |name| File::options().read(true).write(true).open(name).unwrap();
        Self { keyboard: open("CONIN$"), screen: open("CONOUT$") }
    }

    pub(crate) fn become_standard(self) {
        for (stream, side) in [(STD_INPUT_HANDLE, self.keyboard), (STD_OUTPUT_HANDLE, self.screen)]
        {
            // SAFETY: the handle is given up, and so stays open.
            check(unsafe { SetStdHandle(stream, side.into_raw_handle()) });
        }
    }

    pub(crate) fn interrupt(&self, event: u32) {
        // SAFETY: the call takes only numbers.
        check(unsafe { GenerateConsoleCtrlEvent(event, 0) });
    }

    pub(crate) fn type_in(&self, text: &str) {
        for unit in text.encode_utf16() {
            let character = KEY_EVENT_RECORD_0 { UnicodeChar: unit };
            let key = KEY_EVENT_RECORD {
                bKeyDown: 1,
                wRepeatCount: 1,
                wVirtualKeyCode: if unit == 13 { 13 } else { 0 },
                uChar: character,
                ..Default::default()
            };
            let event = INPUT_RECORD_0 { KeyEvent: key };
            let record = INPUT_RECORD { EventType: KEY_EVENT as u16, Event: event };
            // SAFETY: the handle is open, and there is the one record that is announced.
            check(unsafe { WriteConsoleInputW(self.keyboard.as_raw_handle(), &record, 1, &mut 0) });
        }
    }

    pub(crate) fn has_keys(&self) -> bool {
        let (mut events, mut count) = ([INPUT_RECORD::default(); 64], 0);
        let keyboard = self.keyboard.as_raw_handle();
        // SAFETY: the handle is open, and the array has the length that is passed.
        check(unsafe { PeekConsoleInputW(keyboard, events.as_mut_ptr(), 64, &mut count) });
        events[..count as usize].iter().any(|event| u32::from(event.EventType) == KEY_EVENT)
    }

    pub(crate) fn resize(&self, columns: i16, rows: i16) {
        let window = SMALL_RECT { Left: 0, Top: 0, Right: columns - 1, Bottom: rows - 1 };
        // SAFETY: the handle is open, and `window` is a live local.
        check(unsafe { SetConsoleWindowInfo(self.screen.as_raw_handle(), 1, &window) });
    }

    pub(crate) fn text(&self) -> String {
        let (mut units, mut count) = ([0; 2000], 0);
        let (screen, size) = (self.screen.as_raw_handle(), units.len() as u32);
        // SAFETY: the handle is open, and the buffer has the size that is passed.
        check(unsafe {
            ReadConsoleOutputCharacterW(
                screen,
                units.as_mut_ptr(),
                size,
                COORD::default(),
                &mut count,
            )
        });
        String::from_utf16_lossy(&units[..count as usize])
    }

    pub(crate) fn modes(&self) -> [u32; 2] {
        [&self.keyboard, &self.screen].map(|side| {
            let mut mode = 0;
            // SAFETY: the handle is open, and `mode` is a live local.
            check(unsafe { GetConsoleMode(side.as_raw_handle(), &mut mode) });
            mode
        })
    }
}

/// Wine starts its desktop's shell for whichever process first needs it. Started for a program
/// under test, the shell would hold that one's pipes open for as long as any test runs.
pub(crate) fn start_desktop_shell() {
    #[link(name = "user32")]
    unsafe extern "system" {
        fn GetDesktopWindow() -> *mut std::ffi::c_void;
    }
    static STARTED: std::sync::Once = std::sync::Once::new();
    STARTED.call_once(|| {
        // SAFETY: the call takes nothing, and its result is not used.
        unsafe { GetDesktopWindow() };
    });
}
