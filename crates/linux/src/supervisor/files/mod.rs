//! The calls that open, make, remove and change files.

mod access;
mod changes;
mod decide;
mod entries;
mod git_config;
mod granted;
mod host_folders;
mod lookup;
mod metadata;
mod moves;
mod open;
mod own_copy;
mod reading;
mod resolve;
mod shared;
mod walk;
