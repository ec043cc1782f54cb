//! Verifies the specification on standard input with Microsoft's bindings, and prints every field.

#[allow(dead_code)]
mod bindings;

use std::io::Read;

use bindings::process_security_environment_layout as layout;

fn main() {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes).unwrap();
    assert!(layout::process_security_environment_buffer_has_identifier(&bytes));
    let root = layout::root_as_process_security_environment(&bytes).unwrap().unpack();
    println!("version {}.{}", root.version.major, root.version.minor);
    println!("capabilities {}", root.capabilities.unwrap_or_default());
    let win32k = if root.disallow_win32k_system_calls { "off" } else { "on" };
    println!("win32k {win32k}, ui {:#x}", root.ui_restrictions);
    for (name, paths) in [
        ("read_write", root.fs_read_write),
        ("read_only", root.fs_read_only),
        ("deny", root.fs_deny),
        ("enumerate", root.fs_enumerate),
    ] {
        println!("{name} {:?}", paths.unwrap_or_default());
    }
    let network = root.network_policy.unwrap();
    network.allowed_appcontainer_peer.inspect(|peer| println!("peer {peer}"));
    network.ingress.inspect(|ingress| println!("ingress {ingress:?}"));
    network.proxy.and_then(|proxy| proxy.url).inspect(|url| println!("proxy {url}"));
    let Some(egress) = network.egress else { return };
    println!("egress {:?}", egress.default_action);
    for (action, rules) in [("allow", egress.allow), ("deny", egress.deny)] {
        for rule in rules.unwrap_or_default() {
            println!("rule {action}");
            for destination in rule.destinations.unwrap_or_default() {
                let subnet = destination.subnet.unwrap();
                println!("to {}/{}", subnet.address.unwrap(), subnet.prefix_length);
                destination.except.inspect(|subnets| println!("except {subnets:?}"));
            }
            for port in rule.ports.unwrap_or_default() {
                println!("port {:?} {} {}", port.protocol, port.port, port.end_port);
            }
        }
    }
}
