//! How overlapping runs tell each other of their sockets.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use super::handles::Facts;
use crate::plan::{Permissions, number_for};

/// Stands for a socket, or for the file that one is bound to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Token {
    /// One on the loopback, by its inode. Every overlapping run may reach it.
    Internet(u64),
    /// One whose port the run publishes, by its inode.
    Published(u64),
    /// A Unix socket. Those of `tmux` and of build daemons run whatever they are sent, so only
    /// a run that has all of its owner's permissions may reach it.
    Unix(u64),
}

impl Token {
    /// The time of birth tells the file from a later one that has its inode.
    pub(super) fn of_file(facts: &Facts) -> Self {
        Self::Unix(number_for((facts.identity, facts.born)))
    }
}

const INTERNET: u64 = 0;
const PUBLISHED: u64 = 1;
const UNIX: u64 = 2;
const GIVEN: u64 = 3;
const WITHHELD: u64 = 4;

/// A kind, the number for its author's permissions, and a value.
type Entry = [u64; 3];

/// A file of entries. Nothing in it outlives the runs, so the format needs no version.
pub(crate) struct Ledger {
    pub(crate) file: File,
    read_up_to: u64,
    permissions: Permissions,
    has_told_permissions: bool,
    authors: HashMap<u64, Permissions>,
}

impl Ledger {
    pub(crate) fn new(file: File, permissions: Permissions) -> Self {
        Self {
            file,
            read_up_to: 0,
            permissions,
            has_told_permissions: false,
            authors: HashMap::new(),
        }
    }

    pub(super) fn add(&mut self, token: Token) {
        let mut entries = Vec::new();
        if matches!(token, Token::Unix(_)) && !self.has_told_permissions {
            entries.extend(self.permissions.given.iter().map(|one| (GIVEN, *one)));
            entries.extend(self.permissions.withheld.iter().map(|one| (WITHHELD, *one)));
        }
        entries.push(match token {
            Token::Internet(number) => (INTERNET, number),
            Token::Published(number) => (PUBLISHED, number),
            Token::Unix(number) => (UNIX, number),
        });
        let author = number_for(&self.permissions);
        let numbers = entries.iter().flat_map(|&(kind, value)| [kind, author, value]);
        // On a full disk, other runs do not get to use this socket.
        let is_written =
            self.file.write_all(&numbers.flat_map(u64::to_ne_bytes).collect::<Vec<_>>()).is_ok();
        self.has_told_permissions |= is_written && matches!(token, Token::Unix(_));
    }

    /// The sockets that this run may reach, of those added since the last call.
    pub(super) fn news(&mut self) -> Vec<Token> {
        let mut tokens = Vec::new();
        while let Some([kind, author, value]) = self.next_entry() {
            let theirs = self.authors.entry(author).or_default();
            match kind {
                INTERNET => tokens.push(Token::Internet(value)),
                PUBLISHED => tokens.push(Token::Published(value)),
                UNIX if self.permissions.cover(theirs) => tokens.push(Token::Unix(value)),
                GIVEN if !theirs.given.contains(&value) => theirs.given.push(value),
                WITHHELD if !theirs.withheld.contains(&value) => theirs.withheld.push(value),
                _ => {}
            }
        }
        tokens
    }

    fn next_entry(&mut self) -> Option<Entry> {
        let mut bytes = [[0; 8]; 3];
        self.file.read_exact_at(bytes.as_flattened_mut(), self.read_up_to).ok()?;
        self.read_up_to += size_of::<Entry>() as u64;
        Some(bytes.map(u64::from_ne_bytes))
    }
}
