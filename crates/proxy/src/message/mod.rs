//! Reading and writing HTTP messages.

pub(crate) mod body;
#[cfg(test)]
pub(crate) mod fuzz;
pub(crate) mod head;

use std::borrow::Cow;
use std::io;

use hedgerow_policy::Target;
use httparse::Header;
use url::Url;

/// The host and port that a client would dial for `url`.
pub(crate) fn target_of(url: &Url) -> hedgerow_policy::Result<Target> {
    let usual = if url.scheme() == "ssh" { 22 } else { 443 };
    let port = url.port_or_known_default().unwrap_or(usual);
    Target::parse(&format!("{}:{port}", url.host_str().unwrap_or_default()), port)
}

pub(crate) fn values<'a>(headers: &[Header<'a>], name: &str) -> impl Iterator<Item = Cow<'a, str>> {
    let named = headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
    named.map(|header| String::from_utf8_lossy(header.value))
}

/// Whether the header `name` has `item` in its list, with a weight above zero if with any.
pub(crate) fn lists(headers: &[Header<'_>], name: &str, item: &str) -> bool {
    let is_it = |entry: &str| {
        let (listed, weight) = entry.split_once(';').unwrap_or((entry, ""));
        let weight = weight.trim().strip_prefix("q=").and_then(|it| it.parse::<f32>().ok());
        listed.trim().eq_ignore_ascii_case(item) && weight != Some(0.0)
    };
    values(headers, name).any(|list| list.split(',').any(is_it))
}

pub(crate) fn invalid(why: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}
