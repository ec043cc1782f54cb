//! Security identifiers and descriptors as plain data, in Windows' binary and text forms.

pub(crate) mod administrators;
mod binary;
mod descriptor;
mod sid;

pub(crate) use descriptor::{Ace, Descriptor, Effect};
pub(crate) use sid::Sid;

/// Bits of an access mask, as they apply to files.
pub(crate) mod rights {
    pub(crate) const READ_DATA: u32 = 0x1;
    pub(crate) const WRITE_DATA: u32 = 0x2;
    pub(crate) const DELETE_CHILD: u32 = 0x40;
    pub(crate) const DELETE: u32 = 0x1_0000;
    pub(crate) const READ_CONTROL: u32 = 0x2_0000;
    pub(crate) const WRITE_DAC: u32 = 0x4_0000;
    pub(crate) const WRITE_OWNER: u32 = 0x8_0000;
    pub(crate) const GENERIC_ALL: u32 = 0x1000_0000;

    pub(crate) const ALL: u32 = 0x1F_01FF;
    pub(crate) const READ_AND_EXECUTE: u32 = 0x12_00A9;
    /// Leaves out delete-child, which would remove protected children, and permissions.
    pub(crate) const MODIFY: u32 = 0x13_01BF;
    pub(crate) const MODIFY_IN_PLACE: u32 = MODIFY & !DELETE;
    /// Every way of changing a file. Unlike generic write, it shares no bit with reading.
    pub(crate) const CHANGE: u32 = 0xD_0156;
    /// Reading or running the content. Attributes stay readable, so listings keep working.
    pub(crate) const CONTENT: u32 = 0x29;
    /// Reading the attributes and the descriptor.
    pub(crate) const INSPECT: u32 = 0x12_0080;
    /// Becoming the owner, and replacing the list.
    pub(crate) const TAKE_OVER: u32 = INSPECT | WRITE_DAC | WRITE_OWNER;

    /// `mask` with its generic bits replaced by what they mean for a file.
    pub(crate) fn specific(mask: u32) -> u32 {
        [(1 << 31, 0x12_0089), (1 << 30, 0x12_0116), (1 << 29, 0x12_00A0), (GENERIC_ALL, ALL)]
            .iter()
            .filter(|(generic, _)| mask & generic != 0)
            .fold(mask & 0x0FFF_FFFF, |mask, (_, meaning)| mask | meaning)
    }
}

/// How an entry passes to children, and whether it came from a parent.
pub(crate) mod inherit {
    pub(crate) const NONE: u8 = 0;
    pub(crate) const FILES: u8 = 0x1;
    pub(crate) const FOLDERS: u8 = 0x2;
    pub(crate) const ONE_LEVEL: u8 = 0x4;
    pub(crate) const ONLY: u8 = 0x8;
    pub(crate) const INHERITED: u8 = 0x10;
    pub(crate) const TREE: u8 = FILES | FOLDERS;
}
