//! What a supervised call asks for, whichever system call it came by. Addresses are in the
//! caller's memory.

use crate::sys::ipc::IpcKind;

/// A path argument.
#[derive(Clone, Copy, Debug)]
pub(super) struct Named {
    /// The descriptor that a relative path starts from.
    pub(super) folder: i32,
    pub(super) text: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Subject {
    /// With `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH` as they apply.
    Path(Named, i32),
    Descriptor(i32),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum NewEntry {
    Folder { mode: u32 },
    Node { mode: u32, device: u32 },
    Link { text: u64 },
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    Mode(u32),
    Owner(u32, u32),
    /// Two times, or none for the present.
    Times(u64, Precision),
    Length(i64),
    SetAttribute {
        name: u64,
        value: u64,
        size: u64,
        flags: u32,
    },
    RemoveAttribute {
        name: u64,
    },
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "the older calls are x86's"))]
pub(super) enum Precision {
    Seconds,
    Microseconds,
    Nanoseconds,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Signalling {
    /// `F_SETFL`, with `O_ASYNC` among these.
    Flags(u32),
    /// `FIOASYNC`, with the address of an `int`.
    Switch(u64),
}

/// A range of the caller's memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub(super) start: u64,
    pub(super) length: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Message {
    Plain {
        data: Span,
        address: Span,
    },
    /// A `msghdr`.
    Header(u64),
    /// An array of `mmsghdr`.
    Batch {
        first: u64,
        count: u32,
    },
}

/// Where a received message and its sender's address are to go.
#[derive(Clone, Copy, Debug)]
pub(super) enum Inbox {
    Plain {
        data: Span,
        sender: u64,
        sender_length: u64,
    },
    /// A `msghdr`.
    Header(u64),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Operation {
    Open {
        at: Named,
        flags: u32,
        mode: u32,
    },
    /// `openat2`, whose flags are in memory.
    OpenAsDescribed {
        at: Named,
        how: Span,
    },
    Make(Named, NewEntry),
    Remove(Named, i32),
    Rename {
        from: Named,
        to: Named,
        flags: u32,
    },
    HardLink {
        from: Named,
        to: Named,
        flags: i32,
    },
    Change(Subject, Change),
    /// `access` with `W_OK`, and its `AT_` flags.
    AskAboutWriting(Named, i32),
    SetUmask,
    NewSocket {
        family: i32,
        kind: i32,
        protocol: i32,
    },
    Bind(i32, Span),
    Listen(i32),
    Connect(i32, Span),
    Send(i32, Message, i32),
    Receive(i32, Inbox),
    /// `kill`, which may name a group.
    Kill {
        process: i32,
        signal: i32,
    },
    /// Any other call that acts on one process or thread.
    Affect(i32),
    /// Starting a process or a thread.
    Multiply,
    /// `fallocate`, for this many bytes.
    Reserve(u64),
    /// `tcsetpgrp`.
    SetForeground {
        terminal: i32,
        group: u64,
    },
    /// Asking for a signal whenever a file has input.
    SetSignalling {
        file: i32,
        request: Signalling,
    },
    /// `sigaction`, with the address of a new action.
    SetSignalAction {
        signal: i32,
        action: u64,
    },
    /// `ptrace`, to trace this thread.
    AttachDebugger(i32),
    /// `ptrace`, to be traced by one's parent.
    InviteDebugger,
    GetIpc {
        kind: IpcKind,
        key: i32,
        size: u64,
        flags: i32,
    },
    UseIpc(IpcKind, i32),
    /// `landlock_restrict_self`.
    Restrict {
        ruleset: i32,
    },
    /// A nested run's terms, or nothing if it only asks whether a supervisor is there.
    HandOver(Span),
}
