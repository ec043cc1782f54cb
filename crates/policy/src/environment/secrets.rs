//! Telling a secret by its name or its shape, in a variable or in a tool's settings.

use std::ffi::OsStr;

/// A word that ends in one of these names a secret, as in `PGPASSWORD`.
#[rustfmt::skip]
const SECRET_ENDINGS: [&str; 13] = [
    "TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS",
    "APIKEY", "APIKEYS", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY",
];
const SECRET_WORDS: [&str; 9] =
    ["KEY", "PAT", "PASS", "AUTH", "AUTHORIZATION", "CREDS", "JWT", "COOKIE", "DSN"];
/// A name that ends in one of these says something about a secret, as in `TOKEN_TTL`.
#[rustfmt::skip]
const DESCRIBING_WORDS: [&str; 39] = [
    "ENABLED", "DISABLED", "REQUIRED", "TYPE", "MODE", "METHOD", "SCHEME", "STRATEGY", "PROVIDER",
    "PROVIDERS", "BACKEND", "HELPER", "ALGORITHM", "FORMAT", "LENGTH", "SIZE", "LIMIT", "COUNT",
    "ROUNDS", "TTL", "TIMEOUT", "EXPIRY", "EXPIRATION", "LIFETIME", "SECONDS", "MINUTES", "HOST",
    "DOMAIN", "PORT", "REGION", "ISSUER", "AUDIENCE", "NAME", "USER", "USERNAME", "PREFIX", "FILE",
    "PATH", "DIR",
];
const ADDRESS_WORDS: [&str; 3] = ["URL", "URI", "ENDPOINT"];
const SWITCHES: [&str; 7] = ["", "true", "false", "yes", "no", "on", "off"];
/// How well-known services start their tokens.
#[rustfmt::skip]
const TOKEN_PREFIXES: [&str; 14] = [
    "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "npm_", "pypi-", "hf_", "xoxb-", "xoxp-",
    "sk-", "sk_live_", "AKIA",
];

/// Whether a variable's name or value suggests a credential.
pub fn looks_secret(name: &OsStr, value: &OsStr) -> bool {
    let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
    // The proxy replaces these, or else the network is on and cannot work without them.
    if name.to_ascii_uppercase().ends_with("_PROXY") {
        return false;
    }
    (!name.starts_with("GIT_CONFIG_KEY_") && is_named_as_secret(&name, &value))
        || has_password_in_url(&value)
        || is_shaped_as_secret(&value)
}

/// Whether `name` says that it holds a secret, and `value` could be one.
pub(crate) fn is_named_as_secret(name: &str, value: &str) -> bool {
    let is_secret = |word: &str| {
        is_one_of(word, &SECRET_WORDS) || SECRET_ENDINGS.iter().any(|end| ends_in(word, end))
    };
    let has = |wanted: &[&str]| words(name).any(|word| is_one_of(word, wanted));
    let last = words(name).last().unwrap_or_default();
    let is_password = last.eq_ignore_ascii_case("PWD") && last.len() < name.len();
    if !(is_password || words(name).any(is_secret)) || is_one_of(value, &SWITCHES) {
        return false;
    }
    let is_private = has(&["SECRET", "PRIVATE", "PASSWORD"]);
    let is_public = has(&["PUBLIC", "PUBLISHABLE"]) && last.eq_ignore_ascii_case("KEY");
    let is_plain_address = is_one_of(last, &ADDRESS_WORDS) && !value.contains(['?', '@']);
    let describes = is_one_of(last, &DESCRIBING_WORDS) || (is_plain_address && !is_private);
    (is_private || !is_public) && (!describes || has_random_run(value, 20))
}

/// Whether `text` holds a private key, or a token of a well-known service.
pub(crate) fn is_shaped_as_secret(text: &str) -> bool {
    let is_token = |piece: &str| {
        piece.len() >= 20
            && TOKEN_PREFIXES.iter().any(|prefix| piece.starts_with(prefix))
            && has_random_run(piece, 16)
    };
    text.contains("PRIVATE KEY-----")
        || text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-').any(is_token)
}

/// Whether `text` has at least `length` letters and digits in a row, with some of each.
pub(crate) fn has_random_run(text: &str, length: usize) -> bool {
    text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()).any(|run| {
        run.len() >= length
            && run.iter().any(u8::is_ascii_digit)
            && run.iter().any(u8::is_ascii_alphabetic)
    })
}

fn has_password_in_url(value: &str) -> bool {
    value.split("://").skip(1).any(|rest| {
        let authority = rest.split(['/', ' ']).next().unwrap_or_default();
        authority.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'))
    })
}

/// The words of `A_NAME`, `a.name` or `aName`.
fn words(name: &str) -> impl Iterator<Item = &str> {
    let runs = name.as_bytes().chunk_by(|before, after| {
        let starts_word = before.is_ascii_lowercase() && after.is_ascii_uppercase();
        before.is_ascii_alphabetic() && after.is_ascii_alphabetic() && !starts_word
    });
    runs.filter(|run| run[0].is_ascii_alphabetic()).filter_map(|run| str::from_utf8(run).ok())
}

fn is_one_of(word: &str, known: &[&str]) -> bool {
    known.iter().any(|known| word.eq_ignore_ascii_case(known))
}

fn ends_in(word: &str, end: &str) -> bool {
    let tail = word.len().checked_sub(end.len()).and_then(|start| word.get(start..));
    tail.is_some_and(|tail| tail.eq_ignore_ascii_case(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_secret(variable: &str) -> bool {
        let (name, value) = variable.split_once('=').unwrap_or((variable, "x"));
        looks_secret(name.as_ref(), value.as_ref())
    }

    #[test]
    fn credentials_are_told_by_name_or_by_value() {
        let variables = "GH_TOKEN AWS_ACCESS_KEY_ID OPENAI_API_KEY PGPASSWORD npm_config__authToken \
            MYSQL_PWD SSH_AUTH_SOCK client-secret TOKEN2 PIN_PASSWORD=1234 PUBLIC_API_SECRET_KEY \
            SECRET_URL=https://example.com/a AUTH_URL=https://example.com/?t=1 \
            TOKEN_NAME=0123456789abcdefghijklmn DATABASE_URL=postgres://app:made-up@example.com/db \
            CI=ghp_0123456789madeup0123456789";
        variables.split(' ').for_each(|variable| assert!(is_secret(variable), "{variable}"));
    }

    #[test]
    fn what_plainly_holds_no_secret_passes() {
        let variables = "PATH PWD OLDPWD GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM MAX_TOKENS KEYBOARD \
            GIT_CONFIG_KEY_0 MONKEY XAUTHORITY AUTH_ENABLED=1 SKIP_AUTH=true A_TOKEN= VITE_PUBLIC_KEY \
            STRIPE_PUBLISHABLE_KEY TOKEN_TTL=3600 AUTH0_DOMAIN=example.com JWT_ALGORITHM=RS256 \
            AUTH_URL=https://example.com/login SSL_KEY_FILE=/etc/a.pem REMOTE=ssh://git@example.com:22/a:b@c";
        variables.split(' ').for_each(|variable| assert!(!is_secret(variable), "{variable}"));
    }
}
