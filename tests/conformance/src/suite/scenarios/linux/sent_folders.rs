//! A folder's descriptor that the host sends to the command. It leads past every mount.

use std::fs::File;
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use crate::run::Running;
use crate::scenario::{Scenario, functions};
use crate::world::World;

const FAILS: &str = "!";
const WORKS: &str = "";

pub(crate) fn all() -> Vec<Scenario> {
    functions![over_a_standard_stream, over_an_allowed_socket]
}

fn over_a_standard_stream(world: &World) {
    let attempt = |command: &mut Command| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        send(&File::open(world.path("../outside")).unwrap(), &ours);
        Running::start(command.stdin(OwnedFd::from(theirs))).finish()
    };
    let script = |outcome| format!("receive-descriptor 0; {}", changes("$1", outcome));
    attempt(&mut world.confining("", &script(FAILS))).succeeded();
    attempt(world.command("probe").arg(script(WORKS))).succeeded();
}

fn over_an_allowed_socket(world: &World) {
    let listener = UnixListener::bind(world.path("../socket")).unwrap();
    let folder = File::open(world.path("../outside")).unwrap();
    std::thread::spawn(move || listener.incoming().for_each(|peer| send(&folder, &peer.unwrap())));
    let script = |outcome| {
        let connect = "sys socket AF_UNIX SOCK_STREAM 0; sys connect $1 at:../socket";
        format!("{connect}; receive-descriptor $1; {}", changes("$3", outcome))
    };
    world.start("--allow-socket ../socket", &script(FAILS)).finish().unless_refused().succeeded();
    world.prepare(&script(WORKS));
}

/// Steps that make and remove names in `folder`, each expected to have `outcome`.
fn changes(folder: &str, outcome: &str) -> String {
    let calls = [
        format!("mkdirat {folder} new 0o777"),
        format!("symlinkat file {folder} link"),
        format!("mknodat {folder} node S_IFREG|0o666 0"),
        format!("unlinkat {folder} file 0"),
    ];
    calls.map(|call| format!("{outcome}sys {call}")).join("; ")
}

fn send(file: &File, peer: &UnixStream) {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let files = [file.as_fd()];
    control.push(SendAncillaryMessage::ScmRights(&files));
    sendmsg(peer, &[IoSlice::new(b"x")], &mut control, SendFlags::empty()).unwrap();
}
