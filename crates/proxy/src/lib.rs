//! The one way out of a confined run: a proxy that speaks plain HTTP, CONNECT and SOCKS5 on
//! one port, and lets through only what the policy lists. It looks inside TLS only for the
//! hosts of secrets.
//!
//! This crate is internal to Hedgerow and promises no stability. Embed the
//! `hedgerow` crate instead.

#![forbid(unsafe_code)]

mod connections;
mod dial;
mod direct;
mod endpoint;
mod failure;
mod http;
mod intercept;
mod message;
mod router;
mod socks;
mod tunnel;
mod upstream;
mod wire;

use std::io::{self, BufRead};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hedgerow_policy::{Ask, DenialLog, Host, Network, Target, Variables};

pub use endpoint::Endpoint;
pub use intercept::Interception;
pub use intercept::roots::Roots;
pub use router::check;
pub use tunnel::tunnel;

use router::Router;
use upstream::Upstreams;
use wire::Peer;

/// How long a client has to say where it wants to go.
const TIME_TO_ASK: Duration = Duration::from_secs(10);

/// One run's proxy. It starts no thread until it is given work, and dropping it ends all
/// its connections, once what the command sent has gone on or a second has passed.
pub struct Proxy {
    router: Arc<Router>,
    listening: Mutex<Vec<u16>>,
}

impl Proxy {
    /// A proxy that keeps to `network`, and chains to any proxy that the caller's own
    /// variables name.
    pub fn new(
        network: &Network,
        caller_environment: &Variables,
        denials: DenialLog,
        ask: Option<Ask>,
    ) -> Self {
        let router = Router::new(network.clone(), Upstreams::new(caller_environment), denials, ask);
        Self { router: Arc::new(router), listening: Mutex::default() }
    }

    /// Gives the run its secrets, before its first client. A second call changes nothing.
    pub fn intercept(&self, interception: Interception) {
        self.router.interception.get_or_init(|| interception.into());
    }

    /// Answers, in the background, a client that is known to belong to this run.
    pub fn serve(&self, client: TcpStream) {
        serve(&self.router, client, Endpoint::new(0));
    }

    /// Does so for a client that is connecting to `target` as if there were no proxy. `admit` is
    /// to connect the `client` socket to it, and is called only once the server has been reached.
    pub fn serve_direct(
        &self,
        client: TcpStream,
        target: Target,
        admit: impl FnOnce() -> io::Result<()> + Send + 'static,
    ) {
        let router = Arc::clone(&self.router);
        let Ok(client) = router.connections.adopt(client) else { return };
        // Without a thread it is never admitted, as after any other failure.
        let _ =
            connections::thread().spawn(move || direct::serve(&client, &target, &router, admit));
    }

    /// Listens on 127.0.0.1 for clients that know a fresh secret.
    pub fn listen(&self) -> io::Result<Endpoint> {
        self.listen_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)
    }

    /// Like [`listen`](Self::listen), on a port of 127.0.0.1 that the caller has chosen.
    pub fn listen_on(&self, listener: TcpListener) -> io::Result<Endpoint> {
        let endpoint = Endpoint::with_secret(listener.local_addr()?.port())?;
        let (router, served) = (Arc::clone(&self.router), endpoint.clone());
        connections::thread().spawn(move || {
            for client in listener.incoming().take_while(|_| !router.connections.have_ended()) {
                match client {
                    Ok(client) => serve(&router, client, served.clone()),
                    // Out of descriptors, most likely: wait for a connection to end.
                    Err(_) => std::thread::sleep(Duration::from_millis(50)),
                }
            }
        })?;
        self.listening.lock().unwrap_or_else(PoisonError::into_inner).push(endpoint.port());
        Ok(endpoint)
    }

    /// Copies, in the background, between the command's connection and another.
    pub fn relay(&self, inside: TcpStream, outside: TcpStream) {
        self.relay_to(inside, || Some(outside));
    }

    /// Does so with a new connection to the host's own `port`, however long that takes to make.
    pub fn relay_to_port(&self, inside: TcpStream, port: u16) {
        let dial = move |address| TcpStream::connect((address, port)).ok();
        self.relay_to(inside, move || Host::LOCALHOST.into_iter().find_map(dial));
    }

    fn relay_to(
        &self,
        inside: TcpStream,
        dial: impl FnOnce() -> Option<TcpStream> + Send + 'static,
    ) {
        let router = Arc::clone(&self.router);
        let Ok(inside) = router.connections.adopt(inside) else { return };
        let delivery = router.connections.delivery();
        // Without a thread or another end it closes, which is all that its peer can be told.
        let _ = connections::thread().spawn(move || {
            if let Some(Ok(outside)) = dial().map(|outside| router.connections.adopt(outside)) {
                let _ = wire::join(Peer::new(&inside), Peer::new(&outside), delivery);
            }
        });
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.router.connections.end();
        for &port in self.listening.get_mut().unwrap_or_else(PoisonError::into_inner).iter() {
            // Nothing else wakes a blocked `accept` on every system.
            let listener = (Ipv4Addr::LOCALHOST, port).into();
            let _ = TcpStream::connect_timeout(&listener, Duration::from_secs(1));
        }
    }
}

/// A failure here ends one connection, and its client sees that.
fn serve(router: &Arc<Router>, client: TcpStream, endpoint: Endpoint) {
    let Ok(client) = router.connections.adopt(client) else { return };
    let router = Arc::clone(router);
    let _ = connections::thread().spawn(move || {
        let mut client = Peer::new(&client);
        client.set_deadline(Some(TIME_TO_ASK))?;
        match client.fill_buf()?.first() {
            None => Ok(()),
            Some(&socks::VERSION) => socks::serve(client, &router, &endpoint),
            Some(_) => http::serve(client, &router, &endpoint),
        }
    });
}
