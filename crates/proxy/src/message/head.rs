//! Reading the heads of requests and responses, and writing them afresh.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use hedgerow_policy::Target;
use httparse::Status::Complete;
use httparse::{EMPTY_HEADER, Header};
use url::Url;

use super::body::Body;
use super::{invalid, target_of, values};

const LONGEST_HEAD: u64 = 64 << 10;
pub(crate) const MOST_HEADERS: usize = 256;

/// Headers that concern one connection, and are not passed along.
pub(crate) const HOP_BY_HOP: [&str; 4] =
    ["connection", "keep-alive", "proxy-authorization", "proxy-connection"];
/// Headers that are written from what was checked, never copied.
pub(crate) const RESTATED: [&str; 3] = ["host", "content-length", "transfer-encoding"];

/// Reads through the first empty line, and no further.
pub(crate) fn read_head(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    // TLS or SOCKS4 sent to this port would otherwise wait out the deadline.
    if from.fill_buf()?.first().is_some_and(|byte| !byte.is_ascii_alphabetic()) {
        return Err(invalid("this is not HTTP"));
    }
    let (mut from, mut head) = (from.take(LONGEST_HEAD), Vec::new());
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if from.read_until(b'\n', &mut head)? == 0 {
            return Err(match from.limit() {
                0 => io::Error::new(io::ErrorKind::FileTooLarge, "the head is over 64 KiB"),
                _ => invalid("the connection closed before the head was complete"),
            });
        }
    }
    Ok(head)
}

pub(crate) struct Request {
    pub(crate) target: Target,
    /// Empty if none was given.
    pub(crate) password: Vec<u8>,
    /// Absent for CONNECT.
    pub(crate) plain: Option<Plain>,
}

/// A request to pass on.
pub(crate) struct Plain {
    method: String,
    host: String,
    path: String,
    minor_version: u8,
    headers: Vec<u8>,
    pub(crate) body: Body,
    /// Whether it asks to switch protocol, as a WebSocket does.
    pub(crate) upgrades: bool,
}

impl Request {
    pub(crate) fn parse(head: &[u8]) -> io::Result<Self> {
        let mut headers = [EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let (Complete(_), Some(method), Some(resource), Some(minor_version)) =
            (request.parse(head).map_err(invalid)?, request.method, request.path, request.version)
        else {
            return Err(invalid("the head is incomplete"));
        };
        let headers = &*request.headers;
        let password = password(headers).unwrap_or_default();

        if method.eq_ignore_ascii_case("CONNECT") {
            let target = Target::parse(resource, 443).map_err(invalid)?;
            // Some clients name the proxy here.
            check_host(headers, &target, |host| host.host.is_localhost())?;
            return Ok(Self { target, password, plain: None });
        }
        let url = Url::parse(resource)
            .ok()
            .filter(|url| url.scheme() == "http")
            .ok_or_else(|| invalid("this is a proxy: send a whole http:// URL, or CONNECT"))?;
        let target = target_of(&url).map_err(invalid)?;
        // As it was sent, since parsing tidies a path, and the server may tell the difference.
        let rest = resource.split_once("//").map_or("", |(_, rest)| rest);
        let path = rest.trim_start_matches(|c| !"/?#".contains(c));
        check_host(headers, &target, |_| false)?;
        let body = Body::of(headers)?;
        if body == Body::Chunked && minor_version == 0 {
            return Err(invalid("HTTP/1.0 has no chunks"));
        }
        let upgrades = asks_for_websocket(headers, body);
        let upgrade: &[&str] = if upgrades { &[] } else { &["upgrade", "http2-settings"] };
        let host = target.to_string();
        let plain = Plain {
            method: method.to_owned(),
            host: host.strip_suffix(":80").unwrap_or(&host).to_owned(),
            path: format!("/{}", path.strip_prefix('/').unwrap_or(path)),
            minor_version,
            headers: lines_without(headers, &[&HOP_BY_HOP[..], &RESTATED, upgrade].concat()),
            body,
            upgrades,
        };
        Ok(Self { target, password, plain: Some(plain) })
    }
}

impl Plain {
    /// The head for the server, or else for the user's proxy, which needs the whole URL and
    /// has the given `Proxy-Authorization` line, if only an empty one.
    pub(crate) fn head(&self, authorization: Option<&str>) -> Vec<u8> {
        let Self { method, host, path, minor_version, .. } = self;
        let origin = authorization.map_or_else(String::new, |_| format!("http://{host}"));
        let authorization = authorization.unwrap_or_default();
        let connection = if self.upgrades { "upgrade" } else { "close" };
        let start = format!(
            "{method} {origin}{path} HTTP/1.{minor_version}\r\nHost: {host}\r\n\
             Connection: {connection}\r\n{authorization}{}",
            self.body.header()
        );
        [start.as_bytes(), &self.headers, b"\r\n"].concat()
    }
}

/// Any other protocol, such as h2c, could go on to ask for other hosts.
pub(crate) fn asks_for_websocket(headers: &[Header<'_>], body: Body) -> bool {
    matches!(body, Body::Absent | Body::Sized(0))
        && values(headers, "upgrade").map(|name| name.to_ascii_lowercase()).eq(["websocket"])
}

/// A server that hosts many names believes `Host`, so it must agree with what was judged.
pub(crate) fn check_host(
    headers: &[Header<'_>],
    target: &Target,
    is_harmless: impl Fn(&Target) -> bool,
) -> io::Result<()> {
    let agrees = |value: Cow<'_, str>| {
        Target::parse(&value, target.port).is_ok_and(|host| host == *target || is_harmless(&host))
    };
    if values(headers, "host").all(agrees) {
        Ok(())
    } else {
        Err(invalid(format!("the Host header differs from the target, {target}")))
    }
}

fn password(headers: &[Header<'_>]) -> Option<Vec<u8>> {
    let value = values(headers, "proxy-authorization").next()?;
    let (_scheme, encoded) = value.split_once(' ')?;
    let pair = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    pair.splitn(2, |&byte| byte == b':').nth(1).map(<[u8]>::to_vec)
}

pub(crate) struct Response<'a> {
    pub(crate) code: u16,
    pub(crate) reason: &'a str,
    minor_version: u8,
    headers: Vec<u8>,
}

impl<'a> Response<'a> {
    pub(crate) fn parse(head: &'a [u8]) -> io::Result<Self> {
        let mut headers = [EMPTY_HEADER; MOST_HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        let (Complete(_), Some(minor_version), Some(code), Some(reason)) = (
            response.parse(head).map_err(invalid)?,
            response.version,
            response.code,
            response.reason,
        ) else {
            return Err(invalid("the head is incomplete"));
        };
        let headers = lines_without(response.headers, &HOP_BY_HOP);
        Ok(Self { code, reason, minor_version, headers })
    }

    /// The head, telling the client not to use this connection again.
    pub(crate) fn closing_head(&self) -> Vec<u8> {
        let start = format!("HTTP/1.{} {:03} {}\r\n", self.minor_version, self.code, self.reason);
        [start.as_bytes(), &self.headers, b"Connection: close\r\n\r\n"].concat()
    }
}

pub(crate) fn lines_without(headers: &[Header<'_>], left_out: &[&str]) -> Vec<u8> {
    headers
        .iter()
        .filter(|header| !left_out.iter().any(|name| header.name.eq_ignore_ascii_case(name)))
        .flat_map(|header| [header.name.as_bytes(), b": ", header.value, b"\r\n"].concat())
        .collect()
}
