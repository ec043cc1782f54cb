//! Reading and writing HTTP messages.

pub(crate) mod body;
#[cfg(test)]
mod fuzz;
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

fn values<'a>(headers: &[Header<'a>], name: &str) -> impl Iterator<Item = Cow<'a, str>> {
    let named = headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
    named.map(|header| String::from_utf8_lossy(header.value))
}

fn invalid(why: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}
