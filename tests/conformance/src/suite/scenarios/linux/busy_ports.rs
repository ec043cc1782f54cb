//! Ports keep working beside many others, and beside one that is slow to answer.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use crate::run::Level;
use crate::scenario::{Scenario, functions};
use crate::server::Listener;
use crate::world::{World, eventually};

pub(crate) fn all() -> Vec<Scenario> {
    functions![owners_are_told_apart_among_hundreds, a_slow_host_port_holds_up_no_other]
}

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn owners_are_told_apart_among_hundreds(world: &World) {
    let _others: Vec<_> = (0..400).map(|_| listener()).collect();
    // Below the dynamic range, so that none of the command's own gets the same number.
    let server = Listener::Service.start(world);
    let target = &server.address;
    world.prepare(&format!("connect {target}"));
    let script =
        format!("serve 127.0.0.1:0; times 300 serve 127.0.0.1:0; fetch $1; !connect {target}");
    let run = world.confined("", &script).claiming("host_services", Level::Enforced).succeeded();
    run.claiming("denials_seen", Level::Enforced).denial("connect", target);
}

fn a_slow_host_port_holds_up_no_other(world: &World) {
    let [(slow, slow_port), (quick, quick_port)] = [listener(), listener()];
    // With its queue full, it does not answer.
    rustix::net::listen(&slow, 0).unwrap();
    let _queued = TcpStream::connect((Ipv4Addr::LOCALHOST, slow_port)).unwrap();
    let script = format!(
        "detach write dialling, fetch 127.0.0.1:{slow_port}, write answered; await dialling; \
         sleep 100; fetch 127.0.0.1:{quick_port}; await answered"
    );
    let options = format!("--host-port {slow_port} --host-port {quick_port}");
    let running = world.start(&options, &script);
    let greet = |listener: &TcpListener| {
        eventually("a client comes", || {
            listener.accept().is_ok_and(|(mut client, _)| client.write_all(b"host\n").is_ok())
        })
    };
    [&quick, &slow, &slow].into_iter().for_each(greet);
    running.finish().succeeded();
}
