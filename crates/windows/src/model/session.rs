//! The objects of a user's session that a process needs before its first instruction: the window
//! station, a desktop and the folder of named objects.
//!
//! The generic rights are those of Microsoft's pages on each kind of object. What a new process
//! asks for, and the stock lists, are as win32k and sandbox-runtime's probes have them.

use super::access::{Token, logon};
use crate::security::{Ace, Descriptor, Sid, inherit};

pub(super) const CLIPBOARD: u32 = 0x4;
const CREATE_OBJECTS_AND_FOLDERS: u32 = 0xC;
/// Deleting, and changing the list or the owner.
const CONTROL: u32 = 0xD_0000;

/// What the four generic rights mean for one kind of object.
pub(super) struct Kind {
    read: u32,
    write: u32,
    execute: u32,
    all: u32,
}

pub(super) const STATION: Kind =
    Kind { read: 0x2_0303, write: 0x2_001C, execute: 0x2_0060, all: 0xF_037F };
const DESKTOP: Kind = Kind { read: 0x2_0041, write: 0x2_00BE, execute: 0x2_0100, all: 0xF_01FF };
const FOLDER: Kind = Kind { read: 0x2_0003, write: 0x2_000C, execute: 0x2_0003, all: 0xF_000F };

impl Kind {
    /// The most that `token` may do. Its restricting SIDs have a say only in what is purely a write.
    pub(super) fn rights(&self, token: &Token, object: &Descriptor) -> u32 {
        let mut object = object.clone();
        for entry in object.dacl.iter_mut().flatten() {
            let generic = [self.all, self.execute, self.write, self.read].into_iter().enumerate();
            let meant = generic.filter(|(bit, _)| entry.mask >> (28 + bit) & 1 != 0);
            entry.mask = meant.fold(entry.mask & self.all, |mask, (_, meaning)| mask | meaning);
        }
        let writes = self.write & !(self.read | self.execute) | CONTROL;
        let second_pass = token.restricting.as_ref().map_or(!0, |sids| object.granted(sids, false));
        object.granted(&token.sids, false) & (second_pass | !writes)
    }

    fn allows(&self, token: &Token, wanted: u32, object: &Descriptor) -> bool {
        self.rights(token, object) & wanted == wanted
    }
}

/// One user's session, as it is when they have signed in.
pub(super) struct Session {
    pub(super) station: Descriptor,
    pub(super) named_objects: Descriptor,
    pub(super) users_desktop: Descriptor,
}

impl Session {
    pub(super) fn at_the_screen(user: &Sid) -> Self {
        let allow = |sid, mask| Ace::allow(sid, mask, inherit::NONE);
        let (logon, everyone) = (&logon(), &Sid::EVERYONE);
        Self {
            station: Descriptor::only([allow(user, 0x24), allow(logon, STATION.all)]),
            named_objects: Descriptor::only([
                allow(user, FOLDER.all),
                allow(logon, 0x2_000F),
                allow(everyone, 0x3),
            ]),
            users_desktop: Descriptor::only([allow(logon, DESKTOP.all)]),
        }
    }

    /// Whether a program that imports user32 starts on `desktop`, which it is given by name.
    pub(super) fn starts_user32(&self, token: &Token, desktop: &Descriptor) -> bool {
        STATION.allows(token, STATION.execute, &self.station) && Self::can_use(token, desktop)
    }

    /// Whether Git Bash can make the folder for its shared memory, and PowerShell its mutexes.
    pub(super) fn can_name_objects(&self, token: &Token) -> bool {
        FOLDER.allows(token, FOLDER.read | CREATE_OBJECTS_AND_FOLDERS, &self.named_objects)
    }

    pub(super) fn can_use(token: &Token, desktop: &Descriptor) -> bool {
        DESKTOP.allows(token, DESKTOP.read | DESKTOP.write, desktop)
    }
}
