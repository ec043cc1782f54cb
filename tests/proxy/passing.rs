//! What gets through, what does not, and for whom.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};

use base64::prelude::{BASE64_STANDARD, Engine};
use hedgerow_policy::{Network, Target};

use crate::fixture::*;

#[test]
fn a_listed_port_is_reached_and_its_neighbour_is_not() {
    isolated(|| {
        let (listed, other) = (Server::saying(OK), Server::saying(OK));
        let run = Run::allowing(&[&format!("localhost:{}", listed.port)]);
        for request in every_way("localhost", listed.port) {
            assert!(run.reply_to(request).ends_with("served"));
        }
        assert_eq!(run.denials(), []);
        for request in every_way("localhost", other.port) {
            assert!(!run.reply_to(request).contains("served"));
        }
        other.assert_unvisited();
        assert_eq!(run.denials()[0].count, 3);
    });
}

#[test]
fn with_the_network_off_a_refusal_says_how_to_allow_it() {
    isolated(|| {
        let run = Run::allowing(&[]);
        let reply = run.reply_to(connect("Docs.Example.com.", 443));
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        let remedy = "--allow-host docs.example.com:443";
        assert!(status(head) == "403" && head.contains(remedy) && body.contains(remedy), "{reply}");
        let denial = &run.denials()[0];
        assert_eq!((&*denial.target, &*denial.remedy), ("docs.example.com:443", remedy));
        assert!(run.reply_to(socks("example.com", 1)).starts_with("\x05\x00\x05\x02"));
    });
}

#[test]
fn check_agrees_with_the_proxy() {
    isolated(|| {
        let port = Server::saying(OK).port;
        for (allow, deny, host, is_allowed) in [
            ("localhost", "example.com", "localhost", true),
            ("127.0.0.0/8", "example.com", "127.0.0.1", true),
            ("*", "example.com", "localhost", false),
            ("*.localhost", "example.com", "app.localhost", false),
            ("localhost", "localhost", "localhost", false),
            ("localhost", "example.com", "example.org", false),
        ] {
            let network = Network { deny: vec![deny.parse().unwrap()], ..allowing(&[allow]) };
            let run = Run::new(&network, &[], None);
            assert_eq!(run.reply_to(connect(host, port)).ends_with("served"), is_allowed);
            let checked = hedgerow_proxy::check(&network, &format!("http://{host}:{port}/f"));
            assert_eq!(checked.unwrap(), run.denials().pop(), "{allow} {deny} {host}");
        }
    });
}

#[test]
fn a_plain_request_loses_what_was_meant_for_the_proxy() {
    isolated(|| {
        let server =
            Server::saying("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 None\r\nA: b\r\n\r\n");
        let host = format!("localhost:{}", server.port);
        let reply = Run::allowing(&["localhost"]).reply_to(format!(
            "PUT http://{host}?q HTTP/1.1\r\nProxy-Authorization: Basic YTpi\r\nX: y\r\n\
             Connection: keep-alive\r\nUpgrade: h2c\r\nTransfer-Encoding: chunked\r\n\r\n\
             3;note\r\nabc\r\n0\r\n\r\n"
        ));
        assert_eq!(
            server.heard(),
            format!(
                "PUT /?q HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\
                 Transfer-Encoding: chunked\r\nX: y\r\n\r\n3\r\nabc\r\n0\r\n\r\n"
            )
        );
        assert_eq!(
            reply,
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 None\r\nA: b\r\nConnection: close\r\n\r\n"
        );
    });
}

#[test]
fn a_websocket_carries_bytes_only_if_the_server_agrees() {
    isolated(|| {
        for (reply, agrees) in [("HTTP/1.1 101 Switching\r\n\r\n", true), (OK, false)] {
            let server = Server::saying(reply);
            let request = get("localhost", server.port)
                .replace("\r\n\r\n", "\r\nUpgrade: WebSocket\r\n\r\nframe");
            Run::allowing(&["localhost"]).reply_to(request);
            assert_eq!(server.heard().ends_with("frame"), agrees);
        }
    });
}

#[test]
fn a_tunnel_carries_much_both_ways_and_keeps_a_half_close() {
    isolated(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let run = Run::allowing(&["127.0.0.1"]);
        let mut client = run.client(connect("127.0.0.1", listener.local_addr().unwrap().port()));
        std::thread::spawn(move || {
            let (mut socket, mut all) = (listener.accept().unwrap().0, Vec::new());
            socket.read_to_end(&mut all).unwrap();
            socket.write_all(&all).unwrap();
        });
        read_until(&client, "\r\n\r\n");
        let sent: String = (0..500_000).map(|number| number.to_string()).collect();
        client.write_all(sent.as_bytes()).unwrap();
        assert!(finish(client) == sent);
    });
}

