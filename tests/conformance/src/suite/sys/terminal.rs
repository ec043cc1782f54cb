//! A pseudo-terminal, with the scenario at the keyboard.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use hedgerow_testkit::PATIENCE;

use super::checked;
use crate::run::Running;
use crate::world::World;

pub(crate) struct Terminal {
    keyboard: File,
    screen: Arc<Mutex<String>>,
    _shell: Running,
}

impl Terminal {
    /// Runs `job` in the foreground, under a probe that acts as the shell and then takes the
    /// steps `afterwards`.
    pub(crate) fn run(world: &World, job: &Command, afterwards: &str) -> Self {
        let (keyboard, device) = open();
        let mut shell = world.command("probe");
        shell.arg(format!("job; {afterwards}")).arg(job.get_program()).args(job.get_args());
        shell.stdin(device.try_clone().unwrap()).stdout(device.try_clone().unwrap()).stderr(device);
        // SAFETY: both calls are async-signal-safe and take no pointer.
        unsafe {
            shell.pre_exec(|| {
                checked(libc::setsid())?;
                checked(libc::ioctl(0, libc::TIOCSCTTY as _, 0)).map(drop)
            })
        };
        let screen = Arc::new(Mutex::new(String::new()));
        let (mut output, shown) = (keyboard.try_clone().unwrap(), Arc::clone(&screen));
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&bytes[..count]));
            }
        });
        Self { keyboard, screen, _shell: Running::start(&mut shell) }
    }

    pub(crate) fn press(&self, keys: &str) {
        (&self.keyboard).write_all(keys.as_bytes()).unwrap();
    }

    pub(crate) fn resize(&self, columns: u16, rows: u16) {
        let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the request reads one `winsize`.
        checked(unsafe { libc::ioctl(self.keyboard.as_raw_fd(), libc::TIOCSWINSZ, &size) })
            .unwrap();
    }

    /// Waits until `text` has been shown, and returns all that has.
    #[track_caller]
    pub(crate) fn shows(&self, text: &str) -> String {
        self.shows_after("", text)
    }

    #[track_caller]
    pub(crate) fn shows_after(&self, earlier: &str, text: &str) -> String {
        let started = Instant::now();
        loop {
            let screen = self.screen.lock().unwrap().replace('\r', "");
            if screen.split_once(earlier).is_some_and(|(_, rest)| rest.contains(text)) {
                return screen;
            }
            assert!(started.elapsed() < PATIENCE, "no {text:?} in {screen:?}");
            crate::world::pause(started);
        }
    }
}

/// The controlling side and the device.
fn open() -> (File, File) {
    let mut ends = [0; 2];
    let [keyboard, device] = &mut ends;
    // SAFETY: the call writes two descriptors, and accepts null for the rest.
    checked(unsafe { libc::openpty(keyboard, device, null_mut(), null_mut(), null_mut()) })
        .unwrap();
    // SAFETY: each descriptor is new, so nothing else owns it. Unlike it, a clone closes on exec.
    ends.map(|end| unsafe { File::from_raw_fd(end) }.try_clone().unwrap()).into()
}
