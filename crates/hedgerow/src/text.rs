//! Keeping other people's text as text: in a file, on a terminal and in a shell line.
//!
//! A command chooses the paths and hosts in its [`Denial`](crate::Denial)s, so pass them through
//! [`printable`] before you show them.

pub use hedgerow_policy::text::{decode, digest, printable, shell_word, shown};