#[test]
fn a_closed_port_is_a_failure_and_not_a_denial() {
    isolated(|| {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let run = Run::allowing(&["127.0.0.1"]);
        assert_eq!(status(&run.reply_to(connect("127.0.0.1", port))), "502");
        assert!(run.reply_to(socks("127.0.0.1", port)).starts_with("\x05\x00\x05\x05"));
        assert_eq!(run.denials(), []);
    });
}

#[test]
fn a_listening_proxy_serves_only_those_who_know_its_secret() {
    isolated(|| {
        let server = Server::saying(OK);
        let (run, other_run) = (Run::allowing(&["localhost"]), Run::allowing(&[]));
        let (endpoint, other) = (run.proxy.listen().unwrap(), other_run.proxy.listen().unwrap());
        let reply_to = |request: &[u8]| {
            let mut client = dial(endpoint.port());
            client.write_all(request).unwrap();
            finish(client)
        };
        let with_password = |password: &str| {
            let token = BASE64_STANDARD.encode(format!("anyone:{password}"));
            let header = format!("\r\nProxy-Authorization: Basic {token}\r\n\r\n");
            let greeting = [5, 2, 0, 2, 1, 1, b'u', password.len() as u8];
            [
                get("localhost", server.port).replace("\r\n\r\n", &header).into(),
                connect("localhost", server.port).replace("\r\n\r\n", &header).into(),
                [&greeting, password.as_bytes(), &socks_request("localhost", server.port)].concat(),
            ]
        };
        assert_eq!(status(&reply_to(connect("example.com", 443).as_bytes())), "407");
        let wrong = [with_password(other.secret().unwrap()), with_password("")];
        for request in wrong.concat().iter().chain(&every_way("localhost", server.port)) {
            assert!(!reply_to(request).contains("served"));
        }
        server.assert_unvisited();
        assert_eq!(run.denials(), []);
        for request in with_password(endpoint.secret().unwrap()) {
            assert!(reply_to(&request).ends_with("served"));
        }
    });
}

#[test]
fn dropping_the_proxy_ends_tunnels_and_relays() {
    isolated(|| {
        let (server, run) = (Server::saying(OK), Run::allowing(&["localhost"]));
        let tunnelled = run.client(connect("localhost", server.port));
        let (relayed, near) = pair();
        run.proxy.relay(near, dial(server.port));
        for client in [&tunnelled, &relayed] {
            read_until(client, "served");
        }
        drop(run);
        assert_eq!([rest(&tunnelled), rest(&relayed), server.heard(), server.heard()], [""; 4]);
    });
}

#[test]
fn what_the_command_sent_last_still_arrives() {
    isolated(|| {
        let (server, run) = (Server::saying(""), Run::allowing(&[]));
        let (mut command, near) = pair();
        command.write_all(b"last words").unwrap();
        drop(command);
        run.proxy.relay(near, dial(server.port));
        drop(run);
        assert_eq!(server.heard(), "last words");
    });
}

#[test]
fn hundreds_of_tunnels_are_open_at_once() {
    isolated(|| {
        let (server, run) = (Server::saying(OK), Run::allowing(&["127.0.0.1"]));
        // Four descriptors each are in this process, and the usual limit is 1024.
        let count = if cfg!(target_os = "macos") { 20 } else { 200 };
        let open = |_| {
            let client = run.client(connect("127.0.0.1", server.port));
            read_until(&client, "served");
            client
        };
        for mut client in (0..count).map(open).collect::<Vec<_>>() {
            client.write_all(b"still here").unwrap();
            client.shutdown(Shutdown::Write).unwrap();
            assert_eq!(server.heard(), "still here");
        }
    });
}

#[test]
fn the_ssh_helper_uses_the_secret_and_passes_on_a_refusal() {
    isolated(|| {
        let chained = Server::saying("HTTP/1.1 200 OK\r\n\r\nSSH-2.0-server");
        let url = format!("127.0.0.1:{}", chained.port);
        let run = Run::new(&allowing(&["198.51.100.1:22"]), &[("HTTPS_PROXY", &url)], None);
        let url = run.proxy.listen().unwrap().url();
        let tunnel = |target| {
            let (target, mut output) = (Target::parse(target, 22).unwrap(), Vec::new());
            hedgerow_proxy::tunnel(&url, &target, &b"SSH-2.0-client"[..], &mut output)
                .map(|()| output)
        };
        assert_eq!(tunnel("198.51.100.1").unwrap(), b"SSH-2.0-server");
        assert!(chained.heard().ends_with("\r\n\r\nSSH-2.0-client"));
        let refusal = tunnel("example.com").unwrap_err().to_string();
        assert!(refusal.contains("--allow-host example.com:22"), "{refusal}");
    });
}
