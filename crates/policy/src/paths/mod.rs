//! What may be read and written.

pub(crate) mod builder;
pub(crate) mod credentials;
pub(crate) mod expansion;
pub(crate) mod links;
pub(crate) mod listing;
pub(crate) mod patterns;
pub(crate) mod remedy;
pub mod resolved;
pub(crate) mod rules;
pub(crate) mod shared_temp;
pub(crate) mod wide;
