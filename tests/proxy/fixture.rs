use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use hedgerow_policy::{Ask, Denial, DenialLog, Network};
use hedgerow_proxy::Proxy;
use hedgerow_testkit::Isolation;

/// Shorter than the time that an upstream proxy has to answer, so that no test can sit that out.
pub(crate) const PATIENCE: Duration = Duration::from_secs(40);
pub(crate) const OK: &str = "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\nserved";

pub(crate) fn isolated(test: impl FnOnce()) {
    Isolation::PRIVATE_NETWORK.run(test);
}

pub(crate) fn allowing(rules: &[&str]) -> Network {
    Network {
        allow: rules.iter().map(|rule| rule.parse().unwrap()).collect(),
        ..Network::default()
    }
}

pub(crate) struct Run {
    pub(crate) proxy: Proxy,
    log: DenialLog,
}

impl Run {
    pub(crate) fn allowing(rules: &[&str]) -> Self {
        Self::new(&allowing(rules), &[], None)
    }

    pub(crate) fn new(network: &Network, variables: &[(&str, &str)], ask: Option<Ask>) -> Self {
        let variables = variables.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let log = DenialLog::default();
        Self { proxy: Proxy::new(network, &variables, log.clone(), ask), log }
    }

    /// A client that the proxy takes as vouched for, and that has sent `first`.
    pub(crate) fn client(&self, first: impl AsRef<[u8]>) -> TcpStream {
        let (mut client, served) = pair();
        self.proxy.serve(served);
        client.write_all(first.as_ref()).unwrap();
        client
    }

    /// All that the proxy says to a client that sends `request` and no more.
    pub(crate) fn reply_to(&self, request: impl AsRef<[u8]>) -> String {
        finish(self.client(request))
    }

    pub(crate) fn denials(&self) -> Vec<Denial> {
        self.log.snapshot().0
    }
}

pub(crate) fn dial(port: u16) -> TcpStream {
    let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

pub(crate) fn pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (dial(listener.local_addr().unwrap().port()), listener.accept().unwrap().0)
}

pub(crate) fn rest(mut socket: &TcpStream) -> String {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(crate) fn finish(socket: TcpStream) -> String {
    socket.shutdown(Shutdown::Write).unwrap();
    rest(&socket)
}

pub(crate) fn read_until(mut socket: &TcpStream, ending: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(ending) {
        let mut byte = [0];
        socket.read_exact(&mut byte).unwrap();
        text.push(byte[0].into());
    }
    text
}

/// Says the same to every client, and then records all that the client sent.
pub(crate) struct Server {
    pub(crate) port: u16,
    heard: Receiver<String>,
}

impl Server {
    pub(crate) fn saying(reply: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let (record, heard) = channel();
        std::thread::spawn(move || {
            for mut client in listener.incoming().map(Result::unwrap) {
                let record = record.clone();
                std::thread::spawn(move || {
                    client.write_all(reply.as_bytes()).unwrap();
                    record.send(rest(&client))
                });
            }
        });
        Self { port, heard }
    }

    pub(crate) fn heard(&self) -> String {
        self.heard.recv_timeout(PATIENCE).unwrap()
    }

    /// Proves that nobody came, by being the next to come.
    pub(crate) fn assert_unvisited(&self) {
        let mut probe = dial(self.port);
        probe.write_all(b"probe").unwrap();
        finish(probe);
        assert_eq!(self.heard(), "probe");
        assert!(self.heard.try_recv().is_err());
    }
}

pub(crate) fn connect(host: &str, port: u16) -> String {
    format!("CONNECT {host}:{port} HTTP/1.1\r\n\r\n")
}

pub(crate) fn get(host: &str, port: u16) -> String {
    format!("GET http://{host}:{port}/f HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n")
}

pub(crate) fn socks_request(host: &str, port: u16) -> Vec<u8> {
    [&[5, 1, 0, 3, host.len() as u8], host.as_bytes(), &port.to_be_bytes()].concat()
}

pub(crate) fn socks(host: &str, port: u16) -> Vec<u8> {
    [&[5, 1, 0][..], &socks_request(host, port)].concat()
}

/// The same destination in each protocol.
pub(crate) fn every_way(host: &str, port: u16) -> [Vec<u8>; 3] {
    [get(host, port).into(), connect(host, port).into(), socks(host, port)]
}

pub(crate) fn status(reply: &str) -> &str {
    reply.split(' ').nth(1).unwrap_or(reply)
}
