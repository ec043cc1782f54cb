//! The calls that open, make, remove and change files.

mod decide;
mod entries;
mod metadata;
mod open;
mod resolve;
