//! Where the administrator's policy is, and whether only administrators can change it.

use std::io;
use std::path::{Path, PathBuf};

use hedgerow_policy::text::shown;

use crate::file_system::{FileSystem, Shape};
use crate::security::administrators::DISPLACE;
use crate::security::rights;
use crate::win32::token::Token;
use crate::win32::{Windows, system};

/// Not under `ProgramData`, where any user could create it. No variable or setting moves it.
pub fn policy_file() -> io::Result<PathBuf> {
    Ok(system::known_folder(system::PROGRAM_FILES)?.join(r"Hedgerow\policy.toml"))
}

/// The account's profile, whatever `USERPROFILE` says.
pub fn account_home() -> Option<PathBuf> {
    system::known_folder(system::PROFILE).ok()
}

/// The account's SID, which no variable can change.
pub fn account_name() -> String {
    Token::own().and_then(|token| token.user()).map(|user| user.to_string()).unwrap_or_default()
}

/// Fails if an ordinary user could change `file`, or move it or its folder away.
pub fn require_administrators_only(file: &Path) -> io::Result<()> {
    let file =
        dunce::canonicalize(file.with_file_name(""))?.join(file.file_name().unwrap_or_default());
    for (path, mask) in file.ancestors().zip([rights::CHANGE, DISPLACE]) {
        let (facts, descriptor) = Windows.inspect(path)?;
        if facts.shape == Shape::Link {
            return Err(io::Error::other(format!("{} is a link", shown(path))));
        }
        if let Some(holder) = descriptor.other_holder(mask) {
            return Err(io::Error::other(format!("{} can be changed by {holder}", shown(path))));
        }
    }
    Ok(())
}
