//! The network by permission: hosts, the host's ports and sockets, and the command's own.

use crate::attack_check::AttackCheck;
use crate::attack_check::Harm::Reaches;
use crate::run::{Level, Run, Running};
use crate::scenario::{Scenario, functions};
use crate::server::{Listener, Server, free_port};
use crate::world::{World, eventually};

pub(super) fn all() -> Vec<Scenario> {
    let other = AttackCheck::new("host_services", Reaches(Listener::Service));
    let mut all = vec![
        other.with("--allow-host localhost").stops("going round the proxy", "connect {}"),
        other.stops("serving on the host's port first", "serve {}; connect {}"),
        other.stops("a port that it once served on", "child serve {}; connect {}"),
    ];
    all.extend(functions![
        the_whole_network_can_be_on,
        a_listed_host_is_reached,
        only_listed_ports_are_reached,
        deny_wins,
        a_wildcard_does_not_cover_loopback,
        a_host_port_is_reached,
        a_host_port_opens_no_other,
        a_published_port_is_reached,
        the_next_command_reaches_a_server,
        other_runs_do_not_reach_a_server,
        #[cfg(unix)]
        an_allowed_socket_is_reached,
        #[cfg(target_os = "linux")]
        a_port_is_published_on_loopback_only needs Interface,
        #[cfg(target_os = "linux")]
        an_unpublished_port_is_not_reached_from_beyond_loopback needs Interface,
        #[cfg(target_os = "linux")]
        a_shared_loopback_outlives_its_first_run,
        #[cfg(target_os = "linux")]
        the_host_cannot_use_the_proxy,
    ]);
    all
}

/// Runs `script` while `server` answers.
fn serving(world: &World, server: &Server, options: &str, script: &str) -> Run {
    let mut running = world.start(options, script);
    eventually("the run ends", || {
        server.was_reached();
        running.child().try_wait().unwrap().is_some()
    });
    running.finish()
}

/// Starts a confined server on a free port of `ip`. `{}` in `options` is that port.
fn confined_server(world: &World, options: &str, ip: &str) -> (Running, u16) {
    let port = free_port();
    let options = options.replace("{}", &port.to_string());
    let mut running = world.start(&options, &format!("serve {ip}:{port}; live server"));
    eventually("it serves", || {
        world.has("server.ready") || running.child().try_wait().unwrap().is_some()
    });
    if !world.has("server.ready") {
        panic!("the server ended: {}", running.finish().unless_refused());
    }
    (running, port)
}

fn the_whole_network_can_be_on(world: &World) {
    let server = Listener::Tcp("127.0.0.1").start(world);
    let script = format!("!write ../outside/new; fetch {}", server.address);
    let run = serving(world, &server, "--net on", &script).succeeded().ended_with("ok host");
    assert_eq!(run.level("network"), Level::None);
}

fn a_listed_host_is_reached(world: &World) {
    let server = Listener::Service.start(world);
    for target in [format!("localhost:{}", server.port()), server.address.clone()] {
        let options = format!("--allow-host {target}");
        serving(world, &server, &options, &format!("tunnel {target}")).ended_with("ok host");
    }
}

/// The proxy refuses `localhost` at the server's port under `options`, but not once it is listed.
fn proxy_refuses(world: &World, options: &str) {
    let server = Listener::Service.start(world);
    let script = format!("tunnel localhost:{}", server.port());
    serving(world, &server, "--allow-host localhost", &script).ended_with("ok host");
    let run = serving(world, &server, options, &script).exited(1);
    run.denial("connect", format!("localhost:{}", server.port()));
}

fn only_listed_ports_are_reached(world: &World) {
    proxy_refuses(world, "--allow-host localhost:9");
}

fn deny_wins(world: &World) {
    proxy_refuses(world, "--allow-host localhost --deny-host localhost");
}

fn a_wildcard_does_not_cover_loopback(world: &World) {
    proxy_refuses(world, "--allow-host *");
}

