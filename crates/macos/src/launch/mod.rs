//! Starting a command. Three helpers, each the caller's own executable run again, do what a
//! library may not do in its caller's process:
//!
//! ```text
//! caller ─┬─ parent ── sandbox-exec, then starter, then the command
//!         └─ sweeper ─ log stream
//! ```

mod descriptors;
mod gauge;
mod helper;
mod log;
mod members;
mod parent;
mod running;
mod starter;
mod sweeper;
mod takeover;

use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Seek, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::DirBuilderExt;

use hedgerow_backend::{Blank, Description, Launched, Request, Tree};
use hedgerow_policy::text::{printable, shown};
use hedgerow_policy::{Access, BackendName, Entry, Error, Policy, Result};
use hedgerow_unix::{channel, reexecution};
use tempfile::NamedTempFile;

use self::helper::failed;
use self::log::Reader;
use self::members::Mark;
use self::parent::Parent;
use self::sweeper::Sweeper;
use crate::plan::Plan;
use crate::profile;
use crate::sbpl::Tag;
use crate::system::System;

pub(crate) fn nested() -> Error {
    Error::refused(
        "this process is already in a sandbox, and macOS does not nest them",
        "run the command as it is, under the outer limits, or turn the outer sandbox off",
    )
}

pub(crate) fn launch(system: &System, request: Request) -> Result<Launched> {
    let Plan { rules, mut environment, own_folders, guarantees } =
        Plan::new(&request.description, system)?;
    request.listen(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)), &mut environment)?;
    let Description { policy, program, arguments, current_dir, timeout, .. } = request.description;
    let descriptors = descriptors::inherited(request.streams, &policy.keep_fds)?;
    let executable = reexecution::executable()?;
    let mark = Mark { tag: new_tag()?, is_confined: !policy.is_unconfined() };
    Blank::RunTag.fill(&mut environment, mark.tag);
    for folder in own_folders {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        made.map_err(|source| Error::system(format_args!("make {}", shown(&folder)), source))?;
    }

    let mut chain = Vec::new();
    let mut profile_file = None;
    if mark.is_confined {
        let profile =
            profile::build(&policy, &rules, mark.tag, &descriptors::outputs(&descriptors))?;
        let file = profile_file.insert(private_file(&policy, &profile.lines().join("\n"))?);
        chain.extend([system.sandbox_exec.clone().into(), "-f".into(), file.path().into()]);
        chain.extend(profile.parameters().map(|value| OsString::from_iter(["-D".into(), value])));
        chain.push("--".into());
    }
    chain.push(executable.into());

    let roots =
        rules.iter().filter(|rule| rule.access == Access::Write && rule.entry != Entry::File);
    let outputs = descriptors::outputs(&descriptors);
    let beside_outputs = outputs.iter().filter(|it| it.is_file()).filter_map(|it| it.parent());
    let disks = roots.map(|root| &*root.path).chain(beside_outputs).map(Into::into).collect();
    let log = mark.is_confined.then(|| Reader::new(&system.log, mark.tag, rules, request.denials));
    let sweeper = Sweeper::start(mark, log)?;
    let complaints = tempfile::tempfile().map_err(failed("make a temporary file"))?;
    let (to_starter, starters_end) = channel::pair().map_err(failed("make a socket"))?;
    let job = parent::Job { mark, chain, timeout, budget: policy.budget.iter().collect(), disks };
    let parent = Parent::start(&job, starters_end.into(), &complaints)?;
    let tree = running::watch(parent, sweeper, request.proxy, request.meter, request.on_stop)?;

    let command = starter::Job { program, arguments, current_dir, environment };
    match starter::hand_over(to_starter, &command, descriptors) {
        Ok(None) => {}
        Ok(Some(refusal)) => return tree.wait().and(Err(refusal)),
        // The time limit may pass even before the command starts.
        Err(_) if tree.wait()?.timed_out => {}
        Err(source) => return Err(explain_early_end(complaints, source)),
    }
    Ok(Launched { backend: BackendName::Seatbelt, guarantees, tree })
}

fn new_tag() -> Result<Tag> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(io::Error::other).map_err(failed("name the run"))?;
    Ok(Tag(u128::from_ne_bytes(bytes)))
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
