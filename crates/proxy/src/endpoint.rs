//! Where a command finds its proxy.

use std::io;

use hedgerow_policy::text::digest;

/// Clients insist on a user name. Only the password counts.
const USER: &str = "hedgerow";

/// A port of 127.0.0.1, and the password that it wants, if any.
#[derive(Clone)]
pub struct Endpoint {
    port: u16,
    secret: Option<String>,
}

impl Endpoint {
    /// A port that only this run can reach, so that it needs no secret.
    pub(crate) fn new(port: u16) -> Self {
        Self { port, secret: None }
    }

    pub(crate) fn with_secret(port: u16) -> io::Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        Ok(Self { port, secret: Some(format!("{:032x}", u128::from_ne_bytes(random))) })
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The password.
    pub fn secret(&self) -> Option<&str> {
        self.secret.as_deref()
    }

    /// The value for `HTTPS_PROXY`.
    pub fn url(&self) -> String {
        match &self.secret {
            Some(secret) => format!("http://{USER}:{secret}@127.0.0.1:{}", self.port),
            None => format!("http://127.0.0.1:{}", self.port),
        }
    }

    /// Compares digests, so that the time taken says nothing of the secret.
    pub(crate) fn admits(&self, password: &[u8]) -> bool {
        self.secret().is_none_or(|secret| digest(secret.as_bytes()) == digest(password))
    }
}
