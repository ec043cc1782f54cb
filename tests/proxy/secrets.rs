//! Secrets: what reaches an intercepted host, and what comes back from it.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use hedgerow_policy::Secret;
use hedgerow_proxy::{Interception, Roots};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};

use crate::fixture::{
    PATIENCE, Run, allowing, connect, finish, isolated, read_until, socks, status,
};

const HOST: &str = "api.localhost";
const VALUE: &str = "made-up/value";
const BLANKED: &str = "*************";
const ALERT: u8 = 21;
const EMPTY: &str = "HTTP/1.1 204 No Content\r\n\r\n";

type Client = StreamOwned<ClientConnection, TcpStream>;
type Server = StreamOwned<ServerConnection, TcpStream>;

/// A run with one secret, and a server that the test plays by hand.
struct Scene {
    run: Run,
    placeholder: String,
    port: u16,
    listener: TcpListener,
    server: Arc<ServerConfig>,
    client: Arc<ClientConfig>,
}

impl Scene {
    fn new() -> Self {
        Self::with(None, HOST, true)
    }

    #[allow(deprecated, reason = "the default provider serves a test")]
    fn with(allow: Option<&str>, certified_name: &str, is_trusted: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let own = rcgen::generate_simple_self_signed([certified_name.to_owned()]).unwrap();
        let other = rcgen::generate_simple_self_signed([HOST.to_owned()]).unwrap();
        let roots = Roots::default().and(if is_trusted { &own } else { &other }.cert.der());
        let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der()).into();
        let server = ServerConfig::builder().with_no_client_auth();
        let server = server.with_single_cert(vec![own.cert.into()], key).unwrap().into();

        let hosts = vec![format!("{HOST}:{port}").parse().unwrap()];
        let mut secret = Secret::new("TOKEN", VALUE, hosts).unwrap();
        secret.allow = allow.map(|rule| vec![rule.parse().unwrap()]);
        let placeholder = secret.placeholder.clone();
        let interception = Interception::new(&[secret], roots).unwrap();
        let mut trusted = RootCertStore::empty();
        trusted.add(interception.certificate().to_vec().into()).unwrap();
        let client = ClientConfig::builder().with_root_certificates(trusted).with_no_client_auth();
        let run = Run::new(&allowing(&["*.localhost", "127.0.0.1"]), &[], None);
        run.proxy.intercept(interception);
        Self { run, placeholder, port, listener, server, client: client.into() }
    }

    fn tunnel(&self, host: &str) -> TcpStream {
        let socket = self.run.client(connect(host, self.port));
        assert_eq!(status(&read_until(&socket, "\r\n\r\n")), "200");
        socket
    }

    fn accept(&self) -> TcpStream {
        let socket = self.listener.accept().unwrap().0;
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    /// Both ends, after their handshakes, whether or not those succeeded.
    fn secure(&self, socket: TcpStream, name: &str) -> (Client, Server) {
        let name = name.to_owned().try_into().unwrap();
        let mut client =
            Client::new(ClientConnection::new(self.client.clone(), name).unwrap(), socket);
        let mut server =
            Server::new(ServerConnection::new(self.server.clone()).unwrap(), self.accept());
        let _ = client.conn.complete_io(&mut client.sock);
        let _ = server.conn.complete_io(&mut server.sock);
        (client, server)
    }

    /// Both ends, once the client has sent `request`, with `@` for the placeholder.
    fn ask(&self, request: &str) -> (Client, Server) {
        let (mut client, server) = self.secure(self.tunnel(HOST), HOST);
        send(&mut client, request.replace('@', &self.placeholder));
        (client, server)
    }

    /// All that a client gets whose request, with these `headers`, is answered in `pieces`.
    fn answered(&self, headers: &str, pieces: &[&[u8]]) -> Vec<u8> {
        let (mut client, mut server) = self.ask(&format!("GET / HTTP/1.0\r\n{headers}\r\n"));
        head(&mut server);
        for piece in pieces {
            let _ = server.write_all(piece).and_then(|()| server.flush());
        }
        all(&mut client)
    }

    /// The status that `request` gets, none of which may reach the server.
    fn refusal(&self, request: &str) -> String {
        let (mut client, mut server) = self.ask(request);
        let reply = text(all(&mut client));
        drop(client);
        assert_eq!(text(all(&mut server)), "", "{request}");
        status(&reply).to_owned()
    }
}

fn send(stream: &mut impl Write, bytes: impl AsRef<[u8]>) {
    stream.write_all(bytes.as_ref()).and_then(|()| stream.flush()).unwrap();
}

fn until(stream: &mut impl Read, ending: &str) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(ending.as_bytes()) {
        bytes.push(0);
        let last = bytes.len() - 1;
        stream.read_exact(&mut bytes[last..]).unwrap();
    }
    text(bytes)
}

fn head(stream: &mut impl Read) -> String {
    until(stream, "\r\n\r\n")
}

