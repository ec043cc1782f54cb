//! Microsoft's own bindings read our buffers. `tests/container/run` builds the decoder.

use std::io::Write;
use std::process::{Command, Stdio};

use super::generated::for_each_case;
use crate::container::specification::{Capability, Paths, Route, Specification};

/// In the decoder's words.
fn meaning(specification: &Specification) -> String {
    let Specification { capabilities, paths, route } = specification;
    let Paths { read_write, read_only, deny, enumerate } = paths;
    let names = Vec::from_iter(capabilities.iter().map(|capability| capability.name())).join(",");
    let mut lines = vec![
        "version 1.1".to_owned(),
        format!("capabilities {names}"),
        "win32k on, ui 0x3de".to_owned(),
        format!("read_write {read_write:?}"),
        format!("read_only {read_only:?}"),
        format!("deny {deny:?}"),
        format!("enumerate {enumerate:?}"),
    ];
    lines.extend(capabilities.contains(&Capability::Loopback).then(|| "peer MXC-Loopback".into()));
    match route {
        Route::Nowhere => lines.push("egress deny".to_owned()),
        Route::Anywhere => lines.push("egress allow".to_owned()),
        Route::Proxy(url) => lines.push(format!("proxy {url}")),
        Route::Only { subnets, ports } => {
            lines.extend(["egress deny", "rule allow"].map(str::to_owned));
            lines.extend(subnets.iter().map(|(address, prefix)| format!("to {address}/{prefix}")));
            lines.extend(ports.iter().map(|range| match range.clone().into_inner() {
                (first, last) if first == last => format!("port any {first} 0"),
                (first, last) => format!("port any {first} {last}"),
            }));
        }
    }
    lines.join("\n")
}

#[test]
#[ignore = "it needs the decoder that tests/container/run builds"]
fn microsofts_bindings_decode_what_was_meant() {
    let decoder = std::env::var_os("HEDGEROW_TEST_DECODER").unwrap();
    let mut routes = std::collections::HashSet::new();
    for_each_case(300, |case| {
        let specification = case.plan.specification(case.proxy_port);
        let mut decoder = Command::new(&decoder);
        let mut decoder = decoder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        decoder.stdin.take().unwrap().write_all(&specification.encode()).unwrap();
        let decoded = String::from_utf8(decoder.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(decoded.trim_end(), meaning(&specification));
        routes.insert(std::mem::discriminant(&case.plan.reach));
    });
    assert_eq!(routes.len(), 5, "some form of the network was never drawn");
}
