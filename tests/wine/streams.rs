//! What passes into and out of a command.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;

use crate::sandbox::{Sandbox, pipe};
use crate::{puppet, win32};

on_both_back_ends!(
    a_hundred_megabytes_pass_through_each_stream,
    files_keep_their_position,
    the_callers_own_streams_are_the_default,
    no_other_handle_is_inherited,
    the_proxy_passes_a_listed_host_and_reports_another,
);

const MEGABYTES: u64 = 100;

fn a_hundred_megabytes_pass_through_each_stream(sandbox: Sandbox) {
    let mut noise = vec![0; 1 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let megabyte = |number: u64| [&number.to_le_bytes(), &noise[8..]].concat();
    let [(their_input, mut input), (output, their_output), (errors, their_errors)] =
        [pipe(), pipe(), pipe()];
    let streams = [their_input, their_output, their_errors].map(Some);
    let launched = sandbox.start_puppet(&["tee"], streams).unwrap();
    std::thread::scope(|scope| {
        for mut stream in [output, errors] {
            scope.spawn(move || {
                let mut arrived = megabyte(0);
                for number in 0..MEGABYTES {
                    stream.read_exact(&mut arrived).unwrap();
                    assert!(arrived == megabyte(number), "megabyte {number} changed");
                }
                assert_eq!(stream.read(&mut arrived).unwrap(), 0);
            });
        }
        (0..MEGABYTES).for_each(|number| input.write_all(&megabyte(number)).unwrap());
        drop(input);
    });
    assert_eq!(launched.tree.wait().unwrap().exit_code, Some(0));
}

fn files_keep_their_position(sandbox: Sandbox) {
    fs::write(sandbox.path("input"), "read already\r\n\x1a\0rest").unwrap();
    let mut input = File::open(sandbox.path("input")).unwrap();
    input.read_exact(&mut [0; 12]).unwrap();
    let mut log = File::create(sandbox.path("log")).unwrap();
    log.write_all(b"<").unwrap();
    let streams = [Some(input), log.try_clone().ok(), log.try_clone().ok()];
    sandbox.start_puppet(&["tee"], streams).unwrap().tree.wait().unwrap();
    log.write_all(b">").unwrap();
    assert_eq!(fs::read(sandbox.path("log")).unwrap(), b"<\r\n\x1a\0rest\r\n\x1a\0rest>");
}

fn the_callers_own_streams_are_the_default(sandbox: Sandbox) {
    let mut embedder = sandbox.embedder("embed", &["tee"]).spawn().unwrap();
    embedder.stdin.take().unwrap().write_all(b"both").unwrap();
    let output = embedder.wait_with_output().unwrap();
    assert_eq!((&*output.stdout, &*output.stderr), (&b"both"[..], &b"both"[..]));
}

fn no_other_handle_is_inherited(sandbox: Sandbox) {
    let file = File::create(sandbox.path("open")).unwrap();
    let words = ["write-to-handle", &win32::leak_to_children(&file).to_string()];
    sandbox.ask(puppet::program(), &words);
    assert_eq!(file.metadata().unwrap().len(), 0);

    Command::new(puppet::program()).args(puppet::arguments(&words)).status().unwrap();
    assert_ne!(file.metadata().unwrap().len(), 0, "the control inherited nothing either");
}

fn the_proxy_passes_a_listed_host_and_reports_another(mut sandbox: Sandbox) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let (mut client, _) = server.accept().unwrap();
        BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
        client.write_all(b"HTTP/1.0 200 OK\r\n\r\nserved").unwrap();
    });
    let fetch = |sandbox: &Sandbox| {
        sandbox.ask(puppet::program(), &["fetch", &format!("http://{address}/")])
    };

    let refusal = fetch(&sandbox);
    assert!(refusal.contains(" 403 ") && !refusal.contains("served"), "{refusal}");
    assert!(sandbox.denials.snapshot().0.iter().any(|denial| denial.target == address));

    sandbox.sources.flags.network.allow.push(address.parse().unwrap());
    assert!(fetch(&sandbox).ends_with("served"));
}
