//! A request inside an intercepted tunnel: judged, and written afresh with its secrets.

use std::io;

use hedgerow_policy::{Action, Denial, RequestPath, Target};
use httparse::Status::Complete;
use httparse::{EMPTY_HEADER, Header};

use super::credentials::{Credential, Credentials};
use crate::message::body::Body;
use crate::message::head::{HOP_BY_HOP, MOST_HEADERS, RESTATED, asks_for_websocket, check_host};
use crate::message::{invalid, lists, values};

/// These could get a reply encoded so that a value cannot be seen in it.
const ENCODINGS: [&str; 5] =
    ["accept-encoding", "te", "upgrade", "http2-settings", "sec-websocket-extensions"];
/// With these, some servers act on another method or path than the request's own.
const OVERRIDES: [&str; 5] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

pub(super) struct Request {
    /// For the server. It may hold real values.
    pub(super) head: Vec<u8>,
    pub(super) body: Body,
    pub(super) terms: Terms,
}

/// What a request settles about its reply.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    pub(super) wants_only_head: bool,
    pub(super) unpacks_gzip: bool,
    pub(super) upgrades: bool,
    pub(super) knows_chunks: bool,
    pub(super) is_last: bool,
}

pub(super) enum Refusal {
    Unreadable(io::Error),
    Denied(Denial),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

impl Request {
    pub(super) fn new(
        head: &[u8],
        target: &Target,
        credentials: &Credentials<'_>,
    ) -> Result<Self, Refusal> {
        let mut headers = [EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let (Complete(_), Some(method), Some(resource), Some(minor_version)) =
            (request.parse(head).map_err(invalid)?, request.method, request.path, request.version)
        else {
            return Err(invalid("the head is incomplete").into());
        };
        let headers = &*request.headers;
        if !resource.starts_with('/') || method.eq_ignore_ascii_case("CONNECT") {
            return Err(invalid("inside a tunnel, ask for a path").into());
        }
        check_host(headers, target, |_| false)?;
        let body = Body::of(headers)?;
        if body == Body::Chunked && minor_version == 0 {
            return Err(invalid("HTTP/1.0 has no chunks").into());
        }
        let terms = Terms {
            wants_only_head: method == "HEAD",
            unpacks_gzip: lists(headers, "accept-encoding", "gzip"),
            upgrades: asks_for_websocket(headers, body),
            knows_chunks: minor_version == 1,
            is_last: minor_version == 0 || lists(headers, "connection", "close"),
        };

        let (mut lines, mut used) = (Vec::new(), Vec::new());
        for Header { name, value } in headers {
            let mut left_out = HOP_BY_HOP.iter().chain(&RESTATED).chain(&ENCODINGS);
            if !left_out.any(|other| name.eq_ignore_ascii_case(other)) {
                let value = credentials.fill(name, value, &mut used);
                lines.extend([name.as_bytes(), b": ", &value, b"\r\n"].concat());
            }
        }
        let resource = judged(method, resource, headers, target, &used).map_err(Refusal::Denied)?;

        let host = target.to_string();
        let host = host.strip_suffix(":443").unwrap_or(&host);
        // Part of a packed reply cannot be unpacked.
        let is_whole = values(headers, "range").next().is_none() && !terms.wants_only_head;
        let encoding = if terms.unpacks_gzip && is_whole { "gzip" } else { "identity" };
        let connection = match terms {
            Terms { upgrades: true, .. } => "Connection: upgrade\r\nUpgrade: websocket\r\n",
            Terms { is_last: true, .. } => "Connection: close\r\n",
            _ => "",
        };
        let start = format!(
            "{method} {resource} HTTP/1.{minor_version}\r\nHost: {host}\r\n\
             Accept-Encoding: {encoding}\r\n{connection}{}",
            body.header()
        );
        Ok(Self { head: [start.as_bytes(), &lines, b"\r\n"].concat(), body, terms })
    }
}

/// The resource to ask for, if the request may carry all of the `used` secrets.
fn judged(
    method: &str,
    resource: &str,
    headers: &[Header<'_>],
    target: &Target,
    used: &[&Credential],
) -> Result<String, Denial> {
    let (path, query) = resource.split_at(resource.find('?').unwrap_or(resource.len()));
    let denial = |rule: String, remedy: String| {
        let path = String::from_iter(path.chars().take(200));
        Denial::new(Action::Connect, format!("{target} {method:.20} {path}"), rule, remedy)
    };
    let mut resource = resource.to_owned();
    for credential in used {
        let name = &credential.secret.name;
        if let Err(error) = credential.value() {
            let rule = format!("the secret {name} has no value: {}", error.reason());
            return Err(denial(rule, error.remedy().to_owned()));
        }
        if method.eq_ignore_ascii_case("TRACE") {
            let remedy = format!("{}it asks the server to repeat it", Denial::NONE_IS_SAFE);
            return Err(denial(format!("TRACE may not carry the secret {name}"), remedy));
        }
        let Some(rules) = &credential.secret.allow else { continue };
        let overrides = OVERRIDES.iter().any(|name| values(headers, name).next().is_some())
            || url::form_urlencoded::parse(query.trim_start_matches('?').as_bytes())
                .any(|(key, _)| key == "_method");
        let Some(path) = RequestPath::new(path).filter(|_| !overrides) else {
            let rule = format!("a request with the secret {name} must have one meaning");
            return Err(denial(rule, "send its method and path plainly".to_owned()));
        };
        if !rules.iter().any(|rule| rule.covers(method, &path)) {
            let remedy =
                format!("add \"{method:.20} {:.200}\" to that secret's `allow`", path.as_str());
            return Err(denial(format!("not a request that may carry the secret {name}"), remedy));
        }
        resource = format!("{}{query}", path.as_str());
    }
    Ok(resource)
}
