//! Sets of trusted certificates: finding them, and writing them as tools read them.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// Where systems keep their roots in one file. macOS has the last.
#[cfg(unix)]
const SYSTEM_FILES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const LARGEST_FILE: u64 = 16 << 20;

/// The password that Java's own store has. It guards nothing, but some tools insist on giving it.
const JAVA_PASSWORD: &str = "changeit";

/// Certificates that are trusted to vouch for servers.
#[derive(Clone, Default)]
pub struct Roots {
    pub(super) certificates: Vec<CertificateDer<'static>>,
}

impl Roots {
    /// The system's own.
    #[cfg(unix)]
    pub fn of_system() -> Self {
        Self::default().and_those_in(SYSTEM_FILES.map(Path::new).into_iter().find(|it| it.exists()))
    }

    /// The system's own.
    #[cfg(windows)]
    pub fn of_system() -> Self {
        use schannel::cert_context::ValidUses;
        const FOR_SERVERS: &str = "1.3.6.1.5.5.7.3.1";
        let Ok(store) = schannel::cert_store::CertStore::open_current_user("ROOT") else {
            return Self::default();
        };
        let usable = store.certs().filter(|certificate| match certificate.valid_uses() {
            Ok(ValidUses::All) => true,
            Ok(ValidUses::Oids(uses)) => uses.iter().any(|it| it == FOR_SERVERS),
            Err(_) => false,
        });
        Self { certificates: usable.map(|it| it.to_der().to_vec().into()).collect() }
    }

    /// With those in a PEM `file`, if it can be read. Anything else in it, such as a key, is left out.
    #[must_use]
    pub fn and_those_in(mut self, file: Option<&Path>) -> Self {
        let is_sane =
            |file: &&Path| file.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_FILE);
        let bytes =
            file.filter(is_sane).and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
        let text = hedgerow_policy::text::decode_lossy(&bytes);
        self.certificates.extend(CertificateDer::pem_slice_iter(text.as_bytes()).flatten());
        self.certificates.sort_unstable_by(|a, b| a.as_ref().cmp(b.as_ref()));
        self.certificates.dedup();
        self
    }

    /// With one more, given in DER.
    #[must_use]
    pub fn and(mut self, certificate: &[u8]) -> Self {
        self.certificates.push(certificate.to_vec().into());
        self
    }

    /// As a PEM file.
    pub fn pem(&self) -> Vec<u8> {
        let mut text = Vec::new();
        for certificate in &self.certificates {
            text.extend(b"-----BEGIN CERTIFICATE-----\n");
            for line in BASE64_STANDARD.encode(certificate).as_bytes().chunks(64) {
                text.extend(line);
                text.push(b'\n');
            }
            text.extend(b"-----END CERTIFICATE-----\n");
        }
        text
    }

    /// As a store in Java's JKS format.
    pub fn java_store(&self) -> Vec<u8> {
        const MAGIC_AND_VERSION: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
        const TRUSTED_CERTIFICATE: u32 = 2;
        let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        let mut store = MAGIC_AND_VERSION.to_vec();
        store.extend((self.certificates.len() as u32).to_be_bytes());
        for (number, certificate) in self.certificates.iter().enumerate() {
            let (alias, time_added) = (number.to_string(), 0u64);
            store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
            store.extend(text(&alias));
            store.extend(time_added.to_be_bytes());
            store.extend(text("X.509"));
            store.extend((certificate.len() as u32).to_be_bytes());
            store.extend(certificate.as_ref());
        }
        let mut checksum = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
        JAVA_PASSWORD.encode_utf16().for_each(|unit| checksum.update(&unit.to_be_bytes()));
        // The format fixes these words.
        checksum.update(b"Mighty Aphrodite");
        checksum.update(&store);
        store.extend(checksum.finish().as_ref());
        store
    }
}
