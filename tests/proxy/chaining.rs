//! The user's own proxy, played by a local server.

use crate::fixture::*;

/// Reserved for documentation, and only ever named to the stand-in.
const FAR: &str = "198.51.100.1";

fn behind(url: &str, allow: &str) -> Run {
    Run::new(&allowing(&[allow]), &[("HTTPS_PROXY", url)], None)
}

#[test]
fn every_protocol_goes_through_it_with_the_users_password() {
    isolated(|| {
        let upstream = Server::saying(OK);
        let run = behind(&format!("http://me:p%40ss@127.0.0.1:{}/", upstream.port), FAR);
        let starts = [format!("GET http://{FAR}:81/f "), format!("CONNECT {FAR}:81 ")];
        for (request, start) in every_way(FAR, 81).iter().zip([0, 1, 1]) {
            assert!(run.reply_to(request).ends_with("served"));
            let heard = upstream.heard();
            assert!(heard.starts_with(&starts[start]), "{heard}");
            assert!(heard.contains("Proxy-Authorization: Basic bWU6cEBzcw==\r\n"), "{heard}");
        }
    });
}

#[test]
fn it_hears_neither_of_refused_hosts_nor_of_loopback() {
    isolated(|| {
        let (upstream, server) = (Server::saying(OK), Server::saying(OK));
        let url = format!("127.0.0.1:{}", upstream.port);
        assert_eq!(status(&behind(&url, FAR).reply_to(connect("example.com", 443))), "403");
        assert_eq!(status(&behind(&url, "*").reply_to(connect("10.0.0.1", 443))), "403");
        behind(&url, "localhost").reply_to(get("localhost", server.port));
        assert!(server.heard().starts_with("GET /f "));
        upstream.assert_unvisited();
    });
}

#[test]
fn its_failures_are_explained_without_its_password() {
    isolated(|| {
        let port = Server::saying("HTTP/1.1 407 Who are you\r\n\r\n").port;
        for (scheme, cause) in [("http", "407 Who are you"), ("socks5", "must be http://")] {
            let run = behind(&format!("{scheme}://me:hunter2@127.0.0.1:{port}"), FAR);
            let reply = run.reply_to(connect(FAR, 443));
            assert!(status(&reply) == "502" && reply.contains(cause), "{reply}");
            assert!(!reply.contains("hunter2"));
        }
    });
}
