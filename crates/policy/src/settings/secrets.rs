//! The `[secrets.NAME]` tables.

use std::path::PathBuf;

use serde::Deserialize;

use crate::{HostRule, RequestRule};

/// A credential that a command can use but not see.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SecretSettings {
    /// Where its value comes from. By default, the variable of the same name.
    pub from: Option<SecretSource>,
    /// The hosts that get it, over HTTPS. Commands may reach them.
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub hosts: Vec<HostRule>,
    /// The requests that may carry it, such as "GET /repos/mine/**". By default, all.
    #[cfg_attr(test, schemars(with = "Option<Vec<String>>"))]
    pub allow: Option<Vec<RequestRule>>,
}

/// Where a secret's value comes from.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SecretSource {
    /// A file that holds it alone, and that becomes hidden.
    File(PathBuf),
    /// A program, with its arguments, that prints it. It runs outside the sandbox.
    Command(Vec<String>),
    /// Each login in the user's `.npmrc`, for its own registry.
    Npmrc,
}
