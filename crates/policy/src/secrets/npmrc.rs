//! The logins in the user's `.npmrc`.

use std::ffi::OsStr;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::placeholder;
use crate::{HostRule, Variables};

/// One `//registry/:_authToken`, `_auth` or `_password`.
pub(super) struct Login {
    /// The setting's whole name.
    pub(super) key: String,
    pub(super) registry: HostRule,
    /// The token, or the password alone.
    pub(super) value: String,
    /// The setting again, with a placeholder.
    pub(super) line: String,
}

/// The logins in `text` that npm could use, with the caller's `variables` filled in.
pub(super) fn logins(text: &str, variables: &Variables) -> Vec<Login> {
    let mut logins: Vec<Login> = Vec::new();
    for (key, value) in settings(text, variables) {
        logins.retain(|earlier| earlier.key != key);
        logins.extend(login(key, &value));
    }
    logins
}

/// The file of roots that npm is told to trust.
pub(super) fn roots_file(text: &str, variables: &Variables) -> Option<String> {
    settings(text, variables).filter(|(key, _)| key == "cafile").last().map(|(_, file)| file)
}

fn login(key: String, written: &str) -> Option<Login> {
    let (address, kind) = key.strip_prefix("//")?.rsplit_once(':')?;
    let registry: HostRule = address.split('/').next()?.parse().ok()?;
    let decoded = || String::from_utf8(BASE64_STANDARD.decode(written).ok()?).ok();
    let placeholder = placeholder(&key);
    let (value, shown) = match kind {
        "_authToken" => (written.to_owned(), placeholder),
        "_password" => (decoded()?, BASE64_STANDARD.encode(placeholder)),
        "_auth" => {
            let pair = decoded()?;
            let (user, password) = pair.split_once(':')?;
            (password.to_owned(), BASE64_STANDARD.encode(format!("{user}:{placeholder}")))
        }
        _ => return None,
    };
    registry.is_named().then(|| Login { line: format!("{key}={shown}\n"), key, registry, value })
}

fn settings(text: &str, variables: &Variables) -> impl Iterator<Item = (String, String)> {
    text.split(['\r', '\n']).filter_map(|line| {
        let (key, value) = line.split_once('=')?;
        Some((expanded(bare(key), variables)?, expanded(bare(value), variables)?))
    })
}

/// What is inside quotes, or else before a comment.
fn bare(text: &str) -> &str {
    let text = text.trim();
    let inside = |quote| text.strip_prefix(quote)?.split(quote).next();
    inside('"')
        .or_else(|| inside('\''))
        .or_else(|| text.split([';', '#']).next())
        .unwrap_or(text)
        .trim()
}

/// `None` if a `${NAME}` is not set.
fn expanded(mut text: &str, variables: &Variables) -> Option<String> {
    let mut result = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let (name, after) = rest.split_once('}')?;
        result.extend([before, variables.get(OsStr::new(name.trim_end_matches('?')))?.to_str()?]);
        text = after;
    }
    Some(result + text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn each_kind_of_login_is_found_and_replaced() {
        let text = "//a.example.com/:_authToken=old\r\n\
            //a.example.com/:_authToken = \"made-up-1\" ; mine\r\n\
            ;//off.example.com/:_authToken=made-up\n\
            //b.example.com:8443/npm/:_authToken=${SET}\n\
            //unset.example.com/:_authToken=${UNSET}\n\
            //c.example.com/:_auth=bWU6bWFkZS11cC0z\n\
            //d.example.com/:_password=bWFkZS11cC00\n\
            //d.example.com/:username=me\n";
        let found = logins(text, &[("SET".into(), "made-up-2".into())].into());
        let seen = Vec::from_iter(found.iter().map(|it| format!("{} {}", it.registry, it.value)));
        let expected = "a.example.com made-up-1,b.example.com:8443 made-up-2,\
            c.example.com made-up-3,d.example.com made-up-4";
        assert_eq!(seen.join(","), expected);
        for login in found {
            assert_eq!(logins(&login.line, &Variables::new())[0].value, placeholder(&login.key));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_gives_lines_that_hold_only_placeholders(
            text in "(//a/:_authToken=|//a:1/b/:_auth=|YTpi|\\$\\{|\\}|\"|'|;|é|=|:|\n| ){0,12}"
        ) {
            for login in logins(&text, &Variables::new()) {
                for again in logins(&login.line, &Variables::new()) {
                    prop_assert_eq!(again.value, placeholder(&login.key));
                }
            }
        }
    }
}
