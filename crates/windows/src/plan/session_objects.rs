//! What commands are granted on the window station, the desktop and the named objects of
//! the user's session.

use hedgerow_backend::checkup::Fallbacks;

use super::departures::{NARROW_STATION, NO_LOGON_SID, RUNNER_DESKTOP};
use super::grant::Principals;
use super::token::confined_sid;
use crate::security::{Ace, Descriptor, Effect, Sid, inherit};

/// Every right that is particular to a station, and reading its list.
const ALL_OF_A_STATION: u32 = 0x2_037F;
pub(crate) const ALL_OF_A_DESKTOP: u32 = 0xF_01FF;
const CLIPBOARD: u32 = 0x4;
const CHANGE_SETTINGS: u32 = 0x10;
/// Querying, traversing, and creating objects and folders.
pub(crate) const USE_OBJECT_FOLDER: u32 = 0x2_000F;

/// Both forms include the right to sign out. A process that names its desktop must have generic
/// execute on the station, of which that is a part, or else nothing that imports user32 starts.
pub(crate) fn station_rights(fallbacks: &Fallbacks) -> u32 {
    match fallbacks.has(&NARROW_STATION) {
        true => ALL_OF_A_STATION,
        false => ALL_OF_A_STATION & !(CLIPBOARD | CHANGE_SETTINGS),
    }
}

/// Leaves `who`'s commands exactly `rights` on an object, whatever earlier runs gave them. The
/// group passes the first access check, and a SID that all of them carry passes the second.
pub(crate) fn set_rights(object: &mut Descriptor, who: &Principals, rights: Option<u32>) {
    let group = who.accounts.iter().map(|accounts| accounts.group.clone());
    let sids: Vec<Sid> = group.chain([confined_sid(&who.user)]).collect();
    let entry = |sid| Some(Ace::allow(sid, rights?, inherit::NONE));
    let wanted: Vec<Ace> = sids.iter().filter_map(entry).collect();
    object.remove(|own| {
        own.effect == Effect::Allow && sids.contains(&own.sid) && !wanted.contains(own)
    });
    object.add(&wanted);
}

/// Whether the user's desktop has to be closed to the accounts. The logon SID would open it, and a
/// command could then type into a program of the user's and so change any file.
pub(crate) fn closes_users_desktop(fallbacks: &Fallbacks) -> bool {
    fallbacks.has(&NO_LOGON_SID) && !fallbacks.has(&RUNNER_DESKTOP)
}

/// Denies the accounts everything on a desktop, or takes that back.
pub(crate) fn set_closed(desktop: &mut Descriptor, who: &Principals, is_closed: bool) {
    let Some(accounts) = &who.accounts else { return };
    let denial = Ace::deny(&accounts.group, ALL_OF_A_DESKTOP, inherit::NONE);
    if is_closed { desktop.add(&[denial]) } else { desktop.remove(|entry| *entry == denial) }
}
