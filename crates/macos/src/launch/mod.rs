//! Starting a command. Three helpers, each the caller's own executable run again, do what a
//! library may not do in its caller's process:
//!
//! ```text
//! caller ─┬─ parent ── sandbox-exec, then starter, then the command
//!         └─ sweeper ─ log stream
//! ```

mod helper;
mod log;
mod members;
mod parent;
mod running;
pub(crate) mod shared_folders;
mod starter;
mod surroundings;
mod sweeper;
mod takeover;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;

use hedgerow_policy::launch::{Ask, Launched, Request, Tree};
use hedgerow_policy::text::{printable, shown};
use hedgerow_policy::{Backend, DenialLog, Error, Mode, Policy, Reason, Result};
use hedgerow_proxy::Proxy;
use hedgerow_unix::{channel, reexecution};
use tempfile::NamedTempFile;

use self::helper::failed;
use self::log::Reader;
use self::members::Mark;
use self::parent::Parent;
use self::sweeper::Sweeper;
use crate::sbpl::Tag;
use crate::{plan, profile};

/// What a launch uses of the system, and tests replace.
pub(crate) struct System {
    pub(crate) sandbox_exec: PathBuf,
    pub(crate) log: PathBuf,
    /// The temp and cache folders that all the user's programs share.
    pub(crate) shared_folders: Vec<(PathBuf, Reason)>,
}

#[cfg(target_os = "macos")]
impl System {
    /// Never from `PATH`, which a workspace may have a say in.
    pub(crate) fn real() -> Self {
        Self {
            sandbox_exec: "/usr/bin/sandbox-exec".into(),
            log: "/usr/bin/log".into(),
            shared_folders: crate::sys::darwin_folders(),
        }
    }
}

/// Starts a command under its policy.
#[cfg(target_os = "macos")]
pub fn launch(request: Request) -> Result<Launched> {
    launch_with(&System::real(), request)
}

/// Fails inside a sandbox, where every other step would fail with a less helpful message.
#[cfg(target_os = "macos")]
pub fn refuse_if_nested() -> Result<()> {
    if crate::sys::is_sandboxed() { Err(nested()) } else { Ok(()) }
}

fn nested() -> Error {
    Error::refused(
        "this process is already in a sandbox, and macOS does not nest them",
        "run the command as it is, under the outer limits, or turn the outer sandbox off",
    )
}

pub(crate) fn launch_with(system: &System, request: Request) -> Result<Launched> {
    let Request { mut policy, program, arguments, current_dir, streams, .. } = request;
    let guarantees = policy.settle(plan::guarantees(&policy)?)?;
    let descriptors = surroundings::descriptors(streams, &policy.keep_fds)?;
    let executable = reexecution::executable()?;
    let mark = Mark { tag: new_tag()?, is_confined: !policy.is_unconfined() };
    let proxy = start_proxy(&mut policy, &request.denials, request.ask)?;
    surroundings::complete(&mut policy, &executable, mark.tag);
    if policy.mode != Mode::DangerFullAccess {
        shared_folders::add_own(&mut policy, &system.shared_folders)?;
    }

    let mut chain = Vec::new();
    let mut profile_file = None;
    if mark.is_confined {
        let profile = profile::build(&policy, mark.tag, &surroundings::outputs(&descriptors))?;
        let file = profile_file.insert(private_file(&policy, &profile.lines().join("\n"))?);
        chain.extend([system.sandbox_exec.clone().into(), "-f".into(), file.path().into()]);
        chain.extend(profile.parameters().map(|value| OsString::from_iter(["-D".into(), value])));
        chain.push("--".into());
    }
    chain.push(executable.into());

    let log =
        mark.is_confined.then(|| Reader::new(&system.log, mark.tag, &policy, request.denials));
    let sweeper = Sweeper::start(mark, log)?;
    let complaints = tempfile::tempfile().map_err(failed("make a temporary file"))?;
    let (to_starter, starters_end) = channel::pair().map_err(failed("make a socket"))?;
    let job = parent::Job { mark, chain, timeout: policy.timeout };
    let parent = Parent::start(&job, starters_end.into(), &complaints)?;
    let tree = running::watch(parent, sweeper, proxy, request.on_stop)?;

    let command = starter::Job { program, arguments, current_dir, environment: policy.environment };
    match starter::hand_over(to_starter, &command, descriptors) {
        Ok(None) => {}
        Ok(Some(refusal)) => return tree.wait().and(Err(refusal)),
        // The time limit may pass even before the command starts.
        Err(_) if tree.wait()?.timed_out => {}
        Err(source) => return Err(explain_early_end(complaints, source)),
    }
    Ok(Launched { backend: Backend::Seatbelt, guarantees, tree })
}

fn new_tag() -> Result<Tag> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(io::Error::other).map_err(failed("name the run"))?;
    Ok(Tag(u128::from_ne_bytes(bytes)))
}

fn start_proxy(policy: &mut Policy, log: &DenialLog, ask: Option<Ask>) -> Result<Option<Proxy>> {
    if policy.network.open {
        return Ok(None);
    }
    let proxy = Proxy::new(&policy.network, &std::env::vars_os().collect(), log.clone(), ask);
    let endpoint = proxy.listen().map_err(failed("start the proxy"))?;
    hedgerow_proxy::environment(&policy.network, &endpoint, &mut policy.environment);
    Ok(Some(proxy))
}

/// A file that no confined command can read or change, removed on drop.
fn private_file(policy: &Policy, content: &str) -> Result<NamedTempFile> {
    let folder = policy.folders.runs();
    let write = || {
        std::fs::create_dir_all(&folder)?;
        let mut file = NamedTempFile::new_in(&folder)?;
        file.write_all(content.as_bytes()).map(|()| file)
    };
    write().map_err(|source| Error::system(format_args!("write in {}", shown(&folder)), source))
}

/// Why the starter never ran, from what `sandbox-exec` or the parent wrote instead.
fn explain_early_end(mut complaints: File, source: io::Error) -> Error {
    let mut said = Vec::new();
    if complaints.rewind().and_then(|()| complaints.read_to_end(&mut said)).unwrap_or(0) == 0 {
        return Error::system("start the command", source);
    }
    let said = printable(String::from_utf8_lossy(&said).trim());
    if said.contains("sandbox_apply: Operation not permitted") {
        return nested();
    }
    Error::system("enter the sandbox", io::Error::other(said)).with_remedy(
        "see the profile with `hedgerow plan`; if it has thousands of paths, name fewer",
    )
}
