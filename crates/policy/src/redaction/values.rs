//! Taking secrets out of one setting, whatever the file's format.

use std::ffi::OsStr;

use crate::Variables;
use crate::environment::secrets::{has_random_run, is_named_as_secret, is_shaped_as_secret};

/// Takes a secret's place where a tool needs some value.
pub(super) const PLACEHOLDER: &str = "hidden";
/// No word or version has this many letters and digits in a row, and most tokens do.
const SHORTEST_TOKEN: usize = 28;
/// Settings that look secret by name or by shape, and are not.
const HARMLESS_NAMES: [&str; 7] = [
    "signingkey",
    "env_key",
    "keyId",
    "trusted_hash",
    "rev",
    "credential-provider",
    "credentialStore",
];

/// The work on one file.
pub(super) struct Redaction<'a> {
    /// The command's, to which a setting may refer.
    variables: &'a Variables,
    /// Whether a proxy that the file names is out of the command's reach.
    has_own_proxy: bool,
    pub(super) has_changed: bool,
    pub(super) had_secret: bool,
}

impl<'a> Redaction<'a> {
    pub(super) fn new(variables: &'a Variables, has_own_proxy: bool) -> Self {
        Self { variables, has_own_proxy, has_changed: false, had_secret: false }
    }

    pub(super) fn note_secret(&mut self) {
        (self.has_changed, self.had_secret) = (true, true);
    }

    /// What the setting `name` may show of `value`, or `None` if nothing.
    pub(super) fn setting(&mut self, name: &str, value: &str) -> Option<String> {
        let bare = unquoted(value);
        if HARMLESS_NAMES.iter().any(|known| {
            name.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case(known))
        }) {
            return Some(value.to_owned());
        }
        if self.has_own_proxy && ["proxy", "https-proxy"].contains(&name) {
            self.text(value);
            self.has_changed = true;
            return None;
        }
        if !is_secret_setting(name, bare) {
            return self.text(value);
        }
        match referenced_variable(bare) {
            Some(name) if self.variables.contains_key(OsStr::new(name)) => {
                return Some(value.to_owned());
            }
            // Yarn stops at a reference to a variable that is not set.
            Some(_) => self.has_changed = true,
            None => self.note_secret(),
        }
        None
    }

    /// `text` without the secrets in its addresses and options, or `None` if it holds others.
    pub(super) fn text(&mut self, text: &str) -> Option<String> {
        let mut shown = String::with_capacity(text.len());
        let mut holds_secret = false;
        for word in text.split_inclusive(char::is_whitespace) {
            match word.split_once('=') {
                // As in `-Dhttp.proxyPassword=…` among Java's options.
                Some((name, value)) if name.starts_with('-') && is_assigned(name, value) => {}
                _ => push_without_logins(&mut shown, word),
            }
        }
        let mut pieces = shown.split([':', '=']).peekable();
        while let (Some(before), Some(after)) = (pieces.next(), pieces.peek()) {
            let name = before.trim_end().rsplit([' ', '{', ',', '/']).next().unwrap_or_default();
            let value = after.trim_start().split([' ', ',', '}', ';']).next().unwrap_or_default();
            let is_host = before.starts_with("//") && !before.contains([' ', ',']);
            holds_secret |= !is_host && is_assigned(name, value);
        }
        holds_secret |= is_shaped_as_secret(&shown) || has_random_run(&shown, SHORTEST_TOKEN);
        if holds_secret || shown != text {
            self.note_secret();
        }
        (!holds_secret).then_some(shown)
    }
}

pub(super) fn unquoted(value: &str) -> &str {
    value.trim().trim_matches(['"', '\'', '\\'])
}

pub(super) fn is_secret_setting(name: &str, value: &str) -> bool {
    // Bundler names a login for its host, and Sonar's login is a token.
    let is_bundlers_login = name.starts_with("BUNDLE_")
        && name.contains("__")
        && !["BUILD__", "GEM__", "LOCAL__", "MIRROR__"].iter().any(|kind| name.contains(kind));
    is_named_as_secret(name, value) || is_bundlers_login || name.ends_with("sonar.login")
}

fn is_assigned(name: &str, value: &str) -> bool {
    let value = unquoted(value);
    // A colon followed by a star is one of Claude Code's patterns.
    !value.starts_with(['$', '*']) && is_named_as_secret(name, value)
}

/// The name in `${NAME}`, `${env.NAME}`, `$NAME` or `%NAME%`.
fn referenced_variable(value: &str) -> Option<&str> {
    let braced = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    let name = braced
        .map(|name| name.trim_start_matches("env.").trim_end_matches(['-', ':', '?']))
        .or_else(|| value.strip_prefix('$'))
        .or_else(|| value.strip_prefix('%')?.strip_suffix('%'))?;
    name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_').then_some(name)
}

/// Adds `word`, less the login and the query of each web address in it.
fn push_without_logins(shown: &mut String, mut word: &str) {
    let ends_address = |c: char| c.is_whitespace() || "\"'<>],".contains(c);
    while let Some((scheme, rest)) = word.split_once("://") {
        let (address, after) = rest.split_at(rest.find(ends_address).unwrap_or(rest.len()));
        let authority = address.split('/').next().unwrap_or_default();
        // People leave slashes in a password, so a colon before the first one may start it.
        let has_password =
            authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
        let searched = if has_password { address } else { authority };
        let is_web = scheme.ends_with("http") || scheme.ends_with("https");
        let start = searched.rfind('@').filter(|_| is_web || has_password).map_or(0, |at| at + 1);
        shown.extend([scheme, "://", address[start..].split('?').next().unwrap_or_default()]);
        word = after;
    }
    shown.push_str(word);
}
