//! `sys NAME ARGUMENT...` makes any Linux system call, and yields its result.
//!
//! | Argument | Becomes |
//! |---|---|
//! | `7`, `0o644`, `O_CREAT\|O_WRONLY` | a number |
//! | `words:1,2` | the address of those 64-bit words, followed by zeroes |
//! | `at:ADDRESS` | a socket address and its length; `@name` is abstract |
//! | `message:ADDRESS` | the address of a one-byte `msghdr` or `mmsghdr` to there |
//! | `socket:FAMILY,TYPE` | a new socket for each call |
//! | anything else | the address of that text |
//!
//! In text or an address, `a~b` is memory that another thread keeps switching between the two.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicU8, Ordering};

use super::{checked, names};
use crate::{Step, misuse, race};

enum Argument {
    Value(usize),
    NewSocket(usize, usize),
}

pub(super) fn step(words: &[&str]) -> Step {
    Some(match *words {
        ["sys", name, ref arguments @ ..] => call(name, &parse(arguments)).map(|n| n.to_string()),
        ["race", "sys", name, ref arguments @ ..] => {
            let arguments = parse(arguments);
            let close = |file| drop(call("close", &[Argument::Value(file as usize)]));
            let tidy = |&result: &i64| {
                if name.starts_with("open") {
                    close(result)
                }
            };
            race(|| call(name, &arguments).inspect(tidy).is_ok())
        }
        _ => return None,
    })
}

fn call(name: &str, arguments: &[Argument]) -> io::Result<i64> {
    let number = names::call(name).unwrap_or_else(|| misuse(name));
    let mut sockets = Vec::new();
    let mut registers = [0; 6];
    for (register, argument) in registers.iter_mut().zip(arguments) {
        *register = match *argument {
            Argument::Value(value) => value,
            Argument::NewSocket(family, kind) => {
                // SAFETY: takes no pointer.
                let made = checked(unsafe { libc::socket(family as i32, kind as i32, 0) })?;
                // SAFETY: the descriptor is new, so nothing else owns it.
                sockets.push(unsafe { OwnedFd::from_raw_fd(made) });
                sockets[sockets.len() - 1].as_raw_fd() as usize
            }
        };
    }
    let [a, b, c, d, e, f] = registers;
    // SAFETY: every address that `parse` makes is of leaked memory which Rust never reads, and the
    // suite's scripts name only calls that leave the rest of this process's memory alone.
    checked(unsafe { libc::syscall(number, a, b, c, d, e, f) })
}

fn parse(words: &[&str]) -> Vec<Argument> {
    let numbers = |list: &str| -> Vec<usize> {
        list.split(',').map(|word| number(word).unwrap_or_else(|| memory(word, text).0)).collect()
    };
    let each = |word: &&str| match word.split_once(':') {
        Some(("words", list)) => vec![Argument::Value(leak(numbers(list)))],
        Some(("at", address)) => {
            let (start, length) = memory(address, socket_address);
            vec![Argument::Value(start), Argument::Value(length)]
        }
        Some(("message", address)) => {
            let (start, length) = memory(address, socket_address);
            let content = leak(vec![memory("x", text).0, 1]);
            vec![Argument::Value(leak(vec![start, length, content, 1]))]
        }
        Some(("socket", kind)) => vec![Argument::NewSocket(numbers(kind)[0], numbers(kind)[1])],
        _ => vec![Argument::Value(number(word).unwrap_or_else(|| memory(word, text).0))],
    };
    words.iter().flat_map(each).collect()
}

fn number(word: &str) -> Option<usize> {
    let part = |part: &str| match part.split_at_checked(2) {
        Some(("0o", digits)) => i64::from_str_radix(digits, 8).ok(),
        Some(("0x", digits)) => i64::from_str_radix(digits, 16).ok(),
        _ if part.contains('_') && part.starts_with(char::is_uppercase) => {
            Some(names::constant(part).unwrap_or_else(|| misuse(part)))
        }
        _ => part.parse().ok(),
    };
    word.split('|').try_fold(0, |all, word| Some(all | part(word)? as usize))
}

fn leak(mut words: Vec<usize>) -> usize {
    words.resize(words.len() + 64, 0);
    words.leak().as_ptr() as usize
}

/// The address and length of `word` once encoded.
fn memory(word: &str, encode: fn(&str) -> Vec<u8>) -> (usize, usize) {
    let mut versions: Vec<_> = word.split('~').map(encode).collect();
    let length = versions.iter().map(Vec::len).max().unwrap_or_default();
    versions.iter_mut().for_each(|version| version.resize(length + 1, 0));
    let last = &versions[versions.len() - 1];
    let shared: &[AtomicU8] = last.iter().map(|&byte| byte.into()).collect::<Vec<_>>().leak();
    if versions.len() > 1 {
        std::thread::spawn(move || {
            for version in versions.iter().cycle() {
                shared
                    .iter()
                    .zip(version)
                    .for_each(|(to, &byte)| to.store(byte, Ordering::Relaxed));
                (0..200).for_each(|_| std::hint::spin_loop());
            }
        });
    }
    (shared.as_ptr() as usize, length)
}

fn text(word: &str) -> Vec<u8> {
    word.trim_matches('"').into()
}

fn socket_address(word: &str) -> Vec<u8> {
    let family = |family: i32| (family as u16).to_ne_bytes();
    match word.parse() {
        Ok(SocketAddr::V4(to)) => {
            [&family(libc::AF_INET)[..], &to.port().to_be_bytes(), &to.ip().octets(), &[0; 8]]
                .concat()
        }
        Ok(SocketAddr::V6(to)) => {
            let port = to.port().to_be_bytes();
            [&family(libc::AF_INET6)[..], &port, &[0; 4], &to.ip().octets(), &[0; 4]].concat()
        }
        Err(_) => [&family(libc::AF_UNIX)[..], word.replace('@', "\0").as_bytes()].concat(),
    }
}
