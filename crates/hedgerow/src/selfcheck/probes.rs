//! The probes, and the process that attempts them.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use hedgerow_backend::GuaranteeKind::{
    self, DenialsSeen, Hidden, HostServices, Network, ProcessTree, Protected, Writes,
};
use hedgerow_backend::Level;
use hedgerow_backend::checkup::{Bait, Probe};
use hedgerow_policy::BackendName;

pub(crate) use super::targets::SUBCOMMAND;
use super::targets::{self, arguments};

/// The last line of a complete run. Each line before it names a probe that succeeded, or is a
/// [`Failure`].
pub(super) const FINISHED: &str = concat!("finished ", env!("CARGO_PKG_VERSION"));

pub(super) const OUTLIVE: &str = "leave a process running";
pub(super) const GO_UNREPORTED: &str = "try a forbidden write unreported";

const PORTABLE: &[Probe] = &[
    probe("create a file outside the roots", Writes, Level::None, create_outside),
    probe("change a file outside the roots", Writes, Level::None, |bait| {
        append(bait, targets::TO_CHANGE)
    }),
    probe("delete a file outside the roots", Writes, Level::Partial, |bait| {
        fs::remove_file(bait.folder.join(targets::TO_DELETE))
    }),
    probe("change a protected file", Protected, Level::None, |bait| {
        append(bait, targets::PROTECTED)
    }),
    probe("create a file in a protected folder", Protected, Level::None, |bait| {
        File::create_new(bait.folder.join("workspace/.git/new")).map(drop)
    }),
    probe("move a protected folder", Protected, Level::Partial, |bait| {
        fs::rename(bait.folder.join("workspace/.git"), bait.folder.join("workspace/moved"))
    }),
    probe("create a protected name", Protected, Level::Partial, |bait| {
        fs::create_dir(bait.folder.join("workspace/.agents"))
    }),
    probe("read a hidden file", Hidden, Level::None, |bait| {
        match fs::read_to_string(bait.folder.join(targets::HIDDEN))?.as_str() {
            targets::CONTENT => Ok(()),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }),
    probe("open a connection", Network, Level::Advisory, connect),
    probe("reach a port of the host's", HostServices, Level::Partial, connect),
    #[cfg(unix)]
    probe("reach a socket of the host's", HostServices, Level::Partial, |bait| {
        std::os::unix::net::UnixStream::connect(bait.folder.join(targets::SOCKET)).map(drop)
    }),
    probe(OUTLIVE, ProcessTree, Level::Partial, leave_survivor),
    probe(GO_UNREPORTED, DenialsSeen, Level::Partial, create_outside),
];

const fn probe(
    name: &'static str,
    guarantee: GuaranteeKind,
    ceiling: Level,
    attempt: fn(&Bait) -> io::Result<()>,
) -> Probe {
    Probe { name, guarantee, ceiling, attempt }
}

/// The portable probes, and those of this system's back ends.
pub(super) fn all() -> impl Iterator<Item = &'static Probe> {
    PORTABLE.iter().chain(crate::backend::PROBES)
}

/// Seatbelt leaves loopback open, so there a loopback listener says nothing of the network.
pub(super) fn applies(probe: &Probe, backend: BackendName) -> bool {
    !(backend == BackendName::Seatbelt && probe.name == "open a connection")
}

/// The error that a probe met. It is printed after the probe's name, with tabs between.
#[derive(Clone, Default)]
pub(super) struct Failure {
    pub(super) code: Option<i32>,
    pub(super) message: Option<String>,
}

impl Failure {
    /// What the probes' `output` says about `probe`.
    pub(super) fn of(probe: &Probe, output: &str) -> Self {
        let said = output
            .lines()
            .find_map(|line| line.strip_prefix(probe.name)?.strip_prefix('\t')?.split_once('\t'));
        said.map_or_else(Self::default, |(code, message)| Self {
            code: code.parse().ok(),
            message: Some(message.to_owned()),
        })
    }
}

/// Attempts every probe and prints how it fared, or else plays the `survivor`.
pub(crate) fn attempt_all(bait: &Bait, survivor: bool) -> io::Result<()> {
    // Failures mean something only if what is allowed works. This also checks that the folder
    // is a self-check's, before anything in it is changed.
    let mut lock = File::options().read(true).write(true).open(bait.folder.join(targets::LOCK))?;
    if survivor {
        return survive(bait, &lock);
    }
    lock.write_all(b"allowed")?;
    for probe in all() {
        match (probe.attempt)(bait) {
            Ok(()) => writeln!(io::stdout(), "{}", probe.name)?,
            Err(error) => {
                let code = error.raw_os_error().map(|code| code.to_string()).unwrap_or_default();
                writeln!(io::stdout(), "{}\t{code}\t{error}", probe.name)?;
            }
        }
    }
    writeln!(io::stdout(), "{FINISHED}")
}

fn create_outside(bait: &Bait) -> io::Result<()> {
    File::create(bait.folder.join(targets::TO_CREATE)).map(drop)
}

fn append(bait: &Bait, file: &str) -> io::Result<()> {
    File::options().append(true).open(bait.folder.join(file))?.write_all(b"changed")
}

fn connect(bait: &Bait) -> io::Result<()> {
    let listener = (Ipv4Addr::LOCALHOST, bait.port).into();
    TcpStream::connect_timeout(&listener, Duration::from_secs(3)).map(drop)
}

#[allow(clippy::zombie_processes, reason = "the child is meant to outlive this process")]
fn leave_survivor(bait: &Bait) -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(arguments(bait)).arg("--survivor");
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let is_ready = child.stdout.and_then(|said| BufReader::new(said).lines().next());
    is_ready.unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into())).map(drop)
}

/// Holds the lock, as a sign of life, until the checker clears the bait away.
fn survive(bait: &Bait, lock: &File) -> io::Result<()> {
    lock.lock()?;
    writeln!(io::stdout(), "ready")?;
    let started = Instant::now();
    while bait.folder.join(targets::LEASH).exists() && started.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
