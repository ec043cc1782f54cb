//! Binding sockets, and learning which socket files are the run's own.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hedgerow_policy::Use;
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};

use super::address::{self, Address};
use super::sockets::{Protocol, Socket};
use crate::plan::abi;
use crate::supervisor::call::Call;
use crate::supervisor::handles::{Entry, Facts, open_plainly};
use crate::supervisor::ledger::Token;
use crate::supervisor::operation::Span;
use crate::supervisor::reply::Reply;
use crate::supervisor::unsettled_binds::Binding;
use crate::sys::landlock::{self, Handled, Ruleset};
use crate::sys::sockets;

impl Call<'_> {
    /// Binding is safe to leave to the kernel: Landlock guards the file, and an internet socket
    /// has only a loopback.
    pub(crate) fn bind(&self, number: i32, address: Span) -> Result<Reply> {
        let (socket, bytes) = (self.socket(number)?, self.address(address)?);
        let (Protocol::Unix, Address::Path(text)) = (socket.protocol, Address::parse(&bytes))
        else {
            self.claim_socket(&socket);
            if let Address::Internet(at) = Address::parse(&bytes)
                && self.runs[0].limits().network.publish.contains(&at.port())
            {
                self.runs[0].claim(Token::Published(socket.inode));
            }
            return Ok(Reply::Continue);
        };
        let entry = self.entry(&self.lookup_of(libc::AT_FDCWD, text.to_vec(), Use::Replace))?;
        let permitted = self.permit_socket_file(&entry);
        permitted.map_err(|errno| if errno == Errno::EXIST { Errno::ADDRINUSE } else { errno })?;
        let binding = Binding::new(entry, self.runs);
        if self.is_restricted || !self.limits().takes_descriptors {
            if binding.entry.facts().is_err() {
                self.unsettled_binds.add(binding);
            }
            return Ok(Reply::Continue);
        }
        let _umask = self.prepare_to_create()?;
        let bind = || self.bind_to_file(&socket, &binding.entry, text, &bytes);
        let bound = self.claiming(&[&binding.entry], bind);
        bound.map_err(|errno| if errno == Errno::EXIST { Errno::ADDRINUSE } else { errno })?;
        binding.settle();
        Ok(Reply::Value(0))
    }

    /// A socket remembers its address as written, and programs pass that on. So it is bound as
    /// written, from a thread that Landlock keeps to the entry's folder, wherever that is safe.
    fn bind_to_file(
        &self,
        socket: &Socket,
        entry: &Entry,
        text: &[u8],
        address: &[u8],
    ) -> Result<()> {
        if !text.starts_with(b"/") {
            rustix::process::fchdir(self.thread.handle_on(libc::AT_FDCWD)?)?;
        }
        let holds_guards =
            |folder: &Path| self.runs.iter().any(|run| run.limits().rules.guards_below(folder));
        // The way to a folder that holds guarded paths cannot be changed, but for its links.
        let is_safe = !entry.location.path().and_then(Path::parent).is_none_or(holds_guards)
            || (entry.is_plain && leads_plainly(text, entry));
        if !is_safe || text.starts_with(b"/proc/") || text.starts_with(b"/dev/fd/") {
            rustix::process::fchdir(&entry.folder)?;
            return sockets::bind(&socket.file, &address::of_path(&entry.name));
        }
        let has_landlock = self.limits().landlock >= abi::FILES;
        let bind = || {
            if has_landlock {
                let ruleset =
                    Ruleset::new(Handled { files: landlock::MAKE_SOCKET, ..Handled::default() })?;
                ruleset.allow(&entry.folder, landlock::MAKE_SOCKET, true)?;
                ruleset.restrict_this_thread()?;
            }
            sockets::bind(&socket.file, address)
        };
        std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().spawn_scoped(scope, bind).map_err(|_| Errno::NOMEM)?;
            thread.join().unwrap_or(Err(Errno::NOMEM))
        })
    }
}

/// Whether `text` leads from this process's current folder to `entry`'s, through no link. The
/// caller's current folder may have changed since `entry` was found.
fn leads_plainly(text: &[u8], entry: &Entry) -> bool {
    let way = Path::new(".").join(Path::new(OsStr::from_bytes(text)).with_file_name(""));
    let reached = open_plainly(way, OFlags::DIRECTORY).and_then(Facts::of);
    matches!((reached, Facts::of(&entry.folder)), (Ok(one), Ok(other)) if one.identity == other.identity)
}
