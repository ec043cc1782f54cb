//! Whether a real server is who it should be.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::roots::Roots;
use super::tls;

/// The usual checks, except that a root may itself be the server's certificate. That is what
/// `openssl req -x509` makes, and the command's own tools would accept it.
#[derive(Debug)]
pub(super) struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    roots: Vec<CertificateDer<'static>>,
}

impl Verifier {
    pub(super) fn new(roots: &Roots) -> io::Result<Self> {
        let mut trusted = RootCertStore::empty();
        trusted.add_parsable_certificates(roots.certificates.iter().cloned());
        let usual = WebPkiServerVerifier::builder_with_provider(trusted.into(), tls::provider());
        let no_roots = |_| io::Error::other("no root certificate was found: set SSL_CERT_FILE");
        Ok(Self { usual: usual.build().map_err(no_roots)?, roots: roots.certificates.clone() })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(own, intermediates, name, ocsp_response, now) {
            // The dates are checked before this.
            Err(Error::InvalidCertificate(CertificateError::Other(why)))
                if matches!(why.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
                    && self.roots.contains(own) =>
            {
                verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    fn root(last_year: i32) -> CertificateDer<'static> {
        let mut params = CertificateParams::new(["example.com".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(last_year, 1, 1);
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().into()
    }

    #[test]
    fn a_root_serves_only_if_it_is_trusted_current_and_has_the_name() {
        let (current, expired, unknown) = (root(4000), root(2000), root(4000));
        let verifier = Verifier::new(&Roots::default().and(&current).and(&expired)).unwrap();
        let accepts = |own, name: &'static str| {
            verifier
                .verify_server_cert(own, &[], &name.try_into().unwrap(), &[], UnixTime::now())
                .is_ok()
        };
        assert!(accepts(&current, "example.com") && !accepts(&current, "example.org"));
        assert!(!accepts(&expired, "example.com") && !accepts(&unknown, "example.com"));
    }
}