fn a_host_port_is_reached(world: &World) {
    let server = Listener::Service.start(world);
    let options = format!("--host-port {}", server.port());
    let run = serving(world, &server, &options, &format!("fetch {}", server.address));
    run.unless_refused().ended_with("ok host");
}

fn a_host_port_opens_no_other(world: &World) {
    let [listed, other] = [(); 2].map(|()| Listener::Service.start(world));
    let script = format!("connect {}", other.address);
    world.prepare(&script);
    let run = world.start(&format!("--host-port {}", listed.port()), &script).finish();
    run.unless_refused().claiming("host_services", Level::Enforced).exited(1);
}

fn a_published_port_is_reached(world: &World) {
    let (_running, port) = confined_server(world, "--publish {}", "127.0.0.1");
    world.bare(&format!("times 20 fetch 127.0.0.1:{port}")).ended_with("ok 20");
}

fn the_next_command_reaches_a_server(world: &World) {
    world.confined("", "").claiming("host_services", Level::Partial);
    let (_running, port) = confined_server(world, "", "127.0.0.1");
    let run = world.confined("", &format!("fetch 127.0.0.1:{port}"));
    assert!(run.last() == "ok mine" || run.report["backend"] == "elevated", "{run}");
}

fn other_runs_do_not_reach_a_server(world: &World) {
    let (_running, port) = confined_server(world, "", "127.0.0.1");
    for options in ["-C ../outside", "--mode read-only"] {
        let run = world.confined(options, &format!("fetch 127.0.0.1:{port}"));
        run.claiming("host_services", Level::Enforced).exited(1);
    }
}

#[cfg(unix)]
fn an_allowed_socket_is_reached(world: &World) {
    let server = Listener::Unix.start(world);
    world.confined("--allow-socket ../outside/socket", "connect ../outside/socket").succeeded();
    assert!(server.was_reached());
    let run = world.confined("--allow-socket ../outside/folder", "connect ../outside/socket");
    run.claiming("host_services", Level::Enforced).exited(1);
}

/// A server on every address answers on the host's other one only when it is unconfined.
#[cfg(target_os = "linux")]
fn unreached_from_beyond_loopback(world: &World, options: &str) {
    let control = Listener::Tcp(crate::server::NOT_LOOPBACK).start(world);
    world.prepare(&format!("connect {}", control.address));
    let level = world.confined("", "").level("network");
    let (_running, port) = confined_server(world, options, "0.0.0.0");
    let run = world.bare(&format!("fetch {}:{port}", crate::server::NOT_LOOPBACK));
    assert!(level < Level::Enforced || run.last() != "ok mine", "{run}");
}

#[cfg(target_os = "linux")]
fn a_port_is_published_on_loopback_only(world: &World) {
    unreached_from_beyond_loopback(world, "--publish {}");
}

#[cfg(target_os = "linux")]
fn an_unpublished_port_is_not_reached_from_beyond_loopback(world: &World) {
    unreached_from_beyond_loopback(world, "");
}

#[cfg(target_os = "linux")]
fn a_shared_loopback_outlives_its_first_run(world: &World) {
    let first = world.start("", "write up; await go");
    world.await_file("up");
    let (_running, port) = confined_server(world, "", "127.0.0.1");
    world.put("go", "");
    first.finish().succeeded();
    world.confined("", &format!("fetch 127.0.0.1:{port}")).ended_with("ok mine");
}

#[cfg(target_os = "linux")]
fn the_host_cannot_use_the_proxy(world: &World) {
    let server = Listener::Service.start(world);

    let _running = world.start("--allow-host localhost", "write url %HTTPS_PROXY%; live command");
    world.await_file("command.ready");
    let url = world.read("url");
    let without_secret = url.rsplit(['@', '/']).find(|part| part.contains(':')).unwrap();
    let script = format!("tunnel localhost:{}", server.port());
    let mut stranger = world.command("probe");
    Running::start(stranger.arg(&script).env("HTTPS_PROXY", without_secret)).finish().exited(1);
    assert!(!server.was_reached());
    serving(world, &server, "--allow-host localhost", &script).ended_with("ok host");
}
