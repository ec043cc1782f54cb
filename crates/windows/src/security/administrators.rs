//! Whether only administrators can change an object.

use super::{Descriptor, Effect, Sid, inherit, rights};

/// What lets its holder move a folder, or an entry of it, out of the way.
pub(crate) const DISPLACE: u32 =
    rights::DELETE | rights::DELETE_CHILD | rights::WRITE_DAC | rights::WRITE_OWNER;

impl Descriptor {
    /// Someone besides the administrators who has one of the rights in `mask`, or could take it.
    pub(crate) fn other_holder(&self, mask: u32) -> Option<Sid> {
        let trusted = [Sid::SYSTEM, Sid::ADMINISTRATORS, Sid::TRUSTED_INSTALLER];
        let (Some(owner), Some(entries)) = (&self.owner, &self.dacl) else {
            return Some(Sid::EVERYONE);
        };
        let granting = entries.iter().filter(|entry| {
            entry.effect != Effect::Deny
                && entry.flags & inherit::ONLY == 0
                && rights::specific(entry.mask) & mask != 0
                && ![Sid::CREATOR_OWNER, Sid::OWNER_RIGHTS].contains(&entry.sid)
        });
        let mut holders = [owner].into_iter().chain(granting.map(|entry| &entry.sid));
        holders.find(|holder| !trusted.contains(holder)).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::super::Ace;
    use super::*;

    #[test]
    fn an_owner_or_a_writer_who_is_no_administrator_is_found() {
        let holder = |owner: &Sid, entry: Ace| {
            let entries = [Ace::allow_all(&Sid::ADMINISTRATORS), entry];
            Descriptor { owner: Some(owner.clone()), ..Descriptor::only(entries) }
                .other_holder(rights::CHANGE)
        };
        let (user, system) = (Sid::example(1001), Sid::SYSTEM);
        let reading = Ace::allow(&Sid::USERS, rights::READ_AND_EXECUTE, inherit::NONE);
        assert_eq!(holder(&system, reading.clone()), None);
        assert_eq!(holder(&system, Ace::allow(&user, rights::ALL, inherit::ONLY)), None);
        assert_eq!(holder(&user, reading), Some(user.clone()));
        for mask in [rights::WRITE_DATA, rights::WRITE_DAC, rights::GENERIC_ALL] {
            assert_eq!(holder(&system, Ace::allow(&user, mask, inherit::NONE)), Some(user.clone()));
        }
    }
}
