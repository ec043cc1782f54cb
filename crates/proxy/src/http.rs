//! CONNECT and plain HTTP.
//!
//! A connection carries one plain request. Its head is rebuilt and its body is measured, so
//! that no later bytes reach a server, or the user's own proxy, as a request never judged.

use std::io::{self, Write};
use std::net::Shutdown;

use hedgerow_policy::Target;

use crate::connections::Delivery;
use crate::failure::{bad_request, failed, reply};
use crate::message::head::{Plain, Request, Response, read_head};
use crate::router::Router;
use crate::upstream::{Route, Traffic};
use crate::wire::{self, Peer};
use crate::{Endpoint, connections};

const SWITCHING_PROTOCOLS: u16 = 101;

pub(crate) fn serve(mut client: Peer<'_>, router: &Router, endpoint: &Endpoint) -> io::Result<()> {
    let Request { target, password, plain } =
        match read_head(&mut client).and_then(|head| Request::parse(&head)) {
            Ok(request) => request,
            Err(error) => return client.dismiss(&bad_request(&error)),
        };
    if !endpoint.admits(&password) {
        let status = "407 Proxy Authentication Required";
        let challenge = "Proxy-Authenticate: Basic realm=\"hedgerow\"\r\n";
        let why = "this proxy serves one run: use the password in its HTTPS_PROXY";
        return client.dismiss(&reply(status, challenge, why));
    }
    let traffic = if plain.is_some() { Traffic::PlainHttp } else { Traffic::Tunnel };
    let route = match router.open(&target, traffic) {
        Ok(route) => route,
        Err(failure) => return client.dismiss(&failed(&target, &failure)),
    };
    if let Some(request) = plain {
        client.set_deadline(None)?;
        return forward(client, &request, &route, &target, router.connections.delivery());
    }
    match route.tunnel(&target) {
        Ok(server) => {
            let delivery = router.connections.delivery();
            client.socket.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
            router.join(client, server, &target, delivery)
        }
        Err(error) => client.dismiss(&failed(&target, &error.into())),
    }
}

fn forward(
    mut client: Peer<'_>,
    request: &Plain,
    route: &Route,
    target: &Target,
    delivery: Delivery,
) -> io::Result<()> {
    let mut server = Peer::new(&route.socket);
    let (mut to_client, mut to_server) = (client.socket, server.socket);
    let authorization = route.upstream.as_ref().map(|upstream| &*upstream.authorization);
    to_server.write_all(&request.head(authorization))?;
    let mut early = None;
    if request.upgrades {
        match pass_heads(&mut server, to_client) {
            Ok(SWITCHING_PROTOCOLS) => return wire::join(client, server, delivery),
            declined => early = Some(declined),
        }
    }
    std::thread::scope(|scope| {
        connections::thread().spawn_scoped(scope, move || {
            if request.body.copy(&mut client, to_server).is_err() {
                let _ = to_server.shutdown(Shutdown::Write);
            }
            drop(delivery);
            // Reading on shows when the client leaves, and keeps a reset from losing the reply.
            wire::close_after(wire::copy(client, io::sink()), to_server);
        })?;
        let passed = match early.unwrap_or_else(|| pass_heads(&mut server, to_client)) {
            Ok(_) => wire::copy(server, to_client),
            Err(error) => to_client.write_all(&failed(target, &error.into())),
        };
        wire::close_after(passed, to_client);
        Ok(())
    })
}

/// Passes on interim responses and then the final head, whose status it returns.
fn pass_heads(server: &mut Peer<'_>, mut client: impl Write) -> io::Result<u16> {
    loop {
        let head = read_head(server)?;
        let response = Response::parse(&head)?;
        match response.code {
            code @ SWITCHING_PROTOCOLS => return client.write_all(&head).map(|()| code),
            ..200 => client.write_all(&head)?,
            code => return client.write_all(&response.closing_head()).map(|()| code),
        }
    }
}