/// What comes until the stream ends, in whatever way but silence.
fn all(stream: &mut impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    let ending = stream.read_to_end(&mut bytes).map_err(|error| error.kind());
    assert!(!matches!(ending, Err(io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut)));
    bytes
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

fn packed(content: &str) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(content.as_bytes()).unwrap();
    packer.finish().unwrap()
}

#[test]
fn the_value_goes_into_authentication_headers_and_nowhere_else() {
    isolated(|| {
        let scene = Scene::new();
        let basic = |password: &str| BASE64_STANDARD.encode(format!("me:{password}"));
        let (_client, mut server) = scene.ask(&format!(
            "POST /@?@ HTTP/1.1\r\nAuthorization: Basic {}\r\nX-Api-Key: @\r\nPrivate-Token: @\r\n\
             User-Agent: @\r\nX-Amz-Meta-Token: @\r\nContent-Length: 41\r\n\r\n@.",
            basic(&scene.placeholder)
        ));
        let heard = head(&mut server) + &until(&mut server, ".");
        let filled =
            format!("Basic {}\r\nX-Api-Key: {VALUE}\r\nPrivate-Token: {VALUE}", basic(VALUE));
        assert!(heard.contains(&filled), "{heard}");
        assert_eq!(
            (heard.matches(VALUE).count(), heard.matches(&scene.placeholder).count()),
            (2, 5)
        );
    });
}

#[test]
fn socks_is_intercepted_and_another_host_is_not() {
    isolated(|| {
        let scene = Scene::new();
        let mut socket = scene.run.client(socks(HOST, scene.port));
        socket.read_exact(&mut [0; 12]).unwrap();
        let (mut client, mut server) = scene.secure(socket, HOST);
        send(
            &mut client,
            format!("GET / HTTP/1.1\r\nAuthorization: {}\r\n\r\n", scene.placeholder),
        );
        assert!(head(&mut server).contains(VALUE));

        send(&mut scene.tunnel("other.localhost"), "not TLS");
        assert_eq!(text(all(&mut scene.accept())), "not TLS");
    });
}

#[test]
fn only_listed_requests_carry_it() {
    isolated(|| {
        let scene = Scene::with(Some("GET /mine/**"), HOST, true);
        let with_secret = |start: &str| format!("{start} HTTP/1.1\r\nAuthorization: @\r\n\r\n");
        let heard = head(&mut scene.ask(&with_secret("GET /x/../%6dine//a?b=/../c")).1);
        assert!(heard.starts_with("GET /mine/a?b=/../c ") && heard.contains(VALUE), "{heard}");
        assert!(head(&mut scene.ask("DELETE /b HTTP/1.1\r\n\r\n").1).starts_with("DELETE /b "));
        for start in
            ["DELETE /mine/a", "GET /mine/../b", "GET /mine/..%2fb", "GET /mine/?_method=PUT"]
        {
            assert_eq!(scene.refusal(&with_secret(start)), "403", "{start}");
        }
        let overriding =
            "GET /mine/ HTTP/1.1\r\nAuthorization: @\r\nX-HTTP-Method-Override: PUT\r\n\r\n";
        assert_eq!(scene.refusal(overriding), "403");
        assert!(scene.run.denials()[0].remedy.contains("\"DELETE /mine/a\""));
    });
}

#[test]
fn the_target_the_tls_name_and_the_host_header_must_agree() {
    isolated(|| {
        let scene = Scene::new();
        assert_eq!(scene.refusal("GET / HTTP/1.1\r\nHost: other.localhost\r\n\r\n"), "400");
        assert_eq!(scene.refusal("GET https://other.localhost/ HTTP/1.1\r\n\r\n"), "400");
        let (client, mut server) = scene.secure(scene.tunnel(HOST), "other.localhost");
        assert!(client.conn.is_handshaking() && all(&mut server).is_empty());
    });
}

#[test]
fn a_server_that_cannot_be_trusted_hears_nothing() {
    isolated(|| {
        for scene in [Scene::with(None, HOST, false), Scene::with(None, "other.localhost", true)] {
            assert_eq!(scene.refusal("GET / HTTP/1.1\r\nAuthorization: @\r\n\r\n"), "403");
            assert!(scene.run.denials()[0].remedy.contains("SSL_CERT_FILE"));
        }
    });
}

