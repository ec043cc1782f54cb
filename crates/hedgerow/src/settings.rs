//! Settings as users write them, and the files and folders that hold them.
//!
//! A [`PolicyBuilder`](crate::PolicyBuilder) stacks layers of [`Settings`], weakest first: the
//! user's file, those given to [`import`](crate::PolicyBuilder::import), the workspace's
//! [`WorkspaceFile`], a profile, and the builder's own methods. Later layers win, and lists add up.

pub use hedgerow_policy::{
    Budget, EnvSettings, Folders, HistorySettings, HostRule, NetworkSettings, PatternMatches,
    PatternSearch, RequestRule, SecretSettings, SecretSource, Settings, WorkspaceFile, expand_path,
    looks_secret, parse_duration, parse_size, parse_toml, read_settings_text, real_path,
    real_workspace, write_atomically,
};
