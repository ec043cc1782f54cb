//! The run's certificate authority. Its key is never written down, and it can vouch only for the
//! hosts of the run's secrets.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hedgerow_policy::text::digest;
use hedgerow_policy::{Host, HostRule};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CidrSubnet, DnType, ExtendedKeyUsagePurpose,
    GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use super::{HTTP_1_1, tls};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Authority {
    certificate: Certificate,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    pub(super) fn new<'a>(hosts: impl Iterator<Item = &'a HostRule>) -> io::Result<Self> {
        let key = KeyPair::generate().map_err(io::Error::other)?;
        // Tools find an issuer by its name, and a run inside a run trusts two.
        let name = format!("Hedgerow, for one run ({})", &digest(key.public_key_raw())[..8]);
        let mut params = valid_now(CertificateParams::default(), &name);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        params.name_constraints = Some(constraints(hosts.filter_map(Host::named_by)));
        let certificate = params.self_signed(&key).map_err(io::Error::other)?;
        Ok(Self { certificate, issuer: Issuer::new(params, key) })
    }

    pub(super) fn certificate(&self) -> &[u8] {
        self.certificate.der()
    }

    /// A server's settings, with a fresh certificate for `host`.
    pub(super) fn speaking_for(&self, host: &Host) -> io::Result<Arc<ServerConfig>> {
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let params = CertificateParams::new([host.to_string()]).map_err(io::Error::other)?;
        let mut params = valid_now(params, "Hedgerow, for one connection");
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &self.issuer).map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into())
            .map_err(io::Error::other)?;
        config.alpn_protocols = vec![HTTP_1_1.to_vec(), b"http/1.0".to_vec()];
        // No later connection shares these settings, so none could resume.
        config.send_tls13_tickets = 0;
        Ok(config.into())
    }
}

fn valid_now(mut params: CertificateParams, name: &str) -> CertificateParams {
    let now = SystemTime::now();
    params.not_before = (now - DAY).into();
    // Some clients refuse a certificate that lasts much longer.
    params.not_after = (now + DAY * 365).into();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// A kind of name that the constraints do not mention would be free.
fn constraints(hosts: impl Iterator<Item = Host>) -> NameConstraints {
    let subnet =
        |address, bits| GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(address, bits));
    let mut permitted_subtrees = Vec::from_iter(hosts.map(|host| match host {
        Host::Name(name) => GeneralSubtree::DnsName(name),
        Host::Address(address) => subnet(address, if address.is_ipv4() { 32 } else { 128 }),
    }));
    let is_name = |subtree: &GeneralSubtree| matches!(subtree, GeneralSubtree::DnsName(_));
    let mut excluded_subtrees = Vec::new();
    if permitted_subtrees.iter().all(is_name) {
        let everything: [IpAddr; 2] = [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
        excluded_subtrees.extend(everything.map(|address| subnet(address, 0)));
    }
    if !permitted_subtrees.iter().any(is_name) {
        permitted_subtrees.push(GeneralSubtree::DnsName("invalid".to_owned()));
    }
    NameConstraints { permitted_subtrees, excluded_subtrees }
}

#[cfg(test)]
mod tests {
    use rustls::{ClientConfig, ClientConnection, Connection, RootCertStore, ServerConnection};

    use super::*;

    #[allow(deprecated, reason = "the default provider serves a test")]
    fn is_believed(rule: &str, host: &str) -> bool {
        let authority = Authority::new([rule.parse().unwrap()].iter()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(authority.certificate().to_vec().into()).unwrap();
        let config = ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let client = ClientConnection::new(config.into(), host.to_owned().try_into().unwrap());
        let server = ServerConnection::new(authority.speaking_for(&host.parse().unwrap()).unwrap());
        let (mut client, mut server) = (client.unwrap().into(), server.unwrap().into());
        let pass = |from: &mut Connection, to: &mut Connection| {
            let mut bytes = Vec::new();
            from.write_tls(&mut bytes).unwrap();
            to.read_tls(&mut &bytes[..]).unwrap();
            to.process_new_packets().is_ok()
        };
        pass(&mut client, &mut server) && pass(&mut server, &mut client) && !client.is_handshaking()
    }

    #[test]
    fn it_can_vouch_only_for_its_hosts() {
        for (rule, own) in [
            ("api.example.com", "api.example.com"),
            ("*.example.com:8443", "a.example.com"),
            ("192.0.2.1", "192.0.2.1"),
        ] {
            assert!(is_believed(rule, own), "{rule}");
            for other in ["example.org", "192.0.2.2", "2001:db8::1"] {
                assert!(!is_believed(rule, other), "{rule} {other}");
            }
        }
    }
}
