//! What a command starts with.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;

use hedgerow_backend::{Blank, Level};
use hedgerow_policy::{BackendName, ErrorKind, Settings};
use hedgerow_testkit::with;

use crate::fixture::{exited, file, on_a_mac};

#[test]
fn arguments_and_streams_pass_as_bytes() {
    on_a_mac(|mac| {
        let (mut output, its_output) = std::io::pipe().unwrap();
        let (its_input, mut input) = std::io::pipe().unwrap();
        let mut request = mac.request(r#"printf '%s|' "$0" "$@"; cat; echo error >/dev/stderr"#);
        let words = [&b"-D"[..], b"", b"a b\n\"", b"\xff"];
        request.description.arguments.extend(words.map(|word| OsString::from_vec(word.into())));
        (request.streams[0], request.streams[1]) = (file(its_input), file(its_output));
        let tree = mac.launch(request).unwrap().tree;
        input.write_all(b"\0in").unwrap();
        drop(input);
        let mut bytes = Vec::new();
        output.read_to_end(&mut bytes).unwrap();
        assert_eq!(bytes, b"-D||a b\n\"|\xff|\0in");
        assert_eq!((tree.wait().unwrap(), mac.said().as_str()), (exited(0), "error\n"));
    });
}

#[test]
fn the_environment_and_folder_are_the_requests() {
    on_a_mac(|mac| {
        let mut request = mac.request("pwd; env");
        request.description.current_dir = mac.home.path("");
        request.description.environment.insert("JAVA_TOOL_OPTIONS".into(), "-Xss1m".into());
        let zsh = format!("TMPPREFIX={}/zsh", request.description.policy.temp.display());
        assert_eq!(mac.run(request), exited(0));
        let said = mac.said();
        assert_eq!(said.lines().next(), mac.home.path("").to_str());
        for line in
            ["HEDGEROW=seatbelt", &zsh, "JAVA_TOOL_OPTIONS=-Djava.net.preferIPv4Stack=true -Xss1m"]
        {
            assert!(said.lines().any(|found| found == line), "{line}\n{said}");
        }
        assert!(!said.contains("INTERNAL_HELPER") && !said.contains("CARGO"), "{said}");
    });
}

#[test]
fn only_the_descriptors_that_were_named_are_passed_on() {
    on_a_mac(|mac| {
        let [kept, other] = ["kept", "other"].map(|name| {
            let inheritable = File::create(mac.home.path(name)).unwrap();
            rustix::io::fcntl_setfd(&inheritable, rustix::io::FdFlags::empty()).unwrap();
            inheritable
        });
        let (kept, other) = (kept.as_raw_fd(), other.as_raw_fd());
        let mut request = mac.request(&format!(
            "echo in >/dev/fd/{kept}; for n in {other} $(seq 3 30); do [ -e /dev/fd/$n ] && echo $n; done; :"
        ));
        request.description.policy = mac.policy(with!(Settings::default(), keep_fds = vec![kept]));
        assert_eq!(mac.run(request), exited(0));
        assert_eq!(mac.said(), format!("{kept}\n"));
        assert_eq!(fs::read_to_string(mac.home.path("kept")).unwrap(), "in\n");

        let mut request = mac.request("echo ran");
        request.description.policy = mac.policy(with!(Settings::default(), keep_fds = vec![200]));
        assert!(mac.launch(request).err().unwrap().reason().contains("descriptor 200"));
    });
}

#[test]
fn a_program_that_cannot_start_is_told_from_one_that_fails() {
    on_a_mac(|mac| {
        for (program, code) in [("absent", 127), ("./said", 126), ("/", 126)] {
            let mut request = mac.request("");
            request.description.program = program.into();
            assert_eq!(mac.launch(request).err().unwrap().exit_code(), code, "{program}");
        }
        // Among them are the codes of `sandbox-exec` itself.
        for code in [0, 65, 71, 127] {
            assert_eq!(mac.run(mac.request(&format!("exit {code}"))), exited(code));
        }
    });
}

#[test]
fn the_proxy_wants_the_runs_secret_and_ends_with_it() {
    on_a_mac(|mac| {
        let mut request = mac.request("echo $HTTPS_PROXY; exec sleep 60");
        let url = format!(
            "http://:{}@127.0.0.1:{}",
            Blank::ProxyPassword.mark(),
            Blank::ProxyPort.mark()
        );
        request.description.environment.insert("HTTPS_PROXY".into(), url.into());
        let tree = mac.launch(request).unwrap().tree;
        mac.await_saying("\n");
        let said = mac.said();
        let address = said.trim().trim_end_matches('/').rsplit_once('@').unwrap().1;
        let mut client = TcpStream::connect(address).unwrap();
        client.write_all(b"CONNECT example.com:443 HTTP/1.1\r\n\r\n").unwrap();
        let mut status = [0; 12];
        client.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 407");
        tree.kill();
        tree.wait().unwrap();
        crate::fixture::eventually(|| TcpStream::connect(address).is_err());
    });
}

#[test]
fn the_shared_loopback_is_reported_and_stops_a_strict_run() {
    on_a_mac(|mac| {
        let launched = mac.launch(mac.request("")).unwrap();
        launched.tree.wait().unwrap();
        let services = launched.guarantees.host_services;
        assert_eq!((launched.backend, services.level), (BackendName::Seatbelt, Level::Partial));
        assert!(services.note.unwrap().contains("loopback"));

        let mut request = mac.request("echo ran");
        request.description.policy = mac.policy(with!(Settings::default(), strict = Some(true)));
        assert_eq!(mac.launch(request).err().unwrap().kind(), ErrorKind::Refused);
        assert_eq!(mac.said(), "");
    });
}

#[test]
fn a_large_policy_leaves_the_command_its_own_limit_on_arguments() {
    on_a_mac(|mac| {
        let protect = (0..300).map(|number| format!("{number:0>100}").into()).collect();
        let mut request = mac.request("echo $#");
        request.description.policy = mac.policy(with!(Settings::default(), protect = protect));
        request.description.arguments.extend(vec!["x".repeat(100_000).into(); 9]);
        assert_eq!((mac.run(request), mac.said().as_str()), (exited(0), "8\n"));
    });
}
