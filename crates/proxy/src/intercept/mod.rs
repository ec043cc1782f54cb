//! Standing between a command and the hosts of its secrets, to put each value into requests and
//! keep it out of replies. No other host's TLS is opened.

mod authority;
mod conversation;
mod credentials;
#[cfg(test)]
mod fuzz;
mod gzip;
mod reply;
mod request;
pub(crate) mod roots;
mod scrub;
mod tls;
mod verifier;
mod websocket;

use std::io;
use std::sync::{Arc, OnceLock};

use hedgerow_policy::{DenialLog, Error, Host, Result, Secret, Target};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};

use self::authority::Authority;
use self::conversation::Conversation;
use self::credentials::{Credential, Credentials};
use self::roots::Roots;
use self::verifier::Verifier;
use crate::connections::Delivery;
use crate::wire::Peer;

const HTTP_1_1: &[u8] = b"http/1.1";

/// One run's secrets, and the authority that lets the proxy speak for their hosts.
pub struct Interception {
    credentials: Vec<Credential>,
    authority: Authority,
    roots: Roots,
    towards_servers: OnceLock<Arc<ClientConfig>>,
}

impl Interception {
    /// Makes the authority. Real servers must be vouched for by `roots`.
    pub fn new(secrets: &[Secret], roots: Roots) -> Result<Self> {
        let authority = Authority::new(secrets.iter().flat_map(|secret| &secret.hosts))
            .map_err(|error| Error::system("make the run's certificate authority", error))?;
        let credentials = secrets.iter().cloned().map(Credential::new).collect();
        Ok(Self { credentials, authority, roots, towards_servers: OnceLock::new() })
    }

    /// The authority's certificate, in DER, for the command's tools to trust.
    pub fn certificate(&self) -> &[u8] {
        self.authority.certificate()
    }

    pub(crate) fn covers(&self, target: &Target) -> bool {
        self.credentials.iter().any(|credential| credential.secret.goes_to(target))
    }

    /// Carries requests from `client` to `server`, which leads to `target`, until either closes.
    pub(crate) fn join(
        &self,
        client: Peer<'_>,
        server: Peer<'_>,
        target: &Target,
        denials: &DenialLog,
        delivery: Delivery,
    ) -> io::Result<()> {
        let client = tls::accept(client, &target.host, self.authority.speaking_for(&target.host)?)?;
        let name = match &target.host {
            Host::Name(name) => ServerName::try_from(name.clone()).map_err(io::Error::other)?,
            Host::Address(address) => (*address).into(),
        };
        let server = self.towards_servers().and_then(|config| {
            tls::connect(server, ClientConnection::new(config, name).map_err(io::Error::other)?)
        });
        let credentials = Credentials::for_target(&self.credentials, target)?;
        Conversation { target, credentials, denials }.hold(client, server, delivery)
    }

    fn towards_servers(&self) -> io::Result<Arc<ClientConfig>> {
        if let Some(config) = self.towards_servers.get() {
            return Ok(Arc::clone(config));
        }
        let mut config = ClientConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier::new(&self.roots)?))
            .with_no_client_auth();
        config.alpn_protocols = vec![HTTP_1_1.to_vec()];
        Ok(Arc::clone(self.towards_servers.get_or_init(|| config.into())))
    }
}
