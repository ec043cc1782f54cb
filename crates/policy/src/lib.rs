//! What a command may do, apart from how any system enforces it.
//!
//! Settings resolve to a [`Policy`], which nothing changes afterwards.
//!
//! This crate is internal to Hedgerow and promises no stability. Embed the
//! `hedgerow` crate instead.

#![forbid(unsafe_code)]

mod budget;
mod ceiling;
mod denials;
mod environment;
mod error;
mod folders;
mod git;
mod hints;
pub mod history;
mod hosts;
mod obeyed;
mod paths;
mod policy;
mod redaction;
mod refusal;
mod remedies;
mod resolve;
mod secrets;
mod settings;
pub mod text;

pub use budget::{Budget, Resource};
pub use ceiling::{ASK_THE_ADMINISTRATOR, Ceiling};
pub use denials::DenialLog;
pub use environment::Variables;
pub use environment::secrets::looks_secret;
pub use error::{Error, ErrorKind, Result};
pub use folders::{Folders, same_variable, write_atomically};
pub use git::lfs::LfsRepository;
pub use hints::{Hint, HintKind, Withheld};
pub use hosts::asking::{Answer, Ask};
pub use hosts::{Host, HostCeiling, HostRule, STAND_IN_ADDRESSES, Target, Verdict};
pub use obeyed::grounds::Grounds;
pub use obeyed::table::{is_rebuildable, protected_names};
pub use obeyed::triggers::{Fingerprint, Suspect, fingerprints, suspects, template_fingerprints};
pub use obeyed::unchecked::denial_without_a_check;
pub use obeyed::user_table::holds_users_settings;
pub use obeyed::vetting::objection_to_config;
pub use obeyed::watcher::{Change, Watcher, marks_checkout};
pub use paths::credentials::paths as credential_paths;
pub use paths::expansion::expand_path;
pub use paths::links::real_path;
pub use paths::listing::Listing;
pub use paths::patterns::{PatternMatches, PatternSearch};
pub use paths::remedy::is_gpu_device;
pub use paths::resolved;
pub use paths::rules::{Access, Entry, Origin, PathRules, Reason, Rule, Use};
pub use paths::shared_temp::{FIXED_TEMP_FOLDERS, TempStore, mark_for};
pub use paths::wide::is_too_wide;
pub use policy::{BackendName, EveryBackendName, GitAccess, HistoryMethod, Mode, Network, Policy};
pub use redaction::RedactedFile;
pub use refusal::{Action, Denial, SetAside, Weight};
pub use resolve::real_workspace;
pub use secrets::Secret;
pub use secrets::requests::{RequestPath, RequestRule};
pub use settings::file::{parse_toml, read_settings_text};
pub use settings::layers::Sources;
pub use settings::secrets::{SecretSettings, SecretSource};
pub use settings::size::parse_size;
pub use settings::trust::WorkspaceFile;
pub use settings::{EnvSettings, HistorySettings, NetworkSettings, Settings, parse_duration};
