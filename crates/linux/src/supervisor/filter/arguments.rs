//! Reading a call's six registers.

use libc::AT_FDCWD;

use crate::supervisor::operation::{Change, Named, Operation as Op, Precision, Span, Subject};

#[derive(Clone, Copy)]
pub(crate) struct Arguments(pub(crate) [u64; 6]);

impl Arguments {
    pub(super) fn int(self, index: usize) -> i32 {
        self.0[index] as i32
    }

    pub(super) fn unsigned(self, index: usize) -> u32 {
        self.0[index] as u32
    }

    pub(super) fn path(self, index: usize) -> Named {
        Named { folder: AT_FDCWD, text: self.0[index] }
    }

    pub(super) fn path_at(self, index: usize) -> Named {
        Named { folder: self.int(index), text: self.0[index + 1] }
    }

    pub(super) fn span(self, index: usize) -> Span {
        Span { start: self.0[index], length: self.0[index + 1] }
    }

    pub(super) fn address(self, index: usize) -> Span {
        Span { start: self.0[index], length: self.unsigned(index + 1).into() }
    }

    pub(super) fn on_path(self, flags: i32, change: Change) -> Op {
        Op::Change(Subject::Path(self.path(0), flags), change)
    }

    pub(super) fn on_path_at(self, flags: i32, change: Change) -> Op {
        Op::Change(Subject::Path(self.path_at(0), flags), change)
    }

    pub(super) fn on_descriptor(self, change: Change) -> Op {
        Op::Change(Subject::Descriptor(self.int(0)), change)
    }

    pub(super) fn owner(self, index: usize) -> Change {
        Change::Owner(self.unsigned(index), self.unsigned(index + 1))
    }

    pub(super) fn attribute(self) -> Change {
        Change::SetAttribute {
            name: self.0[1],
            value: self.0[2],
            size: self.0[3],
            flags: self.unsigned(4),
        }
    }

    /// With no path, these calls mean the descriptor itself.
    pub(super) fn times_at(self, flags: i32, precision: Precision) -> Op {
        let times = Change::Times(self.0[2], precision);
        if self.0[1] == 0 && self.int(0) != AT_FDCWD {
            // No flag is valid then, and neither is this one with a path.
            if flags == 0 { self.on_descriptor(times) } else { self.on_path_at(-1, times) }
        } else {
            self.on_path_at(flags, times)
        }
    }
}
