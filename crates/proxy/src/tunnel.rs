//! The client's side, for ssh, which can use a proxy only through a program.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};

use hedgerow_policy::Target;

use crate::dial::{dial, resolve};
use crate::upstream::{Route, Upstream};
use crate::wire;

/// Joins `input` and `output` to `target` through the proxy at `proxy_url`, until the server
/// closes. A server on the command's own loopback is reached directly.
pub fn tunnel(
    proxy_url: &str,
    target: &Target,
    input: impl Read + Send + 'static,
    output: impl Write,
) -> io::Result<()> {
    let route = match own_server(target) {
        Some(socket) => Route { socket: socket.into(), upstream: None },
        None => {
            let proxy = Upstream::parse(proxy_url)?;
            Route { socket: proxy.dial()?.into(), upstream: Some(proxy) }
        }
    };
    route.socket.set_nodelay(true)?;
    let server = route.tunnel(target)?;
    let socket = route.socket.clone();
    // Never joined: it may be waiting for input when the server closes.
    std::thread::Builder::new().spawn(move || {
        let _ = wire::copy(BufReader::new(input), &*socket);
        socket.shutdown(Shutdown::Write)
    })?;
    wire::copy(server, output)
}

fn own_server(target: &Target) -> Option<TcpStream> {
    let addresses = target.host.is_localhost().then(|| resolve(target))?.ok()?;
    dial(&addresses, target.port).ok()
}
