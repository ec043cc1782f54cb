//! Tests that hold only under Wine, most of them with the recording doubles.

mod budget;
mod container;
mod fallbacks;
mod refusal;
mod runner;
mod setup;
mod setup_fallbacks;