#[test]
fn bad_input_is_refused_at_once() {
    isolated(|| {
        let scene = Scene::new();
        for bytes in [
            &b"GET / HTTP/1.1\r\n\r\n"[..],
            b"\x16\x03\x01\xff\xff",
            b"\x16\x03\x01\0\x04\x01\xff\xff\xff",
        ] {
            let mut client = scene.tunnel(HOST);
            send(&mut client, bytes);
            assert!(matches!(all(&mut client)[..], [] | [ALERT, ..]));
            assert_eq!(finish(scene.accept()), "");
        }
        let long = format!("GET / HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(70 << 10));
        assert_eq!(scene.refusal(&long), "431");
        for request in [
            "\0",
            "PRI * HTTP/2.0\r\n\r\n",
            "PUT / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        ] {
            assert_eq!(scene.refusal(request), "400");
        }
        for reply in
            ["\0", "HTTP/1.1 101 Switch\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n"]
        {
            assert_eq!(status(&text(scene.answered("", &[reply.as_bytes()]))), "502");
        }
    });
}

#[test]
fn the_value_does_not_come_back_whole_split_or_encoded() {
    isolated(|| {
        let scene = Scene::new();
        let encoded = ["", "a", "ab"].map(|user| BASE64_STANDARD.encode(format!("{user}:{VALUE}")));
        let body = format!("{VALUE} made-up%2Fvalue made-up\\/value {} {VALUE}", encoded.join(" "));
        let start = format!(
            "HTTP/1.1 302 Found\r\nLocation: /{VALUE}\r\nTransfer-Encoding: chunked\r\n\r\n"
        );
        let chunks = Vec::from_iter(body.chars().map(|byte| format!("1\r\n{byte}\r\n")));
        let end = format!("0\r\nTrailer: {VALUE}\r\n\r\n");
        let pieces = [&start].into_iter().chain(&chunks).chain([&end]);
        let reply = text(scene.answered("", &Vec::from_iter(pieces.map(String::as_bytes))));
        let (head, got) = reply.split_once("\r\n\r\n").unwrap();
        assert!(head.contains(&format!("Location: /{BLANKED}")), "{head}");
        assert_eq!(got.len(), body.len());
        assert!(got.split(' ').all(|word| word.contains(BLANKED)), "{got}");
    });
}

#[test]
fn the_value_does_not_come_back_compressed() {
    isolated(|| {
        let scene = Scene::new();
        let answered = |accepted: &str, coding: &str, body: &[u8]| {
            let length = body.len();
            let head = format!(
                "HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\nContent-Length: {length}\r\n\r\n"
            );
            let pieces = Vec::from_iter([head.as_bytes()].into_iter().chain(body.chunks(3)));
            scene.answered(&format!("Accept-Encoding: {accepted}\r\n"), &pieces)
        };
        let (clean, leaking) = (packed("nothing to hide"), packed(&format!("it is {VALUE}.")));
        let unpacked = text(answered("br, gzip", "gzip", &leaking));
        assert!(unpacked.ends_with(&format!("it is {BLANKED}.")) && !unpacked.contains("gzip"));

        assert!(answered("identity", "gzip", &clean).ends_with(&clean));
        let cut = answered("identity", "gzip", &leaking);
        let (mut body, mut seen) = (&cut[..], Vec::new());
        head(&mut body);
        assert!(flate2::read::GzDecoder::new(body).read_to_end(&mut seen).is_err());
        assert!("it is ".starts_with(&text(seen)));

        assert_eq!(status(&text(answered("br", "br", b"unknown"))), "502");
    });
}

#[test]
fn a_connection_streams_both_ways_and_lasts_until_the_server_leaves() {
    isolated(|| {
        let scene = Scene::new();
        let upload = "PUT / HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n";
        let (mut client, mut server) = scene.ask(upload);
        head(&mut server);
        send(&mut server, "HTTP/1.1 100 Continue\r\n\r\n");
        assert_eq!(status(&head(&mut client)), "100");
        send(&mut client, "4\r\nping\r\n");
        until(&mut server, "ping\r\n");
        send(&mut server, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\npong\n\r\n");
        until(&mut client, "pong\n\r\n");
        send(&mut client, "0\r\n\r\n");
        assert_eq!(head(&mut server), "0\r\n\r\n");
        send(&mut server, "0\r\n\r\n");
        assert_eq!(head(&mut client), "0\r\n\r\n");

        let next = format!("HEAD / HTTP/1.1\r\nAuthorization: {}\r\n\r\n", scene.placeholder);
        send(&mut client, next.repeat(2));
        for reply in ["HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", EMPTY] {
            assert!(head(&mut server).contains(VALUE));
            send(&mut server, reply);
            assert_eq!(status(&head(&mut client)), status(reply));
        }
        drop(server);
        assert_eq!(all(&mut client), b"");
    });
}

#[test]
fn a_websocket_works_and_brings_no_value_back() {
    isolated(|| {
        let scene = Scene::new();
        let (mut client, mut server) = scene.ask(
            "GET / HTTP/1.1\r\nAuthorization: @\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n",
        );
        let heard = head(&mut server);
        assert!(heard.contains(VALUE) && heard.contains("websocket") && !heard.contains("deflate"));
        send(&mut server, "HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n");
        assert_eq!(status(&head(&mut client)), "101");
        send(&mut client, b"\x81\x82\0\0\0\0hi");
        until(&mut server, "hi");
        send(&mut server, b"\x01\x05made-\x80\x08up/value");
        drop(server);
        assert_eq!(all(&mut client), [b"\x81\x0d", BLANKED.as_bytes()].concat());
    });
}
