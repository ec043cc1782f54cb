//! Requests that are wrong, slow, or try to go somewhere that was not judged.

use std::io::Write;
use std::time::Duration;

use crate::fixture::*;

#[test]
fn malformed_requests_reach_nobody() {
    isolated(|| {
        let (server, run) = (Server::saying(OK), Run::allowing(&["localhost"]));
        let host = format!("localhost:{}", server.port);
        let with = |headers: &str| format!("POST http://{host}/ HTTP/1.1\r\n{headers}\r\n\r\n");
        for (request, expected) in [
            (with("Host: other.example"), "400"),
            (with("Host: localhost:1"), "400"),
            (with(&format!("Host: {host}\r\nHost: other.example")), "400"),
            (format!("CONNECT {host} HTTP/1.1\r\nHost: other.example\r\n\r\n"), "400"),
            (with("Content-Length: 1\r\nTransfer-Encoding: chunked"), "400"),
            (with("Content-Length: 1\r\nContent-Length: 2"), "400"),
            (with("Content-Length: +1"), "400"),
            (with("Transfer-Encoding: gzip, chunked"), "400"),
            (with("Host : other.example"), "400"),
            (with("A: b\r\n Host: other.example"), "400"),
            (with(&"A: b\r\n".repeat(257)), "400"),
            (format!("GET http://{host}/ HTTP/1.1\r\nA: {}", "b".repeat(64 << 10)), "431"),
            (format!("GET /f HTTP/1.1\r\nHost: {host}\r\n\r\n"), "400"),
            (format!("GET https://{host}/ HTTP/1.1\r\n\r\n"), "400"),
            (format!("GET http://{host}@other.example/ HTTP/1.1\r\n\r\n"), "403"),
            ("\x16\x03\x01".to_owned(), "400"),
        ] {
            // The client stays open, so the answer is not the effect of its leaving.
            assert_eq!(status(&rest(&run.client(&request))), expected, "{request:.200}");
        }
        server.assert_unvisited();
        assert!(run.reply_to(with(&format!("Host: {host}"))).ends_with("served"));
    });
}

#[test]
fn a_trickle_cannot_stretch_the_time_limit() {
    isolated(|| {
        let run = Run::allowing(&[]);
        let (http, socks) = (run.client("GET http://example.com/"), run.client([5, 255]));
        for mut client in [&http, &socks].map(|client| client.try_clone().unwrap()) {
            std::thread::spawn(move || {
                while client.write_all(b"a").is_ok() {
                    std::thread::sleep(Duration::from_millis(400));
                }
            });
        }
        assert_eq!(status(&read_until(&http, "\r\n")), "408");
        let end = std::io::Read::read(&mut &socks, &mut [0]).map_err(|error| error.kind());
        use std::io::ErrorKind::{ConnectionAborted, ConnectionReset};
        assert!(matches!(end, Ok(0) | Err(ConnectionReset | ConnectionAborted)), "{end:?}");
    });
}

#[test]
fn a_second_request_on_a_connection_goes_nowhere() {
    isolated(|| {
        let (listed, other) = (Server::saying(OK), Server::saying(OK));
        let run = Run::allowing(&[&format!("localhost:{}", listed.port)]);
        for body in
            ["\r\n", "Content-Length: 1\r\n\r\nx", "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n"]
        {
            let first = format!("POST http://localhost:{}/ HTTP/1.1\r\n{body}", listed.port);
            let reply = run.reply_to(first + &get("localhost", other.port));
            assert_eq!(reply, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nserved");
            assert!(!listed.heard().contains("GET"));
        }
        other.assert_unvisited();
    });
}

#[test]
fn no_spelling_of_loopback_passes_a_wildcard() {
    isolated(|| {
        let (server, run) = (Server::saying(OK), Run::allowing(&["*"]));
        let spellings = "127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 127.0.0.1. 0 0.0.0.0 \
            [::1] [::] [::ffff:127.0.0.1] ::ffff:7f00:1 localhost LOCALHOST. app.localhost";
        for request in spellings.split(' ').flat_map(|host| every_way(host, server.port)) {
            let reply = run.reply_to(&request);
            let is_refused = ["400", "403"].contains(&status(&reply))
                || ["\x05\x00\x05\x02", "\x05\x00\x05\x08"].iter().any(|no| reply.starts_with(no));
            assert!(is_refused, "{}: {reply}", request.escape_ascii());
        }
        let mapped = std::net::Ipv4Addr::LOCALHOST.to_ipv6_mapped().octets();
        let binary = [&[5, 1, 0, 5, 1, 0, 4][..], &mapped, &server.port.to_be_bytes()].concat();
        assert!(run.reply_to(&binary).starts_with("\x05\x00\x05\x02"));
        server.assert_unvisited();
        assert!(Run::allowing(&["127.0.0.1"]).reply_to(binary).ends_with("served"));
    });
}

#[test]
fn socks_offers_nothing_but_connect() {
    isolated(|| {
        for bind_or_udp in [2, 3] {
            let request = [5, 1, 0, 5, bind_or_udp, 0, 1, 127, 0, 0, 1, 0, 80];
            let reply = Run::allowing(&["127.0.0.1"]).reply_to(request);
            assert!(reply.starts_with("\x05\x00\x05\x07"));
        }
    });
}
