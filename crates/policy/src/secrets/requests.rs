//! Which requests may carry a secret.

use std::fmt;
use std::str::FromStr;

use globset::{GlobBuilder, GlobSet};
use serde::Deserialize;

use crate::{Error, Result};

/// No server decodes a path more often than this.
const MOST_DECODINGS: usize = 4;

/// One entry of a secret's `allow`: a method or `*`, and a path in which `*` stands for part of
/// one segment and `**` for any number of them, as in `GET /repos/mine/**`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct RequestRule {
    method: String,
    path: String,
    strict: GlobSet,
    lenient: GlobSet,
}

/// A request's path, as servers of both kinds may read it.
#[derive(Debug, PartialEq, Eq)]
pub struct RequestPath {
    /// By the standard: needless escapes are decoded, and `.`, `..` and doubled slashes resolved.
    strict: String,
    /// Fully decoded, with backslashes as slashes and without `;parameters`.
    lenient: String,
}

impl RequestPath {
    /// Normalises `path`, which has no query. `None` if servers could disagree on where it leads.
    pub fn new(path: &str) -> Option<Self> {
        let is_unreserved = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
        let strict = without_dots(&decoded(path.strip_prefix('/')?, is_unreserved));
        let mut plain = strict.clone();
        for _ in 0..MOST_DECODINGS {
            plain = decoded(&plain, |byte| byte.is_ascii());
        }
        let is_settled = decoded(&plain, |byte| byte.is_ascii()) == plain;
        let segments = plain.split(['/', '\\']).map(|it| it.split(';').next().unwrap_or(it));
        let segments = Vec::from_iter(segments);
        let climbs = |it: &&str| !it.is_empty() && it.trim_matches(['.', ' ']).is_empty();
        let is_clear = is_settled
            && !segments.iter().any(climbs)
            && !plain.contains(char::is_control)
            && !path.contains('#');
        is_clear.then(|| Self { strict, lenient: segments.join("/") })
    }

    /// What to send on, so that the server reads the path that was judged.
    pub fn as_str(&self) -> &str {
        &self.strict
    }
}

/// `text` with the escapes of `wanted` bytes decoded, and the others in upper case.
fn decoded(text: &str, wanted: impl Fn(u8) -> bool) -> String {
    let mut pieces = text.split('%');
    let mut result = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let digits = piece.get(..2).filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) if wanted(byte) => result.push(byte.into()),
            Some(byte) => result.push_str(&format!("%{byte:02X}")),
            // Escaped, lest it form an escape with what is decoded after it.
            None => result.push_str(if wanted(b'%') { "%" } else { "%25" }),
        }
        result.push_str(&piece[digits.map_or(0, str::len)..]);
    }
    result
}

fn without_dots(relative: &str) -> String {
    let mut kept = Vec::new();
    for segment in relative.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(kept.pop()),
            name => kept.push(name),
        }
    }
    kept.extend(matches!(relative.rsplit('/').next(), Some("" | "." | "..")).then_some(""));
    format!("/{}", kept.join("/"))
}

impl RequestRule {
    /// Whether the rule covers the request, however its path is read.
    pub fn covers(&self, method: &str, path: &RequestPath) -> bool {
        (self.method == "*" || self.method == method)
            && self.strict.is_match(&path.strict)
            && self.lenient.is_match(&path.lenient)
    }
}

impl FromStr for RequestRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let wrong = || {
            Error::settings(
                format!("{text:?} is not a rule for requests"),
                "write a method or *, a space and a path with no query, as in \"GET /repos/mine/**\"",
            )
        };
        let [method, path] = Vec::from_iter(text.split_whitespace())[..] else {
            return Err(wrong());
        };
        let is_method = method == "*" || method.bytes().all(|byte| byte.is_ascii_alphabetic());
        let read = RequestPath::new(path).filter(|_| is_method && !path.contains('?'));
        let read = read.ok_or_else(wrong)?;
        Ok(Self {
            method: method.to_ascii_uppercase(),
            path: path.to_owned(),
            strict: globs(&read.strict).map_err(|_| wrong())?,
            lenient: globs(&read.lenient).map_err(|_| wrong())?,
        })
    }
}

/// A last `/**` also stands for nothing at all.
fn globs(pattern: &str) -> std::result::Result<GlobSet, globset::Error> {
    let glob = |pattern: &str| {
        let text = Vec::from_iter(pattern.split('*').map(globset::escape)).join("*");
        GlobBuilder::new(&text).literal_separator(true).backslash_escape(false).build()
    };
    let patterns = [pattern].into_iter().chain(pattern.strip_suffix("/**"));
    GlobSet::new(patterns.map(glob).collect::<std::result::Result<Vec<_>, _>>()?)
}

impl TryFrom<String> for RequestRule {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl fmt::Display for RequestRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn covers(rule: &str, request: &str) -> bool {
        let (method, path) = request.split_once(' ').unwrap();
        let rule: RequestRule = rule.parse().unwrap();
        RequestPath::new(path).is_some_and(|path| rule.covers(method, &path))
    }

    #[test]
    fn a_rule_covers_its_own_paths_in_any_spelling() {
        for path in ["/mine", "/mine/", "/mine/a/b", "//mine/./a", "/x/../%6dine/a", "/mine/a%2fb"]
        {
            assert!(covers("get /mine/**", &format!("GET {path}")), "{path}");
        }
        assert!(covers("* /**", "PUT /") && covers("* /a/*.tgz", "PUT /a/b.tgz"));
        assert!(covers("GET /@me%2f*", "GET /@me%2Fa") && covers("GET /[a]", "GET /[a]"));
    }

    #[test]
    fn no_spelling_leads_out_of_a_rule() {
        let paths = "/ /miner /Mine/a /mine/../b /mine/%2e%2E/b /mine/..%2fb /mine/..;/b /mine%2fa \
            /mine/%252e%252e/b /mine/..\\b /mine/a%00 /mine/..%20/b /mine/a#b /mine/%%32e%%32e/b";
        for path in paths.split(' ') {
            assert!(!covers("GET /mine/**", &format!("GET {path}")), "{path}");
        }
        assert!(!covers("GET /mine/**", "DELETE /mine/a"));
        assert!(
            !covers("GET /mine/*", "GET /mine/a/b") && !covers("GET /mine/*", "GET /mine/a%2fb")
        );
    }

    #[test]
    fn a_slip_in_a_rule_is_refused() {
        for text in ["", "/a", "GET", "GET a", "GET /a?b", "GET,PUT /a", "GET /a /b"] {
            assert!(text.parse::<RequestRule>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_sent_on_reads_as_what_was_judged(path in "(/(\\.|%2e|%2f|%25|%|2|e|a|é|;|\\\\){0,4}){1,4}") {
            if let Some(read) = RequestPath::new(&path) {
                prop_assert!(!read.lenient.split('/').any(|segment| segment == ".."));
                prop_assert_eq!(RequestPath::new(read.as_str()), Some(read));
            }
        }
    }
}
