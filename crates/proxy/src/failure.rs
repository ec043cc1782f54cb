//! Why a request is not carried out, and the HTTP reply that says so.

use std::io;

use hedgerow_policy::{Denial, Target};

/// Why there is no connection.
pub(crate) enum Failure {
    Denied(Denial),
    Unreachable(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error)
    }
}

pub(crate) fn bad_request(error: &io::Error) -> Vec<u8> {
    let status = match error.kind() {
        io::ErrorKind::TimedOut => "408 Request Timeout",
        io::ErrorKind::FileTooLarge => "431 Request Header Fields Too Large",
        _ => "400 Bad Request",
    };
    reply(status, "", &format!("cannot read the request: {error}"))
}

pub(crate) fn failed(target: &Target, failure: &Failure) -> Vec<u8> {
    match failure {
        Failure::Denied(denial) => {
            let (rule, remedy) = (&denial.rule, &denial.remedy);
            // Of a refused tunnel, most clients show the status line at best.
            let status = format!("403 Forbidden by Hedgerow (to allow it: {remedy})");
            reply(&status, "", &format!("denied connect {target}: {rule}\n  to allow it: {remedy}"))
        }
        Failure::Unreachable(error) => {
            reply("502 Bad Gateway", "", &format!("cannot reach {target}: {error}"))
        }
    }
}

pub(crate) fn reply(status: &str, headers: &str, message: &str) -> Vec<u8> {
    let body = format!("hedgerow: {message}\n");
    let length = body.len();
    format!(
        "HTTP/1.1 {status}\r\n{headers}Content-Type: text/plain; charset=utf-8\r\n\
         Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    )
    .into_bytes()
}
