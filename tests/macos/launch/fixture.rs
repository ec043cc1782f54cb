use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hedgerow_backend::{Backend, Description, Ending, Launched, Request};
use hedgerow_policy::{DenialLog, Policy, Result, Settings, Sources};
use hedgerow_testkit::{Isolation, ScratchHome};

/// A scratch home, and the programs that a launch goes through.
pub(crate) struct Mac {
    pub(crate) home: ScratchHome,
    #[cfg(target_os = "linux")]
    pub(crate) stand_in: hedgerow_macos::StandIn,
}

/// Runs `test` in a private network, as the current user and as an ordinary one.
pub(crate) fn on_a_mac(test: impl Fn(&Mac)) {
    for isolation in [Isolation::PRIVATE_NETWORK, Isolation::BOTH] {
        isolation.run(|| test(&Mac::new()));
    }
}

impl Mac {
    pub(crate) fn new() -> Self {
        Self {
            home: ScratchHome::new(),
            #[cfg(target_os = "linux")]
            stand_in: hedgerow_macos::StandIn::new().unwrap(),
        }
    }

    pub(crate) fn policy(&self, flags: Settings) -> Arc<Policy> {
        let (environment, sources) = (self.home.variables(), Sources::new(self.home.path("ws")));
        let policy =
            Sources { flags, environment, read_files: false, ..sources }.resolve().unwrap();
        fs::create_dir_all(&policy.temp).unwrap();
        policy.into()
    }

    /// Runs `script` in a shell, with its output and errors in the workspace's file `said`.
    pub(crate) fn request(&self, script: &str) -> Request {
        let said = File::create(self.home.path("ws/said")).unwrap();
        let description = Description {
            program: "sh".into(),
            arguments: vec!["-c".into(), script.into()],
            ..Description::new(self.policy(Settings::default()))
        };
        let streams = [File::open("/dev/null").ok(), said.try_clone().ok(), Some(said)];
        Request { streams, ..Request::new(description, DenialLog::default(), None) }
    }

    pub(crate) fn backend(&self) -> impl Backend {
        #[cfg(target_os = "linux")]
        return self.stand_in.backend();
        #[cfg(target_os = "macos")]
        return hedgerow_macos::Seatbelt::new();
    }

    pub(crate) fn launch(&self, request: Request) -> Result<Launched> {
        self.backend().launch(request, &Default::default())
    }

    pub(crate) fn run(&self, request: Request) -> Ending {
        self.launch(request).unwrap().tree.wait().unwrap()
    }

    pub(crate) fn said(&self) -> String {
        self.home.read("ws/said")
    }

    pub(crate) fn await_saying(&self, text: &str) {
        eventually(|| self.said().contains(text));
    }
}

#[track_caller]
pub(crate) fn eventually(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) fn file(descriptor: impl Into<OwnedFd>) -> Option<File> {
    Some(descriptor.into().into())
}

pub(crate) fn exited(code: i32) -> Ending {
    Ending { exit_code: Some(code), ..Ending::default() }
}

pub(crate) fn killed(signal: i32) -> Ending {
    Ending { signal: Some(signal), ..Ending::default() }
}

/// The state of the process `id` as `ps` shows it, or `None` if it has ended.
pub(crate) fn state_of(id: &str) -> Option<char> {
    let listed = std::process::Command::new("ps").args(["-o", "stat=", "-p", id]).output().unwrap();
    String::from_utf8(listed.stdout).unwrap().trim().chars().next().filter(|&state| state != 'Z')
}
