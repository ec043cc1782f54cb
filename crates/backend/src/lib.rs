//! What passes between the library and a back end.
//!
//! The library turns a policy into a [`Description`]. A [`Backend`] plans from that, on any host,
//! and launches it on its own system. The launch gives a [`Tree`] and its [`Guarantees`].
//!
//! This crate is internal to Hedgerow and promises no stability. Embed the
//! `hedgerow` crate instead.

#![forbid(unsafe_code)]

mod backend;
pub mod budget;
pub mod checkup;
mod description;
mod guarantees;
mod outline;
mod request;
mod shortfall;
mod tree;

pub use backend::{Backend, foreign};
pub use description::{Blank, Description, append_words};
pub use guarantees::{Guarantee, GuaranteeKind, Guarantees, Level};
pub use outline::{Outline, Step};
pub use request::{Rearrange, Request};
pub use shortfall::{settle, shortfall};
pub use tree::{Ending, Launched, Tree};
