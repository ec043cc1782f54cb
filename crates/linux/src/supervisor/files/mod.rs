//! The calls that open, make, remove and change files.

mod changes;
mod decide;
mod entries;
mod granted;
mod lookup;
mod metadata;
mod moves;
mod open;
mod own_copy;
mod reading;
mod resolve;
mod shared;
mod walk;
