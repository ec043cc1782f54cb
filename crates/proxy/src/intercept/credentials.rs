//! Exchanging placeholders for values, in the headers that authenticate a request and nowhere else.

use std::io;
use std::sync::OnceLock;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use hedgerow_policy::{Result, Secret, Target};

use super::scrub::Spellings;

/// Besides `Authorization`, the names of such headers end in one of these.
const HEADER_ENDINGS: [&str; 9] = [
    "authorization",
    "api-key",
    "apikey",
    "api_key",
    "-token",
    "auth-key",
    "access-key",
    "application-key",
    "subscription-key",
];

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// A secret, whose value is fetched when one of its hosts is first reached.
pub(super) struct Credential {
    pub(super) secret: Secret,
    value: OnceLock<Result<String>>,
}

impl Credential {
    pub(super) fn new(secret: Secret) -> Self {
        Self { secret, value: OnceLock::new() }
    }

    pub(super) fn value(&self) -> &Result<String> {
        self.value.get_or_init(|| self.secret.value())
    }
}

/// Those of one target.
pub(super) struct Credentials<'a> {
    list: Vec<&'a Credential>,
    pub(super) spellings: Spellings,
}

impl<'a> Credentials<'a> {
    pub(super) fn for_target(all: &'a [Credential], target: &Target) -> io::Result<Self> {
        let list = Vec::from_iter(all.iter().filter(|it| it.secret.goes_to(target)));
        let spellings = Spellings::of(list.iter().filter_map(|it| it.value().as_deref().ok()))?;
        Ok(Self { list, spellings })
    }

    /// The header `name` with values in place of placeholders. Whose they are is added to `used`.
    pub(super) fn fill(&self, name: &str, value: &[u8], used: &mut Vec<&'a Credential>) -> Vec<u8> {
        let Some(text) = str::from_utf8(value).ok().filter(|_| authenticates(name)) else {
            return value.to_vec();
        };
        let mut exchange = |text: &str| {
            let found = self.list.iter().filter(|it| text.contains(&it.secret.placeholder));
            found.fold(text.to_owned(), |text, credential| {
                used.push(credential);
                let value = credential.value().as_deref().unwrap_or_default();
                text.replace(&credential.secret.placeholder, value)
            })
        };
        match basic_pair(text).map(|pair| (exchange(&pair), pair)) {
            Some((filled, pair)) if filled != pair => format!("Basic {}", BASE64.encode(filled)),
            _ => exchange(text),
        }
        .into_bytes()
    }
}

fn authenticates(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    // Object stores keep `X-Amz-Meta-…` and its like with the object, for anyone to read.
    HEADER_ENDINGS.iter().any(|ending| name.ends_with(ending)) && !name.contains("-meta-")
}

fn basic_pair(value: &str) -> Option<String> {
    let (_, encoded) = value.split_once(' ').filter(|(it, _)| it.eq_ignore_ascii_case("basic"))?;
    String::from_utf8(BASE64.decode(encoded.trim()).ok()?).ok()
}
