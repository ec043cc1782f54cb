//! Taking turns at one subject, without holding up those who want another.

use std::sync::{Condvar, Mutex, PoisonError};

pub(super) struct Turns<Subject> {
    taken: Mutex<Vec<Subject>>,
    freed: Condvar,
}

/// Ends when it is dropped.
pub(super) struct Turn<'a, Subject: PartialEq>(&'a Turns<Subject>, Subject);

impl<Subject> Default for Turns<Subject> {
    fn default() -> Self {
        Self { taken: Mutex::default(), freed: Condvar::new() }
    }
}

impl<Subject: PartialEq + Copy> Turns<Subject> {
    pub(super) fn wait_for(&self, subject: Subject) -> Turn<'_, Subject> {
        let taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        let free = self.freed.wait_while(taken, |taken| taken.contains(&subject));
        free.unwrap_or_else(PoisonError::into_inner).push(subject);
        Turn(self, subject)
    }
}

impl<Subject: PartialEq> Drop for Turn<'_, Subject> {
    fn drop(&mut self) {
        let Self(turns, subject) = self;
        turns.taken.lock().unwrap_or_else(PoisonError::into_inner).retain(|other| other != subject);
        turns.freed.notify_all();
    }
}
