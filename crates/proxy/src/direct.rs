//! Clients that speak no proxy protocol, whose target a back end has found out.

use std::io;
use std::net::TcpStream;

use hedgerow_policy::Target;

use crate::TIME_TO_ASK;
use crate::router::Router;
use crate::upstream::Traffic;
use crate::wire::Peer;

/// Nothing can be said to such a client. It learns of a failure by never being admitted.
pub(crate) fn serve(
    client: &TcpStream,
    target: &Target,
    router: &Router,
    admit: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    let Ok(route) = router.open(target, Traffic::Tunnel) else { return Ok(()) };
    let server = route.tunnel(target)?;
    let delivery = router.connections.delivery();
    admit()?;
    let mut client = Peer::new(client);
    client.set_deadline(Some(TIME_TO_ASK))?;
    router.join(client, server, target, delivery)
}
