//! The command line, run as a user would. What the sandbox itself stops is in `tests/conformance/`.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod administrator;
mod budget;
mod caches;
mod codex_copilot_opencode;
mod file_tools;
mod fixed_temp;
mod git_work;
mod history;
mod history_properties;
mod home;
mod hook;
mod import;
mod import_as_written;
mod init;
mod inspect;
mod manual;
mod remedies;
mod report;
mod run;
mod scratch;
mod secrets;
mod set_aside;
mod settings;
mod shadows;
mod untrusted;
mod windows_plan;
